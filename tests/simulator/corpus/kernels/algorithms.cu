// Correct textbook algorithms that cooperate through shared memory.
#include <cfloat>

#define RADIUS 3
__constant__ float taps[2 * RADIUS + 1];
__global__ void stencil_1d(const float* in, float* out, int n) {
    __shared__ float s[128 + 2 * RADIUS];
    int g = blockIdx.x * 128 + threadIdx.x, l = threadIdx.x + RADIUS;
    s[l] = g < n ? in[g] : 0.0f;
    if (threadIdx.x < RADIUS) {
        s[l - RADIUS] = g >= RADIUS ? in[g - RADIUS] : 0.0f;
        s[l + 128] = g + 128 < n ? in[g + 128] : 0.0f;
    }
    __syncthreads();
    if (g >= n) return;
    float acc = 0;
    for (int k = -RADIUS; k <= RADIUS; ++k) acc += taps[k + RADIUS] * s[l + k];
    out[g] = acc;
}

__global__ void box_blur(const int* in, int* out, int h, int w) {
    __shared__ int tile[18][18];
    for (int k = threadIdx.y * 16 + threadIdx.x; k < 18 * 18; k += 256) {
        int y = min(max((int)blockIdx.y * 16 + k / 18 - 1, 0), h - 1);
        int x = min(max((int)blockIdx.x * 16 + k % 18 - 1, 0), w - 1);
        tile[k / 18][k % 18] = in[y * w + x];
    }
    __syncthreads();
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, total = 0;
    for (int dy = 0; dy < 3; dy++)
        for (int dx = 0; dx < 3; dx++) total += tile[threadIdx.y + dy][threadIdx.x + dx];
    if (x < w && y < h) out[y * w + x] = total / 9;
}

__global__ void laplace_3d(const double* u, double* out, int nz, int ny, int nx) {
    int x = blockIdx.x * blockDim.x + threadIdx.x;
    int y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = blockIdx.z * blockDim.z + threadIdx.z;
    if (x < 1 || y < 1 || z < 1 || x >= nx - 1 || y >= ny - 1 || z >= nz - 1) return;
    int i = (z * ny + y) * nx + x;
    out[i] = u[i - 1] + u[i + 1] + u[i - nx] + u[i + nx] + u[i - nx * ny] + u[i + nx * ny] - 6 * u[i];
}

__global__ void scan_double_buffered(const int* in, int* out) {
    extern __shared__ int buffers[];
    int *source = buffers, *target = buffers + blockDim.x, t = threadIdx.x;
    source[t] = in[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (int d = 1; d < blockDim.x; d *= 2) {
        target[t] = t >= d ? source[t] + source[t - d] : source[t];
        __syncthreads();
        int* swap = source; source = target; target = swap;
    }
    out[blockIdx.x * blockDim.x + t] = source[t];
}

__global__ void scan_blelloch(const int* in, int* out, int n) {
    extern __shared__ int tree[];
    int t = threadIdx.x, step = 1;
    tree[2 * t] = in[2 * t];
    tree[2 * t + 1] = in[2 * t + 1];
    for (int busy = n / 2; busy > 0; busy /= 2, step *= 2) {
        __syncthreads();
        if (t < busy) tree[step * (2 * t + 2) - 1] += tree[step * (2 * t + 1) - 1];
    }
    if (t == 0) tree[n - 1] = 0;
    for (int busy = 1; busy < n; busy *= 2) {
        step /= 2;
        __syncthreads();
        if (t < busy) {
            int left = step * (2 * t + 1) - 1, right = left + step, kept = tree[left];
            tree[left] = tree[right];
            tree[right] += kept;
        }
    }
    __syncthreads();
    out[2 * t] = tree[2 * t];
    out[2 * t + 1] = tree[2 * t + 1];
}

constexpr int TILE = 16;
__global__ void matmul_tiled(const float* A, const float* B, float* C, int M, int K, int N) {
    __shared__ float As[TILE][TILE], Bs[TILE][TILE];
    int tx = threadIdx.x, ty = threadIdx.y, row = blockIdx.y * TILE + ty, col = blockIdx.x * TILE + tx;
    float acc = 0.f;
    for (int k0 = 0; k0 < K; k0 += TILE) {
        As[ty][tx] = (row < M && k0 + tx < K) ? A[row * K + k0 + tx] : 0.f;
        Bs[ty][tx] = (col < N && k0 + ty < K) ? B[(k0 + ty) * N + col] : 0.f;
        __syncthreads();
#pragma unroll
        for (int k = 0; k < TILE; ++k) acc += As[ty][k] * Bs[k][tx];
        __syncthreads();
    }
    if (row < M && col < N) C[row * N + col] = acc;
}

template <typename Combine>
__device__ float block_all_reduce(float v, Combine combine) {
    __shared__ float partial[32];
    for (int m = 16; m; m >>= 1) v = combine(v, __shfl_xor_sync(~0u, v, m));
    __syncthreads();
    if (threadIdx.x % warpSize == 0) partial[threadIdx.x / warpSize] = v;
    __syncthreads();
    v = partial[0];
    for (int w = 1; w < blockDim.x / warpSize; w++) v = combine(v, partial[w]);
    return v;
}
__global__ void softmax_rows(const float* x, float* y, int cols) {
    x += blockIdx.x * cols, y += blockIdx.x * cols;
    float top = -FLT_MAX, total = 0;
    for (int c = threadIdx.x; c < cols; c += blockDim.x) top = fmaxf(top, x[c]);
    top = block_all_reduce(top, [](float a, float b) { return fmaxf(a, b); });
    for (int c = threadIdx.x; c < cols; c += blockDim.x) total += y[c] = expf(x[c] - top);
    total = block_all_reduce(total, [](float a, float b) { return a + b; });
    for (int c = threadIdx.x; c < cols; c += blockDim.x) y[c] /= total;
}

__global__ void bitonic_sort(float* data) {
    __shared__ float s[256];
    unsigned t = threadIdx.x;
    s[t] = data[blockIdx.x * 256 + t];
    __syncthreads();
    for (unsigned k = 2; k <= 256; k <<= 1)
        for (unsigned j = k >> 1; j > 0; j >>= 1) {
            unsigned partner = t ^ j;
            if (partner > t && (s[t] > s[partner]) == ((t & k) == 0)) {
                float kept = s[t];
                s[t] = s[partner];
                s[partner] = kept;
            }
            __syncthreads();
        }
    data[blockIdx.x * 256 + t] = s[t];
}

__global__ void interleaved_sum(const float* x, float* sums, int n) {
    extern __shared__ float sdata[];
    unsigned t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
    sdata[t] = i < n ? x[i] : 0;
    __syncthreads();
    for (unsigned s = 1; s < blockDim.x; s *= 2) {
        if (2 * s * t < blockDim.x) sdata[2 * s * t] += sdata[2 * s * t + s];
        __syncthreads();
    }
    if (t == 0) sums[blockIdx.x] = sdata[0];
}

__global__ void last_warp_sum(const double* x, double* sums) {
    __shared__ double s[128];
    int t = threadIdx.x;
    s[t] = x[blockIdx.x * 128 + t];
    __syncthreads();
    if (t < 64) s[t] += s[t + 64];
    __syncthreads();
    if (t >= 32) return;
    double v = s[t];
    for (int d = 32; d > 0; d /= 2) {
        v += s[t + d];
        __syncwarp();
        s[t] = v;
        __syncwarp();
    }
    if (t == 0) sums[blockIdx.x] = v;
}

// Correct kernels whose interest lies in how they touch memory.

__global__ void saxpy(float a, const float* __restrict__ x, float* __restrict__ y, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        y[i] = a * x[i] + y[i];
}

template <typename T>
__device__ void copy_every(const T* in, T* out, int stride, int offset, int n) {
    size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i * stride + offset];
}
__global__ void strided_4(const float* in, float* out, int s, int o, int n) { copy_every(in, out, s, o, n); }
__global__ void strided_8(const float2* in, float2* out, int s, int o, int n) { copy_every(in, out, s, o, n); }
__global__ void strided_16(const float4* in, float4* out, int s, int o, int n) { copy_every(in, out, s, o, n); }

__global__ void permute(const short* in, const int* from, const int* to, short* out, int n) {
    int i = threadIdx.x + blockIdx.x * blockDim.x;
    if (i >= n) return;
    out[to[i]] = in[from[i]];
}

__global__ void cache_hints(const float* a, const float* b, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (4 * i + 3 < n) {
        float4 p = __ldg(reinterpret_cast<const float4*>(a) + i);
        float4 q = __ldcs(reinterpret_cast<const float4*>(b) + i);
        __stcs(reinterpret_cast<float4*>(out) + i, make_float4(p.x + q.x, p.y + q.y, p.z + q.z, p.w + q.w));
    } else {
        for (int j = 4 * i; j < n; j++) __stwt(out + j, __ldcg(a + j) + __ldlu(b + j));
    }
}

__global__ void rgb_to_gray(const unsigned char* rgb, unsigned char* gray, int width, int height) {
    int col = blockIdx.x * blockDim.x + threadIdx.x;
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    if (col < width && row < height) {
        const unsigned char* p = rgb + 3 * (row * width + col);
        gray[row * width + col] = (77 * p[0] + 150 * p[1] + 29 * p[2]) >> 8;
    }
}

struct Particle { float3 position, velocity; };
__global__ void move_particles(Particle* particles, float dt, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) {
        Particle p = particles[i];
        p.position.x += dt * p.velocity.x;
        p.position.y += dt * p.velocity.y;
        p.position.z += dt * p.velocity.z;
        particles[i] = p;
    }
}

__global__ void transpose_naive(const float* in, float* out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) out[c * rows + r] = in[r * cols + c];
}

template <int PAD>
__device__ void transpose_through_tile(const float* in, float* out, int rows, int cols) {
    __shared__ float tile[32][32 + PAD];
    int c = blockIdx.x * 32 + threadIdx.x, r = blockIdx.y * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (c < cols && r + j < rows) tile[threadIdx.y + j][threadIdx.x] = in[(r + j) * cols + c];
    __syncthreads();
    r = blockIdx.y * 32 + threadIdx.x, c = blockIdx.x * 32 + threadIdx.y;
    for (int j = 0; j < 32; j += 8)
        if (r < rows && c + j < cols) out[(c + j) * rows + r] = tile[threadIdx.x][threadIdx.y + j];
}
__global__ void transpose_tiled(const float* in, float* out, int r, int c) { transpose_through_tile<0>(in, out, r, c); }
__global__ void transpose_padded(const float* in, float* out, int r, int c) { transpose_through_tile<1>(in, out, r, c); }

// The host chooses the bank pattern: thread t stores to slot to[t], then loads slot from[t] unless it is -1.
template <typename T>
__device__ void through_banks(const T* in, const int* to, const int* from, T* out) {
    __shared__ T slots[1024];
    int t = threadIdx.x;
    slots[to[t]] = in[t];
    __syncthreads();
    if (from[t] >= 0) out[t] = slots[from[t]];
}
__global__ void banks_1(const unsigned char* in, const int* to, const int* from, unsigned char* out) { through_banks(in, to, from, out); }
__global__ void banks_4(const float* in, const int* to, const int* from, float* out) { through_banks(in, to, from, out); }
__global__ void banks_8(const float2* in, const int* to, const int* from, float2* out) { through_banks(in, to, from, out); }
__global__ void banks_16(const float4* in, const int* to, const int* from, float4* out) { through_banks(in, to, from, out); }

// Faulty kernels that use a bad address, or read what nobody wrote. "FAULT kind" marks the line to report.
#include <cuda_fp16.h>

__global__ void guard_missing(const float* x, float* out) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = 2 * x[i];  // FAULT out-of-bounds
}

__global__ void guard_off_by_one(float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) out[i] = i;  // FAULT out-of-bounds
}

__device__ float left_of(const float* x, int i) {
    return x[i - 1];  // FAULT out-of-bounds
}
__global__ void before_the_start(const float* x, float* out) { out[threadIdx.x] = left_of(x, threadIdx.x); }

__global__ void vector_over_the_tail(const float* x, float* out, int n) {
    int i = threadIdx.x;
    if (4 * i >= n) return;
    float4 v = reinterpret_cast<const float4*>(x)[i];  // FAULT out-of-bounds
    out[i] = v.x + v.y + v.z + v.w;
}

__global__ void signed_bin(const signed char* x, int* bins) {
    atomicAdd(&bins[x[threadIdx.x]], 1);  // FAULT out-of-bounds
}

__global__ void null_output(const float* x, float* out) {
    out[threadIdx.x] = x[threadIdx.x];  // FAULT out-of-bounds
}

__global__ void shared_bytes_given_as_count(const float* x, float* out) {
    extern __shared__ float s[];
    s[threadIdx.x] = x[threadIdx.x];  // FAULT out-of-bounds
    __syncthreads();
    out[threadIdx.x] = s[0];
}

__global__ void one_shared_array_into_the_next(const int* x, int* out) {
    __shared__ int first[64], second[64];
    int t = threadIdx.x;
    first[t] = x[t], second[t] = -x[t];
    __syncthreads();
    out[t] = first[t + 1] + second[63 - t];  // FAULT out-of-bounds
}

__global__ void local_array_overrun(const int* x, int* out) {
    int counts[8] = {};
    for (int j = 0; j < 4; j++) counts[x[threadIdx.x * 4 + j]]++;  // FAULT out-of-bounds
    out[threadIdx.x] = counts[threadIdx.x % 8];
}

__constant__ float weights[4] = {1, 2, 3, 4};
__global__ void constant_overrun(float* out) {
    out[threadIdx.x] = weights[threadIdx.x % 5];  // FAULT out-of-bounds
}

__global__ void vector_at_odd_offset(const float* x, float4* out, int offset) {
    out[threadIdx.x] = reinterpret_cast<const float4*>(x + offset)[threadIdx.x];  // FAULT misaligned
}

__global__ void half2_in_odd_rows(__half* x, int cols) {
    __half2* row = reinterpret_cast<__half2*>(x + blockIdx.x * cols);
    row[threadIdx.x] = __floats2half2_rn(1, 2);  // FAULT misaligned
}

__global__ void doubles_after_ints(double* out, int ints) {
    extern __shared__ int pool[];
    double* values = reinterpret_cast<double*>(pool + ints);
    values[threadIdx.x] = threadIdx.x;  // FAULT misaligned
    __syncthreads();
    out[threadIdx.x] = values[31 - threadIdx.x];  // FAULT misaligned
}

__global__ void atomic_on_a_byte(unsigned char* bins) {
    atomicAdd(reinterpret_cast<unsigned*>(bins + threadIdx.x), 1u);  // FAULT misaligned
}

__global__ void padding_never_written(const float* x, float* out, int n) {
    __shared__ float s[128];
    int t = threadIdx.x;
    if (t < n) s[t] = x[t];
    __syncthreads();
    for (int d = 64; d > 0; d /= 2) {
        if (t < d) s[t] += s[t + d];  // FAULT uninitialized
        __syncthreads();
    }
    if (t == 0) *out = s[0];
}

__global__ void bins_half_cleared(const unsigned char* x, int* bins) {
    __shared__ int mine[256];
    mine[threadIdx.x] = 0;
    __syncthreads();
    atomicAdd(&mine[x[threadIdx.x]], 1);  // FAULT uninitialized
    __syncthreads();
    bins[threadIdx.x] = mine[threadIdx.x];
}

__global__ void more_slots_than_warps(const int* x, int* out) {
    __shared__ int partial[32];
    int v = __reduce_add_sync(~0u, x[threadIdx.x]);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    v = partial[threadIdx.x];  // FAULT uninitialized
    out[threadIdx.x] = __reduce_add_sync(~0u, v);
}

__global__ void only_block_zero_fills(const float* x, float* out) {
    __shared__ float table[32];
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < 32) table[i] = x[i];
    __syncthreads();
    out[i] = table[i % 32];  // FAULT uninitialized
}

__global__ void rows_and_columns_swapped(const float* in, float* out, int rows, int cols) {
    int c = blockIdx.x * blockDim.x + threadIdx.x, r = blockIdx.y * blockDim.y + threadIdx.y;
    if (r < rows && c < cols) out[c * cols + r] = in[r * cols + c];  // FAULT out-of-bounds
}

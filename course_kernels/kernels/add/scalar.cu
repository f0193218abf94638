#include <cuda_bf16.h>
#include <cuda_fp16.h>

// One element a thread, for any type. With halves, a warp asks for only 64 bytes at a time.
template <typename T>
__global__ void add_scalar(const T* a, const T* b, T* out, long long n) {
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a[i] + b[i];
}

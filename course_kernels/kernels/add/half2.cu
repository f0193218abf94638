#include <cuda_fp16.h>

// Two halves a thread: one 4-byte load from each input, one instruction for both additions.
__global__ void add_half2(const __half* a, const __half* b, __half* out, long long n) {
    long long i = 2 * ((long long)blockIdx.x * blockDim.x + threadIdx.x);
    // A __half2 must lie at a multiple of 4 bytes, which a slice such as a[1:] does not.
    bool aligned = ((size_t)a | (size_t)b | (size_t)out) % sizeof(__half2) == 0;
    if (aligned && i + 1 < n) {
        *(__half2*)(out + i) = __hadd2(*(const __half2*)(a + i), *(const __half2*)(b + i));
    } else {
        if (i < n) out[i] = a[i] + b[i];
        if (i + 1 < n) out[i + 1] = a[i + 1] + b[i + 1];
    }
}

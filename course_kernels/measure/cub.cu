// CUB's device-wide algorithms behind C entry points. Each follows CUB's convention: with a null `scratch`
// it only writes the scratch size that it needs to `scratch_bytes`. Each returns a cudaError_t.
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_transform.cuh>
#include <cuda/std/functional>
#include <cuda_fp16.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

template <typename Count>
int histogram(void* scratch, size_t* scratch_bytes, const unsigned char* x, Count* out, long long n,
              cudaStream_t stream) {
    return cub::DeviceHistogram::HistogramEven(scratch, *scratch_bytes, x, out, 257, 0, 256, n, stream);
}

EXPORT int sum_float(void* scratch, size_t* scratch_bytes, const float* x, float* out, long long n,
                     cudaStream_t stream) {
    return cub::DeviceReduce::Sum(scratch, *scratch_bytes, x, out, n, stream);
}

// DeviceTransform sizes its tiles on its first call and keeps them. After a small first call, as in a
// sweep, it would be 2% slower on large inputs for good.
static cudaError_t prime_transform() {
    constexpr long long N = 1 << 20;
    __half* data;
    if (cudaError_t error = cudaMalloc(&data, N * sizeof(__half))) return error;
    const __half* input = data;
    cub::DeviceTransform::Transform(cuda::std::make_tuple(input, input), data, N, cuda::std::plus<__half>{});
    return cudaFree(data);
}

EXPORT int add_half(void* scratch, size_t* scratch_bytes, const __half* a, const __half* b, __half* out,
                    long long n, cudaStream_t stream) {
    static const cudaError_t primed = prime_transform();
    if (primed != cudaSuccess) return primed;
    return cub::DeviceTransform::Transform(scratch, *scratch_bytes, cuda::std::make_tuple(a, b), out, n,
                                           cuda::std::plus<__half>{}, stream);
}

EXPORT int histogram_32(void* scratch, size_t* scratch_bytes, const unsigned char* x, unsigned* out,
                        long long n, cudaStream_t stream) {
    return histogram(scratch, scratch_bytes, x, out, n, stream);
}

EXPORT int histogram_64(void* scratch, size_t* scratch_bytes, const unsigned char* x, unsigned long long* out,
                        long long n, cudaStream_t stream) {
    return histogram(scratch, scratch_bytes, x, out, n, stream);
}

EXPORT const char* error_text(int error) { return cudaGetErrorString(static_cast<cudaError_t>(error)); }

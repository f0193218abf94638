#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "blocks.cuh"

template <typename T>
__device__ Chunk<T> operator+(Chunk<T> a, Chunk<T> b) {
    for (int k = 0; k < Chunk<T>::SIZE; k++) a.items[k] = a.items[k] + b.items[k];
    return a;
}

// One 16-byte chunk a thread and no loop. Blocks start in order, so the GPU sweeps through the
// three arrays from front to back, which is the pattern that its memory serves best.
template <typename T>
__global__ void add_vector_loads(const T* a, const T* b, T* out, long long n) {
    Chunked<T> input(a, n);
    long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < input.count) {
        auto chunks_b = reinterpret_cast<const Chunk<T>*>(b + input.head);
        reinterpret_cast<Chunk<T>*>(out + input.head)[i] = input.chunks[i] + chunks_b[i];
    }
    if (i < input.ragged) {
        long long j = input.ragged_index(i);
        out[j] = a[j] + b[j];
    }
}

// For arrays that reach their 16-byte boundaries at different elements, such as a[1:] + b[:-1].
// A thread takes as many elements as a chunk holds, a block apart, and loads them all before it stores.
template <typename T>
__global__ void add_misaligned(const T* a, const T* b, T* out, long long n) {
    long long first = (long long)blockIdx.x * blockDim.x * Chunk<T>::SIZE + threadIdx.x;
    T left[Chunk<T>::SIZE], right[Chunk<T>::SIZE];
    for (int k = 0; k < Chunk<T>::SIZE; k++) {
        long long i = first + k * blockDim.x;
        if (i < n) left[k] = a[i], right[k] = b[i];
    }
    for (int k = 0; k < Chunk<T>::SIZE; k++) {
        long long i = first + k * blockDim.x;
        if (i < n) out[i] = left[k] + right[k];
    }
}

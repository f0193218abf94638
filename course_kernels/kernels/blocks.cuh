// Building blocks of the finished kernels.
#pragma once

constexpr unsigned FULL_WARP = 0xffffffff;

// ---- Reading 16 bytes at a time ----

// The widest access that a thread can make. Its address must be a multiple of 16.
template <typename T>
struct alignas(16) Chunk {
    static constexpr int SIZE = 16 / sizeof(T);
    T items[SIZE];
};

// A load with the "last use" hint: the cache gives these bytes up first, and keeps its other contents.
// Without HINT it is an ordinary load.
template <bool HINT = true, typename T>
__device__ Chunk<T> load_once(const Chunk<T>* address) {
    auto words = reinterpret_cast<const uint4*>(address);
    uint4 bits = HINT ? __ldlu(words) : __ldca(words);
    return reinterpret_cast<Chunk<T>&>(bits);
}

// Cuts x[0..n) into a ragged head, whole aligned chunks, and a ragged tail.
// Eleven floats that start 4 bytes past a boundary are a head of 3, two chunks, and no tail.
template <typename T>
struct Chunked {
    int head;          // elements before the first chunk
    long long count;   // whole chunks
    int ragged;        // elements in head and tail together: fewer than two chunks' worth
    const Chunk<T>* chunks;

    __device__ Chunked(const T* x, long long n) {
        int to_boundary = (0 - reinterpret_cast<size_t>(x)) % 16 / sizeof(T);
        head = n < to_boundary ? n : to_boundary;
        count = size_t(n - head) / Chunk<T>::SIZE;
        ragged = n - count * Chunk<T>::SIZE;
        chunks = reinterpret_cast<const Chunk<T>*>(x + head);
    }

    // Where in x the k-th ragged element lies.
    __device__ long long ragged_index(int k) const { return k < head ? k : k + count * Chunk<T>::SIZE; }
};

// ---- Combining the values of many threads ----

// __shfl_down_sync for any type made of 32-bit words.
template <typename T>
__device__ T shuffle_down(T value, int lanes) {
    unsigned words[sizeof(T) / 4];
    memcpy(words, &value, sizeof(T));
    for (unsigned& word : words) word = __shfl_down_sync(FULL_WARP, word, lanes);
    memcpy(&value, words, sizeof(T));
    return value;
}

// Lane 0 gets the combination of the first `lanes` lanes' values (a power of two). All 32 lanes must call.
template <typename T, typename Combine>
__device__ T warp_reduce(T value, Combine combine, int lanes = 32) {
    for (int offset = lanes / 2; offset > 0; offset /= 2) value = combine(value, shuffle_down(value, offset));
    return value;
}

// Thread 0 gets the combination of all threads' values. BLOCK_SIZE is a power of two, 32 or more.
// Two calls in one kernel need a __syncthreads() between them, since they share `per_warp`.
template <int BLOCK_SIZE, typename T, typename Combine>
__device__ T block_reduce(T value, Combine combine) {
    constexpr int WARPS = BLOCK_SIZE / 32;
    __shared__ T per_warp[WARPS];
    value = warp_reduce(value, combine);
    if (threadIdx.x % 32 == 0) per_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (threadIdx.x < 32) value = warp_reduce(per_warp[threadIdx.x % WARPS], combine, WARPS);
    return value;
}

// True in the one block, of `blocks`, that gets here last. That block can then read whatever thread 0 of
// each other block wrote before. atomicInc wraps the counter to zero, ready for the next launch.
__device__ inline bool is_last_block(unsigned* arrivals, unsigned blocks) {
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();   // my result is visible before my ticket is
        last = atomicInc(arrivals, blocks - 1) == blocks - 1;
        if (last) __threadfence();   // and the others' results are visible to me after theirs
    }
    return __syncthreads_or(last);
}

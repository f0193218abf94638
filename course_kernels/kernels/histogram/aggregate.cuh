#pragma once

// Counts x into `counters` with one atomic for each distinct value in a warp, not one for each lane.
template <typename Counter>
__device__ void count_aggregated(const unsigned char* x, long long n, Counter* counters) {
    int lane = threadIdx.x % 32;
    long long stride = (long long)gridDim.x * blockDim.x;
    // The loop tests the warp's first index, so its lanes leave together and the full mask stays true.
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i - lane < n; i += stride) {
        int bin = i < n ? x[i] : -1;   // lanes past the end match only each other, and add nothing
        unsigned peers = __match_any_sync(0xffffffff, bin);
        bool is_leader = lane == __ffs(peers) - 1;
        if (is_leader && bin >= 0) atomicAdd(&counters[bin], __popc(peers));
    }
}

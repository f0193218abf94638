#include "blocks.cuh"

// THREADS is a macro, set by the launcher.
constexpr int BINS = 256;
constexpr int COPIES = 32;   // one for each lane, and so for each bank

// Lets the first block to start zero the result, which saves a launch. Both numbers begin at zero
// and only grow, so nothing needs resetting: between launches they are equal.
struct Gate {
    unsigned long long tickets;      // how many blocks have ever started
    unsigned long long open_below;   // a block with a ticket below this may add to the result

    // "Release" and "acquire" are a store and a load with their fences built in: whoever sees the
    // gate open also sees the zeros.
    __device__ void open(unsigned long long below) {
        asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(&open_below), "l"(below) : "memory");
    }
    __device__ bool is_open_for(unsigned long long ticket) {
        unsigned long long below;
        asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(below) : "l"(&open_below) : "memory");
        return ticket < below;
    }
};

template <bool HINT = true>
__global__ void __launch_bounds__(THREADS)
histogram_replicated(const unsigned char* x, unsigned long long* counts, long long n, Gate* gate) {
    // Lane k only touches copies[...][k], which lies in bank k: no data can make two lanes collide.
    __shared__ __align__(16) unsigned copies[BINS][COPIES];
    uint4* four_counters = reinterpret_cast<uint4*>(copies);
    int lane = threadIdx.x % 32;
    auto count = [&](unsigned bin) { atomicAdd(&copies[0][lane] + bin * COPIES, 1); };

    // The first chunk and the ticket travel while the block clears its counters.
    Chunked<unsigned char> input(x, n);
    auto chunks = reinterpret_cast<const Chunk<unsigned>*>(input.chunks);   // as words: four bytes a register
    long long i = (long long)blockIdx.x * THREADS + threadIdx.x, stride = (long long)gridDim.x * THREADS;
    Chunk<unsigned> next;
    if (i < input.count) next = load_once<HINT>(chunks + i);

    bool gatekeeper = gridDim.x > 1 && threadIdx.x == THREADS - 1;
    unsigned long long ticket = 1, first_ticket = 0;
    if (gatekeeper) {
        ticket = atomicAdd(&gate->tickets, 1);
        first_ticket = *(volatile unsigned long long*)&gate->open_below;
    }
    for (int k = 0; k < BINS * COPIES / 4; k += THREADS) four_counters[k + threadIdx.x] = {0, 0, 0, 0};
    __syncthreads();

    if (threadIdx.x >= THREADS - 32 && __any_sync(FULL_WARP, ticket == first_ticket)) {
        for (int bin = 0; bin < BINS; bin += 32) counts[bin + lane] = 0;
        __syncwarp();
        if (gatekeeper) gate->open(ticket + gridDim.x);
    }

    if (blockIdx.x == 0 && threadIdx.x < input.ragged) count(x[input.ragged_index(threadIdx.x)]);
#pragma unroll 1
    for (; i < input.count; i += stride) {
        Chunk<unsigned> chunk = next;
        if (i + stride < input.count) next = load_once<HINT>(chunks + i + stride);
        for (unsigned word : chunk.items)
            for (int shift = 0; shift < 32; shift += 8) count(word >> shift & 255);
    }

    // The first block is already running and waits for nobody, so this ends, nearly always at once.
    if (gatekeeper)
        while (!gate->is_open_for(ticket)) {}
    __syncthreads();

    if (unsigned bin = threadIdx.x; bin < BINS) {
        // Each thread starts at another place in its row, or all of them would read the same banks.
        unsigned total = 0;
        for (int k = 0; k < COPIES / 4; k++) {
            uint4 four = four_counters[bin * (COPIES / 4) + (bin + k) % (COPIES / 4)];
            total += four.x + four.y + four.z + four.w;
        }
        if (gridDim.x == 1) counts[bin] = total;
        else atomicAdd(&counts[bin], total);
    }
}

#include "blocks.cuh"

// THREADS and LOADS are macros, set by the launcher.
constexpr int BINS = 256;
constexpr int COPIES = 32;   // one for each lane, and so for each bank

// Lets the first block to start zero the result, which saves a launch. Both numbers begin at zero
// and only grow, so nothing needs resetting: between launches they are equal.
struct Gate {
    unsigned long long tickets;               // how many blocks have ever started
    volatile unsigned long long open_below;   // a block with a ticket below this may add to the result
};

// One warp of each block calls this, and gets the block's ticket.
__device__ unsigned long long zero_if_first(Gate* gate, unsigned long long* counts) {
    int lane = threadIdx.x % 32;
    unsigned long long ticket = 0;
    bool first = false;
    if (lane == 0) {
        ticket = atomicAdd(&gate->tickets, 1);
        first = ticket == gate->open_below;
    }
    if (__any_sync(FULL_WARP, first)) {
        for (int bin = 0; bin < BINS; bin += 32) counts[bin + lane] = 0;
        __syncwarp();
        if (lane == 0) {
            __threadfence();   // the zeros are visible before the gate opens
            gate->open_below = ticket + gridDim.x;
        }
    }
    return ticket;
}

// The first block is already running and waits for nobody, so this ends, nearly always at once.
__device__ void wait_until_open(Gate* gate, unsigned long long ticket) {
    unsigned long long open_below;
    do {   // "acquire" is a load and the fence after it in one, and cheaper than the two
        asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(open_below) : "l"(&gate->open_below) : "memory");
    } while (open_below <= ticket);
}

__global__ void __launch_bounds__(THREADS)
histogram_replicated(const unsigned char* x, unsigned long long* counts, long long n, Gate* gate) {
    // Lane k only touches copies[...][k], which lies in bank k: no data can make two lanes collide.
    __shared__ __align__(16) unsigned copies[BINS][COPIES];
    uint4* four_counters = reinterpret_cast<uint4*>(copies);
    auto count = [mine = &copies[0][threadIdx.x % 32]](unsigned bin) { atomicAdd(mine + bin * COPIES, 1); };
    bool alone = gridDim.x == 1;

    // The first loads travel while the block sets up.
    Chunked<unsigned char> input(x, n);
    long long i = (long long)blockIdx.x * THREADS + threadIdx.x, stride = (long long)gridDim.x * THREADS;
    auto chunks = reinterpret_cast<const Chunk<unsigned>*>(input.chunks);   // as words: four bytes a register
    Chunk<unsigned> ahead[LOADS];
    for (int k = 0; k < LOADS; k++)
        if (i + k * stride < input.count) ahead[k] = load_once(chunks + i + k * stride);

    for (int k = 0; k < BINS * COPIES / 4; k += THREADS) four_counters[k + threadIdx.x] = {0, 0, 0, 0};
    __syncthreads();
    unsigned long long ticket = 0;
    if (!alone && threadIdx.x < 32) ticket = zero_if_first(gate, counts);

    if (blockIdx.x == 0 && threadIdx.x < input.ragged) count(x[input.ragged_index(threadIdx.x)]);
    while (i < input.count) {
        for (int k = 0; k < LOADS && i < input.count; k++, i += stride) {
            Chunk<unsigned> chunk = ahead[k];
            if (i + LOADS * stride < input.count) ahead[k] = load_once(chunks + i + LOADS * stride);
            for (unsigned word : chunk.items)
                for (int shift = 0; shift < 32; shift += 8) count(word >> shift & 255);
        }
    }
    if (!alone && threadIdx.x == 0) wait_until_open(gate, ticket);
    __syncthreads();

    if (int bin = threadIdx.x; bin < BINS) {
        // Each thread starts at another place in its row, or all of them would read the same banks.
        unsigned total = 0;
        for (int k = 0; k < COPIES / 4; k++) {
            uint4 four = four_counters[bin * (COPIES / 4) + (bin + k) % (COPIES / 4)];
            total += four.x + four.y + four.z + four.w;
        }
        if (alone) counts[bin] = total;
        else atomicAdd(&counts[bin], total);
    }
}

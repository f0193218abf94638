#include "blocks.cuh"

// THREADS, LOADS and MAX_BLOCKS are macros, set by the launcher. A tile is THREADS * LOADS chunks.

// Zero before the first launch; every launch leaves `arrivals` at zero again.
struct SumScratch {
    double partials[MAX_BLOCKS];
    unsigned arrivals;
};

// One launch, with nothing to zero before it and nothing to convert after it. Every addition is
// in double and in a fixed order, so the same input gives the same bits on every run.
// The launch bounds allow 64 registers a thread; with fewer the compiler makes the loads take turns.
template <bool HINT = true>
__global__ void __launch_bounds__(THREADS, 1024 / THREADS)
sum_single_launch(const float* x, float* out, long long n, SumScratch* scratch) {
    auto plus = [](double a, double b) { return a + b; };
    Chunked<float> input(x, n);
    double sum = 0.0;

    long long stride = (long long)gridDim.x * THREADS * LOADS;
    for (long long i = (long long)blockIdx.x * THREADS * LOADS + threadIdx.x; i < input.count; i += stride) {
        // Ask for all the chunks before using the first, so that their waits overlap.
        Chunk<float> chunks[LOADS] = {};
        int left = min(input.count - i, (long long)THREADS * LOADS);
        for (int k = 0; k < LOADS; k++)
            if (k * THREADS < left) chunks[k] = load_once<HINT>(input.chunks + i + k * THREADS);
        for (auto [v] : chunks) sum += ((double)v[0] + v[1]) + ((double)v[2] + v[3]);
    }
    if (blockIdx.x == 0 && threadIdx.x < input.ragged) sum += x[input.ragged_index(threadIdx.x)];
    sum = block_reduce<THREADS>(sum, plus);

    if (gridDim.x > 1) {
        if (threadIdx.x == 0) scratch->partials[blockIdx.x] = sum;
        if (!is_last_block(&scratch->arrivals, gridDim.x)) return;

        // Whichever block is last, it adds the partial sums in the same order.
        sum = 0.0;
#pragma unroll
        for (int block = 0; block < MAX_BLOCKS; block += THREADS)
            sum += block + threadIdx.x < gridDim.x ? scratch->partials[block + threadIdx.x] : 0.0;
        sum = block_reduce<THREADS>(sum, plus);
    }
    if (threadIdx.x == 0) *out = (float)sum;
}

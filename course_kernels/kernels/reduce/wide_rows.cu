#include "mapping.cuh"

// Wide rows. LANES neighbouring threads read a row side by side, straight from global memory, as the sum
// does. With SPLIT, `splits` blocks share a row and the last to arrive finishes it. The whole tensor is
// one such row. Without RAGGED, every row is made of whole aligned chunks.

constexpr int CHUNK = Chunk<T>::SIZE;
constexpr int STEP = LANES * LOADS;   // chunks that a row's threads have in flight

// Zero before the first launch; every launch leaves `arrivals` at zero again.
struct RowScratch {
    unsigned arrivals[MAX_BLOCKS];
    State partials[MAX_BLOCKS];
};

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
wide_rows(const T* x, Out* out, RowScratch* scratch, long long rows, long long n, unsigned splits) {
    constexpr long long ROWS = THREADS / LANES;   // of a block
    long long row = SPLIT ? blockIdx.x / splits : blockIdx.x * ROWS + threadIdx.x / LANES;
    int split = SPLIT ? blockIdx.x % splits : 0, lane = threadIdx.x % LANES;
    State state = identity();

    if (row < rows) {
        const T* start = x + row * n;
        Chunked<T> input(start, n);
        int head = RAGGED ? input.head : 0;
        long long count = RAGGED ? input.count : size_t(n) / CHUNK;

        // The ends of the row are asked for now and used last, so nobody waits for them alone.
        constexpr int ENDS = (2 * CHUNK - 2 + LANES - 1) / LANES;
        int ragged = RAGGED && split == 0 ? input.ragged : 0;
        T ends[ENDS];
#pragma unroll
        for (int k = 0; k < ENDS; k++)
            if (lane + k * LANES < ragged) ends[k] = start[input.ragged_index(lane + k * LANES)];

#pragma unroll 1
        for (long long i = (long long)split * STEP + lane; i < count; i += SPLIT ? splits * STEP : STEP) {
            Pack<CHUNK> chunks[LOADS] = {};
            int left = min(count - i, (long long)STEP);
            long long index = head + i * CHUNK;
#pragma unroll
            for (int k = 0; k < LOADS; k++)
                if (k * LANES < left) chunks[k] = Pack<CHUNK>::load(start + index + k * LANES * CHUNK);
#pragma unroll
            for (int k = 0; k < LOADS; k++)
                if (k * LANES < left)
                    absorb<CHUNK>(state, [&](int j) { return chunks[k][j]; }, index + k * LANES * CHUNK);
        }
#pragma unroll
        for (int k = 0; k < ENDS; k++)
            if (lane + k * LANES < ragged)
                state = combine(state, Op().lift(float(ends[k]), input.ragged_index(lane + k * LANES)));
    }
    state = group_reduce<LANES>(state);

    if constexpr (SPLIT) {
        if (lane == 0) scratch->partials[blockIdx.x] = state;
        if (!is_last_block(&scratch->arrivals[row], splits)) return;

        // Whichever block is last, it combines the partial states in the same order.
        const State* partials = scratch->partials + row * splits;
        state = identity();
        for (int first = lane; first < splits; first += LOADS * LANES) {
            State found[LOADS];
#pragma unroll
            for (int k = 0; k < LOADS; k++)
                found[k] = first + k * LANES < splits ? partials[first + k * LANES] : identity();
#pragma unroll
            for (int k = 0; k < LOADS; k++) state = combine(state, found[k]);
        }
        state = group_reduce<LANES>(state);
    }
    if (row < rows && lane == 0) out[row] = finish(state, n);
}

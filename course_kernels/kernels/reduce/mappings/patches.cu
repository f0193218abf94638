#include "columns.cuh"

// Small patches, as in pooling. x has the shape (outer, HEIGHT, middle, LOADS, inner), and a patch is the
// HEIGHT x LOADS elements of one output. A thread owns PACK neighbouring outputs, and takes ROWS rows of
// their patches at a time: one, or all of a small patch, which leaves a costly operator nothing to combine.
//
// With SIDE_BY_SIDE, inner is 1: those rows follow each other in memory, and come WIDE elements to a load.
// Otherwise they are interleaved, as LOADS packs.

constexpr int SIZE = SIDE_BY_SIDE ? WIDE : PACK, PACKS = PACK * LOADS / SIZE;   // of a load, and of a row
constexpr int ROWS_IN_FLIGHT = LOADS > 4 ? 1 : 8 / LOADS;

template <typename Operator, int STEP>
void take_step(Columns& patches, const T* top, int first, long long row_stride, long long inner) {
    Pack<SIZE> packs[STEP][PACKS];
#pragma unroll
    for (int row = 0; row < STEP; row++) {
        const T* left = top + (first + row) * row_stride;
#pragma unroll
        for (int k = 0; k < PACKS; k++)
            packs[row][k] = Pack<SIZE>::load(left + k * (SIDE_BY_SIDE ? WIDE : inner));
    }
#pragma unroll
    for (int p = 0; p < PACK; p++) {
        Batch<STEP * LOADS, Value> batch = {first * LOADS, 1, STEP * LOADS};
#pragma unroll
        for (int k = 0; k < STEP * LOADS; k++) {
            int place = SIDE_BY_SIDE ? p * LOADS + k % LOADS : k % LOADS * PACK + p;
            batch.values[k] = packs[k / LOADS][place / SIZE][place % SIZE];
        }
        State& state = patches.states[p];
        state = STEP == HEIGHT ? state_of<Operator>(batch) : absorb<Operator>(state, batch);
    }
}

template <typename Operator>
Columns take_rows(const T* top, long long row_stride, long long inner) {
    constexpr int STEP = IS_QUICK<Operator> ? ROWS : 1;   // the guarded way has no registers to spare
    Columns patches;
#pragma unroll ROWS_IN_FLIGHT
    for (int first = 0; first < HEIGHT; first += STEP)
        take_step<Operator, STEP>(patches, top, first, row_stride, inner);
    return patches;
}

// A band is the `middle * inner` outputs that share their place along `outer`.
__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
patches(const T* x, Out* out, long long outputs, long long band, long long inner) {
    long long output = ((long long)blockIdx.x * THREADS + threadIdx.x) * PACK;
    if (output >= outputs) return;
    long long in_band = output % band, column = SIDE_BY_SIDE ? 0 : in_band % inner;
    const T* top = x + ((output - in_band) * HEIGHT + in_band - column) * LOADS + column;
    Columns patches = take_rows<Quick>(top, band * LOADS, inner);
    if (!patches.hold()) patches = take_rows<Op>(top, band * LOADS, inner);
    patches.store_all(out, output, HEIGHT * LOADS);
}

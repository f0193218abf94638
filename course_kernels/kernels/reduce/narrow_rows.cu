#include "mapping.cuh"

// Narrow rows. Rows of 5 or 33 elements start at any alignment, and are too short to keep a warp busy.
// So a block ignores the rows while it loads: it copies a flat tile to shared memory, 16 bytes a load.
// Then each thread reduces a run of neighbouring elements there, with LANES threads to a row.
//
// Elements are combined strictly in order, so this also serves the operators that are not commutative.
// For them a row may be longer than a tile: it is then cut into `pieces`, which merge.cu joins.
//
// INNER is 1 for rows. With a few more, as in the shape (100000, 16, 3), that many "rows" are interleaved.

constexpr int CHUNK = Chunk<T>::SIZE;
constexpr int TILE = THREADS * LOADS * CHUNK;

// Batches of N while they last, then of N / 2, and so on: 29 elements are 16 + 8 + 4 + 1.
template <int N>
void absorb_run(State& state, const T* run, int count, long long index) {
#pragma unroll 1
    while (count >= N) {
        absorb<N>(state, [&](int k) { return float(run[k * INNER]); }, index);
        run += N * INNER, index += N, count -= N;
        if (N < BATCH) break;
    }
    if constexpr (N > 1)
        if (count > 0) absorb_run<N / 2>(state, run, count, index);
}

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
narrow_rows(const T* x, Out* out, State* partials, long long rows, long long n,
            int tile_rows, int run, int pieces) {
    long long top = (long long)(PIECES ? blockIdx.x / pieces : blockIdx.x) * tile_rows;
    long long left = PIECES ? (long long)(blockIdx.x % pieces) * TILE : 0;
    int height = min(rows - top, (long long)tile_rows), width = min(n - left, (long long)TILE);
    const T* start = x + top * n + left;
    Chunked<T> input(start, height * width);

    // The tile keeps the alignment that it had in global memory, so whole chunks stay whole.
    __shared__ Pack<CHUNK> tile[1 + THREADS * LOADS + 1];
    T* elements = reinterpret_cast<T*>(tile + 1) - input.head;
    Pack<CHUNK> chunks[LOADS];
    int me = threadIdx.x, count = input.count;
#pragma unroll
    for (int k = 0; k < LOADS; k++)
        if (me + k * THREADS < count) chunks[k] = Pack<CHUNK>::load(input.chunks + me + k * THREADS);
    if (me < input.ragged) elements[input.ragged_index(me)] = start[input.ragged_index(me)];
#pragma unroll
    for (int k = 0; k < LOADS; k++)
        if (me + k * THREADS < count) tile[1 + me + k * THREADS] = chunks[k];
    __syncthreads();

    int column = threadIdx.x % LANES * run;
#pragma unroll 1
    for (int first_row = 0; first_row < height; first_row += THREADS / LANES) {
        int row = first_row + threadIdx.x / LANES;
        State state = identity();
        const T* mine = elements + (row / INNER * width + column) * INNER + row % INNER;
        if (row < height) absorb_run<BATCH>(state, mine, min(run, width - column), left + column);
        state = group_reduce<LANES>(state);
        if (row < height && column == 0) {
            if constexpr (PIECES) partials[blockIdx.x] = state;
            else out[top + row] = finish(state, n);
        }
        if (LANES > 32) break;   // the tile holds no more rows, and group_reduce would need a barrier
    }
}

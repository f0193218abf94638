#include "mapping.cuh"

// Wide rows. LANES neighbouring threads read a row side by side, straight from global memory, as the sum
// does. With SPLIT, `splits` blocks share a row and the last to arrive finishes it, or else
// merge.cu. The whole tensor is one such row. Without RAGGED, every row is made of whole aligned chunks.
// With it, a thread gets up to ENDS of the elements outside them.
//
// With PLANES, a row lies in pieces, as a channel does in a batch of images: x has the shape
// (outer, images, channels, plane), and a row is one channel's planes.

constexpr int CHUNK = Chunk<T>::SIZE;
constexpr int STEP = LANES * LOADS;   // chunks that a row's threads have in flight

// Zero before the first launch; every launch leaves `arrivals` at zero again.
struct RowScratch {
    unsigned arrivals[MAX_BLOCKS];
    State partials[MAX_BLOCKS];
};

// A row is one piece, or with PLANES several that are aligned alike.
struct Row {
    const T* start;
    Chunked<T> piece;
    unsigned pieces = 1;
    unsigned stride, reciprocal;   // from piece to piece; 2^32 over its chunks, so that a product divides

    Row(const T* start, long long length) : start(start), piece(start, length) {
        if constexpr (!RAGGED) {
            piece.head = piece.ragged = 0;
            piece.count = size_t(length) / CHUNK;
        }
    }

    static Row of(const T* x, long long row, long long n, unsigned channels, unsigned plane) {
        if constexpr (!PLANES) return Row(x + row * n, n);
        unsigned channel = unsigned(row) % channels;
        Row planes(x + (row - channel) * n + size_t(channel) * plane, plane);
        planes.pieces = unsigned(n) / plane;
        planes.stride = channels * plane;
        planes.reciprocal = ~0u / unsigned(planes.piece.count) + 1;
        return planes;
    }

    Pack<CHUNK> load(long long index) const {
        if constexpr (!PLANES) return Pack<CHUNK>::load(start + index);
        unsigned gap = stride - piece.count * CHUNK;
        return Pack<CHUNK>::load(start + index + size_t(__umulhi(unsigned(index) / CHUNK, reciprocal)) * gap);
    }

    // Where the k-th ragged element lies.
    long long end(unsigned k) const {
        if constexpr (!PLANES) return piece.ragged_index(k);
        return size_t(k / piece.ragged) * stride + piece.ragged_index(k % piece.ragged);
    }
};

inline int my_lane() { return threadIdx.x % LANES; }

// One step: asks for LOADS chunks, LANES apart, and then uses them, GROUP chunks to a batch.
// `left` chunks remain from the first on.
template <typename Operator, int GROUP>
State absorb_chunks(State state, Row row, long long index, int left) {
    constexpr int SIZE = GROUP * CHUNK;
    Pack<CHUNK> chunks[LOADS] = {};
#pragma unroll
    for (int k = 0; k < LOADS; k++)
        if (k * LANES < left) chunks[k] = row.load(index + k * LANES * CHUNK);
#pragma unroll
    for (int k = 0; k < LOADS; k += GROUP) {
        if (k * LANES < left) {
            Batch<SIZE, Value, CHUNK> batch = {index + k * LANES * CHUNK, LANES * CHUNK, SIZE};
#pragma unroll
            for (int j = 0; j < SIZE; j++) batch.values[j] = chunks[k + j / CHUNK][j % CHUNK];
            state = absorb<Operator>(state, batch);
        }
    }
    return state;
}

// Steps start at the chunk `first`, and `stride` apart. Those that the row fills need no checks, and can
// make batches of 16 elements, which spares a costly operator most of its combines.
template <typename Operator>
State absorb_steps(Row row, long long first, long long count, long long stride) {
    constexpr int GROUP = LOADS * CHUNK < 16 ? LOADS : 16 / CHUNK;
    State state = identity();
    int head = row.piece.head;
    constexpr bool WARPS_AGREE = !RAGGED || LANES >= 32;   // ragged rows differ in their counts
    if constexpr (OWN_LIFT_BATCH && IS_QUICK<Operator> && WARPS_AGREE) {
#pragma unroll 1
        for (; first + STEP <= count; first += stride)
            state = absorb_chunks<Operator, GROUP>(state, row, head + (first + my_lane()) * CHUNK, STEP);
    }
#pragma unroll 1
    for (long long i = first + my_lane(); i < count; i += stride)
        state = absorb_chunks<Operator, 1>(state, row, head + i * CHUNK, min(count - i, (long long)STEP));
    return state;
}

// The state of this thread's part of a row. The row's blocks take its steps in turn.
template <typename Operator>
State thread_state(Row row, int split, unsigned splits) {
    int lane = my_lane();
    long long count = row.pieces * row.piece.count;
    int ragged = split == 0 ? row.pieces * row.piece.ragged : 0;

    // The ends of the row are asked for now and used last, so nobody waits for them alone.
    T ends[ENDS];
#pragma unroll
    for (int k = 0; k < ENDS; k++)
        if (lane + k * LANES < ragged) ends[k] = row.start[row.end(lane + k * LANES)];

    long long first = (long long)split * STEP, stride = SPLIT ? splits * STEP : STEP;
    State state = absorb_steps<Operator>(row, first, count, stride);

#pragma unroll
    for (int k = 0; k < ENDS; k++)
        if (lane + k * LANES < ragged)
            state = Operator().combine(state, lift(ends[k], row.end(lane + k * LANES)));
    return state;
}

// The state of the block's part of a row, in its first lane. Past the last row, `is_real` is false.
template <typename Operator>
State row_state(Row row, bool is_real, int split, unsigned splits) {
    State state = is_real ? thread_state<Operator>(row, split, splits) : identity();
    return block_reduce<THREADS, LANES>(state, [](State a, State b) { return Operator().combine(a, b); });
}

// Whether the quick operator will do, for every thread that takes part in this one's block_reduce.
inline bool all_hold(State& state) {
    bool mine = my_lane() != 0 || holds(state);
    return LANES <= 32 ? __all_sync(FULL_WARP, mine) : __syncthreads_and(mine);
}

// Whichever block is last, it combines the partial states in the same order.
inline State combine_partials(const State* partials, unsigned splits) {
    State state = identity();
    for (int first = my_lane(); first < splits; first += LOADS * LANES) {
        State found[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; k++)
            found[k] = first + k * LANES < splits ? partials[first + k * LANES] : identity();
#pragma unroll
        for (int k = 0; k < LOADS; k++) state = combine(state, found[k]);
    }
    return block_reduce<THREADS, LANES>(state, combine);
}

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
wide_rows(const T* x, void* out, RowScratch* scratch, long long rows, long long n, unsigned splits,
          unsigned channels, unsigned plane) {
    let_merge_start();
    constexpr long long ROWS = THREADS / LANES;   // of a block; 1 with SPLIT
    long long row = SPLIT ? blockIdx.x / splits : blockIdx.x * ROWS + threadIdx.x / LANES;
    int split = SPLIT ? blockIdx.x % splits : 0;
    Row mine = Row::of(x, row, n, channels, plane);

    State state = row_state<Quick>(mine, row < rows, split, splits);
    if constexpr (!IS_QUICK<Op>)
        if (!all_hold(state)) state = row_state<Op>(mine, row < rows, split, splits);

    if constexpr (SPLIT && !STATES) {
        if (my_lane() == 0) scratch->partials[blockIdx.x] = state;
        if (!is_last_block(&scratch->arrivals[row], splits)) return;
        state = combine_partials(scratch->partials + row * splits, splits);
    }
    if (row < rows && my_lane() == 0) store(out, SPLIT && STATES ? blockIdx.x : row, state, n);
}

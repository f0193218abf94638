#include "mapping.cuh"

// Wide rows. LANES neighbouring threads read a row side by side, straight from global memory, as the sum
// does. With SPLIT, `splits` blocks share a row and the last to arrive finishes it, or else
// merge.cu. The whole tensor is one such row. Without RAGGED, every row is made of whole aligned chunks.
//
// With PLANES, a row lies in pieces, as a channel does in a batch of images: x has the shape
// (outer, images, channels, plane), and a row is one channel's planes.

constexpr int CHUNK = Chunk<T>::SIZE;
constexpr int STEP = LANES * LOADS;                       // chunks that a row's threads have in flight
constexpr int MOST_RAGGED = 2 * (CHUNK - 1);              // a head and a tail, each just short of a chunk
constexpr int ENDS = (MOST_RAGGED + LANES - 1) / LANES;   // how many of those one thread may get

// Zero before the first launch; every launch leaves `arrivals` at zero again.
struct RowScratch {
    unsigned arrivals[MAX_BLOCKS];
    State partials[MAX_BLOCKS];
};

struct Row {
    const T* start;
    unsigned gap;          // elements between two of its planes
    unsigned reciprocal;   // 2^32 over a plane's chunks, so that a multiplication divides

    Row(const T* x, long long row, long long n, unsigned channels, unsigned plane) : start(x + row * n) {
        if constexpr (PLANES) {
            unsigned channel = unsigned(row) % channels;
            start = x + (row - channel) * n + size_t(channel) * plane;
            gap = (channels - 1) * plane;
            reciprocal = ~0u / (plane / CHUNK) + 1;
        }
    }

    Pack<CHUNK> load(long long index) const {
        size_t skipped = PLANES ? size_t(__umulhi(unsigned(index) / CHUNK, reciprocal)) * gap : 0;
        return Pack<CHUNK>::load(start + index + skipped);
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
State absorb_steps(Row row, int head, long long first, long long count, long long stride) {
    constexpr int GROUP = LOADS * CHUNK < 16 ? LOADS : 16 / CHUNK;
    State state = identity();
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
State thread_state(Row row, long long n, int split, unsigned splits) {
    Chunked<T> input(row.start, n);
    int lane = my_lane();
    int head = RAGGED ? input.head : 0;
    long long count = RAGGED ? input.count : size_t(n) / CHUNK;
    int ragged = RAGGED && split == 0 ? input.ragged : 0;

    // The ends of the row are asked for now and used last, so nobody waits for them alone.
    T ends[ENDS];
#pragma unroll
    for (int k = 0; k < ENDS; k++)
        if (lane + k * LANES < ragged) ends[k] = row.start[input.ragged_index(lane + k * LANES)];

    long long first = (long long)split * STEP, stride = SPLIT ? splits * STEP : STEP;
    State state = absorb_steps<Operator>(row, head, first, count, stride);

#pragma unroll
    for (int k = 0; k < ENDS; k++)
        if (lane + k * LANES < ragged)
            state = Operator().combine(state, lift(ends[k], input.ragged_index(lane + k * LANES)));
    return state;
}

// The state of the block's part of a row, in its first lane. Past the last row, `is_real` is false.
template <typename Operator>
State row_state(Row row, bool is_real, long long n, int split, unsigned splits) {
    State state = is_real ? thread_state<Operator>(row, n, split, splits) : identity();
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
    Row mine(x, row, n, channels, plane);

    State state = row_state<Quick>(mine, row < rows, n, split, splits);
    if constexpr (!IS_QUICK<Op>)
        if (!all_hold(state)) state = row_state<Op>(mine, row < rows, n, split, splits);

    if constexpr (SPLIT && !STATES) {
        if (my_lane() == 0) scratch->partials[blockIdx.x] = state;
        if (!is_last_block(&scratch->arrivals[row], splits)) return;
        state = combine_partials(scratch->partials + row * splits, splits);
    }
    if (row < rows && my_lane() == 0) store(out, SPLIT && STATES ? blockIdx.x : row, state, n);
}

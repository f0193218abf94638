// Scans down the columns of a matrix, and starts afresh every n rows. A scan along the last
// dimension is the case of one column. It takes the steps of single_pass.cu, WIDTH columns at once:
// a thread has RUN rows of one column.
#include "bulk.cuh"
#include "operator.cuh"
#include "strips.cuh"
#include "tree.cuh"

constexpr int HEIGHT = THREADS / WIDTH * RUN;

// Writing part of a 32-byte sector is slow. If rows do not start on sectors, neighbouring strips
// both scan OVERLAP columns, and in each row the sector's boundary decides who writes which.
constexpr int STRIDE = WIDTH - OVERLAP;

// Some rows of a column. If a scan begins among them, the state covers only that scan's.
struct Stretch { State state; int begins; };

struct Join {
    State operator()(State a, State b) const { return Op().combine(a, b); }
    Stretch operator()(Stretch a, Stretch b) const {
        return RESTARTS && b.begins ? b : Stretch{Op().combine(a.state, b.state), a.begins};
    }
};

struct Tile {
    int number, strip;   // counted downwards, and across
    int height, width;
    long long top, offset;   // its first row, and its first element

    Tile(unsigned block, long long rows, long long columns, unsigned strips) {
        number = FLAT ? block : block / strips;
        strip = FLAT ? 0 : block % strips;
        top = 1LL * number * HEIGHT;
        offset = top * columns + 1LL * strip * STRIDE;
        height = min(rows - top, 1LL * HEIGHT);
        width = FLAT ? WIDTH : min(columns - 1LL * strip * STRIDE, 1LL * WIDTH);
    }

    void fetch(T* elements, const T* x, long long columns) {
        bool ragged = (size_t(x + offset) | columns * sizeof(T)) % 16 || width % Chunk<T>::SIZE;
        auto whole_row = [&](int row) { return Span{0, width}; };
        move_strip(elements, PITCH, x + offset, columns, height, whole_row, ragged, Fetch());
    }

    void store(Out* out, const Out* results, long long columns, int strips) {
        bool is_first = strip == 0, is_last = strip == strips - 1;
        auto own_part = [&](int row) {
            int cut = OVERLAP ? to_boundary<32>(out + offset + row * columns) : 0;
            return Span{is_first ? 0 : cut, is_last ? width : STRIDE + cut};
        };
        bool ragged = is_first || is_last;
        move_strip(out + offset, columns, results, PITCH, height, own_part, ragged, Store());
    }
};

// Takes a thread's rows into `stretch`, the first of which is at `index` of its scan.
// `keep` is given each row's place in the run, and its result.
template <typename Keep>
Stretch walk(Stretch stretch, const T* run, int count, long long index, long long n, Keep keep) {
    int restart = index == 0 ? 0 : min(n - index, 1LL * RUN), period = min(n, 1LL * RUN);
    auto step = [&](int k) {
        if (RESTARTS && k == restart) {
            stretch = {Op().identity(), true};
            index = -k;
            restart += period;
        }
        keep(k, advance(stretch.state, run[k * PITCH], index + k));
    };
    if (count == RUN) {
#pragma unroll
        for (int k = 0; k < RUN; k++) step(k);
    } else {
#pragma unroll 1
        for (int k = 0; k < count; k++) step(k);
    }
    return stretch;
}

__global__ void __launch_bounds__(THREADS, PER_SM)
tiles(const T* x, Out* out, long long rows, long long columns, long long n, int strips, int ahead,
      Word* scratch) {
    extern __shared__ __align__(128) char memory[];
    Tile tile(blockIdx.x, rows, columns, strips);
    T* elements = placed_like(x + tile.offset, memory);
    tile.fetch(elements, x, columns);
    if (FLAT && threadIdx.x == 32 && ahead > 0 && blockIdx.x + ahead < gridDim.x) {
        Tile later(blockIdx.x + ahead, rows, columns, strips);
        prefetch(x + later.offset, later.height * WIDTH);
    }

    int column = threadIdx.x % WIDTH, row = threadIdx.x / WIDTH * RUN;
    int start = row * PITCH + column;
    int count = column < tile.width ? min(tile.height - row, RUN) : 0;
    long long top_index = RESTARTS ? tile.top % n : tile.top;
    long long index = RESTARTS ? (top_index + row) % n : top_index + row;
    Stretch nothing = {Op().identity(), false};
    Word* notes = scratch + LINE_WORDS + 1LL * tile.strip * NOTE_WORDS;
    int first = top_index == 0 ? tile.number : (tile.top - top_index) / HEIGHT;
    Tree<THREADS, RADIX, DIGITS ? DIGITS : 1, WIDTH, State, Join> tree = {
        notes, (FLAT ? 1LL : strips) * NOTE_WORDS, tile.number, first, nothing.state};
    if constexpr (DIGITS > 0) tree.prepare(scratch);
    finish_fetching();

    Stretch mine = walk(nothing, elements + start, count, index, n, [](int, Out) {});
    Scanned<Stretch> runs = block_scan<THREADS, WIDTH>(mine, nothing, Join());
    if constexpr (DIGITS > 0) {
        bool new_scan_begins = top_index == 0 || top_index + tile.height > n;
        State carry = tree.look_back(runs.total.state, new_scan_begins);
        runs.before = Join()(Stretch{carry, false}, runs.before);
    }

    // A result takes its element's place, if it has the same size.
    Out* results = reinterpret_cast<Out*>(elements);
    if (RESULTS_AT > 0) results = placed_like(out + tile.offset, memory + RESULTS_AT);
    auto keep = [&](int k, Out result) { results[start + k * PITCH] = result; };
    walk(runs.before, elements + start, count, index, n, keep);
    if constexpr (IN_BULK) {
        store_in_bulk(out + tile.offset, results, tile.height * WIDTH);
    } else {
        __syncthreads();
        tile.store(out, results, columns, strips);
    }
}

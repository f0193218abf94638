#include "columns.cuh"

// Tall columns. x has the shape (outer, n, inner), and has too few columns to give every thread its own.
// A block lays a window of height x width elements over x, and slides it down by its height. Each thread
// looks after PACK neighbouring places of the window. At the end, the window's rows are combined.
//
// Every load is an aligned pack, even if inner is odd. The launcher makes height * inner a multiple of PACK,
// so sliding never changes a row's alignment: a thread that starts a little early stays early by as
// much, and drops the places that fall outside the window.
//
// With FLAT the window is as wide as x, so it is one stretch of memory. Otherwise each of its rows is a
// stretch, of `lanes` threads. With SPLIT several blocks take turns down the columns; merge.cu joins them.
// `slides` positions of the window lie wholly inside x, and `windows` of them cover its width.

// A gap after each thread's states sends neighbouring threads to different banks.
inline int padded(unsigned place) { return place + place / PACK; }

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
tall_columns(const T* x, Out* out, State* partials, long long size, long long n, long long inner,
             long long slides, int height, int width, unsigned lanes, unsigned windows) {
    long long outer = blockIdx.x / windows, left = (long long)(blockIdx.x % windows) * width;
    int stretch = FLAT ? 0 : threadIdx.x / lanes, lane = FLAT ? threadIdx.x : threadIdx.x % lanes;
    int real_width = min(inner - left, (long long)width);
    int length = FLAT ? height * width : stretch < height ? real_width : -PACK;

    long long start = (outer * n + stretch) * inner + left, stride = height * inner;
    int offset = lane * PACK - int((reinterpret_cast<size_t>(x) / sizeof(T) + start) % PACK);   // in my stretch
    int place = stretch * width + offset;                                                       // in the window
    auto row_of = [&](int p) { return FLAT ? unsigned(place + p) / width : stretch; };
    Columns columns;

    if (offset < length) {
        // In the slides from `begin` to `end`, my whole pack lies in x and above its last row.
        long long at = start + offset, begin = at < 0;
        long long end = slides + (place + PACK <= (n - slides * height) * width);
        end = max(begin, end - (at + (end - 1) * stride + PACK > size));

        // The slide before those and the one after may hold some of my elements. Few threads have any.
#pragma unroll 1
        for (long long slide = begin ? 0 : end; blockIdx.y == 0 && slide <= end; slide = max(slide + 1, end)) {
            const T* pack = x + at + slide * stride;
#pragma unroll
            for (int p = 0; p < PACK; p++) {
                long long row = slide * height + row_of(p);
                if (0 <= offset + p && offset + p < length && row < n)
                    columns.states[p] = combine(columns.states[p], Op().lift(float(pack[p]), row));
            }
        }

        long long slide = begin + blockIdx.y * LOADS;
        auto row = [&](int p) { return slide * height + row_of(p); };
#pragma unroll 1
        for (; slide + LOADS <= end; slide += gridDim.y * LOADS)
            columns.take(x + at + slide * stride, stride, LOADS, row, height);
        if (slide < end) columns.take(x + at + slide * stride, stride, end - slide, row, height);
    }

    __shared__ States<THREADS * (PACK + 1)> window;
#pragma unroll
    for (int p = 0; p < PACK; p++)
        if (0 <= offset + p && offset + p < (FLAT || stretch >= height ? length : width))
            window[padded(place + p)] = columns.states[p];
    __syncthreads();

    // Fold the window's lower half onto its upper half until few rows are left.
    int rows = height;
    for (; rows > 8; rows = (rows + 1) / 2) {
        for (int i = threadIdx.x; i < rows / 2 * width; i += THREADS)
            window[padded(i)] = combine(window[padded(i)], window[padded(i + (rows + 1) / 2 * width)]);
        __syncthreads();
    }
#pragma unroll 1
    for (int column = threadIdx.x; column < real_width; column += THREADS) {
        State state = window[padded(column)];
#pragma unroll 1
        for (int row = 1; row < rows; row++) state = combine(state, window[padded(row * width + column)]);
        long long output = outer * inner + left + column;
        if constexpr (SPLIT) partials[output * gridDim.y + blockIdx.y] = state;
        else out[output] = finish(state, n);
    }
}

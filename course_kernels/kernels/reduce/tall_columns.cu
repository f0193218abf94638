#include "mapping.cuh"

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

// A pack that may stick out of x at either end. Places outside x are never used.
__noinline__ Pack<PACK> load_partly(const T* x, long long size, long long at) {
    Pack<PACK> pack = {};
#pragma unroll
    for (int k = 0; k < PACK; k++)
        if (0 <= at + k && at + k < size) reinterpret_cast<T*>(&pack)[k] = x[at + k];
    return pack;
}

// A gap after each thread's states sends neighbouring threads to different banks.
inline int padded(unsigned place) { return place + place / PACK; }

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
tall_columns(const T* x, Out* out, State* partials, long long size, long long n, long long inner,
             long long slides, int height, int width, unsigned lanes, unsigned windows) {
    long long outer = blockIdx.x / windows, left = (long long)(blockIdx.x % windows) * width;
    int stretch = FLAT ? 0 : threadIdx.x / lanes, lane = FLAT ? threadIdx.x : threadIdx.x % lanes;
    int columns = min(inner - left, (long long)width);
    int length = FLAT ? height * width : stretch < height ? columns : -PACK;

    long long start = (outer * n + stretch) * inner + left;
    int offset = lane * PACK - int((reinterpret_cast<size_t>(x) / sizeof(T) + start) % PACK);   // in my stretch
    int place = stretch * width + offset;   // in the window
    long long stride = height * inner;
    int last_places = (n - slides * height) * width;   // of the window that is partly below x's last row

    State states[PACK];
#pragma unroll
    for (State& state : states) state = identity();
    auto absorb_place = [&](Pack<PACK>* packs, int p, long long slide, int count) {
        int row = FLAT ? unsigned(place + p) / width : stretch;
        absorb<LOADS>(states[p], [&](int k) { return packs[k][p]; }, slide * height + row, height, count);
    };

#pragma unroll 1
    for (long long slide = blockIdx.y * LOADS; offset < length && slide < slides + (place < last_places); slide += gridDim.y * LOADS) {
        long long at = start + offset + slide * stride;
        bool inside = at >= 0 && at + (LOADS - 1) * stride + PACK <= size;
        Pack<PACK> packs[LOADS];
        if (inside && slide + LOADS <= slides) {
            const T* next = x + at;
#pragma unroll
            for (int k = 0; k < LOADS; k++, next += stride) packs[k] = Pack<PACK>::load(next);
#pragma unroll
            for (int p = 0; p < PACK; p++) absorb_place(packs, p, slide, LOADS);
        } else {
            int whole = min(slides - slide, (long long)LOADS), wanted = whole + (place < last_places);
            unsigned partial = 0;   // a bit for each pack that sticks out
#pragma unroll
            for (int k = 0; k < LOADS; k++) {
                packs[k] = {};
                bool fits = at + k * stride >= 0 && at + k * stride + PACK <= size;
                if (k < wanted && fits) packs[k] = Pack<PACK>::load(x + at + k * stride);
                partial |= (k < wanted && !fits) << k;
            }
            if (partial) {
#pragma unroll
                for (int k = 0; k < LOADS; k++)
                    if (partial >> k & 1) packs[k] = load_partly(x, size, at + k * stride);
            }
#pragma unroll
            for (int p = 0; p < PACK; p++) {
                int count = min(LOADS, whole + (place + p < last_places));
                if (count > 0) absorb_place(packs, p, slide, count);
            }
        }
    }

    __shared__ States<THREADS * (PACK + 1)> window;
#pragma unroll
    for (int p = 0; p < PACK; p++)
        if (0 <= offset + p && offset + p < (FLAT || stretch >= height ? length : width))
            window[padded(place + p)] = states[p];
    __syncthreads();

    // Fold the window's lower half onto its upper half until few rows are left.
    int rows = height;
    for (; rows > 8; rows = (rows + 1) / 2) {
        for (int i = threadIdx.x; i < rows / 2 * width; i += THREADS)
            window[padded(i)] = combine(window[padded(i)], window[padded(i + (rows + 1) / 2 * width)]);
        __syncthreads();
    }
#pragma unroll 1
    for (int column = threadIdx.x; column < columns; column += THREADS) {
        State state = window[padded(column)];
#pragma unroll 1
        for (int row = 1; row < rows; row++) state = combine(state, window[padded(row * width + column)]);
        long long output = outer * inner + left + column;
        if constexpr (SPLIT) partials[output * gridDim.y + blockIdx.y] = state;
        else out[output] = finish(state, n);
    }
}

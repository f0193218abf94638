#include "mapping.cuh"

// Short columns. x has the shape (outer, n, inner). A thread owns PACK neighbouring columns and walks
// down them in order, LOADS rows at a time. Its neighbours own the next columns, so the loads coalesce,
// and no thread needs another's state.

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
short_columns(const T* x, Out* out, long long outputs, long long n, long long inner) {
    long long output = ((long long)blockIdx.x * THREADS + threadIdx.x) * PACK;
    if (output >= outputs) return;
    const T* next = x + output / inner * n * inner + output % inner;
    State states[PACK];
#pragma unroll
    for (State& state : states) state = identity();

    auto absorb_rows = [&](long long top, int count) {
        Pack<PACK> packs[LOADS] = {};
#pragma unroll
        for (int k = 0; k < LOADS; k++, next += inner)
            if (k < count) packs[k] = Pack<PACK>::load(next);
#pragma unroll
        for (int column = 0; column < PACK; column++)
            absorb<LOADS>(states[column], [&](int k) { return packs[k][column]; }, top, 1, count);
    };
    long long top = 0;
#pragma unroll 1
    for (; top + LOADS <= n; top += LOADS) absorb_rows(top, LOADS);
    if (top < n) absorb_rows(top, n - top);

    struct alignas(PACK * sizeof(Out)) { Out items[PACK]; } results;
#pragma unroll
    for (int column = 0; column < PACK; column++) results.items[column] = finish(states[column], n);
    *reinterpret_cast<decltype(results)*>(out + output) = results;
}

#include "columns.cuh"

// Short columns. x has the shape (outer, n, inner). A thread owns PACK neighbouring columns and walks
// down them in order, LOADS rows at a time. Its neighbours own the next columns, so the loads coalesce,
// and no thread needs another's state.

__global__ void __launch_bounds__(THREADS, RESIDENT / THREADS)
short_columns(const T* x, Out* out, long long outputs, long long n, long long inner) {
    long long output = ((long long)blockIdx.x * THREADS + threadIdx.x) * PACK;
    if (output >= outputs) return;
    const T* next = x + output / inner * n * inner + output % inner;
    Columns columns;
    long long top = 0;
    auto row = [&](int) { return top; };
#pragma unroll 1
    for (; top + LOADS <= n; top += LOADS, next += LOADS * inner) columns.take(next, inner, LOADS, row, 1);
    if (top < n) columns.take(next, inner, n - top, row, 1);

    struct alignas(PACK * sizeof(Out)) { Out items[PACK]; } results;
#pragma unroll
    for (int p = 0; p < PACK; p++) results.items[p] = finish(columns.states[p], n);
    *reinterpret_cast<decltype(results)*>(out + output) = results;
}

#include "tile.cuh"
#include "tree.cuh"

// `scratch` is zero before the first launch, and needs no care after that.
// `ahead` is the distance to the tile that this block prefetches.
template <int RUN>
__global__ void __launch_bounds__(THREADS)
scan_single_pass(const float* x, float* out, long long n, int ahead, Word* scratch) {
    int number = blockIdx.x, tiles = gridDim.x;
    Tile<RUN> mine(number, n);
    mine.fetch(x);
    if (threadIdx.x == 32 && ahead > 0 && number + ahead < tiles) {
        Tile<RUN> later(number + ahead, n);
        prefetch(x + later.first, later.count);
    }
    Tree<THREADS, RADIX, DIGITS, 1, float, Plus> tree = {scratch + LINE_WORDS, LINE_WORDS, number};
    if (tiles > 1) tree.prepare(scratch);

    Scanned<float> sums = mine.sum_runs();
    float carry = tiles > 1 ? tree.look_back(sums.total) : 0.0f;
    mine.write(out, carry + sums.before);
}

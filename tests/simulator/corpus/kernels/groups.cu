// Correct kernels written with cooperative groups.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
namespace cg = cooperative_groups;

__global__ void tile_sum(const float* x, float* sums) {
    __shared__ float partial[8];
    cg::thread_block block = cg::this_thread_block();
    auto warp = cg::tiled_partition<32>(block);
    float v = cg::reduce(warp, x[cg::this_grid().thread_rank()], cg::plus<float>());
    if (warp.thread_rank() == 0) partial[warp.meta_group_rank()] = v;
    block.sync();
    auto eight = cg::tiled_partition<8>(block);
    if (eight.meta_group_rank() == 0) {
        v = partial[eight.thread_rank()];
        for (int d = eight.size() / 2; d > 0; d /= 2) v += eight.shfl_down(v, d);
        if (eight.thread_rank() == 0) sums[block.group_index().x] = v;
    }
}

__global__ void tile_scans(const int* x, int* out) {
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    int t = threadIdx.x, n = blockDim.x, v = x[t];
    out[t] = cg::inclusive_scan(tile, v);
    out[n + t] = cg::exclusive_scan(tile, v);
    out[2 * n + t] = cg::reduce(tile, v, cg::greater<int>());
    out[3 * n + t] = tile.ballot(v > 0);
}

__global__ void coalesced_append(const int* x, int* kept, int* count, int* by_label) {
    int v = x[blockIdx.x * blockDim.x + threadIdx.x];
    auto alike = cg::labeled_partition(cg::tiled_partition<32>(cg::this_thread_block()), v & 3);
    int total = cg::reduce(alike, v, cg::plus<int>());
    if (alike.thread_rank() == 0) atomicAdd(by_label + (v & 3), total);
    if (v > 0) {
        cg::coalesced_group active = cg::coalesced_threads();
        int base = 0;
        if (active.thread_rank() == 0) base = atomicAdd(count, active.size());
        kept[active.shfl(base, 0) + active.thread_rank()] = v;
    }
}

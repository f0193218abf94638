// Correct kernels that use CUB and libcu++, as students do once they have found them.
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cuda/atomic>

__global__ void cub_reduce_and_scan(const int* x, int* total, int* prefix) {
    using Reduce = cub::BlockReduce<int, 96>;
    using Scan = cub::BlockScan<int, 96>;
    __shared__ union { Reduce::TempStorage reduce; Scan::TempStorage scan; } storage;
    int v = x[threadIdx.x], sum = Reduce(storage.reduce).Sum(v);
    if (threadIdx.x == 0) *total = sum;
    __syncthreads();
    Scan(storage.scan).ExclusiveSum(v, prefix[threadIdx.x]);
}

__global__ void ticket_by_atomic_ref(const int* x, int* partial, int* ticket, int* total) {
    if (threadIdx.x) return;
    partial[blockIdx.x] = x[blockIdx.x];
    cuda::atomic_ref<int, cuda::thread_scope_device> counter(*ticket);
    if (counter.fetch_add(1, cuda::memory_order_acq_rel) == gridDim.x - 1)
        for (int b = 0; b < gridDim.x; b++) *total += partial[b];
}

constexpr int THREADS = 256;

// A block adds its 256 elements as a tree in shared memory, so one atomic serves them all.
// Neighbours pair up first, which leaves the working threads scattered over every warp.
__global__ void sum_interleaved_tree(const float* x, double* total, long long n) {
    __shared__ float partial[THREADS];
    int t = threadIdx.x;
    long long i = (long long)blockIdx.x * THREADS + t;
    partial[t] = i < n ? x[i] : 0.0f;
    __syncthreads();

    for (int stride = 1; stride < blockDim.x; stride *= 2) {
        if (t % (2 * stride) == 0) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, (double)partial[0]);
}

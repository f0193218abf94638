constexpr int THREADS = 256;

// The same tree, folded in halves. The working threads are now the first ones, so whole warps
// fall idle together, and neighbouring lanes read neighbouring banks.
__global__ void sum_sequential_tree(const float* x, double* total, long long n) {
    __shared__ float partial[THREADS];
    int t = threadIdx.x;
    long long i = (long long)blockIdx.x * THREADS + t;
    partial[t] = i < n ? x[i] : 0.0f;
    __syncthreads();

    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (t < stride) partial[t] += partial[t + stride];
        __syncthreads();
    }
    if (t == 0) atomicAdd(total, (double)partial[0]);
}

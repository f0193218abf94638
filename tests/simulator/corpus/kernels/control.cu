// Faulty kernels that synchronize wrongly or never end. "FAULT kind" marks the line to report.
#define FULL 0xffffffffu

__global__ void barrier_inside_guard(const float* x, float* out, int n) {
    __shared__ float s[128];
    int t = threadIdx.x;
    float v = 0;
    if (t < n) {
        s[t] = x[t];
        __syncthreads();  // FAULT barrier
        v = s[n - 1 - t];
    }
    out[t] = v;
}

__global__ void barrier_in_each_branch(int* x, int* y) {
    if (threadIdx.x < 32) {
        x[threadIdx.x] = 1;
        __syncthreads();  // FAULT barrier
        atomicAdd(y, 1);
    } else {
        atomicMax(y + 1, threadIdx.x);
        __syncthreads();  // FAULT barrier
        x[threadIdx.x] = 2;
    }
}

__global__ void barrier_in_uneven_loop(const float* x, float* out, int n) {
    float acc = 0;
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        acc += x[i];
        __syncthreads();  // FAULT barrier
    }
    out[threadIdx.x] = acc;
}

__global__ void barrier_inside_tree_step(const float* x, float* out) {
    __shared__ float s[128];
    int t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    for (int d = 64; d > 0; d /= 2)
        if (t < d) {
            s[t] += s[t + d];
            __syncthreads();  // FAULT barrier
        }
    out[t] = s[t];
}

__global__ void lane_outside_its_mask(const int* x, int* out) {
    out[threadIdx.x] = __shfl_sync(0x0000ffff, x[threadIdx.x], 0);  // FAULT mask
}

__global__ void mask_of_sixteen_for_ballot(const int* x, unsigned* out) {
    out[threadIdx.x] = __ballot_sync(0xffff, x[threadIdx.x] > 0);  // FAULT mask
}

__global__ void shuffle_after_return(const float* x, float* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    float v = x[i];
    for (int d = 16; d > 0; d /= 2) v += __shfl_down_sync(FULL, v, d);  // FAULT mask
    if (threadIdx.x % 32 == 0) atomicAdd(total, v);
}

__global__ void source_outside_the_mask(const int* x, int* out) {
    if (threadIdx.x < 16) out[threadIdx.x] = __shfl_down_sync(0xffff, x[threadIdx.x], 8);  // FAULT mask
}

__global__ void full_mask_in_a_branch(const int* x, int* out) {
    int v = x[threadIdx.x];
    if (threadIdx.x < 16) v += __shfl_xor_sync(FULL, v, 1);  // FAULT mask
    out[threadIdx.x] = v;
}

__global__ void full_mask_in_uneven_loop(const unsigned char* x, int* bins, int n) {
    __shared__ int mine[256];
    for (int b = threadIdx.x; b < 256; b += blockDim.x) mine[b] = 0;
    __syncthreads();
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        unsigned peers = __match_any_sync(FULL, x[i]);  // FAULT mask
        if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&mine[x[i]], __popc(peers));
    }
    __syncthreads();
    for (int b = threadIdx.x; b < 256; b += blockDim.x) bins[b] = mine[b];
}

__global__ void stride_reaches_zero(float* x) {
    for (unsigned d = 16; d >= 0; d /= 2)  // FAULT step-limit
        atomicAdd(x + d, 1.0f);  // FAULT step-limit
}

__global__ void flag_never_set(volatile int* flag, int* out) {
    while (*flag == 0) {}  // FAULT step-limit
    out[threadIdx.x] = 1;
}

__global__ void lock_never_released(int* lock, int* total) {
    while (atomicCAS(lock, 0, 1) != 0) {}  // FAULT step-limit
    atomicAdd(total, 1);
}

__global__ void search_that_stalls(const int* sorted, int* out, int n, int key) {
    int low = 0, high = n;
    while (low < high) {  // FAULT step-limit
        int middle = (low + high) / 2;  // FAULT step-limit
        if (sorted[middle] < key) low = middle; else high = middle;  // FAULT step-limit
    }
    out[threadIdx.x] = low;
}

__device__ __noinline__ float sum_of_two_warps(float v) {
    __shared__ float s[64];
    s[threadIdx.x] = v;
    __syncthreads();  // FAULT barrier
    return s[threadIdx.x] + s[threadIdx.x ^ 32];
}
__global__ void barrier_hidden_in_a_helper(float* x) {
    float v = x[threadIdx.x];
    if (threadIdx.x < 64) v = sum_of_two_warps(v);
    x[threadIdx.x] = v;
}

__global__ void full_mask_in_a_short_block(const int* x, int* out) {
    int v = x[threadIdx.x];
    for (int m = 16; m > 0; m /= 2) v += __shfl_xor_sync(FULL, v, m);  // FAULT mask
    out[threadIdx.x] = v;
}

__global__ void masks_that_differ(const int* x, int* out) {
    unsigned mask = threadIdx.x < 16 ? 0x0000ffff : FULL;
    out[threadIdx.x] = __reduce_add_sync(mask, x[threadIdx.x]);  // FAULT mask
}

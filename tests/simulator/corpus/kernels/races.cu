// Faulty kernels. "FAULT kind" marks the line to report; of a race, both accesses are marked.

__global__ void reverse_without_barrier(int* x) {
    __shared__ int s[128];
    s[threadIdx.x] = x[threadIdx.x];  // FAULT race
    x[threadIdx.x] = s[127 - threadIdx.x];  // FAULT race
}

__global__ void tree_without_barrier(const float* x, float* out) {
    __shared__ float s[256];
    int t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    for (int d = blockDim.x / 2; d > 0; d >>= 1)
        if (t < d) s[t] += s[t + d];  // FAULT race
    if (t == 0) *out = s[0];
}

__global__ void volatile_last_warp(const float* x, float* out) {
    __shared__ volatile float s[64];
    int t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    if (t < 32)
        for (int d = 32; d > 0; d >>= 1) s[t] += s[t + d];  // FAULT race
    if (t == 0) *out = s[0];
}

__global__ void scan_in_place(int* x) {
    __shared__ int s[128];
    int t = threadIdx.x;
    s[t] = x[t];
    for (int d = 1; d < 128; d *= 2) {
        __syncthreads();
        if (t >= d) s[t] += s[t - d];  // FAULT race
    }
    x[t] = s[t];
}

__global__ void tile_overwritten_early(const float* x, float* out, int tiles) {
    __shared__ float tile[64];
    float acc = 0;
    for (int k = 0; k < tiles; k++) {
        tile[threadIdx.x] = x[k * 64 + threadIdx.x];  // FAULT race
        __syncthreads();
        for (int j = 0; j < 64; j++) acc += tile[j] * threadIdx.x;  // FAULT race
    }
    out[threadIdx.x] = acc;
}

__global__ void syncwarp_between_warps(const int* x, int* out) {
    __shared__ int s[64];
    s[threadIdx.x] = 0;
    __syncthreads();
    s[threadIdx.x] = x[threadIdx.x];  // FAULT race
    __syncwarp();
    out[threadIdx.x] = s[threadIdx.x ^ 32];  // FAULT race
}

__global__ void histogram_without_atomics(const unsigned char* x, int* bins) {
    __shared__ int mine[256];
    mine[threadIdx.x] = 0;
    __syncthreads();
    mine[x[threadIdx.x]]++;  // FAULT race
    __syncthreads();
    bins[threadIdx.x] = mine[threadIdx.x];
}

__global__ void read_before_atomics_finish(const int* x, int* out) {
    __shared__ int total;
    if (threadIdx.x == 0) total = 0;
    __syncthreads();
    atomicAdd(&total, x[threadIdx.x]);  // FAULT race
    if (threadIdx.x == 0) *out = total;  // FAULT race
}

__global__ void dynamic_arrays_overlap(const int* x, int* out) {
    extern __shared__ int keys[];
    extern __shared__ unsigned char flags[];
    keys[threadIdx.x] = x[threadIdx.x];  // FAULT race
    flags[threadIdx.x] = x[threadIdx.x] > 0;  // FAULT race
    __syncthreads();
    out[threadIdx.x] = keys[63 - threadIdx.x] + flags[63 - threadIdx.x];
}

__global__ void plus_equals_on_global(const float* x, float* total) {
    *total += x[blockIdx.x * blockDim.x + threadIdx.x];  // FAULT race
}

__global__ void one_writer_in_each_block(const float* x, float* top) {
    if (threadIdx.x == 0 && x[blockIdx.x] > *top)  // FAULT race
        *top = x[blockIdx.x];  // FAULT race
}

__global__ void zeroed_inside_the_kernel(const float* x, float* total) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i == 0) *total = 0;  // FAULT race
    __syncthreads();
    atomicAdd(total, x[i]);  // FAULT race
}

__global__ void barrier_taken_for_grid_wide(const int* x, int* partial, int* total) {
    if (threadIdx.x == 0) partial[blockIdx.x] = x[blockIdx.x];  // FAULT race
    __syncthreads();
    if (blockIdx.x == 0 && threadIdx.x < gridDim.x) atomicAdd(total, partial[threadIdx.x]);  // FAULT race
}

__global__ void ticket_without_fence(const int* x, int* partial, unsigned* ticket, int* total) {
    if (threadIdx.x) return;
    partial[blockIdx.x] = x[blockIdx.x];  // FAULT race
    if (atomicAdd(ticket, 1) == gridDim.x - 1)
        for (int b = 0; b < gridDim.x; b++) atomicAdd(total, partial[b]);  // FAULT race
}

__global__ void smooth_in_place(float* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > 0 && i < n - 1) x[i] = (x[i - 1] + x[i + 1]) / 2;  // FAULT race
}

__global__ void block_index_forgotten(const float* x, float* out) {
    out[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x];  // FAULT race
}

__global__ void lock_without_fences(const int* x, int* lock, int* total) {
    if (threadIdx.x) return;
    for (int attempt = 0; attempt < 1000000; attempt++)
        if (atomicCAS(lock, 0, 1) == 0) {
            *total += x[blockIdx.x];  // FAULT race
            atomicExch(lock, 0);
            break;
        }
}

__global__ void first_and_last_block_collide(int* out) {
    if (threadIdx.x == 5 && blockIdx.x % (gridDim.x - 1) == 0) *out = blockIdx.x;  // FAULT race
}

__global__ void slots_reused_by_second_sum(const int* x, int* out) {
    __shared__ int partial[2];
    int v = x[threadIdx.x];
    for (int round = 0; round < 2; round++) {
        v = __reduce_add_sync(~0u, v);
        if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = v;  // FAULT race
        __syncthreads();
        v = x[threadIdx.x] - (partial[0] + partial[1]) / 64;  // FAULT race
    }
    out[threadIdx.x] = v;
}

__global__ void syncwarp_with_half_the_lanes(const int* x, int* out) {
    __shared__ int s[32];
    s[threadIdx.x] = x[threadIdx.x];  // FAULT race
    __syncwarp(threadIdx.x < 16 ? 0x0000ffff : 0xffff0000);
    out[threadIdx.x] = s[threadIdx.x ^ 16];  // FAULT race
}

__global__ void shuffle_taken_for_a_barrier(const int* x, int* out) {
    __shared__ int s[32];
    s[threadIdx.x] = x[threadIdx.x];  // FAULT race
    int v = __shfl_xor_sync(~0u, threadIdx.x, 1);
    out[threadIdx.x] = s[v];  // FAULT race
}

__global__ void fence_taken_for_a_barrier(const int* x, int* scratch, int* out) {
    scratch[threadIdx.x] = x[threadIdx.x];  // FAULT race
    __threadfence();
    out[threadIdx.x] = scratch[63 - threadIdx.x];  // FAULT race
}

__global__ void block_fence_between_blocks(const int* x, volatile int* partial, unsigned* ticket, int* total) {
    if (threadIdx.x) return;
    partial[blockIdx.x] = x[blockIdx.x];  // FAULT race
    __threadfence_block();
    if (atomicAdd(ticket, 1) == gridDim.x - 1)
        for (int b = 0; b < gridDim.x; b++) atomicAdd(total, partial[b]);  // FAULT race
}

__global__ void block_atomic_between_blocks(const int* x, int* total) {
    atomicAdd_block(total, x[blockIdx.x * blockDim.x + threadIdx.x]);  // FAULT race
}

__device__ int cursor;
__global__ void append_without_atomic(const int* x, int* kept) {
    if (x[threadIdx.x] > 0) kept[cursor++ % 64] = x[threadIdx.x];  // FAULT race
}

__global__ void transpose_in_place(float* m, int n) {
    int r = blockIdx.y * blockDim.y + threadIdx.y, c = blockIdx.x * blockDim.x + threadIdx.x;
    float v = m[r * n + c];  // FAULT race
    __syncthreads();
    m[c * n + r] = v;  // FAULT race
}

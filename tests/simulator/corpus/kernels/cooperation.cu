// Correct kernels that cooperate through warp operations, atomics and fences.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#define FULL 0xffffffffu

__global__ void every_shuffle(const int* x, const double* wide, int* out, double* wide_out) {
    int t = threadIdx.x, n = blockDim.x, v = x[t];
    out[t] = __shfl_sync(FULL, v, 5);
    out[n + t] = __shfl_up_sync(FULL, v, 3);
    out[2 * n + t] = __shfl_down_sync(FULL, v, 7);
    out[3 * n + t] = __shfl_xor_sync(FULL, v, 9);
    out[4 * n + t] = __shfl_sync(FULL, v, t - 1, 8);
    out[5 * n + t] = __shfl_up_sync(FULL, v, 2, 4);
    out[6 * n + t] = __shfl_down_sync(FULL, v, 5, 16);
    out[7 * n + t] = __shfl_xor_sync(FULL, v, 8, 8);
    wide_out[t] = __shfl_xor_sync(FULL, wide[t], 31);
}

__global__ void every_vote(const int* x, unsigned* out) {
    int t = threadIdx.x, n = blockDim.x, v = x[t], same;
    out[t] = __ballot_sync(FULL, v & 1);
    out[n + t] = __any_sync(FULL, v == 3);
    out[2 * n + t] = __all_sync(FULL, v > 0);
    out[3 * n + t] = __uni_sync(FULL, v > 2);
    out[4 * n + t] = __match_any_sync(FULL, v);
    out[5 * n + t] = __match_any_sync(FULL, (long long)v << 33);
    out[6 * n + t] = __match_all_sync(FULL, v, &same);
    out[7 * n + t] = same;
    out[8 * n + t] = __syncthreads_count(v == 1);
    out[9 * n + t] = __syncthreads_and(v > 0) != 0;
    out[10 * n + t] = __syncthreads_or(v == 4) != 0;
}

__global__ void every_warp_reduce(const int* x, int* out) {
    int v = x[threadIdx.x];
    unsigned u = v;
    int results[] = {__reduce_add_sync(FULL, v), __reduce_min_sync(FULL, v), __reduce_max_sync(FULL, v),
                     (int)__reduce_min_sync(FULL, u), (int)__reduce_max_sync(FULL, u),
                     (int)__reduce_and_sync(FULL, u), (int)__reduce_or_sync(FULL, u), (int)__reduce_xor_sync(FULL, u)};
    if (threadIdx.x % 32 < 8) out[threadIdx.x / 32 * 8 + threadIdx.x % 32] = results[threadIdx.x % 32];
}

__global__ void ragged_warp_sum(const int* x, int* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x & 31;
    unsigned mask = __ballot_sync(FULL, i < n);
    if (i < n) {
        int v = x[i];
        for (int d = 16; d > 0; d /= 2) {
            int other = __shfl_down_sync(mask, v, d);
            if (lane + d < __popc(mask)) v += other;
        }
        if (lane == 0) atomicAdd(total, v);
    }
}

__global__ void shuffle_across_branches(const int* x, int* odd, int* even) {
    int t = threadIdx.x;
    if (t & 1) odd[t / 2] = __shfl_xor_sync(FULL, x[t] * 3, 1);
    else even[t / 2] = __shfl_xor_sync(FULL, x[t] + 7, 1) - 1;
}

__global__ void partial_warp_scan(const int* x, int* out) {
    int t = threadIdx.y * blockDim.x + threadIdx.x, lane = t % 32, v = x[t];
    int lanes = min(32, blockDim.x * blockDim.y - (t - lane));
    unsigned mask = lanes == 32 ? FULL : (1u << lanes) - 1;
    for (int d = 1; d < 32; d <<= 1) {
        int below = __shfl_up_sync(mask, v, d);
        if (lane >= d) v += below;
    }
    out[t] = v;
}

__global__ void compact_positive(const int* x, int* kept, int* count, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, lane = threadIdx.x % 32, base;
    bool keep = i < n && x[i] > 0;
    unsigned keepers = __ballot_sync(FULL, keep);
    if (!keep) return;
    int leader = __ffs(keepers) - 1;
    if (lane == leader) base = atomicAdd(count, __popc(keepers));
    base = __shfl_sync(keepers, base, leader);
    kept[base + __popc(keepers & ((1u << lane) - 1))] = x[i];
}

__device__ void apply_integer_atomics(int* cell, int v) {
    atomicAdd(cell, v);
    atomicSub(cell + 1, v);
    atomicMin(cell + 2, v);
    atomicMax(cell + 3, v);
    atomicAnd(cell + 4, v | 0x0ff0);
    atomicOr(cell + 5, v & 0x0ff0);
    atomicXor(cell + 6, v);
    atomicInc((unsigned*)cell + 7, 36);
    atomicDec((unsigned*)cell + 8, 36);
    atomicAdd(cell + 10, atomicExch(cell + 9, 5));
    if (atomicCAS(cell + 11, -1, 9) == -1) atomicAdd(cell + 12, 1);
}
__global__ void global_atomics(const int* x, int* cells) {
    apply_integer_atomics(cells, x[blockIdx.x * blockDim.x + threadIdx.x]);
}
__global__ void shared_atomics(const int* x, int* cells) {
    __shared__ int local[13];
    if (threadIdx.x < 13) local[threadIdx.x] = cells[threadIdx.x];
    __syncthreads();
    apply_integer_atomics(local, x[threadIdx.x]);
    __syncthreads();
    if (threadIdx.x < 13) cells[threadIdx.x] = local[threadIdx.x];
}

__global__ void typed_atomics(const int* x, float* f, double* d, __half* h, __nv_bfloat16* b, long long* wide) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, v = x[i];
    atomicAdd(f, v);
    atomicAdd_block(d + blockIdx.x, (double)v);
    atomicAdd(h + i % 2, __int2half_rn(v));
    atomicAdd((__half2*)h + 1, __floats2half2_rn(v, -v));
    atomicAdd(b + i % 2, __int2bfloat16_rn(v));
    atomicAdd_system((unsigned long long*)wide, (unsigned long long)v << 32);
    atomicMax(wide + 1, (long long)v << 40);
    atomicMin(wide + 2, (long long)v << 40);
}

__global__ void float_max_by_cas(const float* x, float* top) {
    float v = x[blockIdx.x * blockDim.x + threadIdx.x];
    int seen = *(int*)top, assumed;
    do {
        assumed = seen;
        seen = atomicCAS((int*)top, assumed, __float_as_int(fmaxf(v, __int_as_float(assumed))));
    } while (seen != assumed);
}

__global__ void private_histogram(const unsigned char* x, unsigned* bins, int n) {
    __shared__ unsigned mine[256];
    for (int b = threadIdx.x; b < 256; b += blockDim.x) mine[b] = 0;
    __syncthreads();
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) atomicAdd(&mine[x[i]], 1);
    __syncthreads();
    for (int b = threadIdx.x; b < 256; b += blockDim.x)
        if (mine[b]) atomicAdd(&bins[b], mine[b]);
}

// The attempts are bounded so that no GPU can hang here.
__global__ void spin_lock(const int* x, int* lock, volatile int* total) {
    if (threadIdx.x % 16) return;
    for (int attempt = 0; attempt < 1000000; attempt++) {
        if (atomicCAS(lock, 0, 1) == 0) {
            __threadfence();
            *total = *total + x[blockIdx.x * blockDim.x + threadIdx.x];
            __threadfence();
            atomicExch(lock, 0);
            break;
        }
        __nanosleep(20);
    }
}

__device__ unsigned finished = 0;
__global__ void last_block_sum(const int* x, volatile int* partial, int* total) {
    __shared__ int sum;
    __shared__ bool last;
    if (threadIdx.x == 0) sum = 0;
    __syncthreads();
    atomicAdd(&sum, x[blockIdx.x * blockDim.x + threadIdx.x]);
    __syncthreads();
    if (threadIdx.x == 0) {
        partial[blockIdx.x] = sum;
        __threadfence();
        last = atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    __syncthreads();
    if (last && threadIdx.x < gridDim.x) atomicAdd(total, partial[threadIdx.x]);
}

__global__ void hand_over_in_block(const int* x, int* out) {
    __shared__ int message, ready;
    if (threadIdx.x == 0) ready = 0;
    __syncthreads();
    if (threadIdx.x == 32) {
        message = x[blockIdx.x] * 2;
        __threadfence_block();
        atomicExch(&ready, 1);
    } else if (threadIdx.x == 0) {
        int attempt = 0;
        while (atomicAdd(&ready, 0) == 0 && attempt < 1000000) attempt++;
        __threadfence_block();
        out[blockIdx.x] = message;
    }
}

__global__ void reverse_through_global(int* scratch, const int* x, int* out) {
    int base = blockIdx.x * blockDim.x;
    scratch[base + threadIdx.x] = x[base + threadIdx.x];
    __syncthreads();
    out[base + threadIdx.x] = scratch[base + blockDim.x - 1 - threadIdx.x];
}

__global__ void aggregated_by_active_mask(const unsigned char* x, int* bins, int n) {
    for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += blockDim.x * gridDim.x) {
        unsigned peers = __match_any_sync(__activemask(), x[i]), below;
        asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
        if ((peers & below) == 0) atomicAdd(bins + x[i], __popc(peers));
    }
}

__global__ void argmax_in_one_word(const float* x, unsigned long long* best, int n) {
    __shared__ unsigned long long winner;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (threadIdx.x == 0) winner = 0;
    __syncthreads();
    if (i < n) atomicMax(&winner, (unsigned long long)__float_as_uint(fabsf(x[i])) << 32 | i);
    __syncthreads();
    if (threadIdx.x == 0) atomicMax(best, winner);
}

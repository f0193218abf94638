#include "common.cuh"

// Sums

__device__ float sum_of(float4 four) { return (four.x + four.y) + (four.z + four.w); }

// Every thread gets the sum. `tree` has an element for each thread, and their number is a power of two.
template <typename T>
__device__ T tree_sum(T* tree, T value) {
    tree[threadIdx.x] = value;
    __syncthreads();
    for (int stride = blockDim.x / 2; stride > 0; stride /= 2) {
        if (threadIdx.x < stride) tree[threadIdx.x] += tree[threadIdx.x + stride];
        __syncthreads();
    }
    return tree[0];
}

extern "C" __global__ void sum_unrolled_tree(const float* x, float* partials, int n) {
    __shared__ float tree[512];
    int thread = threadIdx.x;
    float sum = 0;
    for (int i = 2 * blockIdx.x * blockDim.x + thread; i < n; i += 2 * everyone()) {
        sum += x[i];
        if (i + blockDim.x < n) sum += x[i + blockDim.x];
    }
    tree[thread] = sum;
    __syncthreads();
#pragma unroll
    for (int stride = 256; stride >= 32; stride /= 2) {
        if (stride < blockDim.x) {
            if (thread < stride) tree[thread] += tree[thread + stride];
            __syncthreads();
        }
    }
    if (thread < 32) sum = warp_sum(tree[thread]);
    if (thread == 0) partials[blockIdx.x] = sum;
}

extern "C" __global__ void sum_in_doubles(const float* x, double* total, int n) {
    double sum = 0;
    for (int i = me(); i < n; i += everyone()) sum += x[i];
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

extern "C" __global__ void sum_float2(const float* x, double* total, int n) {
    const float2* pairs = reinterpret_cast<const float2*>(x);
    float sum = 0;
    for (int i = me(); i < n / 2; i += everyone()) {
        float2 pair = pairs[i];
        sum += pair.x + pair.y;
    }
    if (me() == 0 && n % 2) sum += x[n - 1];
    add_to(total, sum);
}

extern "C" __global__ void sum_float4_then_tree(const float* x, float* partials, int n) {
    __shared__ float tree[1024];
    int first = 4 * me();
    float sum = 0;
    if (first + 3 < n) {
        sum = sum_of(reinterpret_cast<const float4*>(x)[me()]);
    } else {
        for (int i = first; i < n; i++) sum += x[i];
    }
    sum = tree_sum(tree, sum);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
}

extern "C" __global__ void sum_coarsened(const float* x, double* total, int n) {
    constexpr int COARSENING = 8;
    __shared__ float tree[1024];
    int first = COARSENING * blockIdx.x * blockDim.x + threadIdx.x;
    float sum = 0;
    for (int k = 0; k < COARSENING; k++) {
        int i = first + k * blockDim.x;
        if (i < n) sum += x[i];
    }
    sum = tree_sum(tree, sum);
    if (threadIdx.x == 0) atomicAdd(total, (double)sum);
}

extern "C" __global__ void sum_warps_to_a_float(const float* __restrict__ x, float* total, int n) {
    const float4* fours = reinterpret_cast<const float4*>(x);
    float sum = 0;
    for (int i = me(); i < n / 4; i += everyone()) sum += sum_of(fours[i]);
    if (me() < n % 4) sum += x[n - 1 - me()];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

extern "C" __global__ void sum_doubles_by_modulo(const float* x, double* total, int n) {
    __shared__ double tree[1024];
    tree[threadIdx.x] = me() < n ? x[me()] : 0.0f;
    __syncthreads();
    for (int stride = 1; stride < blockDim.x; stride *= 2) {
        if (threadIdx.x % (2 * stride) == 0) tree[threadIdx.x] += tree[threadIdx.x + stride];
        __syncthreads();
    }
    if (threadIdx.x == 0) atomicAdd(total, tree[0]);
}

extern "C" __global__ void sum_one_load_ahead(const float4* __restrict__ x, double* total, int n) {
    const float4 zeros = make_float4(0, 0, 0, 0);
    float4 current = me() < n / 4 ? x[me()] : zeros;
    float sum = 0;
    for (int i = me(); i < n / 4; i += everyone()) {
        float4 next = zeros;
        if (i + everyone() < n / 4) next = x[i + everyone()];
        sum += sum_of(current);
        current = next;
    }
    add_to(total, sum);
}

extern "C" __global__ void sum_warps_to_shared(const float* x, double* total, int n) {
    __shared__ float block_total;
    if (threadIdx.x == 0) block_total = 0;
    __syncthreads();
    float sum = 0;
    for (int i = me(); i < n; i += everyone()) sum += x[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) atomicAdd(&block_total, sum);
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(total, (double)block_total);
}

extern "C" __global__ void sum_a_chunk_a_thread(const float* x, float* partials, int chunk, int n) {
    int first = me() * chunk;
    if (first >= n) return;
    int end = min(first + chunk, n);
    float sum = 0;
    for (int i = first; i < end; i++) sum += x[i];
    partials[me()] = sum;
}

extern "C" __global__ void sum_streamed_to_doubles(const float4* __restrict__ x, double* total, int n) {
    constexpr int LOADS = 4;
    double sum = 0;
    for (int first = LOADS * blockIdx.x * blockDim.x + threadIdx.x; first < n / 4;
         first += LOADS * everyone()) {
        float4 fours[LOADS];
#pragma unroll
        for (int k = 0; k < LOADS; k++) {
            int i = first + k * blockDim.x;
            fours[k] = i < n / 4 ? __ldcs(x + i) : make_float4(0, 0, 0, 0);
        }
#pragma unroll
        for (int k = 0; k < LOADS; k++) sum += (double)fours[k].x + fours[k].y + fours[k].z + fours[k].w;
    }
    sum = block_sum(sum);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

extern "C" __global__ void sum_shuffling_every_trip(const float* x, double* total, int n) {
    float sum = 0;
    for (int start = blockIdx.x * blockDim.x; start < n; start += everyone()) {
        int i = start + threadIdx.x;
        sum += warp_sum(i < n ? x[i] : 0.0f);
    }
    if (threadIdx.x % 32 == 0) atomicAdd(total, (double)sum);
}

// Additions

__device__ uint4 add_eight_halves(uint4 a, uint4 b) {
    uint4 sum;
    const __half2* a_pairs = reinterpret_cast<const __half2*>(&a);
    const __half2* b_pairs = reinterpret_cast<const __half2*>(&b);
    __half2* sum_pairs = reinterpret_cast<__half2*>(&sum);
#pragma unroll
    for (int k = 0; k < 4; k++) sum_pairs[k] = __hadd2(a_pairs[k], b_pairs[k]);
    return sum;
}

extern "C" __global__ void add_with_size_t(const __half* a, const __half* b, __half* out, int n) {
    size_t step = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step) {
        out[i] = __hadd(a[i], b[i]);
    }
}

extern "C" __global__ void add_four_spaced_pairs(const __half2* a, const __half2* b, __half2* out, int n) {
    int first = 4 * blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll
    for (int k = 0; k < 4; k++) {
        int i = first + k * blockDim.x;
        if (i < n / 2) out[i] = __hadd2(a[i], b[i]);
    }
}

extern "C" __global__ void add_uint4_and_tail(const __half* a, const __half* b, __half* out, int n) {
    const uint4* a_vectors = reinterpret_cast<const uint4*>(a);
    const uint4* b_vectors = reinterpret_cast<const uint4*>(b);
    for (int i = me(); i < n / 8; i += everyone()) {
        reinterpret_cast<uint4*>(out)[i] = add_eight_halves(a_vectors[i], b_vectors[i]);
    }
    int left_over = n / 8 * 8 + me();
    if (left_over < n) out[left_over] = __hadd(a[left_over], b[left_over]);
}

// n is a multiple of 16 times the block's threads.
extern "C" __global__ void add_two_streamed(const uint4* a, const uint4* b, uint4* out, int n) {
    int first = 2 * blockIdx.x * blockDim.x + threadIdx.x;
    int second = first + blockDim.x;
    if (second >= n / 8) return;
    uint4 first_a = __ldcs(a + first);
    uint4 first_b = __ldcs(b + first);
    uint4 second_a = __ldcs(a + second);
    uint4 second_b = __ldcs(b + second);
    __stcs(out + first, add_eight_halves(first_a, first_b));
    __stcs(out + second, add_eight_halves(second_a, second_b));
}

extern "C" __global__ void add_matrix_of_pairs(
    const __half2* a, const __half2* b, __half2* out, int rows, int columns) {
    int row = blockIdx.y * blockDim.y + threadIdx.y;
    int column = blockIdx.x * blockDim.x + threadIdx.x;
    if (row < rows && column < columns) {
        int i = row * columns + column;
        out[i] = __hadd2(a[i], b[i]);
    }
}

extern "C" __global__ void add_a_chunk_a_thread(const __half* a, const __half* b, __half* out, int n) {
    int chunk = (n + everyone() - 1) / everyone();
    int end = min((me() + 1) * chunk, n);
    for (int i = me() * chunk; i < end; i++) out[i] = __hadd(a[i], b[i]);
}

extern "C" __global__ void add_four_neighbouring_pairs(
    const __half2* __restrict__ a, const __half2* __restrict__ b, __half2* __restrict__ out, int n) {
    for (int first = 4 * me(); first < n / 2; first += 4 * everyone()) {
#pragma unroll
        for (int k = 0; k < 4; k++) out[first + k] = __hadd2(__ldg(a + first + k), __ldg(b + first + k));
    }
}

extern "C" __global__ void add_one_load_ahead(
    const uint4* __restrict__ a, const uint4* __restrict__ b, uint4* __restrict__ out, int n) {
    int i = me();
    if (i >= n / 8) return;
    uint4 current_a = a[i];
    uint4 current_b = b[i];
    for (; i + everyone() < n / 8; i += everyone()) {
        uint4 next_a = a[i + everyone()];
        uint4 next_b = b[i + everyone()];
        out[i] = add_eight_halves(current_a, current_b);
        current_a = next_a;
        current_b = next_b;
    }
    out[i] = add_eight_halves(current_a, current_b);
}

// Histograms

// A bin's counter is at `spacing` times its value.
__device__ void count_word(unsigned* counters, unsigned word, int spacing = 1) {
#pragma unroll
    for (int shift = 0; shift < 32; shift += 8) atomicAdd(&counters[(word >> shift & 255) * spacing], 1u);
}

__device__ void count_vector(unsigned* counters, uint4 words, int spacing = 1) {
    count_word(counters, words.x, spacing);
    count_word(counters, words.y, spacing);
    count_word(counters, words.z, spacing);
    count_word(counters, words.w, spacing);
}

extern "C" __global__ void count_in_global_ints(const u8* x, int* counts, int n) {
    for (int i = me(); i < n; i += everyone()) atomicAdd(&counts[x[i]], 1);
}

extern "C" __global__ void count_uchar4(const uchar4* x, u64* counts, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    for (int i = me(); i < n / 4; i += everyone()) {
        uchar4 bytes = x[i];
        atomicAdd(&counters[bytes.x], 1u);
        atomicAdd(&counters[bytes.y], 1u);
        atomicAdd(&counters[bytes.z], 1u);
        atomicAdd(&counters[bytes.w], 1u);
    }
    merge(counters, counts);
}

extern "C" __global__ void count_and_skip_zeros(const u8* x, u64* counts, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    for (int i = me(); i < n; i += everyone()) atomicAdd(&counters[x[i]], 1u);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
        if (counters[bin] > 0) atomicAdd(&counts[bin], (u64)counters[bin]);
    }
}

extern "C" __global__ void count_in_padded_warp_copies(const uint4* __restrict__ x, u64* counts, int n) {
    constexpr int ROW = 257;
    __shared__ unsigned copies[16 * ROW];
    int warps = blockDim.x / 32;
    clear(copies, warps * ROW);
    for (int i = me(); i < n / 16; i += everyone()) count_vector(copies + threadIdx.x / 32 * ROW, x[i]);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
        unsigned count = 0;
        for (int warp = 0; warp < warps; warp++) count += copies[warp * ROW + bin];
        atomicAdd(&counts[bin], (u64)count);
    }
}

extern "C" __global__ void count_in_interleaved_copies(const uint2* __restrict__ x, u64* counts, int n) {
    constexpr int COPIES = 8;
    __shared__ unsigned copies[256 * COPIES];
    clear(copies, 256 * COPIES);
    unsigned* mine = copies + threadIdx.x % COPIES;
    for (int i = me(); i < n / 8; i += everyone()) {
        uint2 words = x[i];
        count_word(mine, words.x, COPIES);
        count_word(mine, words.y, COPIES);
    }
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
        unsigned count = 0;
        for (int copy = 0; copy < COPIES; copy++) count += copies[bin * COPIES + copy];
        atomicAdd(&counts[bin], (u64)count);
    }
}

extern "C" __global__ void count_into_rows(const uint4* __restrict__ x, unsigned* rows, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    for (int i = me(); i < n / 16; i += everyone()) count_vector(counters, x[i]);
    __syncthreads();
    for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) rows[blockIdx.x * 256 + bin] = counters[bin];
}

extern "C" __global__ void add_up_a_bin_a_block(const unsigned* rows, u64* counts, int row_count) {
    unsigned count = 0;
    for (int row = threadIdx.x; row < row_count; row += blockDim.x) count += rows[row * 256 + blockIdx.x];
    count = block_sum(count);
    if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

extern "C" __global__ void count_a_tile_a_block(const u8* x, u64* counts, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    int tile = (n + gridDim.x - 1) / gridDim.x;
    int start = blockIdx.x * tile;
    int end = min(start + tile, n);
    for (int i = start + threadIdx.x; i < end; i += blockDim.x) atomicAdd(&counters[x[i]], 1u);
    merge(counters, counts);
}

extern "C" __global__ void count_words_globally(const u8* x, u64* counts, int n) {
    for (int i = me(); i < n / 4; i += everyone()) {
        unsigned word = reinterpret_cast<const unsigned*>(x)[i];
        for (int shift = 0; shift < 32; shift += 8) atomicAdd(&counts[word >> shift & 255], 1ull);
    }
}

// n is a multiple of 128, so a warp's lanes leave the loop together.
extern "C" __global__ void count_matching_words(const u8* x, u64* counts, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    for (int i = me(); i < n / 4; i += everyone()) {
        unsigned word = reinterpret_cast<const unsigned*>(x)[i];
#pragma unroll
        for (int shift = 0; shift < 32; shift += 8) {
            unsigned bin = word >> shift & 255;
            unsigned peers = __match_any_sync(ALL, bin);
            if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&counters[bin], (unsigned)__popc(peers));
        }
    }
    merge(counters, counts);
}

extern "C" __global__ void count_in_lane_copies(const uint4* __restrict__ x, u64* counts, int n) {
    __shared__ unsigned copies[256 * 32];
    clear(copies, 256 * 32);
    int lane = threadIdx.x % 32;
    for (int i = me(); i < n / 16; i += everyone()) count_vector(copies + lane, __ldg(x + i), 32);
    __syncthreads();
    for (int bin = threadIdx.x / 32; bin < 256; bin += blockDim.x / 32) {
        unsigned count = warp_sum(copies[bin * 32 + lane]);
        if (lane == 0) atomicAdd(&counts[bin], (u64)count);
    }
}

extern "C" __global__ void count_sixteen_neighbours(const u8* x, u64* counts, int n) {
    __shared__ unsigned counters[256];
    clear(counters, 256);
    for (int k = 0; k < 16; k++) {
        int i = 16 * me() + k;
        if (i < n) atomicAdd(&counters[x[i]], 1u);
    }
    merge(counters, counts);
}

// Scans. Their inputs are whole tiles.

__device__ float warp_scan(float value) {
    for (int offset = 1; offset < 32; offset *= 2) {
        float earlier = __shfl_up_sync(ALL, value, offset);
        if (threadIdx.x % 32 >= offset) value += earlier;
    }
    return value;
}

__device__ float block_scan(float value) {
    __shared__ float per_warp[32];
    int warp = threadIdx.x / 32;
    int lane = threadIdx.x % 32;
    value = warp_scan(value);
    if (lane == 31) per_warp[warp] = value;
    __syncthreads();
    if (warp == 0) per_warp[lane] = warp_scan(lane < blockDim.x / 32 ? per_warp[lane] : 0.0f);
    __syncthreads();
    return warp > 0 ? value + per_warp[warp - 1] : value;
}

extern "C" __global__ void add_earlier_tiles(float* out, const float* scanned_totals, int tile) {
    int my_tile = me() / tile;
    if (my_tile > 0) out[me()] += scanned_totals[my_tile - 1];
}

extern "C" __global__ void scan_blelloch(const float* x, float* out, float* totals) {
    __shared__ float tree[2048];
    int thread = threadIdx.x;
    int tile = 2 * blockDim.x;
    float even = x[2 * me()];
    float odd = x[2 * me() + 1];
    tree[2 * thread] = even;
    tree[2 * thread + 1] = odd;
    for (int stride = 1; stride < tile; stride *= 2) {
        __syncthreads();
        int right = 2 * stride * (thread + 1) - 1;
        if (right < tile) tree[right] += tree[right - stride];
    }
    if (thread == 0) {
        totals[blockIdx.x] = tree[tile - 1];
        tree[tile - 1] = 0;
    }
    for (int stride = tile / 2; stride > 0; stride /= 2) {
        __syncthreads();
        int right = 2 * stride * (thread + 1) - 1;
        if (right < tile) {
            float left = tree[right - stride];
            tree[right - stride] = tree[right];
            tree[right] += left;
        }
    }
    __syncthreads();
    out[2 * me()] = tree[2 * thread] + even;
    out[2 * me() + 1] = tree[2 * thread + 1] + odd;
}

extern "C" __global__ void scan_float4(const float4* x, float4* out, float* totals) {
    float4 four = x[me()];
    four.y += four.x;
    four.z += four.y;
    four.w += four.z;
    float through_me = block_scan(four.w);
    float before = through_me - four.w;
    out[me()] = make_float4(before + four.x, before + four.y, before + four.z, through_me);
    if (threadIdx.x == blockDim.x - 1) totals[blockIdx.x] = through_me;
}

extern "C" __global__ void scan_eight_in_shared(const float* x, float* out, float* totals) {
    constexpr int EACH = 8;
    __shared__ float tile[EACH * 512];
    int size = EACH * blockDim.x;
    int start = blockIdx.x * size;
    for (int k = threadIdx.x; k < size; k += blockDim.x) tile[k] = x[start + k];
    __syncthreads();
    float* mine = tile + EACH * threadIdx.x;
    for (int k = 1; k < EACH; k++) mine[k] += mine[k - 1];
    float my_total = mine[EACH - 1];
    float before = block_scan(my_total) - my_total;
    for (int k = 0; k < EACH; k++) mine[k] += before;
    __syncthreads();
    for (int k = threadIdx.x; k < size; k += blockDim.x) out[start + k] = tile[k];
    if (threadIdx.x == 0) totals[blockIdx.x] = tile[size - 1];
}

extern "C" __global__ void total_of_each_tile(const float* x, float* totals, int tile) {
    float sum = 0;
    for (int k = threadIdx.x; k < tile; k += blockDim.x) sum += x[blockIdx.x * tile + k];
    sum = block_sum(sum);
    if (threadIdx.x == 0) totals[blockIdx.x] = sum;
}

extern "C" __global__ void scan_with_a_carry(
    const float* x, float* out, const float* scanned_totals, int tile) {
    __shared__ float last;
    float carry = blockIdx.x > 0 ? scanned_totals[blockIdx.x - 1] : 0;
    for (int k = threadIdx.x; k < tile; k += blockDim.x) {
        int i = blockIdx.x * tile + k;
        float scanned = block_scan(x[i]);
        out[i] = carry + scanned;
        if (threadIdx.x == blockDim.x - 1) last = scanned;
        __syncthreads();
        carry += last;
    }
}

extern "C" __global__ void scan_one_step(const float* x, float* out, int distance, int n) {
    for (int i = me(); i < n; i += everyone()) out[i] = i >= distance ? x[i] + x[i - distance] : x[i];
}

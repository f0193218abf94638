"""Each faulty kernel marks the line of its fault with `// <-`; its repaired twin must get no finding."""

import pytest
import torch

import course_kernels as ck


def trace(source, grid, block, *args, shared=0, **defines):
    return ck.trace(ck.compile(source, defines=defines).k[grid, block, shared], *args)


def ints(n):
    return torch.zeros(n, dtype=torch.int32)


def only_finding(report, kind):
    marked = [number for number, text in enumerate(report.source.split("\n"), 1) if "// <-" in text]
    assert [finding.kind for finding in report.findings] == [kind]
    assert report.findings[0].line in marked
    return report.findings[0]


TREE = """
__global__ void k(const float* x, float* out) {
    __shared__ float tile[128];
    int t = threadIdx.x;
    tile[t] = x[t];
    FIRST;
    for (int s = blockDim.x / 2; s > 0; s /= 2) {
        if (t < s) {
            tile[t] += tile[t + s];  // <-
            INSIDE;  // <-
        }
        AFTER;
    }
    if (t == 0) *out = tile[0];
}"""
SYNC = "__syncthreads()"


def tree(first=SYNC, inside="0", after=SYNC):
    out = torch.zeros(1)
    return trace(TREE, 1, 128, torch.ones(128), out, FIRST=first, INSIDE=inside, AFTER=after), out


def test_a_correct_tree_has_no_findings():
    report, out = tree()
    assert report.findings == [] and out.item() == 128


def test_a_race_names_the_element_the_threads_and_both_lines():
    finding = only_finding(tree(first="0")[0], "race")
    assert (finding.line, finding.other_line) == (9, 5)
    assert [thread.thread for thread in finding.threads] == [(0, 0, 0), (64, 0, 0)]
    assert "tile[64]" in finding.message and "__syncthreads()" in finding.message


@pytest.mark.parametrize("after", ["0", "__syncwarp()"])
def test_a_tree_needs_a_barrier_in_each_step(after):
    assert only_finding(tree(after=after)[0], "race").other_line == 9


def test_a_barrier_inside_a_condition():
    report, _ = tree(inside=SYNC, after="0")
    assert [(finding.kind, finding.line) for finding in report.findings] == [("barrier", 10)]


def test_a_lost_update_is_reported_and_shows_in_the_result():
    out = torch.zeros(1)
    report = trace("__global__ void k(float* out) { *out += 1; }  // <-", 4, 64, out)
    assert "atomicAdd" in only_finding(report, "race").message
    assert out.item() < 256


WARP_TAIL = """
__global__ void k(float* out) {
    __shared__ float data[64];
    volatile float* s = data;
    int t = threadIdx.x;
    s[t] = 1;
    __syncthreads();
    if (t < 32)
        for (int d = 32; d > 0; d /= 2) {
            float v = s[t] + s[t + d]; SYNC; s[t] = v; SYNC;  // <-
        }
    if (t == 0) *out = s[0];
}"""


def test_volatile_does_not_synchronize_lanes():
    assert "__syncwarp()" in only_finding(trace(WARP_TAIL, 1, 64, torch.zeros(1), SYNC="0"), "race").message
    assert trace(WARP_TAIL, 1, 64, torch.zeros(1), SYNC="__syncwarp()").findings == []


@pytest.mark.parametrize(("partner", "races"), [(1, False), (16, True)])
def test_syncwarp_orders_only_the_lanes_of_its_mask(partner, races):
    source = """__global__ void k(int* out, int partner) {
        __shared__ int s[32];
        s[threadIdx.x] = threadIdx.x;
        __syncwarp(threadIdx.x < 16 ? 0xffff : 0xffff0000);
        out[threadIdx.x] = s[threadIdx.x ^ partner];
    }"""
    assert [f.kind for f in trace(source, 1, 32, ints(32), partner).findings] == ["race"] * races


def test_a_write_races_with_an_earlier_read_by_any_thread():
    source = """__global__ void k(int* out, int writer) {
        __shared__ int s;
        if (threadIdx.x == 0) s = 1;
        __syncthreads();
        out[threadIdx.x] = s;
        if (threadIdx.x == writer) s = 2;  // <-
        __syncthreads();
        out[threadIdx.x] += s;
    }"""
    for writer in (0, 40, 63):
        assert only_finding(trace(source, 1, 64, ints(64), writer), "race").other_line == 5


@pytest.mark.parametrize("grid", [2, 300])
def test_an_atomic_races_with_a_plain_store_from_another_block(grid):
    source = """__global__ void k(int* out) {
        if (blockIdx.x == 0 && threadIdx.x == 0) *out = 0;
        __syncthreads();
        atomicAdd(out, 1);  // <-
    }"""
    assert "Blocks run in any order" in only_finding(trace(source, grid, 256, ints(1)), "race").message


def test_a_block_atomic_is_atomic_only_within_its_block():
    source = "__global__ void k(int* out, int cells) { atomicAdd_block(out + blockIdx.x % cells, 1); }  // <-"
    assert trace(source, 4, 64, ints(4), 4).findings == []
    assert "_block" in only_finding(trace(source, 4, 64, ints(4), 3), "race").message


def test_overlapping_arguments_race_but_the_same_tensor_twice_does_not():
    source = "__global__ void k(const int* a, int* b) { b[threadIdx.x] = a[threadIdx.x] + 1; }  // <-"
    x = ints(65)
    assert trace(source, 1, 64, x, x).findings == []
    only_finding(trace(source, 1, 64, x[:64], x[1:]), "race")


def test_accesses_of_different_widths():
    source = """__global__ void k(int* x, int shift) {
        ((int4*)x)[threadIdx.x] = {1, 2, 3, 4};
        ((char*)x)[(threadIdx.x + shift) % 64 * 16 + 5] = 9;  // <-
    }"""
    assert trace(source, 1, 64, ints(256), 0).findings == []
    only_finding(trace(source, 1, 64, ints(256), 1), "race")


def test_threads_may_all_write_the_same_value():
    assert trace("__global__ void k(int* found) { *found = 1; }", 300, 256, ints(1)).findings == []


LAST_BLOCK = """
__device__ unsigned tickets;
__global__ void k(QUALIFIER int* partials, int* out) {
    __shared__ bool last;
    if (threadIdx.x == WRITER) partials[blockIdx.x] = blockIdx.x;
    BEFORE;
    __syncthreads();
    if (threadIdx.x == 0) {
        FENCE;
        unsigned ticket = atomicInc(&tickets, ~0u);
        last = LAST == gridDim.x - 1;
        if (ticket == gridDim.x - 1) tickets = 0;
    }
    __syncthreads();
    if (last)
        for (int i = threadIdx.x; i < gridDim.x; i += blockDim.x) atomicAdd(out, partials[i]);  // <-
}"""


def last_block(grid, out, **changes):
    defines = {"QUALIFIER": " ", "WRITER": 0, "BEFORE": "0", "FENCE": "__threadfence()", "LAST": "ticket"}
    return trace(LAST_BLOCK, grid, 256, ints(grid), out, **defines | changes)


@pytest.mark.parametrize("grid", [1, 2, 7, 300])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"QUALIFIER": "volatile"},
        {"WRITER": 99},
        {"WRITER": 99, "BEFORE": "__threadfence()", "FENCE": "0"},
    ],
)
def test_fence_and_ticket(grid, changes):
    out = ints(1)
    assert last_block(grid, out, **changes).findings == []
    assert out.item() == sum(range(grid))


@pytest.mark.parametrize(
    "changes",
    [
        {"FENCE": "0"},
        {"FENCE": "0", "QUALIFIER": "volatile"},
        {"FENCE": "__threadfence_block()"},
        {"LAST": "blockIdx.x"},
    ],
)
def test_a_ticket_without_its_fence_or_its_use(changes):
    only_finding(last_block(7, ints(1), **changes), "race")


FIRST_BLOCK = """
__global__ void k(int* out, int* tickets, volatile int* flag, int opener) {
    __shared__ int ticket;
    if (threadIdx.x == 0) ticket = atomicAdd(tickets, 1);
    __syncthreads();
    if (ticket == opener) {
        out[threadIdx.x] = 0;
        __syncthreads();
        if (threadIdx.x == 0) { FENCE; *flag = 1; }
    } else if (threadIdx.x == 0) {
        while (*flag == 0) __nanosleep(20);
    }
    __syncthreads();
    atomicAdd(&out[(threadIdx.x + 1) % 256], 1);  // <-
}"""


@pytest.mark.parametrize(("grid", "opener"), [(1, 0), (5, 0), (5, 4), (300, 0), (300, 299)])
def test_blocks_wait_for_a_flag(grid, opener):
    out = ints(256) + 7
    assert (
        trace(FIRST_BLOCK, grid, 256, out, ints(1), ints(1), opener, FENCE="__threadfence()").findings == []
    )
    assert out.tolist() == [grid] * 256


def test_a_flag_without_its_fence():
    only_finding(trace(FIRST_BLOCK, 5, 256, ints(256), ints(1), ints(1), 0, FENCE="0"), "race")


LOCK = """
__global__ void k(int* lock, int* count) {
    while (atomicCAS(lock, 0, 1) != 0) {}
    FENCE;
    *count += 1;  // <-
    FENCE;
    atomicExch(lock, 0);
    __syncthreads();
}"""


def test_every_thread_gets_its_turn_at_a_spin_lock():
    count = ints(1)
    assert trace(LOCK, 3, 40, ints(1), count, FENCE="__threadfence()").findings == []
    assert count.item() == 120
    only_finding(trace(LOCK, 3, 40, ints(1), count, FENCE="0"), "race")


def test_a_lock_in_shared_memory():
    source = """__global__ void k(int* out) {
        __shared__ int lock, count;
        if (threadIdx.x == 0) lock = count = 0;
        __syncthreads();
        for (int round = 0; round < 2; round++) {
            while (atomicExch(&lock, 1)) {}
            __threadfence_block(); count++; __threadfence_block();
            atomicExch(&lock, 0);
        }
        __syncthreads();
        out[blockIdx.x] = count;
    }"""
    out = ints(2)
    assert trace(source, 2, 64, out).findings == [] and out.tolist() == [128, 128]


def test_the_first_guess_of_a_compare_and_swap_loop_is_no_race():
    source = """__global__ void k(const float* x, float* out) {
        int old = *(int*)out, assumed;
        do {
            assumed = old;
            old = atomicCAS((int*)out, assumed, __float_as_int(__int_as_float(assumed) + x[threadIdx.x]));
        } while (old != assumed);
    }"""
    out = torch.zeros(1)
    assert trace(source, 3, 50, torch.ones(50), out).findings == [] and out.item() == 150


@pytest.mark.parametrize(
    ("shift", "text"), [(1, "x[64], but x has 64"), (-1, "x[-1]"), (2**33, "x[8589934592]")]
)
def test_out_of_bounds_never_touches_the_neighbors(shift, text):
    source = "__global__ void k(int* x, long long shift) { x[threadIdx.x + shift] = 1; }  // <-"
    storage = ints(96)
    assert text in only_finding(trace(source, 1, 64, storage[16:80], shift), "out-of-bounds").message
    assert not storage[:16].any() and not storage[80:].any()


def test_null_pointer():
    report = trace("__global__ void k(int* x) { x[threadIdx.x] = 1; }  // <-", 1, 4, None)
    assert "null pointer" in only_finding(report, "out-of-bounds").message


def test_a_shared_array_cannot_spill_into_the_next_one():
    source = """__global__ void k(int* out) {
        __shared__ int a[32], b[32];
        a[threadIdx.x] = b[threadIdx.x] = out[0];
        __syncthreads();
        out[1 + threadIdx.x] = a[threadIdx.x + 1] + b[31 - threadIdx.x];  // <-
    }"""
    assert "a[32], but a has 32" in only_finding(trace(source, 1, 32, ints(33)), "out-of-bounds").message


def test_elements_are_named_as_they_are_declared():
    source = """#define TILE 8
    constexpr int PADDED = TILE + 1;
    __global__ void k(int* out) {
        __shared__ int tile[TILE][PADDED];
        tile[threadIdx.y][threadIdx.x] = out[0];
        __syncthreads();
        out[1 + threadIdx.y * 8 + threadIdx.x] = tile[threadIdx.x + 1][threadIdx.y + 2];  // <-
    }"""
    message = trace(source, 1, (8, 8), ints(65)).findings[0].message
    assert "Thread (7, 0) of block 0 reads tile[8][2], but tile has 8 × 9 elements" in message


@pytest.mark.parametrize("fields", ["float v; long long i;", "__align__(16) float v; int i; char c;"])
def test_copying_the_padding_of_a_struct_is_no_fault(fields):
    source = """struct Best { FIELDS };
    __global__ void k(const float* x, int* out, int n) {
        __shared__ Best s[64];
        int t = threadIdx.x;
        if (t < n) { s[t].v = x[t]; s[t].i = t; }
        for (int d = 32; d > 0; d /= 2) {
            __syncthreads();
            if (t < d && s[t + d].v > s[t].v) s[t] = s[t + d];  // <-
        }
        if (t == 0) *out = s[0].i;
    }""".replace("FIELDS", fields)
    x, out = torch.arange(64.0).sin(), ints(1)
    assert trace(source, 1, 64, x, out, 64).findings == [] and out.item() == x.argmax()
    assert "s[50]" in only_finding(trace(source, 1, 64, x, out, 50), "uninitialized").message


def test_forgotten_size_of_dynamic_shared_memory():
    source = "__global__ void k() { extern __shared__ float s[]; s[threadIdx.x] = 1; }  // <-"
    assert "third item" in only_finding(trace(source, 1, 32, shared=32), "out-of-bounds").message
    assert trace(source, 1, 32, shared=128).findings == []


def test_local_and_constant_arrays_have_bounds():
    source = """__constant__ int table[4];
    __global__ void k(int* x, int i, int j) {
        int own[8];
        for (int k = 0; k < 8; k++) own[k] = x[k];
        x[0] = own[i] + table[j];  // <-
    }"""
    assert "local" in only_finding(trace(source, 1, 1, ints(8), 8, 0), "out-of-bounds").message
    assert "table[4]" in only_finding(trace(source, 1, 1, ints(8), 0, 4), "out-of-bounds").message


def test_misaligned_vector_load():
    source = "__global__ void k(const float* x, float4* out) { *out = *(const float4*)x; }  // <-"
    x = torch.arange(12.0)
    assert "4 bytes past" in only_finding(trace(source, 1, 1, x[1:], torch.zeros(4)), "misaligned").message
    out = torch.zeros(4)
    assert trace(source, 1, 1, x[4:], out).findings == [] and out.tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize("use", ["out[t] = s[63 - t]", "out[t] = atomicAdd(&s[t], 1)"])
def test_uninitialized_shared_memory(use):
    source = """__global__ void k(int* out, int n) {
        __shared__ int s[64];
        int t = threadIdx.x;
        if (t < n) s[t] = t;
        __syncthreads();
        USE;  // <-
    }"""
    assert "s[63]" in only_finding(trace(source, 1, 64, ints(64), 63, USE=use), "uninitialized").message
    assert trace(source, 1, 64, ints(64), 64, USE=use).findings == []


@pytest.mark.parametrize("leave", ["return", "{ out[t] = 0; return; }"])
@pytest.mark.parametrize("line_break", ["\n", " "])
def test_an_early_return_is_no_divergent_barrier(leave, line_break):
    source = """__global__ void k(int* out, int n) {
        __shared__ int s[64];
        int t = threadIdx.x;
        if (t >= n) LEAVE;
        s[t] = t;
        __syncthreads();
        out[t] = s[n - 1 - t];
    }"""
    source = source.replace("LEAVE", leave).replace("\n", line_break)
    assert trace(source, 1, 64, ints(64), 40).findings == []


def test_a_barrier_that_some_threads_step_around():
    source = """__global__ void k(int* out, int n) {
        int t = threadIdx.x, v = 0;
        if (t >= 60) return;
        if (t < n) {
            v = atomicAdd(out + 64, 1);
            __syncthreads();  // <-
        }
        out[t] = v;
    }"""
    assert "thread 40" in only_finding(trace(source, 1, 64, ints(65), 40), "barrier").message


@pytest.mark.parametrize(
    "use", ["t == reader ? total : 0", "t != reader ? 0 : 2 * total", "t == reader && total"]
)
def test_a_load_that_the_compiler_hoists_counts_only_where_it_is_used(use):
    source = """__global__ void k(int* out, int reader) {
        __shared__ int total;
        int t = threadIdx.x;
        if (t == 0) total = out[0];
        out[t] = USE;  // <-
    }"""
    assert trace(source, 1, 64, ints(64), 0, USE=use).findings == []
    assert only_finding(trace(source, 1, 64, ints(64), 9, USE=use), "race").threads[0].thread == (9, 0, 0)


def test_threads_at_different_barriers():
    source = """__global__ void k(int* out) {
        if (threadIdx.x < 32) { out[threadIdx.x] = 1; __syncthreads(); out[threadIdx.x] += out[40]; }  // <-
        else { atomicAdd(out + threadIdx.x, 2); __syncthreads(); atomicAdd(out + 64, 1); }  // <-
    }"""
    assert only_finding(trace(source, 1, 64, ints(65)), "barrier").other_line in (2, 3)


def test_a_barrier_in_a_loop_that_some_threads_leave():
    source = """__global__ void k(int* out, int n) {
        int sum = 0;
        for (int i = threadIdx.x; i < n; i += blockDim.x) {
            sum += out[i];
            __syncthreads();  // <-
        }
        out[threadIdx.x] = sum;
    }"""
    only_finding(trace(source, 1, 64, ints(128), 100), "barrier")
    assert trace(source, 1, 64, ints(128), 128).findings == []


RAGGED_MATCH = """
__global__ void k(const int* x, int* counts, int n) {
    for (int i = threadIdx.x; i < n; i += blockDim.x) {
        unsigned peers = __match_any_sync(0xffffffff, x[i]);  // <-
        if (threadIdx.x % 32 == __ffs(peers) - 1) atomicAdd(&counts[x[i]], __popc(peers));
    }
    AFTER;
}"""


@pytest.mark.parametrize(
    "after", ["__syncthreads()", "counts[1] = __match_any_sync(~0u, n)", "counts[1] = n"]
)
def test_a_full_mask_with_lanes_that_wait_elsewhere(after):
    finding = only_finding(trace(RAGGED_MATCH, 1, 64, ints(100), ints(2), 100, AFTER=after), "mask")
    assert finding.other_line == 7
    assert trace(RAGGED_MATCH, 1, 64, ints(96), ints(2), 96, AFTER=after).findings == []


def test_absent_lanes_are_not_placed_at_a_test_that_the_compiler_moved():
    source = """
    __global__ void k(const int* x, int* counts, int n) {
        __shared__ int mine[256];
        for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) mine[bin] = 0;
        __syncthreads();
        for (int i = threadIdx.x; i < n; i += blockDim.x)
            atomicAdd(&mine[x[i]], __match_any_sync(0xffffffff, x[i]));  // <-
        __syncthreads();
        for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) counts[bin] = mine[bin];
    }"""
    assert only_finding(trace(source, 1, 32, ints(40), ints(256), 40), "mask").other_line == 8


def test_a_lane_that_skips_a_call_is_not_said_to_have_gone_on_to_the_same_line():
    source = """__global__ void k(int* out) {
        int v = threadIdx.x;
        for (int d = 1; d < 32; d *= 2)
            if (threadIdx.x >= d) v += __shfl_up_sync(0xffffffff, v, d);  // <-
        out[threadIdx.x] = v;
    }"""
    assert "it skips this call" in only_finding(trace(source, 1, 32, ints(32)), "mask").message


def test_a_full_mask_may_name_lanes_that_have_exited():
    counts = ints(1)
    assert trace(RAGGED_MATCH, 1, 64, ints(100), counts, 100, AFTER="0").findings == []
    assert counts.item() == 100


def test_lanes_may_meet_from_two_branches():
    source = """__global__ void k(int* out) {
        int t = threadIdx.x;
        if (t % 2) { atomicAdd(out + 32, 1); out[t] = __shfl_xor_sync(~0u, 10 * t, 1); }
        else atomicExch(out + t, __shfl_xor_sync(~0u, t, 1));
    }"""
    out = ints(33)
    assert trace(source, 1, 32, out).findings == [] and out[:4].tolist() == [10, 0, 30, 2]


def test_a_lane_outside_its_own_mask():
    source = "__global__ void k(int* out) { out[threadIdx.x] = __shfl_sync(0xffff, 1, 0); }  // <-"
    assert "lane 16" in only_finding(trace(source, 1, 32, ints(32)), "mask").message


PARTIAL_SUM = """
__global__ void k(const int* x, int* out, int n, int first) {
    int t = threadIdx.x;
    if (t >= n) return;
    int v = x[t];
    for (int d = first; d > 0; d /= 2) {
        int other = __shfl_down_sync(0xffffffff, v, d);  // <-
        if (GUARD) v += other;
    }
    if (t == 0) *out = v;
}"""


def test_a_value_from_an_inactive_lane_is_a_fault_only_if_it_is_used():
    x, out = ints(32) + 1, ints(1)
    assert only_finding(trace(PARTIAL_SUM, 1, 32, x, out, 20, 16, GUARD=1), "mask").other_line == 10
    assert trace(PARTIAL_SUM, 1, 32, x, out, 20, 16, GUARD="t + d < n").findings == [] and out.item() == 20
    assert trace(PARTIAL_SUM, 1, 32, x, out, 8, 4, GUARD=1).findings == [] and out.item() == 8


@pytest.mark.parametrize(
    "loop",
    [
        "for (int s = n; s >= 0; s /= 2) atomicAdd(x, s);",
        "for (unsigned i = n; i >= 0; i--) atomicAdd(x, i);",
        "for (unsigned long long i = 0; i != n; i += n + 1) atomicAdd(x, 1);",
        "while (*(volatile int*)x == 0) {}",
    ],
)
def test_endless_loops(loop):
    only_finding(
        trace(f"__global__ void k(int* x, int n) {{\n{loop}  // <-\n}}", 2, 64, ints(1), 7), "step-limit"
    )


def test_endless_recursion():
    source = """__device__ __noinline__ int f(int* x, int n) { return n == -1 ? 0 : x[f(x, n + 1)]; }  // <-
    __global__ void k(int* x, int n) { x[0] = f(x, n); }"""
    only_finding(trace(source, 1, 1, ints(1), 0), "step-limit")


def test_a_search_whose_end_cannot_be_foreseen_finishes():
    source = "__global__ void k(const int* x, int* out) { int i = 0; while (x[i]) i++; *out = i; }"
    x, out = torch.arange(30_000, -1, -1, dtype=torch.int32).clamp(max=1), ints(1)
    assert trace(source, 1, 1, x, out).findings == [] and out.item() == 30_000


def test_a_long_loop_finishes():
    source = """__global__ void k(const int* x, int* out, int n) {
        int sum = 0;
        for (int i = 0; i < n; i++) sum += x[i];
        *out = sum;
    }"""
    out = ints(1)
    report = trace(source, 1, 1, ints(60_000) + 1, out, 60_000)
    assert report.findings == [] and out.item() == 60_000 and report.longest_thread > 60_000


def test_lines_are_the_innermost_ones_in_the_source():
    source = """#include <cuda_fp16.h>
    __device__ float fetch(const __half* x, int i) {
        return __half2float(__ldg(x + i));  // <-
    }
    __global__ void k(const __half* x, float* out) { *out = fetch(x, 9); }"""
    only_finding(trace(source, 1, 1, torch.zeros(4, dtype=torch.half), torch.zeros(1)), "out-of-bounds")

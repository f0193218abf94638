"""Seeded property tests over sizes and launch shapes."""

import math
from collections import defaultdict

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import course_kernels as ck

SOURCE = """
__global__ void number(int* out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
    out[i] += i + __popc(__activemask());
}
__global__ void tree(const int* x, int* out, int n) {
    extern __shared__ int s[];
    int t = threadIdx.x, sum = 0;
    for (int i = blockIdx.x * blockDim.x + t; i < n; i += gridDim.x * blockDim.x) sum += x[i];
    s[t] = sum;
    for (int width = blockDim.x; width > 1; width = (width + 1) / 2) {
        __syncthreads();
        if (t < width / 2) s[t] += s[t + (width + 1) / 2];
    }
    if (t == 0) atomicAdd(out, s[0]);
}
__global__ void collatz(int* x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, steps = 0;
    if (i >= n) return;
    for (long long v = x[i]; v != 1; steps++) {
        if (v % 2 == 0) { v /= 2; continue; }
        if (steps > 60) break;
        v = 3 * v + 1;
    }
    x[i] = steps;
}
__global__ void gather(const int* x, const int* where, int* out) {
    __shared__ int s[512];
    for (int i = threadIdx.x; i < 512; i += blockDim.x) s[i] = i;
    __syncthreads();
    int i = where[threadIdx.x];
    if (i >= 0) out[threadIdx.x] = x[i] + s[i];
}
__global__ void touch(int* x, const int* reads, const int* writes, int* sink, bool barrier) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (reads[i] >= 0) sink[i] = x[reads[i]];
    if (barrier) __syncthreads();
    if (writes[i] >= 0) x[writes[i]] = i + 1;
}
__global__ void copy(const int* x, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i <= n) out[i] = x[i];
}"""


@pytest.fixture(scope="module")
def module():
    return ck.compile(SOURCE)


def ints(values):
    return torch.tensor(list(values), dtype=torch.int32)


@given(grid=st.tuples(*[st.integers(1, 6)] * 3), block=st.tuples(*[st.integers(1, 10)] * 3))
def test_every_thread_runs_once_in_its_warp(module, grid, block):
    size = math.prod(block)
    out = torch.zeros(math.prod(grid) * size, dtype=torch.int32)
    module.number[grid, block](out)
    index = torch.arange(len(out))
    assert torch.equal(out, index + (size - index % size // 32 * 32).clamp(max=32))


@given(n=st.integers(1, 50_000), grid=st.integers(3, 80), block=st.integers(1, 1024), start=st.integers(0, 9))
def test_tree_sum_at_any_shape(module, n, grid, block, start):
    x, out = torch.arange(start + n, dtype=torch.int32)[start:] % 1000, ints([0])
    report = ck.trace(module.tree[grid, block, 4 * block], x, out, n)
    assert report.findings == [] and out.item() == x.sum()
    assert report.counters.global_lane_loads == n
    assert report.counters.barriers == grid * ck.cdiv(block, 32) * (block - 1).bit_length()


@given(values=st.lists(st.integers(1, 10**6), min_size=1, max_size=200), block=st.integers(1, 100))
def test_divergent_loops(module, values, block):
    def steps(value):
        count = 0
        while value != 1 and (value % 2 == 0 or count <= 60):
            value, count = 3 * value + 1 if value % 2 else value // 2, count + 1
        return count

    x = ints(values)
    module.collatz[ck.cdiv(len(x), block), block](x, len(x))
    assert x.tolist() == list(map(steps, values))


@given(where=st.lists(st.integers(-60, 511), min_size=1, max_size=130), start=st.integers(0, 7))
def test_counts_match_their_definitions(module, where, start):
    x = ints(range(520))[start:]
    report = ck.trace(module.gather[1, len(where)], x, ints(where), ints(where))
    sectors = conflicts = 0
    for first in range(0, len(where), 32):
        words = {index for index in where[first : first + 32] if index >= 0}
        sectors += len({(index + start) // 8 for index in words})
        conflicts += max(1, *(sum(index % 32 == bank for index in words) for bank in range(32))) - 1
    assert report.counters.global_load_sectors == sectors + ck.cdiv(len(where), 8)
    assert report.counters.bank_conflicts == conflicts


ACCESSES = st.dictionaries(st.integers(0, 119), st.integers(0, 7), max_size=5)


@pytest.mark.parametrize("barrier", [False, True])
@given(reads=ACCESSES, writes=ACCESSES, block=st.sampled_from([1, 20, 60, 120]))
def test_a_race_is_reported_exactly_when_there_is_one(module, reads, writes, block, barrier):
    writers = defaultdict(set)
    for thread, cell in writes.items():
        writers[cell].add(thread)
    races = any(len(threads) > 1 for threads in writers.values()) or any(
        writer != reader and not (barrier and writer // block == reader // block)
        for reader, cell in reads.items()
        for writer in writers[cell]
    )
    plans = [ints(plan.get(thread, -1) for thread in range(120)) for plan in (reads, writes)]
    report = ck.trace(module.touch[120 // block, block], ints([0] * 8), *plans, ints([0] * 120), barrier)
    assert {finding.kind for finding in report.findings} == ({"race"} if races else set())


@given(n=st.integers(1, 70_000), block=st.integers(8, 1024))
def test_an_off_by_one_is_found_whenever_a_thread_makes_it(module, n, block):
    x, out = torch.ones(n, dtype=torch.int32), torch.zeros(n + 1, dtype=torch.int32)
    report = ck.trace(module.copy[ck.cdiv(n, block), block], x, out[:n], n)
    culprits = [(f.kind, f.threads[0].block[0], f.threads[0].thread[0]) for f in report.findings]
    assert culprits == ([("out-of-bounds", *divmod(n, block))] if n % block else [])
    assert out[:n].all() and out[n] == 0

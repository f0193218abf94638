"""Volatile and atomic accesses: which of them race, and what the message advises."""

import pytest
import torch
from simulator.checks.marked import ints, only_finding, trace

import course_kernels as ck
from course_kernels.simulator import simulating


@pytest.fixture(params=[False, True], ids=["forward", "reversed"])
def either_order(request):
    with simulating(reverse_blocks=request.param):
        yield


CLEARED = """__global__ void k(int* total, int* out) {
    if (blockIdx.x == 0 && threadIdx.x == 0) CLEAR;  // <-
    __syncthreads();
    UPDATE;  // <-
}"""
BY_SWAP = "int v = *total, guess; do { guess = v; v = atomicCAS(total, v, v + 1); } while (v != guess)"


@pytest.mark.parametrize(
    "clear", ["*total = 0", "atomicExch(total, 0)", "atomicAnd(total, 0)", "*(volatile int*)total = 0"]
)
@pytest.mark.parametrize(
    "update", ["atomicMax(total, 1)", "if (atomicAdd(total, 1) == 5) *out = 1", "if (!threadIdx.x) { SWAP; }"]
)
def test_no_kind_of_store_may_clear_what_other_blocks_update(clear, update, either_order):
    defines = {"CLEAR": clear, "UPDATE": update, "SWAP": BY_SWAP}
    assert trace(CLEARED, 1, 32, ints(1), ints(1), **defines).findings == []
    findings = trace(CLEARED, 4, 32, ints(1), ints(1), **defines).findings
    assert {finding.kind for finding in findings} == {"race"}
    assert "before the launch" in findings[0].message or "SWAP" in update


TOTAL = """__global__ void k(float* total, int* tickets, float* out) {
    atomicAdd(total, 1.0f);
    RELEASE;
    if (atomicAdd(tickets, 1) == gridDim.x - 1) {
        ACQUIRE;
        *out = READ;  // <-
        atomicExch(tickets, 0);
    }
}"""


@pytest.mark.parametrize(
    "read", ["*total", "*(volatile float*)total", "atomicAdd(total, 0.0f)", "atomicExch(total, 0.0f)"]
)
def test_no_way_to_read_a_total_saves_either_fence(read, either_order):
    def run(release, acquire):
        return trace(
            TOTAL, 5, 1, torch.zeros(1), ints(1), torch.zeros(1), READ=read, RELEASE=release, ACQUIRE=acquire
        )

    right = run("__threadfence()", "__threadfence()")
    assert right.findings == right.notes == []
    only_finding(run("0", "__threadfence()"), "race")
    one_sided = run("__threadfence()", "0")
    (remark,) = one_sided.findings
    assert "the reader needs a __threadfence()" in remark.message


@pytest.mark.parametrize("fence", ["0", "__threadfence()"])
def test_partial_sums_that_travel_by_atomics_need_fences_too(fence):
    source = """__global__ void k(int* partials, int* tickets, int* out) {
        __shared__ int sum;
        atomicExch(&partials[blockIdx.x], 5);
        FENCE;
        if (atomicAdd(tickets, 1) != gridDim.x - 1) return;
        FENCE;
        sum = atomicAdd(&partials[0], 0) + atomicOr(&partials[1], 0);
        __syncthreads();
        *out = sum;
    }"""
    assert bool(trace(source, 2, 1, ints(2), ints(1), ints(1), FENCE=fence).findings) == (fence == "0")


@pytest.mark.parametrize(
    "body",
    [
        "if (v > *best) *best = v",
        "if (v > *best) atomicExch((int*)best, v)",
        "*best = *best + v",
        "atomicExch((int*)best, atomicAdd((int*)best, 0) + v)",
    ],
)
@pytest.mark.parametrize(("grid", "block"), [(1, 64), (6, 1)])
def test_reading_and_then_writing_loses_updates(body, grid, block):
    source = "__global__ void k(volatile int* best) { int v = 99 - threadIdx.x - blockIdx.x; BODY; }  // <-"
    message = only_finding(trace(source, grid, block, ints(1), BODY=body), "race").message
    assert "updates get lost" in message and "atomically" not in message


@pytest.mark.parametrize(
    "body",
    [
        "if (i > *(volatile int*)cell) atomicMax(cell, i)",
        "if (!*(volatile int*)cell && i % 7 == 3) *(volatile int*)cell = 1",
        "if (!atomicOr(cell, 0) && i % 7 == 3) atomicExch(cell, 1)",
        "atomicExch(cell, i)",
        "out[i] = atomicExch(cell, i)",
        "if (atomicCAS(cell, 0, i + 1) == 0) *out = i",
        "out[i] = atomicAdd(cell, i % 2)",
    ],
)
def test_idioms_in_which_strong_accesses_meet(body, either_order):
    source = "__global__ void k(int* cell, int* out) { int i = blockIdx.x * 40 + threadIdx.x; BODY; }"
    report = trace(source, 3, 40, ints(1), ints(120), BODY=body)
    assert report.findings == report.notes == []


@pytest.mark.parametrize("between", ["", "\n"])
def test_a_volatile_tree_is_told_to_read_synchronize_and_write(between):
    source = f"""__global__ void k(float* x) {{
        __shared__ volatile float s[64];
        int t = threadIdx.x;
        s[t] = s[t + 32] = x[t]; __syncwarp();
        float v = s[t] + s[t + 16]; {between} s[t] = v;  // <-
    }}"""
    message = only_finding(trace(source, 1, 32, torch.ones(32)), "race").message
    assert "read into a variable, synchronize with __syncwarp(), then write" in message
    assert "atomically" not in message


def test_a_launch_quotes_both_lines_of_a_race():
    module = ck.compile(
        "__global__ void k(int* x) {\n x[threadIdx.x] = 1;\n x[64 + threadIdx.x] = x[threadIdx.x ^ 1];\n}"
    )
    with pytest.raises(ck.KernelError) as caught:
        module.k[1, 64](ints(128))
    assert "x[threadIdx.x] = 1;" in str(caught.value) and "x[threadIdx.x ^ 1];" in str(caught.value)


def test_an_exchange_that_puts_back_what_it_took_loses_nothing(either_order):
    source = """__global__ void k(float* total) {
        float v = 1;
        while ((v = atomicExch(total, atomicExch(total, 0.0f) + v)) != 0) {}
    }"""
    assert trace(source, 3, 4, total := torch.zeros(1)).findings == [] and total.item() == 12


def test_a_swap_that_is_never_tried_again_loses_updates(either_order):
    source = "__global__ void k(int* total) { int old = *total; atomicCAS(total, old, old + 1); }  // <-"
    assert "Repeat it" in only_finding(trace(source, 3, 4, ints(1)), "race").message


def test_a_lock_without_fences_is_told_to_get_them():
    source = """__global__ void k(int* lock, int* total) {
        while (atomicCAS(lock, 0, 1)) {}
        *total += 1;  // <-
        atomicExch(lock, 0);
    }"""
    assert "__threadfence()" in only_finding(trace(source, 3, 1, ints(1), ints(1)), "race").message

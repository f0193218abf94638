"""A rehearsal finds faults in launches of any size, finds none in correct code, and changes nothing."""

import functools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from simulator.corpus import CASES
from simulator.corpus.case import as_tensor

import course_kernels as ck
from course_kernels.runtime import recorder
from course_kernels.runtime.device import device_index
from course_kernels.simulator import Program

FATAL = {"out-of-bounds", "misaligned", "barrier", "step-limit"}
HUGE = 2**28 + 5
SOURCE = """
__global__ void k(float* x, int* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, stride = gridDim.x * blockDim.x;
    %s
}"""
compiled = functools.cache(ck.compile)


def rehearse(body, grid=1, n=64, x=None, out=None):
    x = torch.empty(n) if x is None else x  # of a huge tensor, the system gives only the pages in use
    out = torch.zeros(64, dtype=torch.int32) if out is None else out
    return compiled(SOURCE % body).k[grid, 64].rehearse(-1, [x, out, n])


def kinds(report):
    return [finding.kind for finding in report.findings]


@pytest.mark.parametrize("name", CASES)
def test_corpus_gets_its_fatal_faults_and_no_others(name, device):
    case = CASES[name]
    for variable, values in case.constants.items():
        case.module.write(variable, as_tensor(values).to(device))
    args = [arg.to(device) if isinstance(arg, torch.Tensor) else arg for arg in case.tensors()]
    report = case.launch.rehearse(device_index(device), args)
    assert {(item.line, item.kind) for item in report.findings} <= set(case.faults.items())
    assert FATAL.isdisjoint(kinds(report)) == FATAL.isdisjoint(case.faults.values())


@pytest.mark.parametrize(
    ("body", "grid"),
    [
        ("if (i %s n) x[i] = 1;", ck.cdiv(HUGE, 64)),
        ("if (i %s n) x[i] = 1;", 3 * ck.cdiv(HUGE, 64)),
        ("for (; i %s n; i += stride) x[i] = 1;", 777),
        ("float s = 0; for (; i %s n; i += stride) s += x[i]; atomicAdd(out, s);", 777),
        ("if (i == 0) for (long j = 0; j %s n; j++) x[j] += j;", 1),
    ],
)
def test_one_element_too_many_is_found_at_any_size(body, grid):
    assert not rehearse(body % "<", grid, HUGE).findings
    (finding,) = rehearse(body % "<=", grid, HUGE).findings
    assert (finding.kind, finding.line) == ("out-of-bounds", 4)
    assert f"x[{HUGE}]" in finding.message
    assert finding.threads[0].block == (HUGE // 64 % grid, 0, 0)


def test_indices_come_from_the_real_data_and_nothing_is_written():
    x, out = torch.zeros(2**22), torch.zeros(64, dtype=torch.int32)
    body = "atomicAdd(out + (int)x[i], 1); x[i] = 5;"
    assert not rehearse(body, 2**16, x=x, out=out).findings
    x[-1] = 64
    assert "out[64]" in rehearse(body, 2**16, x=x, out=out).findings[0].message
    assert x.sum() == 64 and not out.any()


@pytest.mark.parametrize("grid", [1, 10_000])
@pytest.mark.parametrize(
    "body",
    [
        "for (int s = n; s >= 0; s /= 2) atomicAdd(x, s);",
        "for (int s = 0; s < n; s *= 2) atomicAdd(x, 1);",
        "for (unsigned s = n; s >= 0; s--) atomicAdd(x, 1);",
        "for (int s = 0; s < n; s--) atomicAdd(x, s);",
        "for (int s = 1; s != n; s += stride) atomicAdd(x, s);",
        "while (i < n) atomicAdd(x, 1);",
        "for (int s = 0; s < n; s += out[s]) atomicAdd(x, 1);",
    ],
)
def test_endless_loops_are_proved(body, grid):
    assert kinds(rehearse(body, grid)) == ["step-limit"]


@pytest.mark.parametrize("grid", [2, 10_000])
@pytest.mark.parametrize(
    "body",
    [
        # Long loops.
        "for (long j = 0; j < 1000000000000L; j++) atomicAdd(x, 1);",
        "for (unsigned j = n << 20; j <= n << 20; j--) atomicAdd(x, 1);",
        "for (unsigned j = n << 20; j < (long)n * stride << 20; j -= blockDim.x) atomicAdd(x, 1);",
        "for (int j = 0; j < n; j -= stride) if (atomicAdd(out, 1) > 99999 && n > 3) break;",
        "for (int j = 1; j % (n << 20); j++) atomicAdd(x, 1);",
        "unsigned s = 1; do s = s * 1664525 + 1013904223; while (s != n); atomicAdd(out, s);",
        "long start = clock64(); while (clock64() - start < 1000000000) {}",
        "while (atomicAdd(out, 1) < n << 20) {}",
        "int k = 0; for (int j = 0; j < n;) if (++k % 100000 == 0) j += atomicAdd(out, 1) >= 0;",
        # The registers stand still, and memory moves on.
        "__shared__ int k[64]; int* own = k + threadIdx.x; *own = 0;"
        "while (k[threadIdx.x + out[0]] < n) atomicAdd(own, 1);",
        # An index that all trips of a long loop make together.
        "int k = 0; for (int j = 0; j < n << 9; j++) k += x[j & 63] == 0; atomicAdd(out + k - (n << 9), 1);",
        "__shared__ int k[64]; volatile int* own = k + threadIdx.x; *own = 0;"
        "for (int j = 0; j < n << 10; j++) *own += 1; atomicAdd(out + *own - (n << 10), 1);",
        # Blocks that wait for another, whose result is an index.
        "if (blockIdx.x == gridDim.x / 2) atomicExch(out, 9);"
        "if (i == 0) { while (!atomicAdd(out, 0)) {} x[atomicAdd(out, 0) - 9] = 1; }",
        # What the simulator cannot run.
        'unsigned v; asm volatile("mov.u32 %0, %%pm0;" : "=r"(v)); if (v == 77) atomicAdd(x, 1);',
    ],
)
def test_correct_code_has_no_finding(body, grid):
    assert not rehearse(body, grid, x=torch.zeros(64)).findings


@pytest.mark.parametrize("grid", [4, 100_000])
@pytest.mark.parametrize("wait", ["while (!__ldcg(out)) {}", "while (!__ldca(out)) __nanosleep(50);"])
@pytest.mark.parametrize(
    "signal",
    [
        "atomicExch(out, 1);",
        "*out = 1;",
        "*(n > 3 ? out : (int*)x) = 1;",
        "__shared__ int* volatile kept; kept = out; *kept = 1;",
        "struct Own { __noinline__ static __device__ void set(int* flag) { *flag = 1; } }; Own::set(out);",
    ],
)
def test_a_wait_that_is_a_race_is_not_called_endless(signal, wait, grid):
    late = f"for (int j = 0; j < n; j++) atomicAdd(x, 1); {signal}"
    body = f"if (i == 0) {{ {wait} }} if (i == 64 * 3) {{ {late} }}"
    assert set(kinds(rehearse(body, grid))) <= {"race"}


def test_a_flag_may_be_set_under_another_name():
    body = "if (i == 0) while (!__ldcg(out)) {} if (i == 64 * 3) *x = 1;"
    out = torch.zeros(64, dtype=torch.int32)
    assert not rehearse(body, 100_000, x=out.view(torch.float32), out=out).findings
    assert kinds(rehearse(body, 100_000, out=out)) == ["step-limit"]


def test_a_pointer_held_in_a_tensor_is_no_fault():
    x = torch.zeros(64)
    table = torch.tensor([x.data_ptr()]).view(torch.int32)
    assert not rehearse("(*(float**)out)[i] = 1;", out=table).findings
    assert kinds(rehearse("(*(float**)out)[i] = 1;")) == ["out-of-bounds"]


def test_a_view_may_be_read_beyond_but_not_written():
    view = torch.zeros(100)[10:74]
    report = rehearse("out[i] = x[i - 1];", x=view)
    assert not report.findings
    assert "reads x[-1]" in report.notes[0].message
    assert kinds(rehearse("x[i + 1] = 1;", x=view)) == ["out-of-bounds"]
    assert kinds(rehearse("out[i] = x[i - 11];", x=view)) == ["out-of-bounds"]


def test_a_view_keeps_its_alignment():
    body, x = "((float4*)x)[i] = float4{};", torch.empty(2**22)
    assert not rehearse(body, x=x[4:]).findings
    assert kinds(rehearse(body, x=x[1:])) == ["misaligned"]


@pytest.mark.parametrize("architecture", [75, 90, 120])
def test_the_code_of_any_gpu_can_be_rehearsed(architecture):
    source = "__global__ void k(float a, float* x) { x[threadIdx.x] *= a; }"
    module = ck.compile(source)
    module.program = Program(module.build(f"compute_{architecture}").ptx, source)
    assert not module.k[1, 8].rehearse(-1, [2.0, torch.ones(8)]).findings
    assert kinds(module.k[1, 9].rehearse(-1, [2.0, torch.ones(8)])) == ["out-of-bounds"]


def test_launches_become_rehearsals_on_request():
    launch, x = compiled(SOURCE % "x[i] = 1;").k, torch.empty(HUGE)
    x[0] = 0
    with recorder.rehearsing(), recorder.recording() as reports:
        launch[HUGE // 64, 64](x, None, HUGE)
        with pytest.raises(ck.KernelError, match="out-of-bounds"):
            launch[ck.cdiv(HUGE, 64), 64](x, None, HUGE)
    assert reports[0].grid == (HUGE // 64, 1, 1) and x[0] == 0


@pytest.mark.parametrize("counter", ["int", "unsigned", "long"])
@given(step=st.integers(1, 5000), end=st.integers(10**5, 10**7), is_rising=st.booleans())
def test_skipping_trips_lands_on_the_last_element_exactly(counter, step, end, is_rising):
    body = f"""{counter} step = out[0], end = out[1];
        if (i == 0 && out[2]) for ({counter} j = 0; j < end; j += step) x[j] = 1;
        if (i == 0 && !out[2]) for ({counter} j = end; j >= step; j -= step) x[end - j] = 1;"""
    out = torch.tensor([step, end, is_rising], dtype=torch.int32)
    last = (end - 1) // step * step if is_rising else (end // step - 1) * step
    assert not rehearse(body, x=torch.empty(last + 1), out=out).findings
    assert f"x[{last}]" in rehearse(body, x=torch.empty(last), out=out).findings[0].message


@pytest.mark.parametrize(
    ("body", "is_enough"),
    [
        ("atomicAdd(out, x[i]); if (i == stride - 1) atomicAdd(out, x[stride]);", True),
        ("atomicAdd(out, x[i]); if (atomicAdd(out + 1, 1) == stride - 1) atomicAdd(out, x[stride]);", True),
        ("atomicAdd(out, x[i]);", False),
    ],
)
def test_capacity_allows_for_a_tail_in_any_block(body, is_enough):
    n = 64 * 5000 + 1
    assert (rehearse(body, 5000, n).load_capacity >= 4 * n) == is_enough

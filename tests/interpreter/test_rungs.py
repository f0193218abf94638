"""The Triton and cuda.compute rungs, through their `launch` functions."""

import importlib
import inspect
import math

import pytest
import torch

from course_kernels.problems import ADD, BINS, HISTOGRAM, PROBLEMS, SCAN, SUM
from course_kernels.runtime.triton import interpreter as triton_interpreter
from course_kernels.runtime.triton.backend import triton_ptx

TRITON = ["sum.triton_two_pass", "sum.triton_tuned", "add.triton_tiles", "histogram.triton_histogram"]
LIBRARY = [f"{problem}.cuda_compute" for problem in PROBLEMS]


def load(name):
    return importlib.import_module(f"course_kernels.kernels.{name}")


def problem_of(name):
    return PROBLEMS[name.split(".")[0]]


def check(name, *inputs, expected=None):
    if name in LIBRARY and not inputs[0].is_cuda:
        pytest.skip("needs a CUDA GPU")
    problem = problem_of(name)
    expected = problem.reference(*inputs) if expected is None else expected
    out = torch.full_like(expected, 77)
    load(name).launch(*inputs, out)
    assert problem.mismatch(out, expected) is None


@pytest.mark.parametrize("name", TRITON + LIBRARY)
@pytest.mark.parametrize(("n", "shift"), [(1, 0), (2, 1), (4096, 0), (4097, 3), (8192, 0), (150_001, 1)])
def test_any_size_and_alignment(name, n, shift, device):
    check(name, *(x[shift:] for x in problem_of(name).make_inputs(n + shift, device, seed=n)))


@pytest.mark.parametrize("name", ["add.triton_tiles", "add.cuda_compute"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_add_in_every_type(name, dtype, device):
    check(name, *ADD.make_inputs(5001, device, dtype=dtype))


@pytest.mark.parametrize("name", ["histogram.triton_histogram", "histogram.cuda_compute"])
@pytest.mark.parametrize("value", [0, 255])
def test_histogram_neither_wraps_nor_counts_padding(name, value, device):
    check(name, torch.full((20_001,), value, dtype=torch.uint8, device=device))


@pytest.mark.parametrize("name", TRITON[:2])
@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_sum_passes_on_nan_and_infinity(name, value, device):
    (x,) = SUM.make_inputs(20_000, device)
    x[12_345] = value
    check(name, x)


def test_pass_two_loops_when_there_are_more_partial_sums_than_a_block(monkeypatch):
    monkeypatch.setattr(load("sum.triton_two_pass"), "TILE", 8)
    check("sum.triton_two_pass", *SUM.make_inputs(203, "cpu"))


@pytest.mark.gpu
@pytest.mark.parametrize("name", TRITON + LIBRARY)
@pytest.mark.parametrize("n", [2**31 - 1, 2**32 + 5])
def test_offsets_and_counts_past_32_bits(name, n):
    problem = problem_of(name)
    bytes_per_element = 21 if problem is SCAN else 10  # the scan's reference holds two float64 tensors
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < bytes_per_element * n:
        pytest.skip("not enough GPU memory")
    x = torch.zeros(n, dtype=problem.make_inputs(1, "cpu")[0].dtype, device="cuda")
    x[-3:] = 5
    if problem is HISTOGRAM:
        expected = torch.zeros(BINS, dtype=torch.int64, device="cuda")
        expected[0], expected[5] = n - 3, 3
        check(name, x, expected=expected)
    else:
        check(name, *[x] * (2 if problem is ADD else 1))


@pytest.mark.parametrize("name", TRITON)
@pytest.mark.parametrize("architecture", [75, 80, 89, 90, 100])
def test_compiles_with_16_byte_loads(name, architecture, monkeypatch):
    listings = []

    def compile_instead(kernel, grid, args, kwargs):
        listings.append(triton_ptx(kernel, *args, architecture=architecture, **kwargs))

    monkeypatch.setattr(triton_interpreter, "interpret", compile_instead)
    # Only the simplest rung needs a multiple of 16 for wide loads.
    inputs = problem_of(name).make_inputs(20_000 + (name != "sum.triton_two_pass"), "cpu")
    load(name).launch(*inputs, problem_of(name).reference(*inputs))
    assert all(f".target sm_{architecture}" in ptx for ptx in listings)
    assert any("ld.global" in line and ".v4.b32" in line for line in listings[0].splitlines())


@pytest.mark.parametrize("name", TRITON)
def test_source_has_no_word_that_the_leaderboard_rejects(name):
    assert "stream" not in inspect.getsource(load(name)).lower()


@pytest.mark.parametrize("name", LIBRARY)
def test_the_library_rungs_say_that_they_need_a_gpu(name):
    inputs = problem_of(name).make_inputs(8, "cpu")
    with pytest.raises(ValueError, match="only on a GPU"):
        load(name).launch(*inputs, problem_of(name).reference(*inputs))

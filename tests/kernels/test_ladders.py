from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import course_kernels as ck
from course_kernels.kernels.add import misaligned, vector_loads
from course_kernels.problems import PROBLEMS
from course_kernels.simulator import simulating
from course_kernels.simulator.device import B200, H100, T4

H200 = replace(H100, peak_bandwidth=4814e9)
RUNGS = [(problem, name) for problem in PROBLEMS for name in ck.ladder(problem)]
CUDA_RUNGS = [pair for pair in RUNGS if ck.rung(*pair).language == "cuda"]


def assert_right(problem, name, device, n, shifts=(0, 0, 0), **options):
    rung, spec = ck.rung(problem, name), PROBLEMS[problem]
    if rung.language == "library" and device.type == "cpu":
        pytest.skip("this library runs only on a GPU")
    inputs = [
        x[s : s + n] for x, s in zip(spec.make_inputs(n + 16, device, n, **options), shifts, strict=False)
    ]
    expected = spec.reference(*inputs)
    if problem in ("sum", "scan"):  # these take no out=
        total = rung(*inputs)
        assert (total.shape, total.dtype) == (expected.shape, expected.dtype)
        assert spec.mismatch(total, expected) is None
        return
    padded = torch.full((expected.numel() + 48,), 77, dtype=expected.dtype, device=device)
    start = 16 + shifts[2]
    out = padded[start : start + expected.numel()]
    assert rung(*inputs, out=out) is out
    assert spec.mismatch(out, expected) is None
    out.fill_(77)
    assert (padded == 77).all()


@pytest.mark.parametrize(("problem", "name"), RUNGS)
def test_every_rung_is_right_at_awkward_sizes(problem, name, device):
    for n, shift in [(0, 0), (1, 0), (3, 1), (33, 0), (257, 3), (4096, 0), (40_003, 5)]:
        assert_right(problem, name, device, n, (shift,) * 3)


@pytest.mark.parametrize(("problem", "name"), CUDA_RUNGS)
@given(n=st.integers(1, 3000), shifts=st.tuples(*[st.integers(0, 15)] * 3))
def test_any_size_and_alignment(problem, name, device, n, shifts):
    assert_right(problem, name, device, n, shifts)


@pytest.mark.parametrize(("problem", "name"), [("sum", "single_launch"), ("histogram", "single_launch")])
def test_finished_kernels_loop_when_the_grid_is_full(problem, name, device):
    assert_right(problem, name, device, 2_500_001 if problem == "sum" else 600_001, (1, 1, 1))


@pytest.mark.parametrize("name", PROBLEMS["histogram"].rungs)
@pytest.mark.parametrize("hot", [0.0, 0.9, 1.0])
def test_histograms_at_any_contention(name, hot, device):
    assert_right("histogram", name, device, 5001, hot=hot)


@pytest.mark.parametrize("reverse_blocks", [False, True])
def test_the_sum_collects_zeros_too_and_empties_its_mailboxes(reverse_blocks):
    kernel = ck.rung("sum", "single_launch").cuda.sum_single_launch
    x, out, mailboxes = torch.zeros(5 * 8192), torch.ones(()), torch.zeros(8192, dtype=torch.int64)
    for blocks in (5, 1, 3):
        x[0], x[-1] = blocks, 0.5
        with simulating(reverse_blocks=reverse_blocks):
            assert not ck.trace(kernel[blocks, 512], x, out, len(x), mailboxes).findings
        assert out.item() == blocks + 0.5
        assert not mailboxes.any()


@pytest.mark.parametrize(("gpu", "loads"), [(H100, 4), (H200, 5), (B200, 6)])
def test_the_sum_has_more_loads_in_flight_on_faster_memory(gpu, loads):
    x, out = torch.arange(100_003.0)[1:], torch.zeros(())
    with simulating(gpu):
        launch = ck.rung("sum").launcher.plan.__wrapped__(len(x), x.dtype, -1)
        launch(x, out, len(x), torch.zeros(8192, dtype=torch.int64))
    assert launch.grid[0] == ck.cdiv(len(x), 4 * 512 * loads)
    assert out == x.double().sum().float()


@pytest.mark.parametrize(
    ("gpu", "threads", "is_throttled"),
    [
        (T4, 512, False),
        (H100, 768, True),
        (H200, 768, False),
        (B200, 512, False),
    ],
)
def test_the_add_has_more_loads_in_flight_on_faster_memory(gpu, threads, is_throttled):
    with simulating(gpu):
        launch = vector_loads.plan.__wrapped__(2**28, torch.float16, -1)
    assert (launch.block[0], launch.shared_bytes > 0) == (threads, is_throttled)
    assert gpu.resident_blocks(threads, launch.shared_bytes) == gpu.resident_blocks(threads, 0)


def test_the_histograms_gate_serves_launches_of_different_sizes():
    kernel = ck.rung("histogram", "single_launch").cuda.histogram_single_launch
    x, gate = torch.arange(256, dtype=torch.uint8).repeat(80), torch.zeros(2, dtype=torch.int64)
    for blocks, tickets in [(3, 3), (1, 3), (2, 5)]:  # a lone block takes no ticket
        counts = torch.full((256,), 99)
        assert not ck.trace(kernel[blocks, 1024], x, counts, len(x), gate).findings
        assert (counts == 80).all()
        assert gate.tolist() == [tickets, tickets]


@pytest.mark.parametrize("name", ["scalar", "vector_loads", "triton_tiles", "cuda_compute"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_adds_in_every_type(name, dtype, device):
    for shifts in [(0, 0, 0), (1, 1, 1), (0, 1, 0)]:
        assert_right("add", name, device, 1001, shifts, dtype=dtype)


@pytest.mark.parametrize("architecture", [75, 80, 86, 89, 90, 100, 120])
@pytest.mark.parametrize(("problem", "name"), CUDA_RUNGS)
def test_compiles_for_every_architecture_without_warnings(problem, name, architecture):
    rung = ck.rung(problem, name)
    stand_ins = misaligned.cuda.kernels if (problem, name) == ("add", "vector_loads") else {}
    for kernel in (rung.cuda.kernels | stand_ins).values():
        choices = rung.dtypes if problem == "add" else (True, False)
        for instance in [kernel] if kernel.symbol else map(kernel.of, choices):
            build = instance.module.build(f"sm_{architecture}")
            assert instance.symbol.encode() in build.cubin
            assert build.warnings == ()


@pytest.mark.gpu
@pytest.mark.parametrize(("problem", "name"), RUNGS)
def test_ranked_size(problem, name):
    assert_right(problem, name, torch.device("cuda"), PROBLEMS[problem].ranked_size)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("problem", "name"), [pair for pair in RUNGS if pair != ("sum", "atomic") and pair[0] != "scan"]
)
def test_past_two_to_the_32_elements(problem, name):
    n = 2**32 + 1027
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 8 * n:
        pytest.skip("needs 35 GB of free GPU memory")
    dtype = {"sum": torch.float32, "add": torch.float16, "histogram": torch.uint8}[problem]
    x = torch.zeros(n, dtype=dtype, device="cuda")
    marked = [0, 2**31 + 1, 2**32 + 1, n - 1]
    for value, index in enumerate(marked, 1):
        x[index] = value
    rung = ck.rung(problem, name)
    if problem == "sum":
        assert rung(x).item() == 10
    elif problem == "add":
        out = rung(x, x, out=torch.ones_like(x))
        assert [out[index].item() for index in marked] == [2, 4, 6, 8]
        assert out.sum().item() == 20
    elif name != "global_atomics":  # four billion atomics on one address take seconds
        assert rung(x).tolist() == [n - 4, 1, 1, 1, 1] + [0] * 251


def test_ladders_list_and_show_their_rungs():
    ladder = ck.ladder("histogram")
    assert list(ladder) == list(PROBLEMS["histogram"].rungs)
    assert ladder["privatized"].idea in ladder._repr_markdown_()
    assert "__match_any_sync" in ladder["warp_aggregated_global"]._repr_html_()
    assert "<b>aggregate.cuh</b>" in ladder["warp_aggregated_global"]._repr_html_()
    with pytest.raises(ValueError, match="warp_shuffle"):
        ck.rung("sum", "shuffle")
    with pytest.raises(ValueError, match="sum, add, histogram"):
        ck.ladder("sort")

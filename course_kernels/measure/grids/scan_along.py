"""The benchmark of `ck.scan` along each axis of a matrix, beside torch and a copy."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import torch

from course_kernels.kernels.scan.general.call import scan
from course_kernels.measure import copying, gpu
from course_kernels.measure.contenders import Contender
from course_kernels.measure.grids.compiling import CORES
from course_kernels.measure.race import Heat, Race
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import COPY, FINISHED, TORCH, Case, Row

NAME = "scan_along"
ELEMENTS = 2**26
TUNED_WIDTHS = (
    4, 5, 16, 33, 48, 64, 129, 197, 257, 385, 513, 577, 1024, 1025, 16385, 2**16, 300_001, 2**20,
    2**22 + 1, 2**24,
)  # fmt: skip
HELD_OUT_WIDTHS = (6, 96, 211, 333, 700, 11008, 151_936, 3_000_017)  # never timed while tuning
# torch is left out where a call of it takes over 25 ms: on long columns, and on the shortest rows.
_TORCHS_LONGEST_COLUMN, _TORCHS_SHORTEST_ROW = 2**16, 16
_REPEATS, _BUDGET = 9, 0.01


def cases() -> list[Case]:
    return [
        Case(
            round(ELEMENTS / width) * width, op="sum", dtype="float32", columns=width, dim=dim,
            held_out=width in HELD_OUT_WIDTHS,
        )
        for width in sorted(TUNED_WIDTHS + HELD_OUT_WIDTHS)
        for dim in (1, 0)
    ]  # fmt: skip


def whole_grid() -> list[Results]:
    device = gpu.require()
    generator = torch.Generator(device).manual_seed(0)
    noise = torch.randn(max(case.n for case in cases()), device=device, generator=generator)

    def matrix(case: Case) -> torch.Tensor:
        return noise[: case.n].view(case.shape)

    with ThreadPoolExecutor(CORES) as threads:  # this compiles the kernels
        list(threads.map(lambda case: scan(matrix(case), "sum", case.dim).shape, cases()))
    wanted = Results(NAME, (FINISHED, TORCH, COPY), tuple(Row(case, 8) for case in cases()), flush="clean")
    return [Race(wanted, _REPEATS, _BUDGET).run(lambda case: _heat(case, matrix(case)))]


def _heat(case: Case, x: torch.Tensor) -> Heat:
    assert case.dim is not None
    dim = case.dim
    field = [
        Contender(FINISHED, lambda inputs, out: partial(scan, x, "sum", dim), FINISHED),
        Contender(COPY, lambda inputs, out: copying.bind(x, out), COPY),
    ]
    if case.length >= _TORCHS_SHORTEST_ROW if dim else case.length <= _TORCHS_LONGEST_COLUMN:
        field.append(Contender(TORCH, lambda inputs, out: partial(torch.cumsum, x, dim, out=out), TORCH))
    # Rounding errors of a sum of noise grow like the sum itself, with the root of its length.
    return Heat((x,), field, _in_float64(x, dim), 1e-5, 1e-5 * math.sqrt(case.length), (TORCH, COPY))


def _in_float64(x: torch.Tensor, dim: int) -> torch.Tensor:
    """One flat scan, less what came before each row: torch needs seconds for some of these shapes."""
    rows = x.movedim(dim, 1).double().contiguous()
    sums = rows.view(-1).cumsum(0).view(rows.shape)
    return (sums - (sums[:, :1] - rows[:, :1])).movedim(1, dim).float().contiguous()

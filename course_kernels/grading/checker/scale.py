"""How large a case the simulator can afford, and stand-ins for the inputs of one that it cannot."""

import math
import mmap
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import torch

from course_kernels.grading.checker.runs import Run
from course_kernels.runtime import cdiv
from course_kernels.simulator import Floated, Properties, Report

Numbers = dict[tuple[str, int], Floated]  # by source and line

PROMISED_ELEMENTS = 50_000_000  # in a tensor, as every exercise notebook says
PROMISED_WARPS = PROMISED_ELEMENTS // 32  # at a thread an element; a swap can lose to each
MOST_ELEMENTS = 9_500_000  # in all of a case's tensors: the simulator's limit, less room for scratch
_ANY_TILE = 15 << 16  # a multiple of the usual blocks and tiles, 96 and 640 among them


def effort(report: Report) -> float:
    """About how many seconds a launch takes to simulate. It is counted, so load cannot change a verdict."""
    counters = report.counters
    if report.is_triton:
        combines = sum(report.opcodes.get(name, 0) for name in ("tl.reduce", "tl.associative_scan"))
        return 1e-3 * math.prod(report.grid) + 3e-4 * counters.instructions + 8e-3 * combines
    warps = math.prod(report.grid) * math.ceil(math.prod(report.block) / 32)
    atomics = 3 * counters.global_atomics + counters.shared_atomics
    return 1e-5 * report.longest_thread + 5e-8 * counters.instructions + 1e-6 * warps + 1e-7 * atomics


def elements(run: Run) -> int:
    return sum(tensor.numel() for tensor in run.inputs.values()) + run.expected.numel()


def affordable(n: int, known: Run, seconds: float, weight: float = 1) -> int:
    """`n`, or the odd size below it whose cost, going by a known run, is `seconds`.

    At the same `n`, this case has `weight` times as many elements as that run.
    """
    growth = min(MOST_ELEMENTS / elements(known), seconds / (sum(map(effort, known.reports)) or seconds))
    return min(n, int(known["n"] * max(growth / weight, 1)) | 1)


def promised_size(run: Run) -> int:
    """The `n` at which this run's largest tensor would reach the limit."""
    return run["n"] * PROMISED_ELEMENTS // max(x.numel() for x in (*run.inputs.values(), run.expected))


def ragged(n: int, unit: int) -> int:
    """A size a little below `n`, with one `unit` in its last tile, which a grid that rounds down loses."""
    return (n - unit) // _ANY_TILE * _ANY_TILE + unit if n > _ANY_TILE else n


def floated(reports: Sequence[Report]) -> Numbers:
    """The largest whole numbers that these launches pass through a float."""
    return _largest((report.source, report.floated) for report in reports)


def packed(reports: Sequence[Report]) -> Numbers:
    """The largest that they read from a bit field."""
    return _largest((report.source, report.packed) for report in reports)


def _largest(by_source: Iterable[tuple[str, dict[int, Floated]]]) -> Numbers:
    found = [((source, line), one) for source, by_line in by_source for line, one in by_line.items()]
    return dict(sorted(found, key=lambda item: item[1].share))


def too_large_for_float(place: tuple[str, int], what: str, found: Floated) -> str:
    (source, line), bits = place, found.bits
    return (
        f"Line {line} passes {what} of about {found.number:,.0f} through a floating-point number, which "
        f"holds every whole number only up to {2**bits:,}. Keep it in integers.\n"
        f"{line:>7} | {''.join(source.splitlines()[line - 1 : line]).strip()}"
    )


def shortfall(rehearsed: Sequence[Report], needed: int) -> str | None:
    """A complaint if these launches cannot load `needed` bytes between them."""
    capacities = [report.load_capacity for report in rehearsed if report.load_capacity is not None]
    if len(capacities) < len(rehearsed) or sum(capacities) >= needed:
        return None
    return (
        f"Your kernels load at most {sum(capacities):,} different bytes, and the input has {needed:,}. "
        "Look for a grid that is capped or rounded down, a loop with a limit on its trips, or a size or an "
        "index that outgrows its type."
    )


def idle_sms(report: Report, gpu: Properties) -> str | None:
    if (blocks := math.prod(report.grid)) >= gpu.sm_count:
        return None
    return (
        f"It launches {blocks} blocks for {gpu.sm_count} SMs, so some stay idle. Size the grid from "
        "ck.properties(device).sm_count."
    )


def zeros(like: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    # A shared mapping takes no memory until it is touched, and a grader's limit does not count it.
    memory = mmap.mmap(-1, math.prod(shape) * like.element_size())
    return torch.frombuffer(memory, dtype=like.dtype).view(shape)


def reshaped(names: Collection[str], run: Run, rows: int, columns: int) -> dict[str, Any]:
    """The arguments, with that shape for each matrix, and an element for each row in each vector."""
    values = {name: run[name] for name in names}
    return values | {
        name: zeros(x, [rows, columns][: x.ndim]) for name, x in values.items() if isinstance(x, torch.Tensor)
    }


def stretched(
    names: Collection[str], small: Run, large: Run, n: int, stand_in: Callable[..., torch.Tensor] = zeros
) -> dict[str, Any] | None:
    """The arguments of size `n`, from how their shapes grow between two runs. None if that is unclear."""
    arguments = {}
    for name in names:
        before, now = small[name], large[name]
        if not isinstance(now, torch.Tensor):
            arguments[name] = n if name == "n" else now
            continue
        shape = []
        for side_before, side in zip(before.shape, now.shape, strict=True):
            if side != side_before and side * small["n"] != side_before * large["n"]:
                return None
            shape.append(side if side == side_before else cdiv(side * n, large["n"]))
        arguments[name] = stand_in(now, shape)
    return arguments

"""Finds the size from which an answer reads its input more or less often than it does in small cases."""

import math
from collections.abc import Callable, Sequence

from course_kernels.grading.checker.runs import Run
from course_kernels.simulator import Report

STRAYING = (
    "From about this size, elements are read more often than before, or less often. Does a loop stride by "
    "the whole grid, however large, and go on to the end?"
)
_SLACK = 0.01  # of a pass: ragged ends and partial results
_CLOSE_ENOUGH = 9 / 8


def loads_stray(rehearsed: Sequence[Report], input_bytes: int, known: Run) -> bool:
    """Whether these launches read their input more often than a right call did, or less often."""
    passes = known.counters.global_load_bytes / sum(x.nbytes for x in known.inputs.values())
    least, most = (sum(report.load_range[end] for report in rehearsed) / input_bytes for end in (0, 1))
    return least > passes + _SLACK or most < int(passes) - _SLACK


def onset(strays: Callable[[int], bool], low: int, high: int, unit: int) -> int:
    """About the lowest size that strays, given that `high` does."""
    while high > _CLOSE_ENOUGH * low + 3 * unit:
        middle = (math.isqrt(low * high) // unit + 1) * unit
        low, high = (low, middle) if strays(middle) else (middle, high)
    return high

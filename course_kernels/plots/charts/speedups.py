"""The table of cumulative speed-ups, which the lessons grow a few rows at a time."""

import inspect
import math
from collections.abc import Sequence
from typing import Any

from course_kernels.display.table import Table
from course_kernels.kernels.ladders import Rung
from course_kernels.measure.contenders import Labelled
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import TORCH, number
from course_kernels.measure.sweeps import sweep
from course_kernels.problems import Problem, find_problem, rung


def speedups(
    problem: str, up_to: str | Sequence[str] | None = None, also: Labelled | None = None, **options: Any
) -> Table:
    """Time a ladder at the leaderboard's size, from its lowest rung to `up_to`, by default the finished one.

    A list of rungs gives only those. `also` adds rows, as {label: function}, and the first line of a
    function's docstring is its idea. `options` go to `ck.sweep`.
    """
    described = find_problem(problem)
    if up_to is None or isinstance(up_to, str):
        up_to = described.rungs[: described.rungs.index(rung(problem, up_to).name) + 1]
    ideas = {name: rung(problem, name).idea for name in up_to}
    ideas |= {label: _idea_of(contender, described) for label, contender in (also or {}).items()}
    results = sweep(described, [*up_to, also or {}, TORCH], described.ranked_size, **options)
    return Table(
        f"{results.subject}, N = {results.main_size:,}: {results.origin}",
        ["", "the idea", "µs", "GB/s", "speed-up of this step", "in all"],
        _lines(results, ideas),
        [*_yardsticks(results), *results.remarks()],
        text_columns=2,
    )


def _idea_of(contender: object, problem: Problem) -> str:
    if isinstance(contender, Rung):
        return contender.idea
    if isinstance(contender, str) and contender in problem.rungs:
        return rung(problem.name, contender).idea
    docstring = inspect.getdoc(contender) if inspect.isfunction(contender) else None
    return docstring.splitlines()[0] if docstring else "-"


def _lines(results: Results, ideas: dict[str, str]) -> list[list[str]]:
    """A kernel with no time is passed over: the next is set against the last that has one."""
    row, lines = results.row(), []
    timed: list[str] = []
    for label, idea in ideas.items():
        gains = [row.speedup(label, over) for over in (timed[-1], timed[0])] if timed else [math.nan] * 2
        lines.append([label, idea, row.cell(label), number(row.bandwidth(label)), *map(_times, gains)])
        if label in row.points:
            timed.append(label)
    return lines


def _times(gain: float) -> str:
    return "-" if math.isnan(gain) else f"{number(gain)}×"


def _yardsticks(results: Results) -> list[str]:
    if TORCH not in results.row().points or not results.peak_bandwidth:
        return []
    torch_time, peak = number(results.microseconds(TORCH)), number(results.peak_bandwidth)
    return [f"For comparison: torch takes {torch_time} µs, and the memory's peak is {peak} GB/s."]

"""A grid as lines: each contender's share of the floor's speed, against the number of columns."""

import math
from collections.abc import Sequence

from course_kernels.measure.store import grids
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import FLOORS, Row
from course_kernels.plots import style
from course_kernels.plots.charts.bandwidth import add_legend, looks_of
from course_kernels.plots.charts.choosing import chosen

_ACROSS = 3


def plot_widths(results: Results, ops: Sequence[str] | None = None) -> style.Picture:
    """A panel for each operation and axis, for the large tensors of the first type. `ops` picks some."""
    if not (isinstance(results, Results) and results.is_grid):
        raise TypeError('plot_widths draws one grid, such as ck.recorded("rows")[0]. For sweeps, use ck.plot')
    large = [row for row in results.rows if not grids.is_small(row.case) and row.case.dim is not None]
    large = chosen(large, "operation", ops, lambda case: case.op)
    dtype, axes_differ = large[0].case.dtype, len({row.case.dim for row in large}) > 1
    panels: dict[str, list[Row]] = {}
    for row in sorted(large, key=lambda row: row.case.shape[-1]):
        if row.case.dtype == dtype:
            axis = f", {grids.AXES[row.case.dim]}" * axes_differ
            panels.setdefault(f"{row.case.op}{axis}", []).append(row)
    looks = looks_of([label for label in results.contenders if label not in FLOORS])
    across, down = min(len(panels), _ACROSS), math.ceil(len(panels) / _ACROSS)

    with style.figure(1.6 + 3.4 * across, 0.5 + 2.8 * down) as figure:
        grid = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
        for axes, (title, rows) in zip(grid, panels.items(), strict=False):
            floor = next(label for label in FLOORS if label in rows[0].points)
            for label, look in looks.items():
                if timed := [row for row in rows if label in row.points]:
                    shares = [100 * row.speedup(label, over=floor) for row in timed]
                    axes.plot([row.case.shape[-1] for row in timed], shares, label=label, **look)
            axes.axhline(100, color=style.GREY, linestyle="-.", linewidth=1.2, label="only moves\nthe bytes")
            axes.set(title=style.literal(title), xscale="log", xlabel="columns", ylim=(0, 110))
            axes.set_ylabel(f'% of the speed of "{floor}"')
            axes.grid(True)
        for axes in grid[len(panels) :]:
            axes.remove()
        figure.suptitle(style.literal(f"{results.subject}, {dtype}: {results.origin}"))
        add_legend(figure, grid[across - 1])
    return style.Picture(figure).show()

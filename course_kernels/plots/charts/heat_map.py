"""The benchmark of `ck.reduce` as heat maps: widths or shapes down, operators across."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from course_kernels.measure.store import grids
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import COMPILED, FLOOR, TORCH, Case
from course_kernels.plots import style
from course_kernels.plots.charts.choosing import chosen

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Against = Literal["torch", "torch.compile", "bandwidth"]
_Cells = dict[tuple[str, str], float]  # by their labels, down and across

_PEERS = {
    "torch": (TORCH, "times as fast as eager torch"),
    "torch.compile": (COMPILED, "times as fast as torch.compile"),
    "bandwidth": (FLOOR, "percent of the attainable bandwidth"),
}
_AXES = {1: "each row (dim=1)", 0: "each column (dim=0)"}
_LABEL_INCHES = 2.2  # the length of the text beside a panel


def plot_reduce(
    results: Results,
    against: Against = "torch",
    *,
    ops: Sequence[str] | None = None,
    widths: Sequence[int] | None = None,
    dim: int | None = None,
) -> style.Picture:
    """Draw what `ck.sweep_reduce` returns: speed-ups over "torch" or "torch.compile", or the "bandwidth".

    ops, widths, dim: the part to draw; by default all.
    """
    if not (isinstance(results, Results) and results.is_grid):
        raise TypeError("plot_reduce draws what ck.sweep_reduce() returns. For other sweeps, use ck.plot")
    if against not in _PEERS:
        raise ValueError(f"against must be one of {', '.join(_PEERS)}, not {against!r}")
    peer, title = _PEERS[against]
    rows = chosen(results.rows, "operator", ops, lambda case: case.op)
    rows = chosen(rows, "width", widths, lambda case: None if case.named else case.shape[-1])
    rows = chosen(rows, "dim", None if dim is None else [dim], lambda case: None if case.named else case.dim)
    ratios = {
        row.case: ratio * (100 if peer == FLOOR else 1)
        for row in rows
        if not grids.is_small(row.case) and not math.isnan(ratio := grids.ratio(row, peer))
    }
    if not ratios:
        raise ValueError(f"These results hold no times for {against}. Try ck.sweep_reduce(recorded=True)")
    panels = [*_by_width(ratios), *_by_name(ratios)]

    # Two panels abreast are no wider than a notebook, which would shrink the digits.
    abreast = min(len(panels), 2)
    lines = [max(len(panel.down) for panel in panels[i : i + 2]) for i in range(0, len(panels), 2)]
    heights = [0.2 * count for count in lines]
    if len(heights) == 1:
        heights[0] = max(heights[0], _LABEL_INCHES)
    width = max(7.0, 1.1 + abreast * 0.5 * max(len(panel.across) for panel in panels))
    with style.figure(width, 0.8 + sum(1.1 + height for height in heights)) as figure:
        # A subfigure for each pair, so that long labels narrow no other panel.
        pairs = figure.subfigures(len(heights), height_ratios=[1.1 + h for h in heights], squeeze=False)[:, 0]
        for i, panel in enumerate(panels):
            _draw(pairs[i // 2].add_subplot(1, abreast, i % 2 + 1), panel, is_ratio=against != "bandwidth")
        starred = "; * never timed while tuning" * any(case.held_out for case in ratios)
        figure.suptitle(
            f"ck.reduce: {title}\n{style.literal(results.origin)}{starred}",
            x=0.01,
            ha="left",
            fontsize="medium",
        )
    return style.Picture(figure).show()


class _Panel(NamedTuple):
    title: str
    down: list[str]
    across: list[str]
    values: _Cells
    axis_label: str = ""


def _by_width(ratios: dict[Case, float]) -> list[_Panel]:
    """The whole tensor stands below the rows: it is one very wide row."""
    cases = [case for case in ratios if not case.named]
    labels = {
        case: "whole" if case.dim is None else _width_label(case.shape[1]) + "*" * case.held_out
        for case in sorted(cases, key=lambda case: case.shape[1])
    }
    widths, ops = list(dict.fromkeys(labels.values())), list(dict.fromkeys(str(case.op) for case in cases))
    found: dict[tuple[str, int], _Cells] = defaultdict(dict)
    for case in cases:
        found[str(case.dtype), int(case.dim != 0)][labels[case], str(case.op)] = ratios[case]
    return [
        _Panel(f"{dtype}, {_AXES[dim]}", widths, ops, found[dtype, dim], "columns, of 2²⁶ elements in all")
        for dtype, dim in sorted(found, reverse=True)
    ]


def _by_name(ratios: dict[Case, float]) -> list[_Panel]:
    found: dict[str, _Cells] = defaultdict(dict)
    for case, ratio in ratios.items():
        if case.named:
            name = style.literal(case.named.name) + "*" * case.held_out
            found[case.named.family][name, f"{case.op}, {case.dtype}"] = ratio
    panels = []
    for family, values in found.items():
        down, across = (list(dict.fromkeys(labels)) for labels in zip(*values, strict=True))
        if len(across) > len(down):
            down, across, values = across, down, {(x, y): value for (y, x), value in values.items()}
        panels.append(_Panel(family, down, across, values))
    return panels


def _width_label(width: int) -> str:
    return f"$2^{{{width.bit_length() - 1}}}$" if width >= 2**16 and width.bit_count() == 1 else str(width)


def _draw(axes: Axes, panel: _Panel, is_ratio: bool) -> None:
    """White is a draw with torch, or 75% of the bandwidth. Blue is better, and red is worse."""
    from matplotlib.colors import LinearSegmentedColormap

    values = np.array([[panel.values.get((y, x), np.nan) for x in panel.across] for y in panel.down])
    colours = LinearSegmentedColormap.from_list("", [style.VERMILION, "white", style.BLUE])
    shades = np.where(values < 1, 2, 0.25) * np.log2(values) if is_ratio else (values - 75) / 35
    axes.imshow(shades, cmap=colours.with_extremes(bad=style.FAINT), vmin=-1, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            text = f"{value:.{0 if value >= 9.95 else 1 if value >= 1.095 else 2}f}"
            colour = "white" if abs(shades[row, column]) > 0.75 else style.INK
            axes.text(column, row, text, ha="center", va="center", fontsize=10, color=colour)
    axes.set_title(panel.title, fontsize="medium")
    axes.set_xticks(range(len(panel.across)), panel.across, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(panel.down)), panel.down)
    axes.set_ylabel(panel.axis_label)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)

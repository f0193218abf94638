"""How values flow, step by step, through a tree in shared memory or through shuffles."""

from typing import Literal

from course_kernels.plots import selection, style
from course_kernels.plots.canvas import (
    ACTIVE,
    FAULTY,
    IDLE,
    LEFT,
    MARGIN,
    PALE,
    SPAN,
    Canvas,
    sheet,
    text_width,
)
from course_kernels.plots.selection import Line
from course_kernels.plots.shared_flow import shared_flow
from course_kernels.plots.shuffle_flow import shuffle_flow
from course_kernels.plots.steps import Flow
from course_kernels.simulator import Report

_MAX_LABELLED_COLUMNS = 72
_FAINT_ARROW = "#d3d3d3"


def draw_flow(
    report: Report,
    line: Line = None,
    warp: int = 0,
    *,
    block: int = 0,
    through: Literal["shared", "shuffles"] | None = None,
    array: str | None = None,
    part: int = 0,
) -> style.Picture:
    """Draw the values after each step of a reduction or scan, with arrows to show where they came from.

    It follows a block's shared memory (`array`) or one warp's shuffles, whichever has more steps, unless
    `through` or `line` decides. Where a warp shuffles again after a barrier or a store, `part=1` draws that.
    Values are written in for up to 64 cells.
    """
    selection.check(report, block, warp)
    if through not in (None, "shared", "shuffles"):
        raise ValueError(f'through must be "shared" or "shuffles", not {through!r}')
    if through is None and (array is not None or part):
        through = "shuffles" if part else "shared"
    if through is None and line is not None:
        events = [event for event in report.events if event.kind == "shuffle" or event.space == "shared"]
        if events:
            line = selection.find_line(
                report, line, (event.line for event in events), "shuffle or shared access"
            )
            is_shuffle = any(event.line == line and event.kind == "shuffle" for event in events)
            through = "shuffles" if is_shuffle else "shared"
    flows = {
        "shared": shared_flow(report, line, block, array) if through != "shuffles" else None,
        "shuffles": shuffle_flow(report, line, block, warp, part) if through != "shared" else None,
    }
    found = {name: flow for name, flow in flows.items() if flow}
    if not found:
        reasons = {
            "shared": f"no value moves from one cell of shared memory to another in block {block}",
            "shuffles": f"warp {warp} does not shuffle",
        }
        raise ValueError(
            f"There is nothing to draw: {reasons[through] if through else ', and '.join(reasons.values())}"
        )
    flow = found.pop(max(found, key=lambda name: len(found[name].rows)))
    with sheet(report, flow.title, flow.where, flow.line) as canvas:
        _draw(canvas, flow)
        for note in [*flow.notes, *(f'through="{name}" draws the rest of the way.' for name in found)]:
            canvas.note(note)
    return canvas.show()


def _strong_cells(flow: Flow) -> list[set[int]]:
    if flow.focus is None:
        return [row.written for row in flow.rows]
    cells = [{flow.focus}]
    for row in reversed(flow.rows[1:]):
        cells.insert(0, {source for source, target in row.arrows if target in cells[0]})
    return cells


def _draw(canvas: Canvas, flow: Flow) -> None:
    columns = len(flow.columns)
    width, has_values = min(0.62, SPAN / columns), columns <= _MAX_LABELLED_COLUMNS
    texts = {text for row in flow.rows for text in row.texts.values()}
    longest = max(text_width(text, 7) for text in texts)
    height = 0.1 + 0.13 * (1 + max(text.count("\n") for text in texts))
    if has_values and longest * 6 / 7 > width - 0.03:
        height = max(height, min(longest + 0.06, 0.5))
    gap = 0.5 if len(flow.rows) <= 7 else 0.38

    def centre(column: int) -> float:
        return LEFT + (column + 0.5) * width

    every = 1 if columns <= 32 else 4 if has_values else 2 ** (columns // 16 - 1).bit_length()
    canvas.label(
        canvas.y + 0.03, flow.axis.replace("\n", " ") if len(flow.axis) < 14 else "index", color=style.GREY
    )
    canvas.ticks(
        canvas.y + 0.03, [(centre(column), flow.columns[column]) for column in range(0, columns, every)]
    )
    y, strong = canvas.y + 0.13, _strong_cells(flow)
    for number, row in enumerate(flow.rows):
        if number:
            above, y = y + height, y + height + (gap if row.arrows else 0.14)
            if row.divider:
                colour = FAULTY.fill if row.divider == "no barrier" else style.GREY
                canvas.text(
                    MARGIN - 0.04, (above + y) / 2, row.divider, 7, ha="left", color=colour, style="italic"
                )
            for source, target in sorted(row.arrows, key=lambda arrow: (arrow[1] in strong[number], arrow)):
                start, end = (centre(source), above), (centre(target), y)
                if target not in strong[number]:
                    if source != target:
                        canvas.line([start, end], _FAINT_ARROW, 0.6)
                elif has_values:
                    canvas.arrow(start, end, style.INK if source != target else style.GREY, 0.7)
                else:
                    canvas.line([start, end], style.GREY, 0.3)
        canvas.label(y + height / 2, row.label)
        for column, text in row.texts.items():
            look = IDLE if column not in strong[number] else ACTIVE if row.arrows else PALE
            is_read = (
                any(
                    source == column
                    for later in flow.rows[number + 1 : number + 2]
                    for source, _ in later.arrows
                )
                if text == "?"
                else False
            )
            canvas.box(
                LEFT + column * width, y, width, height, FAULTY if is_read else look, text * has_values
            )
    canvas.y = y + height + 0.1
    legend = {"input": PALE, flow.legend[0]: ACTIVE, flow.legend[1]: IDLE}
    legend |= {"?: never given a value": FAULTY} if "?" in texts else {}
    canvas.legend({text: look for text, look in legend.items() if text})
    if not has_values:
        canvas.note("With 64 cells or fewer, each shows its value.")

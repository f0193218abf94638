"""Which lane touched which bytes of global memory, and which lanes queue for one counter."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from course_kernels.plots import selection, style
from course_kernels.plots.canvas import (
    ACTIVE,
    EMPTY,
    FAULTY,
    IDLE,
    LEFT,
    PLAIN,
    SPAN,
    WAITING,
    WARP,
    WASTED,
    Canvas,
    sheet,
)
from course_kernels.plots.selection import VERBS, Line, Request
from course_kernels.plots.values import number_text, readable
from course_kernels.simulator import Report
from course_kernels.simulator.listing import count

SECTOR = 32
_LANE_WIDTH = SPAN / WARP
_GAP_SLOTS, _MAX_SHARED_SLOTS = 0.5, 34
_TALL_QUEUE = 12


def draw_accesses(
    report: Report,
    line: Line = None,
    warp: int | None = None,
    *,
    block: int | None = None,
    array: str | None = None,
    requests: int = 3,
) -> style.Picture:
    """Draw one warp's requests on one line: lanes above, the 32-byte sectors that they touch below.

    Atomics, in global or shared memory, are drawn as queues at their counters. By default the picture shows
    a bad access if there is one, else the most contended atomic, else the most wasteful line. `line` is a
    number or a piece of the line's text; `requests` is the most to stack.
    """
    selection.check(report, block, warp)
    found = selection.requests_in(report, "global")
    found += [request for request in selection.requests_in(report, "shared") if _is_atomic(request)]
    found = selection.narrow(report, found, "global access or atomic", _interest, line, array, block, warp)
    worst = max(found, key=_badness)
    if any(map(_is_atomic, found)) and not worst.faults:
        found = list(filter(_is_atomic, found))
        worst = max(found, key=_badness)
    as_queues = _is_atomic(worst) and not worst.faults
    if as_queues and _longest_queue(worst) > _TALL_QUEUE and requests == 3:
        requests = 1
    shown = selection.first_and_worst(found, requests, _badness)
    describe = _describe_queues if as_queues else _describe_sectors
    title = describe(worst)
    if not worst.faults and any(describe(request) != title for request in shown):
        title = f"At worst, {title}"
    with sheet(report, title, f"block {worst.event.block}, warp {worst.warp}", worst.event.line) as canvas:
        for request, strip in zip(shown, _strips(shown), strict=True):
            number = next(number for number, item in enumerate(found, 1) if item is request)
            event = request.event
            size = "" if as_queues else f", {count(event.width, 'byte')} a lane"
            caption = f"Request {number} {VERBS[event.kind]} {event.array}{size}"
            canvas.paragraph(caption + (f". {describe(request)}" if len(shown) > 1 else ""), x=LEFT)
            if as_queues:
                _draw_queues(canvas, request, report)
            else:
                _draw_sectors(canvas, request, strip)
        if as_queues:
            canvas.legend({"lane served first": ACTIVE, "lane that waits its turn": WAITING})
        else:
            legend = {
                "bytes asked for": ACTIVE,
                "bytes moved for nothing": WASTED,
                "sector left alone": EMPTY,
            }
            canvas.legend(legend | ({"bad access": FAULTY} if worst.faults else {}))
            canvas.note("Memory moves in whole sectors of 32 bytes, each drawn as one outlined box.")
        if len(shown) < len(found):
            canvas.note(f"This warp makes {selection.of_total(report, len(found), 'request')} on this line.")
    return canvas.show()


def _is_atomic(request: Request) -> bool:
    return request.event.kind == "atomic"


def _sectors(addresses: dict[int, int], width: int) -> set[int]:
    return {(address + end) // SECTOR for address in addresses.values() for end in (0, width - 1)}


def _used_share(request: Request) -> float:
    width = request.event.width
    moved = SECTOR * len(_sectors(request.addresses, width))
    return len(set(request.addresses.values())) * width / moved if moved else 1.0


def _longest_queue(request: Request) -> int:
    return max(Counter(request.addresses.values()).values(), default=0)


def _badness(request: Request) -> tuple[float, ...]:
    if _is_atomic(request):
        return bool(request.faults), _longest_queue(request) - 1, 0
    sectors = len(_sectors(request.addresses, request.event.width))
    return bool(request.faults), 0, int(sectors * (1 - _used_share(request)) + 0.25) * (sectors > 1)


def _interest(requests: list[Request]) -> tuple[float, ...]:
    """Flags, not amounts: of warps that do much the same, the first should win."""
    faulty, waiting, wasted = max(map(_badness, requests))
    counts_data = any(_is_atomic(request) and len(request.addresses) > 1 for request in requests)
    is_read_too = any(request.event.kind == "load" for request in requests)
    is_busy = any(len(request.addresses) > 1 for request in requests)
    is_shared = any(request.event.space == "shared" for request in requests)
    return faulty, waiting > 0, is_shared, counts_data, int(wasted).bit_length(), is_busy, is_read_too


def _describe_sectors(request: Request) -> str:
    event = request.event
    if request.faults:
        first = min(request.faults.values())
        lanes = f"Lane{'s' * (len(request.faults) > 1)} {selection.ranges(request.faults)}"
        if _is_inside(request, first):
            return f"{lanes}: misaligned, since a {event.width}-byte access must start at a multiple of {event.width}"
        return f"{lanes}: out of bounds, since {event.array} has {count(event.length, 'element')}"
    sectors = count(len(_sectors(request.addresses, event.width)), "sector")
    moved = "fetched" if event.kind == "load" else "moved"
    return f"{count(len(request.addresses), 'lane')}, {sectors}: {_used_share(request):.0%} of the bytes {moved} are used"


def _is_inside(request: Request, address: int) -> bool:
    return (
        request.index(address) >= 0
        and request.index(address + request.event.width - 1) < request.event.length
    )


def _describe_queues(request: Request) -> str:
    lanes, counters = len(request.addresses), len(set(request.addresses.values()))
    verdict = (
        "no lane waits" if lanes == counters else f"the longest queue is {_longest_queue(request)} lanes"
    )
    return f"{count(lanes, 'atomic')} on {count(counters, 'counter')}: {verdict}"


@dataclass
class Strip:
    """A stretch of memory with its long untouched parts cut out. Positions are in sectors."""

    slots: dict[int, float]
    cuts: list[float]
    length: float
    scale: float = 0.0  # inches for a sector

    def x(self, position: float) -> float:
        return LEFT + (SPAN - self.length * self.scale) / 2 + position * self.scale

    def x_of(self, address: float) -> float:
        return self.x(self.slots[int(address // SECTOR)] + address % SECTOR / SECTOR)


def _strip(requests: list[Request]) -> Strip:
    touched: set[int] = set()
    for request in requests:
        touched |= _sectors(request.addresses | request.faults, request.event.width)
    strip, ordered = Strip({}, [], 0), sorted(touched)
    for previous, sector in zip([ordered[0] - 1, *ordered], ordered, strict=False):
        if sector - previous > 2:
            strip.cuts.append(strip.length + _GAP_SLOTS / 2)
            strip.length += _GAP_SLOTS
            previous = sector - 1
        for drawn in range(previous + 1, sector + 1):
            strip.slots[drawn] = strip.length
            strip.length += 1
    return strip


def _strips(requests: list[Request]) -> list[Strip]:
    """Requests to one array share a strip where it fits, so that a walk through the array shows."""
    strips = []
    for request in requests:
        common = _strip([other for other in requests if other.event.array == request.event.array])
        strips.append(common if common.length <= _MAX_SHARED_SLOTS else _strip([request]))
    for strip in strips:
        strip.scale = SPAN / max(4, *(other.length for other in strips))
    return strips


def _draw_sectors(canvas: Canvas, request: Request, strip: Strip) -> None:
    event, top = request.event, canvas.y + 0.03
    memory, height = top + 0.68, 0.24
    canvas.label(top + 0.1, "lane")
    canvas.label(memory + height / 2, "sectors")
    canvas.label(memory + height + 0.11, f"index in {event.array}", color=style.GREY)
    moved = _sectors(request.addresses, event.width)
    for sector, slot in strip.slots.items():
        left, right = strip.x(slot), strip.x(slot + 1)
        canvas.box(left, memory, strip.scale, height, WASTED if sector in moved else EMPTY)
        if sector in moved:
            low, high = memory - 0.015, memory + height + 0.015
            canvas.line([(left, low), (right, low), (right, high), (left, high), (left, low)], style.INK, 1.0)
    for cut in strip.cuts:
        canvas.text(strip.x(cut), memory + height / 2, "…", min(9, strip.scale * 32), color=style.GREY)
    width = event.width / SECTOR * strip.scale
    everyone = request.addresses | request.faults
    for lane in range(WARP):
        look = FAULTY if lane in request.faults else ACTIVE if lane in everyone else IDLE
        canvas.box(LEFT + lane * _LANE_WIDTH, top, _LANE_WIDTH, 0.2, look, str(lane))
        if lane in everyone:
            x = strip.x_of(everyone[lane])
            canvas.box(x, memory, width, height, look)
            canvas.line([(LEFT + (lane + 0.5) * _LANE_WIDTH, top + 0.2), (x + width / 2, memory)], look.fill)
    starts = sorted({*everyone.values()})
    labels = [(strip.x_of(address) + min(width / 2, 0.1), str(request.index(address))) for address in starts]
    canvas.ticks(memory + height + 0.11, labels)
    canvas.y = memory + height + 0.3


def _draw_queues(canvas: Canvas, request: Request, report: Report) -> None:
    queues: dict[int, list[int]] = {}
    for lane, address in sorted(request.addresses.items(), key=lambda item: item[::-1]):
        queues.setdefault(address, []).append(lane)
    depth = _longest_queue(request)
    height = 0.19 if depth <= _TALL_QUEUE else 0.125
    width, floor = min(0.6, SPAN / len(queues)), canvas.y + 0.05 + depth * height
    adds = "add" in request.event.opcode.split(".") and "f16" not in request.event.opcode
    canvas.label(floor - height / 2, "lanes")
    canvas.label(floor + 0.16, f"index in\n{request.event.array}")
    if adds:
        canvas.label(floor + 0.42, "grows by", color=style.GREY)
    for column, (address, lanes) in enumerate(queues.items()):
        x = LEFT + column * width
        for turn, lane in enumerate(lanes):
            look = WAITING if turn else ACTIVE
            canvas.box(x + width * 0.08, floor - (turn + 1) * height, width * 0.84, height, look, str(lane))
        canvas.box(x, floor + 0.04, width, 0.24, EMPTY, str(request.index(address)))
        if adds:
            total = readable(np.array([request.values[lane] for lane in lanes]), report).sum()
            canvas.box(x, floor + 0.3, width, 0.24, PLAIN, number_text(float(total)))
    canvas.y = floor + (0.64 if adds else 0.4)

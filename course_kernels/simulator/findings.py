"""Collects the findings of a launch: one for each kind and line."""

from math import prod
from typing import SupportsInt

from .lanes import WARP
from .memory import round_up
from .messages import Names
from .report import Dim3, Finding, Kind, Thread


class Stopped(Exception):
    """A finding makes it pointless to go on with the launch."""


def unravel(index: int, extent: Dim3) -> Dim3:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


class Findings:
    def __init__(self, grid: Dim3, block: Dim3) -> None:
        self.names = Names(grid, block)
        self.found: dict[tuple[Kind, int], Finding] = {}

    def has(self, kind: Kind, line: int) -> bool:
        return (kind, line) in self.found

    def add(self, finding: Finding) -> None:
        # Two lines that wait for each other, or race, are one fault from whichever side it is seen.
        mirror = self.found.get((finding.kind, finding.other_line or 0))
        if not (mirror and mirror.other_line == finding.line):
            self.found.setdefault((finding.kind, finding.line), finding)

    def thread(self, number: SupportsInt) -> Thread:
        block, thread = divmod(int(number), round_up(prod(self.names.block), WARP))
        return Thread(unravel(block, self.names.grid), unravel(thread, self.names.block))

"""Counts what the rehearsed blocks load, from which follows how much the whole grid can."""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

import numpy as np

from course_kernels.simulator.machine.access import Access
from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.machine.wave import Wave
from course_kernels.simulator.ptx.parser import Instruction

_KEPT_ADDRESSES = 8192


class Loads(Observer):
    def __init__(self, wave: Wave) -> None:
        self._blocks = wave.blocks
        self.by_lane = np.zeros(wave.size, np.int64)  # bytes, from global memory
        self.is_known, self.has_skipped = True, False
        self._addresses: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # by width
        self._room = _KEPT_ADDRESSES
        self.executed: set[Instruction] = set()

    def on_request(self, accesses: list[Access]) -> None:
        for access in accesses:
            if access.site.kind == "load" and access.region.space == "global":
                self.by_lane[access.group.lanes] += access.site.width
                self.executed.add(access.site.instruction)
                if self._room > 0:
                    self._room -= access.group.size
                    self._addresses[access.site.width].append(access.addresses)

    def skip(self, lanes: np.ndarray, trips: int, each: np.ndarray | None) -> None:
        """Count trips that are not run. `each` is what the last few loaded, if that was the same in all."""
        self.has_skipped = True
        if each is None or not each.any():
            self.is_known = False
        else:
            self.by_lane[lanes] += trips * each

    @property
    def by_block(self) -> list[int]:
        return self.by_lane.reshape(self._blocks, -1).sum(1).tolist()

    @property
    def repeated(self) -> int:
        """Bytes that were loaded again. It is the least, since only the first loads are kept."""
        by_width = {width: np.concatenate(parts) for width, parts in self._addresses.items()}
        return sum(width * (len(found) - len(np.unique(found))) for width, found in by_width.items())


def capacity(launch: Launch, waves: Sequence[Loads]) -> int | None:
    """The most bytes that the whole grid can load, going by its rehearsed blocks."""
    if not all(wave.is_known for wave in waves):
        return None
    blocks = prod(launch.grid)
    loads = {
        item for item in launch.kernel.routine.flow.instructions if item.name == "ld" and item.has("global")
    }
    if len(launch.blocks) < blocks and loads.difference(*(wave.executed for wave in waves)):
        blocks += 1  # a block that was left out may take a ragged end, as the last to finish does
    return blocks * max(max(wave.by_block) for wave in waves) - sum(wave.repeated for wave in waves)

"""Logs what the first blocks of a launch do, for pictures."""

from typing import Any

import numpy as np

from .access import Access
from .lanes import Group, Value
from .memory import HOST_ALIGNMENT
from .ptx import Instruction
from .report import Event, EventKind

RECORDED_BLOCKS = 4
MAX_EVENTS_PER_BLOCK = 1000


class Recorder:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self.is_truncated = False
        self._counts = [0] * RECORDED_BLOCKS

    def has_room(self, group: Group) -> bool:
        first, last = (int(group.threads[end]) // group.wave.layout.padded for end in (0, -1))
        counts = self._counts[first : last + 1]
        self.is_truncated |= MAX_EVENTS_PER_BLOCK in counts
        return any(count < MAX_EVENTS_PER_BLOCK for count in counts)

    def _rows(self, group: Group) -> list[tuple[int, slice]]:
        """The group's lanes in each block whose log has room."""
        edges = np.searchsorted(group.threads, np.arange(RECORDED_BLOCKS + 1) * group.wave.layout.padded)
        rows = []
        for block in range(RECORDED_BLOCKS):
            if edges[block] == edges[block + 1]:
                continue
            if self._counts[block] == MAX_EVENTS_PER_BLOCK:
                self.is_truncated = True
            else:
                self._counts[block] += 1
                rows.append((block, slice(edges[block], edges[block + 1])))
        return rows

    def log(
        self, kind: EventKind, instruction: Instruction, group: Group, fixed: Any = None, **columns: Value
    ) -> None:
        for block, rows in self._rows(group):
            threads = group.threads[rows] - block * group.wave.layout.padded
            own = {
                name: group.spread(column)[rows].copy()
                for name, column in columns.items()
                if column is not None
            }
            if "sources" in own:
                own["sources"] += threads & ~31
            line = instruction.line or group.frame.line
            self.events.append(Event(kind, line, instruction.opcode, block, threads, **own, **(fixed or {})))

    def log_access(self, access: Access, values: np.ndarray, results: np.ndarray | None = None) -> None:
        if not self.has_room(access.group):
            return
        site, array = access.site, access.region.array_at(int(access.addresses[0]))

        def typed(cells: np.ndarray) -> np.ndarray:
            elements = np.ascontiguousarray(cells).view(site.dtype)
            return elements if site.count == 1 else elements.reshape(-1, site.count)

        offsets = access.addresses - array.start
        self.log(
            site.kind,
            site.instruction,
            access.group,
            {
                "space": access.region.space,
                "array": array.name,
                "itemsize": array.itemsize or site.dtype.itemsize,
                "width": site.width,
            },
            values=typed(values),
            results=None if results is None else typed(results),
            offsets=offsets,
            addresses=offsets + array.start % HOST_ALIGNMENT,
        )

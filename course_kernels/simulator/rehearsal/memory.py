"""A private copy of tensors of any size, of which only the pages that are touched are ever read."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from course_kernels.simulator.checks.check import Stopped
from course_kernels.simulator.machine.memory import Region
from course_kernels.simulator.ptx.addresses import round_up

PAGE = 1024
_READ_WHOLE = 2**20
_POOL_BYTES = 2**23
_MAX_READS = 1000  # from a GPU, each takes some 20 µs


@dataclass(frozen=True)
class Storage:
    """The memory behind one or more tensors."""

    address: int
    size: int
    read: Callable[[int, int], np.ndarray] = field(compare=False)  # the bytes from one offset up to another


@dataclass(frozen=True)
class View:
    """A tensor. All sizes are in bytes."""

    name: str
    storage: Storage
    offset: int
    size: int
    itemsize: int


class Pages:
    """Holds the touched pages of a storage side by side in `data`. Raises `Stopped` when they are too many.

    The first page starts `lead` bytes before the storage, so that aligned addresses get aligned positions.
    """

    def __init__(self, storage: Storage) -> None:
        self.storage, self.lead = storage, storage.address % PAGE
        size = round_up(self.lead + storage.size, PAGE)
        self.data = np.zeros(min(size, _POOL_BYTES), np.uint8)
        self._is_whole, self._reads = size <= _READ_WHOLE, 0
        self._slots: dict[int, int] = {}
        if self._is_whole and storage.size:
            self._fetch(np.arange(size // PAGE))

    def locate(self, offsets: np.ndarray) -> np.ndarray:
        """Where these bytes of the storage are in `data`."""
        offsets = offsets + self.lead
        if self._is_whole:
            return offsets
        pages, which = np.unique(offsets // PAGE, return_inverse=True)
        numbers = pages.tolist()
        if missing := [page for page in numbers if page not in self._slots]:
            self._fetch(np.array(missing))
        slots = np.array([self._slots[page] for page in numbers], np.int64)
        return offsets + ((slots - pages) * PAGE)[which]

    def copy_to(self, target: np.ndarray) -> None:
        """Writes the touched pages into an array of the storage's size."""
        for page, slot in self._slots.items():
            first = page * PAGE - self.lead
            start, stop, shift = max(first, 0), min(first + PAGE, len(target)), slot * PAGE - first
            target[start:stop] = self.data[start + shift : stop + shift]

    def _fetch(self, pages: np.ndarray) -> None:
        runs = np.split(pages, np.flatnonzero(np.diff(pages) > 1) + 1)
        self._reads += len(runs)
        if self._reads > _MAX_READS or (len(self._slots) + len(pages)) * PAGE > len(self.data):
            raise Stopped
        for run in runs:
            slot, first = len(self._slots), int(run[0]) * PAGE - self.lead
            start, stop = max(first, 0), min(first + len(run) * PAGE, self.storage.size)
            shift = slot * PAGE - first
            self.data[start + shift : stop + shift] = self.storage.read(start, stop)
            self._slots.update(zip(run.tolist(), range(slot, slot + len(run)), strict=True))


@dataclass(eq=False, kw_only=True)
class PagedRegion(Region):
    """Positions count in the pool of pages, so the checks' tables are small as well."""

    pages: Pages

    def __post_init__(self) -> None:
        super().__post_init__()
        self.lead, self.is_paged = 0, True

    def positions(self, addresses: np.ndarray) -> np.ndarray:
        return self.pages.locate(addresses - self.base)

"""A launch of which only chosen blocks run, on private copies of its memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from course_kernels.simulator.findings import Dim3
from course_kernels.simulator.machine.instructions.calls import MAX_PRINTED_CALLS
from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.memory import Array, Region
from course_kernels.simulator.ptx.addresses import FIRST_BUFFER_WINDOW, WINDOW_BITS, Space, window_base
from course_kernels.simulator.ptx.linker import Kernel
from course_kernels.simulator.rehearsal.memory import PAGE, PagedRegion, Pages, Storage, View


@dataclass(frozen=True)
class Call:
    """What is to be rehearsed."""

    name: str
    grid: Dim3
    block: Dim3
    shared_bytes: int
    args: Sequence[View | bytes]
    variables: Mapping[str, Storage]  # by mangled name; the others hold what the simulator has for them
    cluster: Dim3 | None = None


class PartialLaunch(Launch):
    """A region is a whole storage, and its arrays are the tensors in it."""

    def __init__(self, kernel: Kernel, call: Call, blocks: Sequence[int]) -> None:
        views = [item for item in call.args if isinstance(item, View)]
        bases = {
            storage: window_base(window) + storage.address % PAGE
            for window, storage in enumerate(
                dict.fromkeys(view.storage for view in views), FIRST_BUFFER_WINDOW
            )
        }
        values = [
            (bases[item.storage] + item.offset).to_bytes(8, "little") if isinstance(item, View) else item
            for item in call.args
        ]
        super().__init__(kernel, call.name, call.grid, call.block, call.shared_bytes, values, call.cluster)
        self.blocks = self.whole_clusters(blocks)
        self.printed = [""] * (MAX_PRINTED_CALLS + 1)  # full, so that printf costs nothing
        self.pages: dict[int, Pages] = {}  # by the storage's address
        for storage, base in bases.items():
            arrays = [
                Array(v.name, base + v.offset, v.size, v.itemsize) for v in views if v.storage == storage
            ]
            self._regions[base >> WINDOW_BITS] = self.private_copy("global", base, storage, arrays)
        self._variables = {
            self.linker.variable(name).base: storage
            for name, storage in call.variables.items()
            if name in self.linker.module.variables
        }

    def region(self, window: int) -> Region | None:
        if window not in self._regions and (variable := self.linker.variables.get(window)):
            base, data = variable.base, variable.data
            read = (
                given.read if (given := self._variables.get(base)) else lambda start, stop: data[start:stop]
            )
            arrays = [Array(variable.name, base, len(data), 0)]
            storage = Storage(base, len(data), read)
            self._regions[window] = self.private_copy(variable.space, base, storage, arrays)
        return self._regions.get(window)

    def private_copy(self, space: Space, base: int, storage: Storage, arrays: list[Array]) -> Region:
        pages = self.pages[storage.address] = Pages(storage)
        return PagedRegion(space, base, storage.size, pages.data, arrays, pages=pages)

"""One launch of a kernel: its shape, its arguments, and what all of its waves share."""

from collections.abc import Sequence
from functools import cached_property
from math import prod
from typing import SupportsInt

import numpy as np

from course_kernels.simulator.device import H100, SIMULATOR, setting
from course_kernels.simulator.findings import Dim3, Thread, rank
from course_kernels.simulator.machine.memory import Buffer, Region, map_buffers, single_array
from course_kernels.simulator.ptx.addresses import (
    GRID_BARRIER_WINDOW,
    PARAMETER_WINDOW,
    round_up,
    window_base,
)
from course_kernels.simulator.ptx.linker import Kernel
from course_kernels.simulator.ptx.types import Value

WARP = 32


class Launch:
    def __init__(
        self,
        kernel: Kernel,
        name: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        args: Sequence[Buffer | bytes],
        cluster: Dim3 | None = None,
    ) -> None:
        self.kernel, self.linker, self.name = kernel, kernel.routine.linker, name
        self.grid, self.block, self.shared_bytes = grid, block, shared_bytes
        self.gpu, self.is_reversed, self.rounding, self.lost_tries, self.is_bare = setting()
        self.given_cluster, self.cluster = cluster, cluster or kernel.cluster or (1, 1, 1)
        self.cluster_blocks = prod(self.cluster)
        self.total_shared_bytes = kernel.static_shared_bytes + shared_bytes
        self.padded = round_up(prod(block), WARP)  # the lanes of a block
        self.tensors, addresses = map_buffers([item for item in args if isinstance(item, Buffer)])
        parameters = self._pack(
            [addresses[item].to_bytes(8, "little") if isinstance(item, Buffer) else item for item in args]
        )
        arguments = single_array("const", "argument", window_base(PARAMETER_WINDOW), parameters)
        self.grid_barrier = single_array(
            "global", "grid.sync", window_base(GRID_BARRIER_WINDOW), np.zeros(8, np.uint8)
        )
        self._regions = self.tensors | {PARAMETER_WINDOW: arguments, GRID_BARRIER_WINDOW: self.grid_barrier}
        self.printed: list[str] = []
        self.requests = 0  # memory instructions and collectives so far
        self.resident_waves = 1
        self.longest_thread = 0

    @property
    def resident_blocks(self) -> int:
        gpu = H100 if self.gpu is SIMULATOR else self.gpu  # four SMs would hang on grids that no GPU does
        return gpu.resident_blocks(self.padded, self.total_shared_bytes)

    @cached_property
    def blocks(self) -> Sequence[int]:
        """Those that run. Waves and threads count along them."""
        return self.whole_clusters(range(prod(self.grid)))

    def whole_clusters(self, blocks: Sequence[int]) -> Sequence[int]:
        """The clusters of these blocks: one after another, each in the order of its ranks."""
        if self.cluster_blocks == 1:
            return blocks
        strides, sizes = np.cumprod((1, *self.grid[:2])), np.array(self.cluster)[:, None]
        corners = strides @ (np.array(unravel(np.array(blocks), self.grid)) // sizes * sizes)
        members = strides @ np.array(unravel(np.arange(self.cluster_blocks), self.cluster))
        return (np.unique(corners)[:, None] + members).ravel().tolist()

    def region(self, window: int) -> Region | None:
        if window not in self._regions and (variable := self.linker.variables.get(window)):
            self._regions[window] = single_array(variable.space, variable.name, variable.base, variable.data)
        return self._regions.get(window)

    def thread(self, number: SupportsInt) -> Thread:
        """Threads are numbered through the launch, in blocks that are padded to whole warps."""
        block, thread = divmod(int(number), self.padded)
        return Thread(unravel(self.blocks[block], self.grid), unravel(thread, self.block))

    def thread_name(self, number: SupportsInt) -> str:
        """As in "thread (3, 1) of block 7"."""
        return f"thread {_index_text(self.thread(number).thread, self.block)} of {self.block_name(number)}"

    def block_name(self, thread: SupportsInt) -> str:
        return f"block {_index_text(self.thread(thread).block, self.grid)}"

    def _pack(self, values: list[bytes]) -> np.ndarray:
        routine, name = self.kernel.routine, self.name
        parameters = routine.function.parameters
        if len(values) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, but got {len(values)}.")
        packed = np.zeros(routine.parameter_size, np.uint8)
        for number, (parameter, value) in enumerate(zip(parameters, values, strict=True), 1):
            if len(value) != parameter.size:
                raise TypeError(
                    f"Argument {number} of {name} takes {parameter.size} bytes, not {len(value)}."
                )
            start = routine.parameter_offsets[parameter.name]
            packed[start : start + len(value)] = np.frombuffer(value, np.uint8)
        return packed


def unravel(index: Value, extent: Dim3) -> Dim3:
    return index % extent[0], index // extent[0] % extent[1], index // (extent[0] * extent[1])


def _index_text(index: Dim3, extent: Dim3) -> str:
    return str(index[0] if rank(extent) == 1 else index[: rank(extent)])

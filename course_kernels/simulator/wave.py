"""A wave is a run of consecutive blocks that the simulator executes as one long vector of lanes."""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from . import memory
from .findings import unravel
from .lanes import LANE_BITS, WARP, Group, Value
from .memory import Region
from .ordering import Ordering
from .ptx import Instruction
from .report import Dim3
from .undefined import Undefined

if TYPE_CHECKING:
    from .launch import Launch

_RESERVED_SHARED_BYTES = 1024


class Layout:
    """Where each lane of a wave sits. Blocks are padded to whole warps with lanes that never run."""

    def __init__(self, shape: Dim3, blocks: int) -> None:
        self.shape, self.blocks = shape, blocks
        self.padded = memory.round_up(prod(shape), WARP)
        self.lanes = np.arange(blocks * self.padded)
        self.block: np.ndarray = self.lanes // self.padded
        self.thread: np.ndarray = self.lanes % self.padded
        self.exists = self.thread < prod(shape)
        self.real_lanes = self.lanes[self.exists]

    @cached_property
    def thread_index(self) -> tuple[Value, ...]:
        return _coordinates(self.thread, self.shape)


layout_of = lru_cache(maxsize=8)(Layout)


def _coordinates(index: Value, extent: Dim3) -> tuple[Value, ...]:
    axes = zip(unravel(index.astype(np.uint32), extent), extent, strict=True)  # type: ignore[var-annotated]
    return tuple(axis if length > 1 else np.uint32(0) for axis, length in axes)


class Wave:
    def __init__(self, launch: Launch, first_block: int, blocks: int) -> None:
        self.launch: Launch = launch
        self.first_block: int = first_block
        self.blocks = blocks
        self.layout: Layout = layout_of(launch.block, blocks)
        self.size = len(self.layout.lanes)
        self.first_thread = first_block * self.layout.padded
        self.alive = self.layout.exists.copy()
        self.alive_count = len(self.layout.real_lanes)
        self.steps, self.common_steps = np.zeros(self.size, np.int64), 0
        self.work = 0.0
        self.is_in_order = True  # no lanes have been overtaken while they waited
        self.ordering = Ordering(self)
        self.undefined = Undefined()
        self.recorder = launch.recorder_for(first_block)
        self.unchecked_loads: dict[Instruction, np.ndarray] = {}  # which lanes have made a speculative load
        self.shared: dict[int, Region] = {}
        self.stack: Region | None = None
        self._alive_masks: np.ndarray | None = None

    @cached_property
    def block_index(self) -> tuple[Value, ...]:
        if self.blocks == 1:
            return _coordinates(np.int64(self.first_block), self.launch.grid)
        axes = _coordinates(np.arange(self.blocks) + self.first_block, self.launch.grid)
        return tuple(axis.repeat(self.layout.padded) if axis.ndim else axis for axis in axes)

    @property
    def alive_masks(self) -> np.ndarray:
        if self._alive_masks is None:
            self._alive_masks = np.packbits(self.alive, bitorder="little").view(LANE_BITS.dtype)
        return self._alive_masks

    def retire(self, group: Group) -> None:
        self.alive[group.lanes] = False
        self.alive_count -= group.size
        self._alive_masks = None

    def pass_barrier(self, group: Group) -> None:
        is_everyone = group.size == self.alive_count
        self.ordering.pass_barrier(group, is_everyone)
        if is_everyone:
            for region in self.shared.values():
                region.shadow.forget_deferred()

    def reserve_stack(self, size: int) -> None:
        old = self.stack
        if size > (old.size if old else 0):
            base = memory.LOCAL_BASE + memory.STACK_START
            self.stack = new = memory.replicated("local", "local", base, 2 * size if old else size, self.size)
            if old:
                new.data.reshape(self.size, -1)[:, : old.stride] = old.data.reshape(self.size, -1)

    def region_at(self, address: int) -> Region | None:
        window = address >> memory.WINDOW_BITS
        if window == memory.SHARED_WINDOW:
            number = (address & 0xFFFFFFFF) >> memory.SHARED_WINDOW_BITS
            return self.shared.get(number) or self._allocate_shared(number)
        return self.stack if window == memory.LOCAL_WINDOW else self.launch.region(window)

    def _allocate_shared(self, number: int) -> Region | None:
        launch = self.launch
        if number == memory.DYNAMIC_SHARED:
            name, size = launch.kernel.dynamic_shared_name, launch.shared_bytes
        elif number == memory.RESERVED_SHARED:
            name, size = "cooperative_groups", _RESERVED_SHARED_BYTES
        elif number in launch.linker.shared_arrays:
            name, size = launch.linker.shared_arrays[number]
        else:
            return None
        base = memory.SHARED_BASE + memory.shared_base(number)
        region = self.shared[number] = memory.replicated("shared", name, base, size, self.blocks)
        if number == memory.RESERVED_SHARED:  # the library resets the bits that it needs, and no others
            region.shadow.refine(4)
            region.shadow.table("initialized", np.bool_)[:] = True
            region.data[:] = 0
        region.is_dynamic = number == memory.DYNAMIC_SHARED
        return region

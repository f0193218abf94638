"""One reduction as the kernels see it, and the second launch that some need."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from course_kernels.kernels.reduce.mappings.layout import Layout
from course_kernels.kernels.reduce.operators import Operator
from course_kernels.runtime import Launch, cdiv, properties

Run = Callable[[torch.Tensor, torch.Tensor], None]  # fills `out` from `x`

RESIDENT = 1024  # threads on an SM: this allows 64 registers each, which keeps all their loads in flight
MERGE_LOADS = 4  # states that a thread of merge.cu asks for at once


def power_of_two(at_least: int, most: int) -> int:
    return min(most, 1 << (max(at_least, 1) - 1).bit_length())


def most_ragged(width: int, chunk: int, misalignment: int = 0) -> int:
    """The most elements that a row has outside whole aligned chunks. A head past `rest` breaks up a chunk."""
    rest, longest_head = width % chunk, chunk - math.gcd(width, misalignment, chunk)
    return rest + chunk * (longest_head > rest)


@dataclass(frozen=True)
class Job:
    """A mapping reduces the middle axis of (outer, n, inner). That is one of two reduced axes.

    It may stop short, with a few states for each line along that axis. merge.cu then joins what remains.
    """

    operator: Operator
    dtype: torch.dtype
    result: torch.dtype
    layout: Layout
    misalignment: int  # elements from a 16-byte boundary to the first
    device: int

    @functools.cached_property
    def axis(self) -> int:
        """The place of n in the layout. The longer axis leaves fewer states, but columns suit short rows."""
        return 1 if self.layout.first > max(self.layout.second // 2, 1) else 3

    @property
    def outer(self) -> int:
        return math.prod(self.layout[: self.axis])

    @property
    def n(self) -> int:
        return self.layout[self.axis]

    @property
    def inner(self) -> int:
        return math.prod(self.layout[self.axis + 1 :])

    @property
    def lines(self) -> int:
        return self.outer * self.inner

    @property
    def chunk(self) -> int:
        """Elements in 16 bytes."""
        return 16 // self.dtype.itemsize

    @property
    def sms(self) -> int:
        return properties(self.device).sm_count

    def aligned_pack(self, width: int, most: int) -> int:
        """The most elements that one load can take, if every row of this width is to start on a load."""
        return math.gcd(width, self.misalignment, most, self.chunk)

    def most_ragged(self, width: int) -> int:
        return most_ragged(width, self.chunk, self.misalignment)

    def needs_merge(self, parts: int) -> bool:
        """Whether a second launch follows one that leaves so many states for each line."""
        return parts > 1 or self.layout.first > 1

    def launch(self, mapping: str, grid: int | tuple[int, int], threads: int, **constants: int) -> Launch:
        usual = {"THREADS": threads, "RESIDENT": RESIDENT, "STATES": False}
        usual["BFLOAT16"] = self.dtype is torch.bfloat16
        path = Path(__file__).with_name(f"{mapping}.cu")
        kernel = self.operator.kernel(path, self.dtype, self.result, **usual | constants)
        return kernel[grid, threads]

    def completed(self, first: Run, parts: int) -> Run:
        """`first` leaves `parts` states for each line, or the results themselves. This leaves the results."""
        if not self.needs_merge(parts):
            return first
        states = self.layout._replace(**{self.layout._fields[self.axis]: parts})
        merge, device, length = self._merge(states), self.device, self.layout.length
        size = math.prod(states) * self.operator.traits.state_bytes

        def run(x: torch.Tensor, out: torch.Tensor) -> None:
            partials = x.new_empty(size, dtype=torch.uint8)
            first(x, partials)
            merge.unchecked(device, partials, out, length, *states)

        return run

    def _merge(self, states: Layout) -> Launch:
        steps = cdiv(states.length, MERGE_LOADS)
        threads = 256 if steps <= 1024 else 1024  # a small block fits in beside those of the first launch
        lanes, state_bytes = power_of_two(steps, threads), self.operator.traits.state_bytes
        is_dense = states.first == 1 and state_bytes <= 8 and states.inner * state_bytes <= 32
        together, loads = (32, 4 * MERGE_LOADS) if is_dense and steps > 2048 else (1, MERGE_LOADS)
        return self.launch(
            "merge", cdiv(states.outputs, threads // lanes), threads,
            LANES=lanes, TOGETHER=together, LOADS=loads, ACROSS=states.inner > 1 or states.second == 1,
            TWO_AXES=min(states.first, states.second) > 1,
        ).overlapping(self.device)  # fmt: skip

"""A launch of any size in a moment: the programs at both ends of the grid, on copies of what they touch.

A GPU may run any programs first, so whatever goes wrong here can go wrong there.
"""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from course_kernels.runtime.triton.checks.fault import Fault, Program
from course_kernels.runtime.triton.checks.undefined import is_marked, mark
from course_kernels.runtime.triton.compiler import Specialization
from course_kernels.runtime.triton.language import Patch, builder
from course_kernels.runtime.triton.launch import Launch, TritonReport
from course_kernels.runtime.triton.storage import PagedCopy
from course_kernels.simulator import Dim3, Note, setting
from course_kernels.simulator.checks.check import Stopped

# A step is a tl. call, a round of a loop, or BYTES_A_STEP bytes of memory: about 0.1 ms each.
STEPS_A_PROGRAM = 400
STEPS_FOR_MORE_PROGRAMS = 300  # beyond the first and the last
BYTES_A_STEP = 4096
STEPS_BEFORE_SKIPPING = 250  # then a for loop goes straight to its last trip


class Rehearsal(Launch):
    """Goes on after a fault that a GPU would survive, and leaves a program that takes too long."""

    storage_type = PagedCopy

    def __init__(self, specialization: Specialization, grid: Dim3) -> None:
        self.steps: Counter[int] = Counter()  # by program
        self.loaded: Counter[int] = Counter()  # bytes by program, those of skipped trips included
        self.is_load_known = True
        super().__init__(specialization, grid)
        self.loops.spend, self.loops.trips = self._spend, self._trips
        self.last_tiles_program: int | None = None
        self.report.is_partial = True

    def run(self) -> TritonReport:
        report = super().run()
        if self.is_load_known and not report.findings:
            report.load_capacity = math.prod(report.grid) * max(self.loaded.values(), default=0)
            least = math.prod(report.grid) * min(self.loaded.values(), default=0)
            report.load_range = least, report.load_capacity
        return report

    def _run_program(self, program: Program) -> None:
        try:
            super()._run_program(program)
        except BaseException:  # it was left before its end
            self.is_load_known = False
            raise

    def _spend(self) -> None:
        self.steps[self.program.number] += 1
        if self.steps[self.program.number] > STEPS_A_PROGRAM:
            raise Stopped

    def _trips(self, trips: range, carried: Callable[[], list[Any]]) -> Iterator[int]:
        if (tile := trips.step // self.report.grid[0]) > 0 and trips.stop > 0:
            self.last_tiles_program = (trips.stop - 1) // tile % self.report.grid[0]
        program, most_loaded, before = self.program.number, 0, carried()
        for done, trip in enumerate(trips[:-1]):
            now, loaded = carried(), self.loaded[program]
            if done and self.steps[program] > STEPS_BEFORE_SKIPPING:
                self.loaded[program] += most_loaded * (len(trips) - done - 1)
                self.is_load_known &= most_loaded > 0
                for old, new in zip(before, now, strict=True):
                    if _is_integer(old) and _is_integer(new):
                        self._advance(old.handle, new.handle, len(trips) - done - 1)
                self._forget(now)
                break
            yield trip
            most_loaded, before = max(most_loaded, self.loaded[program] - loaded), now
        yield from trips[-1:]

    def _advance(self, before: TensorHandle, now: TensorHandle, trips: int) -> None:
        """Guess what a variable holds after the skipped trips: each gains what the one before them did."""
        guess = now.data + (now.data.astype(int) - before.data) * trips
        self._foresee_overflow(guess, now.dtype.scalar)
        now.data = guess.astype(now.data.dtype)

    def _convert(self, cast: Callable[..., Any], value: TensorHandle, dtype: tl.dtype) -> Any:
        if self.undefined.stale and is_marked(value) and value.dtype.scalar.is_int():
            self._foresee_overflow(value.data, dtype.scalar)
        return cast(value, dtype)

    def _foresee_overflow(self, values: np.ndarray, dtype: tl.dtype) -> None:
        if dtype.primitive_bitwidth not in (8, 16):
            return
        limit = dtype.get_int_max_value() if dtype.is_int() else 2 ** (dtype.fp_mantissa_width + 1)
        if (largest := float(values.max())) > limit:
            self.report.overflows_after = min((limit + 1) / largest, self.report.overflows_after or 1)

    def _patches(self) -> Iterator[Patch]:
        yield from super()._patches()
        yield builder, "cast_impl", functools.partial(self._convert, builder.cast_impl)

    def _forget(self, carried: list[Any]) -> None:
        """After a skip, the loop's variables and all of memory are unknown: no address may depend on them."""
        self.schedule.is_partial = True
        self.undefined.stale = self.undefined.cause("step-limit", "")
        for value in carried:
            if isinstance(value, tl.tensor) and isinstance(value.handle, TensorHandle):
                mark(value.handle, self.undefined.stale)
            elif value is not None:
                raise Stopped

    def _order(self, programs: int) -> Iterator[int]:
        for turn in range(programs):
            if turn >= 2 and self.steps.total() > STEPS_FOR_MORE_PROGRAMS:
                self.schedule.is_partial = True
                # In a grid-stride loop, the end of the tensor falls to some program in the middle.
                if (middle := self.last_tiles_program) and turn <= min(
                    2 * middle, 2 * (programs - 1 - middle)
                ):
                    yield middle
                return
            self.steps[0] += 1
            from_the_end = turn % 2 != setting().is_reversed
            yield programs - 1 - turn // 2 if from_the_end else turn // 2

    def _complain(self, fault: Fault) -> None:
        if self.undefined.stale and fault.kind in ("race", "step-limit"):
            return  # the skipped work may have set it right
        error = fault.as_error(self._here())
        finding = error.findings[0]
        if fault.kind == "out-of-bounds":
            if all(note.line != finding.line for note in self.report.notes):
                self.report.notes.append(Note(finding.line, finding.message))
        elif all((old.kind, old.line) != (fault.kind, finding.line) for old in self.report.findings):
            self._record(error)

    def _add(self, line: int, **amounts: int) -> None:
        """Only a loop gives up, so code without one is checked to its end however large its tiles."""
        super()._add(line, **amounts)
        self.loaded[self.program.number] += amounts.get("global_load_bytes", 0)
        moved = amounts.get("global_load_bytes", 0) + amounts.get("global_store_bytes", 0)
        self.steps[self.program.number] += amounts.get("instructions", 0) + moved // BYTES_A_STEP


def _is_integer(value: Any) -> bool:
    return isinstance(value, tl.tensor) and isinstance(value.handle, TensorHandle) and value.dtype.is_int()

"""One launch of a kernel: its arguments, its limits, and the waves in which its blocks run."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from . import memory
from .counters import Tally
from .events import RECORDED_BLOCKS, Recorder
from .findings import Findings, Stopped
from .lanes import WARP
from .linker import Kernel
from .memory import Buffer, Region
from .ordering import Publications
from .report import Dim3, KernelError, Report
from .scheduler import Scheduler
from .wave import Wave

MAX_THREADS = 2**24
MAX_ELEMENTS = 12_000_000
MAX_BYTES = 2**27
MAX_BLOCK_THREADS = 1024
MAX_SHARED_BYTES = 227 * 1024  # of a block on an H100
_WAVE_LANES = 32768
_WAVE_SHARED_BYTES, _WAVE_STACK_BYTES = 4 * 2**20, 32 * 2**20
_MAX_RESIDENT_WAVES = 9  # about the threads that an H100 holds at once


class Launch:
    def __init__(
        self, kernel: Kernel, report: Report, shared_bytes: int, args: Sequence[Buffer | bytes], record: bool
    ) -> None:
        self.kernel: Kernel = kernel
        self.linker, self.report = kernel.routine.linker, report
        self.grid: Dim3 = report.grid
        self.block: Dim3 = report.block
        self.shared_bytes: int = shared_bytes
        self.padded = memory.round_up(prod(self.block), WARP)
        buffers = [argument for argument in args if isinstance(argument, Buffer)]
        self._regions, addresses = memory.map_buffers(buffers)
        self._check_limits()
        self.parameters = self._pack(
            [addresses[item].to_bytes(8, "little") if isinstance(item, Buffer) else item for item in args]
        )
        base = memory.window_base(memory.PARAMETER_WINDOW)
        self._regions[memory.PARAMETER_WINDOW] = memory.single_array(
            "const", "argument", base, self.parameters
        )
        self.findings, self.tally = Findings(self.grid, self.block), Tally()
        self.recorder = Recorder(report) if record else None
        self.printed: list[str] = []
        self.time, self.signals = 1, 0
        self.publications: dict[str, Publications] = defaultdict(Publications)
        self.resident_waves = 1

    def region(self, window: int) -> Region | None:
        if window not in self._regions and (variable := self.linker.variables.get(window)):
            # The bytes outlive the launch; the record of who touched them must not.
            self._regions[window] = replace(variable)
        return self._regions.get(window)

    def recorder_for(self, first_block: int) -> Recorder | None:
        return self.recorder if first_block < RECORDED_BLOCKS else None

    def run(self) -> Report:
        report = self.report
        try:
            with np.errstate(all="ignore"):
                self._run_waves()
        except Stopped:
            pass
        except KernelError as error:
            error.findings = tuple(self.findings.found.values())
            raise
        finally:
            self._regions.clear()
        report.findings = list(self.findings.found.values())
        report.printed = "".join(self.printed)
        self.tally.fill(report)
        if self.recorder:
            report.events_truncated = self.recorder.events.is_exceeded
        return report

    def _run_waves(self) -> None:
        shared = self.kernel.static_shared_bytes + self.shared_bytes
        stack = self.kernel.stack_bytes * self.padded
        step = min(
            _WAVE_LANES // self.padded, _WAVE_SHARED_BYTES // (shared or 1), _WAVE_STACK_BYTES // (stack or 1)
        )
        step, blocks = max(step, 1), prod(self.grid)
        starts = deque(range(0, blocks, step))
        stalled: deque[Scheduler] = deque()
        while starts or stalled:
            if starts and len(stalled) < _MAX_RESIDENT_WAVES:
                first = starts.popleft()
                scheduler = Scheduler(Wave(self, first, min(step, blocks - first)))
            else:
                scheduler = stalled.popleft()
            self.resident_waves = len(stalled) + 1
            wave = scheduler.wave
            try:
                if scheduler.run():
                    scheduler.close()
                else:
                    stalled.append(scheduler)
            finally:
                longest = wave.common_steps + int(wave.steps.max())
                self.report.longest_thread = max(self.report.longest_thread, longest)

    def _pack(self, values: list[bytes]) -> np.ndarray:
        routine, name = self.kernel.routine, self.report.kernel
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

    def _check_limits(self) -> None:
        name, threads = self.report.kernel, prod(self.block)
        if min(*self.grid, *self.block) < 1 or self.shared_bytes < 0:
            raise ValueError(f"{name} needs at least one block and one thread, and no negative size.")
        if threads > (self.kernel.max_threads or MAX_BLOCK_THREADS):
            limit = self.kernel.max_threads or MAX_BLOCK_THREADS
            cause = "its __launch_bounds__ allow" if self.kernel.max_threads else "a block can have"
            raise ValueError(f"{name} was launched with {threads} threads, but {cause} at most {limit}.")
        shared = self.kernel.static_shared_bytes + self.shared_bytes
        if shared > MAX_SHARED_BYTES:
            raise ValueError(
                f"{name} needs {shared:,} bytes of shared memory; a block has {MAX_SHARED_BYTES:,}."
            )
        regions = self._regions.values()
        for amount, limit, unit in (
            (prod(self.grid) * self.padded, MAX_THREADS, "threads (in whole warps)"),
            (sum(item.size // item.arrays[0].itemsize for item in regions), MAX_ELEMENTS, "tensor elements"),
            (sum(item.size for item in regions), MAX_BYTES, "bytes of tensors"),
        ):
            if amount > limit:
                raise ValueError(
                    f"This launch of {name} has {amount:,} {unit}, and the simulator takes at most "
                    f"{limit:,}. Use a smaller input, or run it on a GPU by passing CUDA tensors."
                )

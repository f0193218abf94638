"""A compiled module that the simulator can launch."""

from collections.abc import Collection, Sequence

import numpy as np

from course_kernels.simulator.checks import Checks
from course_kernels.simulator.checks.check import Stopped
from course_kernels.simulator.events import RECORDED_BLOCKS
from course_kernels.simulator.findings import Dim3, KernelError
from course_kernels.simulator.floated import CoarseFloats, FloatedNumbers
from course_kernels.simulator.machine.dispatch import plan_waves, run_waves
from course_kernels.simulator.machine.instructions import Decoded
from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.limits import require_legal, require_small
from course_kernels.simulator.machine.memory import Buffer
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.machine.wave import Wave
from course_kernels.simulator.packed import PackedNumbers
from course_kernels.simulator.provenance.taper import Taper
from course_kernels.simulator.ptx.linker import Kernel, Linker
from course_kernels.simulator.ptx.parser import parse
from course_kernels.simulator.recorder import Recorder
from course_kernels.simulator.rehearsal.launch import Call
from course_kernels.simulator.rehearsal.memory import Storage
from course_kernels.simulator.rehearsal.running import rehearse
from course_kernels.simulator.report import Report
from course_kernels.simulator.sampling.running import Sample, sample
from course_kernels.simulator.sampling.unrolling import Listing
from course_kernels.simulator.speeds import Speeds
from course_kernels.simulator.tally import Tally
from course_kernels.simulator.unlucky import Unlucky

MAX_REHEARSED_STATEMENTS = 2000  # merely decoding these takes 0.2 s


class Program:
    def __init__(self, ptx: str, source: str) -> None:
        self.source = source
        self._linker = Linker(parse(ptx))
        self._kernels: dict[str, Kernel] = {}
        self._code = Decoded()

    def run(
        self,
        entry: str,
        name: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        args: Sequence[Buffer | bytes],
        record: bool = False,
        cluster: Dim3 | None = None,
    ) -> Report:
        """Runs the kernel with the mangled name `entry`. Faults are returned as the report's findings."""
        launch = Launch(self.kernel(entry, name), name, grid, block, shared_bytes, args, cluster)
        require_legal(launch)
        if not launch.is_bare:
            require_small(launch)
        return self._simulate(launch, plan_waves(launch), record)

    def rehearse(self, entry: str, call: Call) -> Report:
        """Tries a few blocks of a launch of any size, and changes nothing. Each finding is certain."""
        function = self._linker.module.functions.get(entry)
        if function and function.text.count(";") > MAX_REHEARSED_STATEMENTS:
            return Report(self.source, call.name, call.grid, call.block, is_partial=True)
        return rehearse(self.kernel(entry, call.name), self._code, self.source, call)

    def sample(
        self, entry: str, call: Call, speeds: Speeds, cached: Collection[Storage], listing: Listing
    ) -> Sample:
        """What a few blocks of a launch of any size ask of the hardware. It changes nothing."""
        return sample(self.kernel(entry, call.name), self._code, call, speeds, cached, listing)

    def kernel(self, entry: str, name: str) -> Kernel:
        if entry not in self._kernels:
            if entry not in self._linker.module.functions:
                raise ValueError(f"The module has no kernel named {name}.")
            self._kernels[entry] = Kernel(self._linker.routine(entry))
        return self._kernels[entry]

    def _simulate(self, launch: Launch, plan: list[range], record: bool) -> Report:
        report = Report(self.source, launch.name, launch.grid, launch.block)
        checks, tally, recorder = Checks(launch, self.source), Tally(), Recorder(report)

        def observe(wave: Wave) -> list[Observer]:
            observers = [*checks.of(wave), tally]
            if launch.lost_tries:
                observers.append(Unlucky(launch.lost_tries))
            if launch.kernel.has_detours:
                if launch.rounding:
                    observers.append(CoarseFloats(launch.rounding))
                observers.append(FloatedNumbers(report.floated, trusts_data=True))
            if launch.kernel.has_fields:
                observers.append(PackedNumbers(report.packed))
            if record and wave.first_block < RECORDED_BLOCKS:
                taper = Taper(wave, self._code)
                report.tapes.update(dict.fromkeys(taper.blocks, taper.tape))
                observers += [recorder, taper]
            return observers

        try:
            run_waves(launch, plan, self._code, observe)
        except Stopped:
            pass
        except KernelError as error:
            error.findings = tuple(checks.findings.found.values())
            raise
        report.findings = list(checks.findings.found.values())
        report.notes = checks.notes()
        report.printed, report.longest_thread = "".join(launch.printed), launch.longest_thread
        report.events_truncated = recorder.events.is_exceeded
        report.is_cooperative = launch.kernel.syncs_grid
        report.static_shared_bytes = launch.kernel.static_shared_bytes
        tally.fill(report)
        return report

    def variable(self, mangled_name: str) -> np.ndarray:
        """The bytes of a `__device__` or `__constant__` variable. They persist between launches."""
        variable = self._linker.module.variables.get(mangled_name)
        if variable is None or variable.space == "shared":
            raise ValueError(f"The module has no __device__ or __constant__ variable named {mangled_name}.")
        return self._linker.variable(mangled_name).data

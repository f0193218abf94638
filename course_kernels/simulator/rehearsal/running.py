"""Chooses the blocks, runs them under a budget, and keeps only the findings that are certain."""

import contextlib
from collections.abc import Sequence
from math import prod

import numpy as np

from course_kernels.simulator.checks import Checks
from course_kernels.simulator.checks.alignment import Alignment
from course_kernels.simulator.checks.barriers import Barriers
from course_kernels.simulator.checks.bounds import Bounds
from course_kernels.simulator.checks.check import Check, Findings, Stopped
from course_kernels.simulator.checks.cooperation import GridBarrier, RemoteMemory
from course_kernels.simulator.checks.races.check import Races
from course_kernels.simulator.findings import KernelError, Note
from course_kernels.simulator.floated import FloatedNumbers
from course_kernels.simulator.machine.access import Access, Refusal
from course_kernels.simulator.machine.dispatch import plan_waves, run_waves
from course_kernels.simulator.machine.instructions import Decoded
from course_kernels.simulator.machine.lanes import Group
from course_kernels.simulator.machine.launch import WARP
from course_kernels.simulator.machine.limits import require_legal
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.machine.wave import Wave
from course_kernels.simulator.ptx.addresses import round_up
from course_kernels.simulator.ptx.flow import BasicBlock
from course_kernels.simulator.ptx.linker import Kernel
from course_kernels.simulator.ptx.parser import Instruction
from course_kernels.simulator.rehearsal.launch import Call, PartialLaunch
from course_kernels.simulator.rehearsal.loads import Loads, capacity
from course_kernels.simulator.rehearsal.loops import Loops
from course_kernels.simulator.report import Report

WHOLE_THREADS = 8192  # a launch of no more is rehearsed whole
_BUDGET, _PROBE_BUDGET = 70_000, 4_000  # in the machine's units of work
_MAX_END_BLOCKS = 4
_LOWEST_GPU_ADDRESS = 2**32


class _Limits(Check):
    """Ends the rehearsal at its first fault, at the end of its budget, and where it cannot follow."""

    def __init__(self, wave: Wave, findings: Findings, budget: float) -> None:
        super().__init__(wave, findings)
        self.budget = budget

    def on_visit(self, block: BasicBlock, group: Group) -> None:
        if self.wave.work > self.budget or _has_fault(self.findings):
            raise Stopped

    def on_refusal(self, refusal: Refusal) -> None:
        if not refusal.region and np.abs(refusal.addresses).max() >= _LOWEST_GPU_ADDRESS:
            raise Stopped  # this may be a real pointer, out of a tensor or a number


class _Strays(Observer):
    """Accesses that leave the tensors but stay in their storage. A read there harms nothing."""

    def __init__(self, wave: Wave, findings: Findings, harmless: Findings) -> None:
        self._writes, self._reads = Bounds(wave, findings), Bounds(wave, harmless)

    def on_load(self, access: Access) -> None:
        self._check(access, self._reads)

    def on_request(self, accesses: list[Access]) -> None:
        for access in accesses:
            if access.site.kind != "load":
                self._check(access, self._writes)

    def _check(self, access: Access, bounds: Bounds) -> None:
        site, region, addresses = access.site, access.region, access.addresses
        if region.space != "global" or region.arrays[0].size == region.size:
            return
        inside = [
            (addresses >= a.start) & (addresses + site.width <= a.start + a.size) for a in region.arrays
        ]
        bounds.on_refusal(Refusal(site, access.group, region, addresses, np.logical_or.reduce(inside)))


class _Ends(Observer):
    """From how far apart the first two blocks work, tells which blocks will reach the end of each tensor."""

    def __init__(self, grid_blocks: int) -> None:
        self.grid_blocks = grid_blocks
        self.blocks: dict[int, None] = {}
        self._seen: set[Instruction] = set()

    def on_request(self, accesses: list[Access]) -> None:
        for access in accesses:
            if access.region.space != "global" or access.site.instruction in self._seen:
                continue
            self._seen.add(access.site.instruction)
            is_second = access.group.block == 1
            first, second = access.addresses[~is_second], access.addresses[is_second]
            if len(first) and len(second) and (stride := int(second.min() - first.min())) > 0:
                array = access.region.array_at(start := int(first.min()))
                beyond = (array.start + array.size - start) // stride  # a grid-stride loop wraps round
                self.blocks |= dict.fromkeys(block % self.grid_blocks for block in (beyond, beyond - 1))


def rehearse(kernel: Kernel, code: Decoded, source: str, call: Call) -> Report:
    count = prod(call.grid)
    blocks: Sequence[int] = range(count)
    if count * round_up(prod(call.block), WARP) > WHOLE_THREADS:
        ends = _Ends(count)
        _run(PartialLaunch(kernel, call, range(2)), code, source, _PROBE_BUDGET, [ends])
        wrapping = 2 ** ((count - 1).bit_length() - 1)  # an index that is too narrow takes it for block 0
        blocks = sorted({0, 1, *list(ends.blocks)[:_MAX_END_BLOCKS], wrapping, count - 1})
    return _run(PartialLaunch(kernel, call, blocks), code, source, _BUDGET, [])


def _run(launch: PartialLaunch, code: Decoded, source: str, budget: int, more: list[Observer]) -> Report:
    require_legal(launch)
    checks, harmless, plan = Checks(launch, source), Findings(launch, source), plan_waves(launch)
    findings, loads = checks.findings, list[Loads]()
    report = Report(source, launch.name, launch.grid, launch.block, is_partial=True)
    if launch.kernel.has_detours:
        more = [*more, FloatedNumbers(report.floated, trusts_data=False)]

    def observe(wave: Wave) -> list[Observer]:
        kept = [
            check
            for check in checks.of(wave)
            if isinstance(check, Bounds | Alignment | Barriers | Races | GridBarrier | RemoteMemory)
        ]
        limits, strays = _Limits(wave, findings, budget / len(plan)), _Strays(wave, findings, harmless)
        loads.append(Loads(wave))
        return [limits, *kept, strays, loads[-1], Loops(wave, findings, loads[-1]), *more]

    with contextlib.suppress(Stopped, KernelError):  # the second is for what the simulator cannot run
        run_waves(launch, plan, code, observe)
        report.load_capacity = capacity(launch, loads)
        report.omits_blocks = len(launch.blocks) < prod(launch.grid)
        if not any(wave.has_skipped for wave in loads):
            report.outcome = launch.pages
    # One that gives up after skipping trips, as at a ticket, has usually done its loading.
    if all(wave.is_known for wave in loads) and (report.outcome or any(wave.has_skipped for wave in loads)):
        totals = [prod(launch.grid) * loaded for wave in loads for loaded in wave.by_block]
        report.load_range = min(totals), max(totals)
    report.findings = list(findings.found.values())
    report.notes = [Note(item.line, item.message) for item in harmless.found.values()]
    return report


def _has_fault(findings: Findings) -> bool:
    return any(kind != "race" for kind, _ in findings.found)

"""Proves a loop endless, or skips to its last trips. A loop that is merely long is never a finding."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import prod

import numpy as np

from course_kernels.simulator.checks.check import Check, Findings, Stopped
from course_kernels.simulator.checks.endless import MAX_CALL_DEPTH
from course_kernels.simulator.machine.access import Access
from course_kernels.simulator.machine.lanes import UNSET, Frame, Group
from course_kernels.simulator.machine.memory import Region
from course_kernels.simulator.machine.waiting import LoopRun
from course_kernels.simulator.machine.wave import Wave
from course_kernels.simulator.ptx.flow import BasicBlock
from course_kernels.simulator.ptx.parser import Instruction
from course_kernels.simulator.rehearsal.counting import SAMPLES, Counting, bits, even_steps
from course_kernels.simulator.rehearsal.loads import Loads
from course_kernels.simulator.rehearsal.targets import Targets

_WORTH_SKIPPING = 32
_WORK_OF_A_LOOK = 80  # counts against the budget, or a tight loop would take the longest
_IDLE_TRIPS = 200  # in which the scheduler has given all other lanes several turns
_NO_END = "Check that the loop's variable moves toward its limit and can get there."
_NO_SIGNAL = (
    "It waits for memory to change, and no thread changes it. Check that the flag is set or the lock "
    "released, and that the thread which should do so is not itself waiting."
)


@dataclass
class _Watch:
    """The trips that the same lanes have made of one run of a loop."""

    run: LoopRun
    lanes: np.ndarray
    states: set[int] = field(default_factory=set)
    gaps: deque[list[np.ndarray]] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    counters: deque[list[np.ndarray]] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    loaded: deque[list[np.ndarray]] = field(default_factory=lambda: deque(maxlen=SAMPLES))
    last: tuple[int, int] | None = None  # the registers, and the wave's progress
    idle_trips: int = 0


class Loops(Check):
    def __init__(self, wave: Wave, findings: Findings, loads: Loads) -> None:
        super().__init__(wave, findings)
        self._loads = loads
        self._is_whole = wave.blocks == prod(wave.launch.grid)
        self._countings: dict[BasicBlock, Counting] = {}
        self._watches: dict[tuple[Frame, BasicBlock], _Watch] = {}
        self._progress = 0  # goes up whenever memory or a loop's registers may have changed
        self._written: set[Region] = set()
        self._read: set[tuple[Instruction, Region]] = set()
        self._steering: set[Instruction] = set()  # empty until trips have been skipped

    def on_call(self, call: Instruction, group: Group) -> None:
        if len(group.frame.key) >= 2 * MAX_CALL_DEPTH:
            raise Stopped

    def on_request(self, accesses: list[Access]) -> None:
        for access in accesses:
            if access.site.kind == "load":
                self._read.add((access.site.instruction, access.region))
            else:
                self._written.add(access.region)
                self._progress += access.site.kind == "store"
            if access.site.instruction in self._steering and access.region in self._written:
                raise Stopped  # the skipped trips might have left another value there

    def on_atomic(
        self, access: Access, values: np.ndarray, old: np.ndarray | None, turns: np.ndarray | None
    ) -> None:
        self._progress += old is None or access.read().tobytes() != old.tobytes()

    def on_iteration(self, run: LoopRun, group: Group) -> None:
        self.wave.work += _WORK_OF_A_LOOK
        if run.latch not in self._countings:
            self._countings[run.latch] = Counting(group.frame.routine, run.latch)
        counting, watch = self._countings[run.latch], self._watches.get((group.frame, run.latch))
        if not watch or watch.run is not run or not np.array_equal(watch.lanes, group.lanes):
            watch = self._watches[group.frame, run.latch] = _Watch(run, group.lanes)
        if not (counting.exits or counting.calls):
            self._report(counting, group, _NO_END)
        if counting.reads_clock:
            raise Stopped
        if counting.is_self_contained:
            self._progress += 1
            self._look_for_circle(counting, watch, group, counting.deciding)
        else:
            if counting.is_deaf and not self._reads_what_may_change(counting):
                self._look_for_circle(counting, watch, group, counting.carried)
            self._look_for_standstill(counting, watch, group)
        if counting.tests:
            self._count(counting, watch, group)

    @cached_property
    def _targets(self) -> Targets:
        return Targets(self.wave.launch)

    def _reads_what_may_change(self, counting: Counting) -> bool:
        regions = {region for load, region in self._read if load in counting.inside}
        return any(map(self._targets.may_change, regions))

    def _look_for_circle(self, counting: Counting, watch: _Watch, group: Group, names: Iterable[str]) -> None:
        state = _state(group, names)
        if state in watch.states:
            self._report(counting, group, _NO_END)
        watch.states.add(state)

    def _look_for_standstill(self, counting: Counting, watch: _Watch, group: Group) -> None:
        loop = counting.loop
        if loop.polls and not self._is_whole and watch.run.iterations > _IDLE_TRIPS:
            if watch.idle_trips > _IDLE_TRIPS // 2 and not counting.calls:
                self._look_for_crowding(counting, group)
            raise Stopped  # it may wait for a block that is left out
        state = _state(group, counting.carried)
        self._progress += not watch.last or state != watch.last[0]
        watch.idle_trips = watch.idle_trips + 1 if watch.last == (state, self._progress) else 0
        watch.last = state, self._progress
        if watch.idle_trips > _IDLE_TRIPS:
            others_had_turns = loop.polls or loop.may_wait or group.size == self.wave.alive_count
            if not (self._is_whole and others_had_turns) or counting.calls:
                raise Stopped
            self._report(counting, group, _NO_SIGNAL if loop.polls else _NO_END)

    def _look_for_crowding(self, counting: Counting, group: Group) -> None:
        """If the first blocks and the last all wait, none makes room for those that have not started."""
        launch = self.wave.launch
        blocks, room = prod(launch.grid), launch.resident_blocks
        if blocks > room and len(np.unique(group.block)) == len(launch.blocks):
            advice = (
                f"Every block waits here for others, but only {room:,} of the {blocks:,} fit on the GPU at "
                "once, so the rest never start. Let the block that draws the last ticket finish alone."
            )
            self._report(counting, group, advice)

    def _count(self, counting: Counting, watch: _Watch, group: Group) -> None:
        watch.gaps.append([test.gap(group) for test in counting.tests])
        watch.counters.append([bits(group.registers[name]) for name in counting.counters])
        watch.loaded.append([self._loads.by_lane[group.lanes]])
        steps = even_steps(watch.gaps)
        if steps is None:
            return
        each = [test.trips(*pair) for test, *pair in zip(counting.tests, watch.gaps[-1], steps, strict=True)]
        trips = np.minimum.reduce(each)
        if np.isinf(trips).any():
            self._report(counting, group.subset(np.isinf(trips)), _NO_END)
        if trips.min() > _WORTH_SKIPPING and counting.counters and (steps := even_steps(watch.counters)):
            skipped = np.uint64(trips.min() - 1)
            for name, now, step in zip(counting.counters, watch.counters[-1], steps, strict=True):
                group.registers[name] = now + step * skipped.astype(now.dtype)
            group.written.update(counting.counters)
            self._steering = counting.steering
            loaded = even_steps(watch.loaded)
            self._loads.skip(group.lanes, int(skipped), loaded[0] if loaded else None)
        watch.gaps.clear()

    def _report(self, counting: Counting, group: Group, advice: str) -> None:
        thread = group.threads[0]
        message = f"{self.name(thread)} would never leave this loop. {advice}"
        self.findings.add("step-limit", counting.loop.line or group.frame.line, message, [thread])
        raise Stopped


def _state(group: Group, registers: Iterable[str]) -> int:
    values = (group.registers[name] for name in registers)
    return hash(tuple(value.tobytes() for value in values if value is not UNSET))

"""Tells loops that are long from loops that never end, and stops endless recursion.

Work is measured in units of a few microseconds of simulation, computed from the instructions and lanes,
so the verdict is the same on every machine. A loop may go on for as long as lanes keep leaving it, or one
of its exit tests closes in on its limit fast enough.
"""

from dataclasses import dataclass

import numpy as np

from course_kernels.simulator.checks.check import Check, Findings, Stopped
from course_kernels.simulator.machine.lanes import UNSET, Frame, Group
from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.waiting import LoopRun
from course_kernels.simulator.machine.wave import Wave
from course_kernels.simulator.ptx.flow import BasicBlock, Loop
from course_kernels.simulator.ptx.parser import Instruction

FIRST_LOOK = 15_000
PATIENCE = 300_000  # between looks
LONGEST_LOOP = 100_000_000
_EXTRA_LOOKS = 10  # for a loop that is busy, but whose end cannot be foreseen
_FEW_ITERATIONS = 64  # a counter that doubles starts slowly
MAX_CALL_DEPTH = 100


@dataclass(frozen=True)
class _Look:
    size: int
    gaps: list[float]
    state: int  # a hash of the registers


@dataclass
class _Watch:
    next_look: float  # not counting the work done while the loop slept
    last_look: _Look | None = None
    extra_looks: int = 0


class Endless(Check):
    def __init__(self, wave: Wave, findings: Findings) -> None:
        super().__init__(wave, findings)
        self._watches: dict[tuple[Frame, BasicBlock], _Watch] = {}

    def on_call(self, call: Instruction, group: Group) -> None:
        if len(group.frame.key) >= 2 * MAX_CALL_DEPTH:  # a key has two numbers for each call
            advice = (
                "Check that the recursion reaches its base case, or write it as a loop: a GPU thread has a "
                "very small stack."
            )
            self._stop(group, group.line_of(call), f"is {MAX_CALL_DEPTH} calls deep. {advice}")

    def on_iteration(self, run: LoopRun, group: Group) -> None:
        work = self.wave.work - run.slept
        if run.iterations == 1:
            self._watches[group.frame, run.latch] = _Watch(work + FIRST_LOOK)
        elif work > (watch := self._watches[group.frame, run.latch]).next_look:
            self._look(watch, run, group)

    def _look(self, watch: _Watch, run: LoopRun, group: Group) -> None:
        wave, loop = self.wave, run.latch.loop
        assert loop
        values = (group.registers[name] for name in run.latch.live)
        state = hash(tuple(np.asarray(value).tobytes() for value in values if value is not UNSET))
        before, now = watch.last_look, _Look(group.size, [gap(group) for gap in run.gaps], state)
        watch.last_look = now
        watch.next_look = wave.work - run.slept + PATIENCE / (wave.launch.resident_waves if loop.polls else 1)
        if before is None or now.size != before.size:
            return
        if any(_closes_in(*gaps, run.iterations) for gaps in zip(before.gaps, now.gaps, strict=True)):
            return
        is_searching = loop.follows_data and (loop.stores or now.state != before.state)
        # Lanes that take turns at a lock pass the loops around it in no particular order.
        takes_turns = loop.may_wait and not loop.polls and not wave.is_in_order and now.state != before.state
        if (is_searching or takes_turns) and watch.extra_looks < _EXTRA_LOOKS and not self.findings.found:
            watch.extra_looks += 1
            return
        advice = _advice(loop, wave.launch)
        what = f"has gone round this loop {run.iterations:,} times with no end in sight. {advice}"
        self._stop(group, loop.line or group.frame.line, what)

    def _stop(self, group: Group, line: int, what: str) -> None:
        self.findings.add("step-limit", line, f"{self.name(group.threads[0])} {what}", [group.threads[0]])
        raise Stopped


def _closes_in(before: float, now: float, iterations: int) -> bool:
    is_fast_enough = now * PATIENCE < (before - now) * LONGEST_LOOP
    return now < before and (is_fast_enough or iterations < _FEW_ITERATIONS)


def _advice(loop: Loop, launch: Launch) -> str:
    if loop.polls:
        blocks, room = len(launch.blocks), launch.resident_blocks
        crowding = f" Only {room:,} of the {blocks:,} blocks fit on the GPU at once: it may not have started."
        return (
            "It waits for another thread to change memory, and none does. Check that the flag is set or the "
            "lock released, and that the thread which should do so is not itself waiting."
        ) + (crowding if blocks > room else "")
    return (
        "Check that the loop's variable moves toward its limit and can get there. If the loop is meant "
        "to be this long, run it on a GPU."
    )

"""Runs a wave: splits its lanes at branches, joins them again, and lets waiting lanes yield to the others."""

from dataclasses import dataclass

import numpy as np

from . import messages
from .findings import Stopped
from .flow import BasicBlock
from .lanes import Frame, Group
from .linker import Code, Routine
from .rendezvous import Key, Rendezvous, Stop
from .watchdog import FIRST_LOOK, Watch
from .wave import Wave

MAX_CALL_DEPTH = 100
_LANES_PER_UNIT_OF_WORK = 4000
_IDLE_ROUNDS = 16  # of nothing but waiting, before other waves get a turn


@dataclass
class _Queued:
    frame: Frame
    block: BasicBlock
    parts: list[np.ndarray]


class Scheduler:
    def __init__(self, wave: Wave) -> None:
        self.wave = wave
        self.ready: dict[Key, _Queued] = {}
        self.sleeping: list[Stop] = []
        self.rendezvous = Rendezvous(wave, self._resume)
        self.watches: dict[tuple[Frame, BasicBlock], Watch] = {}
        self.frames: dict[Key, Frame] = {}
        self.previous: BasicBlock | None = None
        routine = wave.launch.kernel.routine
        frame = Frame(routine, dict(routine.offsets), routine.frame_size)
        wave.reserve_stack(frame.top)
        self._queue(frame, routine.flow.entry, wave.layout.real_lanes)

    def run(self) -> bool:
        """True when the wave has finished; false when it seems to wait for blocks outside it."""
        idle_rounds, last_sleepers = 0, 0
        while True:
            while self.ready:
                key = min(self.ready)
                queued = self.ready.pop(key)
                parts = queued.parts + self.rendezvous.take(key)
                self._run(Group(self.wave, queued.frame, self._join(parts)), queued.block)
            if self.rendezvous.release():
                continue
            if self.sleeping:
                sleepers = sum(stop.group.size for stop in self.sleeping)
                idle_rounds, last_sleepers = idle_rounds + 1 if sleepers == last_sleepers else 0, sleepers
                if idle_rounds > _IDLE_ROUNDS:
                    return False
                self.wave.is_in_order = False
                for stop in self.sleeping:
                    self._queue(stop.group.frame, stop.block, stop.group.lanes)
                self.sleeping = []
            elif not self.rendezvous.break_deadlock():
                return True

    def close(self) -> None:
        """Breaks the cycle of references, so that the wave's arrays are freed at once."""
        del self.rendezvous

    def _join(self, parts: list[np.ndarray]) -> np.ndarray:
        if len(parts) == 1:
            return parts[0]
        if sum(map(len, parts)) == len(self.wave.layout.real_lanes):
            return self.wave.layout.real_lanes
        return np.sort(np.concatenate(parts), kind="stable")

    def _queue(self, frame: Frame, block: BasicBlock, lanes: np.ndarray) -> None:
        self.ready.setdefault((*frame.key, block.order), _Queued(frame, block, [])).parts.append(lanes)

    def _resume(self, stop: Stop) -> None:
        """Sends on lanes that have carried out the instruction at which they waited."""
        group, block = stop.group, stop.block
        self._account(group, block, group.frame.routine.code[block])
        group.save(block.live_after)
        self._queue(group.frame, block.successors[0], group.lanes)

    def _account(self, group: Group, block: BasicBlock, code: Code) -> None:
        visits = self.wave.launch.tally.visits[block, group.frame.line]
        visits[0] += group.warps
        visits[1] += group.size
        if self.wave.recorder:
            self.wave.recorder.log_visit(group, block)
        group.steps += len(block.instructions)
        group.written |= block.writes
        self.wave.work += code.weight * (1 + group.size / _LANES_PER_UNIT_OF_WORK)

    def _run(self, group: Group, block: BasicBlock) -> None:
        """Runs a group until it splits, has to wait, or has caught up with other lanes."""
        wave, frame, ready, rendezvous = self.wave, group.frame, self.ready, self.rendezvous
        codes, undefined = frame.routine.code, wave.undefined
        while True:
            code, ending = codes[block], block.ending
            if rendezvous.stops:
                rendezvous.check_bypass(group, block)
            if block.latch and self.previous is not block.latch:
                self.watches.pop((frame, block.latch), None)
            self.previous = block
            if code.sync:
                if not rendezvous.arrive(Stop(group, block, code.sync)):
                    return
            elif undefined.marks:
                for instruction, step in zip(block.instructions, code.steps, strict=False):
                    undefined.follow(instruction, group)
                    step(group)
                undefined.branch(block, group)
            else:
                for step in code.steps:
                    step(group)
            self._account(group, block, code)

            if ending == "branch":
                taken = code.selector(group)
                count = np.count_nonzero(taken) if taken.ndim else group.size * bool(taken)
                if 0 < count < group.size:
                    group.save(block.live_after)
                    self._queue(frame, block.successors[0], group.lanes[taken])
                    self._queue(frame, block.successors[1], group.lanes[~taken])
                    return
                block = block.successors[0 if count else 1]
            elif block.loop and self._should_sleep(group, block, code):
                group.save(block.live)
                self.sleeping.append(Stop(group, block, None))
                return
            elif ending in ("jump", "sync", "latch"):
                block = block.successors[0]
            else:
                group.save(block.live_after)
                self._leave(group, block, code)
                return

            if ready or rendezvous.stops:
                key = (*frame.key, block.order)
                if key in rendezvous.stops or (ready and min(ready) <= key):
                    group.save(block.live)
                    self._queue(frame, block, group.lanes)
                    return

    def _should_sleep(self, group: Group, latch: BasicBlock, code: Code) -> bool:
        watch = self.watches.get((group.frame, latch))
        if watch is None:
            watch = self.watches[group.frame, latch] = Watch(self.wave.work + FIRST_LOOK)
        return watch.should_sleep(latch, code.gaps, group)

    def _leave(self, group: Group, block: BasicBlock, code: Code) -> None:
        frame = group.frame
        if block.ending == "exit":
            self.wave.retire(group)
        elif block.ending == "return":
            assert frame.caller and frame.call
            frame.lanes_inside -= group.size
            if not frame.lanes_inside:
                del self.frames[frame.key]
            self._queue(frame.caller, frame.call.successors[0], group.lanes)
        else:
            targets = group.spread(code.selector(group))
            for target in np.unique(targets).tolist():
                lanes = group.lanes[targets == target]
                if block.ending == "switch":
                    self._queue(frame, block.successors[target], lanes)
                else:
                    routine = self.wave.launch.linker.routine_at(target, block.instructions[-1].line)
                    self._call(frame, block, routine, lanes)

    def _call(self, caller: Frame, block: BasicBlock, routine: Routine, lanes: np.ndarray) -> None:
        key, call = (*caller.key, block.order, routine.address), block.instructions[-1]
        line = call.line or caller.line
        if len(key) > 2 * MAX_CALL_DEPTH:
            findings = self.wave.launch.findings
            thread = findings.thread(self.wave.first_thread + lanes[0])
            findings.add(messages.endless_recursion(line, thread, MAX_CALL_DEPTH, findings.names))
            raise Stopped
        if key not in self.frames:
            addresses = {name: caller.top + offset for name, offset in routine.offsets.items()}
            # The callee's results and parameters are the caller's variables under other names.
            passed = [item.name for operand in call.operands for item in operand.items]
            declared = routine.function.results + routine.function.parameters
            for variable, name in zip(declared[::-1], passed[::-1], strict=False):
                addresses[variable.name] = caller.addresses[name]
            top = caller.top + routine.frame_size
            self.frames[key] = Frame(routine, addresses, top, key, line, caller, block)
            self.wave.reserve_stack(top)
        self.frames[key].lanes_inside += len(lanes)
        self._queue(self.frames[key], routine.flow.entry, lanes)

"""Tells loops that are long from loops that never end, and notices those that wait for other threads.

Work is measured in units of a few microseconds of simulation, computed from the instructions and lanes,
so the verdict is the same on every machine. A loop may go on for as long as lanes keep leaving it, or one
of its exit tests closes in on its limit fast enough.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from . import messages
from .findings import Stopped
from .flow import BasicBlock, Loop
from .lanes import UNSET, Group

FIRST_LOOK = 15_000
PATIENCE = 300_000  # between looks
LONGEST_LOOP = 100_000_000
_EXTRA_LOOKS = 10  # for a loop that is busy, but whose end cannot be foreseen
_FEW_ITERATIONS = 64  # a counter that doubles starts slowly
_TURN = 64  # iterations after which a loop that might be waiting lets others run
_SLEEP_WORK = 80

Gap = Callable[[Group], float]  # how far apart the two sides of an exit test are


@dataclass(frozen=True)
class _Look:
    size: int
    gaps: list[float]
    state: int  # a hash of the registers


@dataclass
class Watch:
    """One run of one loop."""

    next_look: float
    iterations: int = 0
    last_size: int = 0
    asleep_since: float | None = None
    last_look: _Look | None = None
    extra_looks: int = 0

    def should_sleep(self, latch: BasicBlock, gaps: Sequence[Gap], group: Group) -> bool:
        """Called whenever lanes are about to go round again."""
        wave, loop = group.wave, latch.loop
        assert loop
        if self.asleep_since is not None:
            self.next_look += wave.work - self.asleep_since
            self.asleep_since = None
            return False
        self.iterations += 1
        if wave.work > self.next_look:
            values = (group.registers[name] for name in latch.live)
            state = hash(tuple(np.asarray(value).tobytes() for value in values if value is not UNSET))
            self._judge(loop, _Look(group.size, [gap(group) for gap in gaps], state), group)
        is_stuck, self.last_size = group.size == self.last_size, group.size
        if is_stuck and (loop.polls or (loop.may_wait and self.iterations % _TURN == 0)):
            wave.work += _SLEEP_WORK
            self.asleep_since = wave.work
        return self.asleep_since is not None

    def _judge(self, loop: Loop, now: _Look, group: Group) -> None:
        wave, before, self.last_look = group.wave, self.last_look, now
        self.next_look = wave.work + PATIENCE / (wave.launch.resident_waves if loop.polls else 1)
        if before is None or now.size != before.size or any(map(self._closes_in, before.gaps, now.gaps)):
            return
        is_searching = loop.follows_data and (loop.stores or now.state != before.state)
        # Lanes that take turns at a lock pass the loops around it in no particular order.
        takes_turns = loop.may_wait and not loop.polls and not wave.is_in_order and now.state != before.state
        if (
            (is_searching or takes_turns)
            and self.extra_looks < _EXTRA_LOOKS
            and not wave.launch.findings.found
        ):
            self.extra_looks += 1
            return
        findings = wave.launch.findings
        thread, line = findings.thread(group.threads[0]), loop.line or group.frame.line
        findings.add(messages.endless_loop(line, thread, self.iterations, loop.polls, findings.names))
        raise Stopped

    def _closes_in(self, before: float, now: float) -> bool:
        is_fast_enough = now * PATIENCE < (before - now) * LONGEST_LOOP
        return now < before and (is_fast_enough or self.iterations < _FEW_ITERATIONS)

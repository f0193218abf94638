"""Tells loops that are long from loops that never end, and notices those that wait for other threads.

Work is measured in units of roughly a microsecond of simulation, computed from the instructions and lanes,
so the verdict is the same on every machine. A loop may go on for as long as lanes keep leaving it, or one
of its exit tests closes in on its limit fast enough.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from . import messages
from .findings import Stopped
from .flow import Loop
from .lanes import Group

FIRST_LOOK = 30_000
PATIENCE = 600_000
LONGEST_LOOP = 200_000_000
_TURN = 64  # iterations after which a loop that might be waiting lets others run

Gap = Callable[[Group], float]  # how far apart the two sides of an exit test are


@dataclass
class Watch:
    """One run of one loop."""

    next_look: float
    iterations: int = 0
    last_size: int = 0
    asleep_since: float | None = None
    seen_size: int = 0
    seen_gaps: Sequence[float] = ()

    def should_sleep(self, loop: Loop, gaps: Sequence[Gap], group: Group) -> bool:
        """Called whenever lanes are about to go round again."""
        wave = group.wave
        if self.asleep_since is not None:
            self.next_look += wave.work - self.asleep_since
            self.asleep_since = None
            return False
        self.iterations += 1
        if wave.work > self.next_look:
            self._look(loop, [gap(group) for gap in gaps], group)
        is_stuck, self.last_size = group.size == self.last_size, group.size
        if is_stuck and (loop.polls or (loop.may_wait and self.iterations % _TURN == 0)):
            self.asleep_since = wave.work
        return self.asleep_since is not None

    def _look(self, loop: Loop, gaps: list[float], group: Group) -> None:
        wave = group.wave
        # Lanes that take turns at a lock pass the loops around it in no particular order.
        patience = PATIENCE if wave.is_in_order or loop.polls or not loop.may_wait else 10 * PATIENCE
        closes_in = any(
            now < before and now * patience < (before - now) * LONGEST_LOOP
            for before, now in zip(self.seen_gaps, gaps, strict=False)
        )
        if group.size == self.seen_size and not closes_in:
            findings = wave.launch.findings
            thread, line = findings.thread(group.threads[0]), loop.line or group.frame.line
            findings.add(messages.endless_loop(line, thread, self.iterations, loop.polls, findings.names))
            raise Stopped
        self.seen_size, self.seen_gaps = group.size, gaps
        self.next_look = wave.work + patience / wave.launch.resident_waves

"""Lets threads that retry or wait lose many tries at once, so that a loop which would give up does so."""

from collections import deque

import numpy as np

from course_kernels.simulator.machine.lanes import Group
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.machine.waiting import LoopRun
from course_kernels.simulator.ptx.flow import BasicBlock
from course_kernels.simulator.ptx.retries import retries_in
from course_kernels.simulator.rehearsal.counting import SAMPLES, Test, bits, even_steps


class Unlucky(Observer):
    """Watches a loop's first trips, then raises its count of tries, but never past its limit."""

    def __init__(self, lost_tries: int) -> None:
        self._lost_tries = lost_tries
        self._trips: dict[BasicBlock, deque[tuple[np.ndarray, list[np.ndarray]]]] = {}

    def on_iteration(self, run: LoopRun, group: Group) -> None:
        routine = group.frame.routine
        if run.iterations > SAMPLES or not (retries := retries_in(routine.flow, run.latch)):
            return
        limits = [Test(routine, test, set()) for test in retries.limits]
        counts = [group.spread(bits(group.registers[name])) for name in retries.counters]
        gaps = [limit.gap(group) for limit in limits]
        trips = self._trips.setdefault(run.latch, deque(maxlen=SAMPLES))
        trips.append((group.lanes, gaps + counts))
        if run.iterations < SAMPLES or not all(np.isin(group.lanes, lanes).all() for lanes, _ in trips):
            return
        of_these_lanes = deque([one[np.isin(lanes, group.lanes)] for one in seen] for lanes, seen in trips)
        if steps := even_steps(of_these_lanes):
            left = [limit.trips(gap, step) for limit, gap, step in zip(limits, gaps, steps, strict=False)]
            lost = np.clip(np.minimum.reduce(left), 0, self._lost_tries // retries.tries_a_trip)
            for name, count, step in zip(retries.counters, counts, steps[len(gaps) :], strict=True):
                group.registers[name] = count + step * lost.astype(count.dtype)
            group.written.update(retries.counters)

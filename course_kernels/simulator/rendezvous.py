"""Holds lanes at barriers and warp operations until the others come, and reports those that never will."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from . import messages
from .flow import BasicBlock, forks_around, skips
from .instructions.collectives import Collective
from .lanes import FULL_MASK, LANE_BITS, WARP, Group, Value
from .wave import Wave

Key = tuple[int, ...]  # a place in the program: the calls that led there, then the basic block


@dataclass(eq=False)
class Stop:
    group: Group
    block: BasicBlock
    sync: Collective | Any

    @property
    def key(self) -> Key:
        return (*self.group.frame.key, self.block.order)

    @property
    def line(self) -> int:
        return self.sync.instruction.line or self.group.frame.line

    def only(self, selection: np.ndarray) -> "Stop":
        return Stop(self.group.subset(selection), self.block, self.sync)


class Rendezvous:
    def __init__(self, wave: Wave, resume: Callable[[Stop], None]) -> None:
        self.wave, self.resume = wave, resume
        self.findings = wave.launch.findings
        self.stops: dict[Key, Stop] = {}

    def take(self, key: Key) -> list[np.ndarray]:
        return [self.stops.pop(key).group.lanes] if key in self.stops else []

    def arrive(self, stop: Stop) -> bool:
        """Carries out the instruction if all of the group can. Otherwise it takes the group over."""
        complete = self._complete([stop])[0]
        if complete.all():
            self._execute([stop])
            return True
        stop.group.save(stop.block.live)
        self.stops[stop.key] = stop
        self._let_go([stop], [complete])
        return False

    def release(self) -> bool:
        """With no lane left to run, frees those whose partners have exited or stand in another branch."""
        for stop in self._sorted():
            if self._let_go([stop], self._complete([stop])):
                self.wave.is_in_order &= not stop.sync.is_warp_wide
                return True
        alike: dict[str, list[Stop]] = {}
        for stop in self._sorted():
            if stop.sync.is_warp_wide:
                alike.setdefault(stop.sync.instruction.opcode, []).append(stop)
        for stops in alike.values():
            for first, second in combinations(list(stops), 2):
                same_call = first.group.frame is second.group.frame
                if same_call and second in stops and skips(first.block, second.block):
                    stops.remove(second)
            if len(stops) > 1 and self._let_go(stops, self._complete(stops)):
                self.wave.is_in_order = False
                return True
        return False

    def break_deadlock(self) -> bool:
        """Reports lanes that wait for each other, then lets them go on so that the launch can end."""
        stops = self._sorted()
        if not stops:
            return False
        self.wave.is_in_order = False
        in_warp = [stop for stop in stops if stop.sync.is_warp_wide]
        if in_warp:
            group = in_warp[0].group
            self._report_absent_lane(in_warp[0], self._missing(group, in_warp[0].sync.mask(group)))
        elif all(kind != "barrier" for kind, _ in self.findings.found):  # one slip offsets all later barriers
            self._report_other_barrier(stops[0])
        chosen = in_warp[:1] or [
            s for s in stops if s.sync.instruction.opcode == stops[0].sync.instruction.opcode
        ]
        return self._let_go(chosen, [np.True_] * len(chosen))

    def check_bypass(self, group: Group, block: BasicBlock) -> None:
        """Lanes that run the code after a place where others wait for them have skipped it."""
        if not self.wave.is_in_order or block.order < 0 or block.ending in ("sync", "return"):
            return
        for stop in self.stops.values():
            frame, place = stop.group.frame, stop.block
            while frame is not group.frame and frame.caller and frame.call:
                place = frame.call
                frame = frame.caller
            if frame is not group.frame or block not in place.later or not block.instructions:
                continue
            if self.findings.has("mask" if stop.sync.is_warp_wide else "barrier", stop.line):
                continue
            if stop.sync.is_warp_wide:
                if all(item.name == "setp" for item in block.instructions):
                    continue  # a test moved here from elsewhere: what follows has the line to report
                present = np.zeros(self.wave.size // WARP, np.uint32)
                present[group.warp] = group.present
                missing = stop.sync.mask(stop.group) & present[stop.group.warp]
                if missing.any() and not self._is_early_return(place, block):
                    work = [item for item in block.instructions if item.name not in ("ret", "bra")]
                    self._report_absent_lane(stop, missing, (work or block.instructions)[-1].line)
            else:
                _, waiting, passing = np.intersect1d(stop.group.block, group.block, return_indices=True)
                if len(waiting) and not self._is_early_return(place, block):
                    self._report_barrier(stop, waiting[0], group.threads[passing[0]], None)

    def _is_early_return(self, skipped: BasicBlock, block: BasicBlock) -> bool:
        """The compiler merges `{ out[i] = 0; return; }` with a later store: only the source tells."""
        lines, end = self.wave.launch.report.source.split("\n"), skipped.instructions[-1].line
        for fork in forks_around(skipped, block):
            start = fork.instructions[-1].line
            text = "\n".join(lines[start - 1 : end if end == start else end - 1])
            if re.search(r"\breturn\s*;", re.sub(r"//.*", "", text)):
                return True
        return False

    def _sorted(self) -> list[Stop]:
        return [self.stops[key] for key in sorted(self.stops)]

    def _team(self, stops: list[Stop]) -> tuple[Group, list[np.ndarray]]:
        """All the lanes of these stops as one group, and each stop's places in it."""
        lanes = np.sort(np.concatenate([stop.group.lanes for stop in stops]))
        places = [np.searchsorted(lanes, stop.group.lanes) for stop in stops]
        return Group(self.wave, stops[0].group.frame, lanes), places

    def _complete(self, stops: list[Stop]) -> list[Value]:
        """For the lanes of each stop, whether everyone that they wait for is at one of these stops."""
        wave, sync = self.wave, stops[0].sync
        if len(stops) > 1:
            team, places = self._team(stops)
            mask = _merge([stop.sync.mask(stop.group) for stop in stops], places, team.size)
        else:
            team = stops[0].group
            is_everyone = team.size == wave.alive_count
            if is_everyone or (sync.is_warp_wide and team.has_whole_warps):
                return [np.True_]
            places, mask = [slice(None)], sync.mask(team)  # type: ignore[list-item]
        if sync.is_warp_wide:
            complete = self._missing(team, mask) == 0
        else:
            alive = np.bitwise_count(wave.alive_masks).reshape(wave.blocks, -1).sum(axis=1)
            arrived = np.bincount(team.block, minlength=wave.blocks)
            complete = arrived[team.block] >= alive[team.block]
        return [complete[place] for place in places]

    def _missing(self, team: Group, mask: Value) -> np.ndarray:
        return mask & self.wave.alive_masks[team.warp] & ~team.present

    def _let_go(self, stops: list[Stop], complete: list[Value]) -> bool:
        going = []
        for stop, chosen in zip(stops, complete, strict=True):
            if chosen.all():
                going.append(self.stops.pop(stop.key))
            elif chosen.any():
                going.append(stop.only(chosen))
                self.stops[stop.key] = stop.only(~chosen)
        if going:
            self._execute(going)
        for stop in going:
            self.resume(stop)
        return bool(going)

    def _execute(self, stops: list[Stop]) -> None:
        first = stops[0]
        operands = [[read(stop.group) for read in (stop.sync.mask, *stop.sync.inputs)] for stop in stops]
        if len(stops) == 1:
            team, inputs = first.group, operands[0]
        else:
            team, places = self._team(stops)
            inputs = [_merge(list(values), places, team.size) for values in zip(*operands, strict=True)]
        if first.sync.is_warp_wide:
            self._check_masks(first.line, team, inputs[0])
            self.wave.ordering.meet(team, inputs[0], first.sync.orders_memory)
        else:
            self.wave.pass_barrier(team)
        results = first.sync.compute(team, *inputs)
        for index, stop in enumerate(stops):
            for write, result in zip(stop.sync.outputs, results, strict=False):
                write(stop.group, result[places[index]] if len(stops) > 1 and result.ndim else result)
        if len(stops) > 1:  # the registers of the first stop mean nothing to the lanes of the others
            self.wave.undefined.assign(team, first.sync.instruction.writes, None)

    def _check_masks(self, line: int, team: Group, mask: Value) -> None:
        if (mask.ndim == 0 and mask == FULL_MASK) or self.findings.has("mask", line):
            return
        masks, thread, names = team.spread(mask), self.findings.thread, self.findings.names
        outside = np.flatnonzero(masks & LANE_BITS[team.lane] == 0)
        if len(outside):
            index = outside[0]
            culprit, lane = thread(team.threads[index]), int(team.lane[index])
            self.findings.add(messages.not_in_own_mask(line, int(masks[index]), culprit, lane, names))
        elif mask.ndim:
            leaders = _lowest_lane(masks & team.present)
            theirs = team.by_warp(masks)[team.row, leaders]
            for index in np.flatnonzero((masks ^ theirs) & team.present)[:1]:
                own = team.threads[index]
                pair = thread(own), thread(own - own % WARP + leaders[index])
                self.findings.add(
                    messages.unequal_masks(line, (int(masks[index]), int(theirs[index])), pair, names)
                )

    def _report_absent_lane(self, stop: Stop, missing: np.ndarray, where: int | None = None) -> None:
        """`missing` has, for each waiting lane, the lanes of its mask that will not come."""
        group, thread, index = stop.group, self.findings.thread, np.flatnonzero(missing)[0]
        mask = int(group.spread(stop.sync.mask(group))[index])
        absent = group.warp[index] * WARP + _lowest_lane(missing[index])
        where = where or next((s.line for s in self.stops.values() if absent in s.group.lanes), stop.line)
        waiting, missed = thread(group.threads[index]), thread(self.wave.first_thread + absent)
        self.findings.add(messages.absent_lane(stop.line, mask, waiting, missed, where, self.findings.names))

    def _report_other_barrier(self, stop: Stop) -> None:
        for other in self._sorted()[1:]:
            for index in np.flatnonzero(other.group.block == stop.group.block[0])[:1]:
                self._report_barrier(stop, 0, other.group.threads[index], other.line)

    def _report_barrier(self, stop: Stop, index: int, other: int, other_line: int | None) -> None:
        waiting, thread = stop.group.threads[index], self.findings.thread
        self.findings.add(
            messages.divergent_barrier(
                stop.line, thread(waiting), thread(other), other_line, self.findings.names
            )
        )


def _lowest_lane(masks: Value) -> Value:
    return np.bitwise_count((masks - np.uint32(1)) & ~masks).astype(np.int64) % WARP


def _merge(values: list[Value], places: list[np.ndarray], size: int) -> np.ndarray:
    merged = np.empty(size, values[0].dtype)
    for value, place in zip(values, places, strict=True):
        merged[place] = value.view(merged.dtype)
    return merged

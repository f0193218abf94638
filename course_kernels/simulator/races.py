"""Checks each access against the earlier ones: races, and reads of shared memory that nobody wrote."""

from functools import cached_property

import numpy as np

from . import messages
from .access import Access
from .shadow import LINE_MASK, THREAD_BITS, THREAD_MASK, TIME_SHIFT, Touch, Visitors, stamp

_LARGEST_STRUCT = 64


class _Check:
    def __init__(self, access: Access, verb: str) -> None:
        self.access, self.verb = access, verb
        self.group, self.shadow = access.group, access.region.shadow
        self.wave = self.group.wave
        self.ordering = self.wave.ordering
        self.stamp = stamp(self.wave.launch.time, access.line)
        # Earlier accesses to shared memory are behind a barrier. Global memory has no such time.
        self.floor = self.ordering.floor if self.shadow.is_shared else 1

    def prepare(self, *conflicting: Visitors) -> list[Visitors]:
        """Settles the visitors that matter. That can split pieces, so it comes before `pieces` is used."""
        recent = [visitors for visitors in conflicting if visitors.time >= self.floor]
        for visitors in recent:
            self.shadow.settle(visitors, self.ordering.block_size)
        return recent

    @cached_property
    def _covered(self) -> tuple[np.ndarray, int]:
        return self.shadow.pieces(self.access.positions, self.access.site.width)

    @property
    def pieces(self) -> np.ndarray:
        return self._covered[0]

    def per_piece(self, values: np.ndarray) -> np.ndarray:
        return values if self._covered[1] == 1 else values.repeat(self._covered[1])

    def join(self, visitors: Visitors) -> None:
        visit = Touch(self.access.positions, self.access.site.width, self.group.threads, self.stamp)
        self.shadow.visit(visitors, visit, self.ordering.block_size)

    def against_writes(self, new_values: np.ndarray | None = None) -> None:
        if self.shadow.write_time < self.floor:
            return
        suspects, stamps = self._unordered("write", False)
        if len(suspects) and new_values is not None:  # writing the same value twice harms no one
            differs = self.per_piece(self.access.read() != new_values)[suspects]
            suspects, stamps = suspects[differs], stamps[differs]
        self.report(suspects, stamps, "writes")

    def against(self, visitors: Visitors) -> None:
        are_reads = visitors is self.shadow.reads
        for name in (visitors.other, visitors.latest):
            suspects, stamps = self._unordered(name, are_reads)
            if len(suspects) and not are_reads and "watched" in self.shadow.tables:
                # A thread that has seen the last update of a counter or flag may use it freely.
                pieces, lanes = self.pieces[suspects], self.per_piece(self.group.lanes)[suspects]
                has_seen = self.ordering.acquired[lanes] >= self.shadow.table("signal")[pieces]
                racing = ~(has_seen & self.shadow.tables["watched"][pieces])
                suspects, stamps = suspects[racing], stamps[racing]
            self.report(suspects, stamps, "reads" if are_reads else messages.UPDATES)

    def against_other_blocks(self, atomics: Visitors) -> None:
        self.prepare(atomics)
        size = self.ordering.block_size
        for name in (atomics.other, atomics.latest):
            suspects, stamps = self._unordered(name, False)
            foreign = (stamps & THREAD_MASK) // size != self.per_piece(self.group.threads)[suspects] // size
            self.report(suspects[foreign], stamps[foreign], messages.UPDATES)

    def _unordered(self, table: str, were_reads: bool) -> tuple[np.ndarray, np.ndarray]:
        pieces = self.pieces
        if table not in self.shadow.tables:
            return pieces[:0], pieces[:0]
        stamps = self.shadow.tables[table][pieces]
        recent = stamps >= self.floor << TIME_SHIFT
        if not recent.any():
            return pieces[:0], pieces[:0]
        suspects = np.flatnonzero(recent & (stamps & THREAD_MASK != self.per_piece(self.group.threads)))
        if len(suspects):
            lanes = self.per_piece(self.group.lanes)[suspects]
            suspects = suspects[self.ordering.unordered(stamps[suspects], lanes, were_reads)]
        return suspects, stamps[suspects]

    def report(self, suspects: np.ndarray, stamps: np.ndarray, other_verb: str) -> None:
        findings, access = self.wave.launch.findings, self.access
        if not len(suspects) or findings.has("race", access.line):
            return
        # The farthest pair decides the cure: __syncwarp() does nothing for two warps.
        own, others = self.per_piece(self.group.threads)[suspects], stamps & THREAD_MASK
        size = self.ordering.block_size
        distance = (own >> 5 != others >> 5).astype(int) + (own // size != others // size)
        chosen = int(distance.argmax())
        index = int(suspects[chosen]) // self._covered[1]
        is_contended = self.verb == "writes" and (access.positions == access.positions[index]).sum() > 1
        findings.add(
            messages.race(
                access.element(index),
                messages.Party(findings.thread(own[chosen]), self.verb, access.line),
                messages.Party(
                    findings.thread(others[chosen]),
                    other_verb,
                    int(stamps[chosen]) >> THREAD_BITS & LINE_MASK,
                ),
                int(distance[chosen]),
                bool(is_contended),
                findings.names,
            )
        )

    def require_initialized(self) -> None:
        if not self.shadow.is_shared:
            return
        pieces = self.pieces
        written = self.shadow.table("initialized", np.bool_)[pieces]
        findings, access = self.wave.launch.findings, self.access
        if not written.all() and not findings.has("uninitialized", access.line):
            if access.site.only_copies and self._has_padding(int(pieces[written.argmin()])):
                return
            index = int(written.argmin()) // self._covered[1]
            party = messages.Party(findings.thread(self.group.threads[index]), self.verb, access.line)
            findings.add(messages.uninitialized(access.element(index), party, findings.names))

    def _has_padding(self, unwritten: int) -> bool:
        """Padding follows written bytes, and is unwritten at the same place in every struct of the array."""
        shadow, region = self.shadow, self.access.region
        block, place = divmod(unwritten, region.stride // shadow.piece)
        written = shadow.tables["initialized"].reshape(self.wave.blocks, -1)[block]
        if not shadow.has_padding and written[max(place - 12 // shadow.piece, 0) : place].any():
            periods = range(2, _LARGEST_STRUCT // shadow.piece + 1)
            fitting = (period for period in periods if region.size % (period * shadow.piece) == 0)
            shadow.has_padding = any(not written[place % period :: period].any() for period in fitting)
        return shadow.has_padding

    def initialize(self) -> None:
        if self.shadow.is_shared:
            pieces = self.pieces
            self.shadow.table("initialized", np.bool_)[pieces] = True

    def acquire(self, signals: np.ndarray | None = None) -> None:
        pieces = self.pieces
        self.shadow.table("watched", np.bool_)[pieces] = True
        if signals is None:
            signals = self.shadow.table("signal")[pieces[:: self._covered[1]]]
        self.ordering.acquire(self.group, signals)


def check_load(access: Access) -> None:
    check = _Check(access, "reads")
    shadow, is_watching = check.shadow, access.site.is_strong
    recent = [] if is_watching else check.prepare(shadow.atomics)
    check.require_initialized()
    if is_watching:
        check.acquire()
    check.against_writes()
    for visitors in recent:
        check.against(visitors)
    if not is_watching:
        check.join(shadow.reads)


def check_store(access: Access, values: np.ndarray) -> None:
    """Runs before memory changes."""
    check = _Check(access, "writes")
    shadow = check.shadow
    recent = check.prepare(shadow.reads, shadow.atomics)
    check.against_writes(values)
    pieces, positions = check.pieces, access.positions
    stamps, table = check.per_piece(access.group.threads) + check.stamp, shadow.table("write")
    table[pieces] = stamps
    shadow.write_time = check.wave.launch.time
    if not (positions[1:] > positions[:-1]).all():
        winners = table[pieces]
        losers = np.flatnonzero(winners != stamps)
        rivals = np.searchsorted(access.group.threads, winners[losers] & THREAD_MASK)
        losers = losers[check.per_piece(values)[losers] != values[rivals]]
        check.report(losers, winners[losers], "writes")
    for visitors in recent:
        check.against(visitors)
    check.initialize()


def check_atomic(access: Access, turns: np.ndarray | None, reads: bool) -> None:
    """An atomic, or a volatile store. `turns` is the order of the lanes, if they look at the old values."""
    check = _Check(access, messages.UPDATES if access.site.kind == "atomic" else "writes")
    shadow, group, launch = check.shadow, access.group, check.wave.launch
    recent = check.prepare(shadow.reads)
    if reads:
        check.require_initialized()
    else:
        check.initialize()
    if turns is not None or check.ordering.scopes or "watched" in shadow.tables:
        signals = launch.signals + 1 + (np.arange(group.size) if turns is None else turns)
        launch.signals += group.size
        check.ordering.publish(group, signals)
        pieces = check.pieces
        np.maximum.at(shadow.table("signal"), pieces, check.per_piece(signals))
        if turns is not None:
            check.acquire(signals)
    check.against_writes()
    for visitors in recent:
        check.against(visitors)
    check.join(shadow.atomics)
    if not shadow.is_shared and access.site.is_block_scoped:
        check.join(shadow.block_atomics)
        _Check(access, check.verb).against_other_blocks(shadow.atomics)
    elif shadow.block_atomics.time:
        _Check(access, check.verb).against_other_blocks(shadow.block_atomics)

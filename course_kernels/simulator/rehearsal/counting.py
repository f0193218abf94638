"""What the code alone says of a loop: which registers steer it, and whether they only count."""

from collections import Counter, deque
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from course_kernels.simulator.machine.instructions.decoder import Decoder
from course_kernels.simulator.machine.lanes import Group
from course_kernels.simulator.ptx.flow import BasicBlock
from course_kernels.simulator.ptx.linker import Routine
from course_kernels.simulator.ptx.parser import Instruction

SAMPLES = 4  # trips in a row over which a counter must have moved evenly
_LINEAR = {"add", "sub", "mov", "cvt", "shl", "mul", "mad"}
_INTEGERS = {f"{letter}{bits}" for letter in "sub" for bits in (32, 64)}
_LOGIC = {"and.pred", "or.pred", "not.pred"}
_EXACT_FLOATS = 2**52
_CLOCKS = ("%clock", "%globaltimer")
_COLLECTIVES = ("bar", "barrier", "shfl", "vote", "match", "redux", "activemask")
_LISTENING = (*_COLLECTIVES, "membar", "fence")


class Test:
    """A comparison of integers that can end a loop."""

    def __init__(self, routine: Routine, instruction: Instruction, inputs: set[Instruction]) -> None:
        decoder = Decoder(routine, instruction)
        self.is_equality = instruction.has("eq", "ne")
        self.kind = f"s{decoder.type[1:]}" if self.is_equality else decoder.type
        # An unsigned counter may pass zero on purpose, also where it is widened for the comparison.
        self.may_wrap = self.kind.startswith("u") or any(
            item.has("u32") and (item.name == "cvt" or item.has("wide")) for item in inputs
        )
        self._left, self._right = (decoder.read(operand, self.kind) for operand in decoder.operands[1:3])

    def gap(self, group: Group) -> np.ndarray:
        left, right = self._left(group).astype(float), self._right(group).astype(float)
        return group.spread(np.where(abs(left) + abs(right) < _EXACT_FLOATS, left - right, np.nan))

    def trips(self, gap: np.ndarray, step: np.ndarray) -> np.ndarray:
        """For each lane, how many trips certainly leave the outcome as it is. Infinity for all of them."""
        is_closing, is_leaving = gap * step < 0, (gap * step > 0) & (not self.may_wrap)
        if self.is_equality:
            # Round and round its range, a counter meets only multiples of its step's lowest bit.
            whole = step.astype(np.int64)
            never = (np.fmod(gap, whole & -whole) != 0) | (is_leaving & (self.kind == "s64"))
        else:
            never = is_leaving
        return np.where(never | (step == 0), np.inf, np.where(is_closing, np.floor(-gap / step) - 1, 0))


class Counting:
    def __init__(self, routine: Routine, latch: BasicBlock) -> None:
        assert latch.loop
        self.routine, self.flow, self.latch, self.loop = routine, routine.flow, latch, latch.loop
        self.inside = {item for block in self.loop.blocks for item in block.instructions}
        self.carried = latch.live & {name for item in self.inside for name in item.writes}
        blocks = self.loop.blocks
        self.calls = any(item.name == "call" and _is_defined(routine, item) for item in self.inside)
        self.exits = [block for block in blocks if not all(map(self.loop.holds, block.successors))]
        deciding = self.flow.origins(_deciders(blocks)) & self.inside
        self.deciding = sorted(self.carried & {name for item in deciding for name in item.writes})
        self.reads_clock = any(map(_reads_clock, self.inside))
        self.is_self_contained = not self.calls and not any(map(_has_outside_input, deciding))
        # Nothing in it can bring word from another thread, short of a race.
        self.is_deaf = not self.loop.may_wait and not any(item.name in _LISTENING for item in self.inside)

    @cached_property
    def tests(self) -> list[Test]:
        """All that can end the loop, if each compares counters. Otherwise none."""
        tests = self.loop.tests
        if self.calls or not all(_INTEGERS.intersection(test.modifiers) for test in tests):
            return []
        if not all(map(self._is_on_every_trip, self.exits)) or not self.only_count(_deciders(self.exits)):
            return []
        return [Test(self.routine, test, self.flow.origins(test.reads) & self.inside) for test in tests]

    @cached_property
    def steering(self) -> set[Instruction]:
        """The instructions of the whole function on which an address or a branch depends."""
        operands = [operand for item in self.flow.instructions for operand in item.operands]
        addresses = [name for operand in operands if operand.kind == "address" for name in operand.registers]
        return self.flow.origins([*addresses, *_deciders(self.flow.blocks)])

    @cached_property
    def counters(self) -> list[str]:
        """The registers to advance so as to skip trips. None if anything else that steers changes too."""
        has_calls = any(
            item.name == "call" and _is_defined(self.routine, item) for item in self.flow.instructions
        )
        names = self.carried & {name for item in self.steering for name in item.writes}
        is_alone = self.routine.function.is_kernel and not has_calls
        return sorted(names) if is_alone and self.only_count(names) else []

    def only_count(self, registers: Iterable[str]) -> bool:
        return self.flow.origins(registers) & self.inside <= self._linear

    @cached_property
    def _linear(self) -> set[Instruction]:
        """Integer arithmetic that runs on every trip, and is alone in writing its result."""
        writers = Counter(name for item in self.inside for name in item.writes)
        return {
            item
            for block in filter(self._is_on_every_trip, self.loop.blocks)
            for item in block.instructions
            if all(writers[name] == 1 for name in item.writes)
            and (_is_linear(item) or item in self.loop.tests)
        }

    def _is_on_every_trip(self, block: BasicBlock) -> bool:
        reached, front = {block}, set(self.latch.successors) - {block}
        while front:
            reached |= front
            front = {to for at in front for to in at.successors if self.loop.holds(to)} - reached
        return self.latch not in reached


def bits(value: np.ndarray) -> np.ndarray:
    return value.view(f"u{value.itemsize}")


def even_steps(samples: deque[list[np.ndarray]]) -> list[np.ndarray] | None:
    """What each quantity gains in a trip, if that is the same in all of them."""
    if len(samples) < SAMPLES:
        return None
    gains = [np.diff(np.broadcast_arrays(*values), axis=0) for values in zip(*samples, strict=True)]
    return [gain[0] for gain in gains] if all((gain == gain[0]).all() for gain in gains) else None


def _deciders(blocks: Iterable[BasicBlock]) -> list[str]:
    """The registers that choose where these blocks lead."""
    names = []
    for block in blocks:
        if block.condition:
            names += block.condition.registers
        elif block.ending == "switch":
            names += block.instructions[-1].reads
    return names


def _is_linear(item: Instruction) -> bool:
    is_plain = _INTEGERS.union(("lo", "wide")).issuperset(item.modifiers)
    return item.opcode in _LOGIC or (item.name in _LINEAR and is_plain)


def _is_defined(routine: Routine, call: Instruction) -> bool:
    """False for printf and the like."""
    return call.callee.kind != "symbol" or call.callee.name in routine.linker.module.functions


def _reads_clock(item: Instruction) -> bool:
    return any(operand.name.startswith(_CLOCKS) for operand in item.operands)


def _has_outside_input(item: Instruction) -> bool:
    """Whether the result depends on memory or on other threads."""
    return item.name in _COLLECTIVES or any(operand.kind == "address" for operand in item.operands)

"""Finds the count of tries in a loop that retries or waits, and may give up."""

from collections.abc import Iterable
from typing import NamedTuple

from course_kernels.simulator.ptx.flow import BasicBlock, Flow, closure
from course_kernels.simulator.ptx.parser import Instruction

_ACCESSES = ("ld", "st", "atom", "red")
_COUNTING = ("add", "sub", "mov", "cvt", "selp", "setp")


class Retries(NamedTuple):
    limits: list[Instruction]  # the comparisons of the count
    counters: list[str]
    tries_a_trip: int  # several, if the compiler has unrolled the loop


def retries_in(flow: Flow, latch: BasicBlock) -> Retries | None:
    """None unless a try that succeeds ends the loop, and one that fails leaves no trace but its count."""
    loop = latch.loop
    assert loop
    inside = {item for block in loop.blocks for item in block.instructions}

    def writers(names: Iterable[str]) -> list[Instruction]:
        return [item for name in names for item in flow.definitions[name] if item in inside]

    def makers(names: Iterable[str]) -> set[Instruction]:
        return closure(writers(names), lambda item: writers(_values(item)))

    exits = [block for block in loop.blocks if not all(map(loop.holds, block.successors))]
    tries = flow.watching & makers(block.condition.name for block in exits if block.condition)
    limits = [test for test in loop.tests if all(map(_counts, {test, *makers(test.reads)}))]
    counting = makers(name for test in limits for name in test.reads)
    carried = {name for name in latch.live if writers([name])}
    counters = {name for name in carried if counting.intersection(writers([name]))}
    accesses = [item for item in inside if item.name in _ACCESSES]
    if (
        not (tries and counters)
        or any(item.name == "call" for item in inside)
        or not all(_only_tries(flow, item) for item in accesses)
        or counting & makers(name for item in accesses for name in item.reads)
        or any(name in _values(item) for name in carried - counters for item in makers([name]))
    ):
        return None
    return Retries(limits, sorted(counters), len(tries))


def _values(item: Instruction) -> list[str]:
    """What its result is made of. `failed && ++tries < limit` chooses between adding 1 and adding 0."""
    if item.name == "selp":
        return [name for operand in item.operands[1:3] for name in operand.registers]
    return [] if item.name in _ACCESSES else item.reads


def _counts(item: Instruction) -> bool:
    return item.name in _COUNTING and item.modifiers[-1][1:] in ("32", "64") and not item.has("f32", "f64")


def _only_tries(flow: Flow, access: Instruction) -> bool:
    adds_zero = access.has("add", "or") and flow.is_zero(access.operands[-1])
    return access.name == "ld" or access.has("cas") or adds_zero

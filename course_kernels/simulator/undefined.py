"""Follows values that were shuffled from lanes which took no part.

Reading such a value is harmless, and most warp reductions do it in lanes whose result is thrown away. It
becomes a finding when it reaches memory, or decides whether memory is written.
"""

import numpy as np

from . import messages
from .flow import BasicBlock
from .lanes import Group
from .ptx import Instruction, Operand

_BOOL = np.dtype(bool)
_WRITES_MEMORY = ("st", "atom", "red")


class Undefined:
    """For each register and lane, the shuffle that spoiled it (line, reading lane, source lane), or zero."""

    def __init__(self) -> None:
        self.marks: dict[str, np.ndarray] = {}

    def of(self, group: Group, names: list[str]) -> np.ndarray | None:
        found = [self.marks[name][group.lanes] for name in names if name in self.marks]
        return np.maximum.reduce(found) if found else None

    def assign(self, group: Group, names: list[str], marks: np.ndarray | None) -> None:
        for name in names:
            if marks is not None and marks.any():
                self.marks.setdefault(name, np.zeros(group.wave.size, np.int64))[group.lanes] = marks
            elif name in self.marks:
                self.marks[name][group.lanes] = 0
                if not self.marks[name].any():
                    del self.marks[name]

    def shuffle(
        self, instruction: Instruction, group: Group, sources: np.ndarray, absent: np.ndarray
    ) -> None:
        line = instruction.line or group.frame.line
        offered = self.of(group, instruction.operands[1].registers)
        passed_on = 0 if offered is None else group.by_warp(offered)[group.row, sources]
        marks = np.where(absent, (line + 1) << 32 | group.lanes << 5 | sources, passed_on)
        self.assign(group, instruction.writes[:1], marks)

    def follow(self, instruction: Instruction, group: Group) -> None:
        """Runs before the instruction does."""
        marks = self.of(group, instruction.reads)
        if marks is not None:
            operands = instruction.operands
            if instruction.name in (*_WRITES_MEMORY, "ld"):
                if not instruction.has("local", "param"):
                    self._report(group, marks, instruction.line)
                marks = None
            elif instruction.name == "selp" and operands[3].kind == "register":
                first, second, choice = (self._of_operand(group, operand) for operand in operands[1:])
                marks = np.maximum(np.where(_truth(group, operands[3]), first, second), choice)
            elif instruction.opcode in ("and.pred", "or.pred"):
                for operand in operands[1:]:  # one defined operand can settle the result
                    if operand.kind == "register":
                        settles = _truth(group, operand) == (instruction.name == "or")
                        marks = np.where(settles & (self._of_operand(group, operand) == 0), 0, marks)
        self.assign(group, instruction.writes, marks)

    def branch(self, block: BasicBlock, group: Group) -> None:
        marks = self.of(group, block.condition.registers if block.condition else [])
        guarded = [side for side in block.successors if len(side.predecessors) == 1]
        stores = [item for side in guarded for item in side.instructions if item.name in _WRITES_MEMORY]
        if marks is not None and stores:
            self._report(group, marks, stores[0].line)

    def _of_operand(self, group: Group, operand: Operand) -> np.ndarray:
        marks = self.of(group, operand.registers)
        return np.zeros(group.size, np.int64) if marks is None else marks

    def _report(self, group: Group, marks: np.ndarray, line: int) -> None:
        if marks.any():
            mark, findings = int(marks[marks.nonzero()[0][0]]), group.wave.launch.findings
            thread = findings.thread(group.wave.first_thread + ((mark & 0xFFFFFFFF) >> 5))
            use = line or group.frame.line
            findings.add(messages.undefined_shuffle((mark >> 32) - 1, thread, mark & 31, use, findings.names))


def _truth(group: Group, operand: Operand) -> np.ndarray:
    return group.registers[operand.name].view(_BOOL) ^ operand.negated

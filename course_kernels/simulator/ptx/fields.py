"""Finds where a bit field is read that is too wide to overflow in a small case, yet may in a large one."""

from typing import NamedTuple

from course_kernels.simulator.ptx.flow import BasicBlock, Flow
from course_kernels.simulator.ptx.parser import Instruction, integer

_WIDTHS = range(16, 26)  # 26 bits count all the elements that an exercise promises


class Field(NamedTuple):
    reading: Instruction
    bits: int
    shift: int = 0  # of its lowest bit, in the result


def fields_in(flow: Flow) -> dict[BasicBlock, list[Field]]:
    found = {block: list(filter(None, map(_field, block.instructions))) for block in flow.blocks}
    return {block: fields for block, fields in found.items() if fields}


def _field(item: Instruction) -> Field | None:
    if _reads_a_short(item):
        return Field(item, 16)
    if item.name not in ("and", "shr", "bfe") or item.has("pred") or item.operands[-1].kind != "number":
        return None
    width, number = int(item.modifiers[-1][1:]), integer(item.operands[-1].name)
    if item.name == "and":
        mask = number % 2**width
        field = Field(item, mask.bit_count(), mask.bit_length() - mask.bit_count())
    else:
        field = Field(item, width - number if item.name == "shr" else number)
    return field if field.bits in _WIDTHS else None


def _reads_a_short(item: Instruction) -> bool:
    """It loads one, or widens one to a larger integer. What a kernel is given is data, and no count."""
    if not item.modifiers or item.modifiers[-1] not in ("u16", "s16"):
        return False
    if item.name == "ld":
        return item.has("shared", "local")
    return item.name == "cvt" and item.modifiers[-2][0] in "su"

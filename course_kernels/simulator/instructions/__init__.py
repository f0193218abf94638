"""Turns each PTX instruction into a Python closure. Each module here holds one family of instructions."""

from collections.abc import Callable

import numpy as np

from ..lanes import Group
from . import atomics, bits, calls, comparisons, conversions, floats, integers, moves, transfers
from .collectives import COLLECTIVES, Collective
from .decoder import Decoder, Step, Unsupported
from .formats import FORMATS

_ANY_TYPE = {
    **atomics.INSTRUCTIONS,
    **bits.INSTRUCTIONS,
    **calls.INSTRUCTIONS,
    **comparisons.INSTRUCTIONS,
    **conversions.INSTRUCTIONS,
    **moves.INSTRUCTIONS,
    **transfers.INSTRUCTIONS,
}


def decode(decoder: Decoder) -> Step:
    """An instruction that the simulator lacks is an error only once a thread reaches it."""
    name = decoder.instruction.name
    is_float = any(kind.removesuffix("x2") in FORMATS for kind in decoder.types)
    build = _ANY_TYPE.get(name) or (floats.INSTRUCTIONS if is_float else integers.INSTRUCTIONS).get(name)
    try:
        if build is None:
            raise Unsupported
        step = build(decoder)
        decoder.finish()
    except Unsupported as reason:
        return decoder.refusal(reason)
    return step


def decode_collective(decoder: Decoder) -> Collective:
    try:
        collective = COLLECTIVES[decoder.instruction.name](decoder)
        decoder.finish()
    except Unsupported as reason:
        return Collective(decoder.instruction, decoder.refusal(reason), [], [], lambda *_: ())
    return collective


def gap_of(decoder: Decoder) -> Callable[[Group], float] | None:
    """How far apart the operands of a comparison are, in the lane where they are farthest."""
    kind = decoder.types[-1]
    if kind.startswith(("f16", "bf16")):
        return None
    if kind[0] in "bu" and decoder.instruction.has("eq", "ne"):
        kind = f"s{kind[1:]}"  # the compiler likes to count up to zero
    try:
        left, right = (decoder.read(operand, kind) for operand in decoder.operands[1:3])
    except Unsupported:
        return None
    return lambda group: float(np.max(np.abs(left(group).astype(float) - right(group).astype(float))))

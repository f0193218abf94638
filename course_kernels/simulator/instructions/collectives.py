"""Instructions that several lanes carry out together: barriers, shuffles, votes, matches and reductions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ..lanes import FULL_MASK, LANE_BITS, WARP, Group, Value
from ..ptx import Instruction
from ..report import EventKind
from .decoder import Decoder, Reader, Unsupported, Writer, elements

_ALL_LANES = np.uint32(FULL_MASK)


@dataclass
class Collective:
    instruction: Instruction
    mask: Reader  # the lanes of its warp that a lane waits for
    inputs: list[Reader]
    outputs: list[Writer]
    compute: Callable[..., tuple[Value, ...]]  # (lanes, mask, *inputs) -> outputs
    is_warp_wide: bool = True
    orders_memory: bool = False


def _log(kind: EventKind, instruction: Instruction, team: Group, **columns: Value) -> None:
    if team.wave.recorder:
        team.wave.recorder.log_collective(kind, instruction, team, **columns)


def _warp_wide(
    decoder: Decoder, inputs: list[Reader], result: str, compute: Callable[..., tuple[Value, ...]]
) -> Collective:
    decoder.require("sync")
    targets = zip(elements(decoder.operands[0]), (result, "pred"), strict=False)
    outputs = [decoder.write(target, kind) for target, kind in targets]
    return Collective(
        decoder.instruction, decoder.read(decoder.operands[-1], "b32"), inputs, outputs, compute
    )


def _source_lanes(mode: str, lane: np.ndarray, b: Value, c: Value) -> tuple[np.ndarray, np.ndarray]:
    """The lane that each lane reads, and whether that was in range. If not, it reads itself."""
    step, segment = b & 31, c >> 8 & 31
    limit = lane & segment | c & 31 & ~segment
    if mode == "up":
        source = lane - step
        return np.where(source >= limit, source, lane), source >= limit
    source = (
        lane + step if mode == "down" else lane ^ step if mode == "bfly" else lane & segment | step & ~segment
    )
    return np.where(source <= limit, source, lane), source <= limit


@lru_cache(maxsize=512)
def _uniform_source_lanes(mode: str, b: int, c: int) -> tuple[np.ndarray, np.ndarray]:
    return _source_lanes(mode, np.arange(WARP), b, c)


def _shuffle(decoder: Decoder) -> Collective:
    mode, instruction = decoder.require("up", "down", "bfly", "idx"), decoder.instruction
    needs_range = bool(decoder.routine.flow.used.intersection(instruction.writes[1:]))

    def compute(team: Group, mask: Value, value: Value, b: Value, c: Value) -> tuple[Value, ...]:
        wave, table = team.wave, team.by_warp(value)
        is_uniform = not (mask.ndim or b.ndim or c.ndim) and mask == FULL_MASK and team.has_whole_warps
        if is_uniform and not wave.undefined.marks:
            sources, in_range = _uniform_source_lanes(mode, int(b), int(c))
            result = table.take(sources, axis=1).ravel()
            if not (needs_range or wave.recorder):
                return (result,)
            sources, in_range = np.tile(sources, team.warps), np.tile(in_range, team.warps)
        else:
            sources, in_range = _source_lanes(mode, team.lane, b, c)
            result = table[team.row, sources]
            absent = mask & team.present & LANE_BITS[sources] == 0
            if wave.undefined.marks or absent.any():
                wave.undefined.shuffle(instruction, team, sources, absent)
                result[absent] = 0
        _log("shuffle", instruction, team, values=value, results=result, sources=sources)
        return result, in_range

    value, b, c = decoder.operands[1:4]
    inputs = [decoder.read_bits(value, "b32"), decoder.read(b, "s32"), decoder.read(c, "s32")]
    return _warp_wide(decoder, inputs, "b32", compute)


def _vote(decoder: Decoder) -> Collective:
    mode = decoder.require("all", "any", "uni", "ballot")

    def compute(team: Group, mask: Value, predicate: Value) -> tuple[Value, ...]:
        result = ballot = team.ballot(predicate) & mask
        if mode == "any":
            result = ballot != 0
        elif mode != "ballot":
            result = (ballot == team.present & mask) | ((ballot == 0) & (mode == "uni"))
        _log("vote", decoder.instruction, team, values=predicate, results=result)
        return (result,)

    return _warp_wide(decoder, [decoder.read(decoder.operands[1], "pred")], decoder.type, compute)


def _equal_lanes(team: Group, value: Value) -> np.ndarray:
    """For each lane, the mask of the lanes in its warp that hold the same value."""
    value = team.spread(value)
    if value.dtype.itemsize == 8:
        value = np.unique(value, return_inverse=True)[1]
    keys = np.sort(team.row << 37 | value.astype(np.int64) << 5 | team.lane)
    lane = keys & 31
    is_first = np.concatenate(([True], keys[1:] >> 5 != keys[:-1] >> 5))
    table = np.empty((team.warps, WARP), np.uint32)
    masks = np.bitwise_or.reduceat(LANE_BITS[lane], np.flatnonzero(is_first))
    table[keys >> 37, lane] = masks[np.cumsum(is_first) - 1]
    return table.ravel() if team.has_whole_warps else table[team.row, team.lane]


def _match(decoder: Decoder) -> Collective:
    wants_all = decoder.require("any", "all") == "all"

    def compute(team: Group, mask: Value, value: Value) -> tuple[Value, ...]:
        result = _equal_lanes(team, value) & mask
        if wants_all:
            result = result * (result == team.present & mask)
        _log("match", decoder.instruction, team, values=value, results=result)
        return result, result != 0

    return _warp_wide(decoder, [decoder.read(decoder.operands[1], decoder.type)], "b32", compute)


_REDUCTIONS: dict[str, np.ufunc] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _redux(decoder: Decoder) -> Collective:
    combine = _REDUCTIONS[decoder.require(*_REDUCTIONS)]

    def compute(team: Group, mask: Value, value: Value) -> tuple[Value, ...]:
        values, starts, member = team.spread(value), team.warp_starts, team.row
        if mask.ndim:  # several masks can divide a warp
            _, member, sizes = np.unique(team.row << 32 | mask, return_inverse=True, return_counts=True)
            values, starts = values[np.argsort(member, kind="stable")], np.cumsum(sizes) - sizes
        result = combine.reduceat(values, starts, dtype=values.dtype)[member]
        _log("reduce", decoder.instruction, team, values=value, results=result)
        return (result,)

    return _warp_wide(decoder, [decoder.read(decoder.operands[1], decoder.type)], decoder.type, compute)


def _barrier(decoder: Decoder) -> Collective:
    instruction, operands = decoder.instruction, decoder.operands
    decoder.ignore("cta", "aligned")
    is_warp_wide, reduces = bool(decoder.take("warp")), decoder.require("sync", "red") == "red"
    mode = decoder.require("popc", "and", "or") if reduces else None

    def compute(team: Group, mask: Value, predicate: Value = None) -> tuple[Value, ...]:
        result = None
        if mode:
            votes = team.spread(~predicate if mode == "and" else predicate)
            count = np.bincount(team.block[votes], minlength=team.wave.blocks).astype(np.uint32)[team.block]
            result = count if mode == "popc" else count == 0 if mode == "and" else count != 0
        _log("syncwarp" if is_warp_wide else "barrier", instruction, team, values=predicate, results=result)
        return (result,)

    if is_warp_wide:
        return Collective(instruction, decoder.read(operands[0], "b32"), [], [], compute, orders_memory=True)
    name, *count = operands[1:-1] if reduces else operands
    if count or name.kind != "number":
        raise Unsupported(f"{instruction.opcode} for part of a block")
    return Collective(
        instruction,
        lambda group: _ALL_LANES,
        [decoder.read(operands[-1], "pred")] if reduces else [],
        [decoder.write(operands[0], decoder.type)] if reduces else [],
        compute,
        is_warp_wide=False,
    )


COLLECTIVES: dict[str, Callable[[Decoder], Collective]] = {
    "bar": _barrier,
    "barrier": _barrier,
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _redux,
}

"""Loads, stores and fences."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from .. import memory, races
from ..access import Access, Site, resolve
from ..lanes import Group, Value
from ..ptx import Operand, integer
from ..shadow import Touch, stamp
from .decoder import DTYPES, Decoder, Reader, Step, Unsupported, elements
from .moves import SPACE_BASES, take_space

_CACHE_HINTS = ("ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc", "L1", "L2")
_SCOPES = {"cta": "block", "cluster": "block", "gpu": "device", "gl": "device", "sys": "device"}


class Request:
    """The part of decoding and running that loads, stores and atomics have in common."""

    def __init__(self, decoder: Decoder, kind: Literal["load", "store", "atomic"], address: Operand) -> None:
        if address.kind != "address":
            raise Unsupported
        self.space = take_space(decoder)
        decoder.ignore(*_CACHE_HINTS)
        semantics = decoder.take("weak", "volatile", "relaxed", "acquire", "release", "acq_rel")
        scope = _SCOPES[decoder.take(*_SCOPES) or "gpu"]
        self.release_scope = scope if semantics in ("release", "acq_rel") else None
        is_strong = semantics not in (None, "weak")
        if kind == "load" and semantics in (None, "volatile"):
            is_strong = decoder.instruction in decoder.routine.flow.watching
        count, dtype = int((decoder.take("v2", "v4", "v8") or "v1")[1:]), DTYPES[decoder.type]
        only_copies = kind == "load" and not decoder.routine.flow.consumed.issuperset(
            decoder.instruction.writes
        )
        self.site = Site(
            decoder.instruction,
            kind,
            dtype,
            count,
            count * dtype.itemsize,
            is_strong,
            scope == "block",
            only_copies,
        )
        self.address = address_reader(decoder, address, self.space)

    def accesses(self, group: Group, addresses: Value) -> list[Access]:
        if self.release_scope:
            group.wave.ordering.fence(group, self.release_scope)
        return counted_accesses(self.site, group, addresses)


def counted_accesses(site: Site, group: Group, addresses: Value) -> list[Access]:
    accesses, tally = resolve(site, group, group.spread(addresses)), group.wave.launch.tally
    for access in accesses:
        if access.is_checked:
            tally.count_access(access)
    if len(accesses) > 1:
        tally.count_split_request(accesses)
    return accesses


def address_reader(decoder: Decoder, operand: Operand, space: str | None) -> Reader:
    """Reads an address operand as a generic address."""
    base, routine = operand.items[0], decoder.routine
    if base.name in routine.frame_names or (space == "param" and not routine.function.is_kernel):
        space = "local"
    elif space is None and base.kind == "symbol":
        variable = routine.function.body.variables.get(base.name) or routine.linker.module.variables.get(
            base.name
        )
        space = variable.space if variable else None
    if space in ("shared", "local"):  # these addresses wrap at 32 bits
        read, offset = decoder.read(base, "u32"), np.uint32(operand.offset % 2**32)
        start = np.int64(SPACE_BASES[space])
        return (
            (lambda group: (read(group) + offset) + start) if offset else (lambda group: read(group) + start)
        )
    read, displacement = decoder.read(base, "s64"), np.int64(operand.offset)
    return (lambda group: read(group) + displacement) if displacement else read


def read_cells(site: Site, group: Group, accesses: list[Access], checks_races: bool = True) -> np.ndarray:
    """What each lane loads. A lane whose address is bad gets zero."""
    cells = None
    for access in accesses:
        values = access.read()
        if access.is_checked:
            if checks_races:
                races.check_load(access)
            if group.wave.recorder:
                group.wave.recorder.log_access(access, values)
        if access.group is group:
            return values
        cells = np.zeros(group.size, values.dtype) if cells is None else cells
        cells[access.selection] = values
    return np.zeros(group.size, memory.cell_dtype(site.width)) if cells is None else cells


def write_cells(accesses: list[Access], cells: np.ndarray) -> None:
    for access in accesses:
        values, recorder = cells[access.selection], access.group.wave.recorder
        if access.is_checked:
            if access.site.is_strong:
                races.check_atomic(access, None, reads=False)
            else:
                races.check_store(access, values)
            if recorder:
                recorder.log_access(access, values)
        access.memory[access.index] = values


def _read_uniform(site: Site, group: Group, address: int) -> np.ndarray | None:
    """A shortcut for lanes that all read one place in an array that nobody has written."""
    wave = group.wave
    region = wave.region_at(address)
    if not region or region.stride or address % site.width or site.is_strong:
        return None
    shadow, position = region.shadow, address - region.origin
    if shadow.write_time or shadow.atomics.time or not 0 <= address - region.base <= region.size - site.width:
        return None
    if region.space == "global":
        if wave.recorder and wave.recorder.events.has_room(group):
            return None
        line = site.instruction.line or group.frame.line
        wave.launch.tally.count_global(line, True, group, group.warps, site.width)
        visit = Touch(position, site.width, group.threads, stamp(wave.launch.time, line))
        shadow.visit(shadow.reads, visit, wave.layout.padded)
    return np.frombuffer(region.data, site.dtype, site.count, address - region.base)


def _unchecked(group: Group, site: Site) -> np.ndarray:
    return group.wave.unchecked_loads.setdefault(site.instruction, np.zeros(group.wave.size, bool))


def _load(decoder: Decoder) -> Step:
    request = Request(decoder, "load", decoder.operands[1])
    site, address = request.site, request.address
    writers = [decoder.write(item, decoder.type) for item in elements(decoder.operands[0])]
    is_certain = decoder.instruction not in decoder.routine.speculative

    def step(group: Group) -> None:
        addresses = address(group)
        if not is_certain:
            _unchecked(group, site)[group.lanes] = True
        columns = _read_uniform(site, group, int(addresses)) if is_certain and not addresses.ndim else None
        if columns is None:
            cells = read_cells(site, group, request.accesses(group, addresses), is_certain)
            columns = cells.view(site.dtype).reshape(-1, site.count).T
            if group.size == 1:
                columns = columns[:, 0]
        for index, write in enumerate(writers):
            write(group, columns[index])

    return step


def with_late_check(load: Decoder, condition: Operand, selection: Step) -> Step:
    """Checks a speculative load at the instruction that selects its value, for the lanes that keep it."""
    request, keeps = Request(load, "load", load.operands[1]), load.read(condition, "pred")

    def step(group: Group) -> None:
        unchecked = _unchecked(group, request.site)
        keepers = group.subset(unchecked[group.lanes] & keeps(group))
        unchecked[group.lanes] = False
        if keepers.size:
            for access in resolve(request.site, keepers, keepers.spread(request.address(group))):
                if access.is_checked:
                    races.check_load(access)
        selection(group)

    return step


def _store(decoder: Decoder) -> Step:
    request = Request(decoder, "store", decoder.operands[0])
    site, cell = request.site, memory.cell_dtype(request.site.width)
    readers = [decoder.read(item, decoder.type) for item in elements(decoder.operands[1])]

    def step(group: Group) -> None:
        if site.count == 1:
            cells = group.spread(readers[0](group)).view(cell)
        else:
            cells = np.stack([group.spread(read(group)) for read in readers], axis=1).view(cell)[:, 0]
        write_cells(request.accesses(group, request.address(group)), cells)

    return step


def _copy(decoder: Decoder) -> Step:
    """cp.async, which here finishes at once."""
    decoder.require("async")
    if decoder.take("commit_group", "wait_group", "wait_all"):
        return lambda group: None
    decoder.ignore("shared", "global", *_CACHE_HINTS)
    decoder.finish()
    target, source, size, *rest = decoder.operands
    rest = rest[:-1] if decoder.instruction.has("L2::cache_hint") else rest
    if rest and rest[0].bits == 1:
        raise Unsupported
    width, byte_count = integer(size.name), decoder.read(rest[0] if rest else size, "u32")
    load = Site(decoder.instruction, "load", DTYPES["b32"], width // 4, width, False)
    store = replace(load, kind="store")
    destination, origin = address_reader(decoder, target, "shared"), address_reader(decoder, source, "global")

    def step(group: Group) -> None:
        counts, cells = group.spread(byte_count(group)), np.zeros(group.size, memory.cell_dtype(width))
        if counts.any():
            readers, addresses = group.subset(counts > 0), group.spread(origin(group))[counts > 0]
            cells[counts > 0] = read_cells(load, readers, counted_accesses(load, readers, addresses))
            cells.view(np.uint8).reshape(-1, width)[np.arange(width) >= counts[:, None]] = 0
        write_cells(counted_accesses(store, group, destination(group)), cells)

    return step


def _fence(decoder: Decoder) -> Step:
    scope = _SCOPES[decoder.require(*_SCOPES)]
    if decoder.take("sc", "acq_rel", "acquire", "release") == "acquire":
        return lambda group: None  # reading a signal has acquired already
    return lambda group: group.wave.ordering.fence(group, scope)


INSTRUCTIONS: dict[str, Callable[[Decoder], Step]] = {
    "ld": _load,
    "ldu": _load,
    "st": _store,
    "cp": _copy,
    "membar": _fence,
    "fence": _fence,
}

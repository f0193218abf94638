"""Resolves the addresses of a memory instruction to regions, leaving out and reporting the bad ones."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from . import messages
from .declarations import shape_of
from .lanes import Group
from .memory import SHARED_WINDOW, SHARED_WINDOW_BITS, WINDOW_BITS, Region
from .ptx import Instruction

_VERBS = {"load": "reads", "store": "writes", "atomic": messages.UPDATES}


@dataclass(frozen=True)
class Site:
    """What is known about a memory instruction before it runs."""

    instruction: Instruction
    kind: Literal["load", "store", "atomic"]
    dtype: np.dtype
    count: int  # of elements in a vector
    width: int  # in bytes, of all elements
    is_strong: bool  # meant to be seen by, or to see, other threads
    is_block_scoped: bool = False
    only_copies: bool = False  # some of what it loads is only stored again, as a struct's padding is


class Access:
    """The lanes of a request that fall properly inside one region."""

    def __init__(
        self, site: Site, group: Group, region: Region, addresses: np.ndarray, selection: np.ndarray | slice
    ) -> None:
        self.site, self.group, self.region, self.addresses = site, group, region, addresses
        self.selection = selection  # of these lanes, among those of the request
        self.line = site.instruction.line or group.frame.line
        self.positions = addresses - region.origin
        if region.stride:
            self.positions += (group.block if region.space == "shared" else group.lanes) * region.stride
        self.memory, self.index = region.cells(site.width, self.positions)
        self.is_checked = region.space in ("global", "shared")

    def read(self) -> np.ndarray:
        return self.memory.take(self.index)

    def element(self, index: int) -> messages.Element:
        return _element(self.site, self.group, self.region, int(self.addresses[index]))


def resolve(site: Site, group: Group, addresses: np.ndarray) -> list[Access]:
    recorder = group.wave.recorder
    if recorder:
        recorder.request += 1
    lowest, highest = int(addresses.min()), int(addresses.max())
    region = group.wave.region_at(lowest)
    if (
        region
        and region.base <= lowest
        and highest + site.width <= _end(region, group)
        and not (site.width > 1 and np.bitwise_or.reduce(addresses) & (site.width - 1))
    ):
        return [Access(site, group, region, addresses, slice(None))]
    windows = addresses >> WINDOW_BITS
    keys = np.where(windows == SHARED_WINDOW, addresses >> SHARED_WINDOW_BITS, windows << 17)
    accesses = []
    for key in np.unique(keys):
        members = np.flatnonzero(keys == key)
        own = addresses[members]
        region = group.wave.region_at(int(own[0]))
        inside = np.zeros(len(own), bool)
        if region:
            inside = (own >= region.base) & (own + site.width <= _end(region, group))
        aligned = own & (site.width - 1) == 0
        _report(site, group, region, addresses, members[~inside], "out-of-bounds")
        _report(site, group, region, addresses, members[inside & ~aligned], "misaligned")
        good, bad = members[inside & aligned], members[~(inside & aligned)]
        if recorder and region and region.space in ("global", "shared") and len(bad):
            recorder.log_fault(site, group.subset(bad), region, addresses[bad])
        if region and len(good):
            accesses.append(Access(site, group.subset(good), region, addresses[good], good))
    return accesses


def _end(region: Region, group: Group) -> int:
    return region.base + (group.frame.top if region.space == "local" else region.size)


def _element(site: Site, group: Group, region: Region, address: int) -> messages.Element:
    array = region.array_at(address)
    itemsize, shape = array.itemsize or site.dtype.itemsize, None
    if region.space == "shared":
        line = site.instruction.line or group.frame.line
        shape = shape_of(array.name, array.size, group.wave.launch.report.source, line)
    if shape is None:
        shape = () if array.size == itemsize and not array.itemsize else (array.size // itemsize,)
    else:
        itemsize = array.size // prod(shape)
    return messages.Element(region.space, array.name, address - array.start, itemsize, shape, site.width)


def _report(
    site: Site,
    group: Group,
    region: Region | None,
    addresses: np.ndarray,
    bad: np.ndarray,
    kind: Literal["out-of-bounds", "misaligned"],
) -> None:
    findings, line = group.wave.launch.findings, site.instruction.line or group.frame.line
    if not len(bad) or findings.has(kind, line):
        return
    address = int(addresses[bad[0]])
    party = messages.Party(findings.thread(group.threads[bad[0]]), _VERBS[site.kind], line)
    if region is None:
        findings.add(messages.wild_pointer(address, party, findings.names))
    elif kind == "misaligned":
        findings.add(
            messages.misaligned(_element(site, group, region, address), address, party, findings.names)
        )
    else:
        element = _element(site, group, region, address)
        findings.add(messages.out_of_bounds(element, region.is_dynamic, party, findings.names))

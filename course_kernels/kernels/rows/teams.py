"""Chooses the team of threads that shares a row.

Nothing here is timed, so the same shape on the same kind of GPU always gets the same order of operations.
The limits were tuned on an H100 and an H200, with `course-kernels bench rows`.
"""

import math
from typing import NamedTuple

from course_kernels.kernels.reduce.mappings.jobs import power_of_two
from course_kernels.runtime import Properties, cdiv
from course_kernels.simulator.device import MAX_CLUSTER_BLOCKS

WARP = 32
WARPS_BLOCK = 128  # threads of a block whose teams are warps, or parts of one
USUAL_LOADS = 4  # chunks that a thread holds of each tensor, unless the row needs more
WARPS_LOADS = 6  # or so many, where the second warp of a block would be half idle
LARGE_BLOCK = 512  # an SM holds two such blocks, so that one loads while the other stores
CLUSTERS_BLOCK = 256  # smaller blocks fill the SMs more evenly
WEIGHED_LOADS = 8  # these leave registers for three chunks of weights
RAGGED_LANES = 8  # the fewest that store a ragged row, since each store ends in parts of sectors
STAGED_CHUNKS = 32  # of the longest row that goes through shared memory
STAGED_LOADS = 5  # of such a row, if it is written again and can have lanes enough
MOST_STAGED_LOADS = 8  # of all its tensors together
SECTOR_BYTES = 32
TILE_LOADS = 8  # of a row that is not held, whose loop needs registers too
TILES = 3  # of a row that need not be held: each costs a wait, but fewer leave more lanes idle


class Work(NamedTuple):
    """A kernel, and what it asks of a thread's registers."""

    name: str  # NAME or NAME_backward, in NAME.cu
    loads: int  # the most chunks that a thread can hold of each tensor
    lanes: int = 4  # the fewest that take a row side by side; more make more shuffles, and longer stores
    threads: int = 1024  # the most in a block, which leaves each 64 registers
    reduces: bool = True  # or else a team's blocks need not be a cluster
    writes_rows: bool = True  # or else one number for each
    parked: int = 0  # more chunks that it may hold in shared memory; only if it reads one tensor, x
    parked_weights: int = 0  # or else so many chunks of weights, beside WEIGHED_LOADS of the row
    inputs: int = 1  # tensors of rows that it reads
    sums_columns: bool = False  # so a team takes many rows


class Team(NamedTuple):
    threads: int  # in each of its blocks; or, if it is no more than a warp, in all
    loads: int
    blocks: int = 1
    parked: int = 0  # of the loads, or of their weights
    is_loose: bool = False  # its blocks never meet
    is_staged: bool = False  # its row goes through shared memory

    @property
    def kind(self) -> str:
        if self.blocks > 1 and not self.is_loose:
            return "CLUSTER"
        return "BLOCK" if self.threads > WARP else "WARP"

    @property
    def block(self) -> int:
        return WARPS_BLOCK if self.kind == "WARP" else self.threads

    @property
    def per_block(self) -> int:
        return self.block // self.threads

    @property
    def chunks(self) -> int:
        """How many it holds."""
        return self.blocks * self.threads * self.loads


def choose(work: Work, rows: int, row_bytes: int, gpu: Properties) -> Team:
    chunks, is_ragged = row_bytes // 16, row_bytes % 16 > 0
    is_small = rows * row_bytes <= gpu.sm_count * 32768  # so what counts is how soon a thread is done
    most_blocks = MAX_CLUSTER_BLOCKS if gpu.has_clusters else 1
    if not is_small and (staged := _staged(work, row_bytes)):
        return staged
    if not (work.writes_rows or is_small):
        return _only_reading(work, rows, chunks, is_ragged, most_blocks, gpu)
    loads = 2 if is_small else USUAL_LOADS
    if chunks <= WARP * loads:
        return _part_of_a_warp(work, chunks, is_ragged, loads)
    if not is_small and chunks <= WARP * min(WARPS_LOADS, work.loads):
        return Team(WARP, cdiv(chunks, WARP))
    if not work.reduces:
        return _holding(chunks, loads, CLUSTERS_BLOCK, chunks)._replace(is_loose=True)
    if is_small and (team := _holding(chunks, loads, LARGE_BLOCK, most_blocks)).threads <= work.threads:
        return team
    for loads in (USUAL_LOADS, work.loads):
        if (team := _holding(chunks, loads, LARGE_BLOCK, 1)).threads <= LARGE_BLOCK:
            return team
    if work.parked_weights and not is_ragged and gpu.has_clusters:
        team = _holding(chunks, WEIGHED_LOADS, CLUSTERS_BLOCK, most_blocks)
        if team.threads <= LARGE_BLOCK:
            return team._replace(parked=work.parked_weights)
    team = _holding(chunks, work.loads, CLUSTERS_BLOCK, most_blocks)
    if team.threads > CLUSTERS_BLOCK and team.blocks > 1:
        team = _holding(chunks, work.loads + work.parked, CLUSTERS_BLOCK, most_blocks)
        team = team._replace(parked=work.parked)
    return team if team.threads <= work.threads else Team(LARGE_BLOCK, USUAL_LOADS, most_blocks)


def _staged(work: Work, row_bytes: int) -> Team | None:
    """Few lanes to a row spend least on their steps, and in shared memory their loads need not coalesce."""
    chunks, fills_sectors = row_bytes // 16, row_bytes % SECTOR_BYTES == 0
    if chunks > STAGED_CHUNKS or work.sums_columns or (fills_sectors and work.writes_rows):
        return None
    most_lanes = WARP * math.gcd(row_bytes, 16) // 16  # so that a warp's rows make whole chunks
    most_loads = MOST_STAGED_LOADS // work.inputs
    usual = min(STAGED_LOADS, most_loads) if work.writes_rows else most_loads
    fewest_lanes = 2 if row_bytes >= 128 else 1  # lone lanes 128 bytes apart would all meet in the same banks
    lanes = power_of_two(max(cdiv(chunks, usual), fewest_lanes), most_lanes)
    loads = max(1, cdiv(chunks, lanes))
    return Team(lanes, loads, is_staged=True) if loads <= most_loads else None


def _part_of_a_warp(work: Work, chunks: int, is_ragged: bool, loads: int) -> Team:
    side_by_side = RAGGED_LANES if is_ragged and work.writes_rows else work.lanes
    lanes = max(power_of_two(cdiv(chunks, loads), WARP), power_of_two(chunks, side_by_side))
    return Team(lanes, power_of_two(cdiv(chunks, lanes), loads))


def _holding(chunks: int, loads: int, threads: int, most_blocks: int) -> Team:
    """The team that holds the row, in blocks of at most `threads` if it can."""
    blocks = power_of_two(cdiv(chunks, loads * threads), most_blocks)
    return Team(WARP * cdiv(chunks, WARP * loads * blocks), loads, blocks)


def _only_reading(
    work: Work, rows: int, chunks: int, is_ragged: bool, most_blocks: int, gpu: Properties
) -> Team:
    """The smallest team spends least on its steps and on a ragged row's ends, which each member pays for."""
    if chunks > work.loads * (work.lanes if is_ragged else CLUSTERS_BLOCK):
        return _passing_through(work, rows, chunks, most_blocks, gpu)
    if chunks > work.loads * WARP:
        threads = _holding(chunks, work.loads, CLUSTERS_BLOCK, 1).threads
    else:
        threads = max(work.lanes, power_of_two(cdiv(chunks, work.loads), WARP))
    return Team(threads, max(1, cdiv(chunks, threads)))


def _passing_through(work: Work, rows: int, chunks: int, most_blocks: int, gpu: Properties) -> Team:
    """A team that is too small to hold the row, if there are enough rows to fill the GPU with such."""
    threads = max(work.lanes, power_of_two(cdiv(chunks, TILES * TILE_LOADS), CLUSTERS_BLOCK))
    if rows <= gpu.sm_count * work.threads // WARPS_BLOCK:  # one wave, and no second that is nearly empty
        threads = min(threads, WARPS_BLOCK)
    to_fill_gpu = min(cdiv(gpu.sm_count * LARGE_BLOCK, rows), cdiv(chunks, TILE_LOADS))
    threads = max(threads, power_of_two(to_fill_gpu, LARGE_BLOCK))
    blocks = power_of_two(to_fill_gpu // threads, most_blocks)
    each = cdiv(chunks, threads * blocks)
    return Team(threads, cdiv(each, cdiv(each, TILE_LOADS)), blocks)  # so that no tile is nearly empty

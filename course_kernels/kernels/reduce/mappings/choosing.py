"""Chooses a mapping of threads to data for a shape, and sizes its launch.

A mapping reduces the middle axis of a contiguous (outer, n, inner) tensor. With inner = 1 that is rows, and
with outer = 1 as well, the whole tensor. Nothing here is timed, so the same shape on the same kind of GPU
always gets the same order of operations.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

from course_kernels.kernels.launching import Scratch
from course_kernels.kernels.reduce.mappings.jobs import RESIDENT, Job, Run, power_of_two
from course_kernels.kernels.reduce.mappings.layout import Layout
from course_kernels.runtime import Launch, cdiv

MAX_BLOCKS = 4096  # of a launch whose rows are split: scratch for 16 on each of up to 256 SMs
TILE_THREADS, TILE_LOADS = 128, 8  # narrow rows go through tiles of 16 KiB
PACKS_BYTES = 128  # that a thread can have in flight: half of its 64 registers
PACK = 4  # columns that a thread looks after: 16 bytes of float32, and four states to keep in registers

# Where one mapping takes over from another. These were tuned on an H100 and an H200.
WIDE_CHUNKS = 4  # a misaligned row of whole chunks is wide from here: in a tile, such rows would share banks
WIDE_ELEMENTS = 120  # any other ragged row is wide from here, where its ends are a small part of it
COALESCED_BYTES = 64  # fewer bytes side by side than two sectors make poor loads
LINE_BYTES = 128  # a cache line: from here, it does not matter where the next row lies
PLANE_BYTES = 256  # of a row that lies in pieces: the sectors at their ends are fetched twice
PLANES_ENDS = 1024  # its elements outside whole chunks, for which its threads have registers
SHORT_ROWS = 32  # a thread is down such a column in at most four steps
PATCH_WIDTH = 8  # a row of a thread's patches takes half of its registers
SMALL_MATRIX = 8192  # elements that a block of tall_columns takes in one step: 256 threads x 8 loads x PACK
ONE_WAVE, FULL_ENOUGH = 0.7, 0.75  # one wave of blocks this full, or several, is preferred to a second launch

_scratch = functools.cache(Scratch)


def choose(job: Job) -> Run:
    commutative = job.operator.traits.commutative
    if job.n == 0:
        return short_columns(job)
    if 1 < job.layout.first <= SHORT_ROWS and job.layout.second <= PATCH_WIDTH:
        return patches(job)
    if commutative and _has_wide_planes(job):
        return planes(job)
    if job.inner == 1:
        aligned = job.aligned_pack(job.n, job.chunk) == job.chunk
        wide_from = WIDE_CHUNKS * job.chunk if job.n % job.chunk == 0 else WIDE_ELEMENTS
        is_wide = aligned or job.n >= wide_from
        return wide_rows(job) if commutative and is_wide else narrow_rows(job)
    fits_one_tile = job.inner * power_of_two(cdiv(job.n, TILE_LOADS * job.chunk), 2**31) <= TILE_THREADS
    if job.inner * job.dtype.itemsize < COALESCED_BYTES and fits_one_tile:
        return narrow_rows(job)
    if job.n <= SHORT_ROWS:
        return short_columns(job)
    fills_gpu = job.lines >= job.sms * RESIDENT
    if not commutative:
        is_narrow = job.inner * job.dtype.itemsize < LINE_BYTES
        return narrow_rows(job) if is_narrow else short_columns(job, may_split=True)
    fills_memory = (  # whole packs, and at least 5 bytes of each row for every resident thread
        job.aligned_pack(job.inner, PACK) == min(PACK, job.chunk)
        and job.lines * job.dtype.itemsize >= 5 * job.sms * RESIDENT
    )
    fits_one_window = job.n * job.inner < SMALL_MATRIX
    return short_columns(job) if fills_memory or (fills_gpu and fits_one_window) else tall_columns(job)


def _has_wide_planes(job: Job) -> bool:
    """Whether the rows along both reduced axes suit wide_rows.cu, which finds their chunks in 32 bits."""
    _, images, channels, plane, inner = job.layout
    is_regular = channels * plane % job.chunk == 0 and images * job.most_ragged(plane) <= PLANES_ENDS
    is_wide = plane * job.dtype.itemsize >= PLANE_BYTES
    largest = max(images * (plane // job.chunk) ** 2, images * plane, channels * plane, job.layout.outputs)
    return images > 1 and inner == 1 and is_regular and is_wide and largest < 2**32


def narrow_rows(job: Job, threads: int = TILE_THREADS, loads: int = TILE_LOADS) -> Run:
    rows, n, inner = job.lines, job.n, job.inner
    per_thread = loads * job.chunk
    piece = threads * per_thread // inner
    # Rows 32 words apart all start in one bank. More lanes to a row leave at most four such rows in a warp.
    lanes_for_banks = math.gcd(n * inner * job.dtype.itemsize, 128) // (16 * cdiv(inner, 2))
    most_lanes = threads // power_of_two(inner, threads)  # interleaved rows share a tile
    lanes, pieces = power_of_two(max(cdiv(n, per_thread), lanes_for_banks), most_lanes), cdiv(n, piece)
    # As many rows as fit the tile, but no more than leave each SM four blocks.
    rows_per_thread = max(1, min(per_thread * lanes // n, rows * lanes // (threads * job.sms * 4)))
    tile_rows = threads // lanes * rows_per_thread // inner * inner
    run = cdiv(min(n, piece), lanes)
    if inner == 1 or run > 4:  # a few interleaved rows share no bank as it is
        run |= 1  # rounded up to odd, which spreads the threads over the banks
    batch = power_of_two(run // 2 + 1, 16)  # the largest power of two in a run, up to 16 registers' worth
    launch = job.launch(
        "narrow_rows", cdiv(rows, tile_rows) * pieces, threads,
        LOADS=loads, LANES=lanes, BATCH=batch, PIECES=pieces > 1, INNER=inner, STATES=job.needs_merge(pieces),
    )  # fmt: skip
    return _launcher(job, launch, pieces, rows, n, tile_rows, run, pieces)


def wide_rows(job: Job) -> Run:
    rows, chunks = job.outer, job.n // job.chunk
    few_rows = rows < 6 * job.sms  # too few to keep the SMs busy with a block each
    lanes = _row_lanes(job, 256 if few_rows or chunks < 4096 else 512)
    loads = power_of_two(cdiv(chunks, lanes), PACKS_BYTES // 16)
    return _launch_wide(job, lanes, loads, _row_splits(job, cdiv(chunks, lanes * loads)) if few_rows else 1)


def planes(job: Job) -> Run:
    """Both reduced axes at once, with no second launch. One wave of blocks is best, if it is full enough."""
    channels, plane = job.layout.middle, job.layout.second
    job = replace(job, layout=Layout(job.layout.outputs, 1, 1, job.layout.length, 1))
    room = job.sms * RESIDENT / job.outer  # for the threads of each row
    lanes = max(128, power_of_two(int(room) // 2 + 1, 1024))  # the most that fit
    lanes = _row_lanes(job, lanes if lanes >= ONE_WAVE * room else min(lanes, 256))
    chunks, is_split = job.n // job.chunk, 2 * lanes < room
    # Short steps leave less to the last, slow one. Long ones keep the memory busy with fewer threads,
    # but leave no registers for both a large state and the planes' ends.
    has_registers = job.operator.traits.state_bytes <= 4 or not job.most_ragged(plane)
    wants_long_steps = job.dtype.itemsize == 4 if is_split else lanes < ONE_WAVE * room
    loads = power_of_two(cdiv(chunks, lanes), 8 if has_registers and wants_long_steps else 4)
    splits = _row_splits(job, cdiv(chunks, lanes * loads)) if is_split else 1
    return _launch_wide(job, lanes, loads, splits, channels, plane)


def _row_lanes(job: Job, most: int) -> int:
    """Up to six chunks a thread, or eight if its state is costly to join, or fewer in a small tensor."""
    chunks, usual = job.n // job.chunk, 6 if job.operator.traits.state_bytes <= 4 else 8
    per_thread = min(usual, cdiv(job.outer * chunks, job.sms * 256))
    fewest = 8 if chunks > 24 else min(4, chunks // 2)  # to read 128 or 64 bytes side by side
    return power_of_two(max(cdiv(chunks, per_thread), fewest), most)


def _launch_wide(job: Job, lanes: int, loads: int, splits: int, channels: int = 0, plane: int = 0) -> Run:
    rows, n, device = job.outer, job.n, job.device
    threads = lanes if lanes >= 128 else 256  # a block for each row, or several narrower rows to a block
    ragged = n // plane * job.most_ragged(plane) if plane else job.most_ragged(n)
    launch = job.launch(
        "wide_rows", cdiv(rows, threads // lanes) * splits, threads,
        LOADS=loads, LANES=lanes, SPLIT=splits > 1, RAGGED=ragged > 0, ENDS=max(1, cdiv(ragged, lanes)),
        MAX_BLOCKS=MAX_BLOCKS, STATES=job.needs_merge(1), PLANES=plane > 0,
    )  # fmt: skip
    sizes = rows, n, splits, channels, plane
    if splits == 1 or job.needs_merge(1):
        return _launcher(job, launch, splits, None, *sizes)
    scratch = _scratch(MAX_BLOCKS * (4 + job.operator.traits.state_bytes))
    return lambda x, out: launch.unchecked(device, x, out, scratch.on(device), *sizes)


def _row_splits(job: Job, steps: int) -> int:
    """One wave of blocks, or up to four if each takes four steps: a block reads nothing while it ends."""
    wave = job.sms * RESIDENT // 256
    most = min(steps // 4, 4 * wave // job.outer)
    if most * job.outer < 1.5 * wave:  # or else the second wave would be mostly empty
        most = wave // job.outer
    return _even_split(steps, min(most, MAX_BLOCKS // job.outer)) if steps > 2 else 1


def _even_split(steps: int, most: int) -> int:
    """The fewest blocks that finish `steps` as soon as `most` blocks would."""
    return cdiv(steps, cdiv(steps, max(1, most)))


def _loads(job: Job, pack: int) -> int:
    """How many packs a thread has in flight: they take at most 32 registers."""
    if job.dtype.itemsize == 8 and job.operator.traits.state_bytes > 8:
        return 4  # arithmetic on 64 bits needs more of the registers
    return 8 if pack * job.dtype.itemsize >= 8 else 16


def _one_batch(job: Job, pack: int) -> int:
    """How many packs a thread can take in a step that is its only one, and so has no states to keep."""
    size = job.dtype.itemsize
    return _loads(job, pack) if size == 8 else min(16, PACKS_BYTES // (pack * size))


def short_columns(job: Job, threads: int = 128, may_split: bool = False) -> Run:
    n, inner = job.n, job.inner
    pack = job.aligned_pack(inner, PACK)
    # Steps of equal length leave no slow last one, which matters where they are few. Best is a single one.
    loads = _loads(job, pack) if n > 2 * SHORT_ROWS else _even_split(max(n, 1), _loads(job, pack))
    loads = n if 0 < n <= _one_batch(job, pack) else loads
    share = max(1, n)
    if may_split:  # half of the threads that would fit keep the memory busy, and leave half the states
        busy = job.sms * RESIDENT // (2 if pack * job.dtype.itemsize >= 4 else 1)
        share = loads * max(2, cdiv(cdiv(n, loads), max(1, busy * pack // job.lines)))
    parts = max(1, cdiv(n, share))
    places = job.lines * parts
    launch = job.launch(
        "short_columns", cdiv(places, threads * pack), threads,
        LOADS=loads, PACK=pack, SPLIT=parts > 1, STATES=job.needs_merge(parts),
    )  # fmt: skip
    return _launcher(job, launch, parts, places, n, inner, parts, share)


def patches(job: Job, threads: int = 128) -> Run:
    _, height, middle, width, inner = job.layout
    outputs, device = job.layout.outputs, job.device
    pack = job.aligned_pack(middle if inner == 1 else inner, PACK)
    rows = height if height * width <= _one_batch(job, pack) else 1
    launch = job.launch(
        "patches", cdiv(outputs, threads * pack), threads,
        HEIGHT=height, ROWS=rows, LOADS=width, PACK=pack, SIDE_BY_SIDE=inner == 1,
        WIDE=job.aligned_pack(pack * width, job.chunk),
    )  # fmt: skip
    return lambda x, out: launch.unchecked(device, x, out, outputs, middle * inner, inner)


class Window(NamedTuple):
    """The part of the tensor that a block of tall_columns.cu holds at one time."""

    height: int
    width: int
    flat: bool  # as wide as the tensor
    across: int  # windows side by side


def _window(job: Job, threads: int, pack: int, lanes: int) -> Window:
    """The window with about `lanes` threads to a row, or a flat one if that would span the tensor."""
    inner = job.inner
    period = pack // math.gcd(inner, pack)  # rows until the alignment repeats
    slack = pack - job.aligned_pack(inner, pack)  # how early a row's first load may have to start
    if inner + slack <= lanes * pack:
        return Window((threads * pack - slack) // (inner * period) * period, inner, True, 1)
    widest = lanes - cdiv(slack, pack)
    width = cdiv(inner, cdiv(inner, widest * pack) * pack) * pack
    lanes = cdiv(width + slack, pack)
    return Window(threads // lanes // period * period, width, False, cdiv(inner, width))


def _window_and_splits(job: Job, threads: int, pack: int, loads: int) -> tuple[Window, int]:
    """Splitting columns between blocks costs a second launch, so other shapes of window are tried first."""
    room = job.sms * RESIDENT // threads  # blocks that run at once

    def steps(window: Window) -> int:
        return cdiv(job.n, window.height * loads)

    def blocks(window: Window) -> int:
        return job.outer * window.across

    def fullness(window: Window) -> float:
        """Of the waves of blocks. 540 blocks where there is room for 528 leave 12 to run alone."""
        return blocks(window) / (cdiv(blocks(window), room) * room)

    usual = _window(job, threads, pack, 64)  # a row of it is 1 KiB of float32
    if blocks(usual) * steps(usual) <= 2 * room:  # a small tensor, where only the number of steps matters
        for lanes, most_steps in ((16, 1), (8, 1), (4, 4)):
            if steps(window := _window(job, threads, pack, lanes)) <= most_steps:
                return window, 1
    is_aligned = job.aligned_pack(job.inner, pack) == pack  # else a narrow window wastes much of its loads
    narrow = [lanes for lanes in (16, 8) if is_aligned and lanes * pack * job.dtype.itemsize >= LINE_BYTES]
    # With 256 threads these have 2, 3, 5, 6, 8, 16 and 32 rows, where the usual one has 4.
    others = [_window(job, threads, pack, lanes) for lanes in (128, 84, 48, 40, 32, *narrow)]
    windows = [usual, *(window for window in others if window.height and steps(window) > 1)]
    fitting = [window for window in windows if ONE_WAVE * room <= blocks(window) <= room]
    fitting += [window for window in windows if fullness(window) >= FULL_ENOUGH]
    if fitting:
        return fitting[0], 1
    # A narrower window leaves fewer states. Three blocks on an SM read as fast as four, unless many of their
    # threads idle, and leave room for merge.cu to start.
    window = _window(job, threads, pack, 32) if is_aligned else usual
    most_blocks = room * 3 // 4 if window.height * window.width >= threads * pack * 3 // 4 else room
    splits = _even_split(steps(window), min(steps(window) // 2, most_blocks // blocks(window)))
    return (window, splits) if splits > 1 else (max(windows, key=fullness), 1)


def tall_columns(job: Job, threads: int = 256) -> Run:
    outer, n, inner = job.outer, job.n, job.inner
    # The window's states must fit in shared memory.
    pack = min(PACK, job.chunk) if job.operator.traits.state_bytes <= 32 else 1
    loads = _loads(job, pack)
    window, splits = _window_and_splits(job, threads, pack, loads)
    if splits > 1 and job.operator.traits.state_bytes <= 16:  # blocks twice as large may need no split
        larger, its_splits = _window_and_splits(job, 2 * threads, pack, loads)
        if its_splits == 1 and outer * larger.across * 2 * threads >= ONE_WAVE * job.sms * RESIDENT:
            threads, window, splits = 2 * threads, larger, 1
    launch = job.launch(
        "tall_columns", (outer * window.across, splits), threads,
        LOADS=loads, PACK=pack, FLAT=window.flat, STATES=job.needs_merge(splits),
        RAGGED=job.aligned_pack(inner, pack) < pack,
    )  # fmt: skip
    slides = n // window.height
    return _launcher(job, launch, splits, n, inner, slides, window.height, window.width, window.across)


def _launcher(job: Job, launch: Launch, parts: int, *arguments: int | None) -> Run:
    device = job.device
    return job.completed(lambda x, out: launch.unchecked(device, x, out, *arguments), parts)

"""Chooses a kernel for a shape, and sizes its launch.

Every scan is of the middle axis of a contiguous (outer, n, inner) tensor. Nothing here is timed, so the same
shape on the same kind of GPU always gets the same order of operations.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch

from course_kernels.kernels.reduce.operators import Operator
from course_kernels.kernels.scan import tiling
from course_kernels.runtime import Kernel, cdiv, properties

Run = Callable[[torch.Tensor, torch.Tensor], None]  # fills `out` from `x`

# These were tuned on an H100 and an H200, with `course-kernels bench scan_along`.
MOST_THREADS = 288  # of a block: a warp more than usual, for widths just past a power of two
WIDEST_FLAT = 224  # columns: up to here a tile spans the matrix, and is one piece of memory
WIDEST_RAGGED_FLAT, WIDE_TILE_BYTES = 448, 100 << 10  # or up to here, if two such tiles fit an SM
MOST_WIDE_TILES = 4**6  # a thread has no registers for the notes of more
WIDEST_SMALL = 48  # a wider tile gets more shared memory, or it would be too low for the notes that it reads
STRIP_BYTES = 256  # of each row
FEW_ROWS = 32  # these fill a tile only if it is as wide as the block
SHORT_ROWS, SHORT_RAGGED_ROWS = 256, 8  # a thread walks down such columns alone, if there are enough
SHORT_RUN = 9  # for a small tensor, which then reaches more SMs and compiles sooner
MOST_NOTES = 14  # that a thread can read at once, if the tile spans the matrix and a state is one word
BULK_BYTES = 32 << 10  # a smaller tile is stored sooner by its threads than by the copy engine
SECTOR_BYTES = 32
_NARROW_RANGES = {torch.bool: (0, 1)} | {
    dtype: (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    for dtype in (torch.uint8, torch.int8, torch.int16)
}


@dataclass(frozen=True)
class Job:
    operator: Operator
    dtype: torch.dtype
    result: torch.dtype
    exclusive: bool
    outer: int
    n: int
    inner: int
    misalignment: int  # elements from a 16-byte boundary to the first
    device: int

    @property
    def itemsize(self) -> int:
        """Of an element or a result, whichever is larger."""
        return max(self.dtype.itemsize, self.result.itemsize)

    @property
    def is_ragged(self) -> bool:
        """Whether some rows of the result start inside a sector."""
        return self.inner * self.result.itemsize % SECTOR_BYTES != 0

    @property
    def has_copy_engine(self) -> bool:
        """The simulator has none, whatever GPU it stands for."""
        return self.device >= 0 and properties(self.device).architecture >= 90

    def kernel(self, name: str, **constants: int) -> Kernel:
        path = Path(__file__).with_name(f"{name}.cu")
        lowest, highest = _NARROW_RANGES.get(self.result, (0, 0))
        constants |= {"EXCLUSIVE": self.exclusive, "LOWEST": lowest, "HIGHEST": highest}
        return self.operator.kernel(path, self.dtype, self.result, **constants)


class Strips(NamedTuple):
    across: int
    width: int
    overlap: int  # columns that neighbours share


def choose(job: Job) -> Run:
    gpu = properties(job.device)
    fills_gpu = job.outer * job.inner >= gpu.sm_count * gpu.threads_per_sm // 2
    is_short = job.n <= SHORT_RAGGED_ROWS or (job.n <= SHORT_ROWS and fills_gpu and not job.is_ragged)
    return columns(job) if is_short and 2 * job.inner > MOST_THREADS else tiles(job, _strips(job))


def _spares_overlap(job: Job) -> bool:
    """Whether a wide flat tile beats ragged strips. A thread then reads all the notes of its column."""
    is_simple = job.operator.traits.state_bytes <= 4 and job.dtype.itemsize == job.result.itemsize == 4
    has_few_notes = 4 * job.outer * job.n * job.inner <= MOST_WIDE_TILES * WIDE_TILE_BYTES
    return (
        job.is_ragged and is_simple and has_few_notes and tiling.tile_bytes(job.device, 2) > WIDE_TILE_BYTES
    )


def _strips(job: Job) -> Strips:
    """The fewest that cover the matrix, all about as wide, and a whole number of sectors apart."""
    widest = STRIP_BYTES * (2 if job.is_ragged else 1) // job.itemsize  # so that the overlap counts for less
    widest = tiling.THREADS if job.outer * job.n <= FEW_ROWS else min(widest, tiling.THREADS // 2)
    if job.inner <= max(widest, WIDEST_RAGGED_FLAT if _spares_overlap(job) else WIDEST_FLAT):
        return Strips(1, job.inner, 0)
    sector = SECTOR_BYTES // job.result.itemsize
    overlap = sector * job.is_ragged
    fewest = cdiv(job.inner - overlap, widest - overlap)
    stride = cdiv(job.inner - overlap, fewest * sector) * sector
    return Strips(cdiv(job.inner - overlap, stride), stride + overlap, overlap)


def _run_length(job: Job, width: int, fitting: int, rows_each: int) -> int:
    """The rows that a thread takes: at most `fitting`, and so that a warp's threads use different banks."""
    if job.outer * job.n * job.inner <= properties(job.device).sm_count * tiling.THREADS * SHORT_RUN:
        fitting = min(fitting, SHORT_RUN)
    if width > 32:  # a warp holds threads of two runs at most, so the rows are just shared out evenly
        return min(fitting, cdiv(rows_each, 4 * cdiv(rows_each, fitting)) * 4)
    in_word = cdiv(4, job.itemsize)
    words, banks = fitting // in_word, 128 // (in_word * job.itemsize)
    # A run that starts one row past a whole round of the banks continues where the last left off.
    period = 2 if width.bit_count() == 1 else banks // math.gcd(width, banks)
    return in_word * (words - (words - 1) % period if words > period else tiling.odd_up_to(words))


def _digits(count: int, radix: int) -> int:
    return cdiv((count - 1).bit_length(), radix.bit_length() - 1)


def _radix(runs: int, down: int, is_simple: bool) -> int:
    """A larger one makes for a shorter chain of waiting, but a thread needs registers for all its notes."""
    if runs >= 4:
        return 32 if runs >= 32 else 16 if runs >= 8 else 8
    return 8 if is_simple and _digits(down, 8) * 7 <= MOST_NOTES * runs else 4


def tiles(job: Job, strips: Strips) -> Run:
    rows, inner, width, device = job.outer * job.n, job.inner, strips.width, job.device
    size, result_size = job.dtype.itemsize, job.result.itemsize
    is_flat, state_words = strips.across == 1, cdiv(job.operator.traits.state_bytes, 4)
    runs = (tiling.THREADS if width <= 32 else MOST_THREADS) // width  # one below the other in a tile
    runs = max(runs, 2 if is_flat and rows > FEW_ROWS and width <= MOST_THREADS else 1)
    threads = cdiv(runs * width, 32) * 32
    per_sm = 4 if width <= WIDEST_SMALL else 3 if threads <= MOST_THREADS else 2
    pitch = width + (inner - width) % (16 // min(size, result_size))
    row_bytes = pitch * (size if size == result_size else size + result_size)
    room = tiling.tile_bytes(device, per_sm) - (12 * threads if width > 4 else 0)  # which block_scan keeps
    run = _run_length(job, width, room // (runs * row_bytes), cdiv(rows, runs))
    height = runs * run
    results_at = 0 if size == result_size else (cdiv(height * pitch * size, 128) + 1) * 128
    shared_bytes = results_at + height * pitch * result_size + 128

    down = cdiv(rows, height)
    radix = _radix(runs, down, is_flat and state_words == 1)
    digits = 0 if height % job.n == 0 else _digits(down, radix)
    note_lines = cdiv(width * state_words * 8, tiling.LINE_BYTES)
    kernel = job.kernel(
        "tiles", THREADS=threads, WIDTH=width, OVERLAP=strips.overlap, FLAT=is_flat, RUN=run,
        PER_SM=per_sm, PITCH=pitch, RESULTS_AT=results_at, RESTARTS=job.outer > 1,
        RADIX=radix, DIGITS=digits, NOTE_WORDS=note_lines * tiling.LINE_BYTES // 8,
        PERIOD=1 if is_flat else SECTOR_BYTES // math.gcd(SECTOR_BYTES, inner * min(size, result_size)),
        IN_BULK=is_flat and shared_bytes >= BULK_BYTES and job.has_copy_engine,
    )  # fmt: skip
    launch = kernel[down * strips.across, threads, shared_bytes]
    sizes = rows, inner, job.n, strips.across, tiling.tiles_ahead(height * width * size, device)
    if not digits:
        return lambda x, out: launch.unchecked(device, x, out, *sizes, None)
    scratch = tiling.scratch_of((tiling.LINE_BYTES * (1 + down * strips.across * note_lines)).bit_length())
    return lambda x, out: launch.unchecked(device, x, out, *sizes, scratch.on(device))


def columns(job: Job) -> Run:
    threads, loads = 128, min(job.n, 8)  # eight loads of 16 bytes take half of a thread's 64 registers
    each = min(8, 16 // job.itemsize)  # columns
    pack = math.gcd(job.inner, job.misalignment, each)
    in_row, n, device = job.inner // pack, job.n, job.device
    across = cdiv(job.inner, threads * each)
    kernel = job.kernel("columns", THREADS=threads, PACK=pack, PACKS=each // pack, LOADS=loads)
    launch = kernel[job.outer * across, threads]
    return lambda x, out: launch.unchecked(device, x, out, n, in_row, across)

"""Chooses a mapping of threads to data for a shape, and sizes its launch.

Every reduction is of the middle axis of a contiguous (outer, n, inner) tensor. With inner = 1 it is of rows,
and with outer = 1 as well, of the whole tensor. Nothing here is timed, so the same shape on the same kind of
GPU always gets the same order of operations.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from course_kernels.kernels.launching import Scratch
from course_kernels.kernels.reduce.operators import Operator
from course_kernels.runtime import Launch, cdiv, properties

Run = Callable[[torch.Tensor, torch.Tensor], None]  # fills `out` from `x`

MAX_BLOCKS = 4096  # of a launch whose rows are split
RESIDENT = 1024  # threads on an SM: this allows 64 registers each, which keeps all their loads in flight


@dataclass(frozen=True)
class Job:
    operator: Operator
    dtype: torch.dtype
    outer: int
    n: int
    inner: int
    misalignment: int  # elements from a 16-byte boundary to the first
    device: int

    @property
    def chunk(self) -> int:
        """Elements in 16 bytes."""
        return 16 // self.dtype.itemsize

    @property
    def outputs(self) -> int:
        return self.outer * self.inner

    @property
    def sms(self) -> int:
        return properties(self.device).sm_count

    def aligned_pack(self, width: int, most: int) -> int:
        """The most elements that one load can take, if every row of this width is to start on a load."""
        return math.gcd(width, self.misalignment, most)

    def launch(self, mapping: str, grid: int | tuple[int, int], threads: int, **constants: int) -> Launch:
        return self.operator.kernel(mapping, self.dtype, THREADS=threads, **constants)[grid, threads]


def power_of_two(at_least: int, most: int) -> int:
    return min(most, 1 << (max(at_least, 1) - 1).bit_length())


def choose(job: Job) -> Run:
    commutative = job.operator.traits.commutative
    if job.n == 0:
        return short_columns(job)
    if job.inner == 1:
        aligned = job.aligned_pack(job.n, job.chunk) == job.chunk
        is_wide = job.n >= (2 * job.chunk if aligned else 64 * job.chunk)
        return wide_rows(job) if commutative and is_wide else narrow_rows(job)
    plenty = job.outputs >= job.sms * RESIDENT
    if job.n <= 32 or (
        plenty and (not commutative or job.n * job.inner < 8192 or job.aligned_pack(job.inner, 4) == 4)
    ):
        return short_columns(job)
    return tall_columns(job) if commutative else transposed(job)


def narrow_rows(
    job: Job, threads: int = 128, loads: int = 8, batch: int = 16, resident: int = RESIDENT
) -> Run:
    rows, n = job.outer, job.n
    per_thread = loads * job.chunk
    tile = threads * per_thread
    lanes, pieces = power_of_two(cdiv(n, per_thread), threads), cdiv(n, tile)
    rows_per_thread = max(1, min(per_thread // n, rows // (threads * job.sms * 4)))
    tile_rows = threads // lanes * rows_per_thread
    run = cdiv(min(n, tile), lanes) | 1  # an odd distance between threads spreads them over the banks
    launch = job.launch(
        "narrow_rows", cdiv(rows, tile_rows) * pieces, threads,
        LOADS=loads, LANES=lanes, BATCH=power_of_two(run // 2 + 1, batch), PIECES=pieces > 1, RESIDENT=resident,
    )  # fmt: skip
    return _launcher(job, launch, pieces, rows, n, tile_rows, run, pieces)


def wide_rows(
    job: Job,
    threads: int = 256,
    loads: int = 8,
    lanes: int = 0,
    blocks_per_sm: int = 31,
    resident: int = RESIDENT,
) -> Run:
    rows, n, device = job.outer, job.n, job.device
    chunks = n // job.chunk
    if not lanes:
        # A small tensor gets more threads with less to do each.
        per_thread = power_of_two(rows * chunks // (job.sms * 256), loads)
        lanes = max(2, power_of_two(cdiv(chunks, per_thread), threads))
    loads = power_of_two(cdiv(chunks, lanes), loads)
    steps = cdiv(chunks, lanes * loads)
    most = min(MAX_BLOCKS, blocks_per_sm * job.sms) // rows if lanes == threads and steps > 2 else 1
    splits = cdiv(steps, cdiv(steps, max(1, most)))
    launch = job.launch(
        "wide_rows", cdiv(rows, threads // lanes) * splits, threads,
        LOADS=loads, LANES=lanes, SPLIT=splits > 1, RAGGED=job.aligned_pack(n, job.chunk) < job.chunk,
        MAX_BLOCKS=MAX_BLOCKS, RESIDENT=resident,
    )  # fmt: skip
    if splits == 1:
        return lambda x, out: launch.unchecked(device, x, out, None, rows, n, 1)
    scratch = _scratch(MAX_BLOCKS * (4 + job.operator.traits.state_bytes))
    return lambda x, out: launch.unchecked(device, x, out, scratch.on(device), rows, n, splits)


_scratch = functools.cache(Scratch)


def short_columns(
    job: Job, threads: int = 128, pack: int = 4, loads: int = 0, resident: int = RESIDENT
) -> Run:
    outputs, n, inner, device = job.outputs, job.n, job.inner, job.device
    pack = job.aligned_pack(inner, pack)
    loads = power_of_two(n, loads or min(16, 128 // (pack * job.dtype.itemsize)))
    launch = job.launch(
        "short_columns", cdiv(outputs, threads * pack), threads, LOADS=loads, PACK=pack, RESIDENT=resident
    )
    return lambda x, out: launch.unchecked(device, x, out, outputs, n, inner)


def tall_columns(
    job: Job,
    threads: int = 256,
    pack: int = 4,
    loads: int = 0,
    lanes: int = 0,
    waves: int = 1,
    resident: int = 768,
) -> Run:
    outer, n, inner = job.outer, job.n, job.inner
    if job.operator.traits.state_bytes > 32:
        pack = 1  # so that the window's states fit in shared memory
    loads = loads or min(16, 128 // (pack * job.dtype.itemsize))
    period = pack // math.gcd(inner, pack)  # rows until the alignment repeats
    slack = pack - job.aligned_pack(inner, pack)  # how early a stretch may have to start
    lanes = lanes or threads // 4
    flat = inner <= lanes * pack - slack
    if flat:
        windows, width = 1, inner
        height = (threads * pack - slack) // (inner * period) * period
    else:
        windows = cdiv(inner, lanes * pack - cdiv(slack, pack) * pack)
        width = cdiv(cdiv(inner, windows), pack) * pack
        windows, lanes = cdiv(inner, width), cdiv(width + slack, pack)
        height = threads // lanes // period * period
    steps = cdiv(n, height * loads)
    splits = max(1, min(steps // 2, waves * job.sms * (resident // threads) // (outer * windows)))
    splits = cdiv(steps, cdiv(steps, splits))
    launch = job.launch(
        "tall_columns", (outer * windows, splits), threads,
        LOADS=loads, PACK=pack, FLAT=flat, SPLIT=splits > 1, RESIDENT=resident,
    )  # fmt: skip
    return _launcher(
        job, launch, splits, outer * n * inner, n, inner, n // height, height, width, lanes, windows
    )


def transposed(job: Job) -> Run:
    """Tall columns take their rows in turns. An operator that needs them in order gets a copy, as rows."""
    rows = choose(Job(job.operator, job.dtype, job.outputs, job.n, 1, 0, job.device))
    return lambda x, out: rows(x.view(job.outer, job.n, job.inner).mT.contiguous(), out)


def _launcher(job: Job, launch: Launch, parts: int, *sizes: int) -> Run:
    """Runs a kernel that either fills `out`, or leaves `parts` states for each output to a second launch."""
    device, outputs, n = job.device, job.outputs, job.n
    if parts == 1:
        return lambda x, out: launch.unchecked(device, x, out, None, *sizes)
    threads, lanes = 256, power_of_two(cdiv(parts, 4), 256)
    merge = job.launch("merge", cdiv(outputs, threads // lanes), threads, LANES=lanes)
    partial_bytes = outputs * parts * job.operator.traits.state_bytes

    def run(x: torch.Tensor, out: torch.Tensor) -> None:
        partials = x.new_empty(partial_bytes, dtype=torch.uint8)
        launch.unchecked(device, x, out, partials, *sizes)
        merge.unchecked(device, partials, out, outputs, n, parts)

    return run

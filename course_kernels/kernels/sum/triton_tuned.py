"""A few long-lived Triton programs stride over the input, with a tile shape that the autotuner picks."""

import torch
import triton
import triton.language as tl

from course_kernels.runtime import cdiv, properties

PROGRAMS_PER_SM = 2
FINISH_BLOCK = 4096  # more than any GPU has programs

# A row gives each thread one 16-byte load (32 threads x 4 floats a warp), so ROWS is its loads in flight.
CONFIGS = [
    triton.Config({"ROWS": rows, "COLUMNS": 128 * warps}, num_warps=warps)
    for rows, warps in [(4, 16), (8, 16), (8, 8), (2, 32)]
]


# Tuning takes seconds, so it is keyed on small or large and not on n. It also runs the kernel hundreds of
# times, which is harmless only because the kernel overwrites its output and never adds to it.
@triton.autotune(CONFIGS, key=["is_large"])
@triton.jit
def sum_strided_tiles(x, partials, n: tl.int64, is_large, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    program, programs = tl.program_id(0), tl.num_programs(0)
    within = tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    full_tiles = n // (ROWS * COLUMNS)
    totals = tl.zeros([COLUMNS], tl.float64)

    # Full tiles need no mask. With one, Triton loads 16 bytes at once only if n is a multiple of 16.
    for tile in range(program, full_tiles, programs):
        # Nothing is read twice, so these lines may leave the cache before any others.
        values = tl.load(x + tile * (ROWS * COLUMNS) + within, eviction_policy="evict_first")
        # A column lies within one thread: this sum needs no shuffle, and leaves few float64 additions.
        totals += tl.sum(values, axis=0)

    if program == programs - 1:  # the ragged edge goes to a program that had the fewest tiles
        edge = full_tiles * (ROWS * COLUMNS)
        totals += tl.sum(tl.load(x + edge + within, mask=within < n - edge, other=0.0), axis=0)
    tl.store(partials + program, tl.sum(totals))


@triton.jit
def sum_one_block(values, out, count, BLOCK: tl.constexpr):
    offsets = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(values + offsets, mask=offsets < count, other=0.0).to(tl.float64)))


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n = x.numel()
    if n > FINISH_BLOCK:
        programs = min(cdiv(n, FINISH_BLOCK), PROGRAMS_PER_SM * properties(x.device).sm_count)
        partials = x.new_empty(programs, dtype=torch.float64)
        sum_strided_tiles[(programs,)](x, partials, n, n >= 2**24)
        x, n = partials, programs
    sum_one_block[(1,)](x, out, n, BLOCK=FINISH_BLOCK, num_warps=8)

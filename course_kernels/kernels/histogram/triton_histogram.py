"""Each Triton program counts its tiles privately with tl.histogram, then adds its counts to the result."""

import torch
import triton
import triton.language as tl

from course_kernels.runtime import cdiv, properties

WARPS = 16
TILE = WARPS * 32 * 16  # one 16-byte load for each thread
PROGRAMS_PER_SM = 4  # few, because each one ends with 256 global atomics


@triton.jit
def count_tiles(x, out, n: tl.int64, BLOCK: tl.constexpr, BINS: tl.constexpr):
    program, programs = tl.program_id(0), tl.num_programs(0)
    within = tl.arange(0, BLOCK)
    full_tiles = n // BLOCK
    counts = tl.zeros([BINS], tl.int32)  # enough for one program's share of any GPU's memory

    # Full tiles need no mask. With one, Triton loads 16 bytes at once only if n is a multiple of 16.
    for tile in range(program, full_tiles, programs):
        values = tl.load(x + tile * BLOCK + within, eviction_policy="evict_first")
        # Given 8-bit values, tl.histogram miscounts or does not compile, depending on Triton's version.
        counts += tl.histogram(values.to(tl.int32), BINS)

    edge = full_tiles * BLOCK
    if program == programs - 1 and edge < n:
        inside = within < n - edge
        values = tl.load(x + edge + within, mask=inside, other=0)
        # The histogram needs the mask too, or it counts the padding as zeros.
        counts += tl.histogram(values.to(tl.int32), BINS, mask=inside)

    # Only the totals matter, so the atomics need not order anything: "relaxed" saves a memory fence.
    tl.atomic_add(out + tl.arange(0, BINS), counts.to(tl.int64), sem="relaxed")


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n = x.numel()
    programs = min(cdiv(n, TILE), PROGRAMS_PER_SM * properties(x.device).sm_count)
    out.zero_()
    count_tiles[(programs,)](x, out, n, BLOCK=TILE, BINS=256, num_warps=WARPS)

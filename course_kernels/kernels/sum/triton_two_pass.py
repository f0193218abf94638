"""Each Triton program sums one tile, and a second launch sums their results."""

import torch
import triton
import triton.language as tl

from course_kernels.runtime import cdiv

TILE = 4096


@triton.jit
def sum_each_tile(x, partials, n, BLOCK: tl.constexpr):
    # Program ids have 32 bits. Widen before multiplying, or the offsets wrap at 2**31.
    tile = tl.program_id(0).to(tl.int64)
    offsets = tile * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + offsets, mask=offsets < n, other=0.0)
    tl.store(partials + tile, tl.sum(values))


@triton.jit
def sum_partials(partials, out, count, BLOCK: tl.constexpr):
    # A loop, because one block for all the partial sums would stop compiling past 2**20 of them.
    # There are few of them and each is large, so float64 costs little here and saves the most.
    totals = tl.zeros([BLOCK], tl.float64)
    for start in range(0, count, BLOCK):
        offsets = start + tl.arange(0, BLOCK)
        totals += tl.load(partials + offsets, mask=offsets < count, other=0.0)
    tl.store(out, tl.sum(totals))


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n = x.numel()
    tiles = cdiv(n, TILE)
    partials = x.new_empty(tiles)
    sum_each_tile[(tiles,)](x, partials, n, BLOCK=TILE, num_warps=8)
    sum_partials[(1,)](partials, out, tiles, BLOCK=TILE, num_warps=8)

"""Each Triton program adds one tile, and the compiler picks the vector instructions."""

import torch
import triton
import triton.language as tl

from course_kernels.runtime import cdiv

WARPS = 32
TILE_BYTES = WARPS * 32 * 16  # one 16-byte access for each thread


@triton.jit
def add_tiles(a, b, out, n, BLOCK: tl.constexpr):
    # Program ids have 32 bits. Widen before multiplying, or the offsets wrap at 2**31.
    start = tl.program_id(0).to(tl.int64) * BLOCK
    offsets = start + tl.arange(0, BLOCK)
    if start + BLOCK <= n:
        # Full tiles need no mask. With one, Triton moves 16 bytes at once only if n is a multiple of 16.
        tl.store(out + offsets, tl.load(a + offsets) + tl.load(b + offsets))
    else:
        inside = offsets < n
        tl.store(out + offsets, tl.load(a + offsets, inside) + tl.load(b + offsets, inside), inside)


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    n = a.numel()
    block = TILE_BYTES // a.element_size()
    add_tiles[(cdiv(n, block),)](a, b, out, n, BLOCK=block, num_warps=WARPS)

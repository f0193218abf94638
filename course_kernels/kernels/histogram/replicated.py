"""16-byte loads and a copy of the counters for each lane, in one launch."""

import functools

import torch

from course_kernels.kernels.launching import Scratch
from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import Launch, cdiv, properties

THREADS = 1024
LOADS = 2
cuda = cuda_beside(__file__, THREADS=THREADS, LOADS=LOADS)
gate = Scratch(16)


@functools.lru_cache(maxsize=1024)
def plan(n: int, device: int) -> Launch:
    blocks = min(cdiv(n, 16 * THREADS), properties(device).sm_count)
    # A block counts in 32 bits, so it must see fewer than 2^32 bytes.
    return cuda.histogram_replicated[max(blocks, cdiv(n, 2**31)), THREADS]


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n, device = x.numel(), x.get_device()
    plan(n, device).unchecked(device, x, out, n, gate.on(device))

"""16-byte loads and a copy of the counters for each lane, in one launch."""

import functools

import torch

from course_kernels.kernels.launching import Scratch, load_hint_pays
from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import Launch, cdiv, properties

THREADS = 1024
cuda = cuda_beside(__file__, THREADS=THREADS)
gate = Scratch(16)


@functools.lru_cache(maxsize=1024)
def plan(n: int, device: int) -> Launch:
    gpu, rounds = properties(device), cdiv(n, 16 * THREADS)
    # A second block on each SM hides more waiting, but has its own counters to clear and to add up.
    blocks_per_sm = gpu.threads_per_sm // THREADS if rounds > 16 * gpu.sm_count else 1
    blocks = 1 if rounds <= 2 else min(rounds, blocks_per_sm * gpu.sm_count)
    kernel = cuda.histogram_replicated.of(load_hint_pays(n, device))
    # A block counts in 32 bits, so it must see fewer than 2^32 bytes.
    return kernel[max(blocks, cdiv(n, 2**31)), THREADS]


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n, device = x.numel(), x.get_device()
    plan(n, device).unchecked(device, x, out, n, gate.on(device))

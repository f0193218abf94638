"""Several loads in flight, and the last block finishes the sum: one launch, the same bits every run."""

import functools

import torch

from course_kernels.kernels.launching import Scratch, load_hint_pays
from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import Launch, cdiv, properties

THREADS = 512
LOADS = 4
MAX_BLOCKS = 8192
BLOCKS_PER_SM = 62  # many short blocks: an SM that is ahead takes more of them, so all finish together
cuda = cuda_beside(__file__, THREADS=THREADS, LOADS=LOADS, MAX_BLOCKS=MAX_BLOCKS)
scratch = Scratch(8 * MAX_BLOCKS + 8)


@functools.lru_cache(maxsize=1024)
def plan(n: int, device: int) -> Launch:
    tiles = cdiv(n, THREADS * LOADS * 4)
    tiles_per_block = cdiv(tiles, min(MAX_BLOCKS, BLOCKS_PER_SM * properties(device).sm_count))
    kernel = cuda.sum_single_launch.of(load_hint_pays(4 * n, device))
    return kernel[cdiv(tiles, tiles_per_block), THREADS]


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n, device = x.numel(), x.get_device()
    plan(n, device).unchecked(device, x, out, n, scratch.on(device))

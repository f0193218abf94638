"""A grid-stride loop into a double, then warp shuffles."""

import torch

from course_kernels.kernels.launching import blocks_to_fill
from course_kernels.kernels.sources import cuda_beside

THREADS = 256
cuda = cuda_beside(__file__)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    total = x.new_zeros((), dtype=torch.float64)
    cuda.sum_warp_shuffle[blocks_to_fill(x, THREADS), THREADS](x, total, x.numel())
    out.copy_(total)

"""Lanes with the same byte share one atomic on the private histogram."""

import torch

from course_kernels.kernels.launching import blocks_to_fill
from course_kernels.kernels.sources import cuda_beside

THREADS = 1024
cuda = cuda_beside(__file__)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    out.zero_()
    cuda.histogram_warp_aggregated_privatized[blocks_to_fill(x, THREADS), THREADS](x, out, x.numel())

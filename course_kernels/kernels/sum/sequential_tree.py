"""The tree folded in halves, so that warps do not diverge."""

import torch

from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import cdiv

THREADS = 256
cuda = cuda_beside(__file__)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    total = x.new_zeros((), dtype=torch.float64)
    cuda.sum_sequential_tree[cdiv(x.numel(), THREADS), THREADS](x, total, x.numel())
    out.copy_(total)

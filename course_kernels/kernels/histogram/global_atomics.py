"""One global atomic for every byte."""

import torch

from course_kernels.kernels.launching import blocks_to_fill
from course_kernels.kernels.sources import cuda_beside

THREADS = 256
cuda = cuda_beside(__file__)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    out.zero_()
    cuda.histogram_global_atomics[blocks_to_fill(x, THREADS), THREADS](x, out, x.numel())

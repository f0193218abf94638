"""Two halves a thread, as one half2."""

import torch

from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import cdiv

DTYPES = (torch.float16,)
THREADS = 256
cuda = cuda_beside(__file__)


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    cuda.add_half2[cdiv(a.numel(), 2 * THREADS), THREADS](a, b, out, a.numel())

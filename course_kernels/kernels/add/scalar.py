"""One element a thread, templated on the type."""

import torch

from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import cdiv

THREADS = 256
cuda = cuda_beside(__file__)


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    cuda.add_scalar.of(a.dtype)[cdiv(a.numel(), THREADS), THREADS](a, b, out, a.numel())

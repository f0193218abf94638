"""16-byte loads, with the ragged ends read one by one."""

import torch

from course_kernels.kernels.launching import blocks_to_fill
from course_kernels.kernels.sources import cuda_beside

THREADS = 256
cuda = cuda_beside(__file__)


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    total = x.new_zeros((), dtype=torch.float64)
    cuda.sum_vector_loads[blocks_to_fill(x, THREADS, elements_per_thread=4), THREADS](x, total, x.numel())
    out.copy_(total)

"""16 bytes a thread, with the ragged ends added one by one."""

import functools

import torch

from course_kernels.kernels.sources import cuda_beside
from course_kernels.runtime import Launch, cdiv

THREADS = 768
cuda = cuda_beside(__file__)


@functools.lru_cache(maxsize=1024)
def plan(n: int, dtype: torch.dtype, aligned_alike: bool) -> Launch:
    kernel = cuda.add_vector_loads if aligned_alike else cuda.add_misaligned
    return kernel.of(dtype)[cdiv(n * dtype.itemsize, 16 * THREADS), THREADS]


def launch(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
    n, aligned_alike = a.numel(), a.data_ptr() % 16 == b.data_ptr() % 16 == out.data_ptr() % 16
    plan(n, a.dtype, aligned_alike).unchecked(a.get_device(), a, b, out, n)

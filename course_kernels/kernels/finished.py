"""The finished kernels: the top CUDA rung of each ladder."""

import torch

from course_kernels.kernels.add import vector_loads
from course_kernels.kernels.calls import call_add, call_histogram, call_sum
from course_kernels.kernels.histogram import replicated
from course_kernels.kernels.sum import single_launch


def vector_sum(x: torch.Tensor) -> torch.Tensor:
    """The sum of a float32 tensor of any shape, as a 0-d float32 tensor.

    It is accumulated in float64 and rounded once, and is the same on every run.
    """
    return call_sum(single_launch.launch, x)


def vector_add(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """a + b, for float16, bfloat16, float32 or float64 tensors of one shape, type and device."""
    return call_add(vector_loads.launch, a, b, out)


def histogram(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """How often each of the 256 values occurs in a uint8 tensor of any shape, as int64 counts."""
    return call_histogram(replicated.launch, x, out)

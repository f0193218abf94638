"""The "read only" contender: how long it takes just to read a tensor."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch

from course_kernels import runtime

BLOCK = 1024
VECTOR_BYTES = 16
_UNLIKELY = 0x9E3779B9


@functools.cache
def module() -> runtime.Module:
    return runtime.compile(Path(__file__).with_suffix(".cu").read_text(encoding="utf-8"))


def bind(x: torch.Tensor) -> Callable[[], None]:
    """A call that reads `x`, apart from under 16 bytes at either end that fill no aligned vector."""
    data = x.view(-1).view(torch.uint8)
    data = data[-data.data_ptr() % VECTOR_BYTES :]
    vectors = data.numel() // VECTOR_BYTES
    gpu = runtime.properties(x.device)
    blocks = min(max(1, runtime.cdiv(vectors, BLOCK)), gpu.sm_count * (gpu.threads_per_sm // BLOCK))
    sink = torch.zeros(1, dtype=torch.int32, device=x.device)
    return functools.partial(module().read_only[blocks, BLOCK], data, vectors, _UNLIKELY, sink)

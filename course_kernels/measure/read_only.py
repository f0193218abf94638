"""The "read only" contender: how long it takes just to read a tensor."""

import functools
from collections.abc import Callable
from pathlib import Path

import torch

from course_kernels import runtime
from course_kernels.kernels.launching import load_hint_pays

BLOCK = 512
IN_FLIGHT = 2  # loads a thread
VECTOR_BYTES = 16
_UNLIKELY = 0x9E3779B9


@functools.cache
def module() -> runtime.Module:
    source = Path(__file__).with_suffix(".cu").read_text(encoding="utf-8")
    return runtime.compile(source, defines={"BLOCK": BLOCK, "IN_FLIGHT": IN_FLIGHT})


def bind(x: torch.Tensor) -> Callable[[], None]:
    """A call that reads `x`, apart from under 16 bytes at either end that fill no aligned vector."""
    data = x.view(-1).view(torch.uint8)
    data = data[-data.data_ptr() % VECTOR_BYTES :]
    vectors = data.numel() // VECTOR_BYTES
    blocks = max(1, runtime.cdiv(vectors, BLOCK * IN_FLIGHT))
    sink = torch.zeros(1, dtype=torch.int32, device=x.device)
    kernel = module().read_only.of(load_hint_pays(x.nbytes, x.get_device()))
    return functools.partial(kernel[blocks, BLOCK], data, vectors, _UNLIKELY, sink)

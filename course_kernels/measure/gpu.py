"""What measuring needs to know about the GPU."""

import torch


class MeasureError(RuntimeError):
    """Something cannot be measured here. The message says why in one line."""


def find() -> torch.device | None:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else None


def require() -> torch.device:
    device = find()
    if device is None:
        raise MeasureError(
            "Timing needs a GPU, and torch finds none: the simulator gives counts, never times. "
            "`course-kernels doctor` says what was found."
        )
    return device


def free_memory() -> int:
    """Bytes that new tensors can take, counting what torch holds in reserve."""
    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()

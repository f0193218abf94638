"""Skips the argument checks for tensors that look exactly like ones that passed them.

Each question that Python asks a tensor takes about 0.1 µs, and the checks ask dozens: more time than the
launch. The guards that torch.compile uses compare type, device, layout, shape and strides in one call.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo import guards
from torch.autograd import forward_ad

from course_kernels.kernels.arguments import is_plain

Allocator = Callable[[], torch.Tensor]
_SIZES_KEPT = 1024


class Shortcut:
    def __init__(self) -> None:
        self._by_size: dict[int, tuple[Callable[..., bool], Allocator]] = {}

    def find(self, *tensors: Any) -> Allocator | None:
        """A maker of results if such tensors are known to be fit for a launch as they are, else None."""
        try:
            look_the_same, allocate = self._by_size[tensors[0].numel()]
        except (KeyError, AttributeError):
            return None
        return allocate if look_the_same(*tensors) and forward_ad._current_level < 0 else None

    def remember(self, *tensors: torch.Tensor, result: torch.Tensor) -> None:
        """Note that these arguments passed the checks, and gave a result like this one."""
        if not all(is_plain(x) and x.numel() and not x.requires_grad for x in tensors):
            return
        if len(self._by_size) >= _SIZES_KEPT:
            self._by_size.clear()
        guard = guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)
        self._by_size[tensors[0].numel()] = guard.check, allocator_like(result)


def allocator_like(like: torch.Tensor) -> Allocator:
    shape, strides = tuple(like.shape), like.stride()
    if like.is_cuda and torch.cuda.device_count() == 1:  # the quick way knows only the current device
        return functools.partial(guards._empty_strided_cuda, shape, strides, like.dtype)  # type: ignore[attr-defined]
    return functools.partial(torch.empty_strided, shape, strides, dtype=like.dtype, device=like.device)

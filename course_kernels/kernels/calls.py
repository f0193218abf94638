"""Turns a launcher, which takes clean tensors, into a call that takes whatever a user passes."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from course_kernels.kernels.arguments import (
    check_matches,
    check_tensor,
    is_plain,
    memory_order,
    overlap,
    plain,
    wants_gradient,
)
from course_kernels.problems import BINS

Launcher = Callable[..., None]
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FLOAT32, _UINT8 = (torch.float32,), (torch.uint8,)


@functools.cache
def _template(device: int, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """`empty_like` of a kept tensor is the quickest way to a new one: it has no options to parse."""
    return torch.empty(shape, dtype=dtype, device="cpu" if device < 0 else device)


def _mark_written(out: torch.Tensor) -> torch.Tensor:
    """Lets autograd notice if `out` held values that a backward pass still needs."""
    torch._C._increment_version((out,))
    return out


def call_sum(launch: Launcher, x: torch.Tensor) -> torch.Tensor:
    check_tensor("x", x, _FLOAT32)
    if wants_gradient(x):
        return _Sum.apply(launch, x)
    if not is_plain(x):
        x = plain(x.permute(memory_order(x)))
    out = torch.empty_like(_template(x.get_device(), (), torch.float32))
    if not x.numel():
        return out.zero_()
    launch(x, out)
    return out


def call_add(
    launch: Launcher,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor | None = None,
    dtypes: tuple[torch.dtype, ...] = FLOATS,
) -> torch.Tensor:
    check_tensor("a", a, dtypes)
    dtype, shape, device = a.dtype, a.shape, a.get_device()
    check_matches("b", b, dtype, shape, device)
    gradient = wants_gradient(a) or wants_gradient(b)
    if out is None:
        return _Add.apply(launch, a, b) if gradient else _add_into(launch, a, b, torch.empty_like(a))
    check_matches("out", out, dtype, shape, device)
    if gradient or wants_gradient(out):
        raise ValueError("out= would drop the gradient: leave it out, or call under torch.no_grad()")
    # Threads would overwrite inputs that others have yet to read. Exactly in place is safe.
    if not (is_plain(a) and is_plain(b) and is_plain(out)) or _shifted(a, out) or _shifted(b, out):
        return _copy_into(out, _add_into(launch, a, b, torch.empty_like(a)))
    if a.numel():
        launch(a, b, out)
    return _mark_written(out)


def _shifted(x: torch.Tensor, out: torch.Tensor) -> bool:
    return 0 < abs(x.data_ptr() - out.data_ptr()) < out.nbytes


def _add_into(launch: Launcher, a: torch.Tensor, b: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
    if not fresh.numel():
        return fresh
    if is_plain(a) and is_plain(b):
        launch(a, b, fresh)
    else:
        order = memory_order(fresh)
        launch(plain(a.permute(order)), plain(b.permute(order)), fresh.permute(order))
    return fresh


def _copy_into(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if any(stride == 0 and size > 1 for stride, size in zip(out.stride(), out.shape, strict=True)):
        raise ValueError("out is an expanded tensor: several of its elements share one address")
    return out.copy_(result)


def call_histogram(launch: Launcher, x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    check_tensor("x", x, _UINT8)
    device = x.get_device()
    if not is_plain(x):
        x = plain(x.permute(memory_order(x)))
    if out is None:
        out = torch.empty_like(_template(device, (BINS,), torch.int64))
    else:
        check_matches("out", out, torch.int64, (BINS,), device)
        if not is_plain(out) or overlap(x, out):
            return _copy_into(out, call_histogram(launch, x))
        _mark_written(out)
    if not x.numel():
        return out.zero_()
    launch(x, out)
    return out


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launch: Launcher, x: torch.Tensor) -> torch.Tensor:
        ctx.launch, ctx.shape = launch, x.shape
        return call_sum(launch, x.detach())

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, gradients[0].expand(ctx.shape)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return call_sum(ctx.launch, tangents[1])


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, launch: Launcher, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        ctx.launch = launch
        return call_add(launch, a.detach(), b.detach())

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor, torch.Tensor]:
        return None, gradients[0], gradients[0]

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return call_add(ctx.launch, tangents[1], tangents[2])

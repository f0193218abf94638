"""Turns a launcher, which takes clean tensors, into a call that takes whatever a user passes."""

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
from course_kernels.kernels.shortcut import Shortcut
from course_kernels.problems import BINS

Launcher = Callable[..., None]
FLOATS = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_sums, _adds, _adds_into, _histograms, _histograms_into = (Shortcut() for _ in range(5))
# Lets autograd notice when `out` held values that a backward pass still needs.
_mark_written = torch._C._increment_version


def call_sum(launch: Launcher, x: torch.Tensor) -> torch.Tensor:
    if allocate := _sums.find(x):
        launch(x, out := allocate())
        return out
    check_tensor("x", x, (torch.float32,))
    if wants_gradient(x):
        return _Sum.apply(launch, x)
    out = _reduce_into(launch, x, x.new_empty(()))
    _sums.remember(x, result=out)
    return out


def call_histogram(launch: Launcher, x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    if out is None:
        if allocate := _histograms.find(x):
            launch(x, out := allocate())
            return out
        check_tensor("x", x, (torch.uint8,))
        out = _reduce_into(launch, x, x.new_empty(BINS, dtype=torch.int64))
        _histograms.remember(x, result=out)
        return out
    if _histograms_into.find(x, out) and not overlap(x, out):
        launch(x, out)
        _mark_written((out,))
        return out
    check_tensor("x", x, (torch.uint8,))
    check_matches("out", out, torch.int64, (BINS,), x.get_device())
    if not is_plain(out) or overlap(x, out):
        return _copy_into(out, call_histogram(launch, x))
    _mark_written((_reduce_into(launch, x, out),))
    _histograms_into.remember(x, out, result=out)
    return out


def _reduce_into(launch: Launcher, x: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    if not x.numel():
        return out.zero_()
    launch(x if is_plain(x) else plain(x.permute(memory_order(x))), out)
    return out


def call_add(
    launch: Launcher, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    if out is None:
        if allocate := _adds.find(a, b):
            launch(a, b, out := allocate())
            return out
        if _check_addends(a, b):
            return _Add.apply(launch, a, b)
        out = _add_into(launch, a, b, torch.empty_like(a))
        _adds.remember(a, b, result=out)
        return out
    if _adds_into.find(a, b, out) and not _would_clobber(a, b, out):
        launch(a, b, out)
        _mark_written((out,))
        return out
    gradient = _check_addends(a, b)
    check_matches("out", out, a.dtype, a.shape, a.get_device())
    if gradient or wants_gradient(out):
        raise ValueError("out= would drop the gradient: leave it out, or call under torch.no_grad()")
    if not is_plain(out) or _would_clobber(a := plain(a), b := plain(b), out):
        return _copy_into(out, _add_into(launch, a, b, torch.empty_like(a)))
    _mark_written((_add_into(launch, a, b, out),))
    _adds_into.remember(a, b, out, result=out)
    return out


def _check_addends(a: torch.Tensor, b: torch.Tensor) -> bool:
    """Raises unless a and b can be added; returns whether their sum needs a gradient."""
    check_tensor("a", a, FLOATS)
    check_matches("b", b, a.dtype, a.shape, a.get_device())
    return wants_gradient(a) or wants_gradient(b)


def _would_clobber(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> bool:
    """Whether threads would overwrite inputs that others have yet to read. Exactly in place is safe."""
    start, size = out.data_ptr(), out.nbytes
    return 0 < abs(a.data_ptr() - start) < size or 0 < abs(b.data_ptr() - start) < size


def _add_into(launch: Launcher, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    if not out.numel():
        return out
    if is_plain(a) and is_plain(b):
        launch(a, b, out)
    else:
        order = memory_order(out)
        launch(plain(a.permute(order)), plain(b.permute(order)), out.permute(order))
    return out


def _copy_into(out: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    if any(stride == 0 and size > 1 for stride, size in zip(out.stride(), out.shape, strict=True)):
        raise ValueError("out is an expanded tensor: several of its elements share one address")
    return out.copy_(result)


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

"""`ck.softmax`, `ck.rms_norm` and `ck.cross_entropy`: their checks, and their torch operators."""

import numbers
from typing import Any

import torch

from course_kernels.kernels.arguments import check_matches, check_tensor, is_plain, plain
from course_kernels.kernels.reduce.call import reduce
from course_kernels.kernels.rows.plans import plan
from course_kernels.kernels.rows.teams import Work
from course_kernels.kernels.torch_op import TorchOp, batch_first, is_watched, register

DTYPES = (torch.float32, torch.float16, torch.bfloat16)

# Ten chunks take 40 of a thread's 64 registers. Six more take 96 KiB of the largest block's shared memory,
# which every GPU with clusters has. The norm gains more by keeping its weights there.
SOFTMAX = Work("softmax", loads=10, parked=6)
SOFTMAX_BACKWARD = Work("softmax_backward", loads=4, lanes=8, inputs=2)
RMS_NORM = Work("rms_norm", loads=10, lanes=8, parked_weights=5)
RMS_NORM_BACKWARD = Work("rms_norm_backward", loads=4, threads=512, inputs=2, sums_columns=True)
CROSS_ENTROPY = Work("cross_entropy", loads=10, writes_rows=False)
CROSS_ENTROPY_BACKWARD = Work("cross_entropy_backward", loads=4, reduces=False)


def softmax(x: torch.Tensor) -> torch.Tensor:
    """`torch.softmax(x, -1)`, for float32, float16 and bfloat16."""
    check_tensor("x", x, DTYPES)
    if not x.dim():
        return softmax(x[None])[0]
    return _softmax(x) if is_watched(x) else _Softmax.run(x)


def rms_norm(x: torch.Tensor, weight: torch.Tensor, eps: float = 1e-6) -> torch.Tensor:
    """`x / sqrt(mean(x * x) + eps) * weight` along the last dimension. The result has the type of x."""
    _check_rows("x", x)
    if getattr(weight, "dtype", None) is not x.dtype:
        check_tensor("weight", weight, DTYPES)
        weight = weight.float()
    check_matches("weight", weight, weight.dtype, (x.shape[-1],), x.get_device())
    if type(eps) is not float:
        if not isinstance(eps, numbers.Real):
            raise TypeError(f"eps must be a number, not {eps!r}")
        eps = float(eps)
    return _rms_norm(x, weight, eps) if is_watched(x, weight) else _RmsNorm.run(x, weight, eps)


def cross_entropy(logits: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """A loss for each row: minus the log of its softmax at the column that `target` names.

    A target of -100 gives a loss of 0, as in torch. Any other target outside the row gives NaN.
    """
    _check_rows("logits", logits)
    check_matches("target", target, torch.int64, logits.shape[:-1], logits.get_device())
    return _cross_entropy(logits, target)[0] if is_watched(logits) else _losses(logits, target, None)


def _check_rows(name: str, x: torch.Tensor) -> None:
    check_tensor(name, x, DTYPES)
    if not x.dim():
        raise ValueError(f"{name} must have rows: at least one dimension")


def _aligned(x: torch.Tensor) -> torch.Tensor:
    """x, or else a copy of it, with its rows one after another from a 16-byte boundary on."""
    return x if is_plain(x) and x.data_ptr() % 16 == 0 else x.clone(memory_format=torch.contiguous_format)


class _RowOp(TorchOp):
    """Unless an operator says otherwise, its result is like its first argument, and has no gradient."""

    @staticmethod
    def fake(x: torch.Tensor, *others: Any) -> Any:
        return x.new_empty(x.shape)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        raise NotImplementedError("ck.softmax, ck.rms_norm and ck.cross_entropy have no second derivative")

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> Any:
        raise NotImplementedError(
            "ck.softmax, ck.rms_norm and ck.cross_entropy have no forward mode: use backward, grad or jacrev"
        )


class _OnlyRows(_RowOp):
    """All its tensors go row by row, so a batch is just more rows."""

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        return cls.call(*batch_first(info, in_dims, *arguments)), 0


class _Softmax(_OnlyRows):
    @staticmethod
    def run(x: torch.Tensor) -> torch.Tensor:
        launch, allocate = plan(SOFTMAX, x)
        launch(_aligned(x), y := allocate())
        return y

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.save_for_backward(output)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> torch.Tensor:
        return _softmax_backward(*gradients, *ctx.saved_tensors)


class _SoftmaxBackward(_OnlyRows):
    @staticmethod
    def run(dy: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        launch, allocate = plan(SOFTMAX_BACKWARD, y)
        launch(_aligned(dy), _aligned(y), dx := allocate())
        return dx


def _losses(logits: torch.Tensor, target: torch.Tensor, saved: torch.Tensor | None) -> torch.Tensor:
    launch, allocate = plan(CROSS_ENTROPY, logits)
    launch(_aligned(logits), plain(target), losses := allocate(), saved)
    return losses


class _CrossEntropy(_OnlyRows):
    """The losses, and two floats for each row that spare the backward pass its reduction."""

    @staticmethod
    def run(logits: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        saved = logits.new_empty((*target.shape, 2), dtype=torch.float32)
        return _losses(logits, target, saved), saved

    @staticmethod
    def fake(x: torch.Tensor, *others: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return x.new_empty(x.shape[:-1]), x.new_empty((*x.shape[:-1], 2), dtype=torch.float32)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        ctx.save_for_backward(*inputs, output[1])
        ctx.mark_non_differentiable(output[1])
        ctx.set_materialize_grads(False)  # or a launch would make zeros for that one

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, None]:
        if gradients[0] is None:
            return None, None
        return _cross_entropy_backward(*ctx.saved_tensors, gradients[0]), None


class _CrossEntropyBackward(_OnlyRows):
    @staticmethod
    def run(
        logits: torch.Tensor, target: torch.Tensor, saved: torch.Tensor, dlosses: torch.Tensor
    ) -> torch.Tensor:
        launch, allocate = plan(CROSS_ENTROPY_BACKWARD, logits)
        launch(_aligned(logits), plain(target), plain(saved), plain(dlosses), dx := allocate())
        return dx


class _RmsNorm(_RowOp):
    @staticmethod
    def run(x: torch.Tensor, weight: torch.Tensor, eps: float) -> torch.Tensor:
        launch, allocate = plan(RMS_NORM, x, weight.dtype)
        launch(_aligned(x), _aligned(weight), eps, y := allocate())
        return y

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        x, weight, ctx.eps = inputs
        ctx.save_for_backward(x, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *_rms_norm_backward(*gradients, *ctx.saved_tensors, ctx.eps), None

    @classmethod
    def vmap(cls, info: Any, in_dims: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        x, weight, eps = arguments
        if in_dims[1] is None:
            return _rms_norm(x.movedim(in_dims[0], 0), weight, eps), 0
        return super().vmap(info, in_dims, *arguments)


class _RmsNormBackward(_RowOp):
    @staticmethod
    def run(
        dy: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, eps: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        launch, allocate = plan(RMS_NORM_BACKWARD, x, weight.dtype)
        partials = launch(_aligned(dy), _aligned(x), _aligned(weight), eps, dx := allocate())
        return dx, reduce(partials, "sum", 0).to(weight.dtype)

    @staticmethod
    def fake(x: torch.Tensor, *others: Any) -> tuple[torch.Tensor, torch.Tensor]:
        return x.new_empty(x.shape), others[1].new_empty(others[1].shape)


_softmax = register("softmax", _Softmax)
_softmax_backward = register("softmax_backward", _SoftmaxBackward)
_cross_entropy = register("cross_entropy", _CrossEntropy)
_cross_entropy_backward = register("cross_entropy_backward", _CrossEntropyBackward)
_rms_norm = register("rms_norm", _RmsNorm)
_rms_norm_backward = register("rms_norm_backward", _RmsNormBackward)

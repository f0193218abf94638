"""The inputs of `ck.reduce`'s benchmark."""

import math
from collections.abc import Sequence
from typing import Literal

from course_kernels.kernels.reduce.built_in import BUILT_IN
from course_kernels.measure.store.rows import Case, Named

ELEMENTS = 2**26
TUNED_WIDTHS = (4, 5, 8, 16, 32, 33, 64, 127, 128, 257, 1024, 1025, 4096, 16385, 50257, 2**16, 1048575, 2**20)
HELD_OUT_WIDTHS = (7, 24, 48, 100, 197, 768, 3001, 11008, 300_000)  # never timed while tuning
WIDTHS = tuple(sorted(TUNED_WIDTHS + HELD_OUT_WIDTHS))
SMALL_SHAPES = ((32, 32), (128, 1000), (1024, 1024))
DTYPES = ("float32", "float16")
QUICK_OPS, QUICK_WIDTHS = ("sum", "argmax", "var", "logsumexp"), (8, 33, 1024, 50257)
IN_ORDER = "in order"  # an operator of the user's that does not claim to commute
_AXES: tuple[Literal[0, 1], ...] = (1, 0)

Shapes = dict[str, tuple[tuple[int, ...], tuple[int, ...]]]  # name: (the shape in memory, the reduced dims)
# All take at least 32 MiB in bfloat16. NHWC is torch's channels_last.
TUNED_MODELS: Shapes = {
    "batch norm NCHW 56²": ((128, 64, 56, 56), (0, 2, 3)),
    "batch norm NCHW 35²": ((96, 288, 35, 35), (0, 2, 3)),
    "batch norm NCHW 28²": ((64, 512, 28, 28), (0, 2, 3)),
    "batch norm NCHW 19²": ((96, 640, 19, 19), (0, 2, 3)),
    "batch norm NCHW 14²": ((128, 1024, 14, 14), (0, 2, 3)),
    "batch norm NCHW 7²": ((256, 2048, 7, 7), (0, 2, 3)),
    "batch norm NHWC 56²": ((128, 56, 56, 64), (0, 1, 2)),
    "batch norm NHWC 14²": ((256, 14, 14, 1024), (0, 1, 2)),
    "batch norm NHWC 7²": ((256, 7, 7, 2048), (0, 1, 2)),
    "global pool NCHW": ((256, 2048, 7, 7), (2, 3)),
    "global pool NHWC": ((256, 7, 7, 2048), (1, 2)),
    "2 × 2 pool NCHW": ((32, 64, 56, 2, 56, 2), (3, 5)),
    "2 × 2 pool NHWC": ((32, 56, 2, 56, 2, 64), (2, 4)),
    "3 × 3 pool NHWC": ((16, 40, 3, 40, 3, 128), (2, 4)),
    "4 × 4 pool NCHW": ((16, 128, 32, 4, 32, 4), (3, 5)),
    "bias gradient 768": ((64, 512, 768), (0, 1)),
    "bias gradient 4096": ((4, 2048, 4096), (0, 1)),
    "sequence 197": ((256, 197, 768), (1,)),
    "sequence 512": ((64, 512, 768), (1,)),
    "sequence 2048": ((4, 2048, 4096), (1,)),
    "12 heads": ((8, 12, 512, 512), (1,)),
    "32 heads": ((4, 2048, 32, 128), (2,)),
    "each head": ((32, 16, 512, 64), (0, 2)),
    "group norm NCHW": ((16, 32, 10, 64, 64), (2, 3, 4)),
    "group norm NHWC": ((16, 64, 64, 32, 10), (1, 2, 4)),
}
HELD_OUT_MODELS: Shapes = {
    "batch norm NCHW 38²": ((48, 448, 38, 38), (0, 2, 3)),
    "batch norm NHWC 112²": ((64, 112, 112, 96), (0, 1, 2)),
    "global pool NHWC 19²": ((48, 19, 19, 2560), (1, 2)),
    "5 × 5 pool NHWC": ((16, 20, 5, 20, 5, 192), (2, 4)),
    "bias gradient 11008": ((2, 2048, 11008), (0, 1)),
    "sequence 1500": ((24, 1500, 1280), (1,)),
    "40 heads": ((3, 2048, 40, 128), (2,)),
    "group norm NHWC 128²": ((4, 128, 128, 32, 16), (1, 2, 4)),
}
_MATRICES: Shapes = {
    "rows of 32": ((2**21, 32), (1,)),
    "rows of 1024": ((2**16, 1024), (1,)),
    "whole": ((1, 2**26), (0, 1)),
    "1024 columns": ((2**16, 1024), (0,)),
    "4 columns": ((2**24, 4), (0,)),
}
_MODEL_WORK = [(op, dtype) for dtype in ("float32", "bfloat16") for op in ("sum", "var")]
_TYPED_WORK = [
    *((op, "float64") for op in ("sum", "argmax", "var", "logsumexp")),
    *((op, dtype) for dtype in ("int64", "int32", "int8") for op in ("sum", "max")),
]


def grid(ops: Sequence[str], widths: Sequence[int]) -> list[Case]:
    """Both axes of about ELEMENTS elements in rows of each width, and the whole tensor."""
    shapes = [(round(ELEMENTS / width), width, dim) for width in widths for dim in _AXES]
    return _matrices(ops, [*shapes, (1, ELEMENTS, None)])


def everything() -> list[Case]:
    return [
        *grid(list(BUILT_IN), WIDTHS),
        *_matrices(QUICK_OPS, [(*shape, dim) for shape in SMALL_SHAPES for dim in (*_AXES, None)]),
        *_named("models", TUNED_MODELS | HELD_OUT_MODELS, _MODEL_WORK),
        *_named("other types", _MATRICES, _TYPED_WORK),
        *_named("an ordered operator", _MATRICES, [(IN_ORDER, dtype) for dtype in DTYPES]),
    ]


def _matrices(ops: Sequence[str], shapes: Sequence[tuple[int, int, Literal[0, 1] | None]]) -> list[Case]:
    return [
        Case(rows * width, op=op, dtype=dtype, columns=width, dim=dim, held_out=width in HELD_OUT_WIDTHS)
        for dtype in DTYPES
        for rows, width, dim in shapes
        for op in ops
    ]


def _named(family: str, shapes: Shapes, work: Sequence[tuple[str, str]]) -> list[Case]:
    return [
        Case(
            math.prod(shape), op=op, dtype=dtype, held_out=name in HELD_OUT_MODELS,
            named=Named(family, name, shape, dims),
        )
        for name, (shape, dims) in shapes.items()
        for op, dtype in work
    ]  # fmt: skip

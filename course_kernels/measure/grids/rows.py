"""The benchmark of the fused row kernels and their backward passes, beside their peers and a copy."""

import importlib
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import torch
from torch.nn import functional

from course_kernels.kernels.rows.calls import cross_entropy, rms_norm, softmax
from course_kernels.measure import copying, gpu, read_only
from course_kernels.measure.contenders import Call, Contender
from course_kernels.measure.grids.compiling import CORES, compiled, filling_caches
from course_kernels.measure.race import Heat, Race
from course_kernels.measure.store.grids import is_small
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import COMPILED, COPY, FINISHED, FLOOR, TORCH, Case, Row

NAME, LIGER = "rows", "Liger"
ELEMENTS = 2**27
COMPILED_WIDTHS = (64, 197, 768, 4096, 16384, 50257, 131072, 262144)  # for torch.compile and Liger too
TUNED_WIDTHS = (
    *COMPILED_WIDTHS, 88, 100, 112, 250, 389, 1280, 3001, 11008, 30522, 32000, 102400, 151936, 201088,
)  # fmt: skip
HELD_OUT_WIDTHS = (77, 230, 1664, 7168, 49152, 129280)  # never timed while tuning
FEW_WIDTHS = (768, 4096, 50257, 131072)  # for the other types
BACKWARD_WIDTHS = (768, 50257)  # for torch.compile, which takes seconds for each
SMALL_SHAPES = ((8, 4096), (4, 128256), (128, 1000), (2048, 768))
_LIGERS_WIDEST_NORM = 65536
_EPS, _REPEATS = 1e-6, 9

Function = Callable[..., torch.Tensor]
OURS: dict[str, Function] = {"softmax": softmax, "rms_norm": rms_norm, "cross_entropy": cross_entropy}
IN_TORCH: dict[str, Function] = {
    "softmax": lambda x: x.softmax(-1),
    "rms_norm": lambda x, weight: functional.rms_norm(x, weight.shape, weight, _EPS),
    "cross_entropy": lambda x, target: functional.cross_entropy(x, target, reduction="none"),
}
# How many tensors of rows each must read or write.
PASSES = {
    "softmax": 2,
    "rms_norm": 2,
    "cross_entropy": 1,
    "softmax backward": 3,
    "rms_norm backward": 3,
    "cross_entropy backward": 2,
}


def cases() -> list[Case]:
    widths = {
        "bfloat16": sorted(TUNED_WIDTHS + HELD_OUT_WIDTHS),
        "float32": FEW_WIDTHS,
        "float16": FEW_WIDTHS[1:3],
    }
    large = [(dtype, ELEMENTS // n, n, op) for dtype in widths for n in widths[dtype] for op in PASSES]
    small = [("bfloat16", rows, n, op) for rows, n in SMALL_SHAPES for op in OURS]
    return [
        Case(rows * n, op=op, dtype=dtype, columns=n, dim=1, held_out=n in HELD_OUT_WIDTHS)
        for dtype, rows, n, op in large + small
    ]


def whole_grid() -> list[Results]:
    _build()
    rows = tuple(Row(case, PASSES[str(case.op)] * _dtype(case).itemsize) for case in cases())
    contenders = (FINISHED, TORCH, COMPILED, *[LIGER] * _has_liger(), COPY, FLOOR)
    try:
        return [Race(Results(NAME, contenders, rows, flush="clean"), _REPEATS).run(_heat)]
    finally:
        _noise.cache_clear()


def _build() -> None:
    def build_ours(case: Case) -> None:
        _bind(OURS[_forward(case)], case)()

    for dtype in set(map(_dtype, cases())):
        _noise(dtype)
    workers = max(1, min(CORES, gpu.free_memory() >> 32))  # each holds a result and a gradient
    with filling_caches(_fill_caches), ThreadPoolExecutor(workers) as threads:
        list(threads.map(build_ours, cases()))
        _fill_caches(slice(1))  # while the processes work, this one loads the compilers too


def _heat(case: Case) -> Heat:
    name, passes, x = _forward(case), PASSES[str(case.op)], _arguments(case)[0]
    calls = {FINISHED: _bind(OURS[name], case), TORCH: _bind(IN_TORCH[name], case)}
    if passes == 1:
        calls[FLOOR] = read_only.bind(x)
    else:
        moved = _noise(x.dtype)[: case.n * passes // 2]
        calls[COPY] = copying.bind(moved, torch.empty_like(moved))
    calls |= _compiled_peers(case)
    field = [
        Contender(label, partial(lambda label, inputs, out: calls[label], label), label) for label in calls
    ]
    expected = _bind(lambda *given: IN_TORCH[name](*map(_widened, given)).to(x.dtype), case)()
    assert isinstance(expected, torch.Tensor)
    rtol = max(1e-5, 2 * torch.finfo(x.dtype).eps)
    atol = rtol * expected.abs().max().item() / 2  # a gradient is a difference, in which digits cancel
    on_host = (FINISHED, TORCH) if is_small(case) else ()
    return Heat((x,), field, expected, rtol, atol, calls.keys() - {FINISHED}, on_host)


def _compiled_peers(case: Case) -> dict[str, Call]:
    """They compile now, before a recording begins to watch Triton."""
    if not _has_compiled_peers(case):
        return {}
    calls = {COMPILED: _bind(compiled(IN_TORCH[_forward(case)]), case)}
    if liger := _liger(case):
        calls[LIGER] = _bind(liger, case)
    for call in calls.values():
        call()
    return calls


def _has_compiled_peers(case: Case) -> bool:
    widths = COMPILED_WIDTHS if case.op in OURS else BACKWARD_WIDTHS
    return case.dtype == "bfloat16" and case.columns in widths and not is_small(case)


def _has_liger() -> bool:
    return importlib.util.find_spec("liger_kernel") is not None


def _liger(case: Case) -> Function | None:
    """Its cross entropy waits for the GPU to check the targets, so it has no time that compares."""
    if not _has_liger():
        return None
    if case.op == "softmax":
        return importlib.import_module("liger_kernel.ops.softmax").LigerSoftmaxFunction.apply
    if case.op == "rms_norm" and case.length <= _LIGERS_WIDEST_NORM:
        function = importlib.import_module("liger_kernel.ops.rms_norm").LigerRMSNormFunction
        return lambda x, weight: function.apply(x, weight, _EPS)
    return None


def _bind(function: Function, case: Case) -> Call:
    """The call to time. A backward pass computes every gradient, and returns that of the rows."""
    given = _arguments(case)
    if case.op in OURS:
        return partial(function, *given)
    leaves = [x.requires_grad_() for x in given if x.is_floating_point()]
    result = function(*given)
    upstream = _noise(result.dtype)[ELEMENTS:][: result.numel()].view(result.shape)

    def backward() -> torch.Tensor:
        with torch.autograd.set_multithreading_enabled(False):  # or all would queue for one thread
            return torch.autograd.grad(result, leaves, upstream, retain_graph=True)[0]

    return backward


def _arguments(case: Case) -> list[torch.Tensor]:
    noise, (rows, n) = _noise(_dtype(case)), case.shape
    x = noise[: case.n].view(rows, n).detach()
    if _forward(case) == "cross_entropy":
        return [x, torch.randint(n, (rows,), generator=torch.Generator(x.device), device=x.device)]
    return [x, noise[-n:].clone()] if _forward(case) == "rms_norm" else [x]


@cache
def _noise(dtype: torch.dtype) -> torch.Tensor:
    """Enough for the rows and their upstream gradient."""
    device = gpu.require()
    return torch.randn(2 * ELEMENTS, dtype=dtype, generator=torch.Generator(device), device=device)


def _widened(x: torch.Tensor) -> torch.Tensor:
    return x.float() if x.is_floating_point() else x


def _forward(case: Case) -> str:
    return str(case.op).removesuffix(" backward")


def _dtype(case: Case) -> torch.dtype:
    return getattr(torch, str(case.dtype))


def _fill_caches(share: slice) -> None:
    for case in list(filter(_has_compiled_peers, cases()))[share]:
        _compiled_peers(case)

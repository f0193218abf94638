"""The three leaderboards: what each passes to `custom_kernel`, and what it accepts in return."""

import math
import sys
from dataclasses import dataclass

import torch

from course_kernels import problems
from course_kernels.problems import BINS, Problem, Tensors

GPUS = ("B200", "H100", "A100", "L4")

# What the runners can import besides the standard library, and what they are known to lack.
RUNNER_PACKAGES = frozenset(
    {
        "torch",
        "triton",
        "numpy",
        "cuda",
        "cutlass",
        "helion",
        "tinygrad",
        "nvmath",
        "ninja",
        "yaml",
        "packaging",
    }
)
HARNESS_MODULES = ("task", "utils", "reference")
_MISSING_PACKAGES = (
    "course_kernels", "cuda.compute", "cuda.cccl", "cuda.coop", "cupy", "pycuda", "jax",
    "matplotlib", "IPython",
)  # fmt: skip


def runners_lack(module: str) -> bool:
    return any(f"{module}.".startswith(f"{name}.") for name in _MISSING_PACKAGES)


def runners_have(module: str) -> bool:
    package = module.partition(".")[0]
    return (package in RUNNER_PACKAGES or package in sys.stdlib_module_names) and not runners_lack(module)


@dataclass(frozen=True)
class Case:
    shape: tuple[int, ...]
    hot: float | None = None

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        size = " x ".join(f"{side:,}" for side in self.shape)
        return f"N = {size}" + ("" if self.hot is None else f", {self.hot:.0%} hot")


@dataclass(frozen=True)
class Leaderboard:
    name: str
    problem: Problem
    input_names: tuple[str, ...]
    tests: tuple[Case, ...]
    benchmarks: tuple[Case, ...]  # as published; the server runs only the last

    @property
    def ranked(self) -> Case:
        return self.benchmarks[-1]

    def inputs(self, case: Case, device: torch.device | str, seed: int) -> Tensors:
        options = {} if case.hot is None else {"hot": case.hot}
        return tuple(
            x.view(case.shape) for x in self.problem.make_inputs(case.elements, device, seed, **options)
        )

    def data(self, inputs: Tensors, out: torch.Tensor) -> Tensors:
        """The argument of `custom_kernel`. The sum's `out` has one dimension, though its result has none."""
        return (*inputs, torch.atleast_1d(out))

    def mismatch(self, result: object, expected: torch.Tensor) -> str | None:
        """Like the problem's own check, but as lenient as the server: it never looks at the dtype."""
        if not isinstance(result, torch.Tensor):
            return self.problem.mismatch(result, expected)
        if result.device != expected.device and result.dim():
            return f"got a tensor on {result.device}, expected one on {expected.device}"
        if self.problem is problems.HISTOGRAM and result.shape[-1:] == (BINS,) and result.numel() == BINS:
            result = result.reshape(BINS)  # counts are compared with broadcasting
        common = torch.promote_types(result.dtype, expected.dtype)
        return self.problem.mismatch(result.to(common), expected.to(common))


def _doubling(last: int, count: int) -> list[int]:
    return [last >> halvings for halvings in reversed(range(count))]


_SUM = Leaderboard(
    "vectorsum_v2",
    problems.SUM,
    ("x",),
    tuple(Case((n,)) for n in (1023, 1024, 1025, 2048, 4096)),
    tuple(Case((n,)) for n in _doubling(problems.SUM.ranked_size, 6)),
)
_ADD = Leaderboard(
    "vectoradd_v2",
    problems.ADD,
    ("a", "b"),
    tuple(Case((n, n)) for n in (127, 128, 129, 256, 512)),
    tuple(Case((n, n)) for n in _doubling(math.isqrt(problems.ADD.ranked_size), 5)),
)
_HISTOGRAM = Leaderboard(
    "histogram_v2",
    problems.HISTOGRAM,
    ("x",),
    tuple(
        Case((n,), hot) for n, hot in [(5120, 0.1), (7840, 0.1), (30080, 0.1), (30080, 0.9), (100000, 0.1)]
    ),
    tuple(Case((n,), 0.1) for n in _doubling(problems.HISTOGRAM.ranked_size, 4)),
)
LEADERBOARDS = {board.name: board for board in (_SUM, _ADD, _HISTOGRAM)}


def find(name: str) -> Leaderboard:
    """A leaderboard by its own name or its problem's: "vectorsum_v2" or "sum"."""
    for board in LEADERBOARDS.values():
        if name in (board.name, board.problem.name):
            return board
    known = ", ".join(f"{board.name} ({board.problem.name})" for board in LEADERBOARDS.values())
    raise ValueError(f"{name!r} is not one of this course's leaderboards: {known}")

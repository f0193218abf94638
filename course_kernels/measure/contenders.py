"""Who can take part in a sweep: rungs, the finished kernels, the peers, and any callable with a label."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import torch

from course_kernels.kernels import finished
from course_kernels.kernels.ladders import RUNG_NAMES, Rung, rung
from course_kernels.measure import cub, read_only
from course_kernels.measure.gpu import MeasureError
from course_kernels.measure.results import CUB, CUB_64, FINISHED, FLOOR, TORCH
from course_kernels.problems import BINS, Problem, Tensors

Call = Callable[[], object]
Binder = Callable[[Tensors, torch.Tensor], Call]
Labelled = Mapping[str, Callable[..., object] | str]
Entries = str | Labelled | Iterable[str | Labelled | Callable[..., object]]


@dataclass(frozen=True)
class Contender:
    label: str
    bind: Binder  # (inputs, a poisoned output that it may use) -> the call to time
    name: str | None = None  # what the package calls it; None for the user's own callables


def names(problem: Problem) -> list[str]:
    """Every contender that the package offers for a problem."""
    if problem.name not in _LIBRARY:
        return []
    return [*RUNG_NAMES[problem.name], *_LIBRARY[problem.name]]


def resolve(problem: Problem, entries: Entries) -> list[Contender]:
    pairs: list[tuple[str, object]] = []
    for entry in [entries] if isinstance(entries, str | Mapping) or callable(entries) else entries:
        if isinstance(entry, Mapping):
            pairs += [(str(label), value) for label, value in entry.items()]
        elif isinstance(entry, Rung):
            pairs.append((entry.name, entry))
        else:
            pairs.append((entry if isinstance(entry, str) else getattr(entry, "__name__", "yours"), entry))
    labels = [label for label, _ in pairs]
    if not labels:
        raise ValueError("There are no contenders to time")
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise ValueError(f"Two contenders are called {repeated[0]!r}: label them, as in {{'mine': my_sum}}")
    return [_contender(problem, label, value) for label, value in pairs]


def _contender(problem: Problem, label: str, value: object) -> Contender:
    if isinstance(value, Rung):
        if value.problem != problem.name:
            raise ValueError(f"{label} is a rung of the {value.problem} ladder, not of {problem.name}")
        value = value.name
    if callable(value):
        return Contender(label, _own(value))
    if not isinstance(value, str):
        raise TypeError(f"A contender is a name or a function, but {label!r} is a {type(value).__name__}")
    if value not in names(problem):
        raise ValueError(f"{problem.name} has no contender {value!r}. It has: {', '.join(names(problem))}")
    return Contender(label, _LIBRARY[problem.name].get(value) or partial(_rung, problem.name, value), value)


def _rung(problem: str, name: str, inputs: Tensors, out: torch.Tensor) -> Call:
    return (_returning if problem == "sum" else _filling)(rung(problem, name))(inputs, out)


def _returning(fn: Callable[..., object]) -> Binder:
    return lambda inputs, out: partial(fn, *inputs)


def _filling(fn: Callable[..., object]) -> Binder:
    def bind(inputs: Tensors, out: torch.Tensor) -> Call:
        def call() -> object:
            result = fn(*inputs, out=out)
            return out if result is None else result

        return call

    return bind


def _own(fn: Callable[..., object]) -> Binder:
    takes_out = not inspect.isbuiltin(fn) and "out" in inspect.signature(fn).parameters
    return _filling(fn) if takes_out else _returning(fn)


def _cub_histogram_32(inputs: Tensors, out: torch.Tensor) -> Call:
    return cub.bind("histogram_32", torch.uint8, inputs, out.int())


def _floor(inputs: Tensors, out: torch.Tensor) -> Call:
    if not inputs[0].is_contiguous():
        raise MeasureError("it reads contiguous tensors only")
    return read_only.bind(inputs[0])


# The add writes as well, so a kernel that only reads is no floor for it: the datasheet is.
_LIBRARY: dict[str, dict[str, Binder]] = {
    "sum": {
        FINISHED: _returning(finished.vector_sum),
        TORCH: _returning(torch.sum),
        CUB: partial(cub.bind, "sum_float", torch.float32),
        FLOOR: _floor,
    },
    "add": {
        FINISHED: _filling(finished.vector_add),
        TORCH: _filling(torch.add),
        CUB: partial(cub.bind, "add_half", torch.float16),
    },
    "histogram": {
        FINISHED: _filling(finished.histogram),
        TORCH: lambda inputs, out: partial(torch.bincount, inputs[0].reshape(-1), minlength=BINS),
        CUB: _cub_histogram_32,
        CUB_64: partial(cub.bind, "histogram_64", torch.uint8),
        FLOOR: _floor,
    },
}

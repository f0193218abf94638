"""One case of an exercise that turns tensors into a tensor: its inputs, the call, and the verdict on it."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import torch

from course_kernels.grading.checker import data
from course_kernels.grading.checker.exercise import NOT_SOLVED, CheckError, Exercise, student_code
from course_kernels.grading.checker.mistakes import Mistake, diagnose, hints_for_faults
from course_kernels.grading.checker.runs import Run, call_with, resolve
from course_kernels.kernels.comparing import conformed, mismatch, poisoned_like
from course_kernels.problems import Problem
from course_kernels.runtime import properties, recording
from course_kernels.runtime.cuda.signature import Parameter
from course_kernels.simulator import GPUS, TooLarge, simulating

# `n` and the options. It may also have a "gpu", "reverse_blocks", "lost_tries", or its own "make_inputs".
Case = dict[str, Any]


class WrongResult(CheckError):
    """The call went through, and gave a tensor of the right form with wrong values."""


class CaseFails(CheckError):
    """A verdict that is about one call, which can be made again.

    It is `about` the "result", about the counter that a rule found too high, or about something else.
    """

    def __init__(self, heading: str, reason: str, case: Case, run: Run, about: str | None = None) -> None:
        super().__init__(f"{heading}\n{reason}")
        self.reason, self.case, self.run, self.about = reason, case, run, about


class Trial(NamedTuple):
    run: Run
    guarded: dict[str, data.Guarded]
    seconds: float  # on a GPU


@dataclass
class Trials(Exercise):
    """The fields are described in docs/instructors/exercises.md."""

    signature: str
    _: KW_ONLY
    problem: Problem | None = None
    inputs: Callable[..., Any] | None = None
    reference: Callable[..., torch.Tensor] | None = None
    rtol: float | Callable[..., float] | None = None
    atol: float | Callable[..., float] | None = None
    output: str = "out"
    start: float | None = None
    sizes: Sequence[int] = (1, 2, 31, 33, 256, 257, 1000, 4099)
    reads_all: bool = True
    mistakes: Sequence[Mistake] = ()
    hints: Mapping[str, str] = field(default_factory=dict)

    def parameters(self) -> list[Parameter]:
        """Of the signature. A bare name, as a launcher has, is a float tensor unless the case supplies it."""
        raise NotImplementedError

    def call(self, answer: Any, values: Case) -> object:
        raise NotImplementedError

    def simulate(self, answer: Any, run: Run) -> object:
        return self.call(answer, run.values)

    def runnable(self, answer: Any) -> object:
        """What `call` is given, when one case is run by itself."""
        return answer

    def launch_shape(self, values: Case) -> Case:
        return {}

    def trial(self, answer: object, case: Case, device: str = "cpu", seed: int = 0) -> Trial:
        """Raises CheckError with the whole feedback, or TooLarge if the simulator cannot hold the case."""
        run, guarded = self.prepare(case, device, seed)
        try:
            return Trial(run, guarded, self._perform(answer, case, run, guarded))
        except CheckError as error:
            if isinstance(error.__cause__, TooLarge) and case["n"] > max(self.sizes):
                raise error.__cause__ from None
            if str(error).startswith(NOT_SOLVED):
                raise
            hints = hints_for_faults(run, self.hints)
            about = None
            if isinstance(error.__cause__, WrongResult):
                hints.insert(0, diagnose(run, self.mistakes, *self._witnesses(answer, case, device, seed)))
                about = "result"
            if device != "cpu":
                where = "The simulator passes it; the GPU fails"
            else:
                where = (
                    "A larger case fails" if case["n"] > max(self.sizes) else "The smallest case that fails"
                )
            reason = "\n".join(filter(None, [str(error), *hints]))
            raise CaseFails(f"{where}: {self.label(case, run)}.", reason, case, run, about) from None

    def passes(self, answer: object, case: Case, seed: int = 0) -> bool:
        return self._outcome(answer, case, "cpu", seed)[1] is None

    def _outcome(self, answer: object, case: Case, device: str, seed: int) -> tuple[Run, CheckError | None]:
        run, guarded = self.prepare(case, device, seed)
        try:
            self._perform(answer, case, run, guarded)
        except CheckError as error:
            return run, error
        return run, None

    def _perform(self, answer: object, case: Case, run: Run, guarded: dict[str, data.Guarded]) -> float:
        with _setting(case), student_code(), recording() as run.reports:
            if run["device"].type == "cpu":
                result, seconds = self.simulate(answer, run), 0.0
            else:
                torch.cuda.synchronize()
                began = time.perf_counter()
                result = self.call(answer, run.values)
                torch.cuda.synchronize()
                seconds = time.perf_counter() - began
            self._judge(run, guarded, result)
        return seconds

    def _witnesses(self, answer: object, case: Case, device: str, seed: int) -> tuple[list[Run], list[Run]]:
        """To tell a cause from a coincidence: more wrong results of this size, and any of the largest."""
        if case["n"] >= max(self.sizes):  # too many elements for luck
            return [], []
        outcomes = [self._outcome(answer, case, device, other) for other in (seed + 2, seed + 4)]
        same_size = [run for run, error in outcomes if error and isinstance(error.__cause__, WrongResult)]
        largest, error = self._outcome(answer, case | {"n": max(self.sizes)}, device, seed)
        return same_size, [largest] if not error or isinstance(error.__cause__, WrongResult) else []

    def label(self, case: Case, run: Run) -> str:
        shown = case | self.launch_shape(run.values)
        gpu, is_reversed = shown.pop("gpu", None), shown.pop("reverse_blocks", False)
        maker, lost_tries = shown.pop("make_inputs", None), shown.pop("lost_tries", 0)
        parts = [f"{name} = {value}" for name, value in shown.items()]
        if maker:
            parts.append(f"with {in_words(maker)}")
        if gpu:
            parts.append(f"as on the {gpu}, which has {GPUS[gpu].sm_count} SMs")
        if is_reversed:
            parts.append("with the blocks run last to first, as a GPU may run them")
        if lost_tries:
            parts.append(f"where a swap may fail {lost_tries:,} times, as it can in a large grid")
        return ", ".join(parts)

    def prepare(self, case: Case, device: str, seed: int) -> tuple[Run, dict[str, data.Guarded]]:
        with _setting(case):
            values: Case = dict(case, device=torch.device(device), seed=seed, sms=properties(device).sm_count)
        values |= self.launch_shape(values)
        pointers = [p for p in self.parameters() if p.is_pointer and p.name not in values]
        sources = [p.name for p in pointers if p.is_const]
        values |= self._make_inputs(sources, values)
        is_in_place = self.reference and self.output in inspect.signature(self.reference).parameters
        for position, p in enumerate(pointers):
            if p.name not in values and (p.name != self.output or is_in_place):
                dtype = p.dtypes[0] if p.dtypes else torch.float32
                values[p.name] = data.random_tensor(dtype, case["n"], device, 100 * seed + position)
        originals = dict(values)

        def reference(**replaced: Any) -> torch.Tensor:
            if self.reference:
                return torch.as_tensor(call_with(self.reference, originals | replaced), device=device)
            assert self.problem, f"{self.name} needs a problem or a reference"
            return self.problem.reference(*((originals | replaced)[name] for name in sources))

        expected = reference()
        # Both signs, so that neither a minimum nor a maximum can lean on the output's old value.
        poison = None if self.start is not None or self.output in values else data.POISON * (-1) ** (seed + 1)
        if output := next((p for p in pointers if p.name == self.output), None):
            if output.dtypes and expected.dtype not in output.dtypes:
                expected = expected.to(output.dtypes[-1])
            if poison is not None:
                values[self.output] = poisoned_like(expected, poison)
            elif self.output not in values:
                values[self.output] = torch.full_like(expected, self.start or 0)

        shift = case.get("shift", 0)
        guarded = {
            name: data.Guarded(values[name], shift.get(name, 0) if isinstance(shift, Mapping) else shift)
            for name in (p.name for p in pointers)
            if isinstance(values[name], torch.Tensor)
        }
        values |= {name: copy.tensor for name, copy in guarded.items()}
        inputs = {name: values[name] for name in sources if name in guarded}

        def agrees(got: torch.Tensor, wanted: torch.Tensor) -> bool:
            return self._mismatch(got, wanted, originals) is None

        return Run(values, inputs, expected, poison, agrees, reference, self.reads_all), guarded

    def _make_inputs(self, sources: list[str], values: Case) -> Case:
        if maker := values.get("make_inputs", self.inputs):
            made = call_with(maker, values)
        elif self.problem:
            made = call_with(self.problem.make_inputs, values)
        else:
            return {}
        if isinstance(made, Mapping):
            return dict(made)
        return dict(zip(sources, [made] if isinstance(made, torch.Tensor) else made, strict=False))

    def _mismatch(self, got: torch.Tensor, expected: torch.Tensor, values: Case) -> str | None:
        rtol, atol = self.problem.tolerances(expected) if self.problem else (0.0, 0.0)
        rtol = rtol if self.rtol is None else resolve(self.rtol, values)
        atol = atol if self.atol is None else resolve(self.atol, values)
        return mismatch(got, expected, float(rtol), float(atol))

    def _judge(self, run: Run, guarded: dict[str, data.Guarded], result: object) -> None:
        for name, copy in guarded.items():
            if place := copy.trespass():
                raise CheckError(f"It wrote {place} of `{name}`.")
            if name in run.inputs and copy.is_changed():
                raise CheckError(f"It changed its input `{name}`, which the caller still needs.")
        if self.output in guarded:
            result = guarded[self.output].tensor
        if result is None:
            raise CheckError("It returned None. Is the `return` missing?")
        expected = run.expected
        result = conformed(result, expected)
        if not isinstance(result, torch.Tensor):
            raise CheckError(f"It returned a {type(result).__name__}, not a tensor.")
        run.got = result.to(expected.device)
        if wrong := self._mismatch(run.got, expected, run.values):
            is_comparable = result.shape == expected.shape and result.dtype == expected.dtype
            message = "\n".join(filter(None, [f"Wrong result: {wrong}.", _small_inputs(run)]))
            raise WrongResult(message) if is_comparable else CheckError(message)


def in_words(maker: Callable[..., Any]) -> str:
    return getattr(maker, "__name__", "other_inputs").replace("_", " ").strip()


def _small_inputs(run: Run) -> str:
    return "; ".join(f"{name} = {x.tolist()}" for name, x in run.inputs.items() if x.numel() <= 4)


def _setting(case: Case) -> AbstractContextManager[object]:
    gpu, is_reversed = GPUS.get(case.get("gpu", "")), case.get("reverse_blocks", False)
    return simulating(gpu, reverse_blocks=is_reversed, lost_tries=case.get("lost_tries", 0))

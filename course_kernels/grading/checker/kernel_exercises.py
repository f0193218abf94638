"""Exercises whose answer is a CUDA kernel, or a Python function that launches kernels."""

import functools
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

import torch

from course_kernels import kernels
from course_kernels.grading.checker import scale
from course_kernels.grading.checker.data import POISON
from course_kernels.grading.checker.exercise import (
    CheckError,
    require_attempt,
    require_function,
)
from course_kernels.grading.checker.far_cases import FarCase
from course_kernels.grading.checker.full_size import Rehearsed
from course_kernels.grading.checker.rules import AtEverySize, Rule, reads_input
from course_kernels.grading.checker.runs import Run, resolve
from course_kernels.grading.checker.tensor_exercise import SECONDS_IF_SUSPECT
from course_kernels.grading.checker.torch_watch import NOT_YOURS, TorchWatch
from course_kernels.grading.checker.trials import Case, in_words
from course_kernels.problems import SUM
from course_kernels.runtime import Kernel, Module, cdiv
from course_kernels.runtime.cuda.signature import Parameter
from course_kernels.runtime.pretend import pretend_gpu
from course_kernels.runtime.pretend.leftovers import fresh_start, held_tensors
from course_kernels.runtime.recorder import interpreted_choices, rehearsing
from course_kernels.simulator import GPUS, Report

_DYNAMIC_SHARED_BYTES = 32 << 10  # for an `extern __shared__` array, unless the exercise gives a size
_MILLIONS = (1 << 23) + (1 << 19) + 3  # past 1,024 blocks of 8,192 elements
_SAMPLE = 2048  # elements: a whole number of any tile


@functools.cache
def _course_sources() -> frozenset[str]:
    """What the reports of the course's own kernels give as their source. A Triton kernel's is its file."""
    files = [path for pattern in ("*.cu", "*.py") for path in Path(kernels.__file__).parent.rglob(pattern)]
    return frozenset(path.read_text(encoding="utf-8") for path in files)


def _own_kernels(run: Run) -> str | None:
    return NOT_YOURS if any(report.source in _course_sources() for report in run.reports) else None


def _parameter(text: str) -> Parameter:
    declared, name = re.split(r"(?=\b\w+$)", text.strip())
    declared = re.sub(r"\bunsigned\b(?! +\w)", "unsigned int", declared)
    return Parameter(name, re.sub(r"\bhalf(2?)\b", r"__half\1", declared))


@dataclass
class Cuda(Rehearsed):
    """A kernel that the checker launches. Its signature reads "const float* x, float* out, int n"."""

    _: KW_ONLY
    block: int | Sequence[Any] = 256
    grid: Any = None  # by default a thread for each element
    shared_bytes: int | Callable[..., int] = 0
    far_cases: Sequence[Callable[[], FarCase]] = ()  # a failure names the maker

    def parameters(self) -> list[Parameter]:
        return [_parameter(text) for text in self.signature.split(",")]

    def options(self) -> Mapping[str, Sequence[Any]]:
        return {"block": [self.block] if isinstance(self.block, int) else self.block, **self.vary}

    def all_rules(self) -> Sequence[Rule]:
        return [AtEverySize(_own_kernels), *self.rules]

    def launch_shape(self, values: Case) -> Case:
        if "grid" in values:
            return {"grid": values["grid"]}
        return {"grid": resolve(self.grid or (lambda n, block: cdiv(n, block)), values)}

    def verify(self, answer: object) -> str:
        require_attempt(answer)
        if not isinstance(answer, Kernel):
            raise CheckError(
                f"The answer must be the kernel itself, `{self._declaration()}`, not a "
                f"{type(answer).__name__}. Run its %%cuda cell, and pass the name with no [grid, block]."
            )
        if answer.symbol is not None and (difference := self._difference(answer.parameters)):
            raise CheckError(
                f"The checker launches `{self._declaration()}`,\nbut yours takes "
                f"({', '.join(map(repr, answer.parameters))}): {difference}."
            )
        return super().verify(answer)

    def verify_launches(self, answer: object, runs: Sequence[Run], last_runs: Sequence[Run]) -> None:
        for make in self.far_cases:
            self._try_far(answer, make)
        if not (self.full_size or self.gpu_size):
            return
        case, unit = self.first_options(), math.gcd(*self.sizes)
        sample = math.lcm(_SAMPLE, case["block"], unit)
        small, large = (self.prepare(case | {"n": n}, "cpu", 0)[0] for n in (sample, 2 * sample))
        scalars = [p.name for p in self.parameters() if not p.is_pointer and p.name != "n"]
        if any(small[name] != large[name] for name in scalars):  # they describe the data
            return
        n = scale.ragged(self.full_size or scale.promised_size(large), unit)

        def sized(n: int) -> Case | None:
            arguments = scale.stretched([p.name for p in self.parameters()], small, large, n)
            return arguments and arguments | case | self.launch_shape(case | {"n": n})

        if arguments := sized(n):
            reports = self.require_reach(answer, arguments, runs[-1], f"n = {n:,}, block = {case['block']}")
            self.require_steady_loads(answer, sized, reports, runs[-1], {"n": n} | case)

    def _try_far(self, answer: object, make: Callable[[], FarCase]) -> None:
        far, options = make(), self.first_options()
        arguments = far.arguments | options | {"grid": cdiv(far.threads, options["block"])}
        reports, fault = self._rehearsal(answer, arguments)
        if complaint := fault or far.complaint(reports, self.output):
            raise CheckError(
                f"It is right at the smaller sizes, but fails with {in_words(make)}.\n{complaint}"
            )

    def _declaration(self) -> str:
        return f"__global__ void {self.name}({self.signature})"

    def _difference(self, theirs: Sequence[Parameter]) -> str | None:
        """Other names, wider integers and a missing const are all fine."""
        ours = self.parameters()
        if len(theirs) != len(ours):
            return f"{len(theirs)} parameters, not {len(ours)}"
        names = [[p.name for p in side] for side in (ours, theirs)]
        if names[0] != names[1] and sorted(names[0]) == sorted(names[1]):
            return "the order differs"
        for wanted, found in zip(ours, theirs, strict=True):
            if wanted.is_pointer:
                fits = found.is_pointer and (not found.dtypes or wanted.dtypes[-1] in found.dtypes)
            else:
                kinds = [[dtype.is_floating_point for dtype in p.dtypes[:1]] for p in (wanted, found)]
                fits = not found.is_pointer and kinds[0] == kinds[1]
            if not fits:
                return f"`{found}` should be `{wanted}`"
        return None

    def call(self, answer: Any, values: Case) -> object:
        shared_bytes = resolve(self.shared_bytes, values)
        if not shared_bytes and _has_dynamic_shared(answer.module):
            shared_bytes = _DYNAMIC_SHARED_BYTES
        launch = answer[values["grid"], values["block"], shared_bytes]
        return launch(*(values[name] for name in re.findall(r"(\w+)\s*(?:,|$)", self.signature)))


@functools.lru_cache(maxsize=16)
def _has_dynamic_shared(module: Module) -> bool:
    """Cached, since a call may be timed, and searching a CUB kernel's PTX takes longer than running it."""
    return ".extern .shared" in module.ptx()


@dataclass
class Launcher(Rehearsed):
    """A function such as "x" (it returns the result) or "a, b, out" (it fills `out`), with any kernels."""

    _: KW_ONLY
    allow: Collection[str] = ()  # torch operations that may finish the job, such as "sum" of partial sums
    may_copy: bool = True  # False where an aligned or padded copy of the input would dodge the task
    may_convert: bool = True  # False where converting the input is the task
    fills_the_gpu: bool = False  # whether the first launch then needs a block for each SM

    def _names(self) -> list[str]:
        return re.findall(r"\w+", self.signature)

    def parameters(self) -> list[Parameter]:
        return [Parameter(name, "void*" if name == self.output else "const float*") for name in self._names()]

    def all_rules(self) -> Sequence[Rule]:
        own = [] if "course_kernels" in self.allow else [AtEverySize(_own_kernels)]
        return [*own, reads_input, *self.rules]

    def large_cases(self) -> list[tuple[Case, float]]:
        """A grid with too few threads shows first on few SMs, and too many partial results on many."""
        if not self.gpu_size:
            return [({"n": max(self.sizes), "gpu": gpu}, 0.1) for gpu in GPUS]
        n = min(self.gpu_size, _MILLIONS)
        steps: list[tuple[Case, float]] = [
            ({"n": (n >> 4) - 1}, 0.1),  # a tail with no spare thread to take it
            ({"n": n >> 3 | 1, "gpu": "T4"}, 0.15),
            ({"n": n >> 3 | 1, "gpu": "H100", "reverse_blocks": True}, 0.15),
            ({"n": n, "gpu": "B200"}, 0.6),
        ]
        return [(case | {"n": max(case["n"], *self.sizes)}, seconds) for case, seconds in steps]

    def verify_launches(self, answer: object, runs: Sequence[Run], last_runs: Sequence[Run]) -> None:
        if runs[-1].expected.any():
            self._require_kernels_to_matter(answer, runs[-1]["n"])
        ranked = max(self.problem.ranked_size, SUM.ranked_size) if self.problem and self.gpu_size else 0
        if (n := self.full_size or ranked) and len(runs) > 1:
            steps = [(scale.ragged(n, math.gcd(*self.sizes)), last_runs), (n, runs)]
            for gpu, (size, known) in zip(self.rehearsal_gpus(answer, runs[-1]), steps, strict=False):
                self._rehearse_stretched(answer, known, size, gpu)

    def rehearsal_gpus(self, answer: object, known: Run) -> list[str]:
        """One with few SMs, and one with many. Triton's interpreter can afford only the second."""
        gpus = ["", ""] if held_tensors(answer) else ["T4", "B200"]
        return gpus[1:] if any(report.is_triton for report in known.reports) else gpus

    def _rehearse_stretched(self, answer: object, runs: Sequence[Run], n: int, gpu: str) -> None:
        sized = functools.partial(scale.stretched, self._names(), runs[-2], runs[-1])
        if arguments := sized(n):
            options = {name: runs[-1][name] for name in self.vary}
            size = ", ".join([f"n = {n:,}", *(f"{name} = {value}" for name, value in options.items())])
            reports = self.require_reach(answer, arguments, runs[-1], size, gpu)
            if shares := [report.overflows_after for report in reports if report.overflows_after]:
                self._try_overflow(answer, runs, math.ceil(min(shares) * n))
            case = {"n": n} | options | ({"gpu": gpu} if gpu else {})
            self.require_steady_loads(answer, sized, reports, runs[-1], case)

    def idleness(self, reports: Sequence[Report], gpu: str) -> str | None:
        return scale.idle_sms(reports[0], GPUS[gpu]) if gpu and self.fills_the_gpu and reports else None

    def _try_overflow(self, answer: object, runs: Sequence[Run], n: int) -> None:
        """The rehearsal only foresees it, so its inputs are tried in full, at the size where it is due."""

        def only_zeros(n: int) -> Case | None:
            return scale.stretched(runs[-1].inputs, runs[-2], runs[-1], n)

        case = {"n": n + n // 16 | 1, "make_inputs": only_zeros, "gpu": "B200"}
        self._try_beyond(answer, runs[-1], [(case, SECONDS_IF_SUSPECT)])

    def _require_kernels_to_matter(self, answer: object, n: int) -> None:
        """A rehearsed launch writes nothing, so a result that is still right came from elsewhere."""
        case = {"n": n} | self.first_options()
        with fresh_start(answer), rehearsing():
            if self.passes(answer, case, seed=3):
                raise CheckError(
                    "The result is right even when your kernels write nothing. They must do the work "
                    "themselves: a call to torch does not pass."
                )

    def verify(self, answer: object) -> str:
        if isinstance(answer, Kernel) or hasattr(answer, "warmup"):  # Triton's kernels have warmup()
            raise CheckError(
                f"The answer must be the Python function that launches the kernel, `def {self.name}"
                f"({self.signature})`, not the kernel."
            )
        return super().verify(self.runnable(answer))

    def runnable(self, answer: Any) -> object:
        interpreted_choices.clear()  # or a kernel that tuning spoils would pass its second check
        return require_function(answer, self.name, self._names())

    def call(self, answer: Any, values: Case) -> object:
        return answer(*(values[name] for name in self._names()))

    def simulate(self, answer: Any, run: Run) -> object:
        # On a machine with a GPU, a tensor that the answer was given may move there afterwards: so, aliases.
        values = {name: v.detach() if isinstance(v, torch.Tensor) else v for name, v in run.values.items()}
        watch = TorchWatch(
            run.inputs.values(), self.allow, run.poison or POISON, self.may_copy, self.may_convert
        )
        with pretend_gpu() as gpu:
            gpu.place(*(value for value in values.values() if isinstance(value, torch.Tensor)))
            with watch:
                result = self.call(answer, values)
            result = result.detach() if isinstance(result, torch.Tensor) else result
        if watch.complaint:
            raise CheckError(watch.complaint)
        return result

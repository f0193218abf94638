"""Judges an answer at a size that is too large to simulate, from a rehearsal of a few of its blocks."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from course_kernels.grading.checker import growth, scale
from course_kernels.grading.checker.exercise import CheckError, student_code
from course_kernels.grading.checker.runs import Run
from course_kernels.grading.checker.tensor_exercise import TensorExercise
from course_kernels.grading.checker.trials import Case
from course_kernels.runtime.pretend import pretend_gpu
from course_kernels.runtime.pretend.leftovers import fresh_start
from course_kernels.runtime.recorder import recording, rehearsing
from course_kernels.simulator import GPUS, Properties, Report, simulating

Sized = Callable[[int], Case | None]  # the arguments at any `n`


@dataclass
class Rehearsed(TensorExercise):
    _: KW_ONLY
    full_size: int | None = None  # at which the launches are rehearsed

    def require_reach(
        self, answer: object, arguments: Case, known: Run, size: str, gpu: str = ""
    ) -> list[Report]:
        """`known` is a smaller call that was right."""
        reports, complaint = self._rehearse(answer, arguments, known, GPUS.get(gpu))
        # No launch of a rehearsal gets the results of an earlier one. Is that why it fails?
        if complaint and self._rehearse(answer, known.values, known, None)[1]:
            complaint = None
        complaint = self._rounded_size(answer, reports, known) or complaint or self.idleness(reports, gpu)
        if complaint:
            where = size + (f", as on the {gpu}" if gpu else "")
            raise CheckError(f"It is right at the smaller sizes, but fails at {where}.\n{complaint}")
        return reports

    def require_steady_loads(
        self, answer: object, sized: Sized, rehearsed: Sequence[Report], known: Run, case: Case
    ) -> None:
        """To read the input more or less often at the size of `case` may be right, so the result decides."""

        def strays(n: int, reports: Sequence[Report] = ()) -> bool:
            arguments = sized(n)
            assert arguments
            reports = reports or self._rehearsal(answer, arguments, GPUS.get(case.get("gpu", "")))[0]
            return growth.loads_stray(reports, sum(arguments[name].nbytes for name in known.inputs), known)

        if known.inputs and strays(case["n"], rehearsed):
            n = growth.onset(strays, known["n"], case["n"], math.gcd(*self.sizes))
            self.try_suspect(answer, case | {"n": n}, known, growth.STRAYING)

    def idleness(self, reports: Sequence[Report], gpu: str) -> str | None:
        """A complaint if these launches leave too much of that GPU unused."""
        return None

    def _rounded_size(self, answer: object, rehearsed: Sequence[Report], known: Run) -> str | None:
        """A complaint if a size outgrows a float. A number that did so in the right call too is no size."""
        harmless = {place for place, found in scale.floated(known.reports).items() if found.share > 1}
        for place, found in sorted(scale.floated(rehearsed).items()):
            if found.share > 1 and place not in harmless and place not in self._guesses(answer, known):
                return scale.too_large_for_float(place, "a size or an index", found)
        return None

    def _guesses(self, answer: object, known: Run) -> set[tuple[str, int]]:
        """The lines whose numbers can be rounded far down and far up, and the result stays right."""
        numbers = []
        for rounding in (np.floor, np.ceil):
            try:
                with fresh_start(answer), simulating(rounding=rounding):
                    run = self.trial(answer, {"n": known["n"]} | self.first_options()).run
            except CheckError:
                return set()
            numbers.append(scale.floated(run.reports))
        down, up = numbers
        return {place for place in down.keys() & up.keys() if down[place] != up[place]}

    def _rehearse(
        self, answer: object, arguments: Case, known: Run, gpu: Properties | None
    ) -> tuple[list[Report], str | None]:
        reports, fault = self._rehearsal(answer, arguments, gpu)
        return reports, fault or scale.shortfall(
            reports, sum(arguments[name].nbytes for name in known.inputs)
        )

    def _rehearsal(
        self, answer: object, arguments: Case, gpu: Properties | None = None
    ) -> tuple[list[Report], str | None]:
        try:
            with fresh_start(answer), student_code(), recording() as reports, rehearsing(), pretend_gpu(gpu):
                self.call(answer, arguments)
        except CheckError as error:
            return reports, str(error)
        return reports, None

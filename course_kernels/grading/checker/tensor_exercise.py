"""Check an answer that turns tensors into a tensor: small cases, technique, real sizes, then the GPU."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import torch

from course_kernels.grading.checker import scale, speed
from course_kernels.grading.checker.exercise import NOT_SOLVED, CheckError, student_code
from course_kernels.grading.checker.rules import AtEverySize, Rule
from course_kernels.grading.checker.runs import Run
from course_kernels.grading.checker.trials import Case, CaseFails, Trials, WrongResult
from course_kernels.runtime import recording
from course_kernels.runtime.pretend.leftovers import fresh_start, held_tensors
from course_kernels.runtime.recorder import rehearsing
from course_kernels.simulator import Floated, Report, TooLarge, simulating

_LARGE = (1 << 18) + 3  # past what 16 bits count, and past 256 blocks of 1,024
_SECONDS = 0.1  # of `scale.effort` for a large case
_SECONDS_IF_ASKED = 0.8  # for one of `extra_cases`
SECONDS_IF_SUSPECT = 30.0  # for one that the answer is expected to fail
_JUST_PAST = 17 / 16
_SHOWS_GROWTH = 1 << 16  # in a smaller case, a single block may count everything
_NEARLY = 0.9  # a block's part of the input is not quite in step with n


@contextlib.contextmanager
def _tensors_restored(answer: object, case: Case) -> Iterator[None]:
    """What a larger GPU leaves in the answer's own tensors must not meet a smaller one."""
    copies = [(tensor, tensor.clone()) for tensor in held_tensors(answer)] if "gpu" in case else []
    try:
        yield
    finally:
        for tensor, copy in copies:
            tensor.detach().copy_(copy)


def _is_flat(tensor: torch.Tensor) -> bool:
    return bool(tensor.min() == tensor.max())


@dataclass
class TensorExercise(Trials):
    _: KW_ONLY
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    extra_cases: Sequence[Case] = ()
    rules: Sequence[Rule] = ()
    gpu_size: int | None = (1 << 24) + 3
    beside: str | Callable[..., object] | None = None

    def options(self) -> Mapping[str, Sequence[Any]]:
        return self.vary

    def first_options(self) -> Case:
        return {name: choices[0] for name, choices in self.options().items()}

    def all_rules(self) -> Sequence[Rule]:
        return self.rules

    def large_cases(self) -> list[tuple[Case, float]]:
        """In rising order, each with the seconds that it may cost. A dearer one is cut down to that."""
        return [({"n": min(self.gpu_size, _LARGE)}, _SECONDS)] if self.gpu_size else []

    def verify_launches(self, answer: object, runs: Sequence[Run], last_runs: Sequence[Run]) -> None:
        """A last stage. `runs` are those of the first options, and `last_runs` those of the last."""

    def verify(self, answer: object) -> str:
        options = self.options()
        cases = [
            dict(zip(("n", *options), chosen, strict=True))
            for chosen in itertools.product(sorted(self.sizes), *options.values())
        ]
        with fresh_start(answer):
            runs = self._small_runs(answer, cases)
        choices = len(cases) // len(self.sizes)
        runs, last_runs = runs[::choices], runs[choices - 1 :: choices]
        for case in self.extra_cases:
            self._try_beyond(answer, runs[-1], [(case, _SECONDS_IF_ASKED)], seed=2)
        self._try_beyond(answer, runs[-1], self.large_cases())
        self.verify_launches(answer, runs, last_runs)
        return f"right in {len(cases)} cases, up to n = {cases[-1]['n']:,}"

    def _small_runs(self, answer: object, cases: list[Case]) -> list[Run]:
        runs = []
        largest = [case for case in cases if case["n"] == cases[-1]["n"]]
        backwards = [case | {"reverse_blocks": True} for case in largest[:1] + largest[1:][-1:]]
        for seed, case in enumerate([*cases, *backwards, cases[0]]):
            try:
                runs.append(self.trial(answer, case, seed=seed).run)
            except CheckError as error:
                if not runs:
                    self._require_activity(answer, cases[-1])
                elif not self.passes(answer, cases[0]):
                    raise CheckError(
                        "The first call was right, but the same call now fails: state is left behind, "
                        f"such as a total or a counter that is never reset.\n{error}"
                    ) from None
                raise
            self._apply([rule for rule in self.all_rules() if isinstance(rule, AtEverySize)], case, runs[-1])
        for case, run in zip(cases, runs, strict=False):
            if not run.agrees(run.got, run.expected):
                raise CheckError(
                    f"The result was right ({self.label(case, run)}), but a later call changed it. "
                    "Return a new tensor from each call."
                )
            if case in largest:
                self._apply(self.all_rules(), case, run)
        return runs[: len(cases)]

    def _try_beyond(self, answer: object, known: Run, steps: list[tuple[Case, float]], seed: int = 1) -> None:
        for step, seconds in steps:
            case = {"n": 0} | self.first_options() | step
            case["n"] = scale.affordable(step["n"], known, seconds)
            if case["n"] < step["n"] and "make_inputs" in case:  # they may have fewer rows
                alike, _ = self.prepare(case | {"n": known["n"]}, "cpu", seed)
                weight = scale.elements(alike) / scale.elements(known)
                case["n"] = scale.affordable(step["n"], known, seconds, weight)
            if case["n"] > known["n"]:  # sizes that are all multiples of a number may be a promise
                case["n"] -= case["n"] % math.gcd(*self.sizes)
            if "gpu" in case and not self._can_move(answer, case):
                del case["gpu"]
            with fresh_start(answer), _tensors_restored(answer, case), contextlib.suppress(TooLarge):
                run = self.trial(answer, case, seed=seed).run
                if not case.get("reverse_blocks"):  # in reverse, an autotuned kernel has another cost
                    known = run
                if case["n"] > max(self.sizes):
                    self._require_no_leftovers(answer, case, seed + 1)
                if case["n"] > _SHOWS_GROWTH:
                    self._require_exact_counts(answer, case, run)

    def _can_move(self, answer: object, case: Case) -> bool:
        """To another GPU. A tensor that was made beforehand may be too short there, or count its blocks."""
        if not (held := held_tensors(answer)):
            return True
        if any(tensor.any() for tensor in held if not tensor.is_floating_point()):
            return False
        with fresh_start(answer), rehearsing():
            _, error = self._outcome(answer, case, "cpu", 0)
        return not error or isinstance(error.__cause__, WrongResult)

    def _require_exact_counts(self, answer: object, case: Case, run: Run) -> None:
        for place, found, _ in self._outgrown(answer, case, run, scale.floated):
            raise CheckError(
                f"It is right at the smaller sizes, but not with {scale.PROMISED_ELEMENTS:,} equal "
                f"elements.\n{scale.too_large_for_float(place, 'a count', found)}"
            )
        # The higher bits may be kept elsewhere, so only a wrong result tells.
        for (_, line), found, larger in self._outgrown(answer, case, run, scale.packed):
            n = int(scale.promised_size(larger) * min(1, _JUST_PAST / found.share))
            hint = f"Line {line} reads a number from {found.bits} bits, which are too few at this size."
            self.try_suspect(answer, case | {"n": n}, larger, hint)
            break

    def _outgrown(
        self, answer: object, case: Case, run: Run, numbers: Callable[[Sequence[Report]], scale.Numbers]
    ) -> Iterator[tuple[tuple[str, int], Floated, Run]]:
        """On equal elements, those that grow in step with `n`, and have too few bits for the promise."""
        growth = scale.promised_size(run) / run["n"]
        # Where the result may round, a number beyond the elements is a sum in fixed point, and no count.
        is_exact = numbers is scale.floated and not run.expected.is_floating_point()
        most = math.inf if is_exact else scale.elements(run)
        suspects = {
            place: found.share * growth
            for place, found in numbers(run.reports).items()
            if _NEARLY / growth < found.share <= 1
            and found.number <= most
            and found.number != 2**found.bits - 1  # bytes of 255 fill any field
        }
        if not suspects or not all(map(_is_flat, run.inputs.values())):
            return
        n = scale.affordable(16 * run["n"], run, _SECONDS_IF_ASKED)
        if n < 2 * run["n"]:
            return
        # An element or an index is the same in a smaller case, which costs far less than the larger one.
        smaller, _ = self._outcome(answer, case | {"n": run["n"] // 16}, "cpu", 0)
        before, now = numbers(smaller.reports), numbers(run.reports)
        if all(before.get(place) == now[place] for place in suspects):
            return
        larger = self.trial(answer, case | {"n": n}).run
        for place, found in sorted(numbers(larger.reports).items()):
            at_limit = found._replace(number=found.number * scale.promised_size(larger) / n)
            if place in suspects and at_limit.share > max(1, _NEARLY * suspects[place]):
                yield place, at_limit, larger

    def try_suspect(self, answer: object, case: Case, known: Run, hint: str) -> None:
        """A case that looks set to fail, beyond the simulator's limits. Only its result is judged."""
        case = case | {"n": case["n"] - case["n"] % math.gcd(*self.sizes)}
        growth = case["n"] / known["n"]
        if growth * sum(map(scale.effort, known.reports)) > SECONDS_IF_SUSPECT:
            return
        if known.reports[0].is_triton and growth * scale.elements(known) > scale.MOST_ELEMENTS:
            return
        with fresh_start(answer), _tensors_restored(answer, case), simulating(bare=True):
            run, error = self._outcome(answer, case, "cpu", 1)
        if error:
            raise CheckError(f"A larger case fails: {self.label(case, run)}.\n{error}\n{hint}")

    def _require_no_leftovers(self, answer: object, large: Case, seed: int) -> None:
        """What a large call leaves behind shows best in the smallest."""
        small = {name: value for name, value in large.items() if name == "gpu"} | self.first_options()
        try:
            self.trial(answer, {"n": min(self.sizes)} | small, seed=seed)
        except CheckError as error:
            raise CheckError(f"After a call with n = {large['n']:,}, a small one fails.\n{error}") from None

    def apply_rules(self, case: Case, run: Run) -> None:
        """Those that `verify` applies to this case."""
        is_judged = case["n"] == max(self.sizes) and "make_inputs" not in case
        if case["n"] in self.sizes:
            self._apply([r for r in self.all_rules() if is_judged or isinstance(r, AtEverySize)], case, run)

    def _apply(self, rules: Sequence[Rule], case: Case, run: Run) -> None:
        for rule in rules:
            if complaint := rule(run):
                heading = f"The result is right, but not the technique ({self.label(case, run)})."
                raise CaseFails(heading, complaint, case, run, getattr(complaint, "counter", None))

    def _require_activity(self, answer: object, case: Case) -> None:
        """A stub runs without a fault, and writes nothing even when there is plenty to do."""
        run, _ = self.prepare(case, "cpu", 0)
        try:
            with fresh_start(answer), student_code(), recording() as run.reports:
                self.simulate(answer, run)
        except CheckError:
            return
        if not run.counters.global_lane_stores + run.counters.global_atomics:
            reason = "the kernel writes nothing" if run.reports else "it launches no kernel"
            raise CheckError(f"{NOT_SOLVED}: {reason}.") from None

    def verify_on_gpu(self, answer: object) -> speed.Speed | None:
        case = self.first_options()
        largest = self.gpu_size or max(self.sizes)
        for n in speed.rising_sizes(largest):
            self.trial(answer, case | {"n": n}, "cuda")  # also builds the code, which must not be timed
            run, guarded, seconds = self.trial(answer, case | {"n": n}, "cuda", 1)
            if seconds > speed.SLOW_SECONDS:
                break
        if self.gpu_size is None:
            return None

        def reset() -> tuple[()]:
            for name in guarded.keys() - run.inputs.keys():
                guarded[name].restore()
            return ()

        with student_code():
            return speed.compare(lambda: self.call(answer, run.values), reset, self.beside, run)

"""Name the mistake behind a wrong result or a fault, where the evidence shows which it is."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from course_kernels.grading.checker.runs import Run
from course_kernels.kernels.comparing import poisoned_like
from course_kernels.simulator import Counters, Finding, Report

_GROUPS = (2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
_BARE_LOCAL = re.compile(r"[{;]\s*(?:float|double|int)\s+(\w+)\s*;")
_COMMENT = re.compile(r"//.*")


@dataclass(frozen=True)
class Mistake:
    """Shown when the result equals what `gives` returns, or when `when` holds."""

    message: str
    gives: Callable[..., Any] | None = None
    when: Callable[..., Any] | None = None


ROUNDING_PILES_UP = Mistake(
    "Every element is read, and the total is close. A float rounds at each addition: add up in double.",
    when=lambda run, got, expected: (
        run["n"] > 1e5
        and run.counters.global_load_bytes >= sum(x.nbytes for x in run.inputs.values())
        and any(re.match(r"add.*\.f32", opcode) for opcode in run.opcodes)
        and torch.allclose(got, expected, rtol=1e-3)
    ),
)


def diagnose(
    run: Run, known: Sequence[Mistake], same_size: Sequence[Run], larger: Sequence[Run]
) -> str | None:
    """The exercise's own mistakes come first, then those that any kernel can make.

    With a few elements, many mistakes give the same number. So one must explain the other wrong runs too.
    """
    for mistake in known:
        witnesses = [run, *same_size, *(larger if mistake.gives else ())]
        if all(_is_made(mistake, witness) for witness in witnesses):
            return mistake.message
    others = [{_without_numbers(message) for message in _common(witness)} for witness in same_size]
    confirmed = (m for m in _common(run) if all(_without_numbers(m) in other for other in others))
    return next(confirmed, None)


def _without_numbers(message: str) -> str:
    """But for a factor, which is the claim itself."""
    return re.sub(r"\d+(?!\d* times)", "", message)


def _is_made(mistake: Mistake, run: Run) -> bool:
    if mistake.when and run.resolve(mistake.when):
        return True
    return bool(mistake.gives and _is_result(run, torch.as_tensor(run.resolve(mistake.gives))))


def hints_for_faults(run: Run, hints: Mapping[str, str]) -> list[str | None]:
    """For each finding, the first hint whose key matches "kind: message". Then the simulator's notes."""
    found: list[str | None] = []
    for report in run.reports:
        for finding in report.findings:
            text = f"{finding.kind}: {finding.message}"
            fitting = (hint for pattern, hint in hints.items() if re.match(pattern, text))
            found.append(_clears_too_late(report, finding) or next(fitting, None))
    found += [f"Note, line {note.line}: {note.message}" for report in run.reports for note in report.notes]
    return list(dict.fromkeys(found))


def _clears_too_late(report: Report, finding: Finding) -> str | None:
    if finding.kind != "race" or not finding.other_line or report.counters.fences:  # with fences, a gate
        return None
    lines = sorted([finding.line, finding.other_line])
    first, then = (report.lines.get(line, Counters()) for line in lines)
    if (
        not (first.global_lane_stores and then.global_atomics)
        or first.global_lane_loads + first.global_atomics
    ):
        return None
    return (
        f"Line {lines[0]} sets a value that the atomics of line {lines[1]} then update, and other blocks "
        "need not wait for it. A starting value belongs before the launch: take the store out of the kernel."
    )


def _is_result(run: Run, value: torch.Tensor) -> bool:
    got = run.got
    return value.numel() == got.numel() and run.agrees(got, value.to(got).reshape(got.shape))


def _common(run: Run) -> Iterator[str]:
    got, expected = run.got.flatten(), run.expected.flatten()
    if run.poison is not None:
        poison = int(poisoned_like(got.new_empty(()), run.poison))
        unwritten = ((got == poison) & (got != expected)).nonzero().flatten().tolist()
        if len(unwritten) == len(got):
            yield f"The output was never written: it still holds the {poison} that the checker put there."
        if _is_result(run, expected + poison):
            yield (
                f"The output was not zeroed: your result is added to what it held before ({poison}). "
                "Memory from torch.empty, like an `out` that you are given, can hold anything."
            )
        if unwritten:
            cause = ""
            if len(run.reports) == 1 and run.counters.global_lane_stores >= len(got) == run["n"]:
                cause = " Others were written several times: does every thread get an index of its own?"
            elif unwritten[0] == len(got) - len(unwritten):
                cause = " The tail is dropped: do the grid and the bounds test reach n?"
            yield (
                f"{len(unwritten)} of the output's elements, from index {unwritten[0]}, were never written "
                f"(the checker put {poison} there).{cause}"
            )
    yield from _unset_totals(run)
    if got.isnan().any() and not any(x.isnan().any() for x in (expected, *run.inputs.values())):
        yield (
            "A NaN comes from 0 / 0, inf - inf, 0 * inf, a root, logarithm or __powf of a negative number, "
            "or a variable that is unset or lacks __shared__."
        )
    is_reduction = any(tensor.numel() > got.numel() for tensor in run.inputs.values())
    # A maximum is also that of many a part, and so is a zero.
    if is_reduction and got.any() and not _is_an_element(run):
        yield from _partial_inputs(run)
    if expected.any():
        ratio = float(got.double().abs().sum() / expected.double().abs().sum())
        if 1.5 < ratio < 1e6 and _is_result(run, expected * round(ratio)):
            yield f"The result is {round(ratio)} times too large."
        if 1e-6 < ratio < 0.7 and _is_result(run, expected / round(1 / ratio)):
            yield f"The result is {round(1 / ratio)} times too small."
    if got.is_floating_point() and len(got) > 1 and _is_a_step_away(got, expected):
        inwards = " Each is the one nearer to zero." if (got.abs() <= expected.abs()).all() else ""
        yield f"The wrong values are the right ones' neighbours, so the rounding differs.{inwards}"
    yield from _miscounted_loads(run, is_reduction)


def _is_an_element(run: Run) -> bool:
    """Whether the exercise picks one of its elements, and they are too many for that to tell which it saw."""
    inputs = run.inputs.values()
    return run.expected.numel() == 1 and any(
        x.numel() > 2 and (x == run.expected.sum()).any() for x in inputs
    )


def _is_a_step_away(got: torch.Tensor, expected: torch.Tensor) -> bool:
    return torch.equal(torch.nextafter(got, expected), expected)


def _miscounted_loads(run: Run, is_reduction: bool) -> Iterator[str]:
    if not run.reports or not run.reads_all:
        return
    loaded, held = run.counters.global_load_bytes, sum(tensor.nbytes for tensor in run.inputs.values())
    counts = f"Your kernels load {loaded:,} bytes, and the input has {held:,}"
    if loaded < held and run.counters.global_lane_loads >= sum(x.numel() for x in run.inputs.values()):
        yield f"{counts}: only a part of each element is read. Is it put into a type that is too narrow?"
    elif loaded < held:
        yield f"{counts}: some elements are never read. Check the bounds test, the loop and the grid."
    first = run.reports[0]
    is_too_large = is_reduction and run.got.double().abs().sum() > run.expected.double().abs().sum()
    has_loop = first.counters.global_lane_loads > len(run.inputs) * math.prod((*first.grid, *first.block))
    if is_too_large and has_loop and first.grid[0] > 1 and first.counters.global_load_bytes > 1.1 * held:
        stride = "tl.num_programs(0) tiles" if first.is_triton else "gridDim.x * blockDim.x"
        yield (
            f"{counts}: some elements are read several times. In a loop that all blocks share, the stride is "
            f"{stride}."
        )
    if len(run.reports) > 1:
        left, taken = first.counters.global_store_bytes, loaded - first.counters.global_load_bytes
        if is_reduction and first.counters.global_load_bytes >= held and taken < left:
            yield (
                f"The first launch stores {left:,} bytes of partial results, and only {taken:,} are read "
                "back. With more partial results than threads, the next pass needs a loop."
            )


def _unset_totals(run: Run) -> Iterator[str]:
    """The compiler gives no warning for `float sum;` before a loop, and leaves no trace of it in the PTX."""
    for report in run.reports:
        source = _COMMENT.sub("", report.source)
        for declared in _BARE_LOCAL.finditer(source):
            name, line = declared[1], source.count("\n", 0, declared.start(1)) + 1
            next_use = re.search(rf"(\.?)\b{name}\b\s*(\+=)?", source[declared.end() :])
            if next_use and next_use[2] and not next_use[1]:
                yield f"`{name}` on line {line} is added to before it has a value. Start it at 0."


def _partial_inputs(run: Run) -> Iterator[str]:
    """Is the result of a reduction right for some part of the input?"""
    n = run["n"]
    if any(tensor.shape != (n,) for tensor in run.inputs.values()):
        return
    block = run.reports[0].block[0] if run.reports else run.values.get("block", 256)
    threads = block * run.reports[0].grid[0] if run.reports else n
    last = (n - 1) // block * block
    parts = [
        (
            slice(block),
            f"only the first block's {block} elements. Is one block counted, or the tail dropped?",
        ),
        (slice(last, n), "only the last block's elements. Does each block overwrite the others' result?"),
        (slice(threads), f"only the first {threads} elements, one a thread. The grid is smaller than n."),
        (slice(32), "only the first warp's 32 elements."),
        (slice(1), "only the first element."),
        (slice(n - 1), "all but the last element: the tail is dropped. Check the bounds test."),
        (slice(1, n), "all but the first element."),
        *(
            (slice(n - n % size), f"all but the last {n % size} elements: the tail is dropped.")
            for size in _GROUPS
        ),
    ]
    for part, message in parts:
        if 0 < len(range(n)[part]) < n:
            shortened = {name: tensor[part] for name, tensor in run.inputs.items()}
            try:
                partial = run.reference(**shortened)
            except (RuntimeError, IndexError):  # this reference needs all n elements
                return
            if _is_result(run, partial):
                yield f"Your result covers {message}"

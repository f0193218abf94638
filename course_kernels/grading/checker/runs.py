"""One call of an answer: what went in, what came out, and what the simulator counted."""

import functools
import inspect
import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from course_kernels.simulator import Counters, Report


def bound_to(function: Callable[..., Any], values: Mapping[str, Any]) -> Callable[[], Any]:
    """`function` with the values that its parameters name; with all of them if it takes **keywords."""
    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return functools.partial(function, **values)
    return functools.partial(function, **{name: values[name] for name in parameters if name in values})


def call_with(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    return bound_to(function, values)()


def resolve(setting: Any, values: Mapping[str, Any]) -> Any:
    """A setting is a constant, or a function of the case such as `lambda n, block: ...`."""
    return call_with(setting, values) if callable(setting) else setting


class Budget(NamedTuple):
    counter: str
    per: str  # "block", "warp", "element", or "" for a total
    limit: float | None


@dataclass
class Run:
    values: dict[str, Any]  # n, block, grid, the varied options, and every argument by its name
    inputs: dict[str, torch.Tensor]  # the read-only tensors
    expected: torch.Tensor
    poison: float | None  # what the output held before the call; None if the exercise set its start
    agrees: Callable[[torch.Tensor, torch.Tensor], bool]  # within the exercise's tolerance
    reference: Callable[..., torch.Tensor]  # of `values`, with any of them replaced by keyword
    reads_all: bool = True  # whether a right answer must load every element
    got: torch.Tensor = field(init=False)
    reports: list[Report] = field(default_factory=list)  # one for each simulated launch
    budgets: list[Budget] = field(default_factory=list)  # of the rules that have judged it

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def resolve(self, setting: Any) -> Any:
        """Settings here may also name `run`, `got`, `expected`, `blocks` and `warps`."""
        known = {"run": self, "got": self.got, "expected": self.expected}
        return resolve(setting, known | {"blocks": self.blocks, "warps": self.warps} | self.values)

    @property
    def counters(self) -> Counters:
        """Totals over all launches."""
        return Counters.total([report.counters for report in self.reports])

    @property
    def opcodes(self) -> Counter[str]:
        return sum((Counter(report.opcodes) for report in self.reports), Counter())

    @property
    def blocks(self) -> int:
        return sum(math.prod(report.grid) for report in self.reports)

    @property
    def warps(self) -> int:
        return sum(math.prod(r.grid) * math.ceil(math.prod(r.block) / 32) for r in self.reports)

    @property
    def longest_thread(self) -> int:
        return max((report.longest_thread for report in self.reports), default=0)

    def amount(self, counter: str, per: str = "") -> float:
        """Of one of the simulator's counters, of "sectors" or of "launches"."""
        counters = self.counters
        sums = {
            "sectors": counters.global_load_sectors + counters.global_store_sectors,
            "launches": len(self.reports),
        }
        units = {"": 1, "block": self.blocks, "warp": self.warps, "element": self["n"]}[per]
        return (sums[counter] if counter in sums else getattr(counters, counter)) / max(units, 1)

    def spend(self, counter: str, limit: Any, per: str = "") -> tuple[float, float]:
        """The amount and its budget, which is also noted for the score."""
        self.budgets.append(Budget(counter, per, budget := self.resolve(limit)))
        return self.amount(counter, per), budget

    def busiest_line(self, counter: str) -> str:
        """Quote the source line that adds most to a counter, ready to end a message."""
        found = [
            (getattr(counters, counter), line, report.source)
            for report in self.reports
            for line, counters in report.lines.items()
        ]
        amount, line, source = max(found, default=(0, 0, ""))
        text = "".join(source.split("\n")[line - 1 : line]).strip()
        return f"\nMost come from line {line}:\n    {text}" if amount and text else ""

"""What the benchmark of `ck.reduce` found: its readings, their summary, and their file."""

import dataclasses
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import torch

from course_kernels.kernels.reduce.operators import BUILT_IN
from course_kernels.measure import storage
from course_kernels.measure.machine import Machine
from course_kernels.measure.table import Table

LONG_ENOUGH = 32  # with fewer elements to a result, writing the results is a large part of the work


@dataclass(frozen=True)
class Case:
    op: str
    dtype: str
    rows: int
    columns: int
    dim: int | None

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def reduced(self) -> int:
        """Elements that go into one result."""
        return self.rows * self.columns if self.dim is None else self.shape[self.dim]

    @property
    def is_small(self) -> bool:
        return self.rows * self.columns <= 2**22

    @property
    def traffic(self) -> float:
        """Bytes read and written, for each byte read."""
        result_size = 8 / getattr(torch, self.dtype).itemsize if self.op.startswith("arg") else 1
        return 1 + result_size / self.reduced

    def __str__(self) -> str:
        return f"{self.op} of {self.rows} × {self.columns} {self.dtype}, dim={self.dim}"


@dataclass(frozen=True)
class Reading:
    """Median microseconds."""

    case: Case
    ours: float
    eager: float
    read: float  # a kernel that only reads the input
    compiled: float | None = None
    ours_host: float | None = None
    eager_host: float | None = None

    @property
    def speedup(self) -> float:
        return self.eager / self.ours

    @property
    def share(self) -> float:
        """Our bandwidth as a share of the attainable: that of the kernel that only reads."""
        return self.case.traffic * self.read / self.ours


@dataclass(frozen=True, repr=False)
class ReduceResults:
    """Shows as a summary table. `ck.plot_reduce` draws it."""

    machine: Machine
    readings: tuple[Reading, ...]
    held_out: tuple[int, ...] = ()  # widths that played no part in tuning
    recorded: bool = False

    @property
    def large(self) -> list[Reading]:
        return [reading for reading in self.readings if not reading.case.is_small]

    @property
    def origin(self) -> str:
        return f"{'Recorded' if self.recorded else 'Measured'} on {self.machine}."

    def table(self) -> Table:
        groups: dict[str, Callable[[Case], bool]] = {
            "all": lambda case: True,
            "rows (dim=1)": lambda case: case.dim == 1,
            "columns (dim=0)": lambda case: case.dim == 0,
            "whole tensor": lambda case: case.dim is None,
            "float32": lambda case: case.dtype == "float32",
            "float16": lambda case: case.dtype == "float16",
            "odd widths": lambda case: case.columns % 2 == 1,
            "held-out widths": lambda case: case.columns in self.held_out,
        }
        chosen = {name: [r for r in self.large if belongs(r.case)] for name, belongs in groups.items()}
        header = ["", "cases", "× eager", "worst", "bandwidth", "worst", "× torch.compile", "worst"]
        notes = [
            "Speed-ups and bandwidths are geometric means. Bandwidth is a share of what a kernel that only "
            f"reads attains, where {LONG_ENOUGH} or more elements are reduced.",
            f"torch.compile was timed on {sum(r.compiled is not None for r in self.large)} of the cases.",
            self.origin,
        ]
        rows = [[name, *_summary(readings)] for name, readings in chosen.items() if readings]
        return Table("ck.reduce against torch, on 2²⁶ elements", header, rows, notes)

    def small_table(self) -> Table:
        small = [reading for reading in self.readings if reading.case.is_small]
        rows = []
        for shape in dict.fromkeys(reading.case.shape for reading in small):
            found = [reading for reading in small if reading.case.shape == shape]
            times = [
                f"{statistics.median(getattr(reading, name) or math.nan for reading in found):.1f}"
                for name in ("ours", "eager", "ours_host", "eager_host")
            ]
            rows.append(
                [f"{shape[0]} × {shape[1]}", *times, *_mean_and_worst([r.speedup for r in found], "{:.2f}")]
            )
        header = ["shape", "GPU µs", "torch", "host µs", "torch", "× eager on the GPU", "worst"]
        return Table("Small tensors: medians over operators, axes and types", header, rows)

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def save(self, path: str | PathLike[str]) -> None:
        rows = [[*dataclasses.astuple(r.case), *dataclasses.astuple(r)[1:]] for r in self.readings]
        storage.save_experiment([rows, list(self.held_out), self.recorded], self.machine, Path(path))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "ReduceResults":
        value, machine = storage.load_experiment(Path(path))
        try:
            rows, held_out, recorded = value
            readings = tuple(Reading(Case(*row[:5]), *row[5:]) for row in rows)
            if readings and all(map(_is_consistent, readings)):
                return cls(machine, readings, tuple(held_out), bool(recorded))
        except (TypeError, ValueError, KeyError):
            pass
        raise ValueError(f"{path} is damaged, or was not written by `course-kernels bench reduce`")


def _is_consistent(reading: Reading) -> bool:
    case, optional = reading.case, (reading.compiled, reading.ours_host, reading.eager_host)
    numbers = (*case.shape, reading.ours, reading.eager, reading.read, *filter(None, optional))
    known = case.op in BUILT_IN and case.dtype in ("float32", "float16", "bfloat16")
    return known and case.dim in (0, 1, None) and all(0 < number < math.inf for number in numbers)


def _mean_and_worst(values: Sequence[float], form: str) -> list[str]:
    return (
        [form.format(statistics.geometric_mean(values)), form.format(min(values))] if values else ["–", "–"]
    )


def _summary(readings: Sequence[Reading]) -> list[str]:
    return [
        str(len(readings)),
        *_mean_and_worst([r.speedup for r in readings], "{:.2f}"),
        *_mean_and_worst([r.share for r in readings if r.case.reduced >= LONG_ENOUGH], "{:.0%}"),
        *_mean_and_worst([r.compiled / r.ours for r in readings if r.compiled], "{:.2f}"),
    ]

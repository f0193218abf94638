"""The ladders: each problem's kernels in teaching order, to call, list and read by name."""

import ast
import functools
import importlib
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import torch

from course_kernels.display.source import Source
from course_kernels.kernels.arguments import FLOATS, check_tensor
from course_kernels.kernels.problem import Problem
from course_kernels.runtime import Module
from course_kernels.runtime.triton.backend import require_triton


class Rung:
    """One technique. Call it like the finished kernel; in a notebook it displays as its source."""

    def __init__(self, problem: Problem, name: str, module: str) -> None:
        assert problem.call_with
        self.problem, self.name = problem.name, name
        self._call, self._module = problem.call_with, module
        # Read, not imported, so that a ladder can be listed and shown where Triton is missing.
        self._text = Path(cast(Any, find_spec(module)).origin).read_text(encoding="utf-8")
        self.idea = str(ast.get_docstring(ast.parse(self._text))).splitlines()[0]
        self._is_triton = name.startswith("triton")
        self.cuda: Module | None = None if self._is_triton else getattr(self.launcher, "cuda", None)
        self.language = "triton" if self._is_triton else "cuda" if self.cuda else "library"

    @functools.cached_property
    def launcher(self) -> ModuleType:
        if self._is_triton:
            require_triton()
        return importlib.import_module(self._module)

    @functools.cached_property
    def dtypes(self) -> tuple[torch.dtype, ...]:
        return getattr(self.launcher, "DTYPES", FLOATS)

    def __call__(self, *tensors: torch.Tensor, **out: torch.Tensor | None) -> torch.Tensor:
        if self.dtypes is not FLOATS and tensors:
            check_tensor("a", tensors[0], self.dtypes)
        return self._call(self.launcher.launch, *tensors, **out)

    @property
    def source(self) -> str:
        """The kernel's file: CUDA C++ for a CUDA rung, else Python."""
        return self.cuda.source if self.cuda else self._text

    def __repr__(self) -> str:
        return f"<{self.problem} rung {self.name}: {self.idea}>"

    def _repr_html_(self) -> str:
        if self.cuda is None:
            return Source(self.source, "python")._repr_html_()
        # A header that only this ladder uses holds the rung's idea; the common building blocks do not.
        files = {name: text for name, text in self.cuda.headers.items() if name != "blocks.cuh"}
        files[f"{self.name}.cu" if files else ""] = self.source
        return "".join(Source(text, title=name)._repr_html_() for name, text in files.items())


class Ladder(dict[str, Rung]):
    """A problem's rungs by name, in teaching order."""

    def __repr__(self) -> str:
        return "\n".join(f"{name:<28}{rung.idea}" for name, rung in self.items())

    def _repr_markdown_(self) -> str:
        rows = [f"| `{name}` | {rung.idea} |" for name, rung in self.items()]
        return "\n".join(["| rung | the idea that it adds |", "|:--|:--|", *rows])


@functools.cache
def rung_of(problem: Problem, name: str | None = None) -> Rung:
    """By default the finished kernel's rung."""
    assert problem.finished, f"{problem.name} has no kernels in the package"
    folder, _, finished = problem.finished.__name__.rpartition(".")
    if name is None:
        return rung_of(problem, finished)
    if name not in problem.rungs:
        raise ValueError(
            f"The {problem.name} ladder has no rung {name!r}. Choose from: {', '.join(problem.rungs)}"
        )
    return Rung(problem, name, f"{folder}.{name}")

"""`#include "name"` in a %%cuda cell stands for the cell that began with `%%cuda name`."""

import re
from collections.abc import Mapping

from course_kernels.runtime.cuda.launch import Kernel
from course_kernels.runtime.cuda.module import Module
from course_kernels.runtime.cuda.nvrtc import CompileError

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"(\w+)"', re.M)


def included_names(source: str) -> list[str]:
    """Those that may be cells."""
    return _INCLUDE.findall(source)


def included_cells(source: str, names: Mapping[str, object]) -> dict[str, str]:
    """The cells among `names` that `source` includes, directly or not, as headers."""
    direct: dict[str, str] = {}
    indirect: dict[str, str] = {}
    for include in _INCLUDE.finditer(source):
        name, cell = include[1], names.get(include[1])
        if not (isinstance(cell, Module) and cell.cell_name == name):
            continue
        # Each cell that included a kernel or a variable would have a copy of its own, under the same name.
        if unshared := [*cell.kernels, *cell.variable_names()]:
            line = source.count("\n", 0, include.start()) + 1
            raise CompileError(
                f"line {line}: {name} cannot be included, because it defines {', '.join(unshared)}.\n"
                "Move the functions to a named cell with no kernel and no __device__ or __constant__ "
                "variable, and include that in both.",
                line,
            )
        direct[name] = _as_header(cell)
        indirect |= cell.headers
    return indirect | direct


def outdated_by(cell: Module, names: Mapping[str, object]) -> list[str]:
    """The kernels and cells among `names` that were compiled with another text of `cell`."""
    text = _as_header(cell)
    modules = {name: value.module if isinstance(value, Kernel) else value for name, value in names.items()}
    return [
        name
        for name, module in modules.items()
        if isinstance(module, Module) and module.headers.get(cell.cell_name, text) != text
    ]


def _as_header(cell: Module) -> str:
    return f"#pragma once{cell.source}"  # in the place of the %%cuda line, so the others keep their numbers

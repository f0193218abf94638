"""Run a notebook's answers in this process, without Jupyter and without its check cells."""

import itertools
import linecache
import re
from collections.abc import Iterable
from typing import Any

from IPython.core.inputtransformer2 import TransformerManager

from course_kernels.runtime.cuda.magic import compile_cell, with_magic_first

TRY_IT = "try-it"  # the tag of a code cell that no answer depends on
_CHECK = re.compile(r"""ck\.check\("(\w+)", \1\)""")
_numbers = itertools.count(1)


def tags(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def checked_name(cell: Any) -> str | None:
    """The exercise of a check cell, which reads exactly `ck.check("name", name)`."""
    match = _CHECK.fullmatch(cell.source.strip()) if cell.cell_type == "code" else None
    return match[1] if match else None


def sources_by_exercise(notebook: Any) -> dict[str, list[str]]:
    """For each exercise, in order, the code between the check before it and its own."""
    found, sources = {}, list[str]()
    for cell in notebook.cells:
        if name := checked_name(cell):
            found[name], sources = sources, []
        elif cell.cell_type == "code" and TRY_IT not in tags(cell):
            sources.append(cell.source)
    return found


def run_cells(sources: Iterable[str], namespace: dict[str, Any]) -> dict[str, Any]:
    """Run Python and %%cuda cells in `namespace`, and return it."""
    namespace.setdefault("__name__", "__main__")
    for typed in sources:
        source = "".join(with_magic_first(typed.splitlines(keepends=True)))
        python = TransformerManager().transform_cell(source)
        namespace["_ih"] = [*namespace.get("_ih", []), python]  # for export
        first, _, rest = source.lstrip().partition("\n")
        if first.split()[:1] == ["%%cuda"]:
            namespace.update(compile_cell(first.removeprefix("%%cuda"), rest, namespace)[1])
            continue
        # Triton and the checker's messages read a function's source back.
        filename = f"<cell {next(_numbers)}>"
        linecache.cache[filename] = (len(python), None, python.splitlines(keepends=True), filename)
        exec(compile(python, filename, "exec"), namespace)
    return namespace

"""The top-level statements that a notebook or a file has run, and the names that each sets and reads."""

import ast
import dis
import inspect
import linecache
import operator
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from course_kernels.leaderboard.export.errors import ExportError
from course_kernels.runtime import cells
from course_kernels.runtime.cuda import signature
from course_kernels.runtime.cuda.includes import included_names

_CHANGING_METHOD = re.compile(
    r"append|extend|insert|add|update|setdefault|pop|remove|clear|sort|reverse|\w*[a-z]_"
)
_POSITIONS = operator.attrgetter("lineno", "end_lineno", "col_offset", "end_col_offset")
_IMPLICIT = {"__name__", "__annotations__"}
_RUNS_AT_ONCE = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")


class Statement:
    def __init__(self, text: str, place: str = "", flags: int = 0, line: int = 1) -> None:
        self.place, self.flags, self.line = place, flags, line
        self.rewrite(text)

    def rewrite(self, text: str) -> None:
        self.text = text  # with the comments above it and beside it
        self.node = node = ast.parse(text).body[0]
        self.is_import = isinstance(node, ast.Import | ast.ImportFrom)
        self.is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
        self.sets: set[str] = set()
        self.reads: set[str] = set()  # as it runs
        self.reads_when_called: set[str] = set()
        self._note_names(compile(text, "<export>", "exec", self.flags, dont_inherit=True), runs_now=True)
        self.changes = set() if self.is_definition else changed_in(node)
        # Then what it sets may keep an earlier value.
        self.may_skip = not self.is_definition and any(
            isinstance(part, ast.If | ast.Try | ast.While) for part in ast.walk(node)
        )
        self.cuda_cell: tuple[str, str] | None = None  # what follows %%cuda on its line, and below it
        self.includes: list[str] = []  # the names in such a cell that may be those of others
        match node:
            case ast.Expr(ast.Call(ast.Attribute(attr="run_cell_magic"), [ast.Constant("cuda"), line, cell])):
                self.cuda_cell = ast.literal_eval(line).strip(), ast.literal_eval(cell)
                self.sets, self.reads = {self.cuda_cell[0], *signature.declarations(self.cuda_cell[1])}, set()
                self.includes = included_names(self.cuda_cell[1])

    def _note_names(self, code: CodeType, runs_now: bool) -> None:
        """Bytecode has the names in the order of running, with Python's rules of scope already applied."""
        own = self.sets if code.co_name == "<module>" else set()  # or a class's members
        for step in dis.get_instructions(code):
            if step.opname == "STORE_NAME":
                own.add(step.argval)
            elif step.opname in ("LOAD_NAME", "LOAD_GLOBAL") and step.argval not in own | _IMPLICIT:
                if not (runs_now and step.argval in self.sets):
                    (self.reads if runs_now else self.reads_when_called).add(step.argval)
            elif isinstance(inner := step.argval, CodeType):
                is_function = inner.co_flags & inspect.CO_NEWLOCALS and inner.co_name not in _RUNS_AT_ONCE
                self._note_names(inner, runs_now and not is_function)

    def refusal(self, reason: str, kind: type[ExportError] = ExportError, word: str = "") -> ExportError:
        """An error that quotes the statement's line with `word` in it."""
        lines = ["%%cuda"] if self.cuda_cell else self.text.split("\n")[self.node.lineno - 1 :]
        line = next((line for line in lines if word in line), lines[0])
        return kind(f"{reason}\n  {self.place}: {line.strip()}")


class History:
    """What has run in a namespace, oldest first. A cell that failed counts up to its error."""

    def __init__(self, namespace: dict[str, Any]) -> None:
        self.namespace = self.values = namespace
        self.is_ours = str(namespace.get("__name__")).startswith("course_kernels")
        self.flags = getattr(namespace.get("annotations"), "compiler_flag", 0)  # from __future__
        self.frame = _running_frame(namespace)
        parts = [(f"cell [{cell.number}]", cell.python, cell.failed_at) for cell in cells.ran_in(namespace)]
        if not parts:
            file = str(namespace.get("__file__"))
            linecache.checkcache(file)
            parts = [(Path(file).name, "".join(linecache.getlines(file, namespace)), sys.maxsize)]
        self.statements: list[Statement] = []
        self.last_text = parts[-1][1]
        for number, (where, source, failed_at) in enumerate(parts, 1):
            reached = self.frame.f_lineno if self.frame and number == len(parts) else sys.maxsize
            for node in self._nodes(source):
                if node.lineno <= reached and (node.end_lineno or 0) < failed_at:
                    place = f"{where}, line {node.lineno}"
                    self.statements += [
                        Statement(text, place, self.flags, node.lineno) for text in self._texts(node, source)
                    ]

    def _nodes(self, text: str) -> Iterator[ast.stmt]:
        try:
            tree = ast.parse(text)
            compile(tree, "<export>", "exec", dont_inherit=True)
        except (SyntaxError, ValueError):  # a cell that never ran, or one that awaits
            return
        for node in tree.body:
            if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
                yield from node.body if self.namespace.get("__name__") == "__main__" else node.orelse
            else:
                yield node

    def _texts(self, node: ast.stmt, source: str) -> list[str]:
        """The statement as it was written; an import as one statement for each name."""
        if isinstance(node, ast.Import):
            return [f"import {ast.unparse(alias)}" for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            names = [ast.unparse(alias) for alias in node.names]
            if names == ["*"]:
                names = [name for name in dir(sys.modules.get(module)) if name in self.namespace]
            return [f"from {module} import {name}" for name in names if not name.startswith("__")]
        lines = source.split("\n")
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        while first and lines[first - 1].lstrip().startswith("#"):
            first -= 1
        kept = [line for line in lines[first : node.end_lineno] if not line.startswith(("### ", "#!"))]
        text = "\n".join(kept)
        return [_if_same(textwrap.dedent(text) if node.col_offset else text, node)]

    def running_argument(self) -> list[str]:
        """The text of what the call that is now running was given, such as `partial(launch, threads=128)`."""
        place = inspect.getframeinfo(self.frame, 0).positions if self.frame else None
        for node in (part for statement in self._nodes(self.last_text) for part in ast.walk(statement)):
            if isinstance(node, ast.Call) and _POSITIONS(node) == place:
                given = [*node.args, *(keyword.value for keyword in node.keywords)]
                return [ast.unparse(part) for part in given if not isinstance(part, ast.Constant)][:1]
        return []

    def makers(self, name: str, before: int) -> list[int]:
        """Where the statements are that gave `name` the value that it had at a point."""
        is_module = inspect.ismodule(self.namespace.get(name))
        found = []
        for index in reversed(range(before)):
            statement = self.statements[index]
            # `torch.add(...)` changes nothing, and `import torch` does not undo `import torch.nn`.
            changes = f"{name}.set_default_" in statement.text if is_module else name in statement.changes
            keeps_earlier = statement.may_skip or statement.text.startswith(f"import {name}")
            if (changes and not statement.is_definition) or name in statement.sets:
                found.append(index)
            if name in statement.sets and not keeps_earlier:
                return found
        return found if any(name in self.statements[index].sets for index in found) else []


def _if_same(text: str, node: ast.stmt) -> str:
    """`text`, unless it holds more or less than the statement, as when two share a line."""
    try:
        is_same = [ast.dump(parsed) for parsed in ast.parse(text).body] == [ast.dump(node)]
    except SyntaxError:
        is_same = False
    return text if is_same else ast.unparse(node)


def _running_frame(namespace: dict[str, Any]) -> FrameType | None:
    frame = inspect.currentframe()
    while frame and not (frame.f_globals is namespace and frame.f_code.co_name == "<module>"):
        frame = frame.f_back
    return frame


def changed_in(tree: ast.AST) -> set[str]:
    """The names whose values the code changes in place, as `sizes.append(1)` does."""
    nodes = list(ast.walk(tree))
    stores = [
        n for n in nodes if isinstance(n, ast.Subscript | ast.Attribute) and not isinstance(n.ctx, ast.Load)
    ]
    calls = [n for n in nodes if isinstance(n, ast.Attribute) and _CHANGING_METHOD.fullmatch(n.attr)]
    names = {re.split(r"\W", ast.unparse(node))[0] for node in stores + calls}
    return names.union(*(node.names for node in nodes if isinstance(node, ast.Global)))


def replaced(text: str, node: ast.expr | ast.stmt, new: str) -> str:
    """`text` with `new` in the place of one of its nodes."""
    lines = text.encode().split(b"\n")
    last = int(node.end_lineno or 0)
    before = [*lines[: node.lineno - 1], lines[node.lineno - 1][: node.col_offset]]
    after = [lines[last - 1][node.end_col_offset :], *lines[last:]]
    return b"\n".join(before).decode() + new + b"\n".join(after).decode()

"""Choose the statements that a launcher depends on, in its notebook or file and in those imported."""

import ast
import builtins
import graphlib
import importlib.util
import inspect
import sys
from collections import defaultdict
from typing import Any

from course_kernels.kernels import launching, sources
from course_kernels.leaderboard import boards
from course_kernels.leaderboard.export import plumbing
from course_kernels.leaderboard.export.cuda_text import python_literal
from course_kernels.leaderboard.export.errors import ExportError, RejectedError
from course_kernels.leaderboard.export.history import History, Statement, replaced
from course_kernels.runtime import cdiv, compile, properties
from course_kernels.runtime.device import device

# Ours -> the name of what the file has in its place.
_STAND_INS: list[tuple[object, str]] = [
    (compile, "compile_cuda"),
    (device, "gpu_device"),
    (properties, "gpu_properties"),
    (launching.Scratch, "zeroed_once"),
]
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign)
_MEND = "Write out what you chose, as in `best = partial(launch, threads=256)`"


class Selection:
    def __init__(self, start: History, name: str) -> None:
        self.names: dict[History, set[str]] = defaultdict(set)  # that the file must end up with
        # The imports that the runners cannot make; and for each name that they set, the file's name for
        # each member that is used, or under "" for the whole.
        self.foreign_imports: set[Statement] = set()
        self.replacements: dict[str, dict[str, str]] = defaultdict(dict)
        self.plumbing = History(vars(plumbing))
        self._histories = {id(start.namespace): start}
        self._imported: dict[History, list[History]] = defaultdict(list, {start: []})
        self._origins: dict[str, object] = {}
        self._chosen: dict[Statement, set[int]] = defaultdict(set)  # -> the points where it may be called
        self.add(start, name, Statement(name, "your launcher"))

    def of(self, history: History) -> list[Statement]:
        return [statement for statement in history.statements if statement in self._chosen]

    def in_order(self) -> list[History]:
        """Each notebook or file after those that it imports from."""
        try:
            return list(graphlib.TopologicalSorter(self._imported).static_order())
        except graphlib.CycleError:
            raise ExportError("Your files import each other: move what they share to a third.") from None

    def add(self, history: History, name: str, user: Statement) -> None:
        """Give the file all that `name` stands for at the end of a history."""
        end = len(history.statements)
        self._need(history, name, end, end, user)

    def _need(self, history: History, name: str, at: int, called_at: int, user: Statement) -> None:
        """`user` reads `name` at one point, and may call what it finds there at another."""
        makers = history.makers(name, at)
        if at == len(history.statements):
            self.names[history].add(name)
        if not makers:
            is_needed = at == called_at == len(history.statements) or name in user.reads
            return _require_builtin(history, name, user) if is_needed else None
        for index in makers:
            statement = history.statements[index]
            is_new = called_at not in self._chosen[statement]
            self._chosen[statement].add(called_at)
            if statement.is_import:
                self._import(history, statement, name, user)
            elif is_new:
                self._follow(history, index, called_at)

    def _follow(self, history: History, index: int, called_at: int) -> None:
        statement = history.statements[index]
        if history.is_ours:  # the file has no such type
            statement.rewrite(statement.text.replace(" -> Launch:", ":"))
        _paste_files(statement, history)
        for node in ast.walk(statement.node):
            if isinstance(node, ast.Import | ast.ImportFrom) and not _runners_can(node):
                line = ast.unparse(node)
                raise statement.refusal(f"Move `{line}` to the top level, on a line of its own.", word=line)
        # A `def` only stores what it reads. Any other statement may call it there and then.
        moments = [called_at] if isinstance(statement.node, ast.FunctionDef) else [called_at, index]
        for name in sorted(statement.reads - {"__file__"} if history.is_ours else statement.reads):
            for moment in moments:
                self._need(history, name, index, moment, statement)
        for name in sorted(statement.reads_when_called):
            for moment in moments:
                self._need(history, name, moment, moment, statement)
        for name in statement.includes:
            if any(history.statements[maker].cuda_cell for maker in history.makers(name, index)):
                self._need(history, name, index, index, statement)

    def _import(self, history: History, statement: Statement, name: str, user: Statement) -> None:
        node = statement.node
        assert isinstance(node, ast.Import | ast.ImportFrom)
        if _runners_can(node):
            return
        self.foreign_imports.add(statement)
        alias = node.names[0]
        path = alias.name if alias.asname else name
        if isinstance(node, ast.ImportFrom):
            path = "." * node.level + (node.module or "")
        module = sys.modules.get(importlib.util.resolve_name(path, history.namespace.get("__package__")))
        members = {"": alias.name} if isinstance(node, ast.ImportFrom) else {}
        if members and inspect.ismodule(inner := getattr(module, alias.name, None)):
            module, members = inner, {}
        file = getattr(module, "__file__", None) or ""
        is_installed = "-packages" in file or boards.runners_lack(path) or not file.endswith(".py")
        if is_installed and not path.startswith("course_kernels"):
            reason = f"{name} comes from {path}, which the leaderboard's runners do not have."
            raise _unavailable(user, reason, name)
        origin = getattr(module, members[""], None) if members else module
        if self._origins.setdefault(name, origin) is not origin:
            raise statement.refusal(f"The file would need two different things called {name}: rename one.")
        for key, member in (members or {member: member for member in _members(name, user)}).items():
            self.replacements[name][key] = self._member(history, module, member, user)

    def _member(self, importer: History, module: Any, member: str, user: Statement) -> str:
        if not hasattr(module, member):
            raise user.refusal(f"{module.__name__} has no {member}.", word=member)
        value, home = getattr(module, member), vars(module)
        if stand_in := next((name for ours, name in _STAND_INS if ours is value), None):
            self.add(self.plumbing, stand_in, user)
            return stand_in
        if module.__name__.startswith("course_kernels"):
            if value is sources.cuda_beside and importer.is_ours:
                return member  # the statement that calls it is written anew
            if not (importer.is_ours or value is cdiv or inspect.getmodule(value) is launching):
                reason = (
                    f"{member} is part of course_kernels, which the leaderboard's runners do not have. A "
                    "launcher can use ck.cdiv, ck.properties, ck.device and ck.compile."
                )
                raise _unavailable(user, reason, member)
            home = getattr(value, "__globals__", home)
        history = self._histories.get(id(home)) or self._histories.setdefault(id(home), History(home))
        self._imported[importer].append(history)
        self.in_order()  # before following a circle for ever
        self.add(history, member, user)
        return member


def _paste_files(statement: Statement, history: History) -> None:
    """The runner gets one file, so the text of any other that a statement reads goes into the statement."""
    for node in ast.walk(statement.node):
        match node:
            case ast.Call(
                ast.Attribute(attr="read_text" | "read_bytes" as method)
                | ast.Attribute(ast.Call(ast.Name("open") | ast.Attribute(attr="open")), "read" as method)
            ):
                is_deferred = any(isinstance(part, ast.Lambda) for part in ast.walk(statement.node))
                if is_deferred or not isinstance(statement.node, _ASSIGNMENTS):
                    raise statement.refusal(
                        "The runner would not find this file. Read it in an assignment at the top level, as "
                        'in `SOURCE = Path("kernel.cu").read_text()`, and its text goes into the submission.',
                        word=method,
                    )
                try:
                    text = eval(ast.unparse(node), history.namespace)
                except Exception as error:
                    raise statement.refusal(f"The file cannot be read: {error}") from None
                literal = python_literal(text) if isinstance(text, str) else repr(text)
                statement.rewrite(replaced(statement.text, node, literal))
                return _paste_files(statement, history)


def _runners_can(node: ast.Import | ast.ImportFrom) -> bool:
    prefix = f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
    paths = [prefix + alias.name for alias in node.names]
    return all(boards.runners_have(path) or path.split(".")[0] in boards.HARNESS_MODULES for path in paths)


def _unavailable(user: Statement, reason: str, word: str) -> ExportError:
    if word in user.reads or isinstance(user.node, ast.Assign | ast.For):
        return user.refusal(f"{reason} The launcher depends on this statement. {_MEND}.", word=word)
    return user.refusal(reason, RejectedError, word)


def _members(name: str, user: Statement) -> list[str]:
    """What follows `name.` in a statement."""
    nodes = list(ast.walk(user.node))
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    members = [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    if len(members) < len(uses):
        raise user.refusal(f"The module {name} can only be used as `{name}.something`.", word=name)
    return members


def _require_builtin(history: History, name: str, user: Statement) -> None:
    if name == "get_ipython":
        raise user.refusal("A %magic or a !command cannot run in a file: take it out.", word=name)
    if name in ("open", "input", "__file__"):
        mend = 'Write the value out. Text can also come from `Path("kernel.cu").read_text()`'
        raise user.refusal(f"`{name}` would find nothing on the runner. {mend}.", word=name)
    if name in history.namespace and not name.startswith("__"):
        reason = (
            f"No top-level statement sets {name}: it comes from a function, a %magic or exec. Assign or "
            "define it in an ordinary cell or at the top level of a .py file."
        )
        raise user.refusal(reason, word=name)
    if not hasattr(builtins, name):
        raise user.refusal(f"{name} is not defined.", word=name)

"""Which code a recording ran, as hashes of its source, so that a later edit shows that it is stale.

The unit is a file of the package or a notebook's cell. Nothing is watched unless recordings are being made.
"""

import ast
import functools
import hashlib
import inspect
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

from pygments.lexers import get_lexer_by_name
from pygments.token import Comment

from course_kernels.display.notebook import kernel_shell
from course_kernels.kernels.add.description import shortcut
from course_kernels.runtime import Launch
from course_kernels.runtime.cuda.code import Code

PACKAGE = Path(__file__).parents[1]
_KERNELS = "course_kernels.kernels."
_REMARKS = (Comment.Single, Comment.Multiline)  # not Comment.Preproc: that is #define
_DEFINED = re.compile(r"(?:\b(?:def|void|struct)|%%cuda) (?!__)(\w+)")
_CELL = "cell with "
_active: list["Watch"] = []


def is_recording() -> bool:
    return os.environ.get("COURSE_KERNELS_RECORD") == "1"


def digest(source: str, language: str) -> str:
    """The same on every machine, and whatever the comments, docstrings and blank lines."""
    if language == "python":
        source = _without_docstrings(source)
    tokens = get_lexer_by_name(language).get_tokens(source)
    code = "".join("\n" * text.count("\n") if kind in _REMARKS else text for kind, text in tokens)
    lines = [line.rstrip() for line in code.splitlines() if line.strip()]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # a lesson may show one
        return ast.parse("")


def _without_docstrings(source: str) -> str:
    for node in ast.walk(_parsed(source)):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            source = source.replace(f'"""{ast.get_docstring(node, clean=False)}"""', "", 1)
    return source


def file_digest(path: Path) -> str:
    return digest(path.read_text(encoding="utf-8"), "python" if path.suffix == ".py" else "cuda")


@functools.lru_cache(maxsize=1024)
def cell_digest(cell: str) -> str:
    cuda = _cuda_of(cell)
    return digest(cuda, "cuda") if cuda else digest(_python_of(cell), "python")


def _cuda_of(cell: str) -> str:
    first, _, rest = cell.strip().partition("\n")
    return rest.strip() if first.startswith("%%cuda") else ""


def _python_of(cell: str) -> str:
    """The cell as IPython runs it, with calls in place of its magics."""
    from IPython.core.inputtransformer2 import TransformerManager

    return TransformerManager().transform_cell(cell)


def note(*sources: str | Path | Code) -> None:
    """Tell any watch of code that runs where it cannot see: in a library, or in another process."""
    for watch in _active:
        watch.add(*sources)


class Watch:
    """Collects the kernels that are launched, and their launchers."""

    def __init__(self) -> None:
        self._texts: set[str] = set()  # as compiled: often pieced together from several files and cells
        self._files: set[Path] = set()
        self._cells: set[str] = set()
        self._launches: set[tuple[object, ...]] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if is_recording():
                from torch.utils import cpp_extension
                from triton import JITFunction

                shortcut.forget()  # or an addition may be launched unheard
                stack.enter_context(_overhearing(Launch, "unchecked", self.on_launch))
                stack.enter_context(_overhearing(JITFunction, "run", self.on_launch))
                stack.enter_context(_overhearing(cpp_extension, "load_inline", self._on_build))
                _active.append(self)
                stack.callback(_active.remove, self)
            yield

    def add(self, *sources: str | Path | Code) -> None:
        for source in sources:
            if isinstance(source, Code):
                self._texts |= {source.source, *source.headers.values()}
            elif isinstance(source, Path):
                self._files.add(source)
            else:
                self._texts.add(source)

    def add_function(self, fn: object) -> None:
        if inspect.isfunction(fn):
            self._add_code(fn.__code__.co_filename, fn.__globals__)

    def _add_code(self, filename: str, names: dict[str, Any]) -> None:
        if names.get("__name__") == "__main__":
            self._cells.add("".join(linecache.getlines(filename)))
        elif names.get("__name__", "").startswith(_KERNELS):
            # What it imports from beside it may choose the grid, and be cached by now.
            homes = {str(getattr(value, "__module__", "")) for value in names.values() if callable(value)}
            helpers = [sys.modules[home] for home in homes if home.startswith(_KERNELS)]
            self.add(Path(filename), *(Path(inspect.getfile(module)) for module in helpers))

    def _add_triton(self, kernel: Any) -> None:
        """A jit function, and those that it calls."""
        self.add_function(kernel.fn)
        for name in kernel.fn.__code__.co_names:
            if isinstance(called := kernel.fn.__globals__.get(name), type(kernel)) and called is not kernel:
                self._add_triton(called)

    def on_launch(self, caller: FrameType, launched: Any, *args: object, **options: object) -> None:
        is_cuda = isinstance(launched, Launch)
        # An experiment may be timing this launch, so a repeat must cost next to nothing.
        key = launched.kernel if is_cuda else launched.fn, caller.f_code, (caller.f_back or caller).f_code
        if key in self._launches:
            return
        self._launches.add(key)
        if is_cuda:
            self.add(launched.kernel.module)
        else:
            self._add_triton(launched)
        self._add_launchers(caller)

    def _on_build(self, caller: FrameType, *args: object, **options: object) -> None:
        for value in (*args, *options.values()):
            self.add(*(text for text in (value if isinstance(value, list) else [value]) if type(text) is str))
        self._add_launchers(caller)

    def _add_launchers(self, frame: FrameType | None) -> None:
        """The callers, up to the measuring code. In the package only the nearest: others check arguments."""
        in_package = False
        while frame and not (home := frame.f_globals.get("__name__", "")).startswith(f"{__package__}."):
            if not (in_package and home.startswith(_KERNELS)):
                self._add_code(frame.f_code.co_filename, frame.f_globals)
            in_package |= home.startswith(_KERNELS)
            frame = frame.f_back

    def sources(self) -> dict[str, str] | None:
        """Hash -> name, of each file and cell that took part; None unless recordings are being made."""
        if not is_recording():
            return None
        cuda = (path for pattern in ("*.cu", "*.cuh") for path in PACKAGE.rglob(pattern))
        files = self._files | {path for path in cuda if self._took_part(path.read_text(encoding="utf-8"))}
        names = {file_digest(path): path.relative_to(PACKAGE).as_posix() for path in files} | self.cells()
        return dict(sorted(names.items(), key=lambda item: item[::-1]))

    def cells(self) -> dict[str, str]:
        cells = self._cells | {cell for cell in _history() if any(map(self._took_part, _pieces(cell)))}
        return {cell_digest(cell): f"{_CELL}{_name_of(cell)}" for cell in cells if cell}

    def _took_part(self, piece: str) -> bool:
        # An exported file has its headers in the place of their #include lines, and fewer blank ones.
        body = max(re.split(r"#include.*", piece), key=len)
        return " ".join(body.split()) in " ".join(" ".join(self._texts).split())


def may_be_edited(sources: dict[str, str]) -> bool:
    """False if this notebook has run each of a recording's cells, and has not redefined their functions."""
    unrun = {digest for digest, name in sources.items() if name.startswith(_CELL)}
    recorded, defined = set(unrun), set()
    for cell in _history() if recorded else []:
        if cell_digest(cell) in recorded:
            unrun.discard(cell_digest(cell))
            defined.update(_DEFINED.findall(cell))
        elif defined.intersection(_DEFINED.findall(cell)):
            return True
    return bool(unrun and _history())


def _history() -> list[str]:
    return shell.history_manager.input_hist_raw if (shell := kernel_shell()) else []


def _overhearing(owner: object, name: str, listener: Callable[..., None]) -> Any:
    original = getattr(owner, name)

    def overheard(*args: Any, **options: Any) -> Any:
        listener(sys._getframe(1), *args, **options)
        return original(*args, **options)

    return mock.patch.object(owner, name, overheard)


def _pieces(cell: str) -> list[str]:
    """What of a cell may go into a kernel or an exported file: C++, also in strings, and functions."""
    if cuda := _cuda_of(cell):
        return [cuda]
    tree = _parsed(cell := _python_of(cell))
    functions = [
        ast.get_source_segment(cell, node) for node in tree.body if isinstance(node, ast.FunctionDef)
    ]
    constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    statements = [text for text in constants if isinstance(text, str) and ";" in text and "(" in text]
    return [*filter(None, functions), *statements]


def _name_of(cell: str) -> str:
    defined = _DEFINED.findall(cell)
    return defined[0] if defined else cell.strip().partition("\n")[0]

"""Run the chosen statements again, and require that they give what the student's names hold now.

A history misses changes made by a function, through another name, or by a statement that then failed.
This check is what keeps such a file from being written.
"""

import contextlib
import dis
import functools
import inspect
import io
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any
from unittest import mock

import numpy as np
import torch

from course_kernels.leaderboard.boards import Leaderboard
from course_kernels.leaderboard.export.errors import ExportError, RejectedError, not_cooperative
from course_kernels.leaderboard.export.history import History, Statement, changed_in
from course_kernels.runtime import Kernel, Launch, Module, recording
from course_kernels.runtime.cuda.magic import compile_cell
from course_kernels.runtime.device import device
from course_kernels.runtime.pretend import WrongDevice, pretend_gpu, pretending


def unwrapped(value: Any) -> Any:
    """The function under partial, @triton.jit, @functools.cache and the like."""
    while inner := _inner(value):
        value = inner
    return value


def _inner(value: Any) -> Any:
    if isinstance(value, functools.partial):
        return value.func
    members = getattr(value, "__dict__", {})
    return members.get("fn" if type(value).__module__.startswith("triton") else "__wrapped__")


@contextlib.contextmanager
def watching_modules(made: list[Module]) -> Iterator[None]:
    """Collect the CUDA modules that the student's code makes, and hide what it prints."""
    with (
        mock.patch.object(Module, "__init__", autospec=True, side_effect=Module.__init__) as init,
        contextlib.redirect_stdout(io.StringIO()),
    ):
        yield
    made += [call.args[0] for call in init.call_args_list]


def run(statement: Statement, namespace: dict[str, Any], compiled: list[Module]) -> None:
    filename = f"<export {id(statement)}>"  # Triton reads a kernel's text from the cache
    text = "\n" * (statement.line - statement.node.lineno) + f"{statement.text}\n"  # on the lines that it had
    linecache.cache[filename] = len(text), None, text.splitlines(True), filename
    try:
        if statement.cuda_cell:
            return namespace.update(compile_cell(*statement.cuda_cell, namespace)[1])
        with watching_modules(compiled):
            exec(compile(text, filename, "exec", statement.flags, dont_inherit=True), namespace)
    except WrongDevice as error:
        raise RejectedError(f"It would fail on the runner's GPU. {error}") from None
    except Exception as error:
        raise statement.refusal(
            f"The launcher depends on a statement that raises {type(error).__name__}: {error}\n"
            "Mend it, and run again the cells that set its names, in order."
        ) from None


def _run_afresh(history: History, statements: list[Statement], compiled: list[Module]) -> dict[str, Any]:
    live = history.values
    fresh: dict[str, Any] = {key: live[key] for key in ("__name__", "__file__", "__package__") if key in live}
    for statement in statements:
        run(statement, fresh, compiled)
    return fresh


def replay(
    history: History, statements: list[Statement], names: set[str], compiled: list[Module]
) -> dict[str, Any]:
    """The names that the chosen statements make, once `names` among them have proved to be the student's."""
    live, fresh = history.values, _run_afresh(history, statements, compiled)
    filled = {name for each in statements if each.is_definition for name in changed_in(each.node)}
    for name in sorted(names):
        if not (makers := history.makers(name, len(history.statements))):
            continue
        last = history.statements[makers[0]]
        if name not in live or name not in fresh:
            raise last.refusal(f"{name} is not defined: run this again.")
        # A cache that the launcher fills starts empty, and what kernels leave in scratch memory is theirs.
        is_private = not _may_be_filled(name, history, makers[0], statements)
        is_empty = isinstance(fresh[name], int | dict | list | set | None) and not fresh[name]
        is_cache = is_private and is_empty and name in filled
        if not is_cache and not _Comparison(is_private).same(fresh[name], live[name]):
            raise last.refusal(
                f"{name} does not hold what this statement gives. Either its cell failed, or its file was "
                f"edited, or something else changed {name}, or it is different each time. Set {name} in "
                "plain statements, run them again, and export."
            )
    return fresh


def try_out(launcher: object, name: str, entry: str, board: Leaderboard, compiled: list[Module]) -> None:
    """Call the launcher once, since only that shows what it compiles as it runs."""
    inputs = board.inputs(board.tests[0], "cuda" if pretending() else device(), 0)
    data = board.data(inputs, torch.empty_like(board.problem.reference(*inputs)))
    call = Statement("custom_kernel(data)", f"{name}, in the leaderboard's first test")
    namespace = {name: launcher, "torch": torch, "data": data}
    exec(entry, namespace)
    run(call, namespace, compiled)


def require_gpu_tensors(
    history: History, statements: list[Statement], name: str, entry: str, board: Leaderboard
) -> None:
    """The simulator takes a tensor that lacks `device=`, so this slip would first show on the server."""
    with pretend_gpu(), recording() as reports:  # which keeps the simulator's notes out of the cell
        try:
            try_out(_run_afresh(history, statements, [])[name], name, entry, board, [])
        except RejectedError:
            raise
        except ExportError:  # whether it is right in other ways is for the judge to say
            pass
    for report in reports:  # of a template, only a launch shows this
        if report.is_cooperative:
            raise not_cooperative(report.kernel)


def _may_be_filled(name: str, history: History, made_at: int, chosen: list[Statement]) -> bool:
    """Whether a later statement uses `name`, itself or through a function that stays behind."""
    ways = {name}.union(*(each.sets for each in history.statements if name in each.reads_when_called))
    ways -= {other for each in chosen for other in each.sets if other != name}
    return any(
        each.reads & ways and not each.text.startswith("print(") for each in history.statements[made_at + 1 :]
    )


class _Comparison:
    def __init__(self, is_scratch: bool) -> None:
        self.is_scratch = is_scratch
        self.met: dict[tuple[int, int], object] = {}

    def same(self, first: Any, second: Any) -> bool:
        if first is second or (id(first), id(second)) in self.met:
            return True
        self.met[id(first), id(second)] = first, second  # kept, so that their ids are not used again
        if type(first).__qualname__ != type(second).__qualname__:
            return False
        if isinstance(first, torch.Tensor):
            is_alike = (first.shape, first.dtype, first.device) == (second.shape, second.dtype, second.device)
            return is_alike and (self.is_scratch or torch.equal(first, second))
        parts, others = _parts(first), _parts(second)
        if parts is None or others is None:
            return bool(first == second) or repr(first) == repr(second)
        return len(parts) == len(others) and all(map(self.same, parts, others))


def _parts(value: Any) -> list[Any] | None:
    """What makes a value what it is; None if `==` can tell."""
    match value:
        case list() | tuple():
            return list(value)
        case dict():
            return list(value.items())
        case np.ndarray():
            return value.ravel().tolist()
        case Module():
            return [value.source.rstrip(), value.defines, value.headers]
        case Kernel():
            return [value.module, value.expression]
        case Launch():
            return [value.kernel, value.grid, value.block, value.shared_bytes]
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case CodeType():
            return _instructions(value)
        case property():
            return [value.fget]
        case type():
            return [
                member for name, member in vars(value).items() if inspect.isfunction(member) or name[0] != "_"
            ]
    if inspect.isfunction(value):
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, closure]
    if inner := _inner(value):
        return [inner, getattr(value, "configs", None)]
    if inspect.ismodule(value) or type(value).__module__.startswith("course_kernels"):
        return []  # built by load_inline; or ours, which holds only caches
    return [type(value), vars(value)] if hasattr(value, "__dict__") else None


def _instructions(code: CodeType) -> list[Any]:
    """Bytecode, less what depends on the file around it, such as how a module's function is called."""
    return [
        (step.opname.replace("METHOD", "ATTR"), None if step.opcode in dis.hasjrel else step.argval)
        for step in dis.get_instructions(code)
        if step.opname not in ("PUSH_NULL", "EXTENDED_ARG", "NOP")
    ]

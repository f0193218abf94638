"""Turn the chosen statements into ones that run without the course."""

import ast
import json
import re
from collections import defaultdict

import torch

from course_kernels.leaderboard.boards import Leaderboard
from course_kernels.leaderboard.export import cuda_text, layout
from course_kernels.leaderboard.export.errors import ExportError
from course_kernels.leaderboard.export.history import History, Statement, replaced
from course_kernels.leaderboard.export.replay import replay, require_gpu_tensors, try_out
from course_kernels.leaderboard.export.selection import Selection
from course_kernels.runtime import Module
from course_kernels.runtime.cuda.magic import compile_cell
from course_kernels.runtime.cuda.signature import cpp_type

_PROPERTY = re.compile(r"(?m)^ +(\w+)=.*,\n")
# These launch kernels past the simulator, and would hand a real GPU the addresses of CPU tensors.
_OWN_LAUNCHES = re.compile(
    r"cpp_extension|torch\.(compile|ops)\b|\b(from|import) (cuda|ctypes|cutlass|helion|tinygrad|nvmath)\b"
)
_DTYPES = "float16 bfloat16 float32 float64 bool uint8 int8 int16 int32 uint32 int64 uint64"


class Document:
    def __init__(self, start: History, name: str, entry: str, board: Leaderboard) -> None:
        """`name` is the launcher's in `start`, and `entry` the text that calls it, if it needs any."""
        self._input_dtype = board.inputs(board.tests[0], "cpu", 0)[0].dtype
        # A rung's templates get the type of its input. A student's can get any.
        self._rung_dtype = self._input_dtype if start.is_ours else None
        self._selection = selection = Selection(start, name)
        chosen = [(history, each) for history in selection.in_order() for each in selection.of(history)]
        self._words = {
            word for _, each in chosen if not each.cuda_cell for word in re.findall(r"\w+", each.text)
        }
        self._sources: list[str] = []
        self._compiled: list[Module] = []  # by the student's own calls of ck.compile
        self._cells: dict[str, object] = {}  # what the %%cuda cells that are translated so far define
        for history in selection.in_order():
            fresh = replay(history, selection.of(history), selection.names[history], self._compiled)
        if not start.is_ours and not any(_OWN_LAUNCHES.search(each.text) for _, each in chosen):
            require_gpu_tensors(start, selection.of(start), name, entry, board)
        if any(each.is_definition and "compile(" in each.text for _, each in chosen) and self._compiles():
            try_out(fresh[name], name, entry, board, self._compiled)

        self._leave_out_host_code([each for _, each in chosen if not each.cuda_cell])
        owned = [(owner, new) for owner, each in chosen for new in self._translated(owner, each)]
        own_texts = [entry, "import torch" * ("torch." in entry)]
        if any(history.flags for history, _ in chosen):
            own_texts.append("from __future__ import annotations")
        sources, ending = (
            [Statement(text) for text in texts if text] for texts in (self._sources, own_texts)
        )
        plumbing, tables = selection.of(selection.plumbing), self._tables()
        members = {word for _, each in chosen for word in re.findall(r"""[.'"](\w+)""", each.text)}
        for each in plumbing:
            each.rewrite(_PROPERTY.sub(lambda line: line[0] * (line[1] in members), each.text))
        _require_distinct_names([*owned, *((None, each) for each in sources + ending + plumbing)])
        self.text = layout.file_text(sources + [each for _, each in owned] + ending, plumbing, tables)

    def _compiles(self) -> bool:
        return "compile_cuda" in self._selection.names[self._selection.plumbing]

    def _declared(self, module: Module) -> dict[str, str]:
        named = {getattr(torch, word) for word in self._words & {"half", "float16", "bfloat16"}}
        return cuda_text.usual_declarations(module, {self._input_dtype, *named})

    def _leave_out_host_code(self, chosen: list[Statement]) -> None:
        """Of the texts that the student gives to ck.compile."""
        device_code = {each.host_code.source: each.source for each in self._compiled if each.host_code}
        missed = set(device_code)
        for statement in chosen:
            for node in sorted(_texts_in(statement), key=lambda node: (-node.lineno, -node.col_offset)):
                if (text := str(node.value)) in device_code:
                    statement.rewrite(
                        replaced(statement.text, node, cuda_text.python_literal(device_code[text]))
                    )
                    missed.discard(text)
        if missed:
            raise ExportError(
                "A source with host code is put together as the program runs, so the file cannot leave that "
                "code out. Remove it yourself, or write the source as one plain string."
            )

    def _translated(self, history: History, statement: Statement) -> list[Statement]:
        if statement in self._selection.foreign_imports:
            (name,) = statement.sets
            members = self._selection.replacements.pop(name, {"": name})  # once, for all who import it
            texts = _assignment(name, members) if members.get("") != name else []
        elif statement.cuda_cell:
            module, names = compile_cell(*statement.cuda_cell, self._cells)
            self._cells |= names
            kernels = self._kernels(module, []) if module.kernels else {}
            texts = [f"{name} = {kernel}" for name, kernel in kernels.items()]
            if (module_name := statement.cuda_cell[0]) in self._words:
                texts += _assignment(module_name, {name: name for name in kernels})
        elif history.is_ours and "cuda_beside" in statement.reads:
            (name,) = statement.sets
            defines = [
                ast.unparse(node) for node in ast.walk(statement.node) if isinstance(node, ast.keyword)
            ]
            texts = _assignment(name, self._kernels(history.namespace[name], defines))
        else:
            text = self._with_source_first(statement)
            texts = [re.sub(r"\.unchecked\(\w+, ", "(", text)]  # in the file, no launch is checked
        return [Statement(text, statement.place) for text in texts]

    def _source(self, literal: str) -> str:
        """Put CUDA text at the top of the file, and return its name."""
        name = f"CUDA_SOURCE_{len(self._sources) + 1}" if self._sources else "CUDA_SOURCE"
        self._sources.append(f"{name} = {literal}")
        return name

    def _with_source_first(self, statement: Statement) -> str:
        """A call of ck.compile must follow the plumbing, but its text need not."""
        for node in ast.walk(statement.node) if "compile(" in statement.text else []:
            match node:
                case ast.Call(args=[ast.Constant(str(text)) as literal, *_]) if "__global__" in text:
                    return replaced(statement.text, literal, self._source(cuda_text.python_literal(text)))
        return statement.text

    def _kernels(self, module: Module, defines: list[str]) -> dict[str, str]:
        """Add a module's source, and return the expression for each kernel of it that is used."""
        source = self._source(
            cuda_text.python_literal("\n" + cuda_text.flattened(module, self._declared(module)))
        )
        self._compiled = [other for other in self._compiled if other.source != module.source]
        self._selection.add(self._selection.plumbing, "CudaKernel", Statement(source))
        return {
            name: layout.listing("CudaKernel(", [source, *map(json.dumps, facts), *defines], ")")
            for name, facts in self._launch_facts(module).items()
        }

    def _launch_facts(self, module: Module) -> dict[str, tuple[str, str]]:
        kernels = [kernel for name, kernel in module.kernels.items() if name in self._words]
        texts = [s.text for history in self._selection.in_order() for s in history.statements]
        cuda_text.require_variables_travel(module, kernels, "\n".join(texts))
        cuda_text.require_plain_launches(kernels, self._words)
        kernels = kernels or list(module.kernels.values())
        return {kernel.name: cuda_text.launch_facts(kernel, self._rung_dtype) for kernel in kernels}

    def _tables(self) -> list[Statement]:
        """The tables that the chosen plumbing reads, filled in."""
        dtypes = [getattr(torch, name) for name in _DTYPES.split()]
        if self._rung_dtype:
            dtypes = [self._rung_dtype]
        elif not self._compiles() and not any("template" in source for source in self._sources):
            dtypes = []
        tables: dict[str, dict[str, object]] = {
            name: {} for name in ("SIGNATURES", "HEADERS", "MACROS", "DECLARATIONS")
        }
        tables["CPP_NAMES"] = {"True": "true", "False": "false", **{str(d): cpp_type(d) for d in dtypes}}
        for module in self._compiled if self._compiles() else []:
            tables["HEADERS"] |= cuda_text.standard_headers(module, self._declared(module))
            tables["DECLARATIONS"] |= self._declared(module)
            tables["MACROS"] |= cuda_text.predefined(module)
            for name, facts in self._launch_facts(module).items():
                if tables["SIGNATURES"].setdefault(name, facts) != facts:
                    raise ExportError(f"Two kernels with different parameters are called {name}: rename one.")
        used = self._selection.names[self._selection.plumbing]
        return [_table(name, rows) for name, rows in tables.items() if name in used]


def _texts_in(statement: Statement) -> list[ast.Constant]:
    return [node for node in ast.walk(statement.node) if isinstance(node, ast.Constant)]


def _table(name: str, rows: dict[str, object]) -> Statement:
    items = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in rows.items()]
    return Statement(f"{name} = {layout.listing('{', items, '}')}")


def _assignment(name: str, members: dict[str, str]) -> list[str]:
    """Statements that give `name` these members, or the value under ""."""
    if "" in members:
        return [f"{name} = {members['']}"]
    value = layout.listing("SimpleNamespace(", [f"{key}={new}" for key, new in members.items()], ")")
    return ["from types import SimpleNamespace", f"{name} = {value}"]


def _require_distinct_names(owned: list[tuple[History | None, Statement]]) -> None:
    """Several files' names now share one, and its imports run first."""
    setters = defaultdict(list)
    for owner, statement in owned:
        for name in statement.sets:
            setters[name].append((owner, statement))
    for name, found in setters.items():
        first = found[0][1]
        is_one_story = all(owner is found[0][0] and not each.is_import for owner, each in found)
        is_one_package = all(re.match(rf"import {name}\b", each.text) for _, each in found)
        is_constant = isinstance(getattr(first.node, "value", None), ast.Constant)
        is_repeat = (first.is_import or is_constant) and all(each.text == first.text for _, each in found)
        if not (is_one_story or is_one_package or is_repeat):
            raise first.refusal(f"The file would need two different things called {name}: rename yours.")

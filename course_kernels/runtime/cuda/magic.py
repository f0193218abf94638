"""The %%cuda cell, and advice after a Python cell that holds CUDA C++ or has crashed the GPU's context."""

import re
import sys
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from course_kernels.display.notebook import kernel_shell, remark
from course_kernels.runtime import cells
from course_kernels.runtime.guard import switch

# `import course_kernels` loads this module, so whatever brings in torch is imported where it is used.
if TYPE_CHECKING:
    from course_kernels.runtime.cuda.module import Module

_DIRECTIVE = re.compile(r"\s*#(include|define|undef|pragma|if|ifn?def|else|elif|endif)\b")
_CRASH = re.compile(r"CUDA error: .*(illegal|misaligned|launch failure|device-side assert)")


def compile_cell(
    line: str, cell: str, earlier: Mapping[str, object] | None = None
) -> tuple["Module", dict[str, object]]:
    """Compile a `%%cuda [module_name]` cell; also returns the names that it defines.

    It can include the named cells among `earlier`.
    """
    from course_kernels.runtime.cuda import nvrtc
    from course_kernels.runtime.cuda.code import Code
    from course_kernels.runtime.cuda.includes import included_cells
    from course_kernels.runtime.cuda.module import students_module
    from course_kernels.runtime.device import device_index

    module_name = line.strip()
    if module_name and not module_name.isidentifier():
        raise ValueError(f"Write %%cuda, or %%cuda NAME to name the module; {module_name!r} is not a name")
    source = "\n" + cell  # the %%cuda line is the cell's line 1
    headers = included_cells(source, earlier or {})
    if device_index() >= 0:  # the cell builds for the GPU, and a check or a trace will need the simulator too
        whole = Code(source, headers=headers)
        nvrtc.build_ahead(whole.source, whole.simulated_target, tuple(headers.items()))
    module = students_module(source, headers=headers)
    module.cell_name = module_name
    names: dict[str, object] = {module_name: module} if module_name else {}
    return module, names | module.kernels


def with_magic_first(lines: list[str]) -> list[str]:
    """IPython wants %%cuda on top. What stood above it goes below, so that later lines keep their numbers."""
    for index, line in enumerate(lines):
        if line.split()[:1] == ["%%cuda"]:
            above = [text if _DIRECTIVE.match(text) else "\n" for text in lines[:index]]
            return [line.lstrip(), *above, *lines[index + 1 :]]
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            break
    return lines


def _summary(module: "Module") -> str:
    if module.kernels:
        return f"Defined {', '.join(module.kernels)}."
    if module.cell_name:
        return f'This cell defines no kernel. Later cells can #include "{module.cell_name}".'
    return "This cell defines no kernel."


def _tell_about(module: "Module", defined: Mapping[str, object]) -> None:
    from course_kernels.runtime.cuda.cpp.silent_slips import silent_slips
    from course_kernels.runtime.cuda.includes import outdated_by
    from course_kernels.runtime.cuda.module import tell_left_out

    for warning in [*module.build().warnings, *silent_slips(module.source)]:
        print(f"warning, {warning}", file=sys.stderr)
    if outdated := ", ".join(outdated_by(module, defined)):
        print(
            f"These still include the old {module.cell_name}: {outdated}. Run their cells.", file=sys.stderr
        )
    if kernel_shell():  # a terminal or a grader has no use for it
        remark(_summary(module))
    tell_left_out(module)


def _advice_for_python(cell: str) -> str | None:
    """For CUDA C++ that was run as Python."""
    from course_kernels.runtime.cuda.cpp.launches import launches_in
    from course_kernels.runtime.cuda.cpp.syntax import statements

    if re.search(r"(?m)^\s*%%cuda\b", cell):
        return "%%cuda takes a whole cell: move the Python above it to a cell of its own."
    if re.search(r"(?m)^\s*(template\s*<.*>\s*)?__global__\s", cell) and not re.search("'''|\"\"\"", cell):
        return "This is CUDA C++: write %%cuda as the cell's first line."
    launches = [each for line in cell.split("\n") if "<<<" in line for each in launches_in(statements(line))]
    return f"In Python, the launch is written {launches[0].python}" if launches else None


def _cell_id(shell: Any, info: Any) -> str | None:
    """Which cell of the notebook is about to run. Colab names it in a place of its own."""
    request = getattr(shell, "parent_header", None) or {}
    colab = request.get("metadata", {}).get("colab", {})
    return getattr(info, "cell_id", None) or colab.get("cell_id")


def load_ipython_extension(shell: Any) -> None:
    """Give IPython the `%%cuda` magic. Importing `ck` in a notebook does this, as does `%load_ext`."""
    defined: dict[str, tuple[object, str | None]] = {}  # a name's kernel or module, and the cell that made it
    running: str | None = None

    def forget(names: Iterable[str]) -> None:
        for name in defined.keys() & names:
            if shell.user_ns.get(name) is defined.pop(name)[0]:
                del shell.user_ns[name]

    def note_cell(info: Any) -> None:
        nonlocal running
        running = _cell_id(shell, info)

    def cuda(line: str, cell: str) -> None:
        """Compile the cell as CUDA C++, and define a Python name for each kernel in it."""
        # If this edit renames a kernel or does not compile, a later cell must not go on running the old one.
        forget([name for name, (_, maker) in defined.items() if running and maker == running])
        forget([line.strip(), *re.findall(r"\bvoid\s+(?:__\w+\(.*?\)\s*)?(\w+)", cell)])
        module, names = compile_cell(line, cell, shell.user_ns)
        shell.user_ns.update(names)
        defined.update({name: (value, running) for name, value in names.items()})
        _tell_about(module, {name: shell.user_ns.get(name) for name in defined})

    def advise_restart(result: Any) -> None:
        if result is not None and _CRASH.search(str(result.error_in_exec)):
            from course_kernels.runtime.cuda.driver import RESTART_ADVICE

            print(RESTART_ADVICE, file=sys.stderr)

    def advise_on_syntax(result: Any) -> None:
        error = result and result.error_before_exec
        if isinstance(error, SyntaxError) and (advice := _advice_for_python(result.info.raw_cell)):
            print(advice, file=sys.stderr)

    if "cuda" not in shell.magics_manager.magics["cell"]:
        shell.events.register("post_run_cell", advise_restart)
        shell.events.register("post_run_cell", advise_on_syntax)
        shell.input_transformers_cleanup.insert(0, with_magic_first)
        cells.keep_record(shell)
        switch.start_in(shell)
    shell.events.register("pre_run_cell", note_cell)
    shell.register_magic_function(cuda, "cell")


def register_in_running_ipython() -> None:
    if "IPython" in sys.modules and (shell := sys.modules["IPython"].get_ipython()):
        load_ipython_extension(shell)

"""CUDA C++ to PTX and machine code, in memory. It needs neither nvcc nor a driver."""

import functools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc

from course_kernels.runtime.headers import PREDEFINED, STANDARD_HEADERS
from course_kernels.simulator import SOURCE_NAME

Pairs = tuple[tuple[str, str], ...]

# Only a C++ kernel's symbol spells out its parameter types, and the argument checks need them.
_C_LINKAGE = re.compile(r'\bextern([ \t]*)"C"(?!\s*__device__)')
_DIAGNOSTIC = re.compile(r"^(?P<file>\S.*?)\((?P<line>\d+)\): (?P<level>[a-z ]*error|warning)[^:]*: ", re.M)
# These take over a second to parse, so they are precompiled once and reused by the next edit.
_SLOW_HEADERS = re.compile(r"#\s*include\s*<(cooperative_groups|cub/|cuda/(?!std/c))")
# libcu++ defines these again, with the same values. That is nothing for a student to mend.
_OURS_REDEFINED = re.compile(f'redefinition of macro "({"|".join(name for name, _ in PREDEFINED)})"')
_ERRORS_SHOWN = 5
# Slips that the compiler describes in terms that a beginner cannot act on.
_ADVICE = {
    r"open source file": (
        "Only device code is compiled here: remove host headers, main() and <<<...>>> launches."
    ),
    r"must be a pointer.*\n.*[\w\])] ?\*\* ?\d": "C has no ** for powers: write v * v, or powf(v, p).",
    r"must have integral.*\n.*\^ ?\d": "In C, ^ is exclusive or. For a power, write v * v, or powf(v, p).",
    r"operand types are:.*const (uint3|dim3)": "threadIdx, blockIdx, blockDim and gridDim each need a .x.",
    r'"(FLT|DBL)_(MAX|MIN|EPSILON)" is undefined': "It needs #include <cfloat>.",
    r"must have a constant value\n.*__shared__": "Give the array a fixed size, enough for the largest block.",
}


class CompileError(ValueError):
    """The source does not compile. `line` is the first error's line in it, where there is one."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line

    def _render_traceback_(self) -> list[str]:
        return [f"CompileError: {self}"]


@dataclass(frozen=True)
class Build:
    ptx: str
    cubin: bytes  # empty for a virtual architecture
    symbols: dict[str, str]  # C++ expression -> mangled name
    warnings: tuple[str, ...]


def version() -> tuple[int, int]:
    _, major, minor = nvrtc.nvrtcVersion()
    return major, minor


@functools.cache
def include_directories() -> tuple[str, ...]:
    found = {name: pathfinder.find_nvidia_header_directory(name) for name in ("cudart", "cccl")}
    if missing := [name for name, directory in found.items() if directory is None]:
        raise RuntimeError(f"The CUDA headers are missing: pip install 'cuda-toolkit[{','.join(missing)}]'")
    return tuple(dict.fromkeys(str(directory) for directory in found.values()))


@functools.cache
def _precompiled_headers() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="course-kernels-")


@functools.lru_cache(maxsize=256)
def build(
    source: str, target: str, defines: Pairs = (), headers: Pairs = (), expressions: tuple[str, ...] = ()
) -> Build:
    """Compile for `target`, such as "sm_90" or "compute_80". `expressions` name templates to instantiate."""
    options = [f"--gpu-architecture={target}", "--std=c++17", "-lineinfo", "-default-device"]
    options += [f"-I{directory}" for directory in include_directories()]
    options += [f"-D{name}={value}" for name, value in PREDEFINED]
    if _SLOW_HEADERS.search(source):
        options += ["--pch", f"--pch-dir={_precompiled_headers().name}", "--pch-messages=false"]
    # Not -D options: those would also rewrite NVRTC's own headers, which use short names such as T.
    macros = "".join(f"#define {name} {value}\n" for name, value in defines) + "#line 1\n" * bool(defines)
    included = STANDARD_HEADERS | dict(headers)
    _, program = nvrtc.nvrtcCreateProgram(
        (macros + _C_LINKAGE.sub(r'extern\1"C++"', source)).encode(),
        SOURCE_NAME.encode(),
        len(included),
        [text.encode() for text in included.values()],
        [name.encode() for name in included],
    )
    try:
        for expression in expressions:
            nvrtc.nvrtcAddNameExpression(program, expression.encode())
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise _compile_error(log)
        return Build(
            ptx=_fetch(program, "PTX").rstrip(b"\0").decode(errors="replace"),
            cubin=_fetch(program, "CUBIN"),
            symbols={e: nvrtc.nvrtcGetLoweredName(program, e.encode())[1].decode() for e in expressions},
            warnings=tuple(
                text
                for level, _, text in _diagnostics(log)
                if level == "warning" and not _OURS_REDEFINED.search(text)
            ),
        )
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _fetch(program: Any, what: str) -> bytes:
    _, size = getattr(nvrtc, f"nvrtcGet{what}Size")(program)
    buffer = bytearray(size)
    if size:
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
    return bytes(buffer)


def _diagnostics(log: str) -> list[tuple[str, int | None, str]]:
    """Each message as (level, line in the student's source, text that begins with the place)."""
    diagnostics = []
    for match in _DIAGNOSTIC.finditer(log):
        text = log[match.end() :].split("\n\n")[0].rstrip()
        line: int | None = int(match["line"])
        place = f"line {line}"
        if match["file"] != SOURCE_NAME:
            place = f"{Path(match['file']).name}, {place}"
            caller = re.search(rf"at line (\d+) of {re.escape(SOURCE_NAME)}", text)
            line = int(caller[1]) if caller else None
        if match["file"] == "__nv_name_map":
            place, text = "template arguments", text.splitlines()[0]
        diagnostics.append((match["level"], line, f"{place}: {text}"))
    return diagnostics


def _compile_error(log: str) -> CompileError:
    errors = [(line, text) for level, line, text in _diagnostics(log) if level != "warning"]
    if not errors:
        return CompileError(log.strip())
    shown = [text for _, text in errors[:_ERRORS_SHOWN]]
    if len(errors) > _ERRORS_SHOWN:
        shown.append(f"... and {len(errors) - _ERRORS_SHOWN} more; the first error often causes the rest.")
    shown += [advice for pattern, advice in _ADVICE.items() if re.search(pattern, log)]
    return CompileError("\n".join(shown), errors[0][0])

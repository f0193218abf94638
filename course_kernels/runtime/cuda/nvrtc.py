"""CUDA C++ to PTX and machine code, in memory. It needs neither nvcc nor a driver."""

import functools
import hashlib
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from cuda import pathfinder
from cuda.bindings import nvrtc

from course_kernels.display.tracebacks import ShortTraceback
from course_kernels.runtime.cuda import nvrtc_aside, nvrtc_call
from course_kernels.runtime.cuda.cpp.advice import advice_for
from course_kernels.runtime.cuda.cpp.diagnostics import Diagnostic, diagnostics
from course_kernels.runtime.cuda.cpp.punctuation import slip_behind
from course_kernels.runtime.cuda.headers import DEVICE_HEADERS, PREDEFINED, STANDARD_HEADERS, USUAL_NAMES
from course_kernels.simulator import SOURCE_NAME

Pairs = tuple[tuple[str, str], ...]

# Only a C++ kernel's symbol spells out its parameter types, and the argument checks need them.
_C_LINKAGE = re.compile(r'\bextern([ \t]*)"C"(?!\s*__device__)')
# These take over a second to parse, so they are precompiled once and reused by the next edit.
_SLOW_HEADERS = re.compile(r"#\s*include\s*<(cooperative_groups|cub/|cuda/(?!std/c))")
expects_edits = True  # where each source is compiled only once, precompiling is time lost
_PRECOMPILES_FROM = (12, 8)  # an older NVRTC refuses the options
# libcu++ defines these again, with the same values. That is nothing for a student to mend.
_OURS_REDEFINED = re.compile(f'redefinition of macro "({"|".join(name for name, _ in PREDEFINED)})"')
_ERRORS_SHOWN = 5
_ECHOES_OF_AN_UNKNOWN_TYPE = (
    'attribute "__global__" does not apply here',
    'incomplete type "void" is not allowed',
)
_ahead: dict[tuple[object, ...], Future[nvrtc_call.Answer]] = {}


class CompileError(ShortTraceback, ValueError):
    """The source does not compile. `line` is the first error's line in it, where there is one."""

    def __init__(self, message: str, line: int | None = None, lines: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.line = line
        self.lines = lines  # of all the compiler's errors


@dataclass(frozen=True)
class Build:
    ptx: str
    cubin: bytes  # empty for a virtual architecture
    symbols: dict[str, str]  # C++ expression -> mangled name
    warnings: tuple[str, ...]
    prelude: tuple[str, ...]  # what was put in front, to declare usual names


def version() -> tuple[int, int]:
    _, major, minor = nvrtc.nvrtcVersion()
    return major, minor


def _header_directory(library: str, wheel: str) -> str | None:
    # Where pip has put CUDA 13 beside torch's CUDA 12, pathfinder takes headers that NVRTC 12 cannot read.
    for_cuda_12 = next(iter(metadata.distributions(name=f"nvidia-cuda-{wheel}-cu12")), None)
    if for_cuda_12 and version()[0] == 12:
        return str(for_cuda_12.locate_file(f"nvidia/cuda_{wheel}/include"))
    return pathfinder.find_nvidia_header_directory(library)


@functools.cache
def include_directories() -> tuple[str, ...]:
    found = {"cudart": _header_directory("cudart", "runtime"), "cccl": _header_directory("cccl", "cccl")}
    if missing := [name for name, directory in found.items() if directory is None]:
        raise RuntimeError(f"The CUDA headers are missing: pip install 'cuda-toolkit[{','.join(missing)}]'")
    return tuple(dict.fromkeys(str(directory) for directory in found.values()))


def has_header(name: str) -> bool:
    """Whether device code can include it."""
    is_installed = any(Path(directory, name).is_file() for directory in include_directories())
    return name in STANDARD_HEADERS or (is_installed and bool(DEVICE_HEADERS.match(name)))


@functools.cache
def _precompiled_headers(process: str) -> tempfile.TemporaryDirectory[str]:
    """They are of use only to the process that made them."""
    return tempfile.TemporaryDirectory(prefix=f"course-kernels-{process}-")


def _request(
    process: str,
    source: str,
    target: str,
    defines: Pairs,
    headers: Pairs,
    expressions: tuple[str, ...],
    prelude: Sequence[str] = (),
) -> nvrtc_call.Request:
    options = [f"--gpu-architecture={target}", "--std=c++17", "-lineinfo", "-default-device"]
    options += [f"-I{directory}" for directory in include_directories()]
    options += [f"-D{name}={value}" for name, value in PREDEFINED]
    # Not -D options: those would also rewrite NVRTC's own headers, which use short names such as T.
    front = "".join(f"{line}\n" for line in [*prelude, *(f"#define {name} {text}" for name, text in defines)])
    text = front + "#line 1\n" * bool(front) + _C_LINKAGE.sub(r'extern\1"C++"', source)
    if expects_edits and version() >= _PRECOMPILES_FROM and _SLOW_HEADERS.search(text):
        options += ["--pch", f"--pch-dir={_precompiled_headers(process).name}", "--pch-messages=false"]
        if headers:  # NVRTC would reuse what it precompiled from their old text, unless an option differs
            options.append(f"-DCOURSE_KERNELS_HEADERS_{hashlib.sha256(repr(headers).encode()).hexdigest()}")
    return SOURCE_NAME, text, STANDARD_HEADERS | dict(headers), options, expressions


def build_ahead(source: str, target: str, headers: Pairs = ()) -> None:
    """If the source has slow headers, start on its `build` in a second process."""
    if _SLOW_HEADERS.search(source):
        job = (source, target, (), headers, ())
        _ahead[job] = nvrtc_aside.call(_request("second", *job))


@functools.lru_cache(maxsize=256)
def build(
    source: str, target: str, defines: Pairs = (), headers: Pairs = (), expressions: tuple[str, ...] = ()
) -> Build:
    """Compile for `target`, such as "sm_90" or "compute_80". `expressions` name templates to instantiate."""
    job = (source, target, defines, headers, expressions)
    ahead = _ahead.pop(job, None)
    # Losing the second process costs only time.
    log, made = ahead.result() if ahead and not ahead.exception() else nvrtc_call.call(_request("main", *job))
    prelude: list[str] = []
    while made is None:
        errors = [each for each in diagnostics(log, source) if each.is_error]
        added = [each for each in dict.fromkeys(_missed(errors, expressions)) if each not in prelude]
        if not added:
            raise _compile_error(errors, source) if errors else CompileError(log.strip())
        prelude += added
        log, made = nvrtc_call.call(_request("main", *job, prelude))
    warnings = [
        each.with_advice(advice_for(each, source))
        for each in diagnostics(log, source)
        if not _OURS_REDEFINED.search(each.text)
    ]
    return Build(*made, warnings=tuple(warnings), prelude=tuple(prelude))


def _missed(errors: list[Diagnostic], expressions: tuple[str, ...]) -> list[str]:
    """The declarations of the usual names that the compiler did not know."""
    names = []
    for error in errors:
        names += re.findall(r'identifier "(\w+)" is undefined', error.message)
        if "namespace" in error.message:  # this message does not say which name it means
            code = " ".join(["".join(error.around_caret), *expressions])
            names += re.findall(r"\w+::\w+|cooperative_groups", code)
    return [USUAL_NAMES[name] for name in names if name in USUAL_NAMES]


def _compile_error(errors: list[Diagnostic], source: str) -> CompileError:
    lines = tuple(error.line for error in errors if error.line)
    if slip := slip_behind(errors, source):  # the compiler has lost its way, so the rest says nothing
        return CompileError(slip[1], slip[0], lines)
    if errors[0].is_in_source:  # what then fails inside a library's headers is only its echo
        errors = [error for error in errors if error.is_in_source]
    errors = [error for error in errors if error.message not in _ECHOES_OF_AN_UNKNOWN_TYPE] or errors
    shown: list[str] = []
    explained = set()
    for error in errors:
        if len(shown) == _ERRORS_SHOWN:
            shown.append("... and more; the first error often causes the rest.")
            break
        if error.place not in explained:
            advice = advice_for(error, source)
            shown.append(error.with_advice(advice))
            if advice:
                explained.add(error.place)
    return CompileError("\n".join(shown), errors[0].line, lines)

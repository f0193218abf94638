"""CUDA source whose kernels are its attributes."""

import functools
import re
from collections.abc import Mapping
from typing import NoReturn

from course_kernels.display.notebook import remark
from course_kernels.runtime.cuda import nvrtc, signature
from course_kernels.runtime.cuda.code import Code
from course_kernels.runtime.cuda.cpp.host_code import HostCode
from course_kernels.runtime.cuda.cpp.silent_slips import lacking_global
from course_kernels.runtime.cuda.launch import Kernel

_ENTRY = re.compile(r"\.entry\s+([\w$]+)")


class Module(Code):
    host_code: HostCode | None = None  # what was left out of the text that the student gave
    cell_name = ""  # what followed %%cuda

    @functools.cached_property
    def kernels(self) -> dict[str, Kernel]:
        declared = signature.declarations(self.source)
        found = {name: Kernel(self, name, None, d) for name, d in declared.items() if d.template_parameters}
        for symbol in _ENTRY.findall(self.build().ptx):
            name, _ = signature.demangle(symbol)
            if name not in found:
                found[name] = Kernel(self, name, symbol, declared.get(name))
            elif found[name].symbol is not None:
                raise nvrtc.CompileError(f"Two kernels are called {name}: give each its own name.")
        return found

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_") or name in ("kernels", "program"):
            raise AttributeError(name)
        if name not in self.kernels:
            missing = f"No __global__ function is called {name}. Found: {', '.join(self.kernels) or 'none'}"
            raise AttributeError(lacking_global(self.source).get(name, missing))
        kernel = self.__dict__[name] = self.kernels[name]
        return kernel

    def __getitem__(self, shape: object) -> NoReturn:
        name = next(iter(self.kernels), "kernel")
        raise TypeError(f"This is a module. Launch one of its kernels: module.{name}[grid, block](...)")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.kernels]

    def __repr__(self) -> str:
        return f"<CUDA module: {', '.join(self.kernels)}>"


def students_module(
    source: str, defines: Mapping[str, object] | None = None, headers: Mapping[str, str] | None = None
) -> Module:
    """Compile now, so that errors belong to this call. Host code that is in the way is left out."""
    code, host_code = Code(source, defines, headers), None
    try:
        code.build()
    except nvrtc.CompileError:
        host_code = HostCode(code.source, lambda name: name in code.headers or nvrtc.has_header(name))
        if not host_code.exists:
            raise
    module = Module(_device_code(host_code, code) if host_code else source, defines, headers)
    module.is_students, module.host_code = True, host_code
    module.kernels  # noqa: B018 (two may share a name)
    return module


def _device_code(host_code: HostCode, whole: Code) -> str:
    if slip := host_code.launch_of_no_kernel():
        raise nvrtc.CompileError(slip[1], slip[0]) from None
    while True:
        rest = Code(host_code.removed(), whole.defines, whole.headers)
        try:
            rest.build()
            return rest.source
        except nvrtc.CompileError as error:
            if not host_code.add_lines(error.lines):
                raise nvrtc.CompileError(host_code.with_lost_headers(str(error)), error.line) from None


def compile(
    source: str, defines: Mapping[str, object] | None = None, headers: Mapping[str, str] | None = None
) -> Module:
    """Compile CUDA C++ now. `defines` are macros; `headers` maps names that it includes to their text."""
    module = students_module(source, defines, headers)
    tell_left_out(module)
    return module


def tell_left_out(module: Module) -> None:
    if module.host_code:
        remark(module.host_code.summary(), code=module.host_code.launches_in_python())

"""A module's CUDA C++ as one text that needs no local header, and what a launch must know of its kernels."""

import re
from collections.abc import Collection, Iterator

import torch
from tree_sitter import Node

from course_kernels.leaderboard.export.errors import ExportError, not_cooperative
from course_kernels.leaderboard.export.plumbing import with_headers
from course_kernels.runtime import CompileError, Kernel, Module
from course_kernels.runtime.cuda.cpp.pieces import declared_in
from course_kernels.runtime.cuda.cpp.syntax import PARSER, text_of, without_comments
from course_kernels.runtime.cuda.headers import PREDEFINED, STANDARD_HEADERS, USUAL_NAMES
from course_kernels.runtime.cuda.signature import cpp_type, declarations


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", without_comments(code)))


def predefined(module: Module) -> dict[str, str]:
    """The macros that our compiler adds, and that the module uses."""
    words = _words("\n".join([module.source, *module.headers.values(), *module.defines.values()]))
    return {name: value for name, value in PREDEFINED if name in words}


def usual_declarations(module: Module, dtypes: set[torch.dtype]) -> dict[str, str]:
    """By name, what our compiler puts in front of the source. `dtypes` may become a template's arguments."""
    needed = set(module.build().prelude)
    if module.is_students and "template" in _words(module.source):  # only an instance shows what it needs
        code = without_comments("\n".join([*module.headers.values(), module.source]))
        own = {*map(text_of, declared_in(PARSER.parse(code.encode()).root_node))}
        own.update(re.findall(r"(?:#\s*define|using|struct)\s+(\w+)", code))
        used = {*re.findall(r"\w+(?:::\w+)?", code), *map(cpp_type, dtypes)} - own
        needed.update(text for name, text in USUAL_NAMES.items() if name in used and text not in code)
    names = {text: name for name, text in reversed(USUAL_NAMES.items())}
    return {names[text]: text for text in sorted(needed)}


def standard_headers(module: Module, declared: dict[str, str]) -> dict[str, str]:
    """Those of our stand-ins for host headers that the module includes."""
    headers = STANDARD_HEADERS | module.headers
    with_headers("\n".join([*declared.values(), module.source]), headers)
    return {name: text for name, text in STANDARD_HEADERS.items() if not headers[name]}


def flattened(module: Module, declared: dict[str, str]) -> str:
    """The source with each header in the place of its #include, less the definitions that nothing uses."""
    pieces = {name: list(_definitions(text)) for name, text in module.headers.items()}
    standard = {name: text.removeprefix("#pragma once\n").strip() for name, text in STANDARD_HEADERS.items()}
    wanted = set(module.kernels)
    while True:
        headers = {
            name: "".join(t for n, t in parts if not n or n in wanted) for name, parts in pieces.items()
        }
        text = with_headers("\n".join([*declared.values(), module.source]), standard | headers)
        words = _words(" ".join([text, *module.defines.values()]))
        if words <= wanted:
            break
        wanted |= words
    macros = "".join(f"#define {name} {value}\n" for name, value in predefined(module).items())
    text = re.sub(r"\n{3,}", "\n\n", text) if module.headers or module.host_code else text
    return macros + text.strip("\n") + "\n"


def _definitions(header: str) -> Iterator[tuple[str, str]]:
    """(the one name that a piece defines, or ""; its text with its comments), for each piece of a header."""
    code = header.replace("#pragma once", "").encode()
    root = PARSER.parse(code).root_node
    if root.has_error:
        yield "", code.decode()
        return
    start, row = 0, -1
    for node in root.named_children:
        if node.start_byte < start:  # a comment that ends the line of the piece before
            continue
        if node.start_point.row > row + 1:  # a blank line: what came before it is no comment on this
            start = code.rfind(b"\n", 0, node.start_byte) + 1
            gap = "\n"
        row = node.end_point.row - (node.end_point.column == 0)
        if node.type != "comment":
            end = (code + b"\n").index(b"\n", node.end_byte - 1) + 1
            shares_line = bool(without_comments(code[node.end_byte : end].decode()).strip("; \n"))
            yield "" if shares_line else _defined_name(node), gap + code[start:end].decode()
            start, gap = end, ""


def _defined_name(node: Node) -> str:
    if node.type == "template_declaration":
        return _defined_name(node.named_children[-1])
    if node.type in ("identifier", "type_identifier"):
        return text_of(node)
    inner = node.children_by_field_name("declarator") or node.children_by_field_name("name")
    return _defined_name(inner[0]) if len(inner) == 1 and not node.type.startswith("preproc") else ""


def require_variables_travel(module: Module, kernels: list[Kernel], python: str) -> None:
    """In the file each kernel is built alone, and nothing is written into it from Python."""
    code = without_comments(module.source)
    for name in module.variable_names() if re.search(r"__(device|constant)__[^(;]*[;=]", code) else []:
        is_unset = re.search(rf"__constant__[^;=(){{}}]*\b{name}\b[^;={{]*;", code)
        if is_unset or re.search(rf"""\.write\(\s*["']{name}["']""", python):
            raise ExportError(
                f"The variable {name} is filled from Python, and its values would not travel with the file. "
                "Initialize it in the source, or pass a tensor to the kernel."
            )
        if len(kernels) > 1 and re.search(rf"__device__(?![^;=]*\bconst)[^;=(){{}}]*\b{name}\b", code):
            raise ExportError(f"Kernels cannot share the variable {name} in a file: pass them a tensor.")


def require_plain_launches(kernels: list[Kernel], words: Collection[str]) -> None:
    for kernel in kernels:
        if kernel.syncs_grid:
            raise not_cooperative(kernel.name)
    if "in_clusters" in words:
        raise ExportError(
            "A file cannot set a cluster's size at the launch: give the kernel __cluster_dims__."
        )
    if "resident_blocks" in words:
        raise ExportError("A file has no resident_blocks: work the grid out from ck.properties().")


def launch_facts(kernel: Kernel, dtype: torch.dtype | None) -> tuple[str, str]:
    """The kernel's C++ name until `.of` is called, and its signature. `dtype` is its input's, if known."""
    name, parameters, module = kernel.name, kernel.parameters, kernel.module
    if kernel.symbol is None:
        # A template's instance may depend on the GPU or the size. Its parameters must not, so a plain kernel
        # with the same ones shows what they are in all instances.
        template = next(_templates(PARSER.parse(module.source.encode()).root_node, name), None)
        if template is None:
            raise ExportError(f"The parameters of {name} cannot be read: declare it without macros.")
        followed = declarations(module.source)[name].followed or ()
        # The plumbing fills in the fields at each launch.
        name += f"<{', '.join(cpp_type(dtype) if dtype else f'{{{place}.dtype}}' for place in followed)}>"
        types = ["void*" if re.search(r"[*\[]", text_of(p)) else text_of(p) for p in _parameters(template)]
        try:
            probe = f"{module.source}\n__global__ void export_probe({', '.join(types)}) {{}}"
            parameters = Module(probe, module.defines, module.headers).kernels["export_probe"].parameters
        except CompileError:
            reason = (
                f"{kernel.name} takes a value whose type depends on the template: pass a double or an int."
            )
            raise ExportError(reason) from None
    for parameter in parameters:
        if not parameter.format or parameter.type == "__nv_bfloat16":
            raise ExportError(
                f"{kernel.name} takes a {parameter.type} by value: pass a plain number or a tensor."
            )
    return name, "".join("e" if parameter.type == "__half" else parameter.format for parameter in parameters)


def _templates(node: Node, name: str) -> Iterator[Node]:
    if node.type == "template_declaration" and _defined_name(node) == name:
        yield node
    for child in node.named_children:
        yield from _templates(child, name)


def _parameters(template: Node) -> list[Node]:
    declarator = template.named_children[-1].children_by_field_name("declarator")[0]
    listed = declarator.children_by_field_name("parameters")[0].named_children
    return [node for node in listed if node.type != "comment"]


def python_literal(text: str) -> str:
    """A readable literal with this value."""
    if text.endswith("\n") and "\r" not in text and "\0" not in text:
        for quotes in ('"""', "'''"):
            if quotes not in text:
                return f"r{quotes}{text}{quotes}"
    escaped = text.translate(str.maketrans({"\\": "\\\\", '"': '\\"', "\r": "\\r", "\0": "\\x00"}))
    return f'"""{escaped}"""'

"""The part of a whole program, or of a `load_inline` source, that is meant for the CPU."""

import re
from collections.abc import Callable, Iterable

from course_kernels.runtime.cuda.cpp.launches import launches_in
from course_kernels.runtime.cuda.cpp.pieces import Piece, needed_on_device, pieces_of
from course_kernels.runtime.cuda.cpp.punctuation import Slip
from course_kernels.runtime.cuda.cpp.silent_slips import not_a_kernel
from course_kernels.runtime.cuda.cpp.syntax import text_of

# A directive outlasts the function that it stands in.
_DIRECTIVE_OR_LINE = re.compile(rb"(?m)(^[ \t]*#[ \t]*(?:if|el|endif|define|undef)(?:\\\n|.)*)|.+")


class HostCode:
    """It starts with the functions, variables and headers of the host. Types stay while they compile."""

    def __init__(self, source: str, has_header: Callable[[str], bool]) -> None:
        self.source = source
        pieces = pieces_of(source)
        needed = needed_on_device(pieces)
        self._on_device = {name for piece in needed for name in piece.names}
        self._spare = [piece for piece in pieces if piece not in needed and not piece.is_macro]
        self.headers = [piece for piece in self._spare if piece.header and not has_header(piece.header)]
        self.launches = [each for piece in pieces if piece not in needed for each in launches_in(piece.node)]
        self.exists = bool(self.headers or self.launches) or any(
            piece.has_host_calls for piece in self._spare
        )
        self.pieces = {*self.headers, *filter(_is_for_host, self._spare)}

    def add_lines(self, lines: Iterable[int]) -> bool:
        """Add what does not compile at these lines, unless a kernel needs it. Returns whether any was."""
        before = len(self.pieces)
        for line in lines:
            around = [piece for piece in self._spare if piece.line <= line <= piece.last_line]
            self.pieces.update([piece for piece in around if piece not in self.pieces][:1])
        return len(self.pieces) > before

    def removed(self) -> str:
        """The source without it. Every other line keeps its number."""
        code, kept, position = self.source.encode(), [], 0
        for node in sorted((piece.node for piece in self.pieces), key=lambda node: node.start_byte):
            start = max(position, node.start_byte)
            kept += [code[position:start], _DIRECTIVE_OR_LINE.sub(rb"\1", code[start : node.end_byte])]
            position = max(position, node.end_byte)
        return b"".join([*kept, code[position:]]).decode()

    def launch_of_no_kernel(self) -> Slip | None:
        launched = {launch.kernel for launch in self.launches} - self._on_device
        for piece in self._spare:
            for name in launched.intersection(piece.names) if piece.is_function else ():
                return piece.line, not_a_kernel(name, piece.line)
        return None

    def with_lost_headers(self, message: str) -> str:
        """An error's message, with the program's own headers that might have declared what is missing."""
        own = [piece.header for piece in self.headers if re.search(r'"|<helper_', text_of(piece.node))]
        if not own or not re.search("is undefined|is not a template", message):
            return message
        if cell := next((name for name in own if name and name.isidentifier()), None):
            return f"{message}\n{cell} is not here. In a notebook, first run the cell `%%cuda {cell}`."
        return (
            f"{message}\nThese headers are not here: {', '.join(own)}. Paste what is needed from them, "
            "or pass their text: ck.compile(source, headers={name: text})."
        )

    def summary(self) -> str:
        listed = [
            f"{_label(piece)} (line {piece.line})"
            for piece in sorted(self.pieces, key=lambda piece: piece.node.start_byte)
        ]
        text = f"Left out as host code: {', '.join(listed)}."
        if self.launches:
            text += " Launch from Python, with a tensor for each pointer and a tuple for each dim3:"
        return text

    def launches_in_python(self) -> str:
        return "\n".join(f"{launch.python}  # line {launch.line}" for launch in self.launches)


def _is_for_host(piece: Piece) -> bool:
    # Operators and methods are called without their names, and a constexpr function serves both sides.
    is_constexpr = "constexpr" in map(text_of, piece.core.children)
    is_plain = piece.names and not piece.is_method and not is_constexpr
    return piece.is_variable or bool(piece.is_function and is_plain)


def _label(piece: Piece) -> str:
    return piece.header or ", ".join(piece.names) or re.split(r"[\n;{(]", text_of(piece.node))[0].strip()

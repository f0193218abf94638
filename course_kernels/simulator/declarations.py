"""Reads the shape of a shared array from the source, since PTX only gives its size in bytes."""

import ast
import operator
import re
from math import prod

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
}


def shape_of(name: str, size: int, source: str, line: int) -> tuple[int, ...] | None:
    """The extents in the last declaration of `name` up to `line`, if they are plain constants."""
    text = re.sub(r"//.*", "", "\n".join(source.split("\n")[:line]))
    declarations = re.findall(rf"__shared__[^;]*?\b{re.escape(name)}\b((?:\s*\[[^\]]*\])*)", text)
    try:
        shape = tuple(_evaluate(extent, text) for extent in re.findall(r"\[([^\]]*)\]", declarations[-1]))
        return shape if size % prod(shape) == 0 else None
    except (LookupError, SyntaxError, ValueError, ZeroDivisionError, RecursionError):
        return None


def _evaluate(expression: str, text: str) -> int:
    def value(node: ast.expr) -> int:
        if isinstance(node, ast.Constant) and isinstance(node.value, int):
            return node.value
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        if isinstance(node, ast.Name):
            pattern = rf"#define\s+{node.id}\s+(.+)|\bconst(?:expr)?\b[^;(<]*\b{node.id}\s*=\s*([^;,]+)"
            (definition,) = re.findall(pattern, text)
            return _evaluate("".join(definition), text)
        raise ValueError(expression)

    return value(ast.parse(expression.strip(), mode="eval").body)

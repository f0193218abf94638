"""Results and experiments as JSON files."""

import dataclasses
import json
import math
import os
import re
import tempfile
import types
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from course_kernels.measure.machine import Machine
from course_kernels.measure.results import FAILED, SLOW, WRONG, Results

FORMAT_VERSION = 1
LARGEST_FILE = 16 << 20
_RESULTS, _EXPERIMENT = "course-kernels results", "course-kernels experiment"
_INNERMOST_LIST = re.compile(r"\[\n[^\[\]{}]*\n *\]")


def save_results(sweeps: Sequence[Results], path: str | PathLike[str]) -> None:
    documents = [
        vars(results)
        | {"machine": results.machine and vars(results.machine)}
        | {name: [dataclasses.astuple(row) for row in getattr(results, name)] for name in ("points", "gaps")}
        for results in sweeps
    ]
    _write(path, _RESULTS, {"sweeps": documents})


def load_results(path: str | PathLike[str]) -> list[Results]:
    """The sweeps in a file from `Results.save` or `course-kernels bench --output`."""
    with _reading(path, _RESULTS) as document:
        sweeps = list(_typed(document["sweeps"], tuple[Results, ...]))
        if not sweeps or not all(map(_is_consistent, sweeps)):
            raise ValueError("its numbers do not fit together")
        return sweeps


def save_experiment(value: object, machine: Machine, path: Path) -> None:
    _write(path, _EXPERIMENT, {"machine": vars(machine), "value": pack(value)})


def load_experiment(path: Path) -> tuple[Any, Machine]:
    with _reading(path, _EXPERIMENT) as document:
        return unpack(document["value"]), _typed(document["machine"], Machine)


def pack(value: Any) -> Any:
    """Numbers, text, lists, tuples and dicts in a form that survives JSON, which allows only text as keys."""
    if hasattr(value, "tolist"):  # a tensor, an array or a NumPy number
        value = value.tolist()
    if isinstance(value, dict):
        return {"dict": [[pack(key), pack(item)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [pack(item) for item in value]}
    if isinstance(value, list):
        return [pack(item) for item in value]
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"An experiment returns numbers, text, lists and dicts, not a {type(value).__name__}")


def unpack(value: Any) -> Any:
    if isinstance(value, dict):
        if "tuple" in value:
            return tuple(map(unpack, value["tuple"]))
        return {unpack(key): unpack(item) for key, item in value["dict"]}
    return list(map(unpack, value)) if isinstance(value, list) else value


def require_writable(path: Path) -> None:
    """Raise now if `path` could not be written later. A file that is there stays as it is."""
    if path.is_dir():
        raise IsADirectoryError(f"Cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {path.parent} does not exist")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot write {path}: permission denied")


def _write(path: str | PathLike[str], kind: str, content: dict[str, Any]) -> None:
    text = json.dumps({"format": kind, "version": FORMAT_VERSION, **content}, indent=1)
    text = _INNERMOST_LIST.sub(lambda match: json.dumps(json.loads(match[0])), text) + "\n"  # a point a line
    require_writable(Path(path))
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # such as /dev/stdout
        Path(path).write_text(text, encoding="utf-8")
        return
    # Written aside and then renamed, so that a failure never costs the file that was there.
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        fresh = Path(folder) / target.name
        fresh.write_text(text, encoding="utf-8")
        fresh.replace(target)


@contextmanager
def _reading(path: str | PathLike[str], kind: str) -> Iterator[dict[str, Any]]:
    with open(path, "rb") as file:
        content = file.read(LARGEST_FILE + 1)
    if len(content) > LARGEST_FILE:
        raise ValueError(f"{path} is over {LARGEST_FILE >> 20} MiB, too large for {kind}")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON, or is damaged: {error}") from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise ValueError(f"{path} is JSON, but not in the format {kind!r}")
    if document.get("version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {document.get('version')}, but this release reads {FORMAT_VERSION}"
        )
    try:
        yield document
    except KeyError as error:
        raise ValueError(f"{path} is damaged: {error} is missing") from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None


def _typed(value: Any, kind: Any) -> Any:
    """Turn parsed JSON into the annotated type. A dataclass comes as a dict or as a list of its fields."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:  # always `X | None`
        return None if value is None else _typed(value, arguments[0])
    if origin is tuple and isinstance(value, list):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        return tuple(_typed(item, of) for item, of in zip(value, kinds, strict=True))
    if origin is dict and isinstance(value, dict):
        return {key: _typed(item, arguments[1]) for key, item in value.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind) and isinstance(value, list | dict):
        fields = dataclasses.fields(kind)
        items = value if isinstance(value, list) else [value[field.name] for field in fields]
        return kind(*(_typed(item, field.type) for item, field in zip(items, fields, strict=True)))
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise TypeError(f"expected {kind.__name__}, found {str(value)[:40]!r}")


def _is_consistent(results: Results) -> bool:
    return (
        min(results.sizes, default=0) > 0
        and results.flush in ("dirty", "clean", "none")
        and all(0 < point.median < math.inf for point in results.points)
        and all(gap.kind in (WRONG, SLOW, FAILED) for gap in results.gaps)
    )

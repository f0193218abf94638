"""Other answers to an exercise, written as edits of its solution, with which tests prove the checker."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Attempt:
    exercise: str
    label: str
    says: str | None  # words that the feedback must hold; None for an answer that must pass
    edits: Mapping[str, str] = field(default_factory=dict)  # old text -> new text, in the exercise's cells
    cells: tuple[str, ...] = ()  # whole cells, run after the solution's

    def apply(self, sources: list[str]) -> list[str]:
        for old, new in self.edits.items():
            if (count := sum(source.count(old) for source in sources)) != 1:
                raise ValueError(
                    f"{old!r} must occur once in the cells of {self.exercise}, not {count} times"
                )
            sources = [source.replace(old, new) for source in sources]
        return [*sources, *self.cells]


def wrong(exercise: str, label: str, *changes: Mapping[str, str] | str, says: str) -> Attempt:
    """An answer that must fail. A change is a dict of edits or the source of a whole cell."""
    return _attempt(exercise, label, says, changes)


def valid(exercise: str, label: str, *changes: Mapping[str, str] | str) -> Attempt:
    """An answer that differs from the solution and must pass."""
    return _attempt(exercise, label, None, changes)


def _attempt(
    name: str, label: str, says: str | None, changes: tuple[Mapping[str, str] | str, ...]
) -> Attempt:
    edits = {old: new for change in changes if not isinstance(change, str) for old, new in change.items()}
    return Attempt(name, label, says, edits, tuple(change for change in changes if isinstance(change, str)))

"""A flow: rows of values, each made from the row above."""

from dataclasses import dataclass, field


@dataclass
class Row:
    label: str
    texts: dict[int, str]  # by column
    written: set[int]
    arrows: set[tuple[int, int]] = field(default_factory=set)  # (column in the row above, column here)
    divider: str = ""  # what stands between the row above and this one


@dataclass
class Flow:
    title: str
    where: str
    line: int | None
    axis: str
    columns: list[str]
    rows: list[Row]
    legend: tuple[str, str]  # for the strong cells and the faint ones
    focus: int | None = None  # the column of the last row whose ancestry stands out
    notes: list[str] = field(default_factory=list)


def origins(rows: list[Row]) -> dict[int, list[int]]:
    """For each column of the last row, the columns of the first that went into it, with repeats."""
    found = {column: [column] for column in rows[0].texts}
    for row in rows[1:]:
        fresh: dict[int, list[int]] = {column: [] for column in row.written}
        for source, target in row.arrows:
            fresh[target] = (fresh[target] + found.get(source, []))[:4096]
        found |= fresh
    return found

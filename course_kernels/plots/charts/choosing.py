"""The part of a grid that a chart is asked to show."""

from collections.abc import Callable, Sequence

from course_kernels.measure.store.rows import Case, Row


def chosen(
    rows: Sequence[Row], what: str, wanted: Sequence[object] | None, of: Callable[[Case], object]
) -> list[Row]:
    """The rows whose case has one of the wanted values; all if none is named."""
    if not wanted:
        return list(rows)
    wanted = [wanted] if isinstance(wanted, str | int) else wanted
    known = dict.fromkeys(value for row in rows if (value := of(row.case)) is not None)
    if unknown := [value for value in wanted if value not in known]:
        raise ValueError(
            f"These results have no {what} {unknown[0]!r}. They have: {', '.join(map(str, known))}"
        )
    return [row for row in rows if of(row.case) in wanted]

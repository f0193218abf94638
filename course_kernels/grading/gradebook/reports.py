"""The spreadsheet and each student's feedback."""

import csv
import io
import itertools
import re
import textwrap
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from course_kernels.grading.gradebook.invigilation import Marks
from course_kernels.grading.gradebook.submissions import Lessons, Student

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


@dataclass
class Result:
    student: Student
    marks: dict[str, Marks]  # by topic; a lesson that was not handed in is absent

    def points(self, lessons: Lessons) -> list[int]:
        return [
            int(topic in self.marks and self.marks[topic].passed(name))
            for topic, names in lessons.items()
            for name in names
        ]


def spreadsheet(results: list[Result], lessons: Lessons) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["student", *itertools.chain(*lessons.values()), "total"])
    for result in results:
        name, points = unicodedata.normalize("NFC", result.student.name), result.points(lessons)
        could_be_a_formula = name.lstrip().startswith(("=", "+", "-", "@"))
        writer.writerow(["'" * could_be_a_formula + name, *points, sum(points)])
    return text.getvalue().encode("utf-8-sig", errors="replace")  # without the mark, Excel garbles accents


def feedback(result: Result, lessons: Lessons) -> bytes:
    points = result.points(lessons)
    lines = [f"{result.student.name}: {sum(points)} of {len(points)} points", *result.student.notes]
    for topic, names in lessons.items():
        lines += ["", f"== {topic} =="]
        marks = result.marks.get(topic)
        if marks is None:
            lines.append("No readable notebook with these exercises was handed in.")
            continue
        others = [n.name for n in result.student.notebooks[topic] if n is not marks.notebook]
        best = f" (it did at least as well as {', '.join(others)})" if others else ""
        lines.append(f"From {marks.notebook.name}{best}.")
        for name in names:
            lines.append(f"{name}: {int(marks.passed(name))} of 1")
            if error := marks.outcomes.get(
                name, "It was not reached: too many cells before it had to be stopped."
            ):
                lines.append(textwrap.indent(error, "    "))
        for step, error in marks.outcomes.items():
            if error and step not in names and not all(map(marks.passed, names)):
                lines += [f"While running {step}:", textwrap.indent(error, "    ")]
    return _CONTROL.sub("", "\n".join([*lines, ""])).encode(errors="replace")


def write(contents: Mapping[Path, bytes]) -> list[Path]:
    """Write the files. Earlier ones that differ may hold corrections: they are renamed, and returned."""
    kept = []
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes() != content:
            names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
            kept.append(path.rename(next(name for name in names if not name.exists())))
        path.write_bytes(content)
    return kept

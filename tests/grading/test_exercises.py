"""Every lesson's exercises against its solutions, its stubs, and the answers in answers/TOPIC.py.

That the solutions pass is nbval's to show: `test_lesson_is_complete` makes sure that each has its check cell.
"""

import functools
import runpy
from pathlib import Path

import nbformat
import pytest

from course_kernels.course.best import best_known
from course_kernels.course.catalog import exercises_of, find, lessons, topics
from course_kernels.grading import CheckError
from course_kernels.grading.checker import scale
from course_kernels.grading.checker.tensor_exercise import TensorExercise
from course_kernels.grading.feedback.score import score
from course_kernels.grading.notebooks.cells import checked_name, run_cells, sources_by_exercise
from course_kernels.grading.notebooks.handouts import handout_of

SOLUTIONS = Path(__file__).parents[2] / "solutions"
STEMS = {lesson.topic: lesson.stem for lesson in lessons() if lesson.has_exercises}


@functools.cache
def notebook(topic):
    (path,) = SOLUTIONS.glob(f"{STEMS[topic]}.ipynb")
    return nbformat.read(path, as_version=4)


def attempts(topic):
    return runpy.run_path(str(Path(__file__).parent / "answers" / f"{topic}.py"))["ANSWERS"]


def each(items_of, label):
    params = []
    for topic in topics():
        try:
            params += [pytest.param(topic, item, id=f"{topic}-{label(item)}") for item in items_of(topic)]
        except Exception:  # test_lesson_is_complete shows the error, and the other lessons still run
            continue
    return params


EXERCISES = each(exercises_of, lambda exercise: exercise.name)
ATTEMPTS = each(attempts, lambda attempt: f"{attempt.exercise}-{attempt.label.replace(' ', '_')}")


@functools.cache
def solved_before(topic, name):
    sources = sources_by_exercise(notebook(topic))
    earlier = list(sources)[: list(sources).index(name)]
    return run_cells(sources[earlier[-1]], dict(solved_before(topic, earlier[-1]))) if earlier else {}


def answer(topic, name, sources=None):
    sources = sources or sources_by_exercise(notebook(topic))[name]
    return run_cells(sources, dict(solved_before(topic, name)))[name]


def feedback(name, given):
    with pytest.raises(CheckError) as caught:
        find(name).verify(given)
    print(caught.value)  # `pytest -rP` shows what a student would read
    return str(caught.value)


@pytest.mark.parametrize("topic", topics())
def test_lesson_is_complete(topic):
    names = [exercise.name for exercise in exercises_of(topic)]
    checks = [
        cell for cell in notebook(topic).cells if cell.cell_type == "code" and "ck.check(" in cell.source
    ]
    assert [checked_name(cell) for cell in checks] == names, 'each needs a cell `ck.check("name", name)`'
    assert all(find(exercise.name) is exercise for exercise in exercises_of(topic)), "a name is taken"
    assert {attempt.exercise for attempt in attempts(topic) if attempt.says} == set(names)


def test_every_solved_notebook_has_its_specs():
    assert sorted(path.stem for path in SOLUTIONS.glob("*.ipynb")) == sorted(STEMS.values())


@pytest.mark.parametrize(
    ("topic", "exercise"), [p for p in EXERCISES if isinstance(p.values[1], TensorExercise)]
)
def test_best_score_is_the_solutions(topic, exercise):
    now, stored = score(exercise, answer(topic, exercise.name)), best_known(exercise.name)
    assert stored and (stored.case, stored.counts) == (now.case, now.counts), "run `make generated`"


@pytest.mark.gpu
@pytest.mark.parametrize(("topic", "exercise"), EXERCISES)
def test_solution_passes_on_the_gpu(topic, exercise):
    speed = exercise.verify_on_gpu(answer(topic, exercise.name))
    assert speed is None or "GB/s" in str(speed)


@pytest.mark.parametrize(("topic", "exercise"), EXERCISES)
def test_stub_runs_and_fails(topic, exercise):
    stub = sources_by_exercise(handout_of(notebook(topic)))[exercise.name]
    assert feedback(exercise.name, answer(topic, exercise.name, stub))


@pytest.mark.parametrize(("topic", "attempt"), ATTEMPTS)
def test_other_answer(topic, attempt, monkeypatch):
    name = attempt.exercise
    given = answer(topic, name, attempt.apply(sources_by_exercise(notebook(topic))[name]))
    if attempt.says is None:
        monkeypatch.setattr(scale, "MOST_ELEMENTS", 10_000)  # only solutions pay for the large sizes
        assert find(name).verify(given)
    else:
        assert attempt.says in feedback(name, given)


def test_unread_elements_are_no_cause_where_a_search_skips_them():
    sources = sources_by_exercise(notebook("by_key"))["even_shares"]
    edited = [source.replace("atomicAdd(", "if (sum > 0) atomicAdd(") for source in sources]
    assert "never read" not in feedback("even_shares", answer("by_key", "even_shares", edited))

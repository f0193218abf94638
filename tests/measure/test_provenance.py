"""A recording names the code that it ran, and goes stale when that is edited."""

import functools
import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import course_kernels as ck
from course_kernels.cli import figures
from course_kernels.measure import contenders, provenance, recordings
from course_kernels.problems import PROBLEMS

ROOT = Path(__file__).parents[2]


def sources_of(path):
    """Hash -> name; None for a recording that has no hashes."""
    document = json.loads(path.read_text(encoding="utf-8"))
    parts = [part.get("sources") for part in document.get("sweeps", [document])]
    return None if None in parts else {digest: name for part in parts for digest, name in part.items()}


@functools.cache
def cell_digests(cells):
    return set(map(provenance.cell_digest, cells))


def edited(sources, cells):
    """The names of the sources that are no longer in the package or among these cells."""
    files = (provenance.PACKAGE / name for name in sources.values())
    today = {*map(provenance.file_digest, filter(Path.is_file, files)), *cell_digests(tuple(cells))}
    return [name for digest, name in sources.items() if digest not in today]


def code_cells(notebook):
    cells = json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


def maker_of(lesson, name):
    """The command that makes this recording, and the cells that it runs."""
    if lesson == recordings.BENCH:
        return f"bench {name}", []
    (taught,) = ROOT.glob(f"notebooks/*_{lesson}.ipynb")
    solved = ROOT / "solutions" / taught.name  # the appendix has none
    notebook = solved if solved.exists() and f'"{lesson}/{name}"' in "".join(code_cells(solved)) else taught
    return f"notebooks run {notebook.relative_to(ROOT)}", code_cells(notebook)


def untimed(name):
    """The contenders that a problem has, and its recorded benchmark has no time for."""
    rows = [results.row() for results in recordings.recorded(name)]
    return [label for label in contenders.names(PROBLEMS[name]) if any(label not in r.points for r in rows)]


def test_no_recording_is_stale():
    stale = {}
    for path in sorted(recordings.FOLDER.glob("*/recordings/*.json")):
        lesson, sources = path.parents[1].name, sources_of(path)
        command, cells = maker_of(lesson, path.stem)
        faults = (
            ["holds no hashes"] if sources is None else [f"ran an older {s}" for s in edited(sources, cells)]
        )
        if lesson == recordings.BENCH and path.stem in PROBLEMS:
            faults += [f"has no time for {label}" for label in untimed(path.stem)]
        if faults:
            stale.setdefault(command, []).append(f"    {lesson}/{path.stem} {', '.join(faults)}")
    lines = [f"COURSE_KERNELS_RECORD=1 course-kernels {how}\n" + "\n".join(why) for how, why in stale.items()]
    if stale:
        advice = (
            "Recorded code has changed. Run these on an H100 (`bench` on an H200 too), then `make generated`:"
        )
        pytest.fail("\n".join([advice, *lines]), pytrace=False)


def test_the_docs_show_the_recorded_figures():
    assert not list(figures.stale_pages(ROOT)), "run `course-kernels figures`"


def test_an_edited_figure_is_put_right_and_the_prose_kept(tmp_path):
    page = "Before\n<!-- figures: ladders -->\n| 1 µs |\n<!-- end of figures -->\nAfter\n"
    (tmp_path / "README.md").write_text(page, encoding="utf-8")
    (fresh,) = figures.stale_pages(tmp_path).values()
    assert fresh.startswith("Before\n") and fresh.endswith("-->\nAfter\n")
    assert "| 1 µs |" not in fresh and f"| {recordings.load('bench/sum')[0].row().cell('torch')} |" in fresh


@pytest.mark.parametrize(
    ("cell", "commented", "changed"),
    [
        (
            "%%cuda\n#define N 4\nint a;",
            "%%cuda\n// N\n#define N 4 // why\n\nint a; /* b\nc */",
            "%%cuda\n#define N 8\nint a;",
        ),
        (
            "def f():\n    g()\n    h()",
            'def f():\n    """Doc."""\n    g()  # why\n\n    h()\n',
            "def f():\n    g()\nh()",
        ),
        ('f(\n    """int a;"""\n)', 'f(  # C++\n    """int a;"""\n)', 'f(\n    """int b;"""\n)'),
    ],
)
def test_code_counts_and_comments_do_not(cell, commented, changed):
    assert (
        provenance.cell_digest(commented) == provenance.cell_digest(cell) != provenance.cell_digest(changed)
    )


def test_a_sweep_names_its_kernels_their_headers_and_their_launchers(recording_gpu):
    ck.sweep("sum", "atomic", [10], repeats=1)
    ck.sweep("sum", "course_kernels", [10], repeats=1)  # whatever is cached must still be seen
    sources = ck.sweep("sum", "course_kernels", [10], repeats=1).sources
    files = {f"kernels/{name}" for name in ("sum/single_launch.cu", "sum/single_launch.py", "blocks.cuh")}
    assert files | {"kernels/launching.py"} <= set(sources.values())
    assert not any("atomic" in name or "description" in name for name in sources.values())
    assert edited(sources, []) == []
    assert edited({"another hash": "kernels/blocks.cuh"}, []) == ["kernels/blocks.cuh"]


SET_UP = """
import os, pathlib, torch, triton, course_kernels as ck
from torch.utils import cpp_extension
from course_kernels.measure import gpu, recordings
from course_kernels.measure.store import machine
os.environ["COURSE_KERNELS_RECORD"], recordings.FOLDER = "1", pathlib.Path()
gpu.find, machine.this_machine = lambda: True, lambda: machine.Machine("Pretend GPU", 1, 1.0, {}, "")
triton.JITFunction.run = cpp_extension.load_inline = lambda *args, **options: None
"""
TAKING_PART = [
    "%%cuda numbers\n__device__ float nought() { return 0; }",
    '%%cuda\n#include "numbers"\n__global__ void fill(float* x) { *x = 1; x[0] += nought(); }',
    "def launcher(x):\n    fill[1, 1](x)",
    "@triton.jit\ndef helper(x):\n    return x",
    "@triton.jit\ndef tiles(x):\n    helper(x)",
    'LAUNCHER = "void launch() { go(); }"',
    """def trial():
    launcher(torch.zeros(1))
    tiles.run(None)
    cpp_extension.load_inline("name", cuda_sources=["// joined\\n" + LAUNCHER])""",
]
BYSTANDERS = ["%%cuda\n__global__ void other(float* x) { *x = 2; }", "ck.experiment('lesson/trial', trial)"]


def test_an_experiment_names_the_cells_that_took_part(tmp_path):
    cells = [nbformat.v4.new_code_cell(cell) for cell in (SET_UP, *TAKING_PART, *BYSTANDERS)]
    NotebookClient(nbformat.v4.new_notebook(cells=cells)).execute(cwd=str(tmp_path))
    sources = sources_of(tmp_path / "lesson/recordings/trial.json")
    assert set(sources) == set(map(provenance.cell_digest, TAKING_PART))
    assert edited(sources, [cell.replace("= 1;", "= 3;") for cell in TAKING_PART]) == ["cell with fill"]


def test_an_edit_to_an_included_cell_is_noticed(monkeypatch):
    history = TAKING_PART[:2]
    sources = {provenance.cell_digest(cell): "cell with a name" for cell in history}
    monkeypatch.setattr(provenance, "_history", lambda: history)
    assert not provenance.may_be_edited(sources)
    history += [history[0].replace("return 0", "return 1"), history[1]]
    assert provenance.may_be_edited(sources)

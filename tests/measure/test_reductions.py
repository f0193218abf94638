"""The benchmark's arithmetic, files and command. No test here looks at how long anything takes."""

from dataclasses import replace

import pytest
import torch
from fake_gpu import MACHINE

import course_kernels as ck
from course_kernels.cli.main import main
from course_kernels.kernels.reduce.built_in import BUILT_IN
from course_kernels.measure import gpu
from course_kernels.measure.grids import reduce as reductions
from course_kernels.measure.grids import reduce_cases
from course_kernels.measure.store import tables
from course_kernels.measure.store.results import Results
from course_kernels.measure.store.rows import COMPILED, FINISHED, FLOOR, TORCH, Case, Named, Point, Row

FIELD = (FINISHED, TORCH, FLOOR, COMPILED)


def row(op, dtype, columns, times, **more):
    case = Case(2**26, op=op, dtype=dtype, columns=columns, dim=1, **more)
    return Row(case, getattr(torch, dtype).itemsize, dict(zip(FIELD, map(Point, times), strict=False)))


ROWS = (
    row("argmax", "float16", 32, [90, 720, 45, 180]),
    row("sum", "float32", 4, [100, 50, 10], held_out=True),
)
MADE_UP = Results("reduce", FIELD, ROWS, "clean", machine=MACHINE)


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "find", lambda: None)


def test_the_summary_takes_geometric_means_and_leaves_short_rows_out_of_the_bandwidth():
    rows = {row[0]: row[1:] for row in MADE_UP.table().rows}
    assert rows["all"] == ["2", "2.00", "0.50", "50%", "50%", "2.00", "2.00", "2.00"]
    assert rows["held-out widths"] == ["1", "0.50", "0.50", "-", "-", "-", "-", "-"]


def test_named_shapes_get_a_table_and_a_panel_and_are_saved(tmp_path):
    case = Case(2**26, op="var", dtype="float32", named=Named("models", "pool", (2**24, 2, 1, 2), (1, 3)))
    pool = Row(case, 4, dict(zip(FIELD, map(Point, [100, 300, 72]), strict=False)))
    replace(MADE_UP, rows=(*ROWS, pool)).save(tmp_path / "a.json")
    (results,) = ck.load_results(tmp_path / "a.json")
    widths, families = tables.summaries([results])
    assert widths.rows == MADE_UP.table().rows
    assert families.rows[0] == ["models", "1", "3.00", "3.00", "72%", "72%"]
    assert [text.get_text() for text in ck.plot_reduce(results).figure.axes[-1].texts] == ["3.0"]


def test_each_named_case_is_checked_against_torch(fake_gpu, monkeypatch):
    shapes = {"both": ((3, 2, 4), (0, 2)), "whole": ((1, 8), (0, 1))}
    cases = reduce_cases._named("some", shapes, [("sum", "int8"), (reduce_cases.IN_ORDER, "float32")])
    monkeypatch.setattr(reductions, "reduce", lambda x, op, dim: torch.sum(x, dim))
    monkeypatch.setattr(reductions.read_only, "bind", lambda x: fake_gpu.taking(1))
    results = reductions._measure(cases)
    assert [FINISHED in row.points for row in results.rows] == [True, False] * 2


def test_a_look_up_names_one_case():
    assert MADE_UP.speedup(FINISHED, over=TORCH, op="argmax") == 8
    assert MADE_UP.bandwidth(FLOOR, dtype="float16") == 2**27 / 45 / 1e3
    with pytest.raises(ValueError, match="2 inputs match"):
        MADE_UP.microseconds(TORCH)


def test_without_a_gpu_the_recording_of_the_whole_grid_stands_in(no_gpu):
    results, grid = ck.sweep_reduce(), reductions.grid(list(BUILT_IN), reduce_cases.WIDTHS)
    assert results.recorded and "recorded on NVIDIA H100" in repr(results)
    assert [row.case for row in results.rows[: len(grid)]] == grid


@pytest.mark.parametrize(("against", "texts"), [("torch", {"8.0", "0.50"}), ("bandwidth", {"50"})])
def test_the_heat_map_prints_each_value(against, texts):
    assert {
        t.get_text() for axes in ck.plot_reduce(MADE_UP, against).figure.axes for t in axes.texts
    } == texts


def test_the_heat_map_draws_the_part_that_is_asked_for():
    results = ck.sweep_reduce(recorded=True)
    panels = ck.plot_reduce(results, ops=["sum", "var"], widths=[8, 33, 1024], dim=0).figure.axes
    assert [len(axes.texts) for axes in panels] == [6, 6]
    assert all("dim=0" in axes.get_title("left") for axes in panels)
    with pytest.raises(ValueError, match=r"no width 9\. They have: .*1024"):
        ck.plot_reduce(results, widths=[9])


def test_the_whole_heat_map_fits_a_notebook_at_its_own_size():
    assert ck.plot_reduce(ck.sweep_reduce(recorded=True)).figure.get_figwidth() <= 9.3


def test_bench_loads_draws_and_saves(tmp_path, capsys):
    saved, copy, plot = tmp_path / "a.json", tmp_path / "b.json", tmp_path / "map.png"
    MADE_UP.save(saved)
    assert main(["bench", "reduce", "--load", str(saved), "--output", str(copy), "--plot", str(plot)]) == 0
    assert "recorded on Pretend GPU" in capsys.readouterr().out
    assert ck.load_results(copy) == [replace(MADE_UP, recorded=True)]
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "message"), [("reduce", "holds measurements"), ("sum", "another benchmark")]
)
def test_bench_does_not_replace_measurements_with_others(tmp_path, no_gpu, capsys, name, message):
    MADE_UP.save(tmp_path / "mine.json")
    assert main(["bench", name, "--output", str(tmp_path / "mine.json")]) == 1
    assert message in capsys.readouterr().err
    assert ck.load_results(tmp_path / "mine.json") == [MADE_UP]


def test_a_wrong_result_is_not_timed(fake_gpu, monkeypatch):
    def off_in_sums(x, op, dim):
        return reductions.IN_TORCH[op](x, dim) * (1.01 if op == "sum" else 1)

    monkeypatch.setattr(reduce_cases, "ELEMENTS", 64)
    monkeypatch.setattr(reductions, "reduce", off_in_sums)
    monkeypatch.setattr(reductions.read_only, "bind", lambda x: fake_gpu.taking(1))
    results = ck.sweep_reduce(["sum", "argmax"], [8])
    assert all((FINISHED in row.points) == (row.case.op == "argmax") for row in results.rows)
    assert results.microseconds(FLOOR, op="sum", dtype="float16", dim=0) == 3
    assert "wrong result, first at sum of 8 × 8 float32, dim=1" in repr(results)


@pytest.mark.gpu
def test_a_live_sweep_holds_what_was_asked_for():
    results = ck.sweep_reduce(["max"], [100])
    assert not results.recorded and not results.faults()
    assert [row.case for row in results.rows] == reductions.grid(["max"], [100])

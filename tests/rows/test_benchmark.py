"""`bench rows`, on a pretend clock and with torch standing in for every contender."""

from contextlib import nullcontext

from fake_gpu import fake_gpu  # noqa: F401 (a fixture)

import course_kernels as ck
from course_kernels.measure.grids import rows
from course_kernels.measure.store.rows import COMPILED, COPY, FINISHED, FLOOR


def test_it_checks_times_and_draws_both_passes(fake_gpu, monkeypatch):  # noqa: F811
    stand_ins = rows.IN_TORCH | {"rms_norm": lambda x, weight: 1.1 * rows.IN_TORCH["rms_norm"](x, weight)}
    sizes = {"ELEMENTS": 64, "TUNED_WIDTHS": (8, 16), "HELD_OUT_WIDTHS": (), "FEW_WIDTHS": (8,)}
    for name, value in {**sizes, "SMALL_SHAPES": (), "OURS": stand_ins, "_REPEATS": 1}.items():
        monkeypatch.setattr(rows, name, value)
    monkeypatch.setattr(rows, "COMPILED_WIDTHS", sizes["TUNED_WIDTHS"])
    monkeypatch.setattr(rows, "compiled", lambda function: fake_gpu.taking(6, function))
    monkeypatch.setattr(rows, "filling_caches", nullcontext)
    monkeypatch.setattr(rows, "_has_liger", lambda: False)
    monkeypatch.setattr("course_kernels.measure.store.grids.is_small", lambda case: False)
    monkeypatch.setattr(rows, "is_small", lambda case: False)
    monkeypatch.setattr(rows.copying, "bind", lambda x, out: fake_gpu.taking(x.numel() / 32))
    monkeypatch.setattr(rows.read_only, "bind", lambda x: fake_gpu.taking(1))

    (results,) = rows.whole_grid()
    assert all((FINISHED in row.gaps) == ("rms_norm" in row.case.op) for row in results.rows)
    floors = {row.case.op: row.points.get(COPY) or row.points[FLOOR] for row in results.rows}
    assert [point.median - fake_gpu.LAUNCH for point in floors.values()] == [2, 2, 1, 3, 3, 2]
    panels = ck.plot_widths(results).figure.axes
    assert [axes.get_title("left") for axes in panels] == list(rows.PASSES)
    (line,) = [line for line in panels[0].lines if line.get_label() == COMPILED]
    assert line.get_xydata().tolist() == [[8, 50], [16, 50]]
    (only,) = ck.plot_widths(results, ["softmax backward"]).figure.axes
    assert only.get_title("left") == "softmax backward"

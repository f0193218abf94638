import pytest

import course_kernels as ck
from course_kernels.measure import gpu


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch):
    monkeypatch.setattr(gpu, "find", lambda: None)


def gain(cell):
    return float(cell.removesuffix("×").replace(",", ""))


def test_each_rung_is_set_against_the_last_and_the_first():
    names = ["atomic", "interleaved_tree", "sequential_tree"]
    table, results = ck.speedups("sum", up_to="sequential_tree"), ck.sweep("sum", names)
    assert [row[0] for row in table.rows] == names and "recorded on" in table.title
    expected = [results.speedup("sequential_tree", over) for over in ("interleaved_tree", "atomic")]
    assert [gain(cell) for cell in table.rows[-1][-2:]] == pytest.approx(expected, rel=0.01)


def test_the_table_ends_at_the_finished_kernel():
    assert ck.speedups("add").rows[-1][0] == ck.rung("add").name


def test_a_list_leaves_out_the_rungs_between():
    table = ck.speedups("sum", ["atomic", "warp_shuffle"])
    assert [row[0] for row in table.rows] == ["atomic", "warp_shuffle"]
    assert table.rows[1][-1] == table.rows[1][-2]


def test_a_row_with_no_time_is_passed_over():
    table = ck.speedups("sum", "atomic", also={"mine": lambda x: x.sum(), "again": "atomic"})
    assert [row[-2:] for row in table.rows[1:]] == [["-", "-"], ["1.00×", "1.00×"]]
    assert any("mine could not be timed" in note for note in table.notes)


def test_an_added_row_says_its_idea():
    def mine(x):
        """Torch does it all.

        And more.
        """
        return x.sum()

    atomic = ck.rung("sum", "atomic")
    also = {"mine": mine, "by name": "atomic", "as a rung": atomic, "unexplained": lambda x: x.sum()}
    ideas = [row[1] for row in ck.speedups("sum", "atomic", also=also).rows[1:]]
    assert ideas == ["Torch does it all.", atomic.idea, atomic.idea, "-"]

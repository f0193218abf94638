"""What a notebook has been through: the file must mean what the notebook means, on another GPU."""

import sys
from pathlib import Path

import pytest

import course_kernels as ck
from course_kernels.grading import CheckError

LAUNCH = "def launch(x):\n    global seen\n    seen = GRID\n    return x.double().sum()"
SMS = "ck.properties().sm_count"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([f"THREADS, GRID = 256, 8 * {SMS}"], "8 * sms"),
        ([f"def fill(k):\n    return k * {SMS}", "GRID = fill(2)"], "2 * sms"),
        ([f"gpu = ck.properties()\nGRID = {SMS}", "GRID += gpu.sm_count", "GRID += 1"], "2 * sms + 1"),
        ([f"K = 2\nGRID = K * {SMS}\nK = 5", "GRID = GRID + K"], "2 * sms + 5"),
        (
            [f"K = 2\ndef fill():\n    return K * {SMS}", "GRID = fill()", "K = 7", "def fill(): pass"],
            "2 * sms",
        ),
        (["GRID = 1", "GRID = oops", "GRID = (oops", f"GRID = {SMS}; print(GRID)"], "sms"),
        ([f"GRID = {SMS}\noops()"], "sms"),
        (["GRID = 1", "oops()\nGRID = 2", "GRID = oops", "GRID = 1 // 0  # oops"], "1"),
        ([f"%%capture\nGRID = {SMS}"], "sms"),
        (["GRID = 9", f"if {SMS} > 1000:\n    GRID = 2"], "9"),
        (
            ["for k in ck.ladder('sum'): pass", f"GRID = 0\nfor k in range(3):\n    GRID += k * {SMS}"],
            "3 * sms",
        ),
        ([f"GRID = []\nGRID.append({SMS})", "GRID += [0]\nGRID[1] = 5"], "[sms, 5]"),
        (["k = ck.vector_sum", f"GRID = [k * {SMS} for k in (1, 2)]"], "[sms, 2 * sms]"),
        (
            [
                f"class Shape:\n    k = 2\n    def of(self):\n        return self.k * {SMS}",
                "GRID = Shape().of()",
            ],
            "2 * sms",
        ),
        (["from math import *", f"GRID = ceil({SMS} / 2)"], "(sms + 1) // 2"),
        ([f"GRID = {SMS}", "import course_kernels as ck", "GRID = ck.cdiv(GRID, 1)"], "sms"),
    ],
)
def test_values_are_worked_out_on_the_runner(notebook, assert_solves, device, cells, expected):
    module = assert_solves(ck.export(notebook(*cells, LAUNCH)["launch"], "sum"), "sum")
    sms = ck.properties().sm_count if device.type == "cuda" else 3
    assert module.seen == eval(expected, {"sms": sms})


@pytest.mark.parametrize(
    "cell",
    [
        f"best = partial(launch, GRID=2 * {SMS})\nfile = ck.export(best, 'sum')",
        f"file = ck.export(partial(launch, GRID=2 * {SMS}), 'sum')",
        f"def make(n):\n    return lambda x: launch(x, n)\n"
        f"best = make(2 * {SMS})\nfile = ck.export(best, 'sum')",
        f"settings = {{k * {SMS}: partial(launch, GRID=k * {SMS}) for k in (1, 2)}}\n"
        "best = settings[max(settings, key=lambda grid: grid + len(ck.ladder('sum')))]\n"
        "file = ck.export(best, 'sum')",
    ],
)
def test_a_launchers_settings_are_worked_out_on_the_runner(notebook, assert_solves, cell):
    module = assert_solves(notebook(LAUNCH.replace("(x)", "(x, GRID)"), cell)["file"], "sum")
    assert module.seen == 2 * module.ck.properties().sm_count


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["GRID = 1", "GRID = 2; oops()"], r"(?s)GRID does not hold.*cell \[3\], line 1: GRID = 1"),
        (["GRID = oops"], "GRID is not defined"),
        (["left = [0]", "other = left\nother[0] = 1", "GRID = 1 // left[0]"], "raises ZeroDivisionError"),
        (["GRID = [1]", "other = GRID\nother[0] = 2"], "GRID does not hold"),
        (["GRID = 1", "def tune():\n    global GRID\n    GRID = 2", "tune()"], "GRID does not hold"),
        (["def GRID(): return 1", "exec('def GRID(): return 2')"], "GRID does not hold"),
        (["GRID = torch.zeros(1)", "def fill():\n    GRID.add_(1)", "fill()"], "GRID does not hold"),
        (["%%time\nGRID = 4"], "No top-level statement sets GRID"),
        (["import random\nGRID = random.random()"], "different each time"),
        (["GRID = len(ck.ladder('sum'))"], r"(?s)ladder is part of course_kernels.*Write out.*GRID = len"),
        (["%%cuda\n__global__ void GRID() {}", "%%cuda\n__global__ void GRID() { oops; }"], "run this again"),
    ],
)
def test_what_the_statements_do_not_explain_is_refused(notebook, cells, reason):
    with pytest.raises(ck.ExportError, match=reason):
        ck.export(notebook(*cells, LAUNCH)["launch"], "sum")


@pytest.mark.parametrize("store_history", [True, False], ids=["jupyter", "nbval"])
def test_cells_count_from_before_the_course_was_imported(shell, store_history):
    cells = ["BEFORE = 1", "get_ipython().run_line_magic('load_ext', 'course_kernels')\nWITH = 2"]
    for cell in [*cells, "GRID = BEFORE + WITH", LAUNCH]:
        shell.run_cell(cell, store_history=store_history).raise_error()
    assert "BEFORE = 1\nWITH = 2\nGRID = BEFORE + WITH" in ck.export(shell.user_ns["launch"], "sum").text


def test_torchs_defaults_travel(notebook):
    setting = "torch.set_default_dtype(torch.float32)"
    names = notebook(setting, "def launch(x):\n    return torch.zeros(1, device=x.device) + x.sum()")
    assert setting in ck.export(names["launch"], "sum").text


def test_only_the_last_edit_of_a_cell_travels(notebook):
    kernel = "%%cuda\n__global__ void fill(float* out) { *out = VALUE; }"
    launcher = "def launch(x, out):\n    fill[1, VALUE](out)"
    names = notebook(
        *(cell.replace("VALUE", value) for value in ("111", "222") for cell in (kernel, launcher))
    )
    text = ck.export(names["launch"], "sum").text
    assert text.count("222") == 2 and "111" not in text


def test_a_helper_file_edited_since_its_import_is_refused(notebook, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    Path("my_grid.py").write_text("def GRID():\n    return 1\n")
    names = notebook("from my_grid import GRID", LAUNCH)
    Path("my_grid.py").write_text("def GRID():\n    return 200\n")
    with pytest.raises(ck.ExportError, match=r"my_grid\.py, line 1"):
        ck.export(names["launch"], "sum")
    del sys.modules["my_grid"]


ADD_KERNEL = (
    "%%cuda\n#include <cuda_fp16.h>\nstruct alignas(16) Eight { __half v[8]; };\n"
    "__global__ void add(const __half* a, const __half* b, __half* out, int n) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i < n / 8) {\n"
    "        Eight p = ((const Eight*)a)[i], q = ((const Eight*)b)[i];\n"
    "        for (int k = 0; k < 8; k++) p.v[k] += q.v[k];\n"
    "        ((Eight*)out)[i] = p;\n"
    "    }\n"
    "    if (i < n % 8) out[n - 1 - i] = a[n - 1 - i] + b[n - 1 - i];\n}"
)
ADD_ENTRY = "def add_entry(a, b, out):\n    add[ck.cdiv(len(a), 8 * BLOCK), BLOCK](a, b, out, len(a))"
CHECK = "ck.check('add_entry', add_entry)"


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        (["%%time\nBLOCK = 256", ADD_ENTRY], "No top-level statement sets BLOCK"),
        (["stream = 256", ADD_ENTRY.replace("BLOCK", "stream")], "These lines cannot be submitted"),
    ],
)
def test_an_entry_keeps_its_points_when_only_its_wording_cannot_travel(notebook, capsys, cells, reason):
    notebook(ADD_KERNEL, *cells, CHECK)
    assert f"Before it can be exported: {reason}" in capsys.readouterr().out


def test_an_entry_with_cpu_scratch_from_another_cell_fails(notebook):
    kernel = ADD_KERNEL.replace("int n)", "int n, int* scratch)")
    entry = ADD_ENTRY.replace("out, len(a)", "out, len(a), scratch")
    with pytest.raises(CheckError, match=r"(?s)`scratch` is on the CPU.*line 2:\n +scratch = "):
        notebook(kernel, "BLOCK = 256\nscratch = torch.zeros(1).int()", entry, CHECK)


def test_included_cells_travel_as_the_kernel_had_them(notebook, assert_solves):
    numbers = """%%cuda numbers
template <typename T> __device__ T kept(T x) { return fminf(x, FLT_MAX); }
__device__ float unused(float x) { return x; }"""
    steps = """%%cuda steps
#include "numbers"
template <typename T> __device__ void add(double* total, T x) { atomicAdd(total, (double)kept(x)); }"""
    kernel = """%%cuda
#include "cstdint"
#include "steps"
template <typename T> __global__ void add_all(const T* x, double* total, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) add(total, x[i]);
}"""
    launcher = """def launch(x):
    total = x.new_zeros((), dtype=torch.float64)
    add_all[ck.cdiv(len(x), 256), 256](x, total, len(x))
    return total"""
    names = notebook(numbers, steps, kernel, launcher, numbers.replace("FLT_MAX", "0"), "steps = 3")
    path = ck.export(names["launch"], "sum")
    assert_solves(path, "sum")
    text = Path(path).read_text(encoding="utf-8")
    assert text.count("T kept(") == 1 and "unused" not in text

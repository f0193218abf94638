"""A %%cuda cell includes an earlier one by its name."""

import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell

import course_kernels as ck
from course_kernels.runtime.cuda import magic, nvrtc_call

STEPS = "%%cuda steps\n__device__ int step(int x) { return x + 1; }"
KERNEL = '%%cuda\n#include "steps"\n__global__ void k(int* x) {\n    *x = step(*x);\n}'
SLOW_KERNEL = KERNEL.replace("__global__", "#include <cooperative_groups.h>\n__global__")


@pytest.fixture
def run():
    shell = InteractiveShell.instance()
    ck.load_ipython_extension(shell)

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell).raise_error()
        return shell.user_ns

    yield run
    InteractiveShell.clear_instance()


def result_of(kernel, device="cpu"):
    x = torch.zeros(1, dtype=torch.int32, device=device)
    kernel[1, 1](x)
    return x.item()


def test_a_cell_that_is_included_twice_counts_once(run, device):
    twice = '%%cuda twice\n#include "steps"\n__device__ int two_steps(int x) { return step(step(x)); }'
    kernel = KERNEL.replace('"steps"', '"twice"').replace("step(*x)", "two_steps(step(*x))")
    assert result_of(run(STEPS, twice, kernel)["k"], device) == 3
    assert result_of(run(kernel.replace("#include", '#include "steps"\n#include'))["k"], device) == 3


@pytest.mark.parametrize("kernel", [KERNEL, SLOW_KERNEL], ids=["plain", "precompiled"])
def test_an_edit_arrives_when_the_including_cell_is_run_again(run, device, capsys, kernel):
    run(STEPS, kernel, STEPS)
    assert not capsys.readouterr().err
    assert result_of(run(STEPS.replace("+ 1", "+ 2"))["k"], device) == 1
    assert "These still include the old steps: k." in capsys.readouterr().err
    assert result_of(run(kernel)["k"], device) == 2


def test_errors_have_the_lines_of_their_own_cell(run):
    with pytest.raises(ck.CompileError, match=r'^line 4: identifier "oops"'):
        run(STEPS, KERNEL.replace("step(*x)", "oops"))
    template = "%%cuda steps\ntemplate <typename T>\n__device__ T step(T x) { return x.y; }"
    with pytest.raises(ck.CompileError, match=r"^steps, line 3: ") as raised:
        run(template, KERNEL)
    assert raised.value.line == 4


def test_the_simulator_names_the_line_that_calls(run):
    steps = "%%cuda steps\n\n\n\n\n__device__ int step(int& x) { return (&x)[1]; }"
    launch = run(steps, KERNEL)["k"][1, 1]
    (finding,) = ck.trace(launch, torch.zeros(1, dtype=torch.int32)).findings
    assert (finding.kind, finding.line) == ("out-of-bounds", 4)


@pytest.mark.parametrize(
    "before", [[], [STEPS, "steps = 3"], [STEPS.replace("steps", "other"), "steps = other"]]
)
def test_a_cell_that_has_not_run_is_asked_for(run, before):
    with pytest.raises(ck.CompileError, match="first run the cell `%%cuda steps`"):
        run(*before, KERNEL)


@pytest.mark.parametrize("extra", ["__global__ void extra() {}", "__device__ int extra;"])
def test_kernels_and_variables_are_not_shared(run, extra):
    with pytest.raises(ck.CompileError, match="line 2: steps cannot be included, because it defines extra"):
        run(f"{STEPS}\n{extra}", KERNEL)


@pytest.mark.skipif(torch.cuda.is_available(), reason="the cell would also build for the GPU, here")
def test_the_second_process_gets_the_included_cells(run, monkeypatch):
    names = run(STEPS.replace("+ 1", "+ 7"))
    monkeypatch.setattr("course_kernels.runtime.device.device_index", lambda of=None: 0)
    monkeypatch.setattr(nvrtc_call, "call", lambda request: pytest.fail("built in this process"))
    module, _ = magic.compile_cell("", SLOW_KERNEL.removeprefix("%%cuda\n"), names)
    assert result_of(module.k) == 7

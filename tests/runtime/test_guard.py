"""The guard's decisions, with CPU tensors standing in for a GPU's."""

import ctypes
import gc
import weakref
from types import SimpleNamespace

import pytest
import torch
import triton
import triton.language as tl
from fake_gpu import fake_gpu  # noqa: F401

import course_kernels as ck
from course_kernels.runtime import Launch, Module
from course_kernels.runtime.cuda.magic import compile_cell
from course_kernels.runtime.guard import sentry
from course_kernels.runtime.guard.switch import state
from course_kernels.runtime.triton import backend, guarded

SOURCE = """
__global__ void fill(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 1; }
__global__ void racy(float* x) { *x += threadIdx.x; }
__global__ void talk() { printf("hello"); }
template <typename T> __global__ void typed(T* x) { x[threadIdx.x] = 1; }
"""


@pytest.fixture
def gpu(monkeypatch):
    """Counts the launches that reach it, and the rehearsals."""
    gpu = SimpleNamespace(launches=0, rehearsals=0, module=ck.compile(SOURCE))
    rehearse = Launch.rehearse

    def counted_rehearsal(launch, index, values):
        gpu.rehearsals += 1
        return rehearse(launch, -1, values)

    monkeypatch.setattr("course_kernels.runtime.cuda.launch._device_of", lambda values: 0)
    monkeypatch.setattr(Launch, "on_gpu", lambda *_: None)
    monkeypatch.setattr(Launch, "unchecked", lambda *_: setattr(gpu, "launches", gpu.launches + 1))
    monkeypatch.setattr(Launch, "rehearse", counted_rehearsal)
    with ck.guard(True):
        yield gpu


def test_a_faulty_launch_is_refused_every_time(gpu):
    for _ in range(sentry.MAX_SCALAR_SETS + 1):
        with pytest.raises(ck.KernelError, match=r"line 2, out-of-bounds.*x\[8\]") as caught:
            gpu.module.fill[1, 32](torch.zeros(8), 9)
    assert caught.value.findings[0].line == 2
    with pytest.raises(ck.KernelError):
        gpu.module.typed[1, 32](torch.zeros(8))
    assert gpu.launches == 0


def test_a_launch_is_new_by_shape_size_alignment_and_scalars(gpu):
    fill, x = gpu.module.fill, torch.zeros(40)
    for _ in range(2):
        fill[1, 32](x[:32], 8)
        fill[1, 32](torch.zeros(32), 8)
        fill[1, 64](x[:32], 8)
        fill[1, 32](x[:33], 8)
        fill[1, 32](x[1:33], 8)
        fill[1, 32](x[:32], 9)
    assert (gpu.rehearsals, gpu.launches) == (5, 12)


def test_a_loop_pays_only_a_few_times_and_the_next_cell_is_guarded_again(gpu):
    fill, x = gpu.module.fill, torch.zeros(100)
    for n in range(100):
        fill[1, 128](x, n)
    assert gpu.rehearsals == sentry.MAX_SCALAR_SETS
    for n in range(1, 100):
        fill[1, 128](x[:n], n)
    assert gpu.rehearsals == sentry.MAX_SCALAR_SETS + sentry.MAX_LAYOUTS - 1
    state.cell += 1
    with pytest.raises(ck.KernelError):
        fill[1, 128](x, 101)


def test_a_smaller_tensor_in_the_place_of_a_freed_one_is_new_and_none_is_kept_alive(gpu):
    x = torch.zeros(32)
    gpu.module.fill[1, 32](x, 32)
    launched = weakref.ref(x)
    del x
    gc.collect()
    assert launched() is None
    with pytest.raises(ck.KernelError):
        gpu.module.fill[1, 32](torch.zeros(8), 32)


def test_a_race_is_told_once_in_each_cell_and_goes_ahead(gpu, capsys):
    for _ in range(2):
        state.cell += 1
        gpu.module.racy[1, 32](torch.zeros(1))
        gpu.module.racy[1, 32](torch.zeros(1))
        assert capsys.readouterr().out.count("racy, line 3, race: ") == 1
    assert (gpu.rehearsals, gpu.launches) == (1, 4)


def test_what_is_not_rehearsed(gpu, monkeypatch):
    x = torch.zeros(8)
    with ck.guard(False):
        gpu.module.fill[1, 32](x, 9)
    Module(SOURCE).fill[1, 32](x, 9)  # as the package builds its own
    with monkeypatch.context() as patch:
        patch.setattr(sentry, "is_capturing", lambda: True)
        gpu.module.fill[1, 32](x, 9)
    assert (gpu.rehearsals, gpu.launches) == (0, 3)
    with pytest.raises(ck.KernelError):
        gpu.module.fill[1, 32](x, 9)


def test_a_failure_of_the_simulator_refuses_nothing(gpu, monkeypatch):
    monkeypatch.setattr(Launch, "rehearse", lambda *_: 1 / 0)
    gpu.module.fill[1, 32](torch.zeros(8), 8)
    assert gpu.launches == 1


@pytest.mark.usefixtures("fake_gpu")
def test_only_the_warm_up_of_a_measurement_is_guarded(gpu):
    def launch():
        gpu.module.fill[1, 32](torch.zeros(32 + gpu.launches), 8)

    ck.time_gpu(launch, warmup=2, repeats=5)
    ck.host_time(launch, calls=3, batches=2)
    assert (gpu.rehearsals, gpu.launches) == (2 + 1, 7 + 7)


def test_only_a_kernel_that_prints_is_waited_for(gpu, monkeypatch):
    waits = []
    monkeypatch.setattr("course_kernels.runtime.cuda.launch.wait_for_text", waits.append)
    for _ in range(2):
        gpu.module.fill[1, 32](torch.zeros(8), 8)
        gpu.module.talk[1, 1]()
    assert len(waits) == 2


def test_text_that_comes_during_the_launch_is_shown(gpu, monkeypatch, capsys):
    monkeypatch.setattr("course_kernels.runtime.cuda.launch.wait_for_text", lambda device: None)
    monkeypatch.setattr(Launch, "unchecked", lambda *_: ctypes.CDLL(None).printf(b"from C"))
    gpu.module.talk[1, 1]()
    assert capsys.readouterr().out == "from C"


@triton.jit
def fill_tiles(x, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, 1.0, offsets < n)


@triton.jit
def fill_through_table(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 1.0)


@triton.jit
def copy_previous(x, out):
    tl.store(out, tl.load(x - 1))


def reaches_gpu(kernel, grid, *args, **kwargs):
    launches = []
    guarded.launch(
        backend.require_interpreter, kernel, grid, lambda *_, **__: launches.append(1), args, kwargs
    )
    return launches == [1]


def test_a_triton_launch_is_guarded_at_any_size():
    n = 2**28 + 1
    x = torch.empty(n)
    assert reaches_gpu(fill_tiles, [ck.cdiv(n, 1024)], x, n, BLOCK=1024)
    with pytest.raises(ck.KernelError, match=rf"x\[{n}\]"):
        reaches_gpu(fill_tiles, lambda meta: (ck.cdiv(n, meta["BLOCK"]),), x, n + 1, BLOCK=1024)


def test_a_tensor_in_the_place_of_a_scalar_is_new_and_is_not_kept_alive():
    watcher, x, y = sentry.Sentry(), torch.zeros(8), torch.zeros(8)
    clean = SimpleNamespace(findings=[], notes=[])
    watcher.admit(watcher.key_if_new((1,), (x, 1.0)), lambda: clean, str)
    watcher.admit(watcher.key_if_new((1,), (x, y)), lambda: clean, str)
    assert watcher.key_if_new((1,), (x, 1.0)) is None
    assert watcher.key_if_new((1,), (x, y)) is None
    assert watcher.key_if_new((1,), (x, y[:4])) is not None
    launched = weakref.ref(y)
    del y
    assert launched() is None


def test_triton_may_follow_stored_pointers_and_read_around_a_view():
    x = torch.zeros(8)
    assert reaches_gpu(fill_through_table, (1,), torch.tensor([x.data_ptr()]))
    assert reaches_gpu(copy_previous, (1,), x[1:], torch.zeros(1))
    assert not x.any()


def test_a_fault_in_an_included_cell_is_refused_at_the_line_that_calls(gpu):
    _, names = compile_cell("steps", "__device__ void put(float* x) { x[threadIdx.x] = 1; }")
    module, _ = compile_cell("", '#include "steps"\n__global__ void k(float* x) {\n    put(x);\n}', names)
    with pytest.raises(ck.KernelError, match="line 4"):
        module.k[1, 8](torch.zeros(4))
    assert gpu.launches == 0

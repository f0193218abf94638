import pytest
import torch

import course_kernels as ck
from course_kernels.measure.gpu import MeasureError
from course_kernels.measure.timing import Timing


def test_statistics():
    timing = Timing((1.0, 2.0, 3.0, 4.0, 100.0))
    assert (timing.median, timing.mean, timing.spread) == (3, 22, 2)


@pytest.mark.parametrize(("flush", "lead_in"), [(True, "fill"), ("clean", "read"), (False, "pause")])
def test_only_the_call_lies_between_the_events(fake_gpu, monkeypatch, flush, lead_in):
    log = fake_gpu.log
    monkeypatch.setattr(torch.Tensor, "fill_", lambda *_: log.append("fill"))
    monkeypatch.setattr(torch.Tensor, "sum", lambda *_: log.append("read"))

    def prepare():
        log.append("prepare")
        return ("fresh",)

    ck.time_gpu(
        lambda x: log.append(x) or "result",
        flush=flush,
        repeats=2,
        warmup=1,
        prepare=prepare,
        verify=log.append,
    )
    assert log == ["prepare", "synchronize", lead_in, "event", "fresh", "event", "synchronize", "result"] * 3


def test_a_head_start_comes_before_the_flush(fake_gpu, monkeypatch):
    log = fake_gpu.log
    monkeypatch.setattr(torch.Tensor, "fill_", lambda *_: log.append("fill"))
    ck.time_together({"": lambda: log.append("call")}, repeats=1, warmup=0, head_start=True)
    assert log == ["synchronize", "pause", "fill", "event", "call", "event", "synchronize"]


def test_a_run_that_waited_for_the_host_is_taken_again_once(fake_gpu):
    fake_gpu.is_host_late = True
    times = iter([90, 5])
    timings = ck.time_together(
        {"": lambda: fake_gpu.taking(next(times))()}, repeats=1, warmup=0, head_start=True
    )
    assert timings[""].samples == pytest.approx([5 + fake_gpu.LAUNCH])


def test_warm_up_is_not_counted(fake_gpu):
    times = iter([900, 8, 8, 8])
    timing = ck.time_gpu(lambda: fake_gpu.taking(next(times))(), repeats=3, warmup=1)
    assert timing.samples == pytest.approx((10, 10, 10))


def test_the_budget_cuts_only_slow_contenders_short(fake_gpu):
    fns = {"fast": fake_gpu.taking(1), "slow": fake_gpu.taking(2000), "glacial": fake_gpu.taking(1e6)}
    timings = ck.time_together(fns, repeats=50, budget=0.01)
    assert {label: len(t.samples) for label, t in timings.items()} == {"fast": 50, "slow": 5, "glacial": 3}


def test_drift_hits_all_contenders_alike(fake_gpu):
    def slowing_down():
        fake_gpu.now += 100 + fake_gpu.now / 200

    timings = ck.time_together({"a": slowing_down, "b": slowing_down})
    assert max(timings["a"].samples) > 2 * min(timings["a"].samples)
    assert timings["a"].median == pytest.approx(timings["b"].median, rel=0.01)


def test_host_time_is_per_call(fake_gpu, monkeypatch):
    monkeypatch.setattr("course_kernels.measure.timing.time.perf_counter", lambda: fake_gpu.now / 1e6)
    assert ck.host_time(fake_gpu.taking(7)) == pytest.approx(7)


@pytest.mark.parametrize("timer", [ck.time_gpu, ck.host_time])
def test_no_gpu_means_no_times(fake_gpu, timer):
    fake_gpu.present = False
    with pytest.raises(MeasureError, match="needs a GPU"):
        timer(lambda: None)


def test_a_simulated_launch_is_never_timed(fake_gpu, monkeypatch):
    monkeypatch.setattr("course_kernels.measure.gpu.find", lambda: torch.device("cuda"))
    with pytest.raises(MeasureError, match="CPU tensors"):
        ck.time_gpu(lambda: ck.vector_sum(torch.ones(4)), flush=False)


def test_bad_arguments(fake_gpu):
    with pytest.raises(TypeError, match="lambda"):
        ck.time_gpu(torch.ones(3).sum())
    with pytest.raises(ValueError, match="flush"):
        ck.time_gpu(lambda: None, flush="yes")
    with pytest.raises(ValueError, match="repeats"):
        ck.time_gpu(lambda: None, repeats=0)


@pytest.mark.gpu
@pytest.mark.parametrize("flush", [True, "clean", False])
def test_real_events(flush):
    x = torch.ones(1 << 20, device="cuda")
    timing = ck.time_gpu(x.sum, flush=flush, repeats=5, budget=60)
    assert len(timing.samples) == 5
    assert min(timing.samples) > 0

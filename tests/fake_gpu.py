"""Runs the measuring code on CPU tensors, with a clock that the test moves in place of CUDA's events."""

import pytest
import torch

from course_kernels.measure import cub, gpu, recordings, timing
from course_kernels.measure.store import machine

MACHINE = machine.Machine("Pretend GPU", 40_000, 1e12, {"torch": "2.0"}, "2000-01-01")


class FakeGpu:
    LAUNCH = 2.0  # µs that every reading includes

    def __init__(self):
        self.present, self.now, self.log = True, 0.0, []
        self.is_host_late = False

    def taking(self, microseconds, fn=lambda *inputs: None):
        """`fn`, made to take this long. A function of the element count gives a time that grows."""

        def timed(*inputs):
            self.now += microseconds(inputs[0].numel()) if callable(microseconds) else microseconds
            return fn(*inputs)

        return timed


@pytest.fixture
def fake_gpu(monkeypatch, tmp_path):
    fake = FakeGpu()

    class Event:
        def __init__(self, enable_timing):
            assert enable_timing

        def record(self):
            fake.log.append("event")
            self.at = fake.now

        def query(self):
            return fake.is_host_late

        def elapsed_time(self, end):
            return (end.at - self.at + fake.LAUNCH) / 1e3

    monkeypatch.setattr(torch.cuda, "Event", Event)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: fake.log.append("synchronize"))
    monkeypatch.setattr("course_kernels.measure.timing.pause", lambda cycles: fake.log.append("pause"))
    monkeypatch.setattr(gpu, "find", lambda: torch.device("cpu") if fake.present else None)
    monkeypatch.setattr(gpu, "free_memory", lambda: (1 << 30) + 2_500_000)
    monkeypatch.setattr(timing, "FLUSH_BYTES", 64)
    monkeypatch.setattr(cub, "find_tool", lambda name: None)
    cub._library.cache_clear()
    monkeypatch.setattr(recordings, "FOLDER", tmp_path / "recorded")
    monkeypatch.setattr(machine, "this_machine", lambda: MACHINE)
    monkeypatch.delenv("COURSE_KERNELS_RECORD", raising=False)
    return fake

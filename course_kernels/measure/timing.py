"""The one timing routine: CUDA events around each run, with the L2 cache flushed before it."""

import random
import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, cast, get_args

import numpy as np
import torch

from course_kernels.measure import gpu
from course_kernels.measure.store.rows import Cache
from course_kernels.runtime import recording
from course_kernels.runtime.cuda.pause import pause
from course_kernels.runtime.guard.switch import guard

Flush = bool | Cache

FLUSH_BYTES = 256 << 20
FEWEST_RUNS = 3
_PAUSE_CYCLES = 150_000  # about as long as the fill takes on an H100
_HEAD_START_CYCLES = 3 * _PAUSE_CYCLES  # the slowest launchers here take a slow host about twice that fill
_LONG_HEAD_START_CYCLES = 10 * _HEAD_START_CYCLES  # for autograd on a busy host


@dataclass(frozen=True, repr=False)
class Timing:
    """The times of repeated runs, in microseconds."""

    samples: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    @property
    def mean(self) -> float:
        return statistics.fmean(self.samples)

    @property
    def spread(self) -> float:
        """The width of the range that holds the middle half of the runs."""
        low, high = np.percentile(self.samples, [25, 75])
        return float(high - low)

    def __repr__(self) -> str:
        return f"{self.median:.1f} µs (median of {len(self.samples)} runs, spread {self.spread:.1f} µs)"


def flush_name(flush: Flush) -> Cache:
    if flush in (True, False):
        return "dirty" if flush else "none"
    if flush not in get_args(Cache):
        raise ValueError(f'flush must be True (or "dirty"), "clean" or False, not {flush!r}')
    return cast(Cache, flush)


def time_gpu(
    fn: Callable[..., object],
    *,
    flush: Flush = True,
    repeats: int = 100,
    budget: float = 0.25,
    warmup: int = 3,
    prepare: Callable[[], tuple[Any, ...]] | None = None,
    verify: Callable[[Any], object] | None = None,
) -> Timing:
    """Time `fn()` on the GPU as the leaderboard does.

    flush: True writes 256 MiB before each run, "clean" reads as much, False leaves the cache warm.
    repeats, budget: stop after `repeats` runs, or once at least three runs add up to `budget` seconds.
    prepare: called before every run, outside the timing; it returns the tuple of arguments for `fn`.
    verify: called with every run's result, outside the timing; it raises to reject the result.
    """
    timings = time_together(
        {"": fn}, flush=flush, repeats=repeats, budget=budget, warmup=warmup, prepare=prepare, verify=verify
    )
    return timings[""]


def time_together(
    fns: Mapping[str, Callable[..., object]],
    *,
    flush: Flush = True,
    repeats: int = 100,
    budget: float = 0.25,
    warmup: int = 3,
    prepare: Callable[[], tuple[Any, ...]] | None = None,
    verify: Callable[[Any], object] | None = None,
    head_start: bool = False,
) -> dict[str, Timing]:
    """`time_gpu` for several callables that take turns, so that a drifting clock rate hits all alike.

    With `head_start` the GPU idles before the flush, so that even a slow host has queued its launches in
    time. A run for which the host was still too late is taken again, once, with a longer one.
    """
    if repeats < 1:
        raise ValueError(f"repeats must be at least 1, not {repeats}")
    for fn in fns.values():
        _require_callable(fn)
    device = gpu.require()
    lead_in = _lead_in(flush_name(flush), device)
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def run(fn: Callable[..., object], idle_cycles: int = 0) -> float:
        arguments = prepare() if prepare else ()
        with recording() as simulated:
            torch.cuda.synchronize()
            if idle_cycles:
                pause(idle_cycles)
            lead_in()
            start.record()
            result = fn(*arguments)
            end.record()
            is_host_late = idle_cycles == _HEAD_START_CYCLES and start.query()
            torch.cuda.synchronize()
        if simulated and device.type == "cuda":
            raise gpu.MeasureError(
                "The kernel got CPU tensors and ran in the simulator: move them to the GPU."
            )
        if verify:
            verify(result)
        return run(fn, _LONG_HEAD_START_CYCLES) if is_host_late else start.elapsed_time(end) * 1e3

    for fn in fns.values():
        for _ in range(warmup):
            run(fn)

    samples: dict[str, list[float]] = {label: [] for label in fns}
    running = list(fns)
    order = random.Random(0)
    for done in range(1, repeats + 1):
        order.shuffle(running)  # nobody always follows the same neighbour
        for label in running:
            with guard(False):  # it has seen the warm-up
                samples[label].append(run(fns[label], _HEAD_START_CYCLES if head_start else 0))
        if done >= FEWEST_RUNS:
            running = [label for label in running if sum(samples[label]) < budget * 1e6]
    return {label: Timing(tuple(times)) for label, times in samples.items()}


def host_time(fn: Callable[[], object], *, calls: int = 100, batches: int = 9) -> float:
    """Microseconds that Python spends in one `fn()`, not waiting for the GPU: the median over batches."""
    _require_callable(fn)
    gpu.require()
    fn()
    per_call = []
    for _ in range(batches):
        torch.cuda.synchronize()  # a full launch queue would make the host wait
        with guard(False):
            began = time.perf_counter()
            for _ in range(calls):
                fn()
            per_call.append((time.perf_counter() - began) / calls * 1e6)
    torch.cuda.synchronize()
    return statistics.median(per_call)


def _require_callable(fn: object) -> None:
    if not callable(fn):
        raise TypeError(f"pass something to call, such as `lambda: my_sum(x)`, not a {type(fn).__name__}")


def _lead_in(flush: str, device: torch.device) -> Callable[[], object]:
    """GPU work to queue before the start event. While it runs, the host gets ahead with the timed launch."""
    if flush == "none":
        # Touches no memory. Without it only warm readings would include the host's time to launch.
        return partial(pause, _PAUSE_CYCLES)
    filler = torch.empty(FLUSH_BYTES // 8, dtype=torch.int64, device=device)
    return partial(filler.fill_, 42) if flush == "dirty" else filler.sum

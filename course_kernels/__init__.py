"""GPU reductions in CUDA C++ and Triton, on a GPU or in a CPU simulator."""

import importlib
from typing import Any

from course_kernels.kernels.finished import histogram, vector_add, vector_sum
from course_kernels.kernels.ladders import ladder, rung
from course_kernels.kernels.reduce.call import reduce
from course_kernels.kernels.reduce.operators import Operator
from course_kernels.runtime import CompileError, cdiv, compile, magic, properties, trace, triton_backend
from course_kernels.runtime.device import device
from course_kernels.runtime.magic import load_ipython_extension
from course_kernels.simulator import KernelError

# Public name -> its module, imported on first use: plotting and grading would slow every import.
_LAZY: dict[str, str] = {
    "Source": "simulator.listing",
    "compare": "plots.comparison",
    "draw_accesses": "plots.accesses",
    "draw_banks": "plots.banks",
    "draw_flow": "plots.flow",
    "draw_lanes": "plots.lanes",
    "draw_matches": "plots.matches",
    "draw_threads": "plots.threads",
    "CheckError": "grading.exercise",
    "check": "grading.checker",
    "ExportError": "leaderboard.errors",
    "experiment": "measure.recordings",
    "export": "leaderboard.exporting",
    "host_time": "measure.timing",
    "judge": "leaderboard.judging",
    "load_results": "measure.storage",
    "plot": "plots.bandwidth",
    "plot_reduce": "plots.heat_map",
    "sweep_reduce": "measure.reductions",
    "profile": "measure.profilers",
    "sanitize": "measure.profilers",
    "sweep": "measure.sweeps",
    "sweep_contention": "measure.sweeps",
    "time_gpu": "measure.timing",
    "time_together": "measure.timing",
    "torchrun": "runtime.processes",
    "triton_ptx": "runtime.triton_compiler",
}

__all__ = [
    "CompileError",
    "KernelError",
    "Operator",
    "cdiv",
    "compile",
    "device",
    "histogram",
    "ladder",
    "load_ipython_extension",
    "properties",
    "reduce",
    "rung",
    "trace",
    "vector_add",
    "vector_sum",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, *_LAZY]


magic.register_in_running_ipython()
triton_backend.install()

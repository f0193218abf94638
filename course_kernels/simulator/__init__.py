"""Runs CUDA kernels on the CPU by interpreting their PTX, and reports their faults and memory traffic."""

from .memory import Buffer
from .program import Program
from .ptx import ARCHITECTURE, SOURCE_NAME
from .report import Counters, Event, Finding, KernelError, Report, Thread, Visit

__all__ = [
    "ARCHITECTURE",
    "SOURCE_NAME",
    "Buffer",
    "Counters",
    "Event",
    "Finding",
    "KernelError",
    "Program",
    "Report",
    "Thread",
    "Visit",
]

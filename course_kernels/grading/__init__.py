"""Exercises, their checker, and the notebooks that hold them. These names are for writing an exercise."""

from course_kernels.grading import data, mistakes, rules
from course_kernels.grading.exercise import CheckError, Custom, Exercise
from course_kernels.grading.kernel_exercises import Cuda, Launcher
from course_kernels.grading.mistakes import Mistake
from course_kernels.grading.python_exercises import Function, Value
from course_kernels.grading.runs import Run

__all__ = [
    "CheckError",
    "Cuda",
    "Custom",
    "Exercise",
    "Function",
    "Launcher",
    "Mistake",
    "Run",
    "Value",
    "data",
    "mistakes",
    "rules",
]

"""Kernels in the styles that students write, for holding the simulator against references and a real GPU."""

from . import correct, faulty, numeric

CASES = {case.name: case for group in (correct, numeric, faulty) for case in group.cases()}

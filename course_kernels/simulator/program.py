"""A compiled module that the simulator can launch."""

from collections.abc import Sequence

import numpy as np

from .launch import Launch
from .linker import Kernel, Linker
from .memory import Buffer
from .ptx import parse
from .report import Dim3, Report


class Program:
    def __init__(self, ptx: str, source: str) -> None:
        self.source = source
        self._linker = Linker(parse(ptx))
        self._kernels: dict[str, Kernel] = {}

    def run(
        self,
        entry: str,
        name: str,
        grid: Dim3,
        block: Dim3,
        shared_bytes: int,
        args: Sequence[Buffer | bytes],
        record: bool = False,
    ) -> Report:
        """Runs the kernel with the mangled name `entry`. Faults are returned as the report's findings."""
        if entry not in self._kernels:
            if entry not in self._linker.module.functions:
                raise ValueError(f"The module has no kernel named {name}.")
            self._kernels[entry] = Kernel(self._linker.routine(entry))
        report = Report(self.source, name, grid, block)
        return Launch(self._kernels[entry], report, shared_bytes, args, record).run()

    def variable(self, mangled_name: str) -> np.ndarray:
        """The bytes of a `__device__` or `__constant__` variable. They persist between launches."""
        variable = self._linker.module.variables.get(mangled_name)
        if variable is None or variable.space == "shared":
            raise ValueError(f"The module has no __device__ or __constant__ variable named {mangled_name}.")
        return self._linker.variable(mangled_name).data

"""Builds the launch of a row kernel, once for each kind of call."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

from course_kernels.kernels.reduce.mappings.jobs import most_ragged
from course_kernels.kernels.reduce.operators import FOLDER as OPERATORS_FOLDER
from course_kernels.kernels.reduce.operators import INCLUDES
from course_kernels.kernels.rows.teams import LARGE_BLOCK, WARP, WARPS_BLOCK, Team, Work, choose
from course_kernels.kernels.sources import headers_of
from course_kernels.runtime import Module, Properties, cdiv, properties
from course_kernels.runtime.cuda.signature import cpp_type
from course_kernels.runtime.torch_private import Allocator, allocator_like

_FOLDER = Path(__file__).parent
_OPERATORS = '#include "operators.cuh"'


class Plan(NamedTuple):
    launch: Callable[..., Any]  # takes the kernel's tensors, aligned; returns the partial sums, if it has any
    allocate: Allocator  # makes the result


class Job(NamedTuple):
    work: Work
    rows: int
    n: int
    dtype: torch.dtype
    weight: torch.dtype
    device: int

    @property
    def chunk(self) -> int:
        """Elements in 16 bytes."""
        return 16 // self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        return self.n * self.dtype.itemsize

    @property
    def ragged(self) -> int:
        return most_ragged(self.n, self.chunk)

    def team(self, gpu: Properties) -> Team:
        work = self.work if self.weight is self.dtype else self.work._replace(parked_weights=0)
        return choose(work, self.rows, self.row_bytes, gpu)

    def shared_bytes(self, team: Team) -> int:
        staged = team.per_block * self.row_bytes * self.work.inputs if team.is_staged else 0
        return staged + 16 * team.parked * team.threads

    def teams_that_stay(self, resident: int, per_block: int) -> int:
        """About as many as run at once, in whole blocks. Rows that far apart must be aligned alike."""
        multiple = max(per_block, self.chunk // math.gcd(self.n, self.chunk))
        return min(self.rows, max(1, resident // multiple) * multiple)

    def is_held_by(self, team: Team) -> bool:
        return self.n // self.chunk <= team.chunks

    def module(self, team: Team) -> Module:
        return _module(
            self.work, self.dtype, self.weight, "int" if self.n < 2**30 else "long long",
            TEAM=team.kind, LANES=min(team.threads, WARP), LOADS=team.loads, PARKED=team.parked,
            HELD=self.is_held_by(team), RAGGED=self.ragged,
            STAGED=cdiv(self.row_bytes, 16 * team.threads) if team.is_staged else 0,
        )  # fmt: skip

    def launch(self, team: Team, teams: int) -> Callable[..., None]:
        grid = cdiv(teams, team.per_block) * team.blocks
        launch = self.module(team).kernels[self.work.name][grid, team.block, self.shared_bytes(team)]
        launch = launch.in_clusters(team.blocks) if team.kind == "CLUSTER" else launch
        return functools.partial(launch.unchecked, self.device, self.rows, self.n)


@functools.cache
def _module(work: Work, dtype: torch.dtype, weight: torch.dtype, column: str, **constants: object) -> Module:
    source = '#include "cluster.cuh"\n' * (constants["TEAM"] == "CLUSTER")
    source += (_FOLDER / f"{work.name.removesuffix('_backward')}.cu").read_text(encoding="utf-8")
    types = f"using T = {cpp_type(dtype)};\nusing Weight = {cpp_type(weight)};\nusing Column = {column};"
    defines = {
        "BACKWARD": work.name.endswith("_backward"),
        "MOST_THREADS": work.threads,
        "PARKS_WEIGHTS": work.parked_weights > 0,
        "SUMS_COLUMNS": work.sums_columns,
        **constants,
    }
    headers = headers_of(_OPERATORS, OPERATORS_FOLDER) | headers_of(source, _FOLDER)
    return Module("\n".join([INCLUDES.get(dtype, ""), _OPERATORS, types, source]), defines, headers)


def plan(work: Work, x: torch.Tensor, weight: torch.dtype | None = None) -> Plan:
    """For the rows of x."""
    device = x.get_device()
    simulated = properties(device) if device < 0 else None  # that GPU can change
    return _plan(work, x.shape, x.dtype, weight or x.dtype, device, simulated)


@functools.lru_cache(maxsize=4096)
def _plan(
    work: Work,
    shape: torch.Size,
    dtype: torch.dtype,
    weight: torch.dtype,
    device: int,
    gpu: Properties | None,
) -> Plan:
    job, gpu = Job(work, shape[:-1].numel(), shape[-1], dtype, weight, device), gpu or properties(device)
    result = torch.empty(shape if work.writes_rows else shape[:-1], dtype=dtype, device=_place(device))
    if not result.numel():
        return Plan(lambda *tensors: _floats(job, 0, job.n), allocator_like(result))
    team = job.team(gpu)
    if not work.sums_columns:
        return Plan(job.launch(team, job.rows), allocator_like(result))
    if job.is_held_by(team):
        return Plan(_summing_in_registers(job, team, gpu), allocator_like(result))
    job = job._replace(work=Work(work.name, work.loads, work.lanes))
    return Plan(_summing_afterwards(job, job.team(gpu), gpu), allocator_like(result))


def _summing_in_registers(job: Job, team: Team, gpu: Properties) -> Callable[..., torch.Tensor]:
    """A cluster lies within one group of SMs, so large clusters leave some idle."""
    sms = gpu.sm_count if team.blocks <= 2 else gpu.sm_count * 10 // 11
    resident = sms * (job.work.threads // team.block) // team.blocks * team.per_block
    teams = job.teams_that_stay(resident, team.per_block)
    launch, allocate = job.launch(team, teams), allocator_like(_floats(job, teams, job.n))

    def run(*arguments: object) -> torch.Tensor:
        launch(teams, *arguments, partials := allocate())
        return partials

    return run


def _summing_afterwards(job: Job, team: Team, gpu: Properties) -> Callable[..., torch.Tensor]:
    blocks = cdiv(job.n // job.chunk, WARPS_BLOCK * team.loads)
    teams = job.teams_that_stay(gpu.sm_count * LARGE_BLOCK // (blocks * WARPS_BLOCK), 1)
    launch = job.launch(team, job.rows)
    column_sums = job.module(team).column_sums[(blocks, teams), WARPS_BLOCK]

    def run(dy: torch.Tensor, x: torch.Tensor, *others: object) -> torch.Tensor:
        scales, partials = _floats(job, job.rows), _floats(job, teams, job.n)
        launch(dy, x, *others, scales)
        column_sums.unchecked(job.device, job.rows, job.n, dy, x, scales, partials)
        return partials

    return run


def _floats(job: Job, *shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.float32, device=_place(job.device))


def _place(device: int) -> int | str:
    return "cpu" if device < 0 else device

"""How a GPU is described, and which one the simulator pretends to be."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

from course_kernels.simulator.ptx.addresses import round_up

MAX_BLOCK_THREADS = 1024  # on every GPU
MAX_CLUSTER_BLOCKS = 8  # on every GPU that has clusters
CLUSTER_ARCHITECTURE = 90
REGISTERS_PER_SM = 65_536  # on every GPU


class Room(NamedTuple):
    """How many blocks each of an SM's resources has room for. The least of them is what it holds."""

    by_blocks: int
    by_threads: int
    by_registers: int
    by_shared: int


@dataclass(frozen=True)
class Properties:
    name: str
    architecture: int  # 90 for sm_90
    sm_count: int
    threads_per_sm: int
    shared_bytes_per_block: int  # static and dynamic together
    l2_bytes: int
    memory_bytes: int
    peak_bandwidth: float  # bytes a second, from the memory's clock and bus width
    blocks_per_sm: int = 32
    float64_slowdown: int = 2  # how many float32 operations take as long as one in float64

    @property
    def has_clusters(self) -> bool:
        return self.architecture >= CLUSTER_ARCHITECTURE or self == SIMULATOR

    @property
    def shared_bytes_per_sm(self) -> int:
        """From sm_80 on, the GPU keeps 1 KiB for itself beside each block's own."""
        return self.shared_bytes_per_block + (1024 if self.architecture >= 80 else 0)

    def room_for_blocks(self, threads: int, shared_bytes: int, registers: int = 1) -> Room:
        """On one SM, for blocks whose threads have that many registers each."""
        threads = round_up(threads, 32)
        # Each quarter of an SM serves whole warps, and hands a thread its registers in eights.
        threads_with_registers = 4 * 32 * (REGISTERS_PER_SM // 4 // (32 * round_up(registers, 8)))
        shared_bytes += self.shared_bytes_per_sm - self.shared_bytes_per_block
        return Room(
            self.blocks_per_sm,
            self.threads_per_sm // threads,
            threads_with_registers // threads,
            self.shared_bytes_per_sm // round_up(shared_bytes or 1, 128),
        )

    def resident_blocks(self, threads: int, shared_bytes: int) -> int:
        """How many such blocks the GPU holds at once, unless their registers run out first."""
        return self.sm_count * min(self.room_for_blocks(threads, shared_bytes))


# Few SMs and a tiny cache, so that inputs small enough to simulate still take a launcher's every path.
SIMULATOR = Properties("CPU simulator", 80, 4, 2048, 163 << 10, 64 << 10, 0, 0.0)
T4 = Properties(
    "Tesla T4", 75, 40, 1024, 64 << 10, 4 << 20, 15 << 30, 320e9, blocks_per_sm=16, float64_slowdown=32
)
H100 = Properties("NVIDIA H100", 90, 132, 2048, 227 << 10, 50 << 20, 79 << 30, 3352e9)
B200 = Properties("NVIDIA B200", 100, 148, 2048, 227 << 10, 126 << 20, 178 << 30, 7672e9)
GPUS = {"T4": T4, "H100": H100, "B200": B200}
ARCHITECTURE = SIMULATOR.architecture  # of the PTX, whichever GPU is simulated, unless it uses clusters


class Setting(NamedTuple):
    gpu: Properties
    is_reversed: bool  # the last block runs first
    rounding: Callable[[Any], Any] | None = None  # of sizes in floats, to a few bits: NumPy's floor or ceil
    lost_tries: int = 0  # how many more times a thread that retries or waits is taken to have failed
    is_bare: bool = False  # any size runs, without the checks whose tables grow with it


_setting = ContextVar("setting", default=Setting(SIMULATOR, False))  # noqa: B039 (a tuple)


def setting() -> Setting:
    return _setting.get()


@contextmanager
def simulating(
    gpu: Properties | None = None,
    *,
    reverse_blocks: bool | None = None,
    rounding: Callable[[Any], Any] | None = None,
    lost_tries: int = 0,
    bare: bool = False,
) -> Iterator[None]:
    """Inside, the simulator is `gpu`, or runs the last block first. What is not given stays as it was."""
    outer = setting()
    is_reversed = outer.is_reversed if reverse_blocks is None else reverse_blocks
    rounding, lost_tries = rounding or outer.rounding, lost_tries or outer.lost_tries
    token = _setting.set(Setting(gpu or outer.gpu, is_reversed, rounding, lost_tries, bare or outer.is_bare))
    try:
        yield
    finally:
        _setting.reset(token)

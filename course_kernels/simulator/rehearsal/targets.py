"""Which tensors a kernel can write to, in any block: also in those that a rehearsal leaves out."""

from collections.abc import Iterable

from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.memory import Region
from course_kernels.simulator.ptx.addresses import (
    FIRST_BUFFER_WINDOW,
    GRID_BARRIER_WINDOW,
    PARAMETER_WINDOW,
    WINDOW_BITS,
)
from course_kernels.simulator.ptx.flow import Flow, closure
from course_kernels.simulator.ptx.parser import Instruction

_READS_ONLY = ("ld", "ldu", "prefetch")
_MAKES_INDEX = ("mul", "shl", "shr", "cvt", "setp")  # whatever goes in, no pointer comes out


class Targets:
    """Follows the address of each store and atomic back to the arguments that it comes from."""

    def __init__(self, launch: Launch) -> None:
        self._launch, routine = launch, launch.kernel.routine
        loads = [item for item in _pointer_sources(routine.flow) if item.name in ("ld", "atom")]
        names = {item.operands[1].items[0].name for item in loads}
        has_calls = any(block.ending == "call" for block in routine.flow.blocks)
        self._is_known = not has_calls and names <= routine.parameter_offsets.keys()
        self._windows = {
            window
            for parameter in routine.function.parameters
            if parameter.name in names
            for window in self._windows_in(routine.parameter_offsets[parameter.name], parameter.size)
        }

    def may_change(self, region: Region) -> bool:
        if region.space == "const":
            return False
        window = region.base >> WINDOW_BITS
        is_tensor = FIRST_BUFFER_WINDOW <= window < GRID_BARRIER_WINDOW
        return not (self._is_known and is_tensor) or window in self._windows

    def _windows_in(self, start: int, size: int) -> list[int]:
        """Of one argument, which may be a struct with several pointers."""
        arguments = self._launch.region(PARAMETER_WINDOW)
        assert arguments
        words = arguments.data[start : start + size // 8 * 8].view("u8")
        return [word >> WINDOW_BITS for word in words.tolist()]


def _pointer_sources(flow: Flow) -> set[Instruction]:
    def writers(registers: Iterable[str]) -> list[Instruction]:
        return [item for name in registers for item in flow.definitions[name]]

    def inputs(item: Instruction) -> list[Instruction]:
        if item.name in ("ld", "atom", *_MAKES_INDEX):
            return []
        return writers(item.operands[-1].registers if item.name == "mad" else item.reads)

    addresses = [
        operand
        for item in flow.instructions
        if item.name not in _READS_ONLY and not item.has("shared", "local", "param")
        for operand in item.operands
        if operand.kind == "address"
    ]
    return closure(writers(name for address in addresses for name in address.registers), inputs)

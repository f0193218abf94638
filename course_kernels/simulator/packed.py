"""The largest number that each line reads from a bit field."""

from course_kernels.simulator.floated import Floated
from course_kernels.simulator.machine.lanes import Group
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.ptx.flow import BasicBlock
from course_kernels.simulator.rehearsal.counting import bits


class PackedNumbers(Observer):
    def __init__(self, by_line: dict[int, Floated]) -> None:
        self._by_line = by_line

    def on_visit(self, block: BasicBlock, group: Group) -> None:
        for field in group.frame.routine.fields.get(block, ()):
            largest = int(bits(group.registers[field.reading.writes[0]]).max()) >> field.shift
            now, line = Floated(largest, field.bits), group.line_of(field.reading)
            self._by_line[line] = max(self._by_line.get(line, now), now, key=lambda one: one.share)

"""Observers that find faults. Each file holds one kind of fault, with its wording."""

from course_kernels.simulator.checks.alignment import Alignment
from course_kernels.simulator.checks.barriers import Barriers
from course_kernels.simulator.checks.bounds import Bounds
from course_kernels.simulator.checks.check import Findings
from course_kernels.simulator.checks.cooperation import GridBarrier, GridProgress, RemoteMemory
from course_kernels.simulator.checks.endless import Endless
from course_kernels.simulator.checks.masks import Masks
from course_kernels.simulator.checks.races.check import Races
from course_kernels.simulator.checks.races.ordering import History
from course_kernels.simulator.checks.slips.dropped import Dropped
from course_kernels.simulator.checks.slips.float_bits import FloatBits
from course_kernels.simulator.checks.undefined.check import Undefined
from course_kernels.simulator.findings import Note
from course_kernels.simulator.machine.launch import Launch
from course_kernels.simulator.machine.observer import Observer
from course_kernels.simulator.machine.wave import Wave


class Checks:
    """The checks of one launch."""

    def __init__(self, launch: Launch, source: str) -> None:
        self.findings, self._history = Findings(launch, source), History(launch)
        self._grid = GridProgress()
        self._dropped: Dropped | None = None

    def of(self, wave: Wave) -> list[Observer]:
        if wave.launch.is_bare:
            return [Bounds(wave, self.findings), Endless(wave, self.findings)]
        kinds = (Bounds, Alignment, Barriers, Masks, Undefined, Endless, FloatBits)
        checks: list[Observer] = [kind(wave, self.findings) for kind in kinds]
        if wave.first_block == 0 and wave.launch.kernel.has_folds:
            self._dropped = Dropped(wave, self.findings)
            checks.append(self._dropped)
        if wave.launch.kernel.syncs_grid:
            checks.append(GridBarrier(wave, self.findings, self._grid))
        if wave.launch.kernel.maps_shared:
            checks.append(RemoteMemory(wave, self.findings))
        return [*checks, Races(wave, self.findings, self._history)]

    def notes(self) -> list[Note]:
        """Once the launch has ended. A fault can leave cells unread, and is the better explanation."""
        if self._dropped and not self.findings.found:
            self._dropped.finish()
        return [note for _, note in sorted(self.findings.notes.items())]

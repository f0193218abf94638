"""Cases with few values that matter, far into tensors of full size. A rehearsal computes their results."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from course_kernels.grading.checker import scale
from course_kernels.grading.checker.trials import Case
from course_kernels.simulator import Report

FAR = (1 << 25) + 1  # takes 26 bits, as the promised size does


class FarCase(NamedTuple):
    """Unless the grid is rehearsed whole, no result may be built up by several blocks."""

    arguments: Case
    threads: int
    places: torch.Tensor  # of the output, at which it is compared
    expected: torch.Tensor  # exactly
    bytes_to_load: int = 0

    def complaint(self, reports: Sequence[Report], output: str) -> str | None:
        (report,), out = reports, self.arguments[output]
        before = out[self.places]
        if pages := report.outcome.get(out.data_ptr()):
            pages.copy_to(out.view(torch.uint8).numpy())
            got = out[self.places]
            is_left_out = (got == before) & report.omits_blocks
            if wrong := ((got != self.expected) & ~is_left_out).nonzero().flatten().tolist():
                place, found, wanted = (
                    values[wrong[0]].item() for values in (self.places, got, self.expected)
                )
                return (
                    f"Wrong result: {output}[{place}] is {found}, expected {wanted}. Look for a key or an "
                    "index that is kept in a float or in too few bits, or a loop with a limit on its trips."
                )
        return scale.shortfall(reports, self.bytes_to_load)


def after_zeros(count: int, x: torch.Tensor) -> torch.Tensor:
    longer = scale.zeros(x, [count + len(x)])
    longer[count:] = x
    return longer

"""Lesson 15: a block's scan, a warp's look-back, a segmented operator, compaction."""

import math
from typing import Any

import torch

from course_kernels.course.any_operator.exercises import RowOperator
from course_kernels.grading import Cuda, Launcher, Mistake
from course_kernels.grading.checker import data, rules
from course_kernels.grading.checker.trials import Case
from course_kernels.kernels.scan.general.call import scan
from course_kernels.problems import SUM

_SO_FAR = (0, 40, 41, 45, 77, 110, 174)  # in clusters and at the edges of windows
_PERIOD = 324  # which leaves a gap of 150


class ScanOperator(RowOperator):
    """A ck.Operator, with which the checker scans x."""

    def call(self, answer: Any, values: Case) -> object:
        return scan(values["x"], answer)


class Compaction(Launcher):
    def large_cases(self) -> list[tuple[Case, float]]:
        """Only the largest, since ck.scan compiles anew for each."""
        return super().large_cases()[-1:]


def _sums_before(x: torch.Tensor, block: int) -> torch.Tensor:
    shifted = torch.nn.functional.pad(data.chunks(x.double(), block), (1, -1))
    return shifted.cumsum(1).flatten()[: len(x)].float()


def _one_huge(n: int, device: torch.device, seed: int) -> torch.Tensor:
    x = data.quarters(n, device, seed)
    x[n // 2] = 2.0**100
    return x


def _last_marked(marks: torch.Tensor) -> torch.Tensor:
    """For each place, the nearest marked one up to it, or -1."""
    return torch.where(marks, torch.arange(len(marks), device=marks.device), -1).cummax(0).values


def _since(amounts: torch.Tensor, marks: torch.Tensor) -> torch.Tensor:
    """Running sums that start afresh at each marked element."""
    sums = torch.nn.functional.pad(amounts.double().cumsum(0), (1, 0))
    return (sums[1:] - sums[_last_marked(marks).clamp(min=0)]).float()


def _notes(n: int, device: torch.device, seed: int) -> dict[str, torch.Tensor]:
    """Tile 0 has no sum so far. After it, the pattern repeats."""
    own, place = data.quarters(n, device, seed), torch.arange(n, device=device)
    is_so_far = torch.isin(place % _PERIOD, torch.tensor(_SO_FAR, device=device)) & (place > 0)
    return {"notes": torch.where(is_so_far, own.cumsum(0), own), "is_so_far": is_so_far.int()}


def _no_sum_so_far(n: int, device: torch.device, seed: int) -> dict[str, torch.Tensor]:
    return {"notes": data.quarters(n, device, seed), "is_so_far": torch.zeros(n, device=device).int()}


def _sums_so_far_that_are_zero(n: int, device: torch.device, seed: int) -> dict[str, torch.Tensor]:
    made = _notes(n, device, seed)
    return made | {"notes": made["notes"] * (1 - made["is_so_far"])}


def _carries(notes: torch.Tensor, is_so_far: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.pad(_since(notes, is_so_far.bool()), (1, -1))


def _rain(n: int, device: torch.device, seed: int) -> torch.Tensor:
    """Showers at first, then one long spell."""
    x = data.quarters(n, device, seed)
    return torch.where(torch.arange(n, device=device) % 9000 < 3000, x.clamp(min=0), x.abs())


def _drizzle(n: int, device: torch.device, seed: int) -> torch.Tensor:
    return _rain(n, device, seed) * 2.0**-60


def _long_droughts(n: int, device: torch.device, seed: int) -> torch.Tensor:
    """Each has 256 hours, which a byte counts as none, and rain on both sides of it."""
    hour = torch.arange(n, device=device) % 1024
    return data.quarters(n, device, seed).abs() * ((hour < 100) | (hour >= 356))


def _nans_and_infinities(n: int, device: torch.device) -> torch.Tensor:
    return torch.tensor([math.nan, math.inf, -0.0, 1, -math.nan, -math.inf], device=device).repeat(n)[:n]


def _half_positive(n: int, device: torch.device, seed: int) -> torch.Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    signs = torch.tensor([1, 1, 0, -1], device=device)[
        torch.randint(4, (n,), generator=generator, device=device)
    ]
    return data.quarters(n, device, seed).abs() * signs


def _nothing_kept_for_a_long_way(n: int, device: torch.device, seed: int) -> torch.Tensor:
    return _half_positive(n, device, seed) * (torch.arange(n, device=device) > 0.9 * n)


def _only_ones(n: int, device: torch.device) -> torch.Tensor:
    """All are kept, so a place that passes through a float is seen to grow with n."""
    return torch.ones(n, device=device)


def _at_front(kept: torch.Tensor, n: int) -> torch.Tensor:
    return torch.nn.functional.pad(kept, (0, n - len(kept)), value=-1)


EXERCISES = [
    Cuda(
        "sums_before",
        "const float* x, float* out, int n",
        reference=_sums_before,
        block=(64, 256),
        extra_cases=[
            *({"n": 2100, "block": size} for size in (32, 96, 1024)),
            *(case for n in (50, 100) for case in data.cases_with(n, _one_huge)),  # in either warp
        ],
        rules=[
            rules.uses_shuffles(),
            rules.barriers_per_block(2),
            rules.at_most("global_lane_loads", 1.1, "Load only your own element.", per="element"),
            rules.no_serial_loop(400),
        ],
        mistakes=[
            Mistake(
                "That is the inclusive scan. A result must leave out its own element.",
                gives=lambda x, block: _sums_before(x, block) + x,
            ),
            Mistake(
                "Each warp starts from 0. Add the totals of the block's earlier warps.",
                gives=lambda x: _sums_before(x, 32),
            ),
            Mistake(
                "Adding a huge element rounds the small ones away, and subtracting it does not bring them "
                "back. Take the inclusive sum of the lane before yours.",
                when=lambda x, got, expected: x.max() > 1e29 and got[x.argmax()] != expected[x.argmax()],
            ),
        ],
        hints={
            "mask": "Guard the load, not the shuffle: a lane with no element must take part too.",
            r"race(?!.* out\[)": "A warp's total must be stored before a barrier, and read after it.",
        },
        gpu_size=(1 << 22) + 3,
    ),
    Cuda(
        "carries",
        "const float* notes, const int* is_so_far, float* out, int n",
        inputs=_notes,
        reference=_carries,
        reads_all=False,
        block=32,
        grid=lambda n: n,
        sizes=(1, 2, 33, 41, 43, 80, 1000),
        extra_cases=[
            *data.cases_with(1100, _no_sum_so_far),
            *data.cases_with(80, _sums_so_far_that_are_zero),
        ],
        rules=[
            rules.no_shared_memory(),
            rules.no_serial_loop(500, "Let each lane read one note, and stop at the nearest sum so far."),
        ],
        mistakes=[
            Mistake(
                "That adds up every note. A sum so far already holds the tiles before it.",
                gives=lambda notes: notes.cumsum(0) - notes,
            ),
            Mistake(
                "The nearest sum so far is left out. It ends the walk, but it belongs in the carry.",
                gives=lambda notes, is_so_far: _carries(notes * (1 - is_so_far), is_so_far),
            ),
        ],
        hints={
            "out-of-bounds": "Near the start there are fewer than 32 tiles to look back at.",
            "mask": "All 32 lanes must come to every ballot and shuffle: leave the loop together.",
        },
        gpu_size=None,
    ),
    ScanOperator(
        "rain_gauge",
        "x",
        inputs=_rain,
        reference=lambda x: _since(x, x == 0),
        sizes=(8, 300, 20_003),
        extra_cases=data.cases_with(20_003, _drizzle, _long_droughts),
        mistakes=[
            Mistake("The gauge is never emptied. The state must tell if it was.", gives=lambda x: x.cumsum(0))
        ],
    ),
    Compaction(
        "keep_positive",
        "x, out",
        inputs=_half_positive,
        reference=lambda x: _at_front(x[x > 0], len(x)),
        start=-1,
        sizes=(1, 2, 33, 257, 1025, 20_003),
        extra_cases=[
            *data.extreme_cases(600),
            *data.cases_with(33, _nans_and_infinities),
            *data.cases_with(20_003, _nothing_kept_for_a_long_way),
            *data.cases_with(70_001, _only_ones),
            {"n": 1025, "shift": 1},  # x[1:] is a vector too
        ],
        full_size=SUM.ranked_size,
        allow=["course_kernels"],
        rules=[
            rules.launches(3),
            rules.at_most("global_store_bytes", 3, "Store a count for each block only.", per="element"),
            rules.no_serial_loop(1500),
        ],
        mistakes=[
            Mistake("A NaN is not above zero.", when=lambda got, x: x.isnan().any() and got.isnan().any()),
            Mistake("Zero is not above zero.", gives=lambda x: _at_front(x[x >= 0], len(x))),
            Mistake(
                "The first place is skipped. A place counts the elements before this one: an exclusive scan.",
                when=lambda got, expected: got[0] == -1 and expected[0] > 0 and (got > 0).any(),
            ),
        ],
        hints={"race": "Two elements got the same place. Count the earlier blocks, warps and lanes."},
        beside=lambda x: x[x > 0],
    ),
]

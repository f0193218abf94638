"""Lesson 9b: prefetching, replicas that fit, and two ways to save the launch that zeroes."""

from dataclasses import dataclass
from typing import Any

import torch

from course_kernels.grading import CheckError, Cuda, Mistake
from course_kernels.grading.checker import data, rules, scale
from course_kernels.grading.checker.trials import Case
from course_kernels.problems import BINS, HISTOGRAM
from course_kernels.runtime import trace
from course_kernels.runtime.recorder import rehearsing
from course_kernels.simulator import KernelError, simulating

_TEN_BITS = 1024
_TRIPS = 4
_USED = 12  # blocks that have passed a used gate
_LONG_USED = (1 << 25) + 1  # more than a float counts
_LONG_WAIT = 10**9  # looks at a gate; nothing bounds how long the opener is held up


@dataclass
class Prefetching(Cuda):
    """A kernel of `a` and `b` whose loads run a trip ahead. Counters hold no order, so it reads the log."""

    def verify(self, answer: Any) -> str:
        summary = super().verify(answer)
        n = 32 * _TRIPS
        report = trace(answer[1, 32], *_word_pairs(n, torch.device("cpu"), 0), _zeros(33, "cpu"), n)
        asked = counted = 0
        for event in report.events:
            if event.kind == "load" and event.space == "global":
                asked += len(event.threads) * event.width // 8  # pairs
            elif event.kind == "atomic" and event.space == "shared":
                counted += len(event.threads)
            if event.kind == "barrier" and asked < 32:
                complaint = "reaches the first barrier before it has asked for its first pair"
            elif counted and asked < min(counted + 32, n):
                complaint = "counts a pair before it has asked for the next"
            else:
                continue
            raise CheckError(f"The result is right, but on line {event.line} a thread {complaint}.")
        return summary


class Replicated(Cuda):
    def large_cases(self) -> list[tuple[Case, float]]:
        """A block counts past 16 bits; then so does each of the most 16-bit replicas that fit."""
        return [({"n": n, "picture": "blank", "block": 1024}, 1.0) for n in (200_007, 4_800_007)]


@dataclass
class Gated(Cuda):
    """The simulator lets the opener go first, so one launch shows what a block does when it is late."""

    def verify(self, answer: Any) -> str:
        summary = super().verify(answer)
        run, _ = self.prepare({"n": 64, "block": 64, "earlier_blocks": _USED}, "cpu", 0)
        run["tickets"].add_(1)
        if fault := self._impatience(answer, run.values):
            raise CheckError(
                f"With *open_below at {_USED}, a block that draws ticket {_USED + 1} {fault}. The "
                f"block with ticket {_USED} may not have zeroed `out` yet."
            )
        return summary

    def _impatience(self, answer: Any, values: Case) -> str | None:
        """At a gate that never opens. `out` is a null pointer, so that any use of it is a finding."""
        # A rehearsal is quick, but may give up.
        for setting in (rehearsing(), simulating(lost_tries=_LONG_WAIT)):
            try:
                with setting:
                    self.call(answer, values | {"out": None})
            except KernelError as error:
                early = [finding.line for finding in error.findings if finding.kind == "out-of-bounds"]
                return f"does not wait in all its threads before line {early[0]}" if early else None
        return "does not wait"


def _zeros(count: int, device: torch.device | str) -> torch.Tensor:
    return torch.zeros(count, dtype=torch.int32, device=device)


def _word_pairs(n: int, device: torch.device, seed: int) -> tuple[torch.Tensor, ...]:
    generator = torch.Generator(device).manual_seed(seed)
    a, b = torch.randint(-(2**31), 2**31, (2, n), generator=generator, device=device, dtype=torch.int32)
    return a, b


def _equal_or_opposite_words(n: int, device: torch.device, seed: int) -> tuple[torch.Tensor, ...]:
    a, b = _word_pairs(n, device, seed)
    a[::3] = 0
    return a, torch.where(b < 0, a, ~a)


def _flipped_bits(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    bits = ((a ^ b)[:, None] >> torch.arange(32, device=a.device)) & 1
    return torch.bincount(bits.sum(1), minlength=33)


def _pixels(n: int, device: torch.device, seed: int, picture: str) -> torch.Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    darkest = _TEN_BITS - 1 if picture == "blank" else 0
    return torch.randint(darkest, _TEN_BITS, (n,), generator=generator, device=device, dtype=torch.int16)


def _bytes_and_totals(n: int, device: torch.device, seed: int) -> dict[str, torch.Tensor]:
    (x,) = HISTOGRAM.make_inputs(n, device, seed)
    return {"x": x, "totals": _zeros(BINS, device), "tickets": _zeros(1, device)}


def _equal_bytes(n: int, device: torch.device) -> dict[str, torch.Tensor]:
    return _bytes_and_totals(1, device, 0) | {"x": data.equal_bytes(n, device)}


def _bytes_and_gate(n: int, device: torch.device, seed: int, earlier_blocks: int) -> dict[str, torch.Tensor]:
    (x,) = HISTOGRAM.make_inputs(n, device, seed)
    return {"x": x} | {name: _zeros(1, device) + earlier_blocks for name in ("tickets", "open_below")}


EXERCISES = [
    Prefetching(
        "flipped_bits",
        "const unsigned* a, const unsigned* b, int* out, int n",
        inputs=_word_pairs,
        reference=_flipped_bits,
        start=0,
        block=(256, 32),
        grid=2,
        sizes=(1, 33, 64, 1025),
        extra_cases=[
            case for size in (256, 32) for case in data.cases_with(1000, _equal_or_opposite_words, block=size)
        ],
        full_size=scale.PROMISED_ELEMENTS,
        rules=[rules.atomics_per_block(33, "Count in shared memory."), rules.shares_the_input()],
        hints={r"out-of-bounds.* reads [ab]\[": "A load that runs ahead needs a bounds test of its own."},
        gpu_size=None,
    ),
    Replicated(
        "ten_bit_replicas",
        "const short* x, int* out, int n",
        inputs=_pixels,
        reference=lambda x: torch.bincount(x, minlength=_TEN_BITS),
        start=0,
        block=(256, 1024),
        grid=3,
        sizes=(1, 9, 20_003),
        vary={"picture": ("noise", "blank")},
        full_size=scale.PROMISED_ELEMENTS,
        rules=[
            rules.avoids("match|vote", "It uses a match or a vote. Let the layout keep the lanes apart."),
            rules.load_width(16, "Load a uint4, which holds eight pixels."),
            rules.atomics_per_block(_TEN_BITS, "Add up the replicas within the block first."),
            rules.when(
                lambda picture: picture == "blank",
                rules.at_most(
                    "atomic_collisions", lambda n: 3 * n // 4, "Spread a warp's lanes over more replicas."
                ),
            ),
            rules.shares_the_input(),
        ],
        mistakes=[
            Mistake(
                "The last n % 8 pixels are not counted.",
                gives=lambda x, n: torch.bincount(x[: n - n % 8], minlength=_TEN_BITS),
            )
        ],
        hints={"uninitialized": "Clear every replica, whatever the block's size."},
        gpu_size=None,
    ),
    Cuda(
        "last_block_counts",
        "const unsigned char* x, unsigned* totals, unsigned* tickets, unsigned long long* out, int n",
        inputs=_bytes_and_totals,
        reference=HISTOGRAM.reference,
        block=(64, 512),
        grid=8,
        sizes=(1, 1000, 10_007),
        extra_cases=data.cases_with(70_003, _equal_bytes, block=512),
        full_size=scale.PROMISED_ELEMENTS,
        rules=[
            rules.require(
                lambda totals: not totals.any(), "It leaves counts in totals, for the next launch to add to."
            ),
            rules.require(
                lambda tickets: tickets.item() == 0,
                "It does not leave *tickets at 0, so no block of the next launch would draw the last ticket.",
            ),
            rules.atomics_per_block(520, "Only one thread of each block takes a ticket."),
            rules.shares_the_input(),
        ],
        hints={
            r"race.* totals\[": "Every thread's additions must come before its block's ticket: barrier, "
            "fence, ticket. The last block fences again before any of its threads reads."
        },
        gpu_size=None,
    ),
    Gated(
        "gated_counts",
        "const unsigned char* x, int* tickets, int* open_below, unsigned long long* out, int n",
        inputs=_bytes_and_gate,
        reference=HISTOGRAM.reference,
        block=(64, 512),
        grid=8,
        sizes=(1, 10_007),
        vary={"earlier_blocks": (0, _USED)},
        extra_cases=[{"n": 257, "earlier_blocks": _LONG_USED}],
        rules=[
            rules.require(
                lambda tickets, open_below, earlier_blocks, grid: (
                    tickets.item() == open_below.item() == earlier_blocks + grid
                ),
                "*tickets and *open_below must both grow by the number of blocks, for the next launch.",
            ),
            rules.shares_the_input(),
        ],
        hints={
            r"race.* out\[": "Here the gate must order the two. One thread opens it and one waits at it: "
            "what joins each to the rest of its block?"
        },
        gpu_size=None,
    ),
]

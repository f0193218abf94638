"""Lesson 1: threads, blocks, a first kernel, the naive sum's race, atomics."""

import torch

from course_kernels.grading import Cuda, Launcher, Mistake
from course_kernels.grading.checker import data, rules, scale
from course_kernels.problems import SUM


def _values_beside_the_threshold(n: int, device: torch.device, threshold: float) -> torch.Tensor:
    level = torch.tensor(threshold, device=device)
    beside = torch.stack([level.nextafter(level + 1), level, level.nextafter(level - 1)])
    return beside.repeat(n // 3 + 1)[:n]


EXERCISES = [
    Cuda(
        "square_each",
        "const float* x, float* out, int n",
        reference=lambda x: x * x,
        rtol=1e-6,
        block=(256, 64),
        extra_cases=data.cases_with(257, data.long_fractions, data.tiny_values, data.many_zeros),
        rules=[rules.shares_the_input("Give each thread one element.")],
        mistakes=[
            Mistake("That is x[i] itself, not its square.", gives=lambda x: x),
            Mistake("That is twice x[i], not its square.", gives=lambda x: 2 * x),
        ],
        hints={
            "out-of-bounds": "The last block has more threads than elements: the spare ones must do nothing.",
            "race": "Each element needs exactly one thread. Does your index tell the blocks apart?",
        },
        beside=lambda x, out: torch.square(x, out=out),
    ),
    Launcher(
        "reversed_copy",
        "x",
        reference=lambda x: x.flip(0),
        extra_cases=[*data.extreme_cases(257), *data.cases_with(256, data.many_zeros)],
        full_size=SUM.ranked_size,
        rules=[rules.no_serial_loop(200, "Launch enough blocks to give each thread one element.")],
        mistakes=[Mistake("That is x in its own order.", gives=lambda x: x)],
        hints={
            "out-of-bounds": "The last element is at n - 1, and threads with i >= n must do nothing.",
            r"race.* reads": "Here no waiting is needed: write to a new tensor, each element by one thread.",
        },
        beside=lambda x: x.flip(0),
    ),
    Cuda(
        "count_above",
        "const float* x, float threshold, int* out, int n",
        vary={"threshold": (0.0, 12.25)},
        sizes=(1, 2, 31, 33, 256, 257, 1000),  # a compare-and-swap loop is right too, and costs n squared
        reference=lambda x, threshold: (x > threshold).sum(),
        start=0,
        extra_cases=[
            *data.cases_with(257, data.long_fractions, _values_beside_the_threshold, threshold=-2.7),
            *data.cases_with(257, data.equal_values, threshold=-4.0, lost_tries=scale.PROMISED_WARPS),
        ],
        rules=[rules.shares_the_input()],
        mistakes=[
            Mistake(
                "Elements equal to the threshold are counted too.",
                gives=lambda x, threshold: (x >= threshold).sum(),
            ),
            Mistake("Every element is counted, whatever its value.", gives=lambda n: n),
        ],
        hints={"race": "Reading, adding and writing back must be one step that no thread can come between."},
        beside=lambda x, threshold: (x > threshold).sum(),
    ),
    Launcher(
        "sum_few_atomics",
        "x",
        problem=data.EXACT_SUM,
        sizes=(1, 2, 31, 33, 256, 257, 1000, 4099, 20_011),
        extra_cases=data.cases_with(1000, data.tiny_values, data.equal_values),
        rules=[
            rules.at_most(
                "global_atomics",
                1280,
                "Let each thread add up many elements in a local variable, then make one atomicAdd.",
            ),
            rules.elements_per_thread(256),
        ],
        beside="sum/atomic",
    ),
]

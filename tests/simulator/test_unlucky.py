"""Lost tries make a loop give up at its cap, and change nothing else."""

import pytest
import torch

import course_kernels as ck
from course_kernels.simulator import simulating

SOURCE = """
__device__ bool add_one(int* out, int& seen) {
    int guess = seen;
    return (seen = atomicCAS(out, guess, guess + 1)) == guess;
}
__global__ void k(int* out) {
    int seen = 0, tries = 0;
    %s
}"""


@pytest.mark.parametrize(
    ("body", "total"),
    [
        ("while (tries++ < 5000 && !add_one(out, seen)) {}", None),
        ("while (!add_one(out, seen) && ++tries < 5000) {}", None),
        ("for (unsigned left = 5000; left && !add_one(out, seen); left--) {}", None),
        ("while (tries++ < 1 << 30 && !add_one(out, seen)) {}", 64),
        ("while (tries++ < 5000) if (add_one(out, seen)) return; atomicAdd(out, 1);", 64),
        ("while (tries < 40) tries += add_one(out, seen);", 40 * 64),
    ],
)
def test_only_a_loop_that_gives_up_loses_an_update(body, total):
    out = torch.zeros(1, dtype=torch.int32)
    with simulating(lost_tries=10**6):
        ck.compile(SOURCE % body).k[1, 64](out)
    assert out == total if total else out < 64

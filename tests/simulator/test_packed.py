"""A number in 16 bits is noted wherever a kernel keeps it."""

import pytest
import torch

import course_kernels as ck

SOURCE = """__global__ void k(int* out, int n) {
    %s
}"""


@pytest.mark.parametrize(
    "body",
    [
        "*out = (*out + n) & 0xffff;",
        "__shared__ volatile unsigned short count; count = n; *out = count;",
        "unsigned short counts[16] = {}; counts[n % 16] = n; *out = counts[*out];",
    ],
)
def test_16_bits_are_noted(body):
    report = ck.trace(ck.compile(SOURCE % body).k[1, 1], torch.zeros(1).int(), 40_000)
    assert report.packed == {2: (40_000, 16)}

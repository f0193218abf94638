"""The lessons' prose leans on these properties of the samples."""

import pytest
import torch

from course_kernels import samples

MAKERS = [samples.noise, samples.photograph, samples.text, samples.weights]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("n", [0, 1, samples.PERIOD, 2 * samples.PERIOD + 5])
def test_any_length_is_a_prefix_of_one_sequence(make, n):
    x = make(n)
    assert (x.shape, x.dtype) == ((n,), torch.uint8)
    assert torch.equal(x, make(samples.PERIOD).repeat(3)[:n])


@pytest.mark.parametrize(
    ("make", "value", "least"),
    [(samples.photograph, 255, 0.15), (samples.text, ord(" "), 0.15), (samples.weights, 128, 0.04)],
)
def test_commonest_value(make, value, least):
    counts = torch.bincount(make(samples.PERIOD))
    assert counts[value] > 0.95 * counts.max()
    assert counts[value] > least * samples.PERIOD


def test_negative_length_is_refused():
    with pytest.raises(ValueError, match="cannot be -1"):
        samples.noise(-1)

"""Several dimensions at once."""

import math

import pytest
import torch
from reduce.like_torch import assert_like_torch, noise, placed

import course_kernels as ck
from course_kernels.runtime import recording

OPS = ("sum", "max", "min", "mean", "var", "logsumexp")
DTYPES = (torch.float32, torch.float64, torch.float32, torch.bfloat16, torch.float16)
NCHW, CHANNELS_LAST = (0, 1, 2, 3), (0, 2, 3, 1)

# name: (shape, the order of its dimensions in memory, dim, the launches in the simulator)
MODELS = {
    "batch norm, large images": ((3, 5, 13, 13), NCHW, (0, 2, 3), "wide_rows merge"),
    "batch norm, huge images": ((2, 3, 99, 101), NCHW, (0, 2, 3), "wide_rows merge"),
    "batch norm, small images": ((70, 6, 7, 7), NCHW, (0, 2, 3), "tall_columns merge"),
    "batch norm, a small batch": ((3, 6, 7, 7), NCHW, (0, 2, 3), "narrow_rows merge"),
    "batch norm, channels last": ((5, 40, 7, 7), CHANNELS_LAST, (0, 2, 3), "tall_columns"),
    "global pooling": ((3, 5, 7, 7), NCHW, (-1, -2), "narrow_rows"),
    "global pooling, channels last": ((3, 40, 5, 5), CHANNELS_LAST, [2, 3], "short_columns"),
    "2 x 2 pooling": ((6, 5, 2, 12, 2), range(5), (2, 4), "patches"),
    "5 x 3 pooling, an odd width": ((6, 5, 5, 7, 3), range(5), (2, 4), "patches"),
    "2 x 3 pooling, channels last": ((2, 12, 3, 2, 5, 3), (0, 2, 3, 4, 5, 1), (3, 5), "patches"),
    "group norm, channels last": ((2, 8, 5, 6, 7), (0, 3, 4, 1, 2), (2, 3, 4), "tall_columns merge"),
    "each head and feature": ((3, 4, 20, 36), NCHW, (0, 2), "short_columns merge"),
    "4 x 4 pooling": ((3, 4, 8, 4), NCHW, (1, 3), "patches"),
}


def stored_in(order, values, device, offset=0):
    order = list(order)
    return placed(values.permute(order), device, offset).permute([order.index(d) for d in sorted(order)])


@pytest.mark.parametrize("model", MODELS)
def test_the_layouts_of_models_are_read_where_they_lie(model, device):
    shape, order, dim, kernels = MODELS[model]
    number = list(MODELS).index(model)
    values = noise(shape, DTYPES[number % len(DTYPES)])
    if number % 3:
        values.view(-1)[[0, -1]] = torch.tensor([-math.inf, math.nan], dtype=values.dtype)
    x, op = stored_in(order, values, device, number % 2 * 3), OPS[number % len(OPS)]
    with recording() as reports, torch.autograd.profiler.profile(record_shapes=True) as profile:
        ck.reduce(x, op, dim)
    copied = [event.input_shapes[0] for event in profile.function_events if event.name == "aten::copy_"]
    assert all(math.prod(shape) < x.numel() for shape in copied)
    assert device.type == "cuda" or [report.kernel for report in reports] == kernels.split()
    assert_like_torch(x, op, dim)


@pytest.mark.parametrize(
    ("shape", "op", "dtype"),
    [
        ((1, 5, 3, 68), "sum", torch.float32),
        ((3, 7, 11, 136), "var", torch.bfloat16),
        ((1, 30, 2, 1036), "var", torch.float32),  # blocks share a channel
        ((2, 9, 4, 1000), "max", torch.float64),  # a large block for each
    ],
)
def test_aligned_planes_take_one_launch(shape, op, dtype, device):
    x = noise(shape, dtype).to(device)
    with recording() as reports:
        assert_like_torch(x, op, (1, 3))
    assert device.type == "cuda" or {report.kernel for report in reports} == {"wide_rows"}


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(
    ("shape", "op", "dtype"),
    [
        ((2, 50, 4, 67), "sum", torch.float32),
        ((1, 70, 8, 169), "var", torch.bfloat16),  # a thread has several of the ends
        ((1, 40, 2, 1038), "max", torch.float32),  # blocks share a channel
    ],
)
def test_ragged_planes_take_one_launch_if_the_images_are_aligned_alike(shape, op, dtype, offset, device):
    x = placed(noise(shape, dtype), device, offset)
    with recording() as reports:
        assert_like_torch(x, op, (1, 3))
    assert device.type == "cuda" or {report.kernel for report in reports} == {"wide_rows"}


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_orders_and_dimensions(seed, device):
    torch.manual_seed(seed)
    shape = torch.tensor([1, 2, 3, 4, 10])[torch.randint(5, (6,))].tolist()
    dim = (torch.randperm(6)[: 2 + seed % 3] - 6 * (seed % 2)).tolist()
    x = stored_in(torch.randperm(6).tolist(), noise(shape), device, seed % 4)
    assert_like_torch(x, "sum", dim)
    assert ck.reduce(x, "sum", dim, keepdim=True).shape == x.sum(dim, keepdim=True).shape


@pytest.mark.parametrize("shape", [(2, 2, 4, 2), (3, 2, 2, 128)])
def test_a_variance_that_fits_is_found_though_the_squares_overflow(shape, device):
    assert_like_torch(1e19 * noise(shape).clamp(-1.5, 1.5).to(device), "var", (1, 3))


def test_three_separate_dimensions_gaps_and_no_dimension(device):
    x = noise((2, 3, 4, 5, 6)).to(device)
    assert_like_torch(x, "sum", (0, 2, 4))
    assert_like_torch(x[:, 1:, ::2], "sum", (0, 2))
    assert_like_torch(x, "sum", ())
    assert_like_torch(x[0, 0, 0, 0, 0], "sum", (-1,))


@pytest.mark.filterwarnings("ignore:var")
def test_empty_dimensions(device):
    x = torch.empty(2, 0, 3, 4, device=device)
    for op in ("sum", "var"):
        assert_like_torch(x, op, (1, 3))
    assert_like_torch(x, "max", (0, 3))
    with pytest.raises(IndexError, match="no elements"):
        ck.reduce(x, "max", (1, 3))


@pytest.mark.parametrize("dim", [(0, 2), (2, 1)])
def test_an_index_counts_through_the_reduced_dimensions_as_they_are_shaped(dim, device):
    x = noise((3, 4, 5)).to(device)
    for view in (x, x.permute(2, 1, 0), x.permute(1, 2, 0)):
        flat = view.movedim(sorted(dim), (1, 2)).flatten(1)
        assert torch.equal(ck.reduce(view, "argmax", dim), flat.argmax(1))

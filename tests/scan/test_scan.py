import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import course_kernels as ck
from course_kernels.kernels.reduce.operators import OperatorError
from course_kernels.runtime import recording
from course_kernels.simulator import GPUS, simulating

IN_TORCH = {
    "sum": torch.cumsum,
    "max": lambda x, dim: x.cummax(dim).values,
    "min": lambda x, dim: x.cummin(dim).values,
}
# The elements' digits, read as one number modulo 2³²: it changes if any two of them swap.
DIGITS = """
struct Digits {
    struct State { unsigned scale, number; };
    State identity() { return {1, 0}; }
    State lift(float x, long long index) { return {3, unsigned(int(x))}; }
    State combine(State a, State b) { return {a.scale * b.scale, a.number * b.scale + b.number}; }
    long long finish(State s, long long n) { return s.number; }
};"""


def whole(shape, device, dtype=torch.float32):
    """Small whole numbers, which add up exactly in any order."""
    values = torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(0))
    return values.to(device, dtype)


def assert_same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((3001, 4), 1),  # rows that end with their tile
        ((900, 33), 1),  # rows that cross from one tile to the next
        ((3, 30_001), -1),  # rows of several tiles
        ((9000, 3), 0),  # a tile as wide as the matrix
        ((3, 700, 45), 1),
        ((1300, 100), 0),  # enough tiles for notes that stand for groups
        ((2500, 197), 0),  # the widest such tiles take larger blocks
        ((2, 150, 1001), 1),  # strips, with every row aligned differently
        ((20, 301), 0),
        ((5, 1028), 0),  # too short for a tile
        ((2, 11, 1001), 1),
    ],
)
def test_every_mapping(shape, dim, device):
    x = whole(shape, device)
    assert_same(ck.scan(x, "sum", dim), x.cumsum(dim))


@pytest.mark.parametrize(
    ("op", "dtype", "shape"),
    [
        ("sum", torch.float16, (200, 3)),
        ("sum", torch.float64, (300, 67)),
        ("sum", torch.bool, (10_000,)),
        ("sum", torch.int32, (100, 301)),
        ("sum", torch.int8, (3, 1000)),
        ("max", torch.bfloat16, (400, 301)),
        ("max", torch.uint8, (50, 5)),
        ("min", torch.int64, (10_000,)),
    ],
)
def test_types_are_those_of_torch(op, dtype, shape, device):
    x = whole(shape, device, dtype)
    assert_same(ck.scan(x, op, 0), IN_TORCH[op](x, 0))


def test_integers_are_exact_and_halves_are_added_as_floats(device):
    x = torch.tensor([2**62 + 1, -3, 2**31], device=device)
    assert_same(ck.scan(x), x.cumsum(0))
    ones = torch.ones(5000, dtype=torch.float16, device=device)  # 2048 + 1 is 2048 in float16
    assert_same(ck.scan(ones), torch.arange(1, 5001, device=device).half())


@pytest.mark.parametrize(("op", "first"), [("sum", 0), ("max", -math.inf), ("min", math.inf)])
def test_nan_infinities_and_exclusive(op, first, device):
    x = whole((4, 5000), device)
    x[0, 7], x[1, 4000], x[2, 9], x[2, 4999] = math.nan, math.inf, -math.inf, math.inf
    expected = IN_TORCH[op](x, 1)
    assert_same(ck.scan(x, op, 1), expected)
    assert_same(ck.scan(x, op, 1, exclusive=True), torch.nn.functional.pad(expected, (1, -1), value=first))


@pytest.mark.parametrize(("op", "dtype", "first"), [("max", torch.bool, False), ("min", torch.int8, 127)])
def test_an_exclusive_scan_starts_at_the_end_of_a_narrow_type(op, dtype, first, device):
    x = torch.tensor([0, 1], dtype=dtype, device=device)
    assert ck.scan(x, op, exclusive=True).tolist() == [first, 0]


@given(rows=st.integers(0, 40), columns=st.sampled_from([0, 1, 7]), shift=st.integers(0, 3), data=st.data())
def test_empty_shifted_and_strided(rows, columns, shift, data, device):
    x = whole((rows * columns + shift,), device)[shift:].view(rows, columns)
    x = data.draw(st.sampled_from([x, x.T, x[::2], x[:1].expand(3 if rows else 0, columns)]))
    assert_same(ck.scan(x, "sum", 1), x.cumsum(1))
    assert_same(ck.scan(x, "sum"), x.flatten().cumsum(0))


@pytest.mark.parametrize(("width", "shift"), [(257, 0), (385, 0), (385, 1)])
def test_wide_ragged_tiles_of_a_gpu_with_much_shared_memory(width, shift, device):
    rows = 2000 if device.type == "cuda" else 50
    x = whole((3 * rows * width + shift,), device)[shift:].view(3, rows, width)
    with simulating(GPUS["H100"]):
        assert torch.equal(ck.scan(x, "sum", 1), x.cumsum(1))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.int8, torch.int64])
@pytest.mark.parametrize("shape", [(3, 1_000_003, 1), (1, 100_001, 37), (2, 5001, 601)])
def test_full_tiles_are_stored_whole_from_any_alignment(shape, dtype):
    values = whole((math.prod(shape) + 1,), torch.device("cuda"), dtype)
    for x in (values[:-1].view(shape), values[1:].view(shape)):
        expected = x.cpu().double().cumsum(1)
        found = ck.scan(x, "sum", 1).cpu()
        assert torch.equal(found, expected.to(found.dtype))


def test_shifted_strips_and_single_numbers(device):
    x = whole((150 * 300 + 1,), device)[1:].view(150, 300)
    assert_same(ck.scan(x, "sum", 0), x.cumsum(0))
    assert_same(ck.scan(x[0, 0], "sum", -1), x[0, 0])
    assert_same(ck.scan(x[0, 0]), x[0, :1])


@pytest.mark.parametrize(("shape", "dim"), [((300_000, 1), 0), ((2, 2500, 40), 1)])
def test_an_operator_that_does_not_commute_stays_in_order(shape, dim, device):
    x = whole(shape, device).abs()
    got = ck.scan(x, ck.Operator(DIGITS), dim).movedim(dim, 0)
    digits = x.long().movedim(dim, 0)
    assert_same(got[0], digits[0])
    assert_same(got[1:], (3 * got[:-1] + digits[1:]) % 2**32)


def test_an_operator_is_given_its_index_and_count(device):
    source = DIGITS.replace("{3, unsigned(int(x))}", "{1, unsigned(index)}").replace(
        "s.number;", "s.number + n;"
    )
    got = ck.scan(torch.zeros(300, 37, device=device), ck.Operator(source), 1)
    assert_same(got, (torch.arange(37, device=device) + 1).cumsum(0).expand(300, 37))


def test_a_broken_law_is_refused():
    with pytest.raises(OperatorError, match="not associative"):
        ck.scan(torch.ones(5), ck.Operator(DIGITS.replace("* b.scale + b.number", "- b.number")))


@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (("cumsum",), ValueError, "sum, max, min"),
        ((0,), TypeError, "op must be"),
        (("sum", 2), IndexError, "-2 to 1"),
        (("sum", (0, 1)), TypeError, "one int"),
        (("sum", True), TypeError, "one int"),
        (("sum", 0, 1), TypeError, "True or False"),
    ],
)
def test_bad_arguments(arguments, error, words):
    with pytest.raises(error, match=words):
        ck.scan(torch.ones(2, 3), *arguments)


@pytest.mark.parametrize(("dim", "exclusive"), [(None, False), (0, True), (1, False)])
def test_gradients_of_the_sum(dim, exclusive, device):
    def in_torch(x):
        x = x.flatten() if dim is None else x
        return x.cumsum(dim or 0) - x * exclusive

    x = whole((5, 7), device).requires_grad_()
    weights = torch.arange(35.0, device=device).view(in_torch(x).shape)
    got = torch.autograd.grad(ck.scan(x, "sum", dim, exclusive), x, weights)
    assert_same(got, torch.autograd.grad(in_torch(x), x, weights))
    _, tangent = torch.func.jvp(lambda x: ck.scan(x, "sum", dim, exclusive), (x.detach(),), (x.detach(),))
    assert_same(tangent, in_torch(x.detach()))


def test_no_gradient_is_dropped():
    x = torch.ones(3, requires_grad=True)
    for call in (lambda: ck.scan(x, "max"), lambda: ck.rung("scan")(x)):
        with pytest.raises(ValueError, match=r"x.detach\(\)"):
            call()


def test_vmap_takes_one_launch(device):
    x = whole((5, 7, 3), device)
    with recording() as reports:
        got = torch.vmap(lambda sample: ck.scan(sample, "sum", 0), in_dims=2)(x)
    assert_same(got, x.movedim(2, 0).cumsum(1))
    assert len(reports) == (device.type == "cpu")


def test_compiles_as_one_graph(device):
    x = whole((5, 7), device).requires_grad_()
    compiled = torch.compile(lambda x: ck.scan(2 * x, "sum", 1), fullgraph=True, backend="aot_eager")
    assert_same(compiled(x), 2 * x.cumsum(1))

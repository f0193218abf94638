"""A student's own operator, and the build of every mapping for every GPU."""

import functools
import re

import pytest
import torch

import course_kernels as ck
from course_kernels.kernels.reduce.built_in import BUILT_IN, built_in, result_type
from course_kernels.kernels.reduce.mappings.choosing import choose
from course_kernels.kernels.reduce.mappings.jobs import Job
from course_kernels.kernels.reduce.mappings.layout import Layout

# Not commutative: the elements are the digits of a number, kept modulo 2^32.
DIGITS = """
struct Digits {
    struct State { unsigned value = 0, scale = 1; };
    State identity() { return {}; }
    State lift(float x, long long index) { return {unsigned(x) + unsigned(index), 31}; }
    State combine(State a, State b) { return {a.value * b.scale + b.value, a.scale * b.scale}; }
    long long finish(State s, long long n) { return s.value + n; }
};"""
ANY_NEGATIVE = """
struct Chunk {  // the name of one of ours
    static constexpr bool COMMUTATIVE = true;
    __device__ static bool identity() { return false; }
    __device__ static bool lift(float x, long long) { return x < 0; }
    __device__ static bool combine(bool a, bool b) { return a || b; }
    __device__ static bool finish(bool found, long long) { return found; }
};"""
RANGE = """struct Range {
    float2 identity() { return {INFINITY, -INFINITY}; }
    float2 lift(float x, long long index) { return {x, x}; }
    float2 combine(float2 a, float2 b) { return {fminf(a.x, b.x), fmaxf(a.y, b.y)}; }
    float finish(float2 s, long long n) { return s.y - s.x; }
};"""


@pytest.fixture(scope="module")
def digits():
    return ck.Operator(DIGITS)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        ((150, 7), 1),
        ((5, 3000), 1),
        ((2, 30_001), 1),
        ((2, 30, 6), 1),
        ((2, 30, 40), 1),
        ((600, 32), 1),
        ((3000, 3), 0),
        ((2, 1500, 12), 1),
        ((2, 301, 20), 1),
        ((301, 33), 0),
        ((2, 0), 1),
    ],
)
def test_elements_are_combined_in_order_with_their_indices(digits, shape, dim, device):
    x = torch.randint(10, shape, generator=torch.Generator().manual_seed(0))
    n = shape[dim]
    scales = torch.tensor([pow(31, n - 1 - i, 2**32) for i in range(n)], dtype=torch.int64)
    expected = ((x.movedim(dim, -1) + torch.arange(n)) * scales % 2**32).sum(-1) % 2**32 + n
    assert torch.equal(ck.reduce(x.float().to(device), digits, dim).cpu(), expected)


@pytest.mark.parametrize("inner", [1, 3])
def test_thousands_of_pieces_are_merged_in_order(digits, inner, device):
    states = Layout(1, 1, 1, 9001, inner)
    values = torch.randint(100, (states.second, inner), generator=torch.Generator().manual_seed(0))
    pieces = torch.stack([values, torch.full_like(values, 31)], -1).to(device, torch.int32)
    out = torch.empty(inner, dtype=torch.int64, device=device)
    job = Job(digits, torch.float32, torch.int64, states, 0, out.get_device())
    job.completed(lambda x, partials: partials.copy_(x.view(-1).view(torch.uint8)), states.second)(
        pieces, out
    )
    numbers = [functools.reduce(lambda a, b: (31 * a + b) % 2**32, column) for column in values.T.tolist()]
    assert out.tolist() == [number + states.second for number in numbers]


def test_order_is_that_of_the_shape_not_of_the_memory(digits, device):
    x = torch.arange(12.0, device=device).view(3, 4).T
    assert ck.reduce(x, digits) == ck.reduce(x.contiguous(), digits)


def test_a_state_of_one_byte_and_a_boolean_result(device):
    operator = ck.Operator(ANY_NEGATIVE)
    x = (torch.randn(70, 1000, generator=torch.Generator().manual_seed(0)) + 3).to(device)
    for dim in (0, 1, None):
        torch.testing.assert_close(ck.reduce(x, operator, dim), (x < 0).any(dim))


def test_a_float_result_has_the_type_of_the_input_and_refuses_gradients(device):
    operator, x = ck.Operator(RANGE), torch.tensor([[1.0, 5, 2], [0, 0, -1]], device=device).half()
    torch.testing.assert_close(ck.reduce(x, operator, 1), x.amax(1) - x.amin(1))
    with pytest.raises(ValueError, match="gradient would be dropped"):
        ck.reduce(x.requires_grad_(), operator, 1)


def test_an_operator_may_build_on_ours(device):
    norm = ck.Operator("""#include "operators.cuh"
        struct Norm : Sum {
            float lift(float x, long long index) { return x * x; }
            float finish(float sum, long long n) { return sqrtf(sum); }
        };""")
    assert ck.reduce(torch.tensor([3.0, 4.0], device=device), norm) == 5


def test_an_inherited_lift_batch_does_not_override_a_new_lift(device):
    largest_magnitude = ck.Operator("""#include "operators.cuh"
        struct Magnitude : ArgBest<1, unsigned> {
            State lift(float x, long long index) { return {fabsf(x), unsigned(index)}; }
        };""")
    assert ck.reduce(torch.tensor([3.0, -4.0, 1.0, 2.0], device=device), largest_magnitude) == 1


@pytest.mark.parametrize(
    ("struct", "commutative", "own_lift_batch"),
    [
        ("struct Mine final : Var {};", True, False),
        ("struct Mine : Sum { static constexpr bool COMMUTATIVE = false; };", False, False),
        ("struct Mine : Sum { template <class B> static float lift_batch(B x) { return 0; } };", True, True),
        ("struct Mine : Sum { template <class B> auto lift_batch(B x) const { return x[0]; } };", True, True),
        (RANGE, False, False),
    ],
)
def test_optional_members_are_found(struct, commutative, own_lift_batch):
    traits = ck.Operator(f'#include "operators.cuh"\n{struct}').traits
    assert (traits.commutative, traits.own_lift_batch) == (commutative, own_lift_batch)


@pytest.mark.parametrize(
    ("source", "line", "message"),
    [
        (RANGE.replace("{x, x}", "{x, y}"), 3, '"y" is undefined'),
        (RANGE.replace("s.y - s.x;", "s.y - s.x"), 5, "expected"),
        ("// mine\n" + RANGE.replace("combine", "join"), 2, 'no member "combine"'),
        (RANGE.replace("float x, long long index", "float x"), 1, "lift(float x, long long index)"),
        (RANGE.removesuffix(";"), 6, "Add a ;"),
        ("float f(float x) { return x; }", None, "no struct"),
    ],
)
def test_errors_name_the_students_line(source, line, message):
    with pytest.raises(ck.CompileError, match=re.escape(message)) as error:
        ck.Operator(source)
    assert error.value.line == line


def test_results_and_states_that_do_not_fit_are_refused():
    with pytest.raises(TypeError, match="one number"):
        ck.Operator(RANGE.replace("float finish", "float2 finish").replace("s.y - s.x", "s"))
    with pytest.raises(ValueError, match="the most is 64"):
        ck.Operator(DIGITS.replace("scale = 1;", "scale = 1, more[20];"))


LAYOUTS = [
    Layout(2**20, 1, 1, 33, 1),
    Layout(2**16, 1, 1, 1025, 1),
    Layout(1, 1, 1, 2**33, 1),
    Layout(2**10, 1, 1, 8, 2**10),
    Layout(1, 1, 1, 2**20, 5),
    Layout(1, 1, 1, 2**16, 1025),
    Layout(2**10, 2, 56, 2, 1),
]
ARCHITECTURES = (75, 80, 89, 90, 100)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_mapping_operator_and_type_builds(architecture, monkeypatch):
    kernels, original = [], Job.launch

    def noting(job, *arguments, **constants):
        launch = original(job, *arguments, **constants)
        kernels.append(launch.kernel)
        return launch

    monkeypatch.setattr(Job, "launch", noting)
    for i, op in enumerate(BUILT_IN, ARCHITECTURES.index(architecture)):
        layout = LAYOUTS[i % len(LAYOUTS)]
        dtype = (torch.float32, torch.float16, torch.bfloat16, torch.float64)[i // 2 % 4]
        choose(Job(built_in(op, layout.length, dtype=dtype), dtype, result_type(op, dtype), layout, 0, -1))
    names = {kernel.name for kernel in kernels if kernel.module.cubin(architecture)}
    assert names == {"narrow_rows", "wide_rows", "short_columns", "tall_columns", "patches", "merge"}

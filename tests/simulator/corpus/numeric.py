"""Launches of the kernels in numbers.cu. References use float64 or Python's own integers."""

import math

import ml_dtypes
import numpy as np

from .case import Case, Data, Out


def cases():
    for seed, group in enumerate((narrow_floats, functions, rounding, integers)):
        yield from group(Data(seed))


def rows(dtype, *values, tolerance=0):
    return Out(np.array(values).astype(dtype), tolerance=tolerance)


def narrow_floats(data):
    x, y = data.floats(64, dtype=np.float16), data.floats(64, dtype=np.float16)
    a, b = np.float64(x), np.float64(y)
    results = [a + b, a - b, a * b, a / b, a * b + a, -a, abs(a), np.maximum(a, b), np.minimum(a, b)]
    results += [np.where(a < b, a, 1), abs(a) ** 0.5, np.exp(a), np.log(abs(b)), a // 1, (a + b).clip(0, 1)]
    yield Case("half_arithmetic", 1, 64, [x, y, rows(np.float16, *results)])

    t = np.arange(64)
    results = [a + b, a * b, a * b + a, np.maximum(a, b), a > b, a[t ^ 1], np.maximum(a * b + b, 0), 3 * a]
    yield Case("half2_arithmetic", 1, 32, [x, y, rows(np.float16, *results, -a, np.exp(a), a[t ^ 2])])

    x, y = x.astype(ml_dtypes.bfloat16), y.astype(ml_dtypes.bfloat16)
    a, b = x.astype(np.float64), y.astype(np.float64)
    results = [a + b, a - b, a * b, a * b + a, np.minimum(a, b), abs(a), a + b, a / b, np.float32(a) * 1.7]
    yield Case("bfloat_arithmetic", 1, 32, [x, y, rows(ml_dtypes.bfloat16, *results)])


def functions(data):
    erf, lgamma = np.vectorize(math.erf), np.vectorize(math.lgamma)
    x = data.floats(64)
    v, p = np.float64(x), np.float64(abs(x) + 0.1)
    results = [np.exp(v), 2**v, np.expm1(v), np.log(p), np.log2(p), np.log10(p), np.log1p(p), p**0.5, p**-0.5]
    results += [np.cbrt(v), np.sin(v), np.cos(np.float64(x * 1e6)), np.tan(v), np.tanh(v), np.sinh(v)]
    results += [np.arctan(v), np.arctan2(v, p), np.arcsin(v / 8), p**v, erf(v), np.hypot(v, p), np.fmod(v, p)]
    results += [lgamma(p), 1 / (1 + np.exp(-v))]
    yield Case("float_math", 1, 64, [x, rows(np.float32, *results, tolerance=5e-7)])

    results = [np.exp(v), np.log(p), np.sin(v), np.cos(v), p**v, v / p, 1 / p, v.clip(0, 1), p**-0.5]
    yield Case("fast_math", 1, 64, [x, rows(np.float32, *results, tolerance=2e-6)])

    v = data.floats(64, dtype=np.float64)
    p = abs(v) + 0.1
    results = [np.exp(v), np.log(p), p**0.5, p**-0.5, np.sin(v), np.cos(v * 1e12), np.tanh(v)]
    results += [np.arctan2(v, p), p**v, erf(v), v / p, np.cbrt(v), np.fmod(v, p), v // 1, v * p + v]
    yield Case("double_math", 1, 64, [v, rows(np.float64, *results, tolerance=2e-15)])


def directed(exact, dtype, towards):
    """`exact` rounded to `dtype` in the direction of `towards`."""
    nearest = exact.astype(dtype)
    overshot = np.where(towards > exact, nearest < exact, nearest > exact)
    return np.where(overshot, np.nextafter(nearest, dtype(towards)), nearest)


def rounding(data):
    edges = [0.5, 1.5, 2.5, -0.5, -2.5, -0.0, 3e9, -3e9, 1e5, np.inf, -np.inf, np.nan]
    x = np.float32([*edges, *data.floats(20)])
    v, tenth = np.float64(x), np.float64(np.float32(0.1))
    with np.errstate(all="ignore"):
        results = [np.floor(v), np.ceil(v), np.trunc(v), np.rint(v), np.trunc(v + np.copysign(0.5, v))]
        results += [np.copysign(2, v), np.fmin(v, 1), np.fmax(v, 1), directed(v + tenth, np.float32, -np.inf)]
        results += [directed(v * tenth, np.float32, np.inf), directed(v, np.float16, 0)]
    finite = np.nan_to_num(v)
    whole = [f(finite).clip(-(2**31), 2**31 - 1) for f in (np.trunc, np.rint, np.floor, np.ceil)]
    whole += [finite.clip(0, 2**32 - 1), np.isnan(v), np.isinf(v), ~(v < 2.5)]
    yield Case("rounding", 1, 32, [x, rows(np.float32, *results), rows(np.int32, *np.int64(whole))])


def signed(value, bits=32):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def bit_tricks(a, b):
    both, shift = a << 32 | b, b & 31
    results = [a.bit_count(), 32 - a.bit_length(), (a & -a).bit_length(), int(f"{a:032b}"[::-1], 2)]
    results += [both.bit_count(), 64 - both.bit_length(), (both & -both).bit_length()]
    results += [both << shift >> 32, both >> shift, a * b >> 32, signed(a) * signed(b) >> 32]
    results += [a % 2**24 * (b % 2**24), a >> 7 & 0x1FF, signed(a) >> shift, abs(a - b) + 1, (a + b) // 2]
    return [*results, (a & b) ^ (~a | 0xFF)]


def byte_tricks(a, b):
    p, q = (np.int64(list(word.to_bytes(4, "little"))) for word in (a, b))
    halves = (a + b) % 2**16 | (a >> 16) + (b >> 16) << 16
    bytewise = [p[::-1], [p[0], q[1], p[2], q[3]], p + q, (p + q).clip(0, 255), (p - q).clip(0, 255)]
    bytewise += [np.maximum(p, q), np.minimum(signed(p, 8), signed(q, 8)), abs(p - q), 255 * (p > q)]
    words = [int.from_bytes(np.int64(w).astype(np.uint8), "little") for w in [*bytewise, (p + q + 1) // 2]]
    return [*words, halves, abs(p - q).sum(), p @ q + 3, signed(p, 8) @ signed(q, 8) + 3]


def c_divmod(a, b):
    quotient = abs(a) // abs(b) * (1 if a * b > 0 else -1)
    return quotient, a - quotient * b


def integer_division(a, b):
    low = signed(a)
    results = [*c_divmod(a, b), *c_divmod(low, b), c_divmod(low, 7)[0], low % 2**32 % 10]
    results += [c_divmod(a, 1000003)[0], a * a >> 64, signed(a, 8), a % 2**16, abs(a), int(float(a))]
    return [*results, low * b]


def integers(data):
    def launch(reference, x, y):
        results = [
            [signed(int(value), 64) for value in reference(a, b)]
            for a, b in zip(x.tolist(), y.tolist(), strict=True)
        ]
        return Case(reference.__name__, 1, len(x), [x, y, rows(x.dtype, *np.int64(results).T)])

    x, y = data.ints(2, 64, low=0, high=2**32, dtype=np.uint32)
    x[:5], y[:5] = [0, 0, 1, 2**31, 2**32 - 1], [0, 32, 2**32 - 1, 2**31, 2**32 - 1]
    yield launch(bit_tricks, x, y)
    yield launch(byte_tricks, x, y)
    wide = data.ints(64, low=-(2**62), high=2**62, dtype=np.int64) >> np.arange(64) % 50
    yield launch(integer_division, wide, data.ints(64) | 1)

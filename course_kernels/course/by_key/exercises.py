"""Lesson 16: scatters with atomics of one's own, and segments of any length."""

import math
from collections.abc import Callable
from typing import Any

import torch

from course_kernels.grading import Cuda, Mistake
from course_kernels.grading.checker import data, rules, scale
from course_kernels.grading.checker.far_cases import FAR, FarCase, after_zeros
from course_kernels.runtime import cdiv

Inputs = dict[str, Any]
_SCATTER = "const float* x, const int* keys, float* out, int n"
_SEGMENTS = "const float* x, const int* offsets, float* out"
_GPU_SIZE = (1 << 22) + 3
_LONGEST_SPREAD = 400
_CPU = torch.device("cpu")
_GPUS_NAN = float(torch.tensor(0x7FFFFFFF, dtype=torch.int32).view(torch.float32))  # not Python's bits
_IDLE_LANES = "A lane past the end stays for its group's calls, but must not touch memory."
_LAST_OFFSET = "There are segments + 1 offsets, and the last of them is n."


def _below(limit: int, n: int, device: torch.device, seed: int) -> torch.Tensor:
    generator = torch.Generator(device).manual_seed(seed + 1000)  # not the seed of the values
    return torch.randint(limit, (n,), generator=generator, device=device, dtype=torch.int32)


def _keyed(x: torch.Tensor, keys: torch.Tensor, identity: float) -> Inputs:
    """The table ends with a key that no value has."""
    return {"x": x, "keys": keys.int(), "out": x.new_full((int(keys.max()) + 2,), identity)}


def _lowest(x: torch.Tensor, keys: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    return out.scatter_reduce(0, keys.long(), x, "amin")


def _products(x: torch.Tensor, keys: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    return out.scatter_reduce(0, keys.long(), x, "prod")


def _heights(n: int, device: torch.device, seed: int) -> Inputs:
    return _keyed(data.long_fractions(n, device, seed), _below(n // 4 + 1, n, device, seed), math.inf)


def _every_pair(choices: list[float], n: int, device: torch.device) -> Inputs:
    """Each key gets two of the choices. What the table holds comes first in any order of the threads."""
    values = torch.tensor(choices, device=device)
    triples = torch.cartesian_prod(values[~values.isnan()], values, values)
    triples = triples[torch.arange(cdiv(n, 2), device=device) % len(triples)]
    keys = torch.arange(n, dtype=torch.int32, device=device) // 2
    return {"x": triples[:, 1:].flatten()[:n], "keys": keys, "out": triples[:, 0].contiguous()}


def _negative_zeros_and_infinities(n: int, device: torch.device) -> Inputs:
    return _every_pair([-0.0, 0.0, -3.0, 5.0, math.inf, -math.inf], n, device)


def _nans_of_both_signs(n: int, device: torch.device) -> Inputs:
    return _every_pair([math.nan, -math.nan, _GPUS_NAN, -3.0, 5.0, math.inf, -math.inf], n, device)


def _falling_values_for_one_key(n: int, device: torch.device) -> Inputs:
    x = data.falling_values(n, device) - n // 2
    return _keyed(x, torch.zeros_like(x), math.inf)


def _factors(n: int, device: torch.device, seed: int) -> Inputs:
    """Each stretch of 64 values has four keys of its own. Powers of two multiply exactly."""
    x = torch.tensor([2, -2, 0.5, -0.5], device=device)[_below(4, n, device, seed + 1)]
    return _keyed(x, torch.arange(n, device=device) // 64 * 4 + _below(4, n, device, seed), 1)


def _keys_that_share_their_low_bits(n: int, device: torch.device, seed: int) -> Inputs:
    made = _factors(n, device, seed)
    return _keyed(made["x"], made["keys"] % 4 * 2**16 + made["keys"] // 4, 1)


def _one_hot_key(n: int, device: torch.device) -> Inputs:
    """Every warp has a factor that shows if it is lost. For n below 4,000, no order overflows."""
    x = torch.ones(n, device=device)
    x[::32] = -2
    return _keyed(x, torch.zeros_like(x), 1)


def _nans_that_other_warps_meet(n: int, device: torch.device, seed: int) -> Inputs:
    made = _factors(n, device, seed)
    made["x"][::97] = math.nan
    return made


def _segment_count(n: int) -> int:
    return n // 4 + 8


def _lengths(n: int, longest: int, device: torch.device, seed: int) -> torch.Tensor:
    """They add up to n. Most are near 8 and one is `longest`. Some are 0: at both ends, and in runs."""
    rest, count = n - longest, (n - longest) // 8 + 1
    short = torch.bincount(_below(count, rest, device, seed), minlength=count)
    filled = torch.cat([short, short.new_tensor([longest])])
    places = data.distinct(_segment_count(n) - 2, device, seed)[: len(filled)].long()
    return filled.new_zeros(_segment_count(n)).index_copy(0, places, filled)


def _segmented(x: torch.Tensor, lengths: torch.Tensor) -> Inputs:
    """All that any of the segments' signatures asks for."""
    return {
        "x": x,
        "keys": torch.repeat_interleave(lengths).int(),
        "offsets": torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]).int(),
        "segments": len(lengths),
    }


def _uneven_segments(n: int, device: torch.device, seed: int) -> Inputs:
    return _segmented(data.quarters(n, device, seed), _lengths(n, n // 2, device, seed))


def _modest_segments(n: int, device: torch.device, seed: int) -> Inputs:
    lengths = _lengths(n, min(n // 2, _LONGEST_SPREAD), device, seed)
    return _segmented(data.distinct(n, device, seed) - n // 2, lengths)


def _huge_values_of_one_sign_a_segment(n: int, device: torch.device, seed: int) -> Inputs:
    made = _modest_segments(n, device, seed)
    return made | {"x": data.huge_positive_values(n, device, seed) * (-1) ** made["keys"]}


def _spreads_that_overflow(n: int, device: torch.device, seed: int) -> Inputs:
    made = _modest_segments(n, device, seed)
    return made | {"x": made["x"].sign() * 3e38}


def _huge_segments_beside_small_ones(n: int, device: torch.device, seed: int) -> Inputs:
    """A sum that is the difference of two running sums loses the small ones."""
    made = _uneven_segments(n, device, seed)
    return made | {"x": made["x"] * 2.0 ** (60 * (made["keys"] % 2))}


def _one_long_segment(n: int, device: torch.device, seed: int) -> Inputs:
    """Its extremes come last."""
    return _segmented(data.quarters(n, device, seed).abs().sort()[0], torch.tensor([n], device=device))


def _one_value_a_segment(n: int, device: torch.device, seed: int) -> Inputs:
    return _segmented(data.quarters(n, device, seed), torch.ones(n, dtype=torch.int64, device=device))


def _long_runs_of_empty_segments(n: int, device: torch.device, seed: int) -> Inputs:
    lengths = torch.zeros(900, dtype=torch.int64, device=device)
    lengths[300], lengths[600] = n // 3, n - n // 3
    return _segmented(data.quarters(n, device, seed), lengths)


def _thousands_of_empty_segments(n: int, device: torch.device, seed: int) -> Inputs:
    lengths = torch.zeros(5000, dtype=torch.int64, device=device)
    lengths[1], lengths[-2] = 7, n - 7
    return _segmented(data.quarters(n, device, seed), lengths)


def _a_tile_a_segment(n: int, block: int, make_inputs: object = None) -> int:
    """No hostile case has more segments than values."""
    return cdiv(8 * (n if make_inputs else _segment_count(n)), block)


def _keys_below(keys: torch.Tensor, segments: int, right: bool = False) -> torch.Tensor:
    return torch.searchsorted(keys, torch.arange(segments + 1, device=keys.device), right=right)


def _by_segment(x: torch.Tensor, offsets: torch.Tensor, how: str) -> torch.Tensor:
    return torch.segment_reduce(x, how, offsets=offsets)


def _spreads(x: torch.Tensor, offsets: torch.Tensor, if_empty: float = 0) -> torch.Tensor:
    spreads = _by_segment(x, offsets, "max") - _by_segment(x, offsets, "min")
    return spreads.masked_fill(offsets.diff() == 0, if_empty)


def _far_keys(reference: Callable[..., torch.Tensor]) -> Callable[[], FarCase]:
    def keys_in_the_millions() -> FarCase:
        """Of a warp's four keys, two differ only beyond 24 bits, and two only in a bit that a float drops."""
        n = 257
        small = _factors(n, _CPU, 0)
        keys = torch.arange(len(small["out"]))
        places = keys // 4 * 4 + torch.tensor([0, 1 << 24, FAR - 1, FAR])[keys % 4]
        out = scale.zeros(small["out"], [FAR + len(keys)]).index_copy_(0, places, small["out"])
        arguments = small | {"keys": places[small["keys"]].int(), "out": out, "n": n}
        return FarCase(arguments, n, places, reference(**small))

    return keys_in_the_millions


def _far_search(zeros: int, lowest: int) -> FarCase:
    small = _uneven_segments(257, _CPU, 0)
    keys, segments = after_zeros(zeros, small["keys"] + lowest), lowest + small["segments"]
    places = torch.arange(lowest, segments + 1, dtype=torch.int32)
    out = after_zeros(lowest, torch.full_like(places, data.POISON))
    arguments = {"keys": keys, "out": out, "n": len(keys), "segments": segments}
    return FarCase(arguments, max(len(keys), segments) + 1, places, torch.searchsorted(keys, places))


def _millions_of_keys() -> FarCase:
    return _far_search(FAR, 0)


def _keys_in_the_millions() -> FarCase:
    return _far_search(0, FAR)


def _far_segments(start: float) -> tuple[Inputs, torch.Tensor]:
    """Segments of zeros, then short ones with a positive value at one end: their sum, and their spread."""
    lengths = torch.tensor([201, 3]).repeat_interleave(torch.tensor([FAR // 201 + 1, 16]))
    offsets = torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])
    values = data.distinct(16, _CPU)
    ends = torch.tensor([[1, 0, 0], [0, 0, 1]]).repeat(8, 1)
    x = after_zeros(int(offsets[-17]), (values[:, None] * ends).flatten())
    out = torch.full((len(lengths),), float(start))
    arguments = {"x": x, "offsets": offsets.int(), "out": out, "n": len(x), "segments": len(out)}
    return arguments, after_zeros(len(out) - 16, values)


def _spreads_at_offsets_in_the_millions() -> FarCase:
    arguments, spreads = _far_segments(data.POISON)
    return FarCase(arguments, 8 * len(spreads), torch.arange(len(spreads)), spreads)


def _sums_at_offsets_in_the_millions() -> FarCase:
    arguments, sums = _far_segments(0)
    return FarCase(arguments, cdiv(arguments["n"], 16), torch.arange(len(sums)), sums)


def _one_segment_of_millions() -> FarCase:
    x = scale.zeros(torch.empty(0), [scale.PROMISED_ELEMENTS])
    arguments = {"x": x, "offsets": torch.tensor([0, len(x)]).int(), "out": torch.ones(1), "segments": 1}
    return FarCase(arguments, 8, torch.tensor([0]), torch.zeros(1), bytes_to_load=x.nbytes)


def _millions_of_empty_segments() -> FarCase:
    n = 257
    small = _uneven_segments(n, _CPU, 0)
    sums = _by_segment(small["x"], small["offsets"], "sum")
    out = scale.zeros(sums, [FAR + len(sums)])
    arguments = small | {
        "offsets": after_zeros(FAR, small["offsets"]),
        "out": out,
        "n": n,
        "segments": len(out),
    }
    return FarCase(arguments, cdiv(n, 16), FAR + torch.arange(len(sums)), sums)


_HOSTILE_SEGMENTS = data.cases_with(
    1501, _one_long_segment, _one_value_a_segment, _long_runs_of_empty_segments
)

EXERCISES = [
    Cuda(
        "lowest_by_key",
        _SCATTER,
        inputs=_heights,
        reference=_lowest,
        extra_cases=data.cases_with(
            433,
            _negative_zeros_and_infinities,
            _nans_of_both_signs,
            _falling_values_for_one_key,
            _keys_that_share_their_low_bits,
        ),
        far_cases=[_far_keys(_lowest)],
        rules=[
            rules.avoids(r"atom.*\.cas", "It uses compare-and-swap. One integer atomic can do the job."),
            rules.at_most("global_atomics", 1, "Choose one of the two atomics.", per="element"),
        ],
        mistakes=[
            Mistake(
                "A NaN is lost. Turn each into one that wins its atomic, and that neither atomic displaces.",
                when=lambda got, expected: (expected.isnan() & ~got.isnan()).any(),
            ),
            Mistake(
                "-0.0 has beaten a negative value. It passes the test `>= 0`, yet its sign bit is set.",
                when=lambda got, expected: ((got == 0) & (expected < 0)).any(),
            ),
            Mistake(
                "Of two negative values, the higher was kept. As signed integers they run backwards.",
                when=lambda got, expected: ((expected < got) & (got < 0)).any(),
            ),
        ],
        hints={"race": "Other threads have the same key: one atomic must both compare and store."},
        gpu_size=_GPU_SIZE,
        beside=_lowest,
    ),
    Cuda(
        "product_by_key",
        _SCATTER,
        inputs=_factors,
        reference=_products,
        block=(256, 64),
        sizes=(1, 2, 33, 257, 4099),
        extra_cases=[
            *data.cases_with(3999, _one_hot_key, lost_tries=scale.PROMISED_WARPS),
            *data.cases_with(
                1001,
                _negative_zeros_and_infinities,
                _nans_that_other_warps_meet,
                _keys_that_share_their_low_bits,
            ),
        ],
        far_cases=[_far_keys(_products)],
        rules=[
            rules.at_most("global_atomics", lambda n: n // 2, "Let one lane swap for all its peers."),
            rules.shares_the_input(),
        ],
        hints={
            "mask": _IDLE_LANES,
            "out-of-bounds": _IDLE_LANES,
            "race": "Other warps have the same key, so even a leader must swap, until it succeeds.",
            "step-limit": "Go on from what a failed swap found. Compare bits: no NaN equals itself.",
        },
        gpu_size=_GPU_SIZE,
        beside=_products,
    ),
    Cuda(
        "find_offsets",
        "const int* keys, int* out, int n, int segments",
        inputs=_uneven_segments,
        reference=_keys_below,
        reads_all=False,
        grid=lambda n, block: cdiv(max(n, _segment_count(n)) + 1, block),
        extra_cases=_HOSTILE_SEGMENTS,
        far_cases=[_millions_of_keys, _keys_in_the_millions],
        rules=[rules.no_atomics(), rules.loads_per_thread(64, "Halve the range, or look at two neighbours.")],
        mistakes=[
            Mistake(
                "Those are the segments' ends. Count the keys below s, and not those equal to it.",
                gives=lambda keys, segments: _keys_below(keys, segments, right=True),
            ),
            Mistake(
                "Some offsets are never written. Empty segments have one, as has the end of the last.",
                when=lambda got: (got.abs() == data.POISON).any(),
            ),
        ],
        hints={r"out-of-bounds.* out\[": _LAST_OFFSET},
        gpu_size=_GPU_SIZE,
        beside=_keys_below,
    ),
    Cuda(
        "segment_spreads",
        f"{_SEGMENTS}, int segments",
        inputs=_modest_segments,
        reference=_spreads,
        block=(256, 64),
        sizes=(1, 2, 33, 257, 4099),
        grid=_a_tile_a_segment,
        extra_cases=[
            *_HOSTILE_SEGMENTS,
            *data.cases_with(1001, _huge_values_of_one_sign_a_segment, _spreads_that_overflow),
            *data.cases_with(66_001, _one_value_a_segment, _one_long_segment),
        ],
        far_cases=[_spreads_at_offsets_in_the_millions, _one_segment_of_millions],
        rules=[
            rules.no_atomics(),
            rules.no_shared_memory("A tile's lanes can meet in cg::reduce."),
            rules.loads_per_thread(128, "Let all eight lanes share the segment."),
        ],
        mistakes=[
            Mistake(
                "An empty segment gives the difference of the two identities. It must give 0.",
                gives=lambda x, offsets: _spreads(x, offsets, if_empty=-math.inf),
            ),
            Mistake(
                "A spread is too large. Could a lane's starting value win? Does it read too far?",
                when=lambda got, expected: (got >= expected).all() and got.max() != data.POISON,
            ),
        ],
        hints={
            r"out-of-bounds.* (out|offsets)\[": _LAST_OFFSET,
            "mask": "Each tile must shuffle among its own eight lanes.",
        },
        gpu_size=_GPU_SIZE,
        beside=_spreads,
    ),
    Cuda(
        "even_shares",
        f"{_SEGMENTS}, int n, int segments",
        inputs=_uneven_segments,
        reference=lambda x, offsets: _by_segment(x, offsets, "sum"),
        reads_all=False,
        start=0,
        grid=lambda n, block: cdiv(n, 16 * block),
        block=(64, 256),
        extra_cases=[
            *_HOSTILE_SEGMENTS,
            *data.cases_with(1001, _huge_segments_beside_small_ones, _thousands_of_empty_segments),
            *data.cases_with(66_001, _one_value_a_segment),
        ],
        far_cases=[_sums_at_offsets_in_the_millions, _millions_of_empty_segments],
        rules=[
            rules.loads_per_thread(128, "Share out the values, and search the offsets by halving."),
            rules.at_most("global_atomics", lambda n: n // 4, "Add up in a register while a segment lasts."),
        ],
        mistakes=[
            Mistake(
                "An empty segment has got a sum. The next value's segment may lie several further on.",
                when=lambda got, offsets: got[offsets.diff() == 0].any(),
            ),
        ],
        hints={
            "out-of-bounds": "The last share may be short, and some threads have none.",
            "race": "Several threads hold parts of one segment, so they must add with atomics.",
        },
        gpu_size=_GPU_SIZE,
        beside=lambda x, offsets: _by_segment(x, offsets, "sum"),
    ),
]

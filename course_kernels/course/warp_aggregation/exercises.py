"""Lesson 9: votes, matches, masks in ragged loops, and replicated counters."""

import torch

from course_kernels.grading import Cuda, Launcher, Mistake, Run
from course_kernels.grading.checker import data, rules, scale
from course_kernels.problems import SUM

_NEWLINE = 10
_WHOLE_WARP = "Keep the whole warp together, and give the lanes past the end a harmless value."
_IDLE_LANES = "A lane past the end takes part, but must not touch memory."
_NO_ACTIVEMASK = rules.avoids(
    "activemask",
    "__activemask() names the lanes that happen to run together, which may be too few. "
    "Work out from n who must take part.",
)


def _below(limit: int, n: int, device: torch.device, seed: int) -> torch.Tensor:
    generator = torch.Generator(device).manual_seed(seed)
    return torch.randint(limit, (n,), generator=generator, device=device, dtype=torch.int32)


def _extreme_keys(n: int, device: torch.device, seed: int) -> torch.Tensor:
    """Some differ only in their high bits, and some only in bits that a float drops."""
    keys = torch.tensor([0, 1 << 16, 1 << 30, 2**31 - 2, 2**31 - 1], dtype=torch.int32, device=device)
    return keys[_below(len(keys), n, device, seed)]


def _equal_keys(n: int, device: torch.device) -> torch.Tensor:
    return torch.zeros(n, dtype=torch.int32, device=device)


def _only_newlines(n: int, device: torch.device) -> torch.Tensor:
    return torch.full((n,), _NEWLINE, dtype=torch.uint8, device=device)


def _any_bytes(n: int, device: torch.device, seed: int) -> torch.Tensor:
    return _below(256, n, device, seed).to(torch.uint8)


def _same_key(keys: torch.Tensor) -> torch.Tensor:
    """For each warp, whether lane j (a row) and lane k (a column) hold the same key."""
    warps = data.chunks(keys, 32, fill=-1)
    return warps[:, :, None] == warps[:, None, :]


def _per_lane(pairs: torch.Tensor, n: int) -> torch.Tensor:
    return pairs.sum(2).flatten()[:n]


def _log(n: int, users: int, device: torch.device, seed: int) -> torch.Tensor:
    """Each stretch of 160 events comes from four users, in random order. Users return later."""
    stretch = torch.arange(n, device=device) // 160
    active = _below(users, 4 * (n // 160 + 1), device, seed + 1000)
    active[::8] = 0  # an idle lane that poses as user 0 must show
    return active[4 * stretch + _below(4, n, device, seed)]


def _many_users(n: int, users: int, device: torch.device, seed: int) -> torch.Tensor:
    """The last user is among them."""
    return users - 1 - _below(64, n, device, seed) * 1024


def _seen(log: torch.Tensor, users: int, positions: torch.Tensor) -> torch.Tensor:
    never = torch.full((users,), -1, dtype=torch.int32, device=log.device)
    return never.scatter_reduce(0, log.long(), positions.int(), "amax")


def _last_seen(log: torch.Tensor, users: int) -> torch.Tensor:
    return _seen(log, users, torch.arange(len(log), device=log.device))


def _last_seen_by_lowest_lanes(log: torch.Tensor, users: int) -> torch.Tensor:
    leads = _per_lane(_same_key(log).tril(-1), len(log)) == 0
    return _seen(log[leads], users, leads.nonzero().flatten())


def _nibble_counts(*halves: torch.Tensor) -> torch.Tensor:
    return torch.bincount(torch.cat(halves), minlength=16)


def _a_warps_share(run: Run) -> float:
    """In instructions, however many it takes for a byte, and with room for one warp to clear and merge."""
    return 2500 + 1.25 * run.counters.instructions / run.warps


EXERCISES = [
    Cuda(
        "place_among_peers",
        "const int* keys, int* out, int n",
        inputs=lambda n, device, seed: 1000 * _below(5, n, device, seed),
        reference=lambda keys, n: _per_lane(_same_key(keys).tril(-1), n),
        block=(256, 64),
        extra_cases=data.cases_with(250, _extreme_keys, _equal_keys, block=96),
        rules=[
            rules.uses_match(),
            _NO_ACTIVEMASK,
            rules.no_serial_loop(80, "Count the bits of the mask with __popc."),
        ],
        mistakes=[
            Mistake(
                "The lane counts itself. Keep only the peers below it.",
                gives=lambda keys, n: _per_lane(_same_key(keys).tril(), n),
            ),
            Mistake(
                "That is the size of the whole group. Keep only the peers below this lane.",
                gives=lambda keys, n: _per_lane(_same_key(keys), n),
            ),
            Mistake(
                "The peers in higher lanes are counted too.",
                gives=lambda keys, n: _per_lane(_same_key(keys), n) - 1,
            ),
            Mistake(
                "The first warp is right and the second is not. A lane is threadIdx.x % 32.",
                when=lambda got, expected: (
                    torch.equal(got[:32], expected[:32]) and not torch.equal(got[:64], expected[:64])
                ),
            ),
        ],
        hints={"mask": _WHOLE_WARP, "out-of-bounds": _IDLE_LANES},
        gpu_size=(1 << 20) + 3,
    ),
    Cuda(
        "count_lines",
        "const unsigned char* x, int* out, int n",
        inputs=lambda n, device, seed: (_below(4, n, device, seed) + _NEWLINE - 1).to(torch.uint8),
        reference=lambda x: (x == _NEWLINE).sum(),
        start=0,
        block=(64, 256),
        grid=2,
        extra_cases=[*data.cases_with(4099, _any_bytes), *data.cases_with(270_007, _only_newlines)],
        full_size=scale.PROMISED_ELEMENTS,
        rules=[
            rules.uses("vote", "It takes no vote. Keep the __ballot_sync, and bring every lane to it."),
            _NO_ACTIVEMASK,
            rules.atomics_per_block(1),
            rules.shares_the_input(),
        ],
        hints={"mask": _WHOLE_WARP, "out-of-bounds": _IDLE_LANES},
        gpu_size=None,
    ),
    Launcher(
        "last_seen",
        "log, users",
        inputs=_log,
        vary={"users": (100_000, 7)},
        reference=_last_seen,
        extra_cases=[
            {"n": 1024, "users": 1},
            *data.cases_with(1000, _many_users),
            *data.cases_with(70_001, _equal_keys),
        ],
        full_size=SUM.ranked_size,
        allow=("neg", "sub", "mul"),  # as in -torch.ones(...) and torch.zeros(...) - 1
        rules=[
            rules.uses_match(),
            rules.at_most("global_atomics", lambda n: n // 4, "Let one lane act for all its peers."),
            rules.no_serial_loop(400, "Give each thread one event."),
        ],
        mistakes=[
            Mistake(
                "The lowest lane of a group holds its earliest event. Here the highest should lead.",
                gives=_last_seen_by_lowest_lanes,
            ),
            Mistake(
                "A user who never appears must get -1, not 0.",
                gives=lambda log, users: _last_seen(log, users).clamp(min=0),
            ),
            Mistake(
                "An index of n or more got in: a lane past the end acted as if it had an event.",
                when=lambda got, n: n <= got.max() < n + 1024,
            ),
        ],
        hints={
            "mask": _WHOLE_WARP,
            "out-of-bounds": _IDLE_LANES,
            "race": "Other warps see the same user, so even a leader needs an atomic.",
        },
        gpu_size=(1 << 22) + 3,
    ),
    Cuda(
        "nibble_histogram",
        "const unsigned char* x, int* out, int n",
        reference=lambda x: _nibble_counts(x & 15, x >> 4),
        start=0,
        block=(64, 256),
        grid=3,
        sizes=(1, 2, 33, 257, 50_001),
        extra_cases=data.cases_with(110_003, data.equal_bytes),
        full_size=scale.PROMISED_ELEMENTS,
        rules=[
            rules.avoids("match|vote", "It uses a match or a vote. Let the layout keep the lanes apart."),
            rules.atomics_per_block(16, "Add up the replicas within the block first."),
            rules.at_most("atomic_collisions", 0, "Give each lane a replica of its own."),
            rules.no_bank_conflicts("At every step, each lane of a warp needs a bank to itself."),
            rules.no_serial_loop(_a_warps_share, "Let every warp count, in a grid-stride loop."),
        ],
        mistakes=[
            Mistake("Only one weight of each byte is counted.", when=lambda got, n: got.sum() == n),
        ],
        hints={
            "race": "The block's warps share the replicas: count with atomics, between two barriers.",
            "uninitialized": "Clear every replica, whatever the block's size.",
        },
        gpu_size=None,
    ),
]

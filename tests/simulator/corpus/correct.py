"""Launches of the correct kernels, each with a NumPy reference."""

import ml_dtypes
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .case import Case, Data, Out, zeros


def cases():
    for seed, group in enumerate((memory, banks, algorithms, warps, atomics, groups, language, libraries)):
        yield from group(Data(seed))


def i32(values):
    return np.atleast_1d(values).astype(np.int32)


def memory(data):
    x, y = data.floats(1000), data.floats(1000)
    yield Case("saxpy", 3, 96, [1.5, x, Out(1.5 * x + y, start=y, tolerance=1e-6), 1000])
    for width in (4, 8, 16):
        for stride, offset in ((1, 1), (3, 0), (16, 5)):
            x = data.floats(150 * stride + offset, width // 4)
            args = [x, Out(x[offset::stride]), stride, offset, 150]
            yield Case(f"strided_{width}", 2, 80, args, variant=f"every_{stride}_from_{offset}")
    x, source, target = data.ints(700, dtype=np.int16), data.ints(700, low=0, high=700), data.permutation(700)
    yield Case("permute", 6, 128, [x, source, target, Out(x[source][np.argsort(target)]), 700])
    a, b = data.floats(1003), data.floats(1003)
    yield Case("cache_hints", 2, 128, [a, b, Out(a + b), 1003])
    rgb = data.bytes(21, 45, 3)
    yield Case("rgb_to_gray", (3, 3), (16, 8), [rgb, Out(np.uint8(rgb @ [77, 150, 29] >> 8)), 45, 21])
    p = data.floats(100, 6)
    moved = np.hstack([p[:, :3] + 0.5 * p[:, 3:], p[:, 3:]])
    yield Case("move_particles", 2, 64, [Out(moved, start=p), 0.5, 100])
    m = data.floats(70, 50)
    yield Case("transpose_naive", (4, 5), (16, 16), [m, Out(m.T), 70, 50])
    yield Case("transpose_tiled", (2, 3), (32, 8), [m, Out(m.T), 70, 50])
    yield Case("transpose_padded", (2, 3), (32, 8), [m, Out(m.T), 70, 50])


def banks(data):
    t, scattered = np.arange(64), data.permutation(1024)[:64]
    # Name -> the slot that each thread stores to, and the thread whose slot it loads (-1: none).
    patterns = {
        "in_order": (t, t),
        "stride_2": (2 * t, t),
        "stride_3": (3 * t, t),
        "stride_16": (16 * t, t),
        "scattered": (scattered, data.permutation(64)),
        "broadcast": (t, 0 * t),
        "pairs": (t, t // 2),
        "pairs_stride_2": (2 * t, t // 2),
        "alternating_stride_16": (16 * t, t % 2),
        "halves_alike": (t, t % 16),
        "interleaved": (t, t % 2 * 16 + t // 2),
        "few_lanes": (16 * t, np.where(t % 8 == 0, t, -1)),
        "few_lanes_in_order": (t, np.where(t % 8 == 0, t // 8, -1)),
        "even_lanes": (t, np.where(t % 2 == 0, t, -1)),
        "first_lanes": (t, np.where(t % 32 < 11, t, -1)),
        "alternating": (t, t % 2),
        "pairs_two_apart": (t, t // 4 * 2 + t % 2),
        "pairs_stride_16": (16 * t, t // 2),
        "pairs_scattered": (scattered, t // 2),
        "eights_stride_16": (16 * t, t // 8),
        "halves_stride_16": (16 * t, t // 16),
        "one_pair_broken": (t, np.where(t % 32 == 31, 0, t // 2)),
        "some_scattered": (scattered, np.where(scattered % 3 == 0, -1, t)),
    }
    for width in (1, 4, 8, 16):
        x = data.bytes(64, 1) if width == 1 else data.floats(64, width // 4)
        for name, (slots, owner) in patterns.items():
            if width > 4 or name in ("stride_2", "stride_16", "scattered", "broadcast"):
                loaded = Out(np.where(owner[:, None] < 0, 0, x[owner]))
                args = [x, i32(slots), i32(np.where(owner < 0, -1, slots[owner])), loaded]
                yield Case(f"banks_{width}", 1, 64, args, variant=name)


def algorithms(data):
    x, taps = data.floats(300), data.floats(7)
    smoothed = Out(np.correlate(x, taps, "same"), tolerance=1e-5)
    yield Case("stencil_1d", 3, 128, [x, smoothed, 300], constants={"taps": taps})
    image = data.ints(30, 40, low=0)
    blurred = sliding_window_view(np.pad(image, 1, "edge"), (3, 3)).sum((2, 3)) // 9
    yield Case("box_blur", (3, 2), (16, 16), [image, Out(i32(blurred)), 30, 40])
    u = data.floats(7, 10, 13, dtype=np.float64)
    inner = (sum(np.roll(u, step, axis) for step in (1, -1) for axis in range(3)) - 6 * u)[1:-1, 1:-1, 1:-1]
    yield Case("laplace_3d", (2, 3, 3), (8, 4, 3), [u, Out(np.pad(inner, 1), tolerance=1e-13), 7, 10, 13])
    x = data.ints(3, 100)
    yield Case("scan_double_buffered", 3, 100, [x, Out(i32(x.cumsum(1)))], shared_bytes=800)
    x = data.ints(512)
    yield Case("scan_blelloch", 1, 256, [x, Out(i32(x.cumsum() - x)), 512], shared_bytes=2048)
    a, b = data.floats(35, 40), data.floats(40, 20)
    yield Case("matmul_tiled", (2, 3), (16, 16), [a, b, Out(a @ b, tolerance=1e-4), 35, 40, 20])
    x = data.floats(4, 333)
    softmax = np.exp(x) / np.exp(x).sum(1, keepdims=True)
    yield Case("softmax_rows", 4, 128, [x, Out(softmax, tolerance=1e-7), 333])
    x = data.floats(2, 256)
    yield Case("bitonic_sort", 2, 256, [Out(np.sort(x), start=x)])
    x = data.floats(1000)
    sums = Out(np.add.reduceat(x, range(0, 1000, 256)), tolerance=1e-4)
    yield Case("interleaved_sum", 4, 256, [x, sums, 1000], shared_bytes=1024)
    x = data.floats(3, 128, dtype=np.float64)
    yield Case("last_warp_sum", 3, 128, [x, Out(x.sum(1), tolerance=1e-12)])


def as_mask(flags):
    return (flags << np.arange(flags.shape[-1])).sum(-1, keepdims=True)


def warps(data):
    t, x, wide = np.arange(64), data.ints(64), data.floats(64, dtype=np.float64)
    sources = [
        t // 32 * 32 + 5,
        np.where(t % 32 >= 3, t - 3, t),
        np.where(t % 32 < 25, t + 7, t),
        t ^ 9,
        t // 8 * 8 + (t - 1) % 8,
        np.where(t % 4 >= 2, t - 2, t),
        np.where(t % 16 < 11, t + 5, t),
        t & ~8,  # a group may read from an earlier group, but not from a later one
    ]
    yield Case("every_shuffle", 1, 64, [x, wide, Out(x[np.array(sources)]), Out(wide[t ^ 31])])

    v = np.stack([data.ints(32, low=0, high=5), data.ints(32, low=1, high=3), i32([3] * 32)])
    peers, same = as_mask(v[:, :, None] == v[:, None, :])[..., 0], (v == v[:, :1]).all(1, keepdims=True)
    rows = [as_mask(v & 1), (v == 3).any(1, keepdims=True), (v > 0).all(1, keepdims=True)]
    rows += [(v > 2).sum(1, keepdims=True) % 32 == 0, peers, peers, same * 0xFFFFFFFF, same]
    rows += [(v == 1).sum(), (v > 0).all(), (v == 4).any()]
    yield Case("every_vote", 1, 96, [v, Out(np.array(np.broadcast_arrays(*rows)).astype(np.uint32))])

    v = data.ints(2, 32) | 0x100
    u, bitwise = v.view(np.uint32), (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
    rows = [v.sum(1), v.min(1), v.max(1), u.min(1), u.max(1), *(op.reduce(u, 1) for op in bitwise)]
    yield Case("every_warp_reduce", 1, 64, [v, Out(i32(rows).T)])

    x = data.ints(107)
    yield Case("ragged_warp_sum", 2, 64, [x, Out(i32(x.sum())), 107])
    x = data.ints(64)
    yield Case("shuffle_across_branches", 1, 64, [x, Out(x[::2] + 7), Out(x[1::2] * 3 - 1)])
    x = data.ints(45)
    yield Case("partial_warp_scan", 1, (9, 5), [x, Out(i32([*x[:32].cumsum(), *x[32:].cumsum()]))])
    x = data.ints(300)
    yield Case("compact_positive", 3, 128, [x, Out(x[x > 0], any_order=True), Out(i32((x > 0).sum())), 300])


def atomics(data):
    x = data.ints(192)
    start = i32([0, 0, 0, 0, -1, 0, 0, 0, 0, 0, 0, -1, 0])
    bits = [np.bitwise_and.reduce(x | 0xFF0), np.bitwise_or.reduce(x & 0xFF0), np.bitwise_xor.reduce(x)]
    cells = i32([x.sum(), -x.sum(), x.min(), x.max(), *bits, 192 % 37, -192 % 37, 5, 5 * 191, 9, 1])
    yield Case("global_atomics", 3, 64, [x, Out(cells, start=start)])
    yield Case("shared_atomics", 1, 192, [x, Out(cells, start=start)])

    small = data.ints(128, low=-2, high=3)  # every partial sum is exact, even in bfloat16
    total, by_parity = int(small.sum()), small.reshape(-1, 2).sum(0)
    sums = [np.float32([total]), np.float64(small.reshape(2, -1).sum(1))]
    sums += [np.float16([*by_parity, total, -total]), by_parity.astype(ml_dtypes.bfloat16)]
    sums += [np.int64([total << 32, 2 << 40, -2 << 40])]
    yield Case("typed_atomics", 2, 64, [small, *map(Out, sums)])

    floats, text = data.floats(128), data.bytes(3000) // 3
    yield Case("float_max_by_cas", 2, 64, [floats, Out(floats.max(keepdims=True))])
    yield Case("private_histogram", 3, 96, [text, Out(i32(np.bincount(text, minlength=256))), 3000])
    yield Case("spin_lock", 3, 64, [x, Out(i32(0)), Out(i32(x[::16].sum()))])
    yield Case("last_block_sum", 3, 64, [x, Out(i32(x.reshape(3, 64).sum(1))), Out(i32(x.sum()))])
    yield Case("hand_over_in_block", 2, 64, [x, Out(2 * x[:2])])
    yield Case("reverse_through_global", 2, 96, [zeros(192, np.int32), x, Out(x.reshape(2, 96)[:, ::-1])])
    yield Case(
        "aggregated_by_active_mask", 2, 64, [text, Out(i32(np.bincount(text[:300], minlength=256))), 300]
    )
    sizes = abs(floats[:100])
    best = np.uint64([int(sizes.max().view(np.uint32)) << 32 | int(sizes.argmax())])
    yield Case("argmax_in_one_word", 2, 64, [floats, Out(best), 100])


def groups(data):
    x = data.floats(3, 256)
    yield Case("tile_sum", 3, 256, [x, Out(x.sum(1), tolerance=1e-4)])
    v = data.ints(4, 16)
    rows = np.broadcast_arrays(v.cumsum(1), v.cumsum(1) - v, v.max(1, keepdims=True), as_mask(v > 0))
    yield Case("tile_scans", 1, 64, [v, Out(i32(rows))])
    x = data.ints(128)
    outputs = [Out(x[x > 0], any_order=True), Out(i32((x > 0).sum())), Out(i32(np.bincount(x & 3, x)))]
    yield Case("coalesced_append", 2, 64, [x, *outputs])


def libraries(data):
    x = data.ints(96)
    yield Case("cub_reduce_and_scan", 1, 96, [x, Out(i32(x.sum())), Out(i32(x.cumsum() - x))])
    yield Case("ticket_by_atomic_ref", 5, 32, [x, Out(x[:5]), Out(i32(5)), Out(i32(x[:5].sum()))])


def calculate(acc, program):
    for pc, op in enumerate(program):
        if op == 8:
            break
        results = {
            0: acc + (2, 3, 5, 7, 11, 13, 17, 19)[acc & 7],
            1: acc * 3 - 5,
            2: acc - 5,
            3: acc ^ 0x55,
            5: acc + ((-1, 2), (-3, 4))[acc & 1][pc & 1],
            6: acc >> 1,
            7: -acc,
        }
        acc = acc if op == 4 else results.get(op, 1) + 1
    return acc


def collatz_steps(v):
    return 0 if v == 1 else 1 + collatz_steps(3 * v + 1 if v % 2 else v // 2)


def language(data):
    x = data.ints(80, 9)
    yield Case("median_of_nine", 2, 40, [x, Out(i32(np.median(x, 1)))])
    x = data.floats(64)
    yield Case("struct_through_calls", 1, 64, [x, Out(np.ptp([0 * x, x, 2 * x[::-1], -x], 0) * 3)])
    x = data.ints(40, low=0, high=8)
    yield Case("recursion", 1, 40, [x, Out(i32([0, 1, 1, 2, 3, 5, 8, 13])[x])])
    yield Case("function_pointers", 1, 40, [x, Out(np.where(x & 1, x * x, 2 * x))])
    program = data.ints(6, 64, low=0, high=10)
    results = [calculate(t, program[:, t].tolist()) for t in range(64)]
    yield Case("calculator", 1, 64, [program, 6, Out(i32(results))])
    yield Case("collatz", 2, 64, [Out(i32([collatz_steps(v + 1) for v in range(100)])), 100])
    x = np.float32([3.14159, -20.5, 1e-7])
    lines = [f"thread {b}.{t}: {x[t]:6.2f} {x[2]:e} 0xff {-1 << 40} k%\n" for b in (0, 1) for t in (0, 1)]
    yield Case("say_hello", 2, 32, [x], printed="".join(lines))

"""The trials that were written after the formulas were fixed. Time them before their first estimate.

A change to the formulas or the sampling makes them seen: they then move to another file.
"""

import torch

import course_kernels as ck

from .launchers import Trial, adding, counting, each, fixed, module, per_sm, summing

cuda = module("fresh.cu")
M = 1 << 20


def in_two_launches(blocks, threads):
    def launch(x):
        partials, total = x.new_empty(blocks), x.new_empty(())
        cuda.sum_unrolled_tree[blocks, threads](x, partials, len(x))
        cuda.sum_unrolled_tree[1, threads](partials, total, blocks)
        return total

    return Trial("sum", launch)


def until_one_is_left(threads):
    def launch(x):
        while len(x) > 1:
            partials = x.new_empty(ck.cdiv(len(x), 4 * threads))
            cuda.sum_float4_then_tree[len(partials), threads](x, partials, len(x))
            x = partials
        return x[0]

    return Trial("sum", launch)


def to_a_float(grid, threads, **case):
    def launch(x):
        total = x.new_zeros(())
        cuda.sum_warps_to_a_float[grid(len(x), threads), threads](x, total, len(x))
        return total

    return Trial("sum", launch, **case)


def in_chunks(chunk):
    def launch(x):
        while len(x) > 65536:
            partials = x.new_empty(ck.cdiv(len(x), chunk))
            cuda.sum_a_chunk_a_thread[ck.cdiv(len(partials), 256), 256](x, partials, chunk, len(x))
            x = partials
        return x.sum()

    return Trial("sum", launch)


def as_a_matrix(width, height, pairs_a_row=8192):
    def launch(a, b, out):
        rows = a.numel() // (2 * pairs_a_row)
        grid = (pairs_a_row // width, ck.cdiv(rows, height))
        cuda.add_matrix_of_pairs[grid, (width, height)](a, b, out, rows, pairs_a_row)

    return Trial("add", launch)


def in_global_ints(grid, threads, **case):
    def launch(x):
        counts = x.new_zeros(256, dtype=torch.int32)
        cuda.count_in_global_ints[grid(len(x), threads), threads](x, counts, len(x))
        return counts.long()

    return Trial("histogram", launch, **case)


def rows_then_bins(grid, threads):
    def launch(x, out):
        rows = x.new_empty((grid(len(x), threads), 256), dtype=torch.int32)
        cuda.count_into_rows[len(rows), threads](x, rows, len(x))
        cuda.add_up_a_bin_a_block[256, 128](rows, out, len(rows))

    return Trial("histogram", launch)


def scan_then_add(kernel, elements, threads):
    def launch(x, out):
        tile = elements * threads
        totals = x.new_empty(len(x) // tile)
        kernel[len(totals), threads](x, out, totals)
        cuda.add_earlier_tiles[len(x) // threads, threads](out, totals.cumsum(0), tile)

    return Trial("scan", launch, n=16 * M)


def reduce_then_scan(tile, threads):
    def launch(x, out):
        totals = x.new_empty(len(x) // tile)
        cuda.total_of_each_tile[len(totals), threads](x, totals, tile)
        cuda.scan_with_a_carry[len(totals), threads](x, out, totals.cumsum(0), tile)

    return Trial("scan", launch, n=16 * M)


def a_launch_a_step(grid, threads):
    def launch(x, out):
        n, buffers = len(x), (out, torch.empty_like(x))
        steps = (n - 1).bit_length()
        for step in range(steps):
            target = buffers[(steps - 1 - step) % 2]  # the last step writes to `out`
            cuda.scan_one_step[grid(n, threads), threads](x, target, 1 << step, n)
            x = target

    return Trial("scan", launch, n=16 * M)


TRIALS = {
    "unrolled tree, 64 blocks": in_two_launches(64, 256),
    "unrolled tree, 1,024 blocks": in_two_launches(1024, 512),
    "all in doubles, 4 blocks an SM": summing(cuda.sum_in_doubles, per_sm(4)),
    "all in doubles, full grid": summing(cuda.sum_in_doubles, each(1), 512),
    "float2, 2,048 blocks": summing(cuda.sum_float2, fixed(2048)),
    "float2, small input": summing(cuda.sum_float2, each(2), n=1_638_400),
    "float4 trees to the end, 128": until_one_is_left(128),
    "float4 trees to the end, 1,024": until_one_is_left(1024),
    "coarsened tree, 256": summing(cuda.sum_coarsened, each(8)),
    "coarsened tree, 1,024": summing(cuda.sum_coarsened, each(8), 1024),
    "warps to a float, 8 blocks an SM": to_a_float(per_sm(8), 256),
    "warps to a float, mid-sized input": to_a_float(each(32), 128, n=6_553_600),
    "doubles by modulo, 256": summing(cuda.sum_doubles_by_modulo, each(1)),
    "doubles by modulo, 1,024": summing(cuda.sum_doubles_by_modulo, each(1), 1024),
    "a load ahead, a block an SM": summing(cuda.sum_one_load_ahead, per_sm(1)),
    "a load ahead, 2 large blocks an SM": summing(cuda.sum_one_load_ahead, per_sm(2), 1024),
    "warps to a shared float, full grid": summing(cuda.sum_warps_to_shared, each(1), 1024),
    "warps to a shared float, 16 each": summing(cuda.sum_warps_to_shared, each(16)),
    "chunks of 32, twice": in_chunks(32),
    "chunks of 1,024, once": in_chunks(1024),
    "streamed to doubles, one trip": summing(cuda.sum_streamed_to_doubles, each(16)),
    "streamed to doubles, 4 blocks an SM": summing(cuda.sum_streamed_to_doubles, per_sm(4), 512),
    "shuffles on every trip, 1,024 blocks": summing(cuda.sum_shuffling_every_trip, fixed(1024)),
    "shuffles on every trip, 256 small blocks": summing(cuda.sum_shuffling_every_trip, fixed(256), 128),
    "size_t loop, 4,096 blocks": adding(cuda.add_with_size_t, fixed(4096)),
    "size_t loop, full grid": adding(cuda.add_with_size_t, each(1), 1024),
    "four spaced pairs, 128": adding(cuda.add_four_spaced_pairs, each(8), 128),
    "four spaced pairs, 1,024": adding(cuda.add_four_spaced_pairs, each(8), 1024),
    "uint4 and a tail, 8 blocks an SM": adding(cuda.add_uint4_and_tail, per_sm(8)),
    "uint4 and a tail, small input": adding(cuda.add_uint4_and_tail, each(8), 512, n=4 * M),
    "two streamed vectors, 128": adding(cuda.add_two_streamed, each(16), 128),
    "two streamed vectors, 512": adding(cuda.add_two_streamed, each(16), 512),
    "matrix of pairs, 32 x 8": as_a_matrix(32, 8),
    "matrix of pairs, 8 x 8": as_a_matrix(8, 8),
    "add chunks of 4": adding(cuda.add_a_chunk_a_thread, each(4)),
    "add chunks of 32": adding(cuda.add_a_chunk_a_thread, each(32)),
    "four neighbouring pairs, full grid": adding(cuda.add_four_neighbouring_pairs, each(8)),
    "four neighbouring pairs, 1,024 blocks": adding(cuda.add_four_neighbouring_pairs, fixed(1024), 512),
    "add a load ahead, a block an SM": adding(cuda.add_one_load_ahead, per_sm(1)),
    "add a load ahead, 4 blocks an SM": adding(cuda.add_one_load_ahead, per_sm(4), 512),
    "global ints, 1,024 blocks": in_global_ints(fixed(1024), 256),
    "global ints, small input": in_global_ints(each(1), 256, n=100_000),
    "uchar4, full grid": counting(cuda.count_uchar4, each(4)),
    "uchar4, 2 blocks an SM": counting(cuda.count_uchar4, per_sm(2), 1024),
    "zeros skipped, full grid": counting(cuda.count_and_skip_zeros, each(1), 1024),
    "zeros skipped, 512 blocks": counting(cuda.count_and_skip_zeros, fixed(512)),
    "padded warp copies, 4 blocks an SM": counting(cuda.count_in_padded_warp_copies, per_sm(4)),
    "padded warp copies, 90% hot": counting(cuda.count_in_padded_warp_copies, per_sm(2), 512, hot=0.9),
    "eight interleaved copies, a block an SM": counting(cuda.count_in_interleaved_copies, per_sm(1), 512),
    "eight interleaved copies, 32 each": counting(cuda.count_in_interleaved_copies, each(32)),
    "rows, then a bin a block, 2 blocks an SM": rows_then_bins(per_sm(2), 512),
    "rows, then a bin a block, full grid": rows_then_bins(each(16), 256),
    "count 64 tiles": counting(cuda.count_a_tile_a_block, fixed(64)),
    "count tiles of 4,096": counting(cuda.count_a_tile_a_block, each(32), 128),
    "words to global counters": counting(cuda.count_words_globally, each(4)),
    "words to global counters, 50% hot": counting(cuda.count_words_globally, per_sm(4), n=2_621_440, hot=0.5),
    "matching words": counting(cuda.count_matching_words, per_sm(8)),
    "matching words, 90% hot": counting(cuda.count_matching_words, per_sm(2), 512, hot=0.9),
    "lane copies, a block an SM": counting(cuda.count_in_lane_copies, per_sm(1), 1024),
    "lane copies, 4 blocks an SM": counting(cuda.count_in_lane_copies, per_sm(4)),
    "sixteen neighbouring bytes": counting(cuda.count_sixteen_neighbours, each(16)),
    "sixteen neighbouring bytes, large input": counting(
        cuda.count_sixteen_neighbours, each(16), 1024, n=30_000_000
    ),
    "Blelloch, 256": scan_then_add(cuda.scan_blelloch, 2, 256),
    "Blelloch, 1,024": scan_then_add(cuda.scan_blelloch, 2, 1024),
    "scan of float4, 256": scan_then_add(cuda.scan_float4, 4, 256),
    "scan of float4, 1,024": scan_then_add(cuda.scan_float4, 4, 1024),
    "scan eight in shared memory, 128": scan_then_add(cuda.scan_eight_in_shared, 8, 128),
    "scan eight in shared memory, 512": scan_then_add(cuda.scan_eight_in_shared, 8, 512),
    "reduce, then scan tiles of 4,096": reduce_then_scan(4096, 256),
    "reduce, then scan tiles of 131,072": reduce_then_scan(131_072, 1024),
    "a launch a step, full grid": a_launch_a_step(each(1), 256),
    "a launch a step, 4 blocks an SM": a_launch_a_step(per_sm(4), 512),
}

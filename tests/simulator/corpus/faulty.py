"""Launches of the faulty kernels. The expected findings are marked in their source."""

import numpy as np

from .case import Case, Data, Fresh, zeros


def cases():
    for seed, group in enumerate((races, addresses, control, unseen)):
        yield from group(Data(seed))


def counts(n):
    return zeros(n, np.int32)


def races(data):
    floats, ints = data.floats, data.ints
    yield Case("reverse_without_barrier", 1, 128, [ints(128)])
    yield Case("tree_without_barrier", 1, 256, [floats(256), zeros(1)])
    yield Case("volatile_last_warp", 1, 64, [floats(64), zeros(1)])
    yield Case("scan_in_place", 1, 128, [ints(128)])
    yield Case("tile_overwritten_early", 1, 64, [floats(192), zeros(64), 3])
    yield Case("syncwarp_between_warps", 1, 64, [ints(64), counts(64)])
    yield Case("histogram_without_atomics", 1, 256, [data.bytes(256), counts(256)])
    yield Case("read_before_atomics_finish", 1, 128, [ints(128), counts(1)])
    yield Case("dynamic_arrays_overlap", 1, 64, [ints(64), counts(64)], shared_bytes=320)
    yield Case("plus_equals_on_global", 2, 64, [floats(128), zeros(1)])
    yield Case("one_writer_in_each_block", 8, 32, [floats(8), zeros(1)])
    yield Case("zeroed_inside_the_kernel", 4, 64, [floats(256), zeros(1)])
    yield Case("barrier_taken_for_grid_wide", 8, 32, [ints(8), counts(8), counts(1)])
    yield Case("ticket_without_fence", 8, 32, [ints(8), counts(8), counts(1), counts(1)])
    yield Case("smooth_in_place", 2, 64, [floats(100), 100])
    yield Case("block_index_forgotten", 2, 32, [floats(64), zeros(64)])
    yield Case("lock_without_fences", 6, 32, [ints(6), counts(1), counts(1)])
    yield Case("first_and_last_block_collide", 600, 256, [counts(1)])
    yield Case("slots_reused_by_second_sum", 1, 64, [ints(64), counts(64)])
    yield Case("syncwarp_with_half_the_lanes", 1, 32, [ints(32), counts(32)])
    yield Case("shuffle_taken_for_a_barrier", 1, 32, [ints(32), counts(32)])
    yield Case("fence_taken_for_a_barrier", 1, 64, [ints(64), counts(64), counts(64)])
    yield Case("block_fence_between_blocks", 8, 32, [ints(8), counts(8), counts(1), counts(1)])
    yield Case("block_atomic_between_blocks", 4, 32, [ints(128), counts(1)])
    yield Case("append_without_atomic", 1, 64, [ints(64), counts(64)])
    yield Case("transpose_in_place", (2, 2), (8, 8), [floats(16, 16), 16])


def addresses(data):
    floats, ints = data.floats, data.ints
    yield Case("guard_missing", 2, 64, [floats(100), zeros(100)])
    yield Case("guard_off_by_one", 2, 64, [zeros(100), 100])
    yield Case("before_the_start", 1, 32, [floats(32), zeros(32)])
    yield Case("vector_over_the_tail", 1, 32, [floats(102), zeros(32), 102])
    yield Case("signed_bin", 1, 64, [ints(64, low=-20, high=128, dtype=np.int8), counts(256)])
    yield Case("null_output", 1, 32, [floats(32), None])
    yield Case("shared_bytes_given_as_count", 1, 256, [floats(256), zeros(256)], shared_bytes=256)
    yield Case("one_shared_array_into_the_next", 1, 64, [ints(64), counts(64)])
    yield Case("local_array_overrun", 1, 32, [ints(128, low=0, high=9), counts(32)])
    yield Case("constant_overrun", 1, 32, [zeros(32)])
    yield Case("vector_at_odd_offset", 1, 32, [floats(132), zeros(128), 1])
    yield Case("half2_in_odd_rows", 2, 16, [zeros(66, np.float16), 33])
    yield Case("doubles_after_ints", 1, 32, [zeros(32, np.float64), 3], shared_bytes=272)
    yield Case("atomic_on_a_byte", 1, 32, [zeros(64, np.uint8)])
    yield Case("padding_never_written", 1, 128, [floats(100), zeros(1), 100])
    yield Case("bins_half_cleared", 1, 128, [data.bytes(128), counts(128)])
    yield Case("more_slots_than_warps", 1, 128, [ints(128), counts(32)])
    yield Case("only_block_zero_fills", 2, 64, [floats(32), zeros(128)])
    yield Case("rows_and_columns_swapped", (3, 1), (16, 16), [floats(10, 40), zeros(400), 10, 40])


def control(data):
    floats, ints = data.floats, data.ints
    # Whole warps skip these barriers and then exit, which releases the others on a GPU.
    yield Case("barrier_inside_guard", 1, 128, [floats(64), zeros(128), 64])
    yield Case("barrier_in_each_branch", 1, 64, [counts(64), counts(2)])
    yield Case("barrier_in_uneven_loop", 1, 128, [floats(192), zeros(128), 192])
    yield Case("barrier_inside_tree_step", 1, 128, [floats(128), zeros(128)], may_hang=True)
    yield Case("lane_outside_its_mask", 1, 32, [ints(32), counts(32)])
    yield Case("mask_of_sixteen_for_ballot", 1, 32, [ints(32), counts(32)])
    yield Case("shuffle_after_return", 2, 64, [floats(100), zeros(1), 100])
    yield Case("source_outside_the_mask", 1, 32, [ints(32), counts(16)])
    yield Case("full_mask_in_a_branch", 1, 32, [ints(32), counts(32)])
    yield Case("full_mask_in_uneven_loop", 1, 64, [data.bytes(100), counts(256), 100], may_hang=True)
    yield Case("stride_reaches_zero", 1, 32, [zeros(32)], may_hang=True)
    yield Case("flag_never_set", 2, 64, [counts(1), counts(64)], may_hang=True)
    yield Case("lock_never_released", 1, 32, [counts(1), counts(1)], may_hang=True)
    yield Case("search_that_stalls", 1, 32, [np.sort(ints(64)), counts(32), 64, 5], may_hang=True)
    yield Case("barrier_hidden_in_a_helper", 1, 128, [floats(128)])
    yield Case("full_mask_in_a_short_block", 1, 20, [ints(20), counts(20)])
    yield Case("masks_that_differ", 1, 32, [ints(32), counts(32)], may_hang=True)


def unseen(data):
    yield Case("accumulate_into_fresh_memory", 1, 32, [data.floats(32), Fresh(zeros(32))])
    yield Case("column_past_the_row", 1, 7, [data.floats(8, 8), zeros(7), 8])
    yield Case("accumulator_never_set", 1, 32, [data.floats(8), zeros(32), 8])

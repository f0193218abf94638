"""What the scans that work in tiles share: the tile's size, the reach of a prefetch, and scratch memory."""

import functools

from course_kernels.kernels.launching import Scratch
from course_kernels.runtime import properties

THREADS = 256
LINE_BYTES = 128  # of the cache


def tile_bytes(device: int, per_sm: int = 4) -> int:
    """Several tiles to an SM, so that some load while others wait. A block needs about 1.5 KiB besides."""
    return properties(device).shared_bytes_per_block // per_sm - 1536


def odd_up_to(most: int) -> int:
    return (most - 1) | 1


def run_length(device: int) -> int:
    """The floats that each thread takes: 55 on an H100."""
    return odd_up_to(tile_bytes(device) // (4 * THREADS))


def tiles_ahead(size: int, device: int) -> int:
    """How far ahead to prefetch tiles of `size` bytes. Twice as far, and the cache drops them unused."""
    return properties(device).l2_bytes // 12 // size


@functools.cache
def scratch_of(bits: int) -> Scratch:
    """2**bits bytes. Tags tell one launch's notes from another's, so all scans of about a size share them."""
    return Scratch(1 << bits)

"""Finds a tensor that is not contiguous being read as if it were. A kernel gets only its first address."""

import math
from collections.abc import Collection

import numpy as np

from course_kernels.runtime.triton.checks.bounds import Access, Array
from course_kernels.runtime.triton.checks.fault import Complain, Fault


class Layout:
    """Turns offsets in memory back into a tensor's indices."""

    def __init__(self, array: Array) -> None:
        sizes = array.shape
        axes = [
            (stride, size, math.prod(sizes[axis + 1 :]))
            for axis, (size, stride) in enumerate(zip(sizes, array.strides, strict=True))
            if size > 1 and stride > 0
        ]
        self.axes = sorted(axes, reverse=True)
        self.is_contiguous = all(stride == step for stride, _, step in axes)
        # Where windows overlap, as after unfold(), an offset belongs to several indices.
        self.is_known = all(
            stride > sum(inner * (size - 1) for inner, size, _ in self.axes[axis + 1 :])
            for axis, (stride, _, _) in enumerate(self.axes)
        )

    def indices(self, offsets: np.ndarray) -> np.ndarray:
        """The index of each in the flattened tensor, or -1 in a gap."""
        flat, in_gap = np.zeros_like(offsets), np.zeros(offsets.shape, bool)
        for stride, size, step in self.axes:
            index, offsets = np.divmod(offsets, stride)
            flat += index * step
            in_gap |= index >= size
        return np.where(in_gap | (offsets != 0), -1, flat)


class Strides:
    """A gap is never meant. A transposed tensor has none, and a sum may read it in any order: it is a fault
    only where a tile pairs its elements with other elements of a tensor of the same shape."""

    def __init__(self, arrays: list[Array], integers: Collection[int], complain: Complain) -> None:
        self.layouts = {array: layout for array in arrays if (layout := Layout(array)).is_known}
        self.unusual = {array for array, layout in self.layouts.items() if not layout.is_contiguous}
        self.untold = {
            array
            for array in self.unusual
            if any(stride not in integers for stride, _, _ in self.layouts[array].axes)
        }
        self.complain = complain
        self.latest: dict[Array, tuple[Access, np.ndarray]] = {}

    def check(self, access: Access) -> None:
        array = access.array
        if not self.unusual or array not in self.layouts:
            return
        offsets = (access.addresses - array.start) // array.itemsize
        indices = self.layouts[array].indices(offsets)
        if (in_gap := indices < 0).any():
            message = f"{access.does(in_gap)}, which lies in a gap between the elements of {array.name}."
            self.complain(Fault("strides", f"{message} {array.advice_on_strides()}"))
            return
        for other, (earlier, its_offsets) in self.latest.items():
            untold = self.untold & {array, other}
            if not untold or other.shape != array.shape or earlier.place.program != access.place.program:
                continue
            is_paired = offsets.size > 1 and np.array_equal(offsets, its_offsets)
            if is_paired and (differs := indices != self.layouts[other].indices(offsets)).any():
                message = (
                    f"uses the same offsets for {other.name} and {array.name}, which are laid out "
                    f"differently: offset {offsets[differs][0]} is not the same element of both. "
                )
                self.complain(Fault("strides", message + untold.pop().advice_on_strides(), earlier.place))
        self.latest[array] = access, offsets

"""A tensor as a kernel sees it, and whether an access stays inside it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from course_kernels.display.words import count
from course_kernels.runtime.triton.checks.fault import Fault, Place
from course_kernels.runtime.triton.storage import Storage

# "watch" is a volatile load. "test" is an atomic that acts on what it finds, or only looks: a
# compare-and-swap, or adding zero. "local" is any atomic with scope="cta".
Operation = Literal["load", "watch", "store", "update", "exchange", "test", "local"]
VERBS: dict[Operation, str] = {
    "load": "loads",
    "watch": "loads",
    "store": "stores to",
    "update": "atomically updates",
    "exchange": "atomically overwrites",
    "test": "atomically updates",
    "local": "atomically updates",
}


class Array:
    def __init__(self, name: str, tensor: torch.Tensor, storage: Storage) -> None:
        self.name, self.storage = name, storage
        self.start, self.itemsize = tensor.data_ptr(), tensor.element_size()
        self.shape, self.strides = tuple(tensor.shape), tensor.stride()
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        self.length = last + 1 if tensor.numel() else 0  # with the gaps of a strided tensor
        self.is_expanded = self.length < tensor.numel()  # several indices share an element

    def advice_on_strides(self) -> str:
        return (
            f"{self.name} is not contiguous: its shape is {self.shape} and its strides are {self.strides}. "
            "Pass the strides and multiply each index by its own, or give the kernel a .contiguous() tensor."
        )

    def element(self, address: int) -> str:
        return f"{self.name}[{(address - self.start) // self.itemsize}]"


@dataclass(frozen=True)
class Access:
    """The lanes of one load, store or atomic that are not masked off, and that go to one tensor."""

    place: Place
    operation: Operation
    array: Array
    addresses: np.ndarray
    width: int

    def does(self, lanes: np.ndarray) -> str:
        """What the first of these lanes does, as in "loads x[3]"."""
        return f"{VERBS[self.operation]} {self.array.element(self.addresses[lanes][0])}"


def check_bounds(access: Access, complain: Callable[[Fault], None]) -> None:
    """A load that leaves a view but not its storage harms nothing, so it goes to `complain`."""
    array, addresses, width = access.array, access.addresses, access.width
    offsets = addresses - array.start
    outside = (offsets < 0) | (offsets > array.length * array.itemsize - width)
    if outside.any():
        if offsets[outside][0] < 0:
            advice = "Check the offsets; past 2**31 they wrap unless you start from .to(tl.int64)."
        elif array.is_expanded:
            advice = array.advice_on_strides()
        elif addresses.size == 1:
            advice = "Check the index, and that the tensor is large enough for the grid."
        else:
            other = ", and other= for the value that they get" if access.operation == "load" else ""
            advice = f"The mask must switch off all offsets past the end: mask=offsets < n{other}."
        size = count(array.length, "element")
        fault = Fault("out-of-bounds", f"{access.does(outside)}, but {array.name} has {size}. {advice}")
        is_stored = array.storage.start <= addresses.min() and addresses.max() + width <= array.storage.end
        if access.operation != "load" or not is_stored:
            raise fault
        complain(fault)
    if (misaligned := addresses & (width - 1) != 0).any():
        raise Fault(
            "misaligned",
            f"{access.does(misaligned)} as {width} bytes, but its address is not a multiple of {width}. "
            "Check the alignment before casting a pointer to a wider type.",
        )

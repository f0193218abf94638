"""The wording of findings: what happened, to which threads, and what to do about it."""

from dataclasses import dataclass
from math import prod

from .report import Dim3, Finding, Thread

UPDATES = "atomically updates"


@dataclass(frozen=True)
class Names:
    """Writes a thread's coordinates with as many dimensions as the launch has."""

    grid: Dim3
    block: Dim3

    def __call__(self, thread: Thread) -> str:
        own, block = _coordinates(thread.thread, self.block), _coordinates(thread.block, self.grid)
        return f"thread {own} of block {block}"

    def start(self, thread: Thread) -> str:
        return self(thread).capitalize()


@dataclass(frozen=True)
class Party:
    thread: Thread
    verb: str
    line: int


@dataclass(frozen=True)
class Element:
    space: str
    array: str
    offset: int
    itemsize: int
    shape: tuple[int, ...]
    width: int

    @property
    def index(self) -> int:
        return self.offset // self.itemsize

    def __str__(self) -> str:
        return self.named(self.index)

    def named(self, index: int) -> str:
        if not self.shape and index == 0:
            return self.array
        subscripts = ""
        for extent in reversed(self.shape[1:]):
            index, inner = divmod(index, extent)
            subscripts = f"[{inner}]{subscripts}"
        return f"{self.array}[{index}]{subscripts}"


def _coordinates(index: Dim3, extent: Dim3) -> str:
    rank = 3 if extent[2] > 1 else 2 if extent[1] > 1 else 1
    return str(index[0]) if rank == 1 else str(index[:rank])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def race(
    element: Element, now: Party, before: Party, distance: int, contended: bool, names: Names
) -> Finding:
    """`distance` is 0 within a warp, 1 within a block and 2 between blocks."""
    if now.verb == before.verb == UPDATES:
        advice = "An atomic with _block in its name is atomic only within its block: leave the suffix out."
    elif contended and (now.line == before.line or before.verb == "writes"):
        advice = (
            "Several threads write this element, so updates get lost. Combine them with an atomic such as "
            "atomicAdd, or give each thread an element of its own."
        )
    elif distance == 2:
        advice = (
            "Blocks run in any order, and __syncthreads() does not reach across them. Use atomics for both "
            "accesses, move the later one to a second launch, or call __threadfence() before the atomic or "
            "flag that tells the other block to go on."
        )
    elif distance == 1:
        advice = "Put a __syncthreads() between the two, where every thread of the block reaches it."
    else:
        advice = (
            "Even the lanes of one warp need not run in step, and volatile does not change that. Put a "
            "__syncwarp() or __syncthreads() between the two."
        )
    message = (
        f"{names.start(now.thread)} {now.verb} {element} on line {now.line} and {names(before.thread)} "
        f"{before.verb} it on line {before.line}, with nothing to decide which comes first. {advice}"
    )
    return Finding("race", now.line, message, (now.thread, before.thread), before.line)


def uninitialized(element: Element, party: Party, names: Names) -> Finding:
    message = (
        f"{names.start(party.thread)} {party.verb} {element} before any thread has written it. Shared memory "
        "starts with leftover values: write every element that will be read, also in threads that have no "
        "input, and then call __syncthreads()."
    )
    return Finding("uninitialized", party.line, message, (party.thread,))


def out_of_bounds(element: Element, is_dynamic: bool, party: Party, names: Names) -> Finding:
    who, length = f"{names.start(party.thread)} {party.verb}", prod(element.shape)
    what = str(element)
    if element.width > element.itemsize:
        what += f" to {element.named((element.offset + element.width - 1) // element.itemsize)} at once"
    advice = "Check the index against the length before the access."
    if is_dynamic and element.offset >= 0:
        advice = (
            "Check the index, and the launch: the size in bytes of an extern __shared__ array is the third "
            "item in kernel[grid, block, bytes]."
        )
    elif 2**32 - 2**20 <= element.index < 2**32:
        advice = f"That is {element.index - 2**32} as an unsigned number: check before you subtract."
    size = (
        " × ".join(map(str, element.shape)) + " elements" if element.shape[1:] else _count(length, "element")
    )
    message = f"{who} {what}, but {element.array} has {size}. {advice}"
    if element.space == "local":
        message = f"{who} outside an array that is local to the thread. {advice}"
    return Finding("out-of-bounds", party.line, message, (party.thread,))


def wild_pointer(address: int, party: Party, names: Names) -> Finding:
    if abs(address) < 2**36:
        problem = "a null pointer. Pass a tensor for it, or test the pointer before you use it."
    else:
        problem = "an address that lies in no array. Check how the pointer and its index are computed."
    message = f"{names.start(party.thread)} {party.verb} memory through {problem}"
    return Finding("out-of-bounds", party.line, message, (party.thread,))


def misaligned(element: Element, address: int, party: Party, names: Names) -> Finding:
    width = element.width
    message = (
        f"{names.start(party.thread)} {party.verb} {width} bytes at once at {element}, whose address is "
        f"{_count(address % width, 'byte')} past a multiple of {width}. Take elements one at a time until "
        f"the address is a multiple of {width}; a slice such as x[1:] does not start on one."
    )
    return Finding("misaligned", party.line, message, (party.thread,))


def divergent_barrier(
    line: int, waiting: Thread, other: Thread, other_line: int | None, names: Names
) -> Finding:
    elsewhere = f"waits at the one on line {other_line}" if other_line else "goes past without calling it"
    message = (
        f"{names.start(waiting)} waits at the __syncthreads() on line {line}, but {names(other)} "
        f"{elsewhere}. All threads of a block must reach the same barrier: move it out of the `if`, or make "
        "every thread go round the loop equally often."
    )
    return Finding("barrier", line, message, (waiting, other), other_line)


def absent_lane(
    line: int, mask: int, waiting: Thread, absent: Thread, other_line: int, names: Names
) -> Finding:
    instead = "it skips this call" if other_line == line else f"it has gone on to line {other_line}"
    message = (
        f"{names.start(waiting)} uses the mask {mask:#010x}, which names {names(absent)}, but that thread "
        f"does not come here: {instead}. Keep the whole warp in the loop or "
        "branch, or compute the mask with __ballot_sync before the lanes part."
    )
    return Finding("mask", line, message, (waiting, absent), other_line)


def not_in_own_mask(line: int, mask: int, thread: Thread, lane: int, names: Names) -> Finding:
    message = (
        f"{names.start(thread)} is lane {lane} of its warp, but its mask {mask:#010x} leaves that lane out. "
        "A mask must name every lane that makes the call; 0xffffffff names the whole warp."
    )
    return Finding("mask", line, message, (thread,))


def unequal_masks(line: int, masks: tuple[int, int], threads: tuple[Thread, Thread], names: Names) -> Finding:
    message = (
        f"{names.start(threads[0])} uses the mask {masks[0]:#010x}, which names {names(threads[1])}, but "
        f"that thread uses {masks[1]:#010x}. All the lanes in a mask must pass the same mask."
    )
    return Finding("mask", line, message, threads)


def undefined_shuffle(line: int, thread: Thread, source: int, use_line: int, names: Names) -> Finding:
    message = (
        f"{names.start(thread)} shuffles a value from lane {source}, which takes no part in the shuffle, and "
        f"that undefined value is used on line {use_line}. Keep all 32 lanes running and give the spare ones "
        "a neutral value (0 for a sum), or ignore what comes from them."
    )
    return Finding("mask", line, message, (thread,), use_line)


def endless_loop(line: int, thread: Thread, iterations: int, is_waiting: bool, names: Names) -> Finding:
    if is_waiting:
        advice = (
            "It waits for another thread to change memory, and none does. Check that the flag is set or the "
            "lock released, and that the thread which should do so is not itself waiting."
        )
    else:
        advice = (
            "Check that the loop's variable moves toward its limit and can get there. If the loop is meant "
            "to be this long, run it on a GPU."
        )
    message = (
        f"{names.start(thread)} has gone round this loop {iterations:,} times with no end in sight. {advice}"
    )
    return Finding("step-limit", line, message, (thread,))


def endless_recursion(line: int, thread: Thread, depth: int, names: Names) -> Finding:
    message = (
        f"{names.start(thread)} is {depth} calls deep. Check that the recursion reaches its base case, or "
        "write it as a loop: a GPU thread has a very small stack."
    )
    return Finding("step-limit", line, message, (thread,))

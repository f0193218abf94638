"""What to do about a race. No advice here is itself a race."""

from typing import NamedTuple

from course_kernels.simulator.checks.elements import VERBS

READS, WRITES, UPDATES = VERBS["load"], VERBS["store"], VERBS["atomic"]
IN_WARP, IN_BLOCK, IN_CLUSTER, IN_GRID = range(4)
_BARRIERS = {IN_WARP: "__syncwarp()", IN_BLOCK: "__syncthreads()", IN_CLUSTER: "cluster.sync()"}
_MISSING_FENCE = (
    "The writer's side is in order, but the reader needs a __threadfence() too, after it has read the "
    "ticket, flag or lock. A __threadfence_block() orders nothing between blocks."
)
_FENCE_NOT_PASSED_ON = (
    "Another lane of the warp fenced after the ticket, flag or lock, but that orders only its own accesses, "
    "even across a shuffle or vote. Put a __syncwarp() after that fence, where the whole warp reaches it."
)
_FENCE_BOTH_SIDES = (
    "If a lock or flag is to order the two, put a __threadfence() before it is released and another after it "
    "is taken."
)


class Race(NamedTuple):
    verbs: set[str]
    distance: int  # how near the two threads are
    is_one_line: bool
    is_volatile: bool
    is_contended: bool  # several threads write the element at once
    lacks_only_a_fence: bool  # on the reader's side
    is_fenced_by_neighbor: bool  # another lane of the reader's warp has that fence
    has_signals: bool  # the function has a fence, or waits for another thread
    is_blind_swap: bool  # a compare-and-swap whose outcome is ignored


def advice(race: Race) -> str:
    if race.verbs == {UPDATES}:
        return "An atomic with _block in its name is atomic only within its block: leave the suffix out."
    if race.lacks_only_a_fence:
        return _FENCE_NOT_PASSED_ON if race.is_fenced_by_neighbor else _MISSING_FENCE
    if race.is_blind_swap and READS in race.verbs:
        return (
            "atomicCAS does nothing if the value has changed. Repeat it until it returns what you expected."
        )
    if race.is_contended and UPDATES not in race.verbs:
        volatile = ", volatile or not" if race.is_volatile else ""
        return (
            f"Several threads write this element, so updates get lost{volatile}. "
            "Combine them with an atomic such as atomicAdd, or give each thread an element of its own."
        )
    return _between_blocks(race) if race.distance == IN_GRID else _with_a_barrier(race)


def _between_blocks(race: Race) -> str:
    cause = "Blocks run in any order, and __syncthreads() does not reach across them."
    if race.verbs == {WRITES, UPDATES}:
        return (
            f"{cause} The write can wipe out other blocks' updates, even if it is an atomicExch. Set the "
            "first value before the launch. To reset a counter, leave it to the block with the last ticket."
        ) + (f" {_FENCE_BOTH_SIDES}" if race.has_signals else "")
    if race.verbs == {WRITES}:
        return f"{cause} Give each block an element of its own, or combine the values with an atomic."
    if race.is_one_line and race.has_signals:
        return f"{cause} {_FENCE_BOTH_SIDES} If a whole block does the work, it needs a barrier at both ends."
    if race.is_one_line:
        return f"{cause} Read from one array, and write to another."
    return (
        f"{cause} Move the later access to a second launch. Or pass an atomic ticket or flag from one block "
        "to the other, with a __threadfence() before it is written and another after it is read."
    )


def _with_a_barrier(race: Race) -> str:
    barrier, cause = _BARRIERS[race.distance], ""
    if race.distance == IN_WARP:
        cause = "Even the lanes of one warp need not run in step, and volatile does not change that. "
    elif race.is_volatile:
        cause = "Volatile makes no thread wait for another. "
    if race.verbs == {READS, WRITES} and (race.is_one_line or race.is_volatile):
        return (
            f"{cause}Each step needs a barrier after it. If one thread reads what another writes in the same "
            f"step, that is not enough: read into a variable, synchronize with {barrier}, then write, and "
            "synchronize again before the next read."
        )
    if race.verbs == {WRITES} and race.is_one_line:
        return (
            f"{cause}Give each thread an element of its own: do two arrays overlap? If the threads are meant "
            f"to take turns, put a {barrier} between the turns."
        )
    if race.distance == IN_WARP:
        return f"{cause}Put a __syncwarp() or __syncthreads() between the two."
    team = "block" if race.distance == IN_BLOCK else "cluster"
    return f"{cause}Put a {barrier} between the two, where every thread of the {team} reaches it."

"""What a simulated launch tells you, and how that shows as text and in a notebook."""

import math
from dataclasses import dataclass, field

from course_kernels.display.source import as_html_text
from course_kernels.display.words import count
from course_kernels.simulator.counters import Counters
from course_kernels.simulator.events import Event, Visit
from course_kernels.simulator.findings import Dim3, Finding, Note, rank
from course_kernels.simulator.floated import Floated
from course_kernels.simulator.listing import FAULT, annotated, in_order
from course_kernels.simulator.provenance.tape import Tape
from course_kernels.simulator.rehearsal.memory import Pages

_MAX_PRINTED_LINES = 20


@dataclass(repr=False)
class Report:
    source: str
    kernel: str
    grid: Dim3
    block: Dim3
    findings: list[Finding] = field(default_factory=list)
    counters: Counters = field(default_factory=Counters)
    lines: dict[int, Counters] = field(default_factory=dict)
    opcodes: dict[str, int] = field(default_factory=dict)  # "ld.global.v4.f32" -> warp executions
    longest_thread: int = 0  # the most instructions that any one thread executed
    most_loaded: int = 0  # the most bytes that any one thread loaded from global memory
    printed: str = ""
    events: list[Event] = field(default_factory=list, repr=False)  # of the first blocks, in order
    events_truncated: bool = False  # those blocks did more than the log holds
    faults: list[Event] = field(default_factory=list, repr=False)  # their accesses with a bad address
    visits: list[Visit] = field(default_factory=list, repr=False)
    tapes: dict[int, Tape] = field(default_factory=dict, repr=False)  # by block
    notes: list[Note] = field(default_factory=list)
    is_partial: bool = False  # of a rehearsal, which counts nothing and may leave blocks out
    # Of a rehearsal that ran to its end: the bytes loaded, if every block is as busy as the busiest seen.
    # What was seen to be loaded twice counts once.
    load_capacity: int | None = None
    # A guess at the least and the most bytes, repeats included, from its idlest and its busiest block.
    load_range: tuple[int, float] = (0, math.inf)
    # Of one that also skipped no trip: its copy of each storage, by address, and whether it left blocks out.
    outcome: dict[int, Pages] = field(default_factory=dict)
    omits_blocks: bool = False
    # Of a Triton rehearsal: the share of a loop's trips after which a narrow counter looks set to overflow.
    overflows_after: float | None = None
    # By line. Of a rehearsal: only sizes and indexes, since its data is not the real one.
    floated: dict[int, Floated] = field(default_factory=dict)
    packed: dict[int, Floated] = field(default_factory=dict)  # the same, of numbers read from bit fields
    is_cooperative: bool = False  # the kernel calls grid.sync()
    static_shared_bytes: int = 0  # of each block, in arrays whose size the source gives

    @property
    def is_triton(self) -> bool:
        return any(opcode.startswith("tl.") for opcode in self.opcodes)

    @property
    def _launch(self) -> str:
        if self.is_triton:
            return _shape(self.grid, "program")
        return f"{_shape(self.grid, 'block')} of {_shape(self.block, 'thread')}"

    @property
    def _verdict(self) -> str:
        findings = count(len(self.findings), "finding") if self.findings else "no findings"
        return f"{findings}, {count(len(self.notes), 'note')}" if self.notes else findings

    def __repr__(self) -> str:
        """nbval compares this between machines, so it has no instruction counts: compilers differ."""
        lines = [f"{self.kernel}, {self._launch}: {self._verdict}", _totals(self.counters)]
        lines += [f"line {item.line}, {item.kind}: {item.message}" for item in in_order(self.findings)]
        lines += [f"line {note.line}, note: {note.message}" for note in self.notes]
        return "\n".join(filter(None, lines))

    def _repr_html_(self) -> str:
        verdict = f'<b style="{FAULT}">{self._verdict}</b>' if self.findings else self._verdict
        listing = annotated(self.source, self.is_triton, self.lines, self.findings, self.notes)
        return (
            f"<div><p><b>{as_html_text(self.kernel)}</b>, {self._launch}, simulated: {verdict}<br>"
            f"{_totals(self.counters)}</p>{listing}{_printed(self.printed)}</div>"
        )


def _shape(extent: Dim3, noun: str) -> str:
    axes = extent[: rank(extent)]
    return count(axes[0], noun) if len(axes) == 1 else f"{' x '.join(map(str, axes))} {noun}s"


def _totals(counters: Counters) -> str:
    totals = {
        "sector": counters.global_load_sectors + counters.global_store_sectors,
        "bank conflict": counters.bank_conflicts,
        "global atomic": counters.global_atomics,
        "shared atomic": counters.shared_atomics,
        "atomic collision": counters.atomic_collisions,
        "barrier": counters.barriers,
        "shuffle": counters.shuffles,
        "match": counters.matches,
    }
    text = ", ".join(count(number, noun) for noun, number in totals.items() if number)
    if counters.merged_atomics:
        left = count(counters.global_atomics + counters.shared_atomics - counters.merged_atomics, "atomic")
        text += (
            f". On a GPU, the assembler merges a warp's integer atomics on one fixed address: {left} in all"
        )
    return text


def _printed(printed: str) -> str:
    lines = printed.splitlines()
    if len(lines) > _MAX_PRINTED_LINES:
        lines[_MAX_PRINTED_LINES:] = [f"... and {len(lines) - _MAX_PRINTED_LINES:,} more in report.printed"]
    text = as_html_text("\n".join(lines))
    return f"<p>It printed:</p><pre>{text}</pre>" if lines else ""

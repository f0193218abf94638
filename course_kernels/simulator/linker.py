"""Gives the names in a PTX module their addresses, and decodes functions when they are first needed."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from . import memory, ptx
from .flow import BasicBlock, Flow
from .instructions import decode, decode_collective, gap_of
from .instructions.collectives import Collective
from .instructions.decoder import DTYPES, Decoder, Step, constant
from .instructions.transfers import with_late_check
from .lanes import Group, Value
from .memory import Region
from .report import KernelError
from .speculation import selection_of

# The work of an instruction, where it is not 1.
_WEIGHTS = {"ld": 15, "st": 40, "atom": 50, "red": 50, "fma": 3, "call": 30, "membar": 30, "fence": 30}
_SYNC_WEIGHT, _BLOCK_WEIGHT = 15, 2


@dataclass
class Code:
    """A basic block, decoded."""

    steps: list[Step]
    weight: int
    sync: Collective | None = None
    selector: Callable[[Group], Value] = lambda group: (
        None
    )  # a branch's condition, a switch's or call's target
    gaps: list[Callable[[Group], float]] = field(default_factory=list)


class Routine:
    """A function, decoded."""

    def __init__(self, linker: "Linker", function: ptx.Function) -> None:
        self.linker, self.function = linker, function
        self.address = linker.function_address(function.name)
        self.flow = Flow(function)
        self.symbols: set[str] = set()  # the module's names that it mentions
        self.shared: dict[int, ptx.Variable] = {}
        self.offsets, self.frame_size = _lay_out(
            # Local arrays come last, so that running past their end leaves the frame.
            [v for space in ("param", "local") for v in function.body.variables.values() if v.space == space]
        )
        self.frame_size = memory.round_up(self.frame_size, 16)
        self.parameter_offsets, self.parameter_size = _lay_out(
            function.parameters if function.is_kernel else []
        )
        self.frame_names = set(self.offsets)
        if not function.is_kernel:
            self.frame_names.update(variable.name for variable in function.parameters + function.results)
        self.speculative = {
            load: selection
            for block in self.flow.blocks
            for load in block.instructions
            if (selection := selection_of(load, block))
        }
        self.code = {block: self._decode(block) for block in self.flow.blocks}

    def address_of(self, name: str) -> int:
        """The address of a symbol that does not live in the frame, in its own state space."""
        if name in self.parameter_offsets:
            return memory.window_base(memory.PARAMETER_WINDOW) + self.parameter_offsets[name]
        variable = self.function.body.variables.get(name) or self.linker.module.variables.get(name)
        if variable and variable.space == "shared":
            number = self.linker.shared_number(variable)
            self.shared[number] = variable
            return memory.shared_base(number)
        self.symbols.add(name)
        return self.linker.address_of(name)

    def _decode(self, block: BasicBlock) -> Code:
        decoders = [Decoder(self, instruction) for instruction in block.instructions]
        code = Code([], _BLOCK_WEIGHT + sum(map(_weight, block.instructions)))
        if block.ending == "sync":
            code.sync, code.weight = decode_collective(decoders[0]), _SYNC_WEIGHT
            return code
        if block.ending == "call" and decoders[-1].callee.name in self.linker.module.functions:
            code.selector = decoders.pop().target()
        elif block.ending == "call" and decoders[-1].callee.kind == "symbol":
            block.ending = "jump"  # printf and the like are single steps
        elif block.ending in ("call", "switch"):
            code.selector = decoders.pop().target()
        elif block.condition:
            code.selector = Decoder(self, ptx.Instruction("bra", [], None, 0)).read(block.condition, "pred")
        elif block.loop:
            code.gaps = [gap for test in block.loop.tests if (gap := gap_of(Decoder(self, test)))]
        code.steps = [decode(d) for d in decoders if d.instruction.name not in ("bra", "ret", "exit")]
        for load, (selection, condition) in self.speculative.items():
            if selection in block.instructions:
                index = block.instructions.index(selection)
                code.steps[index] = with_late_check(Decoder(self, load), condition, code.steps[index])
        return code


class Kernel:
    """An entry point, with what it needs of the functions that it can reach."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        linker, routines = routine.linker, [routine]
        for reached in routines:
            for name in sorted(reached.symbols & linker.module.functions.keys()):
                if linker.routine(name) not in routines:
                    routines.append(linker.routine(name))
        shared = {number: variable for item in routines for number, variable in item.shared.items()}
        dynamic = shared.pop(memory.DYNAMIC_SHARED, None)
        self.dynamic_shared_name = ptx.source_name(dynamic.name) if dynamic else "shared memory"
        self.static_shared_bytes: int = sum(variable.size for variable in shared.values())
        self.stack_bytes = sum(item.frame_size for item in routines)
        bound = re.search(r"\.(?:max|req)ntid\s+([\d,\s]+)", routine.function.directives)
        self.max_threads = prod(map(int, bound[1].split(","))) if bound else None


class Linker:
    def __init__(self, module: ptx.Module) -> None:
        self.module = module
        self.variables: dict[int, Region] = {}  # by window; they outlive a launch
        self.shared_arrays: dict[int, tuple[str, int]] = {}
        self._windows: dict[str, int] = {}
        self._shared_numbers: dict[int, int] = {}
        self._routines: dict[str, Routine] = {}
        self._function_names = list(module.functions)

    def routine(self, name: str) -> Routine:
        if name not in self._routines:
            self._routines[name] = Routine(self, self.module.functions[name])
        return self._routines[name]

    def function_address(self, name: str) -> int:
        return memory.window_base(memory.FUNCTION_WINDOW) + self._function_names.index(name)

    def routine_at(self, address: int, line: int) -> Routine:
        index = address - memory.window_base(memory.FUNCTION_WINDOW)
        if not 0 <= index < len(self._function_names):
            raise KernelError(f"line {line}: this call goes through a pointer that points to no function.")
        return self.routine(self._function_names[index])

    def shared_number(self, variable: ptx.Variable) -> int:
        if not variable.size:
            return memory.DYNAMIC_SHARED
        first = memory.RESERVED_SHARED + 1
        number = self._shared_numbers.setdefault(id(variable), first + len(self._shared_numbers))
        self.shared_arrays[number] = ptx.source_name(variable.name), variable.size
        return number

    def address_of(self, name: str) -> int:
        return self.function_address(name) if name in self.module.functions else self.variable(name).base

    def variable(self, name: str) -> Region:
        if name not in self._windows:
            variable = self.module.variables[name]
            window = self._windows[name] = memory.FIRST_VARIABLE_WINDOW + len(self._windows)
            space: memory.Space = "const" if variable.space == "const" else "global"
            data, base = np.zeros(variable.size, np.uint8), memory.window_base(window)
            self.variables[window] = memory.single_array(space, ptx.source_name(name), base, data)
            if variable.initializer:
                items = [
                    self._initial(item.strip(), variable)
                    for item in variable.initializer.strip("{}").split(",")
                ]
                initial = np.array(items, DTYPES[variable.type]).view(np.uint8)
                data[: len(initial)] = initial
        return self.variables[self._windows[name]]

    def _initial(self, text: str, variable: ptx.Variable) -> Value:
        # Packed structs spell an address one byte at a time, as in 0xFF00(generic(table)).
        pointer = re.fullmatch(r"(?:(0[xX]\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?", text)
        if not pointer:
            return constant(text, variable.type)
        address = self.address_of(pointer[2]) + int(pointer[3] or 0)
        return address >> (int(pointer[1], 16).bit_length() - 8) & 0xFF if pointer[1] else address


def _weight(instruction: ptx.Instruction) -> int:
    is_checked_load = instruction.name == "ld" and instruction.has("shared", "volatile", "relaxed", "acquire")
    return _WEIGHTS["st"] if is_checked_load else _WEIGHTS.get(instruction.name, 1)


def _lay_out(variables: list[ptx.Variable]) -> tuple[dict[str, int], int]:
    offsets, end = {}, 0
    for variable in variables:
        offsets[variable.name] = memory.round_up(end, variable.alignment)
        end = offsets[variable.name] + variable.size
    return offsets, end

"""Gives the names in a PTX module their addresses."""

import re
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from course_kernels.simulator.findings import Dim3, KernelError
from course_kernels.simulator.ptx import addresses
from course_kernels.simulator.ptx.detours import detours_in
from course_kernels.simulator.ptx.fields import fields_in
from course_kernels.simulator.ptx.flow import Flow
from course_kernels.simulator.ptx.folds import folds_in
from course_kernels.simulator.ptx.parser import Function, Instruction, Module, Variable, source_name
from course_kernels.simulator.ptx.speculation import selection_of
from course_kernels.simulator.ptx.types import DTYPES, Value, constant


@dataclass(frozen=True)
class Global:
    """A `__device__` or `__constant__` variable. Its bytes outlive a launch."""

    space: addresses.Space
    name: str
    base: int
    data: np.ndarray


class Routine:
    """A function, with its control flow and its frame."""

    def __init__(self, linker: "Linker", function: Function) -> None:
        self.linker, self.function = linker, function
        self.address = linker.function_address(function.name)
        self.flow = Flow(function)
        self.offsets, self.frame_size = _lay_out(
            # Local arrays come last, so that running past their end leaves the frame.
            [v for space in ("param", "local") for v in function.body.variables.values() if v.space == space]
        )
        self.frame_size = addresses.round_up(self.frame_size, 16)
        self.parameter_offsets, self.parameter_size = _lay_out(
            function.parameters if function.is_kernel else []
        )
        self.frame_names = set(self.offsets)
        if not function.is_kernel:
            self.frame_names.update(variable.name for variable in function.parameters + function.results)
        self.folds = folds_in(self.flow)
        self.detours = detours_in(self.flow, self.parameter_offsets)
        self.fields = fields_in(self.flow)
        self.speculative = {
            load: selection
            for block in self.flow.blocks
            for load in block.instructions
            if (selection := selection_of(load, block))
        }
        self.printed: set[Instruction] = set()  # the stores that pack printf's arguments
        self.replies: set[Instruction] = set()  # the loads of what printf returns
        for block in self.flow.blocks:
            callee = block.instructions[-1].callee if block.ending == "call" else None
            if callee and callee.kind == "symbol" and callee.name not in linker.module.functions:
                block.ending = "jump"  # printf and the like are single steps
                line = block.instructions[-1].line
                stores = (item for item in block.instructions if item.name == "st" and item.has("local"))
                self.printed.update(item for item in stores if item.line == line)
                self.replies.update(
                    item for item in block.successors[0].instructions[:1] if item.has("param")
                )
        operands = [operand for instruction in self.flow.instructions for operand in instruction.operands]
        operands += [item for operand in operands for item in operand.items]
        self.symbols = [operand.name for operand in operands if operand.kind == "symbol"]

    def variable(self, name: str) -> Variable | None:
        return self.function.body.variables.get(name) or self.linker.module.variables.get(name)

    def address_of(self, name: str) -> int:
        """The address of a symbol that does not live in the frame, in its own state space."""
        if name in self.parameter_offsets:
            return addresses.window_base(addresses.PARAMETER_WINDOW) + self.parameter_offsets[name]
        variable = self.variable(name)
        if variable and variable.space == "shared":
            return addresses.shared_base(self.linker.shared_number(variable))
        return self.linker.address_of(name)


class Kernel:
    """An entry point, with what it needs of the functions that it can reach."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        linker, routines = routine.linker, [routine]
        shared: dict[int, Variable] = {}
        for reached in routines:
            for name in reached.symbols:
                if name in linker.module.functions and linker.routine(name) not in routines:
                    routines.append(linker.routine(name))
                elif (variable := reached.variable(name)) and variable.space == "shared":
                    shared[linker.shared_number(variable)] = variable
        dynamic = shared.pop(addresses.DYNAMIC_SHARED, None)
        self.dynamic_shared_name = source_name(dynamic.name) if dynamic else "shared memory"
        self.static_shared_bytes: int = sum(variable.size for variable in shared.values())
        self.has_folds = any(item.folds.giving for item in routines)
        self.has_detours = any(item.detours for item in routines)
        self.has_fields = any(item.fields for item in routines)
        self.stack_bytes = sum(item.frame_size for item in routines)
        directives = routine.function.directives
        bound = _extent("maxntid", directives) or _extent("reqntid", directives)
        self.max_threads = prod(bound) if bound else None
        self.cluster, self.needs_cluster = (
            _extent("reqnctapercluster", directives),
            ".explicitcluster" in directives,
        )
        instructions = [item for reached in routines for item in reached.flow.instructions]
        # The driver hands a cooperative launch the address of its barrier in these registers.
        self.syncs_grid = any(source.name == "%envreg2" for item in instructions for source in item.operands)
        self.maps_shared = any(item.name == "mapa" for item in instructions)
        self.syncs_cluster = any(item.name == "barrier" and item.has("cluster") for item in instructions)
        called = [item.callee.name for item in instructions if item.name == "call"]
        self.undefined = [
            name for name in called if name.startswith("_Z") and name not in linker.module.functions
        ]


class Linker:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.variables: dict[int, Global] = {}  # by window
        self.shared_variables: dict[int, Variable] = {}  # the static ones, by number
        self._windows: dict[str, int] = {}
        self._shared_numbers: dict[int, int] = {}
        self.routine = cache(lambda name: Routine(self, module.functions[name]))
        self._function_names = list(module.functions)

    def function_address(self, name: str) -> int:
        return addresses.window_base(addresses.FUNCTION_WINDOW) + self._function_names.index(name)

    def routine_at(self, address: int, line: int) -> Routine:
        index = address - addresses.window_base(addresses.FUNCTION_WINDOW)
        if not 0 <= index < len(self._function_names):
            raise KernelError(f"line {line}: this call goes through a pointer that points to no function.")
        return self.routine(self._function_names[index])

    def shared_number(self, variable: Variable) -> int:
        if not variable.size:
            return addresses.DYNAMIC_SHARED
        first = addresses.RESERVED_SHARED + 1
        number = self._shared_numbers.setdefault(id(variable), first + len(self._shared_numbers))
        self.shared_variables[number] = variable
        return number

    def shared_at(self, address: int) -> Variable | None:
        return self.shared_variables.get((address - addresses.SHARED_BASE) >> addresses.SHARED_WINDOW_BITS)

    def address_of(self, name: str) -> int:
        return self.function_address(name) if name in self.module.functions else self.variable(name).base

    def variable(self, name: str) -> Global:
        if name not in self._windows:
            variable = self.module.variables[name]
            window = self._windows[name] = addresses.FIRST_VARIABLE_WINDOW + len(self._windows)
            space: addresses.Space = "const" if variable.space == "const" else "global"
            data, base = np.zeros(variable.size, np.uint8), addresses.window_base(window)
            self.variables[window] = Global(space, source_name(name), base, data)
            if variable.initializer:
                items = [
                    self._initial(item.strip(), variable)
                    for item in variable.initializer.strip("{}").split(",")
                ]
                initial = np.array(items, DTYPES[variable.type]).view(np.uint8)
                data[: len(initial)] = initial
        return self.variables[self._windows[name]]

    def _initial(self, text: str, variable: Variable) -> Value:
        # Packed structs spell an address one byte at a time, as in 0xFF00(generic(table)).
        pointer = re.fullmatch(r"(?:(0[xX]\w+)\()?(?:generic\()?([A-Za-z_$][\w$]*)\)?(?:\+(\d+))?\)?", text)
        if not pointer:
            return constant(text, variable.type)
        address = self.address_of(pointer[2]) + int(pointer[3] or 0)
        return address >> (int(pointer[1], 16).bit_length() - 8) & 0xFF if pointer[1] else address


def _extent(directive: str, directives: str) -> Dim3 | None:
    found = re.search(rf"\.{directive}\s+(\d+)(?:,\s*(\d+))?(?:,\s*(\d+))?", directives)
    return (int(found[1]), int(found[2] or 1), int(found[3] or 1)) if found else None


def _lay_out(variables: list[Variable]) -> tuple[dict[str, int], int]:
    offsets, end = {}, 0
    for variable in variables:
        offsets[variable.name] = addresses.round_up(end, variable.alignment)
        end = offsets[variable.name] + variable.size
    return offsets, end

"""Where memories lie while a program runs, and the instructions that read, write and copy them.

A buffer holds its elements one after another, each as a row of all lanes. So a place that all lanes share takes one
vector instruction, and other places take one instruction for each lane.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.lanes.control import LookupTable
from toddle.lanes.llvm.code import FLOAT, FLOATS, INDEX, WORD, call, in_blocks, index, offset
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.memory import all_alike, numbers_in, stored_type
from toddle.lanes.operations import BOOL, INT32, INT64, UINT32
from toddle.lanes.program import Instruction, Program

_LINE_BYTES, _MOVED_A_TURN = 64, 4


def rows_of(dtype: np.dtype) -> int:
    """Count the rows of 32 bits a lane that a value of this type takes."""
    return stored_type(dtype.base).itemsize // 4 * numbers_in(dtype)


@dataclass(frozen=True, eq=False)
class Buffer:
    floats: ir.Value
    dtype: np.dtype
    is_borrowed: bool = False
    """Whether it belongs to outer code, which needs it unchanged."""
    changing: ir.Value | None = None
    """The lanes that may be written, if not all."""


@dataclass(frozen=True, eq=False)
class Unwritten:
    """A memory of constants, or an undefined one. It needs no buffer until it changes."""

    dtype: np.dtype
    table: LookupTable | None


Memory = Buffer | Unwritten


class Scratch:
    """Gives out buffers, and takes them back. Vectors would overflow a thread's stack, so theirs are on the heap."""

    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._bytes = vectors, index(_LINE_BYTES)
        self._starts: dict[Buffer, int] = {}
        self._free = defaultdict[int, list[int]](list)
        """Where the buffers that have been taken back start, by their sizes."""

    @contextmanager
    def opened(self) -> Iterator[None]:
        if self._vectors.width == 1:
            yield
            return
        builder = self._vectors.builder
        block = call(builder, "malloc", INDEX, self._bytes)
        self._start = builder.inttoptr(
            builder.and_(builder.add(block, index(_LINE_BYTES)), index(-_LINE_BYTES)), FLOATS
        )
        self.bin = builder.ptrtoint(self.new(INT64).floats, INDEX)
        """The lanes that a store leaves out write here, which spares a branch for each lane."""
        yield
        call(builder, "free", ir.VoidType(), block)

    def new(self, dtype: np.dtype) -> Buffer:
        builder, rows = self._vectors.builder, rows_of(dtype)
        if self._vectors.width == 1:
            with builder.goto_entry_block():
                floats = builder.alloca(FLOAT, rows)
                floats.align = 8
            return Buffer(floats, dtype)
        if not self._free[rows]:
            # The size that `malloc` is given grows until the program has been written.
            self._free[rows].append(self._bytes.constant - _LINE_BYTES)
            # The extra line keeps buffers of round sizes from sharing the same few sets of the cache.
            self._bytes.constant += rows * 4 * self._vectors.width + _LINE_BYTES
        start = self._free[rows].pop()
        self._starts[buffer := Buffer(offset(builder, self._start, start // 4), dtype)] = start
        return buffer

    def release(self, buffer: Buffer) -> None:
        if buffer in self._starts:
            self._free[rows_of(buffer.dtype)].append(self._starts.pop(buffer))


class Buffers:
    """The memories of one program. It changes a buffer in place at the last use of the memory that it holds."""

    def __init__(self, vectors: Vectors, scratch: Scratch, program: Program, homes: Mapping[int, Buffer]) -> None:
        """`homes` are the buffers in which outputs must be left, by their numbers. Inputs may lie there too."""
        self._vectors, self._builder, self._scratch, self._homes = vectors, vectors.builder, scratch, homes
        self._program, self._vacant = program, set(homes.values())
        self._uses = Counter([*program.outputs, *(place for each in program.instructions for place in each.operands)])
        self._wanted: dict[tuple[int, int], Buffer] = {}
        """The home that an instruction's operand is on its way to, by the instruction's `id`."""
        for number, home in homes.items():
            place: int | None = program.outputs[number]
            while place is not None:
                instruction, position = _forerunner(program, place)
                self._wanted[id(instruction), position] = home
                place = instruction.operands[position] if position >= 0 else None

    def occupy(self, memory: Memory) -> None:
        self._vacant.discard(memory)

    def perform(self, instruction: Instruction, operands: list[Any]) -> Any:
        """Write an instruction that gives a memory, or a load."""
        operation, dtype, _, detail = instruction
        if operation in ("entries", "undefined"):
            return Unwritten(dtype, detail)
        if operation == "load":
            return self._narrowed(self._load(*operands), dtype)
        if operation == "store":
            self._store(buffer := self.writable(instruction, operands, 0), *operands[1:])
            return buffer
        keeps_first = self._is_last_use(instruction, operands, 1) and not self._is_last_use(instruction, operands, 2)
        condition = self._vectors.splat(operands[0])
        buffer = self.writable(instruction, operands, 1 if keeps_first else 2)
        self._copy(buffer, *((operands[2], self._builder.not_(condition)) if keeps_first else (operands[1], condition)))
        return buffer

    def writable(self, instruction: Instruction, operands: list[Any], position: int) -> Buffer:
        """Return a buffer that holds the operand, and that the instruction may change."""
        if self._is_last_use(instruction, operands, position):
            return operands[position]
        home = self._wanted.get((id(instruction), position))
        buffer = home if home and home in self._vacant else self._scratch.new(operands[position].dtype)
        self.occupy(buffer)
        self._copy(buffer, operands[position])
        return buffer

    def done(self, instruction: Instruction, operands: list[Any], results: list[Any]) -> None:
        """Free the buffers that an instruction was the last to need."""
        for place, operand in zip(instruction.operands, operands, strict=True):
            self._uses[place] -= 1
            if type(operand) is Buffer and not (self._uses[place] or operand.is_borrowed or _among(operand, results)):
                self._release(operand)

    def leave(self, outputs: list[Any]) -> None:
        """Put the outputs in their homes. One that lies in another's home is moved out of the way first."""
        moving = {number: outputs[number] for number, home in self._homes.items() if outputs[number] is not home}
        for number, memory in moving.items():
            if _among(memory, [self._homes[other] for other in moving]):
                moving[number] = self._scratch.new(memory.dtype)
                self._copy(moving[number], memory)
        for number, memory in moving.items():
            self._copy(self._homes[number], memory)
        for memory in dict.fromkeys(moving.values()):
            if type(memory) is Buffer and not memory.is_borrowed:
                self._release(memory)

    def _release(self, buffer: Buffer) -> None:
        self._vacant.add(buffer) if _among(buffer, self._homes.values()) else self._scratch.release(buffer)

    def _is_last_use(self, instruction: Instruction, operands: list[Any], position: int) -> bool:
        memory = operands[position]
        return type(memory) is Buffer and not memory.is_borrowed and self._uses[instruction.operands[position]] == 1

    def _load(self, memory: Memory, place: ir.Value) -> ir.Value:
        vectors, stored = self._vectors, stored_type(memory.dtype.base)
        place = self._inside(memory, place)
        if isinstance(memory, Unwritten):
            if memory.table is None or all_alike(memory.table.entries):
                return vectors.constant(memory.table.entries[0] if memory.table else 0, stored)
            return vectors.splat(vectors.like(place).lookup(memory.table, place))
        if vectors.is_uniform(place):
            return vectors.load(memory.floats, self._row(memory, place), stored)
        return vectors.gather(self._addresses(memory, place), stored)

    def _store(self, buffer: Buffer, place: ir.Value, value: ir.Value, where: ir.Value | None) -> None:
        vectors, builder, stored = self._vectors, self._builder, stored_type(buffer.dtype.base)
        value, where = self._widened(vectors.splat(value), buffer.dtype.base), vectors.both(where, buffer.changing)
        if vectors.is_uniform(place := self._inside(buffer, place)):
            row = self._row(buffer, place)
            value = builder.select(where, value, vectors.load(buffer.floats, row, stored)) if where else value
            vectors.store(value, buffer.floats, row)
        else:
            addresses = self._addresses(buffer, place)
            addresses = builder.select(where, addresses, vectors.splat(self._scratch.bin)) if where else addresses
            vectors.scatter(value, addresses, stored)

    def _copy(self, target: Buffer, source: Memory, where: ir.Value | None = None) -> None:
        if isinstance(source, Unwritten) and source.table is None:
            return
        # The elements move as they are stored.
        dtype = np.dtype((stored_type(source.dtype.base), source.dtype.shape))
        target = replace(target, dtype=dtype, changing=self._vectors.both(where, target.changing))
        source = replace(source, dtype=dtype)

        def move(first: ir.Value, count: int) -> None:
            for i in range(count):
                self._store(target, place := self._builder.add(first, index(i)), self._load(source, place), None)

        in_blocks(self._builder, numbers_in(dtype), [_MOVED_A_TURN], move)

    def _inside(self, memory: Memory, place: ir.Value) -> ir.Value:
        """The graph's places have 32 bits and may lie anywhere. Those of a copy have 64, and lie inside."""
        if (place := self._vectors.unsplat(place)).type == INDEX:
            return place
        last = self._vectors.like(place).constant(memory.dtype.shape[0] - 1, UINT32)
        if isinstance(place, ir.Constant):
            return WORD(min(place.constant, last.constant))
        return self._builder.select(self._builder.icmp_unsigned("<", place, last), place, last)

    def _row(self, memory: Memory, place: ir.Value) -> ir.Value | int:
        floats = rows_of(memory.dtype.base) * self._vectors.width
        if isinstance(place, ir.Constant):
            return place.constant * floats
        return self._builder.mul(self._builder.zext(place, INDEX), index(floats))

    def _addresses(self, buffer: Buffer, places: ir.Value) -> ir.Value:
        vectors, builder, size = self._vectors, self._builder, stored_type(buffer.dtype.base).itemsize
        rows = builder.mul(places, vectors.constant(size * vectors.width, INT32))
        distances = builder.add(rows, ir.Constant(vectors.type(INT32), [size * i for i in range(vectors.width)]))
        first = vectors.splat(builder.ptrtoint(buffer.floats, INDEX))
        return builder.add(first, builder.zext(distances, vectors.type(INT64)))

    def _widened(self, value: ir.Value, element: np.dtype) -> ir.Value:
        extend = self._builder.sext if element.kind == "i" else self._builder.zext
        return extend(value, self._vectors.type(INT32)) if element.itemsize < 4 else value

    def _narrowed(self, value: ir.Value, element: np.dtype) -> ir.Value:
        if element == BOOL:
            return self._builder.icmp_signed("!=", value, self._vectors.constant(0, INT32))
        return self._builder.trunc(value, self._vectors.type(element)) if element.itemsize < 4 else value


def _among(value: Any, values: Any) -> bool:
    return any(value is other for other in values)


def _forerunner(program: Program, place: int) -> tuple[Instruction, int]:
    """Return the instruction that gives a memory, and which of its operands it changes for that, or -1."""
    instruction = program.instructions[place]
    if instruction.operation == "result":
        return program.instructions[instruction.operands[0]], 1 + instruction.detail
    return instruction, {"store": 0, "where": 2}.get(instruction.operation, -1)


def _changed(program: Program, instruction: Instruction) -> list[int]:
    """Return the places of the memories that the instruction would rather change in place."""
    operation, _, operands, detail = instruction
    own = operands[: len(detail.program.outputs)] if operation == "loop" else operands
    changes = operation in ("loop", "store", "where")
    return [place for place in own if changes and program.instructions[place].dtype.shape]


def with_reads_first(program: Program) -> Program:
    """Move each read of a memory ahead of the writes to it wherever that can be done, which spares a copy."""
    instructions, readers, writes = program.instructions, defaultdict(list), list[int]()
    changed = [_changed(program, instruction) for instruction in instructions]
    # `writes` has a bit for each write that an instruction depends on.
    bits = {place: 1 << number for number, place in enumerate(p for p, memories in enumerate(changed) if memories)}
    for place, instruction in enumerate(instructions):
        writes.append(bits.get(place, 0))
        for operand in instruction.operands:
            writes[place] |= writes[operand]
            if instructions[operand].dtype.shape and operand not in changed[place]:
                readers[operand].append(place)
    order: dict[int, int] = {}

    def put(place: int, waiting: int) -> None:
        waiting |= bits.get(place, 0)
        for reader in [reader for memory in changed[place] for reader in readers[memory]]:
            if not writes[reader] & waiting:
                for needed in sorted(_missing(instructions, reader, order)):
                    if needed not in order:
                        put(needed, waiting)
        order[place] = len(order)

    for place in range(len(instructions)):
        if place not in order:
            put(place, 0)
    moved = [instructions[p]._replace(operands=tuple(order[x] for x in instructions[p].operands)) for p in order]
    return Program(program.input_types, moved, [order[place] for place in program.outputs])


def _missing(instructions: list[Instruction], place: int, present: Mapping[int, int]) -> set[int]:
    """Return the instruction's place and those of all that it needs, without those that are present."""
    found, waiting = set[int](), [place]
    while waiting:
        if (place := waiting.pop()) not in present and place not in found:
            found.add(place)
            waiting += instructions[place].operands
    return found

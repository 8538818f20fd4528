"""Writing a program as LLVM instructions."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.lanes.control import results_of
from toddle.lanes.folding import record
from toddle.lanes.llvm.buffers import Buffer, Buffers, Scratch, with_reads_first
from toddle.lanes.llvm.code import index, repeat
from toddle.lanes.llvm.expansions import expanded
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import BOOL, DERIVED_FUNCTIONS, FLOAT32
from toddle.lanes.program import InnerProgram, Instruction, Program
from toddle.lanes.skipping import with_loops_skipped
from toddle.lanes.values import Lane

_OF_FLOATS = {"add": "fadd", "subtract": "fsub"}
_OF_WHOLE_NUMBERS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "left_shift": "shl",
    "bitwise_and": "and_", "bitwise_or": "or_", "bitwise_xor": "xor",
}  # fmt: skip
_BY_SIGN = {"right_shift": ("ashr", "lshr"), "truncated_divide": ("sdiv", "udiv")}
_INTRINSICS = {
    "absolute": "fabs", "floor": "floor", "rint": "rint", "trunc": "trunc",
    "multiply_add": "fmuladd", "exact_multiply_add": "fma",
}  # fmt: skip
_SIGNS = {"less": "<", "less_equal": "<=", "equal": "=="}
_ELEMENTARY = frozenset(("sin", "cos", "wrap_angle", "tanh", "exp", "log", "arctan2", *DERIVED_FUNCTIONS))
_MOST_INLINED_CALLS = 250
"""An elementary function that a program uses more often is written once, as a subroutine."""
_LONGEST_WHOLE_PROGRAM, _BLOCK_SIZE = 3000, 300
"""LLVM's time grows as the square of a basic block's size, so a longer program is cut into blocks."""


@dataclass(frozen=True, eq=False)
class Handwritten:
    """A part of a program that an engine writes in LLVM itself. `write` takes the operands and gives the results."""

    write: Callable[[list[ir.Value]], list[ir.Value]]
    types: Sequence[np.dtype]

    def __call__(self, *operands: Lane) -> list[Lane]:
        return results_of("handwritten", [operand.node for operand in operands], self, self.types)


def lower(
    vectors: Vectors,
    program: Program,
    read: Callable[[int], Any],
    write: Callable[[int, ir.Value], None] | None = None,
    *,
    active: ir.Value | None = None,
    homes: Mapping[int, Buffer] = {},
) -> list[Any]:
    """Write the program where the builder stands, and give its outputs. `read` and `write` are as in `Program.run`.

    Only the lanes that are `active` keep a loop going, and the results of others may be wrong. A memory is read as a
    `Buffer`, and is not written: it is left in the buffer that `homes` has for its number.
    """
    uses = Counter(instruction.operation for instruction in program.instructions)
    program = expanded(program, but=[name for name in _ELEMENTARY if uses[name] > _MOST_INLINED_CALLS])
    scratch, cut = Scratch(vectors), program.size > _LONGEST_WHOLE_PROGRAM
    with scratch.opened() if program.has_memory else nullcontext():
        return _Lowering(vectors, program, cut, scratch, active).run(read, write, homes)


def inline(vectors: Vectors, function: Callable[..., Iterable[Any]], *floats: ir.Value) -> list[ir.Value]:
    """Write a function of float32 lane values."""
    return lower(vectors, Program.trace(function, [FLOAT32] * len(floats)), floats.__getitem__)


class _Lowering:
    def __init__(self, vectors: Vectors, program: Program, cut: bool, scratch: Scratch, active: Any) -> None:
        self._vectors, self._builder, self._cut = vectors, vectors.builder, cut
        self._program = with_reads_first(with_loops_skipped(program)) if program.has_memory else program
        self._scratch, self._active, self._has_uniforms = scratch, active, False

    def run(self, read: Callable[[int], Any], write: Any = None, homes: Mapping[int, Buffer] = {}) -> list[Any]:
        program = self._program
        if not program.has_memory:
            return program.run(read, self._perform, write)
        self._buffers = buffers = Buffers(self._vectors, self._scratch, program, homes)
        for operation, dtype, _, number in program.instructions:
            if operation == "input" and dtype.shape:
                buffers.occupy(read(number))

        def perform(instruction: Instruction, operands: list[Any]) -> Any:
            is_access = instruction.dtype.shape or instruction.operation == "load"
            result = (buffers.perform if is_access else self._perform)(instruction, operands)
            buffers.done(instruction, operands, result if type(result) is list else [result])
            return result

        outputs = program.run(read, perform, lambda i, value: write(i, value) if write and i not in homes else None)
        buffers.leave(outputs)
        return [homes.get(number, output) for number, output in enumerate(outputs)]

    def _inner(self, body: InnerProgram, inputs: Sequence[Any], active: Any, homes: Mapping[int, Buffer]) -> list[Any]:
        inner = _Lowering(self._vectors, body.program, self._cut, self._scratch, active)
        inner._has_uniforms = self._vectors.width > 1 and any(map(self._vectors.is_uniform, inputs))
        return list(map(self._vectors.splat, inner.run(inputs.__getitem__, homes=homes)))

    def _perform(self, instruction: Instruction, operands: list[Any]) -> Any:
        vectors = self._vectors
        if self._cut and len(self._builder.block.instructions) > _BLOCK_SIZE:
            vectors.end_block()
        if instruction.operation == "loop":
            return self._loop(instruction, operands)
        if self._has_uniforms and any(map(vectors.is_uniform, operands)):
            scalars = list(map(vectors.unsplat, operands))
            if all(map(vectors.is_uniform, scalars)) and instruction.operation not in ("when", "handwritten"):
                alone = copy(self)
                alone._vectors = replace(vectors, width=1)
                return alone._compute(instruction, scalars)
            operands = list(map(vectors.splat, operands))
        return self._compute(instruction, operands)

    def _compute(self, instruction: Instruction, operands: list[Any]) -> Any:
        operation, dtype, places, detail = instruction
        vectors, builder = self._vectors, self._builder
        if operation in _ELEMENTARY:
            return builder.call(self._subroutine(instruction), operands)
        match operation:
            case "constant":
                return vectors.constant(detail, dtype)
            case "undefined":
                return ir.Constant(vectors.type(dtype), ir.Undefined)
            case "where":
                return builder.select(*operands)
            case "view":
                return builder.bitcast(operands[0], vectors.type(dtype))
            case "lookup":
                return vectors.lookup(detail, *operands)
            case "library_call":
                return vectors.library_call(detail, dtype, *operands)
            case "handwritten":
                return detail.write(operands)
            case "when":
                return self._when(detail, *operands)
        given = self._program.instructions[places[0]].dtype
        if operation == "convert":
            return self._convert(operands[0], given, dtype)
        if operation in _SIGNS:
            compare = {"f": builder.fcmp_ordered, "i": builder.icmp_signed}.get(given.kind, builder.icmp_unsigned)
            return compare(_SIGNS[operation], *operands)
        if dtype.kind == "f":
            return self._of_floats(operation, dtype, detail, operands)
        return self._of_whole_numbers(operation, dtype, operands)

    def _subroutine(self, instruction: Instruction) -> ir.Function:
        operation, dtype, operands, fast = instruction
        module, kind = self._builder.module, self._vectors.type(dtype)
        name = f"{operation}_{dtype}_{fast}_{self._vectors.width}"
        if (function := module.globals.get(name)) is None:
            function = ir.Function(module, ir.FunctionType(kind, [kind] * len(operands)), name)
            function.linkage, builder = "internal", ir.IRBuilder(function.append_basic_block())
            alone = Program.trace(
                lambda *x: [Lane(record(operation, dtype, tuple(y.node for y in x), fast))], [dtype] * len(operands)
            )
            builder.ret(*lower(replace(self._vectors, builder=builder), alone, function.args.__getitem__))
        return function

    def _of_floats(self, operation: str, dtype: np.dtype, fast: bool, operands: list[ir.Value]) -> ir.Value:
        vectors = self._vectors
        match operation:
            case "multiply":
                return vectors.multiply(*operands)
            case "divide":
                return vectors.divide(operands[0], operands[1], fast)
            case "sqrt":
                return vectors.sqrt(operands[0], fast)
            case "negative":
                return self._builder.fsub(vectors.constant(-0.0, dtype), *operands)
        if operation in _INTRINSICS:
            return vectors.intrinsic(_INTRINSICS[operation], *operands)
        return getattr(self._builder, _OF_FLOATS[operation])(*operands)

    def _of_whole_numbers(self, operation: str, dtype: np.dtype, operands: list[ir.Value]) -> ir.Value:
        builder, zero = self._builder, self._vectors.constant(0, dtype)
        match operation:
            case "negative":
                return builder.sub(zero, *operands)
            case "invert":
                return builder.xor(*operands, self._vectors.constant(~dtype.type(0), dtype))
            case "absolute" if dtype.kind == "u":
                return operands[0]
            case "absolute":
                return builder.select(
                    builder.icmp_signed("<", *operands, zero), builder.sub(zero, *operands), *operands
                )
        name = _OF_WHOLE_NUMBERS.get(operation) or _BY_SIGN[operation][dtype.kind == "u"]
        return getattr(builder, name)(*operands)

    def _convert(self, value: ir.Value, given: np.dtype, wanted: np.dtype) -> ir.Value:
        vectors, wider = self._vectors, wanted.itemsize > given.itemsize
        if given == BOOL:
            return self._builder.select(value, vectors.constant(1, wanted), vectors.constant(0, wanted))
        if given.kind == "f":
            name = "fptosi" if wanted.kind != "f" else "fpext" if wider else "fptrunc"
        elif wanted.kind == "f":
            name = "sitofp" if given.kind == "i" else "uitofp"
        else:
            name = "trunc" if not wider else "sext" if given.kind == "i" else "zext"
        return getattr(self._builder, name)(value, vectors.type(wanted))

    def _when(self, body: InnerProgram, condition: ir.Value, *operands: ir.Value) -> list[ir.Value]:
        count = len(body.program.outputs)

        def work() -> list[ir.Value]:
            results = self._inner(body, list(map(_borrowed, operands[count:])), self._active, {})
            return [self._builder.select(condition, new, old) for new, old in zip(results, operands, strict=False)]

        return self._if_any(condition, work, operands[:count], rare=not body.usual_turns)

    def _loop(self, instruction: Instruction, operands: list[Any]) -> list[Any]:
        vectors, builder, body = self._vectors, self._builder, instruction.detail
        program, count = body.program, len(body.program.outputs) - 1
        test, borrowed = program.instructions[program.outputs[-1]], list(map(_borrowed, operands[1 + count :]))
        # A loop that just counts has the same turns in every lane.
        just_counts = test.operation == "constant" and bool(test.detail)
        counted = just_counts and not vectors.both(operands[0])
        memories = [i for i in range(count) if program.input_types[i].shape]
        buffers = {i: self._buffers.writable(instruction, operands, 1 + i) for i in memories}
        # The lanes that take no turn have nothing to keep in an undefined memory.
        free = [i for i in memories if just_counts and getattr(operands[1 + i], "table", True) is None]
        first = {i: vectors.splat(operands[1 + i]) for i in range(count) if i not in buffers}
        counters = {i: (vectors.unsplat(operands[1 + i]), step) for i, step in _steps_of_counters(program).items()}
        counters = {i: (start, step) for i, (start, step) in counters.items() if vectors.is_uniform(start)}

        def turn(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            turns, active, *rest = carried
            values, counts = dict(zip(first, rest, strict=False)), dict(zip(counters, rest[len(first) :], strict=True))
            changing = None if counted else active
            masks = {i: vectors.both(x.changing, None if i in free else changing) for i, x in buffers.items()}
            homes = {i: replace(x, changing=masks[i]) for i, x in buffers.items()}
            own = values | counts | homes
            inputs = [*(own[i] for i in range(count)), *borrowed]
            *following, again = self._inner(body, inputs, changing or self._active, homes)
            turns = builder.add(turns, index(1))
            going = builder.icmp_signed("<", turns, index(body.turns))
            kept = [following[i] if counted else builder.select(active, following[i], values[i]) for i in values]
            if not counted:
                active = builder.and_(active, again)
                going = builder.and_(going, vectors.any(active))
            return [turns, active, *kept, *(builder.add(x, x.type(counters[i][1])) for i, x in counts.items())], going

        def all_turns(active: ir.Value) -> list[ir.Value]:
            values = [index(0), active, *first.values(), *(start for start, _ in counters.values())]
            return repeat(builder, values, turn)[2 : 2 + len(first)]

        if start := None if counted else vectors.both(operands[0], self._active):
            results = self._if_any(start, partial(all_turns, start), list(first.values()))
        else:
            results = all_turns(vectors.constant(True, BOOL))
        last = buffers | dict(zip(first, results, strict=True))
        return [last[i] for i in range(count)]

    def _if_any(
        self, condition: ir.Value, work: Callable[[], list[ir.Value]], otherwise: Sequence[ir.Value], rare: bool = False
    ) -> list[ir.Value]:
        builder = self._builder
        is_needed, before = self._vectors.any(condition), builder.block
        with builder.if_then(is_needed, likely=False if rare else None):
            results, inside = work(), builder.block
        merges = [builder.phi(value.type) for value in results]
        for merge, new, old in zip(merges, results, otherwise, strict=True):
            merge.add_incoming(new, inside)
            merge.add_incoming(old, before)
        return merges


def _borrowed(value: Any) -> Any:
    return replace(value, is_borrowed=True) if type(value) is Buffer else value


def _steps_of_counters(body: Program) -> dict[int, int]:
    """Find the whole numbers to which every turn adds the same constant, by their numbers among the loop's values."""
    steps = {}
    for number, place in enumerate(body.outputs[:-1]):
        operation, dtype, operands, _ = body.instructions[place]
        terms = {body.instructions[operand].operation: body.instructions[operand].detail for operand in operands}
        if operation == "add" and dtype.kind == "i" and terms.get("input") == number and "constant" in terms:
            steps[number] = int(terms["constant"])
    return steps

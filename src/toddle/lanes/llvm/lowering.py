"""Writing a program as LLVM instructions."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from llvmlite import ir

from toddle.lanes.control import results_of
from toddle.lanes.folding import record
from toddle.lanes.llvm.code import index, repeat
from toddle.lanes.llvm.expansions import expanded
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import BOOL, DERIVED_FUNCTIONS, FLOAT32
from toddle.lanes.program import InnerProgram, Instruction, Program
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
    read: Callable[[int], ir.Value],
    write: Callable[[int, ir.Value], None] | None = None,
) -> list[ir.Value]:
    """Write the program where the builder stands, and give its outputs. `read` and `write` are as in `Program.run`."""
    uses = Counter(instruction.operation for instruction in program.instructions)
    program = expanded(program, but=[name for name in _ELEMENTARY if uses[name] > _MOST_INLINED_CALLS])
    return _Lowering(vectors, program, cut=program.size > _LONGEST_WHOLE_PROGRAM).run(read, write)


def inline(vectors: Vectors, function: Callable[..., Iterable[Any]], *floats: ir.Value) -> list[ir.Value]:
    """Write a function of float32 lane values."""
    return lower(vectors, Program.trace(function, [FLOAT32] * len(floats)), floats.__getitem__)


class _Lowering:
    def __init__(self, vectors: Vectors, program: Program, cut: bool) -> None:
        self._vectors, self._builder, self._program, self._cut = vectors, vectors.builder, program, cut

    def run(self, read: Callable[[int], ir.Value], write: Any = None) -> list[ir.Value]:
        return self._program.run(read, self._perform, write)

    def _perform(self, instruction: Instruction, operands: list[Any]) -> Any:
        operation, dtype, places, detail = instruction
        vectors, builder = self._vectors, self._builder
        if self._cut and len(builder.block.instructions) > _BLOCK_SIZE:
            vectors.end_block()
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
            case "loop":
                return self._loop(detail, operands)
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
        builder, count = self._builder, len(body.program.outputs)
        before = builder.block
        with builder.if_then(self._vectors.any(condition), likely=None if body.usual_turns else False):
            results = _Lowering(self._vectors, body.program, self._cut).run(operands[count:].__getitem__)
            chosen = [builder.select(condition, new, old) for new, old in zip(results, operands, strict=False)]
            inside = builder.block
        merges = [builder.phi(value.type) for value in chosen]
        for merge, new, old in zip(merges, chosen, operands, strict=False):
            merge.add_incoming(new, inside)
            merge.add_incoming(old, before)
        return merges

    def _loop(self, body: InnerProgram, operands: list[ir.Value]) -> list[ir.Value]:
        vectors, builder, program = self._vectors, self._builder, body.program
        count, test = len(program.outputs) - 1, program.instructions[program.outputs[-1]]
        counted = test.operation == "constant" and bool(test.detail)

        def turn(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
            turns, active, *values = carried
            *following, again = _Lowering(vectors, program, self._cut).run([*values, *operands[count:]].__getitem__)
            turns = builder.add(turns, index(1))
            going = builder.icmp_signed("<", turns, index(body.turns))
            if not counted:
                following = [builder.select(active, new, old) for new, old in zip(following, values, strict=True)]
                active = builder.and_(active, again)
                going = builder.and_(going, vectors.any(active))
            return [turns, active, *following], going

        return repeat(builder, [index(0), vectors.constant(True, BOOL), *operands[:count]], turn)[2:]

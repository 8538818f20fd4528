"""A large task's programs as machine code of their own, which works on a state that stays in the table.

Each is compiled once, and then serves every network. Inlined, it would be compiled again with each.
"""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import ArrayLike

from toddle.lanes.llvm.code import FLOATS, INDEX, offset
from toddle.lanes.llvm.lowering import Handwritten, lower
from toddle.lanes.llvm.machine import Function, MachineCode, register_floats
from toddle.lanes.llvm.vectors import Vectors, floats_in
from toddle.lanes.operations import BOOL, INT32
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.tasks.dynamics import Dynamics

_MOST_INLINED_INSTRUCTIONS = 1500
_SIGNATURE = ir.FunctionType(ir.VoidType(), [FLOATS, FLOATS])


def is_large(dynamics: Dynamics) -> bool:
    return dynamics.reset.size + dynamics.step.size > _MOST_INLINED_INSTRUCTIONS


def first_rows(types: Sequence[np.dtype], start: int = 0) -> list[int]:
    """Where each value starts in a table, and then where they end."""
    return list(accumulate(map(floats_in, types), initial=start))


def update_in_place(
    vectors: Vectors,
    changing: ir.Value,
    floats: ir.Value,
    types: Sequence[np.dtype],
    compute: Callable[[Callable[[int], ir.Value], Callable[[int, ir.Value], None]], object],
) -> None:
    """In the lanes that are `changing`, replace values in memory by those that `compute(old, write)` writes."""
    rows, loaded = first_rows(types), {}

    def old(i: int) -> ir.Value:
        if i not in loaded:
            loaded[i] = vectors.load(floats, rows[i] * vectors.width, types[i])
        return loaded[i]

    def write(i: int, value: ir.Value) -> None:
        if value is not old(i):
            vectors.store(vectors.builder.select(changing, value, old(i)), floats, rows[i] * vectors.width)

    compute(old, write)


class Subroutines:
    """Calls the task's programs for an `Episode`, whose only state is then a token that keeps the calls in order."""

    def __init__(self, dynamics: Dynamics, vectors: Vectors, table: ir.Value, first_row: int) -> None:
        self._dynamics, self._vectors = dynamics, vectors
        self._state = offset(vectors.builder, table, first_row * vectors.width)
        state_rows = first_rows(dynamics.state_types)[-1]
        self._passed = offset(vectors.builder, self._state, state_rows * vectors.width)
        programs = dynamics.reset, dynamics.observe, dynamics.step, dynamics.finish
        self.row_count = state_rows + max(first_rows(_layout(dynamics, program).passed)[-1] for program in programs)
        self.changing: ir.Value = vectors.constant(True, BOOL)
        """The lanes whose state the next call may change."""

    def __call__(self, program: Program, arguments: Sequence[Lane]) -> list[Lane]:
        vectors, layout = self._vectors, _layout(self._dynamics, program)
        rows = [row * vectors.width for row in first_rows(layout.passed)]

        def write(operands: list[ir.Value]) -> list[ir.Value]:
            code, given = _compiled(program, vectors.width, layout), [self.changing, *operands[bool(layout.read) :]]
            vectors.builder.module.kept.append(code)
            for value, at in zip(given, rows, strict=False):
                vectors.store(value, self._passed, at)
            address = vectors.builder.inttoptr(INDEX(code.address), _SIGNATURE.as_pointer())
            # A program that writes the state has no work when no lane may change.
            with vectors.builder.if_then(vectors.any(self.changing)) if layout.written else nullcontext():
                vectors.builder.call(address, [self._state, self._passed])
            results = zip(rows[len(given) : -1], layout.passed[len(given) :], strict=True)
            return token + [vectors.load(self._passed, at, dtype) for at, dtype in results]

        token = [vectors.constant(True, BOOL)] * bool(layout.written)
        types = [BOOL] * len(token) + program.output_types[layout.written :]
        given_types = [BOOL] * bool(layout.read) + list(program.input_types[layout.read :])
        return Handwritten(write, types)(*map(lane, arguments, given_types, strict=True))


def run_step(dynamics: Dynamics, inputs: Sequence[ArrayLike], lanes: int | None = None) -> list[np.ndarray]:
    """As `Compiled(dynamics.step)`, by the machine code that a large task's bursts call, so nothing more compiles."""
    (lanes,), width = np.broadcast_shapes((lanes or 1,), *map(np.shape, inputs)), register_floats()
    layout = _layout(dynamics, dynamics.step)
    size, types = len(layout.state), [*layout.state, *layout.passed]
    vector = np.dtype([(str(i), INT32 if dtype == BOOL else dtype, (width,)) for i, dtype in enumerate(types)])
    memory = np.zeros(-(-lanes // width), vector)
    columns = [memory[str(i)] for i in range(len(types))]
    for column, values in zip(columns, [*inputs[:size], True, *inputs[size:]], strict=False):
        column[:] = np.resize(values, column.shape)
    code = _compiled(dynamics.step, width, layout)
    step = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(code.address)
    for number in range(len(memory)):
        step(columns[0][number].ctypes.data, columns[size][number].ctypes.data)
    outputs = zip(columns[:size] + columns[len(inputs) + 1 :], dynamics.step.output_types, strict=True)
    return [column.ravel()[:lanes].astype(dtype) for column, dtype in outputs]


class _Layout(NamedTuple):
    """How one program's inputs and outputs reach it."""

    state: tuple[np.dtype, ...]
    read: int
    written: int
    """How many of its inputs, and of its outputs, are the state."""
    passed: tuple[np.dtype, ...]
    """Which lanes may change, its other inputs, and its other outputs."""


def _layout(dynamics: Dynamics, program: Program) -> _Layout:
    size = len(dynamics.state_types)
    read, written = size * (program is not dynamics.reset), size * (program in (dynamics.reset, dynamics.step))
    passed = BOOL, *program.input_types[read:], *program.output_types[written:]
    return _Layout(tuple(dynamics.state_types), read, written, passed)


@lru_cache(maxsize=16)
def _compiled(program: Program, width: int, layout: _Layout) -> MachineCode:
    function = Function(_SIGNATURE.return_type, _SIGNATURE.args)
    vectors, (state, passed) = Vectors(function.builder, width), function.arguments
    rows, first_output = first_rows(layout.passed), 1 + len(program.input_types) - layout.read

    def load(number: int) -> ir.Value:
        return vectors.load(passed, rows[number] * width, layout.passed[number])

    def compute(old: Callable[[int], ir.Value], write_state: Callable[[int, ir.Value], None]) -> None:
        def write(i: int, value: ir.Value) -> None:
            if i < layout.written:
                write_state(i, value)
            else:
                vectors.store(value, passed, rows[first_output + i - layout.written] * width)

        lower(vectors, program, lambda i: old(i) if i < layout.read else load(1 + i - layout.read), write)

    update_in_place(vectors, load(0), state, layout.state, compute)
    function.builder.ret_void()
    return function.compile()

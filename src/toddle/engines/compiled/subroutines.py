"""A large task's programs as machine code of their own, which works on a state that stays in the table.

Each is compiled once, and then serves every network. Inlined, it would be compiled again with each.
"""

from collections.abc import Sequence
from contextlib import nullcontext

from llvmlite import ir

from toddle.lanes.llvm.code import FLOATS, offset
from toddle.lanes.llvm.layout import Layout, Stored
from toddle.lanes.llvm.lowering import Handwritten
from toddle.lanes.llvm.machine import Places, compile_subroutine
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import BOOL
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.tasks.dynamics import Dynamics

_MOST_INLINED_INSTRUCTIONS = 1500
_SIGNATURE = ir.FunctionType(ir.VoidType(), [FLOATS])


def is_large(dynamics: Dynamics) -> bool:
    programs = dynamics.reset, dynamics.step
    return sum(program.size for program in programs) > _MOST_INLINED_INSTRUCTIONS or any(x.has_memory for x in programs)


def places_in_table(dynamics: Dynamics) -> tuple[dict[Program, Places], int]:
    """Return each program's places, and the rows of a table that serves them all.

    A program's table holds the state, its other inputs, which lanes may change, and its other outputs.
    """
    state, places = dynamics.state_types, {}
    for program in dynamics.reset, dynamics.observe, dynamics.step, dynamics.finish:
        read = len(state) * (program is not dynamics.reset)
        written = len(state) * (program in (dynamics.reset, dynamics.step))
        given = *state, *program.input_types[read:]
        layout, changing = Layout((*given, BOOL, *program.output_types[written:])), len(given)
        inputs = *range(read), *range(len(state), changing)
        outputs = *range(written), *range(changing + 1, len(layout.types))
        places[program] = Places(layout, read, written, inputs, changing, outputs)
    return places, max(own.layout.row_count for own in places.values())


class Subroutines:
    """Calls the task's programs for `EpisodePrograms`, whose only state is then a token that keeps calls in order."""

    def __init__(self, dynamics: Dynamics, vectors: Vectors, table: ir.Value, first_row: int) -> None:
        self._vectors = vectors
        self._floats = offset(vectors.builder, table, first_row * vectors.width)
        self._places, self.row_count = places_in_table(dynamics)
        self.changing: ir.Value = vectors.constant(True, BOOL)
        """The lanes whose state the next call may change."""

    def __call__(self, program: Program, arguments: Sequence[Lane]) -> list[Lane]:
        read, written = self._places[program].read, self._places[program].written
        token = [self._vectors.constant(True, BOOL)] * bool(written)
        types = [BOOL] * len(token) + program.output_types[written:]
        given_types = [BOOL] * bool(read) + list(program.input_types[read:])
        written_call = Handwritten(lambda operands: token + self.call(program, operands[bool(read) :]), types)
        return written_call(*map(lane, arguments, given_types, strict=True))

    def call(self, program: Program, inputs: Sequence[ir.Value]) -> list[ir.Value]:
        """Write a call where the builder stands. The state is among neither the inputs nor the outputs."""
        vectors, places = self._vectors, self._places[program]
        table = Stored(places.layout, vectors, self._floats)
        link = vectors.builder.module.link(compile_subroutine(program, vectors.width, places))
        table.store(places.changing, self.changing)
        for number, value in zip(places.inputs[places.read :], inputs, strict=True):
            table.store(number, value)
        address = vectors.builder.inttoptr(vectors.builder.load(link), _SIGNATURE.as_pointer())
        # A program that writes the state has no work when no lane may change.
        with vectors.builder.if_then(vectors.any(self.changing)) if places.written else nullcontext():
            vectors.builder.call(address, [self._floats])
        return [table.load(number) for number in places.outputs[places.written :]]

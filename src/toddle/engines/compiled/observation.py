"""A large observation, which a wide network reads where it lies in the table.

Its code is a few loops, whatever the observation's size. A sparse one is given to the network as a list of the inputs
that are not zero, so that a one-hot costs one row of weights.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from toddle.core.spaces import Box, Group, Space
from toddle.engines.compiled import rows
from toddle.engines.compiled.episode import Variant
from toddle.engines.compiled.subroutines import Subroutines, is_large, places_in_table
from toddle.lanes import where
from toddle.lanes.control import call
from toddle.lanes.llvm.code import INDEX, WORD, each, fold, index, offset, repeat
from toddle.lanes.llvm.layout import Layout
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.memory import stored_type
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.tasks.dynamics import Dynamics

_FEWEST_INPUTS = 32
_WORD_BITS = 32
_MOST_FOLDED = 255
"""Folding the scaling into the weights loses as many digits as an input's mean outweighs its spread. That is few for
whole numbers up to this size."""


def is_sparse(space: Space, variant: Variant) -> bool:
    """Tell whether to skip the inputs that are zero, which pays where most are flags or one-hots.

    Scaling leaves no zeros, unless it can be folded into the weights.
    """
    boxes, architecture = [part for part in _leaves(space) if isinstance(part, Box)], variant.architecture
    if architecture.inputs < _FEWEST_INPUTS or architecture.mirror:
        return False
    largest = [np.inf if box.dtype.startswith("float") else np.abs(box.bounds()).max() for box in boxes]
    others = sum(box.size for box, most in zip(boxes, largest, strict=True) if most > 1)
    return 2 * others < architecture.inputs and not (variant.scaled and max(largest, default=0) > _MOST_FOLDED)


def is_read_in_place(dynamics: Dynamics, variant: Variant) -> bool:
    """Tell whether an observation that is not sparse is worth the loops."""
    return is_large(dynamics) and variant.architecture.inputs >= _FEWEST_INPUTS and not variant.architecture.mirror


def _leaves(space: Space) -> Iterator[Space]:
    if isinstance(space, Group):
        for part in space.parts:
            yield from _leaves(part)
    else:
        yield space


class _Run(NamedTuple):
    """Values of one type in consecutive rows. Each is one input, or else one input for each of the `options`."""

    row: int
    dtype: np.dtype
    options: range = range(0)
    length: int = 1
    first: int = 0
    """The number of its first input."""

    @property
    def rows_each(self) -> int:
        return Layout((self.dtype,)).row_count


def _in_state(program: Program, first_rows: Sequence[int], place: int) -> _Run | None:
    """Find an output of `observe` in the state, if it is only a value from there or one option of a one-hot."""
    instructions, options = program.instructions, range(0)
    found = instructions[place]
    if found.operation == "convert":
        found = instructions[found.operands[0]]
    if found.operation == "equal":
        found, option = sorted((instructions[x] for x in found.operands), key=lambda x: x.operation == "constant")
        if option.operation != "constant" or found.dtype != INT32:
            return None
        options = range(int(option.detail), int(option.detail) + 1)
    if found.operation == "load":
        memory, element = (instructions[x] for x in found.operands)
        if (memory.operation, element.operation) != ("input", "constant"):
            return None
        run = _Run(first_rows[memory.detail], BOOL if found.dtype == BOOL else stored_type(found.dtype), options)
        return run._replace(row=run.row + int(element.detail) * run.rows_each)
    return _Run(first_rows[found.detail], found.dtype, options) if found.operation == "input" else None


def _joined(singles: Sequence[_Run]) -> list[_Run]:
    """Join the options of each one-hot, and then the neighbours that are alike."""
    values: list[_Run] = []
    for number, single in enumerate(singles):
        last = values[-1] if values else single
        if last.options and single.options and (last.row, last.options.stop) == (single.row, single.options.start):
            values[-1] = last._replace(options=range(last.options.start, single.options.stop))
        else:
            values.append(single._replace(first=number))
    runs = values[:1]
    for value in values[1:]:
        last = runs[-1]
        if (value.row, value.dtype, value.options) == (last.row + last.length * last.rows_each, *last[1:3]):
            runs[-1] = last._replace(length=last.length + 1)
        else:
            runs.append(value)
    return runs


class StoredObservation:
    """Calls the task's programs as `Subroutines` does, but leaves the observation in the table.

    It also does the scaling and keeps the totals, so `EpisodePrograms` does neither.
    """

    def __init__(self, dynamics: Dynamics, variant: Variant, vectors: Vectors, table: ir.Value, row: int) -> None:
        self._vectors, self._builder, self._table = vectors, vectors.builder, table
        self._variant, self._observe, self._size = variant, dynamics.observe, variant.architecture.inputs
        state_rows = [row + own for own in Layout(tuple(dynamics.state_types)).first_rows]
        found = [_in_state(dynamics.observe, state_rows, place) for place in dynamics.observe.outputs[: self._size]]

        def rest(*state: Lane) -> list[Lane]:
            """These are the inputs that have to be computed, and any action mask."""
            observed = call(dynamics.observe, state)
            return [*(x for x, run in zip(observed, found, strict=False) if not run), *observed[self._size :]]

        self._rest = Program.trace(rest, dynamics.state_types) if any(found) else dynamics.observe
        dynamics = replace(dynamics, observe=self._rest)
        self.subroutines = Subroutines(dynamics, vectors, table, row)
        places = places_in_table(dynamics)[0][self._rest]
        computed = (_Run(row + places.layout.first_rows[number], FLOAT32) for number in places.outputs)
        self._runs, self._computed = _joined([run or next(computed) for run in found]), found.count(None)
        self.row_count = self.subroutines.row_count + 4 * self._size * variant.moments
        self.totals = slice(row + self.subroutines.row_count, row + self.row_count)
        """These rows hold the float64 sums of the inputs, and then those of their squares."""

    def __call__(self, program: Program, arguments: Sequence[Lane]) -> list[Lane]:
        """In the place of each input, `observe` gives a token that keeps the network's reading after its writing."""
        if program is not self._observe:
            return self.subroutines(program, arguments)
        results = self.subroutines(self._rest, arguments) if self._rest.outputs else []
        return [(results or arguments)[0]] * self._size + results[self._computed :]

    @property
    def usual_length(self) -> float:
        """Guess the length of the list: a row for each one-hot, and for a tenth of the other inputs."""
        return sum(run.length if run.options else run.length / 10 for run in self._runs)

    def write_all(self, inputs: ir.Value, alive: ir.Value) -> None:
        """Write every input, scaled, as a row from the address `inputs` on."""
        vectors, builder = self._vectors, self._builder

        def write(number: ir.Value, value: ir.Value) -> None:
            row = self._floats(number)
            if self._variant.moments:
                seen = builder.fpext(builder.select(alive, value, vectors.constant(0.0)), vectors.type(FLOAT64))
                self._add_to_totals(vectors, builder.add(row, row), seen)
            if self._variant.scaled:
                mean, gain = (vectors.load(self._row(rows.SCALING + k * self._size), row) for k in range(2))
                value = builder.fmul(builder.fsub(value, mean), gain)
            vectors.store(value, inputs, row)

        def write_value(run: _Run, i: ir.Value) -> None:
            def write_option(k: ir.Value) -> None:
                chosen = builder.icmp_signed("==", self._choice(run, i), self._everywhere(k))
                write(builder.add(self._number(run, i), k), self._as_input(chosen, BOOL))

            if run.options:
                each(builder, range(len(run.options)), write_option)
            else:
                write(self._number(run, i), self._as_input(self._load(run, i), run.dtype))

        for run in self._runs:
            each(builder, range(run.length), partial(write_value, run))

    def write_list(self, values: ir.Value, numbers: ir.Value, alive: ir.Value) -> ir.Value:
        """List each lane's inputs that are not zero, in order, as rows of their values and rows of their numbers.

        Return the number of rows, which is at least one. A lane's gaps hold the value 0 and the number 0.
        """
        vectors, builder = self._vectors, self._builder
        one, nothing = vectors.constant(1.0), vectors.constant(0, INT32)

        def append(count: ir.Value, present: ir.Value, number: ir.Value, value: ir.Value) -> ir.Value:
            """The next row overwrites one that is empty in every lane, which spares a branch."""
            vectors.store(builder.select(present, value, vectors.constant(0.0)), values, self._floats(count))
            vectors.store(builder.select(present, number, nothing), numbers, self._floats(count))
            return builder.add(count, builder.zext(vectors.any(present), INDEX))

        def append_one_hot(run: _Run, i: ir.Value, counts: list[ir.Value]) -> list[ir.Value]:
            choice = self._choice(run, i)
            inside = builder.icmp_unsigned("<", choice, vectors.constant(len(run.options), INT32))
            number = builder.add(self._everywhere(self._number(run, i)), choice)
            return [append(counts[0], builder.and_(inside, alive), number, one)]

        def append_word(run: _Run, size: int, start: ir.Value, counts: list[ir.Value]) -> list[ir.Value]:
            """Give each of `size` values a bit. Then every lane takes its own lowest bit, until none is left."""
            word, test = nothing, Program.trace(lambda x: [x.astype(BOOL)], [run.dtype])
            for k in range(size):
                (present,) = lower(vectors, test, [self._load(run, builder.add(start, index(k)))].__getitem__)
                word = builder.or_(word, builder.select(present, vectors.constant(1 << k, INT32), nothing))

            def take(carried: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
                present, bit, rest = lower(vectors, Program.trace(_lowest_bit, [INT32]), carried[1:].__getitem__)
                places = builder.add(self._everywhere(start), bit)
                value = one if run.dtype == BOOL else self._as_input(self._gather(run, places), run.dtype)
                count = append(carried[0], present, builder.add(places, vectors.constant(run.first, INT32)), value)
                return [count, rest], vectors.any(builder.icmp_signed("!=", rest, nothing))

            return repeat(builder, [counts[0], builder.select(alive, word, nothing)], take)[:1]

        counts = [index(0)]
        for run in self._runs:
            if run.options:
                counts = fold(builder, range(run.length), counts, partial(append_one_hot, run))
            else:
                whole = run.length // _WORD_BITS * _WORD_BITS
                counts = fold(builder, range(0, whole, _WORD_BITS), counts, partial(append_word, run, _WORD_BITS))
                if whole < run.length:
                    counts = append_word(run, run.length - whole, index(whole), counts)
        count = builder.select(builder.icmp_signed("==", counts[0], index(0)), index(1), counts[0])
        if self._variant.moments:
            self._total_list(values, numbers, count)
        return count

    def _total_list(self, values: ir.Value, numbers: ir.Value, count: ir.Value) -> None:
        builder, width, scalars = self._builder, self._vectors.width, Vectors(self._builder, 1)

        def add(i: ir.Value) -> None:
            row = self._floats(builder.sext(scalars.load(numbers, i, INT32), INDEX))
            place = builder.mul(builder.add(row, builder.urem(i, index(width))), index(2))
            value = scalars.load(values, i)
            self._add_to_totals(scalars, place, builder.fpext(value, scalars.type(FLOAT64)))

        each(builder, self._floats(count), add)

    def _add_to_totals(self, vectors: Vectors, place: ir.Value, value: ir.Value) -> None:
        for k, term in enumerate((value, self._builder.fmul(value, value))):
            totals = self._row(self.totals.start + 2 * k * self._size)
            vectors.store(self._builder.fadd(vectors.load(totals, place, FLOAT64), term), totals, place)

    def _load(self, run: _Run, i: ir.Value) -> ir.Value:
        place = self._builder.mul(i, index(run.rows_each * self._vectors.width))
        return self._vectors.load(self._row(run.row), place, run.dtype)

    def _gather(self, run: _Run, places: ir.Value) -> ir.Value:
        """Load a value of each lane's own choice."""
        vectors, builder = self._vectors, self._builder
        starts = builder.mul(places, vectors.constant(FLOAT32.itemsize * run.rows_each * vectors.width, INT32))
        columns = ir.Constant(vectors.type(INT32), [run.dtype.itemsize * k for k in range(vectors.width)])
        distances = builder.sext(builder.add(starts, columns), vectors.type(INT64))
        first = vectors.splat(builder.ptrtoint(self._row(run.row), INDEX))
        return vectors.gather(builder.add(first, distances), run.dtype)

    def _choice(self, run: _Run, i: ir.Value) -> ir.Value:
        """Give the place of a value among its options."""
        return self._builder.sub(self._load(run, i), self._vectors.constant(run.options.start, INT32))

    def _number(self, run: _Run, i: ir.Value) -> ir.Value:
        """Give the number of a value's first input."""
        return self._builder.add(self._builder.mul(i, index(len(run.options) or 1)), index(run.first))

    def _as_input(self, value: ir.Value, dtype: np.dtype) -> ir.Value:
        return lower(self._vectors, Program.trace(lambda x: [lane(x, FLOAT32)], [dtype]), lambda _: value)[0]

    def _everywhere(self, number: ir.Value) -> ir.Value:
        return self._vectors.splat(self._builder.trunc(number, WORD))

    def _floats(self, row_count: ir.Value) -> ir.Value:
        return self._builder.mul(row_count, index(self._vectors.width))

    def _row(self, row: int) -> ir.Value:
        return offset(self._builder, self._table, row * self._vectors.width)


def _lowest_bit(word: Lane) -> list[Lane]:
    """Return whether any bit is set, the lowest one's place or else 0, and the word without it."""
    lowest = word & -word
    exponent = (lowest.astype(FLOAT32).view(INT32) >> 23) & 255
    return [word != 0, where(word != 0, exponent - 127, 0), word ^ lowest]

"""Many compiled environments in one call: it steps some, resets others, and leaves what they show in NumPy arrays."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from toddle.core.randomness import mix
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.engines.compiled.subroutines import Subroutines, places_in_table
from toddle.lanes.llvm.buffers import rows_of
from toddle.lanes.llvm.code import FLOATS, INDEX, each, in_blocks, index
from toddle.lanes.llvm.crew import Crew, Part
from toddle.lanes.llvm.layout import Layout, aligned_zeros
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.machine import MachineCode, register_floats
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.memory import numbers_in, stored_type
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, any_of, lane, select
from toddle.tasks.dynamics import Dynamics, seed_halves

IDLE, STEP, AUTORESET, RESET = 0, 1, 2, 4
"""An environment's order says what it does next. Machine code gives it `AUTORESET` when its episode ends, or `STEP`."""
_BYTE = np.dtype(np.uint8)
_OPERATIONS_A_TICKET, _TICKETS_A_WORKER, _OPERATIONS_WORTH_A_HELPER = 8000, 32, 30_000
_COPIED_A_TURN = 8


class Source(NamedTuple):
    """A number or a memory in the table, and what to add to it."""

    number: int
    start: int = 0


class Output(NamedTuple):
    """An array with a row for each environment. Its numbers are in the table after `program` has run."""

    dtype: np.dtype
    shape: tuple[int, ...]
    program: Program
    sources: tuple[Source, ...]


class _Arrays[T](NamedTuple):
    """All that machine code reads and writes, besides the outputs."""

    settings: T
    """They are the orders to carry out, the step limit, the tables of a ticket, all the tables, and the alarm."""
    watched: T
    tables: T
    orders: T
    lengths: T
    seeds: T
    next_seeds: T
    actions: T
    rewards: T
    terminated: T
    truncated: T


_WANTED, _LIMIT, _TABLES_A_TICKET, _TABLE_COUNT, _ALARM = range(5)


class Stepper:
    """Each array has a row for each environment, and is overwritten by later calls.

    An episode begins with the environment's `next_seeds`, from which the seed of its next episode follows.
    """

    def __init__(
        self, dynamics: Dynamics, outputs: Sequence[Output], count: int, max_steps: int | None, crew: Crew
    ) -> None:
        width = register_floats()
        tables = -(-count // width)
        lanes, action_size = tables * width, dynamics.action_size
        self.dynamics, self.environments = dynamics, CompiledEnvironments(dynamics, count)
        share = max(_OPERATIONS_A_TICKET / (1 + dynamics.operations), tables / (crew.workers * _TICKETS_A_WORKER))
        if tables * dynamics.operations < _OPERATIONS_WORTH_A_HELPER:
            share = tables
        self._settings = np.array([0, min(max_steps or math.inf, 2**31 - 1), math.ceil(share), tables, 0], INT64)
        self.watched = np.zeros(1 + dynamics.events.word_count, INT32)
        """What raises the alarm: 1 for a state that is not finite, and then the bits of events."""
        types: Any = INT32, INT32, UINT64, UINT64, (dynamics.action_type, (action_size,)), FLOAT64, BOOL, BOOL
        self._arrays = [_zeros(lanes, np.dtype(x)) for x in (*types, *((own.dtype, own.shape) for own in outputs))]
        own = [array[:count] for array in self._arrays]
        self.orders, self.lengths, self.seeds, self.next_seeds, self.actions, *own = own
        self.rewards, self.terminated, self.truncated, *self.outputs = own
        addresses = [x.ctypes.data for x in (self._settings, self.watched)]
        self._context = np.array([*addresses, self.environments.tables.address, *(x.ctypes.data for x in self._arrays)])
        code, tickets = _compile(dynamics, tuple(outputs), width), -(-tables // math.ceil(share))
        self._run = partial(crew.run, code, self._context.ctypes.data, tickets)
        # Spare lanes too must hold sound numbers.
        self._arrays[0][:] = RESET
        self.advance(RESET)
        self._arrays[0][:] = IDLE

    def advance(self, wanted: int) -> bool:
        """Carry out the orders that are among these, and return whether the alarm was raised."""
        settings = self._settings
        settings[_WANTED], settings[_ALARM] = wanted, 0
        self._run()
        return bool(settings[_ALARM])


def _zeros(rows: int, dtype: np.dtype) -> np.ndarray:
    memory = aligned_zeros(-(-rows * dtype.itemsize // FLOAT32.itemsize)).view(_BYTE)
    return memory[: rows * dtype.itemsize].view(dtype.base).reshape(rows, *dtype.shape)


@lru_cache(maxsize=2)
def _compile(dynamics: Dynamics, outputs: tuple[Output, ...], width: int) -> MachineCode:
    """The code serves any number of environments, so a trial's serves those that follow it."""
    part = Part()
    builder, addresses = part.builder, part.words(part.context, len(_Arrays._fields) + len(outputs))
    arrays = _Arrays(*addresses[: len(_Arrays._fields)])
    wanted, limit, share, count = part.words(arrays.settings, _ALARM)
    first, tables = part.share(share, count)

    def turn(number: ir.Value) -> None:
        table = _Table(dynamics, Vectors(builder, width), arrays, builder.add(first, number))
        table.advance(wanted, limit, list(zip(outputs, addresses[len(arrays) :], strict=True)))

    each(builder, tables, turn)
    builder.ret_void()
    return part.compile()


class _Table:
    """Writes the code for the environments of one table."""

    def __init__(self, dynamics: Dynamics, vectors: Vectors, arrays: _Arrays[ir.Value], number: ir.Value) -> None:
        self._dynamics, self._vectors, self._builder, self._arrays = dynamics, vectors, vectors.builder, arrays
        self._places, row_count = places_in_table(dynamics)
        self._first = self._builder.mul(number, index(vectors.width))
        self._floats = self._at(arrays.tables, self._first, row_count * FLOAT32.itemsize)
        self._subroutines = Subroutines(dynamics, vectors, self._floats, 0)

    def advance(self, wanted: ir.Value, limit: ir.Value, outputs: list[tuple[Output, ir.Value]]) -> None:
        vectors, builder, arrays, dynamics = self._vectors, self._builder, self._arrays, self._dynamics
        stepping, resetting, acting = self._compute(
            lambda own, wanted: [own & wanted & orders != 0 for orders in (STEP, AUTORESET | RESET, -1)],
            (self._load(arrays.orders, INT32), INT32),
            (vectors.splat(wanted), INT64),
        )
        with builder.if_then(vectors.any(stepping)):
            self._step(stepping, vectors.splat(limit))
        with builder.if_then(vectors.any(resetting)):
            self._reset(resetting)
        with builder.if_then(vectors.any(acting)):
            if observed := [pair for pair in outputs if pair[0].program is dynamics.observe]:
                self._subroutines.call(dynamics.observe, [])
                self._copy_out(acting, observed)
            words = self._subroutines.call(dynamics.finish, [])[: 1 + dynamics.events.word_count]
            self._copy_out(acting, [pair for pair in outputs if pair[0].program is dynamics.finish])
            self._watch(acting, words)

    def _step(self, chosen: ir.Value, limit: ir.Value) -> None:
        vectors, builder, arrays, dynamics = self._vectors, self._builder, self._arrays, self._dynamics
        lengths = builder.add(self._load(arrays.lengths, INT32), vectors.constant(1, INT32))
        seed = self._halves(self._load(arrays.seeds, UINT64))
        dtype, size = dynamics.action_type, dynamics.action_size
        rows = self._at(arrays.actions, self._first, size * dtype.itemsize)
        starts = ir.Constant(vectors.type(INT64), [i * size * dtype.itemsize for i in range(vectors.width)])
        starts = builder.add(vectors.splat(builder.ptrtoint(rows, INDEX)), starts)
        places = (builder.add(starts, vectors.constant(i * dtype.itemsize, INT64)) for i in range(size))
        action = [vectors.load(rows, 0, dtype)] if size == 1 else [vectors.gather(x, dtype) for x in places]
        self._subroutines.changing = chosen
        result = self._subroutines.call(dynamics.step, [*seed, lengths, *action])

        def ending(reward: Lane, terminated: Lane, truncated: Lane, length: Lane, limit: Lane) -> list[Lane]:
            truncated = truncated | (length >= limit.astype(INT32))
            order = select(terminated | truncated, lane(AUTORESET, INT32), lane(STEP, INT32))
            return [reward.astype(FLOAT64), terminated.astype(_BYTE), truncated.astype(_BYTE), order, length]

        types = dynamics.reward_type, BOOL, BOOL, INT32, INT64
        self._note(chosen, self._compute(ending, *zip([*result, lengths, limit], types, strict=True)))

    def _reset(self, chosen: ir.Value) -> None:
        vectors, arrays = self._vectors, self._arrays
        seeds = self._load(arrays.next_seeds, UINT64)
        (following,) = self._compute(lambda seed: [mix(seed, lane(0, UINT64))], (seeds, UINT64))
        self._store(chosen, arrays.seeds, seeds, UINT64)
        self._store(chosen, arrays.next_seeds, following, UINT64)

        def run(program: Program, inputs: list[Any]) -> list[ir.Value]:
            given = zip(inputs, program.input_types[self._places[program].read :], strict=True)
            values = [vectors.constant(x, dtype) if isinstance(x, int) else x for x, dtype in given]
            return self._subroutines.call(program, values)

        self._subroutines.changing = chosen
        self._dynamics.first_state(run, self._halves(seeds))
        self._note(chosen, list(map(vectors.constant, (0, 0, 0, STEP, 0), _NOTED_TYPES, strict=True)))

    def _note(self, chosen: ir.Value, values: list[ir.Value]) -> None:
        arrays = self._arrays
        addresses = arrays.rewards, arrays.terminated, arrays.truncated, arrays.orders, arrays.lengths
        for address, value, dtype in zip(addresses, values, _NOTED_TYPES, strict=True):
            self._store(chosen, address, value, dtype)

    def _watch(self, acting: ir.Value, words: list[ir.Value]) -> None:
        vectors, builder, scalars = self._vectors, self._builder, Vectors(self._builder, 1)
        watched = builder.inttoptr(self._arrays.watched, FLOATS)

        def is_raised(acting: Lane, failure: Lane, *rest: Lane) -> list[Lane]:
            pairs = zip([failure != 0, *rest[: len(words) - 1]], rest[len(words) - 1 :], strict=True)
            return [acting & any_of(word.astype(INT32) & bits != 0 for word, bits in pairs)]

        given = [(acting, BOOL), *((x, FLOAT32) for x in words)]
        given += [(vectors.splat(scalars.load(watched, place, INT32)), INT32) for place in range(len(words))]
        with builder.if_then(vectors.any(*self._compute(is_raised, *given)), likely=False):
            scalars.store(index(1), builder.inttoptr(self._arrays.settings, FLOATS), 2 * _ALARM)

    def _copy_out(self, chosen: ir.Value, outputs: list[tuple[Output, ir.Value]]) -> None:
        builder, bits = self._builder, self._vectors.bits(chosen)

        def turn(own: ir.Value) -> None:
            with builder.if_then(builder.trunc(builder.lshr(bits, own), ir.IntType(1)), likely=True):
                for output, address in outputs:
                    size = output.dtype.itemsize
                    row = self._at(address, builder.add(self._first, own), size * math.prod(output.shape))
                    for run in _runs(self._places[output.program].layout, output.sources):
                        self._copy_run(run, own, row, output.dtype)
                        row = self._at(row, index(run.count), size)

        each(builder, range(self._vectors.width), turn)

    def _copy_run(self, run: _Run, own: ir.Value, target: ir.Value, dtype: np.dtype) -> None:
        """Copy the numbers of the lane `own`, which lie a row or two apart, to neighbouring places."""
        builder, scalars, width = self._builder, Vectors(self._builder, 1), self._vectors.width
        first = self._at(self._at(self._floats, index(run.row * width), FLOAT32.itemsize), own, run.dtype.itemsize)

        def converted(number: Lane) -> list[Lane]:
            number = number.astype(dtype) + run.start if run.start else number.astype(dtype)
            return [number.astype(_BYTE if dtype == BOOL else dtype)]

        program, stride = Program.trace(converted, [run.dtype]), rows_of(run.dtype) * width * FLOAT32.itemsize

        def move(start: ir.Value, count: int) -> None:
            for place in (builder.add(start, index(i)) for i in range(count)):
                number = builder.load(self._at(first, place, stride), typ=scalars.type(run.dtype))
                (number,) = lower(scalars, program, [number].__getitem__)
                builder.store(
                    number, builder.bitcast(self._at(target, place, dtype.itemsize), number.type.as_pointer())
                )

        in_blocks(builder, run.count, [_COPIED_A_TURN], move)

    def _halves(self, seeds: ir.Value) -> list[ir.Value]:
        return self._compute(lambda seed: [half.astype(UINT32) for half in seed_halves(seed)], (seeds, UINT64))

    def _compute(self, function: Callable[..., Iterable[Lane]], *given: tuple[ir.Value, np.dtype]) -> list[ir.Value]:
        values, types = zip(*given, strict=True)
        return lower(self._vectors, Program.trace(function, types), values.__getitem__)

    def _load(self, address: ir.Value, dtype: np.dtype) -> ir.Value:
        return self._vectors.load(self._at(address, self._first, dtype.itemsize), 0, dtype)

    def _store(self, chosen: ir.Value, address: ir.Value, value: ir.Value, dtype: np.dtype) -> None:
        blend = self._builder.select(chosen, value, self._load(address, dtype))
        self._vectors.store(blend, self._at(address, self._first, dtype.itemsize))

    def _at(self, address: ir.Value, count: ir.Value, size: int) -> ir.Value:
        """Return a pointer to the place that lies `count` times `size` bytes after an address."""
        builder = self._builder
        start = builder.inttoptr(address, FLOATS) if address.type == INDEX else address
        return builder.bitcast(
            builder.gep(start, [builder.mul(count, index(size))], source_etype=ir.IntType(8)), FLOATS
        )


_NOTED_TYPES = FLOAT64, _BYTE, _BYTE, INT32, INT32


class _Run(NamedTuple):
    """Numbers that follow one another in the table."""

    row: int
    count: int  # type: ignore[assignment]
    dtype: np.dtype
    start: int


def _runs(layout: Layout, sources: Sequence[Source]) -> list[_Run]:
    runs: list[_Run] = []
    for number, start in sources:
        own = layout.types[number]
        run = _Run(
            layout.first_rows[number],
            numbers_in(own),
            stored_type(own.base) if own.shape or own == BOOL else own,
            start,
        )
        last = runs[-1] if runs else None
        if last and last[2:] == run[2:] and last.row + last.count * rows_of(last.dtype) == run.row:
            runs[-1] = last._replace(count=last.count + run.count)
        else:
            runs.append(run)
    return runs

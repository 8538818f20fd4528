"""A burst: machine code that steps every lane until enough episodes have ended to be worth refilling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from llvmlite import ir

from toddle.engines.compiled import rows
from toddle.engines.compiled.episode import EpisodePrograms, Variant
from toddle.engines.compiled.network import forward
from toddle.engines.compiled.observation import StoredObservation, is_read_in_place, is_sparse
from toddle.engines.compiled.subroutines import Subroutines, is_large
from toddle.engines.compiled.wide import WideNetwork, carried_memory
from toddle.lanes.control import call
from toddle.lanes.llvm.code import FLOATS, INDEX, index, repeat
from toddle.lanes.llvm.layout import Layout, Stored
from toddle.lanes.llvm.lowering import lower
from toddle.lanes.llvm.machine import Function, MachineCode, register_floats
from toddle.lanes.llvm.vectors import Vectors
from toddle.lanes.operations import FLOAT32, INT32, UINT32
from toddle.policy.architecture import Architecture
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.task import Task

_MOST_STEPS = 4096
_MOST_OPERATIONS = 2e7
"""A burst does at most this much work, since the scheduler looks for Ctrl-C only between bursts."""
_STOPPING_OPERATIONS = 200
"""What the scheduler's own work costs each time that a burst stops."""
_MOST_COPIED_GENES = 600
"""Past this, a copy of the genome for each lane falls out of the first-level cache."""
_MOST_FLOATS_IN_REGISTERS = 32
"""More carried values than this stay in the table between steps, which spares LLVM the work of spilling it."""


class Places(NamedTuple):
    """What the scheduler needs to know of a burst."""

    address: int
    most_idle: int
    """How many lanes may wait for a new episode before the burst stops."""
    result_row: int
    copied_genes: int
    """The genome's size, or 0 where lanes read their genomes from slots."""
    inputs: int
    sparse_units: int
    """The units of the first layer if that skips zeros, and otherwise 0. It then has biases, and does no scaling."""
    first_bias: int
    lazy_steps: int
    """A guess that plays more steps than this is drawn whole, which costs less than looking for missing rows."""
    notes: int
    """Where a slot's notes start. Until there it holds a genome, and then zeros."""


@dataclass(frozen=True)
class Burst:
    """`alive_bits = code(table, slots, scratch, enough_alive)`, and the memory that it needs."""

    code: MachineCode
    width: int
    row_count: int
    slot_floats: int
    scratch_floats: int
    totals: slice
    """The rows of any float64 totals that the scheduler collects. Otherwise they are among the results."""
    places: Places


def _width(architecture: Architecture, dynamics: Dynamics) -> int:
    """Choose how many lanes to step at once. More hide latency, but a large step needs the cache for itself."""
    size = max(architecture.size, dynamics.operations / 4)
    return register_floats() * (1 if size > 400 or is_large(dynamics) else 2 if size > 100 else 4)


def compile_burst(task: Task, dynamics: Dynamics, variant: Variant) -> Burst:
    return _BurstWriter(task, dynamics, variant).compile()


class _BurstWriter:
    def __init__(self, task: Task, dynamics: Dynamics, variant: Variant) -> None:
        self.sparse = is_sparse(task.input_space, variant)
        if self.sparse:  # The scheduler folds any scaling into the first layer.
            variant = Variant(variant.architecture.changed(bias=True), scaled=False, moments=variant.moments)
        self.architecture = architecture = variant.architecture
        self.function = Function(INDEX, [FLOATS, FLOATS, FLOATS, INDEX])
        self.builder, (*memory, self.enough_alive) = self.function.builder, self.function.arguments
        self.table, self.vectors = memory[0], Vectors(self.builder, _width(architecture, dynamics))
        self.operations = dynamics.operations + architecture.size
        is_wide = self.sparse or architecture.size > _MOST_COPIED_GENES
        self.copied_genes = 0 if is_wide else architecture.size
        row = rows.SCALING + variant.scaling_size + self.copied_genes

        self.observation, self.subroutines = None, None
        if self.sparse or (is_wide and is_read_in_place(dynamics, variant)):
            self.observation = StoredObservation(dynamics, variant, self.vectors, self.table, row)
            self.subroutines = self.observation.subroutines
            variant = Variant(architecture, scaled=False, moments=False)
        elif is_large(dynamics):
            self.subroutines = Subroutines(dynamics, self.vectors, self.table, row)
        calls = self.observation or self.subroutines
        row += calls.row_count if calls else 0
        self.wide = WideNetwork(architecture, self.vectors, memory, self.observation, self.sparse) if is_wide else None
        memory_size = carried_memory(architecture) if is_wide else architecture.memory_size
        self.episode = EpisodePrograms(task, dynamics, variant, memory_size, calls or call)
        self.carried = Stored.at_row(Layout(tuple(self.episode.types)), self.vectors, self.table, row)
        self.result_row = row + self.carried.layout.row_count
        self.in_registers = self.carried.layout.row_count <= _MOST_FLOATS_IN_REGISTERS
        self.seed = [self.load(rows.SEED_LOW, UINT32), self.load(rows.SEED_HIGH, UINT32)]

    def compile(self) -> Burst:
        builder, vectors, episode, wide = self.builder, self.vectors, self.episode, self.wide
        length, limit = self.load(rows.LENGTH, INT32), self.load(rows.LIMIT, INT32)
        starting = self.less(length, vectors.constant(1, INT32))
        carried = [self.carried.load(i) for i in range(len(episode.types))] if self.in_registers else []
        begin = partial(lower, vectors, episode.begin, self.seed.__getitem__)
        carried = self.update(starting, carried, lambda _, write: begin(write, active=starting))
        _, length, limit, *carried = repeat(builder, [index(0), length, limit, *carried], self.step)

        def read(i: int) -> ir.Value:
            return length if i == len(episode.types) else carried[i] if carried else self.carried.load(i)

        self.store(length, rows.LENGTH)
        self.store(limit, rows.LIMIT)
        for number, value in enumerate(carried):
            self.carried.store(number, value)
        # The scheduler reads each result as a float32.
        results = Stored.at_row(Layout((FLOAT32,) * len(episode.finish.outputs)), vectors, self.table, self.result_row)
        lower(vectors, episode.finish, read, results.store)
        builder.ret(vectors.bits(self.less(length, limit)))
        code, first = self.function.compile(), self.architecture.layers[0]
        places = Places(
            code.address,
            self.most_idle(),
            self.result_row,
            self.copied_genes,
            self.architecture.inputs,
            sparse_units=first.units * self.sparse,
            first_bias=first.biases.start,
            lazy_steps=int(first.fan_in * first.units / self.observation.usual_length) if self.observation else 0,
            notes=wide.notes if wide else self.copied_genes,
        )
        floats = (wide.stride, wide.scratch_floats) if wide else (self.copied_genes, 0)
        totals = self.observation.totals if self.observation else slice(0)
        return Burst(code, vectors.width, self.result_row + results.layout.row_count, *floats, totals, places)

    def most_idle(self) -> int:
        """Where stopping costs about as much as a step, the burst waits until several lanes are free."""
        dynamics, width = self.episode.dynamics, self.vectors.width
        if dynamics.settles:
            return width // 2
        stopping = _STOPPING_OPERATIONS + dynamics.reset.operations + dynamics.finish.operations
        return width // 4 - 1 if (self.sparse or not self.wide) and stopping > self.operations / 8 else 0

    def step(self, values: list[ir.Value]) -> tuple[list[ir.Value], ir.Value]:
        builder, vectors, (count, length, limit, *carried) = self.builder, self.vectors, values
        alive, one, size = self.less(length, limit), vectors.constant(1, INT32), len(self.episode.types)
        network = self.wide.forward(alive, self.less(length, one)) if self.wide else partial(forward, self.architecture)
        program, others, ended = self.episode.step(network, self.copied_genes), [*self.seed, length], []

        def write_step(old: Callable[[int], ir.Value], write: Callable[[int, ir.Value], None]) -> None:
            def read(i: int) -> ir.Value:
                if i < size + len(others):
                    return old(i) if i < size else others[i - size]
                return self.load(rows.SCALING + i - size - len(others))

            def write_any(i: int, value: ir.Value) -> None:
                write(i, value) if i < size else ended.append(value)

            lower(vectors, program, read, write_any, active=alive)

        # Lanes that wait stand still, so they keep their results and cannot drift to slow or huge values.
        carried = self.update(alive, carried, write_step)
        length = builder.select(alive, builder.add(length, one), length)
        limit, count = builder.select(ended[0], vectors.constant(0, INT32), limit), builder.add(count, index(1))
        most_steps = max(1, min(_MOST_STEPS, int(_MOST_OPERATIONS / self.operations)))
        again = builder.and_(
            builder.icmp_signed(">=", builder.ctpop(vectors.bits(self.less(length, limit))), self.enough_alive),
            builder.icmp_signed("<", count, index(most_steps)),
        )
        return [count, length, limit, *carried], again

    def update(self, changing: ir.Value, carried: list[ir.Value], compute: Callable[..., object]) -> list[ir.Value]:
        """Replace the carried values in the lanes that are `changing`, by those that `compute(old, write)` writes.

        They are in `carried`, and the new ones are given back, unless they stay in the table.
        """
        if self.subroutines:
            self.subroutines.changing = changing
        if not carried:
            self.carried.update(changing, compute)
            return []
        following: dict[int, ir.Value] = {}
        compute(carried.__getitem__, following.__setitem__)
        return [self.builder.select(changing, following[i], old) for i, old in enumerate(carried)]

    def less(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self.builder.icmp_signed("<", a, b)

    def load(self, row: int, dtype: np.dtype = FLOAT32) -> ir.Value:
        return self.vectors.load(self.table, row * self.vectors.width, dtype)

    def store(self, value: ir.Value, row: int) -> None:
        self.vectors.store(value, self.table, row * self.vectors.width)

"""A burst: machine code that steps every lane until enough episodes have ended to be worth refilling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from toddle.engines.compiled import rows
from toddle.engines.compiled.episode import Episode, Variant
from toddle.engines.compiled.network import forward
from toddle.engines.compiled.wide import WideNetwork
from toddle.lanes.code import FLOATS, INDEX, Function, MachineCode, index, load, register_floats, repeat, store
from toddle.lanes.values import Lane, Lanes, Mask
from toddle.policy.architecture import Architecture
from toddle.tasks.task import Task

_MOST_STEPS = 4096
"""Between bursts the scheduler looks for Ctrl-C."""
_MOST_COPIED_GENES = 600
"""Past this, a copy of the genome for each lane falls out of the first-level cache."""


@dataclass(frozen=True)
class Burst:
    """`alive_bits = code(table, genomes, scratch, enough_alive)`, and where things are in the table."""

    code: MachineCode
    width: int
    copied_genes: int
    """The genome's size, or 0 where lanes share their genomes."""
    stride: int
    """Floats from one genome to the next."""
    result_row: int
    row_count: int
    scratch_floats: int
    metric_names: list[str]


def _width(architecture: Architecture) -> int:
    """Several registers a value hide latency. A larger network has parallel work of its own, and needs the cache."""
    return register_floats() * (4 if architecture.size <= 100 else 2 if architecture.size <= 400 else 1)


def compile_burst(task: Task, variant: Variant) -> Burst:
    architecture = variant.architecture
    function = Function(INDEX, [FLOATS, FLOATS, FLOATS, INDEX])
    builder, (table, genomes, scratch, enough_alive) = function.builder, function.arguments
    lanes = Lanes(builder, _width(architecture))
    wide = WideNetwork(architecture, lanes, table, genomes, scratch) if architecture.size > _MOST_COPIED_GENES else None
    gene_row = rows.SCALING + 2 * architecture.inputs * variant.scaled
    carry_row = gene_row + (0 if wide else architecture.size)

    def row(number: int) -> Lane:
        return load(lanes, table, number * lanes.width)

    def bits_of(mask: Mask) -> ir.Value:
        return builder.zext(builder.bitcast(mask.code, ir.IntType(lanes.width)), INDEX)

    seed = row(rows.SEED_LOW).bits(), row(rows.SEED_HIGH).bits()
    episode = Episode(task, variant, lanes, seed, wide.carried_memory if wide else architecture.memory_size)
    length, limit = row(rows.LENGTH).bits(), row(rows.LIMIT).bits()
    starting = length < 1
    carried = [starting.select(first, row(carry_row + i)) for i, first in enumerate(episode.begin())]

    def step(values: list[Any]) -> tuple[list[Any], ir.Value]:
        count, length, limit, *carried = values
        alive = length < limit

        def think(inputs: Sequence[Lane], memory: Sequence[Lane]) -> tuple[list[Lane], list[Lane]]:
            if wide:
                return wide.forward([*inputs, *memory], bits_of(alive), bits_of(length < 1)), []
            return forward(architecture, lambda i: row(gene_row + i), inputs, memory)

        following, ended = episode.step(carried, length, lambda i: row(rows.SCALING + i), think)
        # Lanes that wait stand still, so they keep their results and cannot drift to slow or huge values.
        carried = [alive.select(new, old) for new, old in zip(following, carried, strict=True)]
        length, limit, count = alive.select(length + 1, length), ended.select(0, limit), builder.add(count, index(1))
        again = builder.and_(
            builder.icmp_signed(">=", builder.ctpop(bits_of(length < limit)), enough_alive),
            builder.icmp_signed("<", count, index(_MOST_STEPS)),
        )
        return [count, length, limit, *carried], again

    _, length, limit, *carried = repeat(lanes, [index(0), length, limit, *carried], step)
    results, metric_names = episode.finish(carried, length)
    for number, value in [(rows.LENGTH, length), (rows.LIMIT, limit), *enumerate([*carried, *results], carry_row)]:
        store(value, table, number * lanes.width)
    builder.ret(bits_of(length < limit))
    result_row = carry_row + len(carried)
    return Burst(
        function.compile(),
        lanes.width,
        copied_genes=carry_row - gene_row,
        stride=wide.stride if wide else architecture.size,
        result_row=result_row,
        row_count=result_row + len(results),
        scratch_floats=wide.scratch_floats if wide else 0,
        metric_names=metric_names,
    )

"""A whole episode as scalar code, which is what one GPU thread runs."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from toddle.engines.compiled.episode import Episode, Variant
from toddle.engines.compiled.network import forward
from toddle.lanes.code import FLOATS, INDEX, Function, index, load, offset, repeat, store
from toddle.lanes.values import FLOAT, WORD, Lane, Lanes, Word
from toddle.tasks.task import Task

QUAD = 4
"""Genes are loaded four at a time, so a genome's row is padded to a multiple of this."""
_MOST_GENES_IN_REGISTERS = 128


def write_episode(
    task: Task, variant: Variant, builder: ir.IRBuilder, arguments: Sequence[ir.Value]
) -> tuple[ir.Value, int, list[str]]:
    """`arguments` point to the genome, the scaling and room for the results, then give the seed and a zero.

    Gives the episode's length, how many results it stores (see `Episode.finish`), and the metrics' names.
    """
    genome, scaling, results, seed_bits, zero = arguments
    lanes, architecture = Lanes(builder, 1), variant.architecture
    low, high = (Word(lanes, builder.trunc(builder.lshr(seed_bits, index(shift)), WORD)) for shift in (0, 32))
    episode = Episode(task, variant, lanes, (low, high), architecture.memory_size)

    def step(values: list[Any]) -> tuple[list[Any], ir.Value]:
        length, *carried = values
        start, quads = genome, {}
        if architecture.size > _MOST_GENES_IN_REGISTERS:
            # The compiler cannot tell that this adds nothing, so it cannot hoist the loads and then spill them all.
            start = offset(builder, genome, builder.and_(builder.zext(length.code, INDEX), zero))

        def gene(i: int) -> Lane:
            if i // QUAD not in quads:
                kind = ir.VectorType(FLOAT, QUAD)
                address = builder.bitcast(offset(builder, start, i - i % QUAD), kind.as_pointer())
                quads[i // QUAD] = builder.load(address, align=4 * QUAD, typ=kind)
            return Lane(lanes, builder.extract_element(quads[i // QUAD], ir.Constant(WORD, i % QUAD)))

        carried, ended = episode.step(
            carried, length, lambda i: load(lanes, scaling, i), lambda *given: forward(architecture, gene, *given)
        )
        length += 1
        return [length, *carried], (~ended & (length < task.spec.max_steps)).code

    length, *carried = repeat(lanes, [lanes.word(0), *episode.begin()], step)
    numbers, metric_names = episode.finish(carried, length)
    for i, number in enumerate(numbers):
        store(number, results, i)
    return builder.zext(length.code, INDEX), len(numbers), metric_names


def episode_function(task: Task, variant: Variant) -> tuple[Function, int, list[str]]:
    """`write_episode` as a function of its own, for this CPU."""
    function = Function(INDEX, [FLOATS, FLOATS, FLOATS, INDEX, INDEX])
    length, result_count, metric_names = write_episode(task, variant, function.builder, function.arguments)
    function.builder.ret(length)
    return function, result_count, metric_names

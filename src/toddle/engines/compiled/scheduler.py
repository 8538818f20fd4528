"""The scalar side of the native engine: drawing genomes, and keeping every lane busy.

It is the same for every task and network, so Numba compiles it once and keeps it on disk. Numba watches only this
file for changes, so touch it after editing the constants that it imports.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from toddle.core import randomness
from toddle.core.arrays import Floats, Integers, Keys
from toddle.engines.compiled.rows import GENOME, LENGTH, LIMIT, SCALING, SEED_HIGH, SEED_LOW
from toddle.policy.priors import QUANTILE_SHIFT

_mix = njit(inline="always")(randomness.mix)


def _compiled(*signature: Any) -> Callable[[Callable[..., None]], Any]:
    """Compile at import, through the disk cache where it works. A cache is never worth failing for."""

    def decorate(function: Callable[..., None]) -> Any:
        compiled = njit(nogil=True, error_model="numpy")(function)
        with suppress(RuntimeError):  # no folder can be written
            compiled.enable_caching()
        try:
            compiled.compile(signature)
        except Exception:  # a damaged cache file can raise nearly anything
            with suppress(OSError):
                compiled.recompile()  # empties the cache
            compiled.compile(signature)
        return compiled

    return decorate


_INT, _COUNTS, _VECTOR, _TABLE = types.int64, types.int64[::1], types.float32[::1], types.float32[:, ::1]


@intrinsic
def _run_burst(typing: Any, address: Any, table: Any, genomes: Any, scratch: Any, enough_alive: Any) -> Any:
    def call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        arrays = zip(signature.args[1:4], values[1:4], strict=True)
        arguments = [*(context.make_array(kind)(context, builder, array).data for kind, array in arrays), values[4]]
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.uint64(types.intp, table, genomes, scratch, types.int64), call


@_compiled(types.uint64, _INT, _VECTOR, _VECTOR, _TABLE)
def draw(key: np.uint64, first_sample: int, quantiles: Floats, spreads: Floats, genomes: Floats) -> None:
    """Fill `genomes` with what `Guesses.draw` gives."""
    for genome in range(len(genomes)):
        sample_key = _mix(key, np.uint64(first_sample + genome))
        for i in range(len(spreads)):
            genomes[genome, i] = quantiles[_mix(sample_key, np.uint64(i)) >> QUANTILE_SHIFT] * spreads[i]


@_compiled(
    *[_INT] * 5,
    _TABLE,
    _VECTOR,
    _TABLE,
    _TABLE,
    types.uint64[::1],
    _INT,
    _INT,
    _TABLE,
    _COUNTS,
    types.float32[:, :, ::1],
    _COUNTS,
)
def play(
    burst: int,
    copied_genes: int,
    result_row: int,
    most_idle: int,
    max_steps: int,
    table: Floats,
    scratch: Floats,
    genomes: Floats,
    scaling: Floats,
    keys: Keys,
    first_episode: int,
    last_episode: int,
    returns: Floats,
    steps: Integers,
    extras: Floats,
    stop: Integers,
) -> None:
    """Play the episodes from `first_episode` to before `last_episode` of every genome, until `stop[0]` is set.

    A lane takes a run of one genome's episodes, so that it seldom has to copy weights. The runs shorten as the work
    runs out, so that all lanes finish together.
    """
    width, episodes = table.shape[1], last_episode - first_episode
    words = table.view(np.int32)
    held, playing, run_end = np.full(width, -1), np.zeros(width, np.int64), np.zeros(width, np.int64)
    next_genome, next_episode, unassigned = 0, first_episode, len(genomes) * episodes
    busy, ended = width, ~np.uint64(0) >> np.uint64(64 - width)
    in_use = ended
    words[GENOME] = 0
    while not stop[0]:
        while ended:
            lane = np.int64(trailing_zeros(ended))
            ended &= ended - np.uint64(1)
            genome, episode = held[lane], playing[lane]
            if genome >= 0:
                returns[genome, episode] = table[result_row, lane]
                steps[genome] += words[LENGTH, lane]
                for i in range(extras.shape[2]):
                    extras[genome, episode, i] = table[result_row + 1 + i, lane]
                episode += 1
            if episode == run_end[lane]:
                if not unassigned:
                    words[LIMIT, lane] = 0
                    in_use ^= np.uint64(1) << np.uint64(lane)
                    busy -= 1
                    continue
                run = min(max(unassigned // (16 * width), 1), last_episode - next_episode) if copied_genes else 1
                if genome != next_genome:
                    genome = held[lane] = words[GENOME, lane] = next_genome
                    for i in range(scaling.shape[1]):
                        table[SCALING + i, lane] = scaling[min(genome, len(scaling) - 1), i]
                    for i in range(copied_genes):
                        table[SCALING + scaling.shape[1] + i, lane] = genomes[genome, i]
                episode, run_end[lane] = next_episode, next_episode + run
                next_episode, unassigned = next_episode + run, unassigned - run
                if next_episode == last_episode:
                    next_genome, next_episode = next_genome + 1, first_episode
            seed = _mix(keys[genome], np.uint64(episode))
            words[SEED_LOW, lane], words[SEED_HIGH, lane] = seed, seed >> np.uint64(32)
            words[LENGTH, lane], words[LIMIT, lane], playing[lane] = 0, max_steps, episode
        if not busy:
            return
        ended = in_use & ~_run_burst(burst, table, genomes, scratch, max(busy - most_idle, 1))

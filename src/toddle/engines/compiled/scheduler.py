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
from toddle.engines.compiled.burst import Places
from toddle.engines.compiled.rows import (
    GENOME,
    KEY,
    LENGTH,
    LIMIT,
    QUANTILES,
    SCALING,
    SEED_HIGH,
    SEED_LOW,
    SPREAD,
)
from toddle.policy.priors import QUANTILE_SHIFT

_inner = njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy")
"""For functions that only compiled code calls."""
_mix = _inner(randomness.mix)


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
type Networks = tuple[Floats, np.uint64, int, Floats, Floats]
"""Genomes, or if there are none the key, first sample, quantiles and spreads of `Guesses`."""
_ZERO, _ONE = np.float32(0), np.float32(1)


@intrinsic
def _run_burst(typing: Any, address: Any, table: Any, genomes: Any, scratch: Any, enough_alive: Any) -> Any:
    def call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        arrays = zip(signature.args[1:4], values[1:4], strict=True)
        arguments = [*(context.make_array(kind)(context, builder, array).data for kind, array in arrays), values[4]]
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return types.uint64(types.intp, table, genomes, scratch, types.int64), call


@_inner
def _fold(places: Places, scaling: Floats, slot: Floats) -> None:
    """Change a first layer so that it does the scaling. Then an input of zero adds nothing, and can be skipped.

    A weight that is not finite makes its unit's bias NaN, as it would make the sum even if its input were zero.
    """
    inputs, units, biases = np.uint64(places.inputs), np.uint64(places.sparse_units), np.uint64(places.first_bias)
    for i in range(inputs):
        mean, gain = (scaling[i], scaling[inputs + i]) if len(scaling) else (_ZERO, _ONE)
        for unit in range(units):
            slot[i * units + unit] = weight = slot[i * units + unit] * gain
            slot[biases + unit] -= weight * mean + weight * _ZERO


@_inner
def _load(
    places: Places, networks: Networks, scaling: Floats, part: range, is_brief: bool, slots: Floats, slot: int
) -> None:
    """Put these genomes in the slots from `slot` on. A sparse network's burst draws a brief guess's first weights."""
    genomes, key, first_sample, quantiles, spreads = networks
    size, units = np.uint64(len(spreads) or genomes.shape[1]), places.sparse_units
    needs_folding, notes = len(genomes) + scaling.shape[1] > 0, slots.view(np.int32)
    is_lazy = units > 0 and is_brief and not needs_folding
    for genome in part:
        own_key = _mix(key, np.uint64(first_sample + genome))
        if len(genomes):
            for i in range(size):
                slots[slot, i] = genomes[genome, i]
        else:
            for i in range(np.uint64(places.inputs * units * is_lazy), size):
                slots[slot, i] = quantiles[_mix(own_key, i) >> QUANTILE_SHIFT] * spreads[i]
        if units:
            for i in range(size, np.uint64(slots.shape[1])):
                slots[slot, i] = 0
            if is_lazy:
                for place, number in (KEY, own_key), (QUANTILES, np.uint64(quantiles.ctypes.data)):
                    notes[slot, places.notes + place] = number
                    notes[slot, places.notes + place + 1] = number >> np.uint64(32)
                slots[slot, places.notes + SPREAD] = spreads[0]
            elif needs_folding:
                _fold(places, scaling[min(genome, len(scaling) - 1)], slots[slot])
        slot += 1


@_inner
def _free_slot(in_use: Integers, lane: int) -> Any:
    """Return the first slot that no other lane reads."""
    taken = np.uint64(0)
    for other in range(len(in_use)):
        taken |= np.uint64(other != lane) << np.uint64(in_use[other])
    return np.int64(trailing_zeros(~taken))


@_inner
def _move_totals(totals: Floats, lane: int, length: int, has_failed: bool, extras: Floats) -> None:
    """Give an episode's moments as `EpisodePrograms.finish` would, and clear its lane's totals."""
    count = 1 + len(totals)
    for i in range(count):
        total = 0.0 if has_failed else totals[i - 1, lane] if i else length
        extras[i] = head = np.float32(total)
        extras[count + i] = total - head
    for i in range(len(totals)):
        totals[i, lane] = 0


@_compiled(
    types.NamedUniTuple(_INT, len(Places._fields), Places),
    _INT,
    _TABLE,
    _VECTOR,
    types.float64[:, ::1],
    _TABLE,
    types.Tuple([_TABLE, types.uint64, _INT, _VECTOR, _VECTOR]),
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
    places: Places,
    max_steps: int,
    table: Floats,
    scratch: Floats,
    totals: Floats,
    slots: Floats,
    networks: Networks,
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

    A genome comes into a slot when its turn comes, so that it is in the cache. A lane takes a run of one genome's
    episodes, so that it seldom has to copy weights. The runs shorten as the work runs out, so that all lanes finish
    together.
    """
    width, episodes, words = table.shape[1], last_episode - first_episode, table.view(np.int32)
    result_row, copied_genes = places.result_row, places.copied_genes
    copied_scaling, moments = 0 if places.sparse_units else scaling.shape[1], 2 * (len(totals) + (len(totals) > 0))
    held, playing, run_end = np.full(width, -1), np.full(width, -1), np.full(width, -1)
    next_genome, next_episode, unassigned = 0, first_episode, len(keys) * episodes
    loaded, slot, total_steps = 0, 0, 0
    busy, ended = width, ~np.uint64(0) >> np.uint64(64 - width)
    in_use = ended
    words[GENOME] = 0
    while not stop[0]:
        while ended:
            lane = np.int64(trailing_zeros(ended))
            ended &= ended - np.uint64(1)
            genome, episode = held[lane], playing[lane]
            if genome >= 0:
                returns[genome, episode] = score = table[result_row, lane]
                steps[genome] += words[LENGTH, lane]
                total_steps += words[LENGTH, lane]
                if moments:
                    _move_totals(totals, lane, words[LENGTH, lane], score != score, extras[genome, episode])
                for i in range(extras.shape[2] - moments):
                    extras[genome, episode, moments + i] = table[result_row + 1 + i, lane]
                episode += 1
            if episode == run_end[lane]:
                if not unassigned:
                    words[LIMIT, lane] = 0
                    in_use ^= np.uint64(1) << np.uint64(lane)
                    busy -= 1
                    continue
                run = min(max(unassigned // (16 * width), 1), last_episode - next_episode) if copied_genes else 1
                if genome != next_genome:
                    if next_genome == loaded:
                        slot = _free_slot(words[GENOME], lane) if loaded and not copied_genes else 0
                        loaded = min(loaded + (len(slots) if copied_genes else 1), len(keys))
                        is_brief = total_steps <= places.lazy_steps * next_genome
                        _load(places, networks, scaling, range(next_genome, loaded), is_brief, slots, slot)
                    elif next_episode == first_episode:
                        slot += 1
                    for i in range(copied_scaling if genome < 0 or len(scaling) > 1 else 0):
                        table[SCALING + i, lane] = scaling[min(next_genome, len(scaling) - 1), i]
                    for gene in range(np.uint64(copied_genes)):
                        table[np.uint64(SCALING + copied_scaling) + gene, lane] = slots[slot, gene]
                    genome = held[lane] = next_genome
                    words[GENOME, lane] = slot
                episode, run_end[lane] = next_episode, next_episode + run
                next_episode, unassigned = next_episode + run, unassigned - run
                if next_episode == last_episode:
                    next_genome, next_episode = next_genome + 1, first_episode
            seed = _mix(keys[genome], np.uint64(episode))
            words[SEED_LOW, lane], words[SEED_HIGH, lane] = seed, seed >> np.uint64(32)
            words[LENGTH, lane], words[LIMIT, lane], playing[lane] = 0, max_steps, episode
        if not busy:
            return
        ended = in_use & ~_run_burst(places.address, table, slots, scratch, max(busy - places.most_idle, 1))

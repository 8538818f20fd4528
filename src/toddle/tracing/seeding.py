"""Checks on how real resets seed their generators. Compiled draws are all independent, so the real ones must be too."""

from typing import Any

import gymnasium
import numpy as np

from toddle.tracing.copies import reachable
from toddle.tracing.errors import Untraceable
from toddle.tracing.generators import stand_in_for
from toddle.tracing.heap import CONTENTS, Heap, real_value
from toddle.tracing.real import reset_for_pool
from toddle.tracing.transitions import Transitions


def check_no_twin_generators(env: gymnasium.Env, *heaps: Heap) -> None:
    """Two generators with one seed give the same numbers. `heaps` tell which ones the environment uses."""
    reset_for_pool(env, 1)
    used = [
        real_value(heap.owners[owner], name)
        for heap in heaps
        for owner, name in heap.reads
        if name != CONTENTS and owner not in heap.made
    ]
    generators = {id(value): value for value in used if type(value) is np.random.Generator}
    seeds = [repr(generator.bit_generator.seed_seq) for generator in generators.values()]
    if len(set(seeds)) < len(seeds):
        raise Untraceable("it draws from two generators that have the same seed, and so give the same numbers")


def check_seeds_vary(transitions: Transitions) -> None:
    """Compiled steps draw afresh in each episode, which a generator with a fixed seed would not."""
    states = []
    for number in range(2):
        reset_for_pool(transitions.env, number)
        found = [real_value(owner, name) for (_, name), owner in transitions.real_reads.items() if name != CONTENTS]
        found += reachable(transitions.env).values()
        generators = [getattr(value, "__self__", value) for value in found if stand_in_for(value) is not value]
        states.append({id(x): (x, _state_of(x)) for x in generators if _state_of(x)})
    renewed = [state for key, (_, state) in states[1].items() if key not in states[0] or _is_global(states[1][key][0])]
    if {state for _, state in states[0].values()}.intersection(renewed):
        raise Untraceable("its reset seeds a generator in the same way each time")


def _is_global(generator: Any) -> bool:
    return generator is np.random.random.__self__ or type(generator).__module__ == "random"  # type: ignore[attr-defined]


def _state_of(generator: Any) -> str | None:
    if isinstance(generator, np.random.Generator):
        return str(generator.bit_generator.state)
    read = (
        None if isinstance(generator, type) else getattr(generator, "get_state", getattr(generator, "getstate", None))
    )
    return read and str(read())

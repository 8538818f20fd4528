"""A pool of initial states from real resets, for an environment whose `reset` cannot be traced."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from toddle.core.spaces import Choices, Group, Space
from toddle.lanes.operations import INT32
from toddle.tracing.copies import Copier, reachable
from toddle.tracing.errors import Untraceable
from toddle.tracing.generators import stand_in_for, uniform_number
from toddle.tracing.heap import CONTENTS, MOST_CELLS, Location, real_value
from toddle.tracing.merging import read_table
from toddle.tracing.real import copied_now, reset_for_pool
from toddle.tracing.seeding import check_seeds_vary
from toddle.tracing.state import Misfit, Packing, inputs_of
from toddle.tracing.transitions import Ending, Transition, Transitions

POOL_SIZE = 8192
"""A mean over these differs from that over all initial states by about 1% of their spread."""
_SURVEYED = 24
_MOST_ATTEMPTS = 8
_MOST_NUMBERS = 1000
_LONGEST_SILENT_SECONDS = 2


def pool_number(seed: Any) -> Any:
    """Which of the pool's states an episode begins in. Takes a uint64 array or lane value."""
    return (uniform_number(seed, seed * 0, seed * 0) * POOL_SIZE).astype(INT32)


def pool_of(transitions: Transitions, space: Space, announce: Callable[[str], None]) -> tuple[Ending, Transition]:
    """A reset that draws from the pool, and the step.

    The state is what `step` writes, and what it reads that differs from one real reset to the next.
    """
    env, state = transitions.env, transitions.state
    before = reachable(env)
    reset_for_pool(env, 0)
    transitions.step()
    check_seeds_vary(transitions)

    def lasts(value: Any) -> bool:
        return id(value) in before or callable(value)

    def cover(number: int) -> Copier:
        values, copier = copied_now(state, dict.fromkeys([*state.templates, *watch.changed()]), lasts)
        for location, value in values.items():
            state.widen(location, state.owners[location[0]], value, boldly=number > _SURVEYED // 2)
        return copier

    new = reachable(env).keys() - before.keys()
    watch = _Watch(state.owners, {place: x for place, x in transitions.real_reads.items() if place[0] not in new}, new)
    for number in range(_SURVEYED):
        reset_for_pool(env, number)
        copier = cover(number)
    if (size := sum(1 for own in state.templates.values() for _ in inputs_of(own))) > _MOST_NUMBERS:
        raise Untraceable(f"its reset cannot be compiled, and sets {size:,} numbers. The limit is {_MOST_NUMBERS}")
    for _ in range(_MOST_ATTEMPTS):
        _, step = transitions.settled(None)
        check_seeds_vary(transitions)
        watch.add({place: owner for place, owner in transitions.real_reads.items() if place[0] not in new})
        if (filled := _fill(transitions, space, watch, lasts, announce)) is not None:
            return _drawn_from(transitions, *filled, copier, step), step
        cover(_SURVEYED)
    raise Untraceable("its resets give lists, dicts or arrays of too many shapes")


def _drawn_from(
    transitions: Transitions, states: list[Packing], observations: np.ndarray, copier: Copier, step: Transition
) -> Ending:
    number, first = pool_number(transitions.whole_seed), Packing()
    for node in (node for template in transitions.state.templates.values() for node in inputs_of(template)):
        column = [state.values[node].constant if node in state.values else 0 for state in states]
        first.values[node] = read_table(np.array(column, node.dtype), number)
    first.overflows = [overflow for state in states for overflow in state.overflows]
    columns = zip(observations.T, step.observation, strict=True)
    return Ending(first, [read_table(column.astype(like.type), number) for column, like in columns], {}, copier)


def _fill(
    transitions: Transitions,
    space: Space,
    watch: _Watch,
    lasts: Callable[[Any], bool],
    announce: Callable[[str], None],
) -> tuple[list[Packing], np.ndarray] | None:
    """None at the first reset whose state is not covered. The environment is left in that state."""
    state, packings, observations = transitions.state, [], []
    start = time.perf_counter()
    for number in range(POOL_SIZE):
        if number == _SURVEYED:
            _announce_if_slow((time.perf_counter() - start) * POOL_SIZE / number, announce)
        observations.append(_flat(space, reset_for_pool(transitions.env, number)))
        if any(
            location not in state.templates
            for location in watch.changed(thoroughly=number < _SURVEYED or number % _SURVEYED == 0)
        ):
            return None
        packings.append(packing := Packing())
        try:
            for location, value in copied_now(state, state.templates, lasts)[0].items():
                packing.add(state.templates[location], value)
        except Misfit:
            return None
    return packings, np.array(observations, float)


def _announce_if_slow(seconds: float, announce: Callable[[str], None]) -> None:
    if seconds > _LONGEST_SILENT_SECONDS:
        announce(
            f"Its reset cannot be compiled, so toddle runs it {POOL_SIZE:,} times for initial states. "
            f"That takes about {seconds:,.0f} s. `--engine gym` skips it."
        )


def _flat(space: Space, observation: Any) -> np.ndarray:
    if isinstance(space, Group):
        parts = zip(space.names or range(len(space.parts)), space.parts, strict=True)
        return np.concatenate([_flat(part, observation[key]) for key, part in parts])
    return np.array(observation, float).ravel() - (space.starts if isinstance(space, Choices) else 0)


class _Watch:
    """Tells which of the real locations that `step` reads have changed."""

    def __init__(self, owners: dict[int, Any], reads: dict[Location, Any], new: set[int]) -> None:
        self._owners, self._first = owners, dict[Location, Any]()
        self.add(reads)
        self._changed = {
            place: None
            for place, held in self._first.items()
            if new.intersection(map(id, held if type(held) is _Members else [held]))
        }

    def add(self, reads: dict[Location, Any]) -> None:
        for location, owner in reads.items():
            self._owners[location[0]] = owner
            if location not in self._first:
                self._first[location] = self._held(location)

    def changed(self, thoroughly: bool = True) -> list[Location]:
        """Unless `thoroughly`, it skips large containers."""
        for location, first in self._first.items():
            is_large = location[1] == CONTENTS and len(first) > (8 * MOST_CELLS if type(first) is bytes else 1000)
            if (
                location not in self._changed
                and (thoroughly or not is_large)
                and not _same(first, self._held(location))
            ):
                self._changed[location] = None
        return list(self._changed)

    def _held(self, location: Location) -> Any:
        owner = self._owners[location[0]]
        if location[1] != CONTENTS:
            return stand_in_for(real_value(owner, location[1]))
        if isinstance(owner, np.ndarray):
            return owner.tobytes()
        return _Members([*owner, *owner.values()] if isinstance(owner, dict) else owner)


class _Members(list[Any]):
    """What a container held at one time."""


def _same(a: Any, b: Any) -> bool:
    if type(a) is _Members:
        return len(a) == len(b) and all(map(_same, a, b, strict=True))
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str | bytes | np.generic) and a == b)

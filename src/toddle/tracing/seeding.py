"""Checks on how real resets seed their generators. Compiled draws are all independent, so the real ones must be too."""

import random
import sys
from collections import Counter, deque
from collections.abc import Callable
from types import CodeType
from typing import Any

import gymnasium
import numpy as np

from toddle.tracing.copies import reachable
from toddle.tracing.errors import Untraceable
from toddle.tracing.heap import CONTENTS, Heap, real_value
from toddle.tracing.monitoring import monitored
from toddle.tracing.real import reset_for_pool

_MAKERS: dict[type, Callable[[int], Any]] = {
    np.random.Generator: np.random.default_rng,
    np.random.RandomState: np.random.RandomState,
    random.Random: random.Random,
}
"""The same seed gives the same numbers within each of these kinds, and other numbers in another kind."""
_SEEDERS = {
    **dict.fromkeys(map(id, (np.random.default_rng, np.random.SeedSequence, np.random.PCG64)), np.random.Generator),
    **dict.fromkeys(map(id, (np.random.RandomState, np.random.seed)), np.random.RandomState),
}
_WATCHED_RESETS = 3
_CHECKED_RESETS = 1024
_MOST_REPEATS = 2
"""In `_CHECKED_RESETS`. That finds seeds which come from fewer than about 100,000, and lets 32-bit ones pass."""


def _holders(env: gymnasium.Env, step: Heap) -> list[tuple[Any, str]]:
    """Each owner and name under which a step may find a generator. A real reset may have made the owner anew."""
    lasting, names = step.owners.keys() - step.made, {name for _, name in step.reads}
    places = [(step.owners[owner], name) for owner, name in step.reads if owner in lasting]
    for owner in reachable(env).values():
        is_container = isinstance(owner, dict | list | tuple | deque)
        places += [
            (owner, name) for name in ([CONTENTS] if is_container else names & set(getattr(owner, "__dict__", ())))
        ]
    return [place for place in places if _generators([place])]


def _generators(holders: list[tuple[Any, str]]) -> list[Any]:
    found: list[Any] = []
    for owner, name in holders:
        if name != CONTENTS:
            found.append(real_value(owner, name))
        elif not isinstance(owner, np.ndarray):
            found += owner.values() if isinstance(owner, dict) else owner
    owners = (getattr(value, "__self__", None) if callable(value) else value for value in found)
    return list({id(owner): owner for owner in owners if type(owner) in _MAKERS}.values())


def kinds_with_twins(env: gymnasium.Env, step: Heap | None = None) -> set[type]:
    """The kinds of generator of which a reset gives two the same seed, so that both give the same numbers.

    One that the environment keeps does not count if neither the reset nor `step` uses it.
    """
    kinds: set[type] = set()
    for number in range(_WATCHED_RESETS):
        seedings = _seedings_of_a_reset(env, number)
        used = set(map(id, _generators(_holders(env, step)))) if step else set()
        idle = Counter(_state_of(x) for x in reachable(env).values() if type(x) in _MAKERS and id(x) not in used)
        kinds |= {kind for (kind, seed), count in seedings.items() if count - idle[_state_of(_MAKERS[kind](seed))] > 1}
    return kinds


def check_no_twins(env: gymnasium.Env, step: Heap) -> None:
    if kinds_with_twins(env, step).intersection(map(type, _generators(_holders(env, step)))):
        raise Untraceable("it draws from two generators that have the same seed, and so give the same numbers")


def _seedings_of_a_reset(env: gymnasium.Env, number: int) -> Counter[tuple[type, int]]:
    """How often it seeds each kind of generator with each whole number."""
    seedings: Counter[tuple[type, int]] = Counter()

    def note(code: CodeType, _: int, function: Any, seed: Any) -> None:
        kind: type | None = _SEEDERS.get(id(function))
        if code is random.Random.seed.__code__ and getattr(function, "__name__", None) == "seed":
            kind, seed = random.Random, sys._getframe(2).f_locals["a"]
        elif type(seed) is np.random.RandomState and getattr(function, "__name__", None) == "seed":
            kind, seed = type(seed), number  # Monitoring shows only a method's owner.
        if kind and isinstance(seed, int | np.integer):
            seedings[kind, int(seed)] += 1

    with monitored(sys.monitoring.events.CALL, note):
        reset_for_pool(env, number)
    return seedings


class FreshDraws:
    """Compiled steps draw afresh in each episode, which a generator with a fixed seed, or one of a few, does not."""

    def __init__(self, env: gymnasium.Env, step: Heap) -> None:
        self._env, self._step, self._holders = env, step, list[tuple[Any, str]]()
        self._seen: set[int] = set()
        self._resets, self._repeats, self._holders_last = 0, 0, False

    def check(self) -> None:
        """Call it after each of many resets."""
        self._resets += 1
        if self._resets > _CHECKED_RESETS:
            return
        if not self._holders_last:
            before, self._holders = self._holders, _holders(self._env, self._step)
            self._holders_last = self._resets > 1 and {id(x) for x, _ in before} == {id(x) for x, _ in self._holders}
        generators, known = _generators(self._holders), len(self._seen)
        self._seen.update(map(_state_of, generators))
        self._repeats += len(self._seen) < known + len(generators)
        if self._repeats > _MOST_REPEATS:
            raise Untraceable(
                "its reset seeds a generator in the same way in different episodes, as by a level's number"
            )
        for generator in generators:
            generator.random()  # One that is never seeded again must not seem to repeat.


def _state_of(generator: Any) -> int:
    """A hash of where it stands in its sequence."""
    if type(generator) is random.Random:
        return hash(generator.getstate()[1])
    state = generator.bit_generator.state if type(generator) is np.random.Generator else generator.get_state(False)
    return hash(tuple(x.tobytes() if isinstance(x, np.ndarray) else x for x in state["state"].values()))

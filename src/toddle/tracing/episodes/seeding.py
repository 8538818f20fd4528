"""Checks on how real resets seed their generators. Compiled draws are all independent, so the real ones must be too."""

import random
import sys
from collections import Counter, defaultdict, deque
from types import BuiltinMethodType, CodeType, MethodType
from typing import Any

import gymnasium
import numpy as np

from toddle.core.objects import GENERATORS
from toddle.tracing.episodes.real import reset_for_pool
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.lines import monitored
from toddle.tracing.objects.copies import reachable
from toddle.tracing.paths.heap import CONTENTS, Heap, real_value

_NOT_DRAWS = frozenset(("spawn", "getstate", "get_state"))
_SEEDERS = frozenset(("seed", "setstate", "set_state"))
_WATCHED_RESETS = 3
_CHECKED_RESETS = 1024
_MOST_REPEATS = 2
"""So many repeats in `_CHECKED_RESETS` find seeds that come from under about 100,000, and let 32-bit ones pass."""


def _holders(env: gymnasium.Env, step: Heap) -> list[tuple[Any, str]]:
    """List each owner and name under which a step may find a generator. A real reset may have made the owner anew."""
    lasting, names = step.owners.keys() - step.made, defaultdict(set)
    for owner, name in step.reads:
        names[type(step.owners.get(owner))].add(name)
    places = [(step.owners[owner], name) for owner, name in step.reads if owner in lasting]
    for owner in reachable(env).values():
        is_container = isinstance(owner, dict | list | tuple | deque)
        own = [CONTENTS] if is_container else names[type(owner)].intersection(getattr(owner, "__dict__", ()))
        places += [(owner, name) for name in own]
    return [place for place in places if _generators([place])]


def _generators(holders: list[tuple[Any, str]]) -> list[Any]:
    found: list[Any] = []
    for owner, name in holders:
        if name != CONTENTS:
            found.append(real_value(owner, name))
        elif not isinstance(owner, np.ndarray):
            found += owner.values() if isinstance(owner, dict) else owner
    owners = (getattr(value, "__self__", None) if callable(value) else value for value in found)
    return list({id(owner): owner for owner in owners if type(owner) in GENERATORS}.values())


def kinds_with_twins(env: gymnasium.Env, step: Heap | None = None) -> set[type]:
    """Return the kinds of generator that give the same numbers twice, in a reset and the first draws of `step`."""
    kinds: set[type] = set()
    for number in range(_WATCHED_RESETS):
        draws = _Draws()
        with monitored(sys.monitoring.events.CALL, draws.note_call):
            reset_for_pool(env, number)
        for generator in _generators(_holders(env, step)) if step else ():
            draws.add(generator)
        kinds |= {kind for (kind, _), count in draws.starts.items() if count > 1}
    return kinds


def check_no_twins(env: gymnasium.Env, step: Heap) -> None:
    if kinds_with_twins(env, step).intersection(map(type, _generators(_holders(env, step)))):
        raise Untraceable("it draws the same numbers twice, as from two generators that have the same seed")


class _Draws:
    """Where each draw begins in its generator's sequence. That finds a repeat however it was seeded or copied."""

    def __init__(self) -> None:
        self.starts: Counter[tuple[type, int]] = Counter()
        self._latest: dict[Any, int] = {}

    def add(self, generator: Any) -> None:
        # A draw may use no number, as a choice of one item does, or be made of other draws.
        if self._latest.get(generator) != (state := _state_of(generator)):
            self._latest[generator] = state
            self.starts[type(generator), state] += 1

    def note_call(self, code: CodeType, offset: int, function: Any, first_argument: Any) -> None:
        if function is np.random.seed:
            function = np.random.random.__self__.seed  # type: ignore[attr-defined]
        owner = function.__self__ if type(function) in (MethodType, BuiltinMethodType) else first_argument
        if type(owner) not in GENERATORS or not hasattr(type(owner), name := getattr(function, "__name__", "")):
            return
        if name in _SEEDERS:
            self._latest.pop(owner, None)
        elif name not in _NOT_DRAWS and not name.startswith("__"):
            self.add(owner)


class FreshDraws:
    """Compiled steps draw afresh in each episode, which a generator with a fixed seed, or one of a few, does not."""

    def __init__(self, env: gymnasium.Env, step: Heap) -> None:
        self._env, self._step, self._holders = env, step, list[tuple[Any, str]]()
        self._seen: set[tuple[int, int]] = set()
        self._resets, self._repeats, self._holders_last = 0, 0, False

    def check(self) -> None:
        """Check the generators, after each of many resets."""
        self._resets += 1
        if self._resets > _CHECKED_RESETS:
            return
        if not self._holders_last:
            before, self._holders = self._holders, _holders(self._env, self._step)
            self._holders_last = self._resets > 1 and {id(x) for x, _ in before} == {id(x) for x, _ in self._holders}
        generators = _generators(self._holders)
        # Each is held only to its own past. One with `seed + 1` repeats its neighbour of the pool's next episode.
        states = list(map(_state_of, generators))
        self._repeats += len(set(states)) < len(states) or not self._seen.isdisjoint(enumerate(states))
        self._seen.update(enumerate(states))
        if self._repeats > _MOST_REPEATS:
            raise Untraceable(
                "its reset seeds a generator in the same way in different episodes, as by a level's number"
            )
        for generator in generators:
            generator.random()  # One that is never seeded again must not seem to repeat.


def _state_of(generator: Any) -> int:
    """Hash where a generator stands in its sequence."""
    if type(generator) is random.Random:
        return hash(generator.getstate()[1])
    state = generator.bit_generator.state if type(generator) is np.random.Generator else generator.get_state(False)
    return hash(tuple(x.tobytes() if isinstance(x, np.ndarray) else x for x in state["state"].values()))

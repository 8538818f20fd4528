"""Attributes that keep an episode's last action past `reset`, as sticky actions and costs of jerky moves often do.

Such a leftover teaches the next episode nothing, but it would tie all episodes into one order. So every episode begins
with it as the constructor left it, in every engine. Whatever else outlives a reset is left alone.
"""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.objects import walk
from toddle.tasks.global_random import seed_globals
from toddle.tasks.loading.maker import layers
from toddle.tasks.task import Task
from toddle.tasks.trial.carried_state import DEPTH, contents_of
from toddle.tasks.trial.episodes import Trial

_ACTIONS, _STEPS, _LONGEST_EPISODE = 4, 64, 8
"""The trial plays so many different actions in a random order, for so many steps, in episodes up to this long."""
_SHORTEST_MEAN_EPISODE = 4
"""Where episodes are shorter, what one leaves to the next may be the whole task, as in a repeated game."""
_MOST_REPEATS = 0.4
"""In this share of the steps, the attribute may keep an older action."""
_MOST_NUMBERS = 100


class Path(NamedTuple):
    """The way to an attribute."""

    layer: int
    """The number of wrappers between the environment itself and the layer where the way begins."""
    names: tuple[str, ...]

    def owner(self, env: gymnasium.Env) -> Any:
        return reduce(getattr, self.names[:-1], layers(env)[-1 - self.layer])


class ForgetLastActions(gymnasium.Wrapper):
    """Before each reset, puts some attributes back as they were when it was made."""

    def __init__(self, env: gymnasium.Env, paths: Iterable[Path]) -> None:
        super().__init__(env)
        places = [(path.owner(env), path.names[-1]) for path in paths]
        self._first = [(owner, name, getattr(owner, name), copy(getattr(owner, name))) for owner, name in places]

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        for owner, name, first, numbers in self._first:
            if isinstance(first, np.ndarray):
                first[...] = numbers
            setattr(owner, name, first)
        return self.env.reset(**arguments)


def _make_forgetful(make_env: Callable[..., gymnasium.Env], paths: list[Path], **arguments: Any) -> gymnasium.Env:
    return ForgetLastActions(make_env(**arguments), paths)


def small_values(env: gymnasium.Env) -> dict[Path, Any]:
    """Return a copy of each attribute that could stand for an action, in the layers and in the objects they hold."""
    seen = dict[int, Any]()

    def attributes(name: str, value: Any) -> Any:
        return None if type(value) in (dict, list) else contents_of(name, value)

    return {
        Path(number, (*names, name)): copy(value)
        for number, layer in enumerate(reversed(layers(env)))
        for names, contents in walk(vars(layer), attributes, seen, DEPTH)
        for name, value in contents.items()
        if value is None
        or isinstance(value, int | float | str | np.number | np.bool_)
        or (type(value) is np.ndarray and value.dtype.kind in "biuf" and value.size <= _MOST_NUMBERS)
    }


def with_last_actions_forgotten(
    trial: Trial, env: gymnasium.Env, constructed: dict[Path, Any]
) -> tuple[Task, gymnasium.Env]:
    """Return the task and its open environment, which forget any last action. `constructed` has its first values."""
    found = _last_actions(trial, env, constructed)
    if not (paths := [path for path, values in found.items() if not _steers_reset(trial, env, path, values)]):
        return trial.task, env
    for path in paths:
        setattr(path.owner(env), path.names[-1], constructed[path])
    names = " and ".join(dict.fromkeys(f"`{path.names[-1]}`" for path in paths))
    note = f"Its reset leaves the last action in {names}, so toddle puts back the constructor's value for each episode."
    task = replace(trial.task, make_env=partial(_make_forgetful, trial.task.make_env, paths))
    simpler = task.make_simpler and partial(_make_forgetful, task.make_simpler, paths)
    return replace(task, make_simpler=simpler, notes=(*task.notes, note)), ForgetLastActions(env, paths)


def _last_actions(trial: Trial, env: gymnasium.Env, paths: Iterable[Path]) -> dict[Path, list[Any]]:
    """Find the attributes that no reset changes, and that a step sets by its action alone. Each has its values."""
    unmasked = (None, True)  # An observation whose mask allows every action.
    actions = list({np.asarray(choose(unmasked)).tobytes(): choose for choose in islice(trial.actions(0), 50)}.values())
    actions, random = actions[:_ACTIONS], np.random.default_rng(0)
    # For each attribute that is still in question, the value that each action gave it.
    tables: dict[Path, dict[bytes, Any]] = {path: {} for path in paths}
    history: list[tuple[bytes, dict[Path, Any]]] = []
    episodes, now = 0, dict[Path, Any]()
    while tables and len(history) < _STEPS:
        seed_globals(seed := trial.seed(episodes))
        observation, _ = env.reset(seed=seed)
        before, now = now, small_values(env)
        if episodes:
            tables = {path: own for path, own in tables.items() if _same(before.get(path), now.get(path))}
        if len(history) >= _LONGEST_EPISODE:
            tables = {path: own for path, own in tables.items() if own}
        episodes += 1
        for number in random.integers(len(actions), size=_LONGEST_EPISODE if tables else 0).tolist():
            key = np.asarray(action := actions[number](observation)).tobytes()
            observation, _, terminated, truncated, _ = env.step(copy(action))
            before, now = now, small_values(env)
            history.append((key, now))
            for path, own in list(tables.items()):
                changed = not _same(before.get(path), now.get(path))
                if path not in now or (changed and not _same(own.setdefault(key, now[path]), now[path])):
                    del tables[path]
            if terminated or truncated:
                break

    def follows_actions(path: Path, own: dict[bytes, Any]) -> bool:
        repeats = sum(not _same(own.get(key), values[path]) for key, values in history)
        return len(own) == len(dict(history)) > 1 and repeats <= _MOST_REPEATS * len(history)

    if len(history) < _SHORTEST_MEAN_EPISODE * episodes:
        return {}
    return {path: list(own.values()) for path, own in tables.items() if follows_actions(path, own)}


def _steers_reset(trial: Trial, env: gymnasium.Env, path: Path, values: list[Any]) -> bool:
    """Return whether a reset begins another episode when the attribute has another value."""

    def start(value: Any) -> dict[Path | None, Any]:
        setattr(path.owner(env), path.names[-1], copy(value))
        return {None: next(trial.alone(env, 0)).observation} | small_values(env) | {path: None}

    first, *others, again = map(start, [*values, values[0]])
    steady = [key for key in first if _same(first[key], again.get(key))]
    return not all(_same(first[key], other.get(key)) for other in others for key in steady)


def _same(a: Any, b: Any) -> bool:
    return a is b or (np.array_equal(a, b) if np.ndarray in (type(a), type(b)) else bool(a == b))

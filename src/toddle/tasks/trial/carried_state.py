"""Checks for state that an environment carries from one episode to the next. Each returns the cause, or None.

Most read the numbers and generators that it keeps in itself, its wrappers, their classes and their modules. Those show
state that outlives an episode, even when a short trial would never see its effect.
"""

import math
import pickle
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Floats
from toddle.core.objects import GENERATORS, entries, walk
from toddle.tasks.global_random import seed_globals
from toddle.tasks.loading.maker import layers
from toddle.tasks.trial.episodes import Trial

_SHORT = 10
"""The steps in each of these checks' episodes."""
_LATE_EPISODE = 1_000_000
"""Round, so that whatever happens in every tenth or every thousandth episode happens in this one."""
_UNSEEDED_EPISODES = 8
_SEEDS_TO_BE_SURE = 100
DEPTH = 3
_MOST_ITEMS = 200
"""A larger list or dict is data, and is not searched."""
_NUMBERS = (int, float, np.int32, np.int64, np.float32, np.float64)
_LIBRARIES = ("gymnasium", "builtins", "typing", "abc", "toddle")


def _after_an_episode[T](trial: Trial, env: gymnasium.Env, read: Callable[[gymnasium.Env], T]) -> T:
    """Play one short episode, which is always the same, and return what `read` then finds."""
    list(islice(trial.alone(env, 0), _SHORT))
    return read(env)


def unseeded_generator(trial: Trial, env: gymnasium.Env) -> str | None:
    """Look for a generator that `reset` does not seed. It may decide only rare events, which no trial would meet."""
    first, second = (_after_an_episode(trial, env, generator_states) for _ in range(2))
    for name, state in first.items():
        if state != second.get(name) and not _serves_only_one_reset(trial, env, name):
            return f"reset(seed=...) does not seed the generator {name}"
    return None


def _serves_only_one_reset(trial: Trial, env: gymnasium.Env, generator: str) -> bool:
    """Return whether it is that of an action space which `reset` makes anew, and no step draws from it.

    highway-env samples an action so, for the reset's `info`. It carries nothing over, and replays show if it matters.
    """
    if not generator.endswith(".action_space._np_random"):
        return False
    before, steps = env.unwrapped.action_space, trial.alone(env, 0)
    next(steps)
    after_reset = generator_states(env).get(generator)
    list(islice(steps, _SHORT))
    return env.unwrapped.action_space is not before and generator_states(env).get(generator) == after_reset


def counter_that_matters(trial: Trial, env: gymnasium.Env, replays: Callable[[], bool]) -> str | None:
    """Look for a count of episodes or steps that changes later episodes, as in a curriculum. Most are for logging.

    The counters are wound on to where a long run would take them, and `replays` says if episodes are still the same.
    """
    first, second, third = (_after_an_episode(trial, env, numbers) for _ in range(3))
    strides = {
        name: stride
        for name in third
        if name in first and name in second
        if (stride := second[name].value - first[name].value)
        and math.isclose(third[name].value - second[name].value, stride)
    }
    if not strides:
        return None
    try:
        for name, stride in strides.items():
            third[name].assign(stride * (_LATE_EPISODE - 2))
        unchanged = replays()
    except Exception:
        unchanged = False
    finally:
        for name in strides:
            third[name].assign(third[name].value)
    return None if unchanged else f"its episodes change as {' or '.join(strides)} counts on"


def number_that_outlives_reset(trial: Trial, env: gymnasium.Env) -> str | None:
    def after_reset(env: gymnasium.Env) -> dict[str, str]:
        next(trial.alone(env, 0))
        return {name: repr(held.value) for name, held in numbers(env).items()}

    first, second = (_after_an_episode(trial, env, after_reset) for _ in range(2))
    return next((f"{name} outlives a reset" for name in first if first[name] != second.get(name)), None)


def rewound_by_seed(trial: Trial, env: gymnasium.Env) -> str | None:
    """Look for something that every seed puts back, while a plain `reset()` moves it on: a data set's day, say."""

    def traits(number: int, seeded: bool) -> tuple[Floats, dict[str, float]]:
        seed_globals(number)
        steps = list(islice(trial.steps(env, trial.seed(number) if seeded else None, 0), _SHORT))
        shown = np.append(steps[0].observation, sum(step.reward for step in steps))
        return np.nan_to_num(shown), {name: np.nan_to_num(held.value) for name, held in numbers(env).items()}

    shown, kept = traits(0, seeded=True)

    def changed(number: int, seeded: bool) -> np.ndarray:
        now_shown, now_kept = traits(number, seeded)
        return np.append(now_shown != shown, [now_kept.get(name) != value for name, value in kept.items()])

    try:
        moves = [changed(number, seeded=False) for number in range(1, 1 + _UNSEEDED_EPISODES)]
    except Exception:  # It can be played only with a seed, so that is what a plain loop gives it.
        return None
    suspects = np.mean(moves, axis=0) >= 0.5
    for number in range(1, _SEEDS_TO_BE_SURE):
        if not suspects.any():
            return None
        suspects &= np.logical_not(changed(number, seeded=True))
    return "every seed puts it back to one start, from which a plain reset() moves on" if suspects.any() else None


class Attribute(NamedTuple):
    value: Any
    assign: Callable[[Any], None]


def generator_states(env: gymnasium.Env) -> dict[str, bytes]:
    """Return the state of each random generator, by a name such as `MyEnv.rng`."""
    found = _attributes(layers(env))
    return {name: pickle.dumps(held.value) for name, held in found if type(held.value) in GENERATORS}


def numbers(env: gymnasium.Env) -> dict[str, Attribute]:
    """Return each single number by its name. Gymnasium's wrappers count only to keep records, and are left out."""
    own = [layer for layer in layers(env) if not _from_library(type(layer))]
    return {name: held for name, held in _attributes(own) if type(held.value) in _NUMBERS}


def _from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def _attributes(searched: list[gymnasium.Env]) -> Iterator[tuple[str, Attribute]]:
    """Yield each attribute under a name of its own. Instances and classes share names, so repeats are numbered."""
    times, seen = Counter[str](), dict[int, Any]()
    for start, owner in {id(owner): (start, owner) for layer in searched for start, owner in _owners(layer)}.values():
        for keys, contents in walk(vars(owner), contents_of, seen, DEPTH):
            assign = partial(setattr, owner) if isinstance(owner, type) and not keys else contents.__setitem__
            for key, value in list(entries(contents)):
                if not str(key).startswith("__"):
                    name = ".".join(map(str, (*start, *keys, key)))
                    times[name] += 1
                    number = f" ({times[name]})" if times[name] > 1 else ""
                    yield name + number, Attribute(value, partial(assign, key))


def _owners(layer: gymnasium.Env) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the layer, its classes and their modules, each after the start of its attributes' names."""
    yield (type(layer).__name__,), layer
    for kind in type(layer).__mro__:
        if not _from_library(kind):
            yield (kind.__name__,), kind
            if module := sys.modules.get(kind.__module__):
                yield (), module


def contents_of(key: Any, value: Any) -> dict[Any, Any] | list[Any] | None:
    """Return what an object holds, without running any of its code, or None if it is not worth searching."""
    contents = value if type(value) in (dict, list) else None
    if contents is None and not issubclass(type(value), type | ModuleType | FunctionType | gymnasium.Env):
        with suppress(AttributeError):
            contents = object.__getattribute__(value, "__dict__")
    return contents if contents and len(contents) <= _MOST_ITEMS and not str(key).startswith("__") else None

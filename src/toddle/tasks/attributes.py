"""The numbers and generators that an environment keeps: in itself, its wrappers, their classes and their modules.

They show state that outlives an episode, even when a short trial would never see its effect.
"""

import pickle
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from toddle.tasks.maker import wrappers

_DEPTH = 3
_MOST_ITEMS = 200
"""A larger list or dict is data, and is not searched."""
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_NUMBERS = (int, float, np.int32, np.int64, np.float32, np.float64)
_LIBRARIES = ("gymnasium", "builtins", "typing", "abc", "toddle")


class Attribute(NamedTuple):
    value: Any
    assign: Callable[[Any], None]


def generator_states(env: gymnasium.Env) -> dict[str, bytes]:
    """The state of each random generator, by a name such as `MyEnv.rng`."""
    found = _attributes([*wrappers(env), env.unwrapped])
    return {name: pickle.dumps(held.value) for name, held in found if type(held.value) in _GENERATORS}


def numbers(env: gymnasium.Env) -> dict[str, Attribute]:
    """Each single number by its name. Gymnasium's own wrappers count episodes only to record them, and are left out."""
    layers = [layer for layer in (*wrappers(env), env.unwrapped) if not _from_library(type(layer))]
    return {name: held for name, held in _attributes(layers) if type(held.value) in _NUMBERS}


def _from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES


def _attributes(layers: list[gymnasium.Env]) -> Iterator[tuple[str, Attribute]]:
    """An instance's attribute has the name of its class's, and two wrappers may be of one class. All are kept."""
    times: Counter[str] = Counter()
    for name, attribute in _named_attributes(layers):
        times[name] += 1
        yield name if times[name] == 1 else f"{name} ({times[name]})", attribute


def _named_attributes(layers: list[gymnasium.Env]) -> Iterator[tuple[str, Attribute]]:
    seen: set[int] = set()
    for layer in layers:
        yield from _inside(vars(layer), type(layer).__name__, _DEPTH, seen)
        for kind in type(layer).__mro__:
            if not _from_library(kind):
                yield from _inside(kind, kind.__name__, _DEPTH, seen)
                if module := sys.modules.get(kind.__module__):
                    yield from _inside(vars(module), "", _DEPTH, seen)


def _inside(owner: Any, path: str, depth: int, seen: set[int]) -> Iterator[tuple[str, Attribute]]:
    """`owner` is a class, a dict or a list."""
    if id(owner) in seen:
        return
    seen.add(id(owner))
    items: list[tuple[Any, Any]]
    if isinstance(owner, type):
        items, assign = list(vars(owner).items()), partial(setattr, owner)
    else:
        items, assign = list(owner.items() if isinstance(owner, dict) else enumerate(owner)), owner.__setitem__
    for key, value in items:
        if str(key).startswith("__"):
            continue
        name = f"{path}.{key}" if path else str(key)
        yield name, Attribute(value, partial(assign, key))
        if depth > 1 and (contents := _contents(value)) and len(contents) <= _MOST_ITEMS:
            yield from _inside(contents, name, depth - 1, seen)


def _contents(value: Any) -> dict[Any, Any] | list[Any] | None:
    """What an object holds, found without running any of its code."""
    if type(value) in (dict, list):
        return value
    if not issubclass(type(value), type | ModuleType | FunctionType | gymnasium.Env):
        with suppress(AttributeError):
            return object.__getattribute__(value, "__dict__")
    return None

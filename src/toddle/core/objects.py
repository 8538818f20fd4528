"""Walking the live objects that an environment holds."""

import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import MappingProxyType
from typing import Any

import numpy as np

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
"""The types of random generator that toddle recognises in a user's objects."""


def entries(contents: Any) -> Iterable[tuple[Any, Any]]:
    """Return the keys and values of a mapping, or the positions and items of a sequence."""
    return contents.items() if isinstance(contents, (dict, MappingProxyType)) else enumerate(contents)


def walk(
    contents: Any, contents_of: Callable[[Any, Any], Any], seen: dict[int, Any], depth: int | None = None
) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yield `contents`, and then the contents of each object that they lead to, nearest first.

    `contents_of(key, value)` gives the mapping or sequence that a value holds, or None to pass it over. Each other
    value is added to `seen` by its `id`, and is opened only once. With a `depth`, the walk ends after so many levels,
    and each of the contents comes with the keys that lead to it.
    """
    waiting = deque[tuple[tuple[Any, ...], Any]]([((), contents)])
    yield waiting[0]
    while waiting:
        keys, contents = waiting.popleft()
        for key, value in entries(contents) if len(keys) + 1 != depth else ():
            if id(value) not in seen and (inner := contents_of(key, value)) is not None:
                seen[id(value)] = value
                waiting.append(((*keys, key) if depth else (), inner))
                yield waiting[-1]

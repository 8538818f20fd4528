"""Skippable blocks whose results are nested records."""

from collections.abc import Callable, Iterator
from typing import Any

from toddle.lanes.control import only_where


def leaves(tree: Any) -> list[Any]:
    """List the values that nested tuples, lists and dicts hold, in order."""
    if not isinstance(tree, (tuple, list, dict)):
        return [tree]
    return [leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)]


def rebuilt(tree: Any, values: Iterator[Any]) -> Any:
    """Return a tree of the same shape, whose leaves are taken from `values`."""
    if isinstance(tree, dict):
        return {key: rebuilt(branch, values) for key, branch in tree.items()}
    if not isinstance(tree, (tuple, list)):
        return next(values)
    branches = [rebuilt(branch, values) for branch in tree]
    return type(tree)(*branches) if hasattr(tree, "_fields") else type(tree)(branches)


def valid_where[T](condition: Any, make: Callable[[], T], rare: bool = False) -> T:
    """Return what `make()` returns. Its values are undefined in the lanes where the condition is false."""
    made = []

    def body() -> list[Any]:
        made.append(make())
        return leaves(made[0])

    values = only_where(condition, body, rare)
    return rebuilt(made[0], iter(values))

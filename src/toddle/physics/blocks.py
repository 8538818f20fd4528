"""Choices, loops and skippable blocks whose results are nested records."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toddle.lanes import where
from toddle.lanes.control import loop, only_where, rarely, when
from toddle.lanes.graph import current_graph
from toddle.lanes.memory import count_up
from toddle.lanes.values import Lane, lane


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


def either[T](condition: Any, a: T, b: T) -> T:
    """Return the record `a` where the condition holds, and `b` elsewhere."""
    return rebuilt(a, (where(condition, x, y) for x, y in zip(leaves(a), leaves(b), strict=True)))


def best_of[T](options: Sequence[tuple[Any, T]]) -> tuple[Any, T]:
    """Return the first option that has the highest score."""
    best = options[0]
    for option in options[1:]:
        best = either(option[0] > best[0], option, best)
    return best


def replaced_where[T](condition: Any, make: Callable[[], T], otherwise: T) -> T:
    """Return `make()` where the condition holds, and `otherwise` elsewhere. It costs little if no lane needs it."""
    return rebuilt(otherwise, iter(when(condition, lambda: leaves(make()), leaves(otherwise), rare=True)))


def updated_where[T](condition: Any, body: Callable[[T], T], state: T) -> T:
    """Return `body(state)` where the condition holds, and `state` elsewhere. The state may hold memories."""
    values = rarely(condition, lambda *own: leaves(body(rebuilt(state, iter(own)))), leaves(state))
    return rebuilt(state, iter(values))


def repeated[T](body: Callable[[T], tuple[T, Any]], state: T, turns: int) -> T:
    """Repeat `state, again = body(state)` while `again` holds: at least once, and at most `turns` times."""

    def turn(*values: Any) -> tuple[list[Any], Any]:
        following, again = body(rebuilt(state, iter(values)))
        return leaves(following), again

    return rebuilt(state, iter(loop(turn, leaves(state), turns)))


def counted[T](count: Any, body: Callable[[Any, T], T], state: T, most: int) -> T:
    """Do `state = body(i, state)` for each float `i` below `count`, which is at most `most`."""

    def turn(i: Lane, *values: Lane) -> list[Any]:
        return leaves(body(i.astype(current_graph().float_type), rebuilt(state, iter(values))))

    first = [x if isinstance(x, Lane) else lane(x) for x in leaves(state)]
    return rebuilt(state, iter(count_up(count, turn, first, most=most)))

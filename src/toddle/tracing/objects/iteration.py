"""Looping over sequences. A turn's item is read when the turn comes, as Python reads it."""

import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.arrays import merged_arrays
from toddle.tracing.objects.containers import length_of, read_item
from toddle.tracing.objects.indexing import read_part
from toddle.tracing.objects.lists import check_room, contents, fixed_values, new_list
from toddle.tracing.objects.plain import NotPlain, attempt, plain
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.heap import MAPPINGS, SETS
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import Choice, Items, Symbol, is_tuple, lane_of, number_of

Turn = tuple[Lane, Callable[[], Any]]
"""A loop's turn: whether there is such a turn, and a function that fetches its item."""


@dataclass(frozen=True, eq=False)
class Turns:
    """An iterator such as `zip` gives, or a `range` that depends on the state. `at` takes a turn's number."""

    at: Callable[[int], Turn]


def turns_of(trace: Trace, value: Any) -> Turns:
    if type(value) is Turns:
        return value
    if type(value) is list:
        return Turns(lambda number: _item_turn(trace, trace.read(value), number))
    if type(value) is Choice:
        if all(is_tuple(option) or type(option) is list for option in value.options):
            return _of_chosen_sequence(trace, value)
        return turns_of(trace, trace.one(merged_arrays(trace, value)))
    if type(value) is deque:
        return _of_fixed_size(trace, value, partial(_deque_turn, trace, value, trace.read(value)))
    if type(value) is np.ndarray:
        length = attempt(trace, len, value)
        return Turns(lambda number: (lane(number < length, BOOL), lambda: read_part(trace, value, number)))
    if type(value) is range:
        return Turns(lambda number: (lane(number < len(value), BOOL), lambda: value[number]))
    items = _in_sets_order(trace, value) if type(value) in SETS else contents(trace, value)
    at = partial(_item_turn, trace, items)
    return _of_fixed_size(trace, value, at) if type(value) in SETS + MAPPINGS else Turns(at)


def _deque_turn(trace: Trace, queue: deque[Any], first: Items, number: int) -> Turn:
    """A loop may replace a deque's items, and not add any."""
    exists, _ = _item_turn(trace, first, number)
    return exists, lambda: pick(trace.read(queue).values or [None], lane(number, INT64))


def _of_chosen_sequence(trace: Trace, choice: Choice) -> Turns:
    """The lists are merged again only when the loop has changed one."""
    lists = [option for option in choice.options if type(option) is list]
    held, items = list(map(trace.read, lists)), contents(trace, choice)

    def at(number: int) -> Turn:
        is_unchanged = all(map(operator.is_, map(trace.read, lists), held, strict=True))
        return _item_turn(trace, items if is_unchanged else contents(trace, choice), number)

    return Turns(at)


def _of_fixed_size(trace: Trace, container: Any, at: Callable[[int], Turn]) -> Turns:
    """Python raises an error if a loop changes the size of the deque, set or dict that it runs over."""
    held, size = trace.read(container), lane_of(length_of(trace, container), INT64)

    def checked(number: int) -> Turn:
        if trace.read(container) is not held:
            same = lane_of(length_of(trace, container), INT64) == size
            trace.require(same, f"a loop changed the size of its {type(container).__name__}")
        return at(number)

    return Turns(checked)


def _in_sets_order(trace: Trace, members: set[Any]) -> Items:
    try:
        return Items(values := tuple(plain(trace, members)), len(values))
    except NotPlain:
        raise Untraceable("it loops over a set that changes during an episode. Loop over `sorted(...)` of it") from None


def _item_turn(trace: Trace, items: Items, number: int) -> Turn:
    if number >= len(items.values):
        check_room(trace, items)
        return lane(False, BOOL), lambda: None
    return lane_of(items.length, INT64) > number, lambda: items.values[number]


def as_list(trace: Trace, value: Any) -> list[Any]:
    """Do what `list(value)` does."""
    if type(value) is list:
        return new_list(trace, trace.read(value))
    turns, values, length = turns_of(trace, value), [], lane(0, INT64)
    for number in count():
        exists, fetch = turns.at(number)
        if exists.constant is not None and not exists.constant:
            break
        trace.budget.spend(1)
        values.append(fetch())
        length += exists
    return new_list(trace, Items(tuple(values), number_of(length, int)))


def counting(trace: Trace, *ends: Any) -> Any:
    """Do what `range` does."""
    ends = tuple(map(trace.one, ends))
    if not any(type(end) is Symbol for end in ends):
        return attempt(trace, range, *ends)
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if type(step) is Symbol:
        raise Untraceable("a range's step depends on the state")
    first, last = whole_lane(trace, start), whole_lane(trace, stop)
    most, event = trace.limit("a loop's turns", trace.place)

    def at(number: int) -> Turn:
        item = first + number * int(step)
        exists = item < last if step > 0 else item > last
        if number >= most:
            trace.report(event, exists)
        return exists & (number < most), lambda: number_of(item, int)

    return Turns(at)


def zipped(trace: Trace, *sequences: Any, strict: bool = False) -> Turns:
    parts = [turns_of(trace, sequence) for sequence in sequences]

    def at(number: int) -> Turn:
        turns, exists = [part.at(number) for part in parts], lane(bool(parts), BOOL)
        for own, _ in turns:
            exists &= own
            trace.require(own == turns[0][0] if strict else True, "zip's sequences had different lengths")
        return exists, lambda: tuple(fetch() for _, fetch in turns)

    return Turns(at)


def enumerated(trace: Trace, sequence: Any, start: Any = 0) -> Turns:
    turns, first = turns_of(trace, sequence), whole_lane(trace, start)

    def at(number: int) -> Turn:
        exists, fetch = turns.at(number)
        return exists, lambda: (number_of(first + number, int), fetch())

    return Turns(at)


def backwards(trace: Trace, sequence: Any) -> Turns:
    """Do what `reversed` does."""
    sequence = trace.one(sequence)
    length, turns = len(fixed_values(trace, as_list(trace, sequence))), turns_of(trace, sequence)

    def fetch(number: int) -> Any:
        exists, item = turns.at(length - 1 - number)
        trace.require(exists, "a list shrank past its place in a loop")
        return item()

    return Turns(lambda number: (lane(number < length, BOOL), lambda: fetch(number)))


def dict_view(trace: Trace, mapping: Any, name: str) -> Turns:
    """Return a dict's `keys`, `values` or `items`."""
    keys = contents(trace, mapping).values

    def fetch(key: Any) -> Any:
        if name == "keys":
            return key
        value = trace.deciding(lambda: read_item(trace, mapping, key))
        return value if name == "values" else (key, value)

    view = _of_fixed_size(trace, mapping, lambda number: (lane(number < len(keys), BOOL), lambda: fetch(keys[number])))
    trace.iterators.add(id(trace.new(view)))
    return view

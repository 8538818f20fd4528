"""Looping over sequences. A turn's item is read when the turn comes, as Python reads it."""

import operator
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from toddle.lanes import maximum
from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects.arrays import merged_arrays
from toddle.tracing.objects.containers import length_of, read_item
from toddle.tracing.objects.indexing import read_part, split_constant
from toddle.tracing.objects.lists import check_room, contents, held_items, indexed, item_in_range, new_list
from toddle.tracing.objects.plain import NotPlain, attempt, plain
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.heap import MAPPINGS, SETS
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    Choice,
    Cropped,
    ForeignSequence,
    Items,
    Record,
    Symbol,
    is_tuple,
    lane_of,
    number_of,
)

Turn = tuple[Lane, Callable[[], Any]]
"""A loop's turn: whether there is such a turn, and a function that fetches its item."""


@dataclass(frozen=True, eq=False)
class Turns:
    """An iterator such as `zip` gives, or a `range` that depends on the state."""

    at: Callable[[Lane], Turn]
    """It takes a turn's number, as int64."""
    most: Callable[[], int | None]
    """It gives a bound on the turns, or None if the state decides that."""


def _counted(length: int, item: Callable[[Any], Any]) -> Turns:
    def at(number: Lane) -> Turn:
        own = number_of(number, int)
        return lane(own < length, BOOL) if type(own) is int else number < length, partial(item, own)

    return Turns(at, lambda: length)


def _over_items(trace: Trace, items: Callable[[], Items | Columns], target: Any = None) -> Turns:
    """`items` gives what the sequence holds at the time. A list that is its `target` may move to memory."""

    def at(number: Lane) -> Turn:
        held = items()
        if isinstance(held, Items) and type(held.length) is int and (place := number.constant) is not None:
            return lane(place < held.length, BOOL), lambda: held.values[place]
        exists = lane_of(held.length, INT64) > number
        if isinstance(held, Columns):
            exists &= held.template is not ABSENT
        elif number.constant is None or number.constant >= len(held.values):
            check_room(trace, held)
            exists &= number < len(held.values)
        chosen = partial(indexed, trace, target, number_of(number)) if target is not None else lambda: held
        return exists, lambda: item_in_range(trace, chosen(), number)

    def most() -> int | None:
        held = items()
        return held.length if type(held.length) is int else len(held.values) if isinstance(held, Items) else None

    return Turns(at, most)


def turns_of(trace: Trace, value: Any) -> Turns:
    if type(value) is Turns:
        return value
    if type(value) is Choice and all(is_tuple(option) or type(option) is list for option in value.options):
        return _of_chosen_sequence(trace, value)
    if type(value) in (Choice, Record):
        return turns_of(trace, trace.one_or_cropped(merged_arrays(trace, value)))
    if type(value) is Cropped or isinstance(value, ForeignSequence):
        length, fetch = lane_of(length_of(trace, value), INT64), partial(read_item, trace, value)
        most = None if length.constant is None else int(length.constant)
        return Turns(lambda number: (number < length, lambda: fetch(number_of(number, int))), lambda: most)
    if type(value) in (list, deque):
        turns = _over_items(trace, partial(trace.read, value), value)
        return turns if type(value) is list else _of_fixed_size(trace, value, turns)
    if type(value) is np.ndarray:
        return _counted(attempt(trace, len, value), partial(read_part, trace, value))
    if type(value) is range:
        return _counted(len(value), partial(_item_of_range, value))
    items = _in_sets_order(trace, value) if type(value) in SETS else held_items(trace, value)
    turns = _over_items(trace, lambda: items)
    return _of_fixed_size(trace, value, turns) if type(value) in SETS + MAPPINGS else turns


def _item_of_range(numbers: range, place: Any) -> Any:
    return numbers[place] if type(place) is int else number_of(place.lane * numbers.step + numbers.start, int)


def _of_chosen_sequence(trace: Trace, choice: Choice) -> Turns:
    """The lists are merged again only when the loop has changed one."""
    lists = [option for option in choice.options if type(option) is list]
    held, items = list(map(trace.read, lists)), held_items(trace, choice)

    def now() -> Items | Columns:
        is_unchanged = all(map(operator.is_, map(trace.read, lists), held, strict=True))
        return items if is_unchanged else held_items(trace, choice)

    return _over_items(trace, now)


def _of_fixed_size(trace: Trace, container: Any, turns: Turns) -> Turns:
    """Python raises an error if a loop changes the size of the deque, set or dict that it runs over."""
    held, size = trace.read(container), lane_of(length_of(trace, container), INT64)

    def checked(number: Lane) -> Turn:
        if trace.read(container) is not held:
            same = lane_of(length_of(trace, container), INT64) == size
            trace.require(same, f"a loop changed the size of its {type(container).__name__}")
        return turns.at(number)

    return Turns(checked, turns.most)


def _in_sets_order(trace: Trace, members: set[Any]) -> Items:
    try:
        return Items(values := tuple(plain(trace, members)), len(values))
    except NotPlain:
        raise Untraceable("it loops over a set that changes during an episode. Loop over `sorted(...)` of it") from None


def as_list(trace: Trace, value: Any) -> list[Any]:
    """Do what `list(value)` does."""
    if type(value) in (list, deque):
        return new_list(trace, trace.read(value))
    turns, values, length = turns_of(trace, value), [], lane(0, INT64)
    if turns.most() is None:
        return trace.call(library.listed, turns)
    for number in count():
        exists, fetch = turns.at(lane(number, INT64))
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
    # Ends that lie a constant apart give a known number of turns.
    (base, shift), (other_base, other_shift) = split_constant(first.node), split_constant(last.node)
    if base is other_base:
        length = len(attempt(trace, range, shift, other_shift, step))
        return _counted(length, lambda number: number_of(first + lane_of(number) * int(step), int))

    def at(number: Lane) -> Turn:
        item = first + number * int(step)
        return item < last if step > 0 else item > last, lambda: number_of(item, int)

    return Turns(at, lambda: None)


def zipped(trace: Trace, *sequences: Any, strict: bool = False) -> Turns:
    parts = [turns_of(trace, sequence) for sequence in sequences]

    def at(number: Lane) -> Turn:
        turns, exists = [part.at(number) for part in parts], lane(bool(parts), BOOL)
        for own, _ in turns:
            exists &= own
            trace.require(own == turns[0][0] if strict else True, "zip's sequences had different lengths")
        return exists, lambda: tuple(fetch() for _, fetch in turns)

    return Turns(at, lambda: min((x for part in parts if (x := part.most()) is not None), default=None if parts else 0))


def enumerated(trace: Trace, sequence: Any, start: Any = 0) -> Turns:
    turns, first = turns_of(trace, sequence), whole_lane(trace, start)

    def at(number: Lane) -> Turn:
        exists, fetch = turns.at(number)
        return exists, lambda: (number_of(first + number, int), fetch())

    return Turns(at, turns.most)


def backwards(trace: Trace, sequence: Any) -> Turns:
    """Do what `reversed` does."""
    sequence = trace.one(sequence)
    turns, length = turns_of(trace, sequence), lane_of(trace.read(as_list(trace, sequence)).length, INT64)
    most = turns.most()

    def at(number: Lane) -> Turn:
        # Python stops at a place that the list has shrunk past.
        exists, fetch = turns.at(maximum(length - 1 - number, 0))
        return exists & (number < length) & (most is None or number < most), fetch

    return Turns(at, lambda: most)


def dict_view(trace: Trace, mapping: Any, name: str) -> Turns:
    """Return a dict's `keys`, `values` or `items`."""
    keys = contents(trace, mapping).values

    def fetch(number: Any) -> Any:
        key = pick(keys, lane_of(number))
        if name == "keys":
            return key
        value = trace.deciding(lambda: read_item(trace, mapping, key))
        return value if name == "values" else (key, value)

    view = _of_fixed_size(trace, mapping, _counted(len(keys), fetch))
    trace.iterators.add(id(trace.new(view)))
    return view

"""Lists, deques and sets in the interpreter. Their lengths may depend on the state."""

from collections import deque
from collections.abc import Iterable
from enum import EnumType
from itertools import pairwise
from typing import Any

from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.scalars import position
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, Heap
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import ABSENT, Choice, Items, Symbol, is_tuple, lane_of, number_of, type_name

LIST_LENGTH = "a list's length", None
"""The one limit that all growing lists share."""
_MOST_ITEMS = 100_000


def new_list(heap: Heap, values: Iterable[Any] | Items) -> list[Any]:
    return heap.new([], values) if type(values) is Items else heap.new(list(values))


def contents(trace: Trace, value: Any) -> Items:
    """Return the items that iterating over a sequence, or over a dict's keys, gives."""
    if type(value) is Choice and all(is_tuple(x) or type(x) in (list, deque) for x in value.options):
        return pick([contents(trace, option) for option in value.options], value.index)
    value = trace.one(value)
    if type(value) in SEQUENCES:
        return trace.read(value)
    if type(value) in MAPPINGS:
        if not trace.read(value).in_order:
            raise Untraceable("it loops over a dict whose keys come in an order that varies")
        values = tuple(key for key, item in trace.read(value).items() if not trace.settle(is_absent(item), 2))
    elif is_tuple(value) or isinstance(value, range | str | bytes | EnumType):
        if len(value) > _MOST_ITEMS:
            raise Untraceable(f"it loops over {len(value):,} items")
        values = tuple(value)
    else:
        if value is None or type(value) is Symbol:
            trace.fail(f"it looped over {type_name(value)}")
        raise Untraceable(f"it loops over {type_name(value)}")
    return Items(values, len(values))


def check_room(trace: Trace, items: Items) -> None:
    """A list that only its length is read from may be longer than the values that are kept of it."""
    if type(items.length) is Symbol:
        trace.report(trace.limit(*LIST_LENGTH)[1], items.length.lane > len(items.values))


def fixed_values(trace: Trace, value: Any) -> tuple[Any, ...]:
    """Return a sequence's values, for one length at a time."""
    items = contents(trace, value)
    if type(items.length) is not Symbol:
        return items.values[: items.length]
    if items.length.lane.node not in trace.facts:
        check_room(trace, items)
    return items.values[: trace.settle(items.length.lane, len(items.values) + 1)]


def item_at(trace: Trace, items: Items, index: Any) -> Any:
    place = position(trace, index, items.length)
    return pick(items.values or [ABSENT], place)


def _resized(items: Items, change: int) -> Any:
    return number_of(lane_of(items.length, INT64) + change, int)


def replace_item(trace: Trace, target: Any, index: Any, value: Any) -> None:
    items = trace.read(target)
    place = position(trace, index, items.length)
    trace.budget.spend(len(items.values) // (1 if place.constant is None else 16))
    values = tuple(pick([old, value], place == i) for i, old in enumerate(items.values))
    trace.write(target, CONTENTS, Items(values, items.length))


def insert_item(trace: Trace, target: Any, place: Lane | None, value: Any) -> None:
    """Insert before `place`, which is at most the length, or else at the end."""
    items = trace.read(target)
    values = items.values if type(items.length) is Symbol else items.values[: items.length]
    if place is None and type(items.length) is int:
        values = (*values, value)
    elif place is None:
        values = (*(pick([old, value], items.length.lane == i) for i, old in enumerate(values)), value)
    else:
        if (most := getattr(target, "maxlen", None)) is not None:
            trace.require(lane_of(items.length, INT64) < most, "it inserted into a full deque")
        shifted = enumerate(zip((*values, value), (value, *values), strict=True))
        values = tuple(pick([pick([same, before], place < i), value], place == i) for i, (same, before) in shifted)
    values = values[: getattr(target, "maxlen", None)]
    trace.budget.spend(len(values) // (16 if type(items.length) is int else 1))
    trace.write(target, CONTENTS, Items(values, _resized(items, 1)))


def remove_item(trace: Trace, target: Any, index: Any = -1) -> Any:
    items = trace.read(target)
    place = position(trace, index, items.length)
    values = items.values if type(items.length) is Symbol else items.values[: items.length]
    if not values:
        trace.fail("it took an item from an empty list")
    if type(index) is int and index == -1:
        kept = values[:-1]
    else:
        kept = tuple(pick([same, after], place <= i) for i, (same, after) in enumerate(pairwise(values)))
    trace.write(target, CONTENTS, Items(kept, _resized(items, -1)))
    return pick(values, place)

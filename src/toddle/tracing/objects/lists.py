"""Lists, deques and sets in the interpreter. Their lengths may depend on the state.

A short list has a value for each item. One that is long, or may grow long, moves to memory as `Columns`.
"""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import EnumType
from itertools import pairwise
from typing import Any

from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects.records import outlasts, row_width
from toddle.tracing.objects.scalars import position
from toddle.tracing.paths.cells import FEW, is_compact
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.templates import Columns, objects_in
from toddle.tracing.paths.trace import LIST_LENGTH, LONG_LIST_LENGTH, Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    Choice,
    Items,
    Symbol,
    is_tuple,
    lane_of,
    number_of,
    type_name,
)

_MOST_ITEMS = 100_000


def new_list(trace: Trace, values: Iterable[Any] | Items | Columns) -> list[Any]:
    if isinstance(values, Columns):
        # A deque has room only for its `maxlen`, which a list of its items may outgrow.
        values = values.laid_out(values.template, max(values.room, trace.rooms.in_memory))
    return trace.new([], values) if isinstance(values, Items | Columns) else trace.new(list(values))


def held_items(trace: Trace, value: Any) -> Items | Columns:
    """Return the items that iterating over a sequence, or over a dict's keys, gives."""
    if type(value) is Choice and all(is_tuple(x) or type(x) in (list, deque) for x in value.options):
        return pick([held_items(trace, option) for option in value.options], value.index)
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


def contents(trace: Trace, value: Any) -> Items:
    """Do what `held_items` does, with a value for each item. Of a list in memory, that may give only the first few."""
    if isinstance(items := held_items(trace, value), Items):
        return items
    check_room(trace, items)
    if type(items.length) is int and items.length > items.room:
        raise Untraceable(f"a long list has more than {items.room:,} items")
    count = items.length if type(items.length) is int else trace.rooms.unrolled * (items.template is not ABSENT)
    return Items(tuple(map(items.item, range(min(count, items.room)))), items.length)


def check_room(trace: Trace, items: Items | Columns, place: Lane | None = None) -> None:
    """Report a use of the items, or of the one at `place`, that are past those which are kept.

    A list that only its length is read from may be longer than that.
    """
    last = lane_of(items.length, INT64) - 1 if place is None else place
    if isinstance(items, Columns):
        trace.report(LONG_LIST_LENGTH, last >= items.room)
    elif type(items.length) is Symbol:
        trace.report(LIST_LENGTH, last >= len(items.values))


def fixed_values(trace: Trace, value: Any) -> tuple[Any, ...]:
    """Return a sequence's values, for one length at a time."""
    items = contents(trace, value)
    if type(items.length) is not Symbol:
        return items.values[: items.length]
    if items.length.lane.node not in trace.facts:
        check_room(trace, items)
    return items.values[: trace.settle(items.length.lane, len(items.values) + 1)]


def indexed(trace: Trace, target: Any, index: Any, writing: bool = False) -> Items | Columns:
    """Return what a list holds, after moving it to memory if that suits a read or a write at this index."""
    items = held_items(trace, target)
    if isinstance(items, Items) and type(index) is Symbol and type(target) in (list, deque) and len(items.values) > FEW:
        # Constants are read from a table.
        parts = (part for part in objects_in(items) if not is_tuple(part) and type(part) is not Items)
        if (
            is_compact.get()
            and not trace.is_recorded(target)
            and (writing or any(not outlasts(trace, part) for part in parts))
        ):
            return trace.in_memory(target)
    return items


def item_of(trace: Trace, sequence: Any, index: Any) -> Any:
    if row := trace.row_of(sequence):
        return trace.item_of_row(row, position(trace, index, row_width(row.form)))
    return item_at(trace, indexed(trace, sequence, index), index)


def item_at(trace: Trace, items: Items | Columns, index: Any) -> Any:
    return item_in_range(trace, items, position(trace, index, items.length))


def item_in_range(trace: Trace, items: Items | Columns, place: Lane) -> Any:
    if isinstance(items, Items):
        return pick(items.values or [ABSENT], place)
    if items.template is ABSENT:
        trace.fail("it took an item from an empty list")
    if type(items.length) is Symbol or items.length > items.room:
        check_room(trace, items, place)
    return items.item(place)


def part_of(trace: Trace, items: Columns, count: Lane, place: Callable[[Lane], Lane]) -> Columns:
    """Return `count` of the items, from the places that their new ones give."""
    check_room(trace, items)
    empty = Columns(items.room, number_of(count, int))
    return empty.with_items(count, lambda i: [(i, items.item(place(i)))], trace.guard)


def _resized(items: Items | Columns, change: int) -> Any:
    return number_of(lane_of(items.length, INT64) + change, int)


def replace_item(trace: Trace, target: Any, index: Any, value: Any) -> None:
    if row := trace.row_of(target):
        trace.replace_in_row(row, position(trace, index, row_width(row.form)), value)
        return
    items = indexed(trace, target, index, writing=True)
    place = position(trace, index, items.length)
    if isinstance(items, Columns):
        trace.write(target, CONTENTS, items.with_item(place, trace.as_item(value), trace.guard))
        return
    trace.budget.spend(len(items.values) // (1 if place.constant is None else 16))
    values = tuple(pick([old, value], place == i) for i, old in enumerate(items.values))
    trace.write(target, CONTENTS, Items(values, items.length))


def _before_resizing(trace: Trace, target: Any, is_shifting: bool) -> Items | Columns:
    """Return what a list holds, after moving it to memory if its length or its items' places will vary widely."""
    items, most = trace.read(target), getattr(target, "maxlen", None)
    if (
        isinstance(items, Items)
        and is_compact.get()
        and not (most is not None and most <= FEW)
        and not trace.is_recorded(target)
    ):
        is_open = type(items.length) is Symbol or is_shifting
        if trace.is_older_than_the_turn(target) or (is_open and len(items.values) > FEW):
            return trace.in_memory(target)
    return items


def insert_item(trace: Trace, target: Any, place: Lane | None, value: Any) -> None:
    """Insert before `place`, which is at most the length, or else at the end."""
    items, most = (
        _before_resizing(trace, target, place is not None and place.constant is None),
        getattr(target, "maxlen", None),
    )
    if place is not None and most is not None:
        trace.require(lane_of(items.length, INT64) < most, "it inserted into a full deque")
    if isinstance(items, Columns):
        trace.write(target, CONTENTS, _with_new_item(trace, items, place, trace.as_item(value)))
        return
    values = items.values if type(items.length) is Symbol else items.values[: items.length]
    if place is None and type(items.length) is int:
        values = (*values, value)
    elif place is None:
        values = (*(pick([old, value], items.length.lane == i) for i, old in enumerate(values)), value)
    else:
        shifted = enumerate(zip((*values, value), (value, *values), strict=True))
        values = tuple(pick([pick([same, before], place < i), value], place == i) for i, (same, before) in shifted)
    values = values[:most]
    trace.budget.spend(len(values) // (16 if type(items.length) is int else 1))
    trace.write(target, CONTENTS, Items(values, _resized(items, 1)))


def extend(trace: Trace, target: Any, source: Any) -> None:
    """Do `target.extend(source)`, in one plain loop if both are lists and the source is in memory."""
    source = trace.one(source)
    if not (
        type(target) is type(source) is list and isinstance(new := trace.read(source), Columns)
    ) or trace.is_recorded(target):
        trace.call(library.Sequences.extend, target, source)
        return
    check_room(trace, new)
    if new.template is ABSENT:
        return
    items = trace.in_memory(target)
    first, count = lane_of(items.length, INT64), lane_of(new.length, INT64)
    if type(items.length) is int:
        needed = items.length + new.length if type(new.length) is int else new.room
        items = items.laid_out(items.template, max(items.room, needed))
    items = items.with_items(count, lambda i: [(first + i, new.item(i))], trace.guard, new.room)
    trace.write(target, CONTENTS, replace(items, length=number_of(first + count, int)))


def _with_new_item(trace: Trace, items: Columns, place: Lane | None, item: Any) -> Columns:
    if type(items.length) is int and items.length == items.room:
        items = items.laid_out(items.template, 2 * items.room)
    if place is not None:
        items = items.widened(item).shifted(place, True, trace.guard)
    place = lane_of(items.length, INT64) if place is None else place
    return replace(items.with_item(place, item, trace.guard), length=_resized(items, 1))


def remove_item(trace: Trace, target: Any, index: Any = -1) -> Any:
    items, is_last = _before_resizing(trace, target, type(index) is Symbol), type(index) is int and index == -1
    place = position(trace, index, items.length)
    if isinstance(items, Columns):
        item = item_in_range(trace, items, place)
        if not is_last:
            check_room(trace, items)
            items = items.shifted(place, False, trace.guard)
        trace.write(target, CONTENTS, replace(items, length=_resized(items, -1)))
        return item
    values = items.values if type(items.length) is Symbol else items.values[: items.length]
    if not values:
        trace.fail("it took an item from an empty list")
    if is_last:
        kept = values[:-1]
    else:
        kept = tuple(pick([same, after], place <= i) for i, (same, after) in enumerate(pairwise(values)))
    trace.write(target, CONTENTS, Items(kept, _resized(items, -1)))
    return pick(values, place)

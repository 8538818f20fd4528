"""Choosing among values of any structure, by a lane value."""

from collections.abc import Hashable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from toddle.lanes.memory import read_table
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import Cells, is_too_long
from toddle.tracing.paths.values import (
    ABSENT,
    WIDE_TYPES,
    Choice,
    Copy,
    Entries,
    Items,
    LongItems,
    Record,
    Symbol,
    dtype_of,
    is_number,
    is_tuple,
    kinds_of,
    number_of,
    same_tuple,
)

_MOST_COMPARED = 6
"""Among more constants than this, reading a table is quicker than comparing the index with each."""
kinds_apart = ContextVar("kinds_apart", default=False)
"""Whether numbers of different types stay the options of a `Choice`. Merged, they are quicker but lose their types."""


def structure(value: Any) -> Hashable:
    """Values of one structure merge into one. Others stay apart, as the options of a `Choice`."""
    kind: Any = type(value)
    if is_number(value):
        dtype = value.lane.type if kind is Symbol else dtype_of(kinds_of(value))
        return "number" if dtype in WIDE_TYPES else dtype
    if kind is Entries:
        return kind
    if kind is Items or isinstance(value, LongItems):
        return Items
    if kind is Cells:
        return kind, value.size
    if kind in (Copy, Record):
        return kind, value.form
    if is_tuple(value):
        return kind, len(value)
    return (kind, value) if kind in (str, bytes, np.str_, np.bytes_, range) else id(value)


def has_either_precision(value: Any) -> bool:
    """A float32 times a number that may be Python's or NumPy's is float32 or float64. It is computed in float64."""
    return type(value) is Symbol and np.float32 in value.kinds and value.lane.type == FLOAT64


def pick(options: Sequence[Any], index: Lane) -> Any:
    """Return `options[index]`. The index is in range wherever it matters. With two options it may be a truth."""
    charge(len(options) / 16)
    if index.constant is not None:
        return options[min(max(int(index.constant), 0), len(options) - 1)]
    if all(option is options[0] for option in options):
        return options[0]
    charge(len(options) / 4)
    if any(type(option) is Choice for option in options):
        return _pick_among_choices(options, index)
    groups: dict[Hashable, list[int]] = {}
    apart = kinds_apart.get()
    for place, option in enumerate(options):
        groups.setdefault(kinds_of(option) if apart and is_number(option) else structure(option), []).append(place)
    if FLOAT32 in groups and any(map(has_either_precision, options)):
        groups["number"] += groups.pop(FLOAT32)
    if len(groups) == 1:
        return _merge(options, index)
    merged, group_of = [], [0] * len(options)
    for number, places in enumerate(groups.values()):
        merged.append(_merge_some(options, places, index))
        for place in places:
            group_of[place] = number
    return Choice(merged, lane(index, INT32) if len(groups) == len(options) else choose(group_of, index, INT32))


def merged_numbers(value: Any) -> Any:
    """Merge a choice of wide numbers into one, for a use in which their types do not matter. That spares branches."""
    is_wide = type(value) is Choice and all(structure(option) == "number" for option in value.options)
    return _merge(value.options, value.index) if is_wide else value


def _pick_among_choices(options: Sequence[Any], index: Lane) -> Any:
    flat: list[Any] = []
    places = []
    for option in options:
        nested = type(option) is Choice
        places.append(option.index + len(flat) if nested else len(flat))
        flat += option.options if nested else [option]
    return pick(flat, choose(places, index, INT32))


def _merge_some(options: Sequence[Any], places: list[int], index: Lane) -> Any:
    first = options[places[0]]
    if all(options[place] is first for place in places):
        return first
    members = set(places)
    return _merge([option if place in members else first for place, option in enumerate(options)], index)


def _merge(alike: Sequence[Any], index: Lane) -> Any:
    first = alike[0]
    if is_number(first):
        kinds = frozenset().union(*map(kinds_of, alike))
        numbers = [value.lane if type(value) is Symbol else value for value in alike]
        return number_of(choose(numbers, index, dtype_of(kinds)), *kinds)
    if structure(first) is Items:
        if long := next((items for items in alike if type(items) is not Items), None):
            return long.merged(alike, index)
        longest = max((items.values for items in alike), key=len)
        padded = (items.values + longest[len(items.values) :] for items in alike)
        values = tuple(pick(column, index) for column in zip(*padded, strict=True))
        return Items(values, pick([items.length for items in alike], index))
    if type(first) is Entries:
        keys = dict.fromkeys(key for entries in alike for key in entries)
        in_order = all(own.in_order and list(own) == [key for key in keys if key in own] for own in alike)
        return Entries({key: pick([own.get(key, ABSENT) for own in alike], index) for key in keys}, in_order)
    if type(first) is Cells:
        return _merge_cells(alike, index)
    if type(first) is Record:
        return Record(first.form, choose([record.index for record in alike], index, INT32))
    if type(first) is Copy:
        return Copy(first.form, pick([copy.contents for copy in alike], index))
    if is_tuple(first):
        return same_tuple(first, (pick(column, index) for column in zip(*alike, strict=True)))
    return first


def _merge_cells(alike: Sequence[Cells], index: Lane) -> Cells:
    first, *others = (cells.numbers() for cells in alike)
    if first is not None and all(other is not None and other.tobytes() == first.tobytes() for other in others):
        return alike[0]
    if is_too_long(alike[0].size) or any(cells.wants_memory for cells in alike):
        return Cells(choose([cells.memory() for cells in alike], index, alike[0].memory().type))
    columns = zip(*(cells.lanes() for cells in alike), strict=True)
    return Cells(np.fromiter((choose(column, index, column[0].type) for column in columns), object))


def choose(numbers: Sequence[Any], index: Lane, dtype: np.dtype) -> Lane:
    """Return `numbers[index]`, where the numbers are plain ones or lane values."""
    if len(numbers) > _MOST_COMPARED:
        known = [number.constant if isinstance(number, Lane) else number for number in numbers]
        if all(number is not None for number in known):
            return read_table(np.array(known, dtype), index)
    charge(len(numbers) / 4)
    *others, last = [lane(number, dtype) for number in numbers]
    if index.type == BOOL:
        return select(index, last, others[0])
    chosen = last
    for place, other in enumerate(others):
        if other.node is not last.node:
            chosen = select(index == place, other, chosen)
    return chosen

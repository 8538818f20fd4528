"""`container[key]`, to read, write and delete, and `len`."""

import math
import operator
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np

from toddle.lanes import clip, maximum
from toddle.lanes.memory import read_table
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.source import method_of
from toddle.tracing.objects.arrays import chosen_rows, memory_owner, merged_arrays
from toddle.tracing.objects.indexing import in_whole, read_part, window, write_part
from toddle.tracing.objects.lists import (
    contents,
    fixed_values,
    held_items,
    indexed,
    item_at,
    item_in_range,
    item_of,
    new_list,
    part_of,
    remove_item,
    replace_item,
)
from toddle.tracing.objects.plain import NotPlain, attempt, is_constant, is_pandas, is_plain, plain
from toddle.tracing.objects.scalars import position, whole_lane
from toddle.tracing.objects.tables import Row, Rows, read_rows
from toddle.tracing.paths.cells import FEW
from toddle.tracing.paths.heap import CONTENTS, MAPPINGS, SEQUENCES, SETS
from toddle.tracing.paths.merging import pick, structure
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.trace import Trace, is_absent
from toddle.tracing.paths.values import (
    ABSENT,
    Choice,
    Cropped,
    Entries,
    ForeignSequence,
    Items,
    Marker,
    Symbol,
    is_number,
    is_tuple,
    lane_of,
    may_be_absent,
    may_be_cropped,
    number_of,
    same_tuple,
    type_name,
)

_MOST_TABLE_PLACES = 1_000_000


def _all_of_kind(value: Any, kinds: tuple[type, ...]) -> bool:
    return type(value) is Choice and all(isinstance(option, kinds) for option in value.options)


def entries_of(trace: Trace, mapping: Any) -> Entries:
    if _all_of_kind(mapping, (dict,)):
        return pick([trace.read(option) for option in mapping.options], mapping.index)
    if type(mapping := trace.one(mapping)) not in MAPPINGS:
        raise Untraceable(f"it takes {type_name(mapping)} for a dict")
    return trace.read(mapping)


def place_among(trace: Trace, keys: Sequence[Any], key: Any) -> Lane:
    """Return the place of the constant key that equals one which depends on the state, or `len(keys)` if none does."""
    parts = [trace.one(part) for part in key] if is_tuple(key) else [key]
    rows = [known if is_tuple(key) else (known,) for known in keys]
    whole = all(
        is_tuple(row) and len(row) == len(parts) and all(isinstance(x, int | np.integer) for x in row) for row in rows
    )
    if whole and len(keys) > 4 and all(is_number(part) and np.can_cast(lane_of(part).type, INT64) for part in parts):
        table = np.array(rows, np.int64)
        lows, shape = table.min(axis=0), np.ptp(table, axis=0) + 1
        if math.prod(shape.tolist()) <= _MOST_TABLE_PLACES:
            return _place_by_table(
                table - lows, shape, [lane_of(part, INT64) - int(low) for part, low in zip(parts, lows, strict=True)]
            )
    place = lane(len(keys), INT32)
    for number, known in reversed(list(enumerate(keys))):
        place = select(lane_of(trace.call(bool, trace.call(operator.eq, key, known)), BOOL), number, place)
    return place


def _place_by_table(keys: np.ndarray, shape: np.ndarray, parts: list[Lane]) -> Lane:
    places = np.full(shape, len(keys), np.int32)
    places[tuple(keys[::-1].T)] = np.arange(len(keys))[::-1]
    code, inside = lane(0, INT64), lane(True, BOOL)
    for part, size in zip(parts, shape.tolist(), strict=True):
        code, inside = code * size + part, inside & (part >= 0) & (part < size)
    in_order = np.array_equal(places.ravel(), np.arange(len(keys)))
    return select(inside, code.astype(INT32) if in_order else read_table(places.ravel(), code), len(keys))


def as_hashed(trace: Trace, key: Any) -> Any:
    """Return the key as a dict or a set compares it. `np.float32(0.1)` equals 0.1, but has another hash."""
    if is_tuple(key := trace.one(key)):
        return tuple(as_hashed(trace, part) for part in key)
    return number_of(lane_of(key, FLOAT64)) if structure(key) == FLOAT32 else key


def _constant_key(trace: Trace, key: Any) -> Any:
    """Return the key as a real dict would hash it, or `ABSENT` if it depends on the state."""
    key = trace.one(key)
    if is_tuple(key):
        parts = [_constant_key(trace, part) for part in key]
        return ABSENT if any(part is ABSENT for part in parts) else same_tuple(key, parts)
    if type(key) is Symbol:
        return ABSENT
    if type(key) is Marker or type(key) in SETS:
        raise Untraceable(f"a dict's key is {type_name(key)}")
    if not is_constant(key) and (method_of(key, "__hash__") or method_of(key, "__eq__") or id(key) in trace.made):
        raise Untraceable(f"a dict's key is {type_name(key)}")
    attempt(trace, hash, key)
    return key


def entry(trace: Trace, mapping: Any, key: Any) -> Any:
    """Return a dict's value for the key, which may be `ABSENT`."""
    known, entries = _constant_key(trace, key), entries_of(trace, mapping)
    if known is not ABSENT:
        return entries.get(known, ABSENT)
    trace.budget.spend(len(entries) // 4)
    return pick([*entries.values(), ABSENT], place_among(trace, list(entries), as_hashed(trace, key)))


def _in_array(trace: Trace, container: Any, key: Any) -> tuple[np.ndarray, Any] | None:
    """Return a real array and a key that stand for these, where the state decides a shape or chooses a row."""
    if may_be_cropped(container) or may_be_cropped(key):
        if type(container := trace.one_or_cropped(container)) is Cropped:
            return in_whole(trace, container, key)
        return (container, key) if type(container) is np.ndarray else None
    if type(container) is Choice and is_number(key) and (rows := chosen_rows(container)) is not None:
        return rows, (number_of(container.index), key)
    return None


def read_item(trace: Trace, container: Any, key: Any) -> Any:
    if found := _in_array(trace, container, key):
        return read_part(trace, *found)
    if _all_of_kind(container, (dict,)) and not any(type(option) is defaultdict for option in container.options):
        return trace.present(entry(trace, container, key), "a key was missing")
    key = trace.one(key) if type(key) is not Choice or not isinstance(container, dict) else key
    if isinstance(key, Enum) and isinstance(key, int) and not isinstance(container, dict):
        key = int(key)
    if is_number(key) and (chosen := _item_of_chosen_row(trace, container, key)) is not ABSENT:
        return chosen
    container = trace.one(container)
    kind = type(container)
    if kind is np.ndarray:
        return read_part(trace, container, key)
    if kind in MAPPINGS:
        found = entry(trace, container, key)
        if kind is defaultdict and trace.settle(is_absent(found), 2):
            write_item(trace, container, key, found := trace.call(container.default_factory))
        return trace.present(found, "a key was missing")
    if kind in (Row, Rows) or is_pandas(container):
        return read_rows(trace, container, key)
    if isinstance(container, ForeignSequence):
        return container.item(key)
    if is_number(container) and key == ():
        return container
    if method := method_of(container, "__getitem__"):
        return trace.call(method, container, key)
    if is_constant(container) and is_plain(trace, key):
        return attempt(trace, operator.getitem, container, plain(trace, key))
    if is_number(container):
        trace.fail("it indexed a number")
    if not (kind in (list, deque) or is_tuple(container) or is_constant(container)):
        raise Untraceable(f"it takes an item of {type_name(container)}")
    if type(key) is slice:
        part = _sliced(trace, container, key)
        return tuple(fixed_values(trace, new_list(trace, part))) if is_tuple(container) else new_list(trace, part)
    if not is_number(key):
        trace.fail(f"an index was {type_name(key)}")
    return item_of(trace, container, key)


def _item_of_chosen_row(trace: Trace, rows: Any, key: Any) -> Any:
    """Return `rows[key]` for a choice of rows without a branch for each, or `ABSENT` where that cannot be done."""
    if _all_of_kind(rows, (list, tuple, deque)):
        each = [items for row in rows.options if isinstance(items := held_items(trace, row), Items)]
        if len(each) < len(rows.options):
            return ABSENT
        trace.budget.spend(sum(len(items.values) for items in each) // 4)
        if type(key) is Symbol and all(type(x.length) is int and x.length == each[0].length for x in each):
            flat = [value for items in each for value in items.values[: items.length]]
            return pick(flat, rows.index.astype(INT64) * each[0].length + position(trace, key, each[0].length))
        return item_at(trace, pick(each, rows.index), key)
    if _all_of_kind(rows, (np.ndarray,)) and all(row.ndim == 1 for row in rows.options):
        constant = all(trace.is_untouched(memory_owner(row)) for row in rows.options)
        if constant and len({(row.shape, row.dtype) for row in rows.options}) == 1:
            return read_part(trace, trace.new(np.stack(rows.options)), (number_of(rows.index), key))
        return read_part(trace, trace.one(merged_arrays(trace, rows)), key)
    return ABSENT


def _sliced(trace: Trace, sequence: Any, part: slice) -> Items | Columns:
    varying = next((end for end in (part.start, part.stop) if type(end) is Symbol), None)
    if isinstance(long := indexed(trace, sequence, varying), Columns) and is_plain(trace, part.step):
        start, step, count = _steps_of(trace, part, lane_of(long.length, INT64))
        if count.constant is None or count.constant > FEW:
            return part_of(trace, long, count, lambda i: start + i * step)
        return Items(
            values := tuple(item_in_range(trace, long, start + i * step) for i in range(count.constant)), len(values)
        )
    items = contents(trace, sequence)
    if type(items.length) is int and is_plain(trace, part):
        values = attempt(trace, operator.getitem, items.values[: items.length], plain(trace, part))
    elif part.step is not None and is_plain(trace, part):
        values = fixed_values(trace, sequence)[plain(trace, part)]
    else:
        start, length = window(trace, part, items.length)
        values = tuple(pick(items.values or [None], start + offset) for offset in range(length))
    return Items(values, len(values))


def _steps_of(trace: Trace, part: slice, size: Lane) -> tuple[Lane, int, Lane]:
    """Return a slice's first place, its step, which is a constant, and its length."""
    step = attempt(trace, slice(None, None, part.step).indices, 0)[2]
    first, last = (lane(0, INT64), size) if step > 0 else (lane(-1, INT64), size - 1)

    def place(end: Any, default: Lane) -> Lane:
        if (end := trace.one(end)) is None:
            return default
        return clip(select(trace.known((own := whole_lane(trace, end)) < 0), own + size, own), first, last)

    start, stop = place(part.start, first if step > 0 else last), place(part.stop, last if step > 0 else first)
    return start, step, maximum((stop - start) * (1 if step > 0 else -1) + (abs(step) - 1), 0) // abs(step)


def write_item(trace: Trace, container: Any, key: Any, value: Any) -> None:
    """A value that is `ABSENT` deletes the item."""
    if value is not ABSENT and (found := _in_array(trace, container, key)):
        write_part(trace, *found, value)
        return
    container, key = trace.one(container), trace.one(key)
    kind = type(container)
    if kind is np.ndarray and value is not ABSENT:
        write_part(trace, container, key, value)
    elif kind in MAPPINGS:
        _write_entry(trace, container, key, value)
    elif kind is list and type(key) is slice:
        _write_slice(trace, container, key, value)
    elif kind in (list, deque) and (is_number(key) or isinstance(key, int)):
        key = key if is_number(key) else operator.index(key)
        remove_item(trace, container, key) if value is ABSENT else replace_item(trace, container, key, value)
    elif value is not ABSENT and (method := method_of(container, "__setitem__")):
        trace.call(method, container, key, value)
    elif container is None or is_number(container) or is_tuple(container):
        trace.fail(f"it assigned to an item of {type_name(container)}")
    else:
        raise Untraceable(f"it changes {type_name(container)}")


def _write_entry(trace: Trace, mapping: dict[Any, Any], key: Any, value: Any) -> None:
    known, entries = _constant_key(trace, key), trace.read(mapping)
    if value is ABSENT:
        trace.present(entry(trace, mapping, key), "a key was missing")
    if known is ABSENT:
        if trace.turns:
            raise Untraceable("a loop may give a dict new keys")
        place = place_among(trace, list(entries), as_hashed(trace, key))
        trace.require(place < len(entries), "it gave a dict a new key that is computed during the episode")
        trace.budget.spend(len(entries))
        changed = {own: pick([old, value], place == number) for number, (own, old) in enumerate(entries.items())}
    else:
        changed = {known: value}
    trace.budget.spend(len(entries) // 16)
    in_order = entries.in_order and (value is ABSENT or _stay_in_place(entries, changed))
    kept = {own: item for own, item in (entries | changed).items() if item is not ABSENT}
    trace.write(mapping, CONTENTS, Entries(kept, in_order))


def _stay_in_place(entries: Entries, keys: Iterable[Any]) -> bool:
    """A key that is absent comes last when it is set."""
    return not any(key in entries and may_be_absent(entries[key]) and key != next(reversed(entries)) for key in keys)


def updated(old: Entries, new: Entries) -> Entries:
    """Return `old | new`."""
    changed = {key: or_default(value, old.get(key, ABSENT)) for key, value in new.items()}
    return Entries(old | changed, old.in_order and new.in_order and _stay_in_place(old, new))


def or_default(value: Any, default: Any) -> Any:
    """Return the value, with the default where it is `ABSENT`."""
    if type(value) is not Choice:
        return default if value is ABSENT else value
    return pick([default if option is ABSENT else option for option in value.options], value.index)


def _write_slice(trace: Trace, target: list[Any], part: slice, values: Any) -> None:
    if part.start is part.stop is part.step is None and values is not ABSENT:
        trace.write(target, CONTENTS, held_items(trace, trace.call(list, values)))
        return
    try:
        part, kept = plain(trace, part), list(fixed_values(trace, target))
    except NotPlain:
        raise Untraceable("it assigns to a list's slice whose ends depend on the state") from None
    if values is ABSENT:
        del kept[part]
    else:
        attempt(trace, operator.setitem, kept, part, fixed_values(trace, trace.call(list, values)))
    trace.write(target, CONTENTS, Items(tuple(kept), len(kept)))


def length_of(trace: Trace, value: Any) -> Any:
    if _all_of_kind(value, (list, tuple, deque)):
        return pick([length_of(trace, option) for option in value.options], value.index)
    if type(value := trace.one_or_cropped(merged_arrays(trace, value))) is Cropped:
        return number_of(value.lengths[0], int)
    if type(value) in SEQUENCES:
        return trace.read(value).length
    if type(value) in MAPPINGS:
        return number_of(
            sum((lane(~is_absent(item), INT64) for item in trace.read(value).values()), lane(0, INT64)), int
        )
    if isinstance(value, ForeignSequence):
        return number_of(value.length(), int)
    if type(value) is Rows:
        return length_of(trace, value.as_array(trace))
    if method := method_of(value, "__len__"):
        return number_of(whole_lane(trace, trace.call(method, value)), int)
    if type(value) in (np.ndarray, Symbol) or is_tuple(value) or is_constant(value) or is_pandas(value):
        return attempt(trace, len, value)
    raise Untraceable(f"it takes the length of {type_name(value)}")

"""Reading and writing parts of arrays, at places that may depend on the state."""

import operator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import clip, maximum
from toddle.lanes.arrays import objects
from toddle.lanes.graph import Node
from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects.arrays import array_or_number, as_lanes, elements, memory_owner, plain_array, set_elements
from toddle.tracing.objects.plain import NotPlain, attempt, is_plain, plain, run
from toddle.tracing.objects.scalars import position, whole_lane
from toddle.tracing.paths.merging import pick, read_table
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import NUMBER_KINDS, TRUTH_KINDS, Symbol, is_tuple

_MOST_CHOSEN_ROWS = 64
"""Up to this many, a row that the state chooses is still a view, which can be written to."""


class _Selection(NamedTuple):
    """Flat places in an array: `places + offset`, where the offset is one of `offsets`."""

    places: np.ndarray
    offset: Lane
    offsets: list[range]
    """What each index that depends on the state may add."""

    def each_offset(self) -> list[int]:
        return sorted({sum(parts) for parts in product(*self.offsets)})


def window(trace: Trace, part: slice, size: Any) -> tuple[Lane, int]:
    """Return the start and the length of a slice whose ends depend on the state."""
    if part.step is not None:
        raise Untraceable("it takes a slice with a step, whose ends depend on the state")
    size = lane(size.lane if type(size) is Symbol else size, INT64)
    first, last = (
        default if end is None else whole_lane(trace, end)
        for end, default in ((trace.one(part.start), lane(0, INT64)), (trace.one(part.stop), size))
    )
    start, stop = (clip(select(end < 0, end + size, end), 0, size) for end in (first, last))
    length, (most, event) = maximum(stop - start, 0), trace.limit("a slice's length", trace.place)
    (base, shift), (other_base, other_shift) = _shifted(first.node), _shifted(last.node)
    if base is other_base and other_shift >= shift:
        # Such a window is usually whole. Shorter ones are compiled only once an episode has met one.
        if most == FIRST_LIMIT:
            trace.report(event, length != other_shift - shift)
            return start, other_shift - shift
        most = other_shift - shift
    elif size.constant is not None and size.constant <= _MOST_CHOSEN_ROWS:
        most = int(size.constant)
    if length.node not in trace.facts:
        trace.report(event, length > most)
    return start, trace.settle(length, most + 1)


def _shifted(node: Node) -> tuple[Node | None, int]:
    """Split the node into another node plus a constant."""
    if node.constant is not None:
        return None, int(node.constant)
    if node.operation in ("add", "subtract"):
        (a, a_shift), (b, b_shift) = map(_shifted, node.operands)
        if b is None:
            return a, a_shift + (b_shift if node.operation == "add" else -b_shift)
        if a is None and node.operation == "add":
            return b, a_shift + b_shift
    return node, 0


def _parts(trace: Trace, key: Any) -> list[Any]:
    key = trace.one(key)
    return [trace.one(part) for part in key] if is_tuple(key) else [key]


def _select(trace: Trace, array: np.ndarray, parts: list[Any]) -> _Selection:
    strides = np.empty(array.shape, np.int8).strides
    key, offset, offsets, axis = [], lane(0, INT64), [], 0
    for number, part in enumerate(parts):
        if part is Ellipsis:
            axis = array.ndim - sum(later is not None for later in parts[number + 1 :]) - 1
        if part is not None and axis >= array.ndim:
            trace.fail("an array had too few dimensions")
        if type(part) is Symbol:
            if part.kinds & TRUTH_KINDS:
                raise Untraceable("it uses a truth as an array's index. Write `int(...)` around it")
            first, length, part = position(trace, part, array.shape[axis]), 1, 0
        elif type(part) is slice and not is_plain(trace, part):
            first, length = window(trace, part, array.shape[axis])
            part = slice(0, length)
        else:
            first, length = None, 0
            try:
                part = plain(trace, part)
            except NotPlain:
                raise Untraceable("it indexes several dimensions with arrays that depend on the state") from None
        if first is not None:
            offset += first * strides[axis]
            offsets.append(range(0, (array.shape[axis] - max(length, 1) + 1) * strides[axis], strides[axis] or 1))
        key.append(part)
        axis += np.ndim(part) if type(part) is np.ndarray and part.dtype == bool else part is not None
    trace.budget.spend(array.size // 5000)
    places = attempt(trace, operator.getitem, np.arange(array.size).reshape(array.shape), tuple(key))
    return _Selection(np.asarray(places), offset, offsets)


def _is_fancy(trace: Trace, parts: list[Any]) -> bool:
    return len(parts) == 1 and type(parts[0]) in (np.ndarray, list) and not is_plain(trace, parts[0])


def _is_whole_symbol(value: Any) -> bool:
    return type(value) is Symbol and not value.kinds & TRUTH_KINDS


def read_part(trace: Trace, array: np.ndarray, key: Any) -> Any:
    parts = _parts(trace, key)
    if _is_fancy(trace, parts):
        return trace.call(library.take, array, parts[0])
    if is_plain(trace, tuple(parts)):
        if trace.is_untouched(memory_owner(array)) and array.dtype != object:
            return run(trace, operator.getitem, array, tuple(parts))
        view = attempt(trace, operator.getitem, array, plain(trace, tuple(parts)))
        if array.dtype == object or (type(view) is np.ndarray and memory_owner(view) is memory_owner(array)):
            return view
    elif len(parts) == 1 and _is_whole_symbol(parts[0]) and array.ndim > 1 and len(array) <= _MOST_CHOSEN_ROWS:
        return pick(list(array), position(trace, parts[0], len(array)))
    selection = _select(trace, array, parts)
    if array.dtype.type not in NUMBER_KINDS:
        if selection.places.ndim:
            raise Untraceable(f"the state chooses a part of an array of type {array.dtype}")
        return pick(list(array.flat), selection.offset + int(selection.places))
    result = array_or_number(trace, _gather(trace, array, selection), array.dtype)
    if type(result) is np.ndarray and selection.offsets:
        trace.note_snapshot(result, [memory_owner(array)])
    return result


def _gather(trace: Trace, array: np.ndarray, selection: _Selection) -> np.ndarray:
    places, offset, _ = selection
    if not selection.offsets:
        return objects(elements(trace, array).ravel()[places])
    if (table := plain_array(trace, array)) is not None:
        trace.budget.spend(places.size * (4 + table.size // 20_000))
        values = [read_table(table.ravel(), offset + int(place)) for place in places.flat]
    else:
        flat, offsets = elements(trace, array).ravel(), selection.each_offset()
        trace.budget.spend(places.size * len(offsets))
        values = [_choose_at(flat[place + np.array(offsets)], offsets, offset) for place in places.flat]
    return np.fromiter(values, object, places.size).reshape(places.shape)


def _choose_at(candidates: np.ndarray, offsets: list[int], offset: Lane) -> Lane:
    chosen = candidates[-1]
    for candidate, own in zip(candidates[:-1], offsets, strict=False):
        chosen = select(offset == own, candidate, chosen)
    return chosen


def write_part(trace: Trace, array: np.ndarray, key: Any, value: Any) -> None:
    parts = _parts(trace, key)
    if not array.size:
        return
    if array.dtype.type not in NUMBER_KINDS:
        raise Untraceable(f"it changes an array of type {array.dtype}")
    if _is_fancy(trace, parts):
        trace.call(library.put, array, parts[0], value)
        return
    selection, (new, _) = _select(trace, array, parts), as_lanes(trace, value, array.dtype)
    new = new.reshape(new.shape[-selection.places.ndim :] if selection.places.ndim else ()) if new.size == 1 else new
    new = attempt(trace, np.broadcast_to, new, selection.places.shape)
    flat, offsets = elements(trace, array).flatten(), selection.each_offset()
    trace.budget.spend(new.size * len(offsets))
    for offset in offsets:
        for place, element in zip((selection.places + offset).flat, new.flat, strict=True):
            flat[place] = select(selection.offset == offset, element, flat[place])
    set_elements(trace, array, flat.reshape(array.shape))

"""Reading and writing parts of arrays, at places that may depend on the state."""

import math
import operator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import clip, maximum
from toddle.lanes.graph import Node
from toddle.lanes.memory import read_table
from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects.arrays import (
    as_lanes,
    elements,
    filled,
    memory_owner,
    places_in,
    plain_array,
    set_cells,
    set_elements,
)
from toddle.tracing.objects.plain import NotPlain, attempt, is_plain, plain, run
from toddle.tracing.objects.scalars import position, whole_lane
from toddle.tracing.paths.cells import FEW, Cells, is_compact
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import NUMBER_KINDS, TRUTH_KINDS, Symbol, is_tuple, lane_of, number_of

_MOST_CHOSEN_ROWS = 64
"""Up to this many, a row that the state chooses is still a view, which can be written to."""


class _Selection(NamedTuple):
    """Flat places in an array: `places + offset`, where the offset is one of `offsets`."""

    places: np.ndarray
    offset: Lane
    offsets: list[range]
    """What each index that depends on the state may add."""
    offset_in_memory: Lane | None
    """The same offset, counted in the memory that the array is a view of, or None if no index varies."""

    def suits_memory(self, cells: Cells) -> bool:
        return cells.wants_memory or (is_compact.get() and math.prod(map(len, self.offsets)) > FEW)

    def each_offset(self) -> list[int]:
        return sorted({sum(parts) for parts in product(*self.offsets)})


def _given_ends(trace: Trace, part: slice, size: Lane) -> list[Lane]:
    ends = (trace.one(part.start), lane(0, INT64)), (trace.one(part.stop), size)
    return [default if end is None else whole_lane(trace, end) for end, default in ends]


def ends_of(trace: Trace, part: slice, size: Any) -> list[Lane]:
    """Return where a slice without a step starts and stops, counted from the front and within the size."""
    size = lane_of(size, INT64)
    return [clip(select(end < 0, end + size, end), 0, size) for end in _given_ends(trace, part, size)]


def window(trace: Trace, part: slice, size: Any) -> tuple[Lane, int]:
    """Return the start and the length of a slice whose ends depend on the state."""
    if part.step is not None:
        raise Untraceable("it takes a slice with a step, whose ends depend on the state")
    (start, stop), size = ends_of(trace, part, size), lane_of(size, INT64)
    first, last = _given_ends(trace, part, size)
    length, (most, event) = maximum(stop - start, 0), trace.limit("a slice's length", trace.place)
    (base, shift), (other_base, other_shift) = split_constant(first.node), split_constant(last.node)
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


def split_constant(node: Node) -> tuple[Node | None, int]:
    """Split the node into another node plus a constant."""
    if node.constant is not None:
        return None, int(node.constant)
    if node.operation in ("add", "subtract"):
        (a, a_shift), (b, b_shift) = map(split_constant, node.operands)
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
    key, offset, in_memory, offsets, axis = [], lane(0, INT64), lane(0, INT64), [], 0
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
            offset, in_memory = (
                offset + first * strides[axis],
                in_memory + first * (array.strides[axis] // array.itemsize),
            )
            offsets.append(range(0, (array.shape[axis] - max(length, 1) + 1) * strides[axis], strides[axis] or 1))
        key.append(part)
        axis += np.ndim(part) if type(part) is np.ndarray and part.dtype == bool else part is not None
    trace.budget.spend(array.size // 5000)
    places = attempt(trace, operator.getitem, np.arange(array.size).reshape(array.shape), tuple(key))
    return _Selection(np.asarray(places), offset, offsets, in_memory if offsets else None)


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
    cells, shape = _gather(trace, array, selection), selection.places.shape
    result = filled(trace, np.zeros(shape, array.dtype), cells) if shape else number_of(cells.lanes()[0])
    if type(result) is np.ndarray and selection.offsets:
        trace.note_snapshot(result, [memory_owner(array)])
    return result


def _gather(trace: Trace, array: np.ndarray, selection: _Selection) -> Cells:
    places, offset, owner = selection.places.ravel(), selection.offset, memory_owner(array)
    if (table := plain_array(trace, array)) is not None:
        trace.budget.spend(places.size * (4 + table.size // 10_000))
        return Cells(np.fromiter((read_table(table.ravel(), offset + int(place)) for place in places), object))
    if not selection.offsets or selection.suits_memory(trace.read(owner)):
        return trace.read(owner).taken(places_in(array, owner).ravel()[places], selection.offset_in_memory)
    flat, offsets = elements(trace, array).ravel(), selection.each_offset()
    trace.budget.spend(places.size * len(offsets))
    return Cells(np.fromiter((_choose_at(flat[x + np.array(offsets)], offsets, offset) for x in places), object))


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
    if not selection.offsets or selection.suits_memory(trace.read(memory_owner(array))):
        set_cells(trace, array, selection.places.ravel(), Cells(new.flatten()), selection.offset_in_memory)
        return
    flat, offsets = elements(trace, array).flatten(), selection.each_offset()
    trace.budget.spend(new.size * len(offsets))
    for offset in offsets:
        for place, element in zip((selection.places + offset).flat, new.flat, strict=True):
            flat[place] = select(selection.offset == offset, element, flat[place])
    set_elements(trace, array, flat.reshape(array.shape))

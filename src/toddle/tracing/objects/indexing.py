"""Reading and writing parts of arrays, at places that may depend on the state."""

import math
import operator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import clip, maximum
from toddle.lanes.graph import Node
from toddle.lanes.memory import read_table, store
from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import library
from toddle.tracing.objects.arrays import (
    elements,
    filled,
    memory_owner,
    places_in,
    plain_array,
    set_cells,
    set_elements,
    writable_owner,
)
from toddle.tracing.objects.index_arrays import arrays_among, broadcast_places, is_whole
from toddle.tracing.objects.long_arrays import (
    as_cells,
    cropped,
    fitted,
    over,
    place_of,
    varying_lengths,
)
from toddle.tracing.objects.plain import NotPlain, attempt, is_plain, plain, run
from toddle.tracing.objects.scalars import position, whole_lane
from toddle.tracing.paths.cells import FEW, MOST_IN_MEMORY, Cells, is_compact, place_at, suits_a_loop
from toddle.tracing.paths.heap import CONTENTS
from toddle.tracing.paths.merging import pick
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import (
    NUMBER_KINDS,
    TRUTH_KINDS,
    Choice,
    Cropped,
    Symbol,
    is_number,
    is_tuple,
    lane_of,
    may_be_cropped,
    number_of,
)

_SLICE_LENGTH = "a slice's length"
MOST_CHOSEN_ROWS = 64
"""Up to this many, a row that the state chooses is still a view, which can be written to."""


class _Selection(NamedTuple):
    """Flat places in an array: `places + offset`, where the offset is one of `offsets`."""

    places: np.ndarray
    offset: Lane
    offsets: list[range]
    """What each index that depends on the state may add."""
    offset_in_memory: Lane | None
    """The same offset, counted in the memory that the array is a view of, or None if no index varies."""
    lengths: dict[int, Lane]
    """How many of the places count, along each of their axes that a slice of varying length gives."""
    key: tuple[Any, ...]
    """The constant key that gives `places`."""

    def suits_memory(self, cells: Cells) -> bool:
        return (
            cells.wants_memory or bool(self.lengths) or (is_compact.get() and math.prod(map(len, self.offsets)) > FEW)
        )

    def each_offset(self) -> list[int]:
        return sorted({sum(parts) for parts in product(*self.offsets)})


def _given_ends(trace: Trace, part: slice, size: Lane) -> list[Lane]:
    ends = (trace.one(part.start), lane(0, INT64)), (trace.one(part.stop), size)
    return [default if end is None else whole_lane(trace, end) for end, default in ends]


def ends_of(trace: Trace, part: slice, size: Any) -> list[Lane]:
    """Return where a slice without a step starts and stops, counted from the front and within the size."""
    size = lane_of(size, INT64)
    return [clip(select(end < 0, end + size, end), 0, size) for end in _given_ends(trace, part, size)]


def _width(trace: Trace, part: slice, size: Any) -> int | None:
    """Return how far apart a slice's ends lie, if that is a constant."""
    ends = _given_ends(trace, part, lane_of(size, INT64))
    (base, shift), (other_base, other_shift) = (split_constant(end.node) for end in ends)
    return other_shift - shift if base is other_base and other_shift >= shift else None


def window(trace: Trace, part: slice, size: Any) -> tuple[Lane, int]:
    """Return the start and the length of a slice whose ends depend on the state."""
    if part.step is not None:
        raise Untraceable("it takes a slice with a step, whose ends depend on the state")
    (start, stop), size = ends_of(trace, part, size), lane_of(size, INT64)
    length, (most, event) = maximum(stop - start, 0), trace.limit(_SLICE_LENGTH, trace.place)
    if (width := _width(trace, part, size)) is not None:
        # Such a window is usually whole. Shorter ones are compiled only once an episode has met one.
        if most == FIRST_LIMIT:
            trace.report(event, length != width)
            return start, width
        most = width
    elif size.constant is not None and size.constant <= MOST_CHOSEN_ROWS:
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
    key = trace.one_or_cropped(key)
    return [trace.one_or_cropped(part) for part in key] if is_tuple(key) else [key]


def in_whole(trace: Trace, array: Cropped, key: Any) -> tuple[Any, Any] | None:
    """Return an array and a key that give `array[key]`, or None if that needs one shape."""
    parts, lengths = _parts(trace, key), varying_lengths(array)
    if lengths.keys() == {0} and len(parts) == 1 and (type(parts[0]) in (np.ndarray, list, Cropped)):
        return array, key
    if len(parts) > array.whole.ndim or not all(_is_basic(part) for part in parts):
        return None
    parts += [slice(None)] * (max(lengths) + 1 - len(parts))
    for axis, length in lengths.items():
        if type(part := parts[axis]) is not slice:
            parts[axis] = number_of(position(trace, part, number_of(length)))
        elif part.step is None:
            parts[axis] = slice(*(number_of(end) for end in ends_of(trace, part, number_of(length))))
        else:
            return None
    return array.whole, tuple(parts)


def _is_basic(part: Any) -> bool:
    return type(part) is slice or is_whole(part)


def _crops(trace: Trace, array: np.ndarray, parts: list[Any], is_filling: bool = False) -> bool:
    """Tell whether slices of varying length are to stay so. A window that is usually whole is quicker if fixed."""
    if not (is_compact.get() and 0 < array.size <= MOST_IN_MEMORY and array.dtype.type in NUMBER_KINDS):
        return False
    if len(parts) > array.ndim or not all(map(_is_basic, parts)) or (array.size <= FEW and array.base is None):
        return False
    slices = [
        (x, size) for x, size in zip(parts, array.shape, strict=False) if type(x) is slice and not is_plain(trace, x)
    ]
    if not slices or any(part.step is not None for part, _ in slices):
        return False
    is_sure = is_filling or trace.limit(_SLICE_LENGTH, trace.place)[0] > FIRST_LIMIT
    return is_sure or any(_width(trace, *own) is None for own in slices)


def _select(trace: Trace, array: np.ndarray, parts: list[Any], crops: bool = False) -> _Selection:
    lengths: dict[int, Lane] = {}
    first: Lane | None
    strides = np.empty(array.shape, np.int8).strides
    key, offset, in_memory, offsets, axis = list[Any](), lane(0, INT64), lane(0, INT64), [], 0
    for number, part in enumerate(parts):
        if part is Ellipsis:
            axis = array.ndim - sum(later is not None for later in parts[number + 1 :]) - 1
        if part is not None and axis >= array.ndim:
            trace.fail("an array had too few dimensions")
        if type(part) is Symbol:
            if part.kinds & TRUTH_KINDS:
                raise Untraceable("it uses a truth as an array's index. Write `int(...)` around it")
            first, length, part = position(trace, part, array.shape[axis]), 1, 0
        elif type(part) is slice and crops and not is_plain(trace, part):
            (first, stop), width = ends_of(trace, part, array.shape[axis]), _width(trace, part, array.shape[axis])
            if (count := maximum(stop - first, 0)).constant is None:
                lengths[sum(type(earlier) is slice for earlier in key)] = count
            length = (
                int(count.constant) if count.constant is not None else array.shape[axis] if width is None else width
            )
            start, first = (0, first) if first.constant is None else (int(first.constant), None)
            part = slice(start, start + length)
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
    return _Selection(np.asarray(places), offset, offsets, in_memory if offsets else None, lengths, tuple(key))


def _is_fancy(trace: Trace, parts: list[Any]) -> bool:
    return len(parts) == 1 and type(parts[0]) in (np.ndarray, list, Cropped) and not is_plain(trace, parts[0])


def _is_whole_symbol(value: Any) -> bool:
    return type(value) is Symbol and not value.kinds & TRUTH_KINDS


def read_part(trace: Trace, array: Any, key: Any) -> Any:
    parts = _parts(trace, key)
    if indices := arrays_among(trace, array, parts):
        return trace.call(library.take_at, array, indices)
    if _is_fancy(trace, parts):
        return trace.call(library.take, array, parts[0])
    if is_plain(trace, tuple(parts)):
        if trace.is_untouched(memory_owner(array)) and array.dtype != object:
            return run(trace, operator.getitem, array, tuple(parts))
        view = attempt(trace, operator.getitem, array, plain(trace, tuple(parts)))
        if array.dtype == object or (type(view) is np.ndarray and memory_owner(view) is memory_owner(array)):
            return view
    elif len(parts) == 1 and _is_whole_symbol(parts[0]) and array.ndim > 1 and len(array) <= MOST_CHOSEN_ROWS:
        return pick(list(array), position(trace, parts[0], len(array)))
    selection = _select(trace, array, parts, crops := _crops(trace, array, parts))
    if crops and not selection.offsets:
        return cropped(trace, array[selection.key], selection.lengths)
    if array.dtype.type not in NUMBER_KINDS:
        if selection.places.ndim:
            raise Untraceable(f"the state chooses a part of an array of type {array.dtype}")
        return pick(list(array.flat), selection.offset + int(selection.places))
    cells, shape = _gather(trace, array, selection), selection.places.shape
    result = filled(trace, np.zeros(shape, array.dtype), cells) if shape else number_of(cells.lanes()[0])
    if type(result) is np.ndarray and selection.offsets:
        trace.note_snapshot(result, [memory_owner(array)])
    return cropped(trace, result, selection.lengths)


def _gather(trace: Trace, array: np.ndarray, selection: _Selection) -> Cells:
    places, offset, owner = selection.places.ravel(), selection.offset, memory_owner(array)
    if (table := plain_array(trace, array)) is not None:
        if suits_a_loop(places.size) or selection.lengths:
            flat = table.flatten()
            return Cells.computed(places.size, array.dtype, lambda i: read_table(flat, offset + place_at(places, i)))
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


def _fill(trace: Trace, array: np.ndarray, selection: _Selection, value: Any) -> bool:
    """Write to slices of varying length. It is false, and writes nothing, if the value needs one shape for them."""
    value = trace.one_or_cropped(value) if may_be_cropped(value) else value
    if not (selection.lengths and selection.places.size):
        return False
    region, own = cropped(trace, selection.places[...], selection.lengths), {}
    if type(value) is Cropped:
        if array.dtype.kind in "iu" and value.whole.dtype.kind == "f":
            return False
        own = {axis + region.whole.ndim - value.whole.ndim: x.node for axis, x in varying_lengths(value).items()}
    cells, given = as_cells(trace, value.whole if own else value, array.dtype)
    given = (1,) * (region.whole.ndim - len(given)) + given
    region = fitted(trace, region, tuple(1 if axis in own else size for axis, size in enumerate(given)))
    if type(region) is not Cropped:
        region = Cropped(region, tuple(lane(size, INT64) for size in region.shape))
    shape, lengths = region.whole.shape, varying_lengths(region)
    if len(given) > len(shape) or own.keys() - lengths.keys() or not region.whole.size:
        return False
    for axis, length in lengths.items():
        if not (own[axis] is length.node and given[axis] == shape[axis] if axis in own else given[axis] == 1):
            return False
    sources, owner = broadcast_places(trace, given, shape).reshape(shape), writable_owner(trace, array)
    targets, offset = places_in(array, owner).ravel()[region.whole], selection.offset_in_memory
    new = cells.for_loops(cells.size)

    def turn(indices: list[Lane], memory: Lane) -> list[Lane]:
        place = place_of(indices, targets) + (0 if offset is None else offset)
        return [store(memory, place, new.at(place_of(indices, sources)))]

    trace.write(owner, CONTENTS, Cells(over(region, turn, [trace.read(owner).memory()], trace.guard)[0]))
    return True


def write_part(trace: Trace, array: Any, key: Any, value: Any) -> None:
    parts = _parts(trace, key)
    if type(array) is Cropped:
        trace.call(library.put_at, array, tuple(parts), value)
        return
    if not array.size:
        return
    if array.dtype.type not in NUMBER_KINDS:
        raise Untraceable(f"it changes an array of type {array.dtype}")
    is_filling = all(map(is_number, value.options if type(value) is Choice else [value]))
    is_masking = is_filling and len(parts) == 1 and type(parts[0]) is np.ndarray and parts[0].dtype == bool
    if not is_masking and (indices := arrays_among(trace, array, parts)):
        trace.call(library.put_at, array, indices, value)
        return
    if _is_fancy(trace, parts):
        trace.call(library.put, array, parts[0], value)
        return
    if _crops(trace, array, parts, is_filling) and _fill(trace, array, _select(trace, array, parts, True), value):
        return
    selection, (cells, shape) = _select(trace, array, parts), as_cells(trace, value, array.dtype)
    sources = broadcast_places(trace, shape, selection.places.shape)
    if not sources.size:
        return
    old = trace.read(memory_owner(array))
    if not selection.offsets or selection.suits_memory(old):
        is_long = suits_a_loop(sources.size, cells, *[old] * old.wants_memory) or (
            selection.offsets and sources.size > FEW
        )
        if (numbers := cells.numbers()) is not None:
            cells = Cells(numbers)
        cells = cells.moved(sources) if is_long else cells.taken(sources)
        set_cells(trace, array, selection.places.ravel(), cells, selection.offset_in_memory)
        return
    flat, offsets, new = elements(trace, array).flatten(), selection.each_offset(), cells.lanes(sources)
    trace.budget.spend(new.size * len(offsets))
    for offset in offsets:
        for place, element in zip((selection.places + offset).flat, new.flat, strict=True):
            flat[place] = select(selection.offset == offset, element, flat[place])
    set_elements(trace, array, flat.reshape(array.shape))

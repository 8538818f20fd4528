"""NumPy arrays in the interpreter.

Each is a real array, so its shape, type and views are NumPy's own. Where its numbers depend on the state they are in
the heap, as the contents of the array that owns the memory.
"""

from collections import deque
from enum import Enum
from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from toddle.lanes.arrays import objects
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT32, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.lists import fixed_values
from toddle.tracing.objects.scalars import check_fit, convert
from toddle.tracing.paths.budget import charge
from toddle.tracing.paths.cells import LONG, MANY, MOST_IN_MEMORY, Cells, check_is_numeric, constant_lanes, is_compact
from toddle.tracing.paths.heap import CONTENTS, Heap
from toddle.tracing.paths.merging import choose, merged_numbers, pick, structure
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    NUMBER_KINDS,
    Choice,
    dtype_of,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    number_of,
    type_name,
)


def memory_owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def places_in(array: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Return where each of the array's elements lies in its owner's memory."""
    if array.dtype != owner.dtype or owner.ravel("K").ctypes.data != owner.ctypes.data:
        raise Untraceable("it changes an array that shares its memory in an unusual way")
    charge(array.size / 200)
    places = np.full(array.shape, array.ctypes.data - owner.ctypes.data)
    indices: Any = np.indices(array.shape, sparse=True)
    for steps, stride in zip(indices, array.strides, strict=True):
        places += steps * stride
    return places // array.itemsize


def cells_of(heap: Heap, array: np.ndarray) -> Cells:
    """Return the array's numbers, flat and in the order of its indices."""
    if heap.is_untouched(owner := memory_owner(array)):
        check_is_numeric(array)
        return Cells(array.flatten())
    return heap.read(owner).taken(places_in(array, owner).ravel())


def elements(heap: Heap, array: np.ndarray) -> np.ndarray:
    """Return the array's lane values, in its shape."""
    if heap.is_untouched(owner := memory_owner(array)):
        return constant_lanes(array)
    return heap.read(owner).lanes(places_in(array, owner).ravel()).reshape(array.shape)


def plain_array(heap: Heap, array: np.ndarray) -> np.ndarray | None:
    """Return the array as a real one with its present numbers, or None if they depend on the state."""
    if heap.is_untouched(owner := memory_owner(array)):
        return array
    numbers = heap.read(owner).numbers(places_in(array, owner).ravel())
    return None if numbers is None else numbers.astype(array.dtype).reshape(array.shape)


def set_elements(trace: Trace, array: np.ndarray, values: np.ndarray) -> None:
    set_cells(trace, array, slice(None), Cells(np.broadcast_to(values, array.shape).flatten()))


def set_cells(trace: Trace, array: np.ndarray, part: Any, new: Cells, offset: Lane | None = None) -> None:
    """Write to a part of the array's flat places. An `offset` moves them all, and counts in the owner's memory."""
    owner = writable_owner(trace, array)
    places = places_in(array, owner).ravel()[part].ravel()
    if owner.base is not None and new.in_memory and new.size <= LONG:
        new = Cells(new.lanes())  # A library's memory, such as MuJoCo's, is read number by number.
    trace.write(owner, CONTENTS, trace.read(owner).replaced(places, new, trace.guard, offset))


def writable_owner(trace: Trace, array: np.ndarray) -> np.ndarray:
    if not array.flags.writeable and id(memory_owner(array)) not in trace.read_only:
        trace.fail("it wrote to a read-only array")
    return memory_owner(array)


def new_array(heap: Heap, values: Any, dtype: np.dtype, like: np.ndarray | None = None) -> np.ndarray:
    """Make an array from lane values and numbers. Its axes lie in memory as those of `like` do."""
    values = objects(values)
    charge(values.size / 8)
    made = np.zeros(values.shape, dtype) if like is None else np.zeros_like(like, dtype)
    return filled(heap, made, Cells(np.fromiter((lane(value, dtype) for value in values.flat), object, values.size)))


def filled(heap: Heap, made: np.ndarray, cells: Cells) -> np.ndarray:
    """Note a new real array as the interpreter's own, with these numbers in the order of its indices."""
    if (numbers := cells.numbers()) is not None:
        made[...] = numbers.reshape(made.shape)
        return heap.new(made)
    return heap.new(made, cells if made.flags.c_contiguous else cells.taken(np.argsort(places_in(made, made), None)))


def array_or_number(heap: Heap, values: Any, dtype: np.dtype, like: np.ndarray | None = None) -> Any:
    """Return a result as NumPy does, which is as a scalar if it has no dimensions."""
    values = objects(values)
    return new_array(heap, values, dtype, like) if values.ndim else number_of(lane(values[()], dtype))


def chosen_rows(choice: Choice) -> np.ndarray | None:
    """If the options are evenly spaced vectors in one long array, return the view whose rows they are."""
    rows, first = choice.options, choice.options[0]
    if type(first) is not np.ndarray or first.ndim != 1 or len(rows) * first.size <= MANY or not is_compact.get():
        return None
    owner, form = memory_owner(first), (first.shape, first.strides, first.dtype, first.flags.writeable)
    if not all(
        type(x) is np.ndarray and x.base is owner and (x.shape, x.strides, x.dtype, x.flags.writeable) == form
        for x in rows
    ):
        return None
    steps = set(np.diff([row.ctypes.data for row in rows]).tolist())
    if (
        len(steps) > 1
        or first.dtype != owner.dtype
        or first.dtype.type not in NUMBER_KINDS
        or not owner.flags.c_contiguous
    ):
        return None
    view = np.ndarray(
        (len(rows), first.size), first.dtype, owner, first.ctypes.data - owner.ctypes.data, (*steps, *first.strides)
    )
    view.flags.writeable = first.flags.writeable
    return view


def merged_arrays(heap: Heap, value: Any) -> Any:
    """Merge a choice among arrays of one shape and type into one array to read from, which spares branches."""
    if type(value) is not Choice:
        return value
    if (rows := chosen_rows(value)) is not None and memory_owner(rows).size <= MOST_IN_MEMORY:
        owner, offset = memory_owner(value.options[0]), value.index.astype(INT64) * (rows.strides[0] // rows.itemsize)
        row = filled(heap, np.zeros_like(rows[0]), heap.read(owner).taken(places_in(rows[0], owner), offset))
        heap.note_snapshot(row, [owner])
        return row
    alike: dict[Any, list[np.ndarray]] = {}
    for option in value.options:
        if type(option) is np.ndarray and option.dtype.type in NUMBER_KINDS and option.size:
            # The order in which floats are added follows their layout.
            layout = option.strides if option.ndim > 1 and option.dtype.kind == "f" else ()
            alike.setdefault((option.shape, option.dtype, layout), []).append(option)
    replacements: dict[int, np.ndarray] = {}
    for arrays in alike.values():
        if len(arrays) > 1:
            cells = {id(array): cells_of(heap, array) for array in arrays}
            numbers, index = {key: number for number, key in enumerate(cells)}, value.index
            if len(cells) < len(value.options):
                index = choose([numbers.get(id(option), 0) for option in value.options], index, INT32)
            merged = pick(list(cells.values()), index)
            copy = filled(heap, np.zeros_like(arrays[0]), merged)
            heap.note_snapshot(copy, map(memory_owner, arrays))
            replacements |= dict.fromkeys(cells, copy)
    return pick([replacements.get(id(x), x) for x in value.options], value.index) if replacements else value


def as_lanes(trace: Trace, value: Any, dtype: np.dtype | None = None) -> tuple[np.ndarray, np.dtype]:
    """Return what `np.array(value, dtype)` holds, as an object array of lane values, and its type."""
    found: set[np.dtype] = set()
    in_float32: list[Lane] = []

    def nested(part: Any) -> Any:
        if part is not value or dtype is not None:
            part = merged_numbers(part)
        if part is not value and _is_sometimes_float32(part):
            # float64 holds every option, which spares a branch for each number.
            in_float32.append(choose([lane_of(x).type == FLOAT32 for x in part.options], part.index, BOOL))
            part = pick([number_of(lane_of(x, FLOAT64)) for x in part.options], part.index)
            return objects(convert(trace, part, FLOAT64 if dtype is None else dtype))
        part = trace.one(merged_arrays(trace, part))
        part = int(part) if isinstance(part, Enum) and isinstance(part, int) else part
        if is_number(part):
            found.add(own := dtype_of(kinds_of(part)))
            return objects(
                convert(trace, part, own) if dtype is None else convert(trace, part, dtype, dtype.kind == "i")
            )
        if type(part) is np.ndarray:
            found.add(part.dtype)
            return elements(trace, part)
        if not (is_tuple(part) or type(part) in (list, deque, range)):
            if part is None:
                trace.fail("None was used as a number")
            raise Untraceable(f"it makes an array of {type_name(part)}")
        rows = [nested(item) for item in fixed_values(trace, part)]
        if len({row.shape for row in rows}) > 1:
            trace.fail("an array's rows had different lengths")
        return np.stack(rows) if rows else np.empty(0, object)

    lanes = nested(value)
    if dtype is None:
        if in_float32:
            is_narrow = np.result_type(FLOAT32, *found) == FLOAT32 and trace.settle(reduce(and_, in_float32), 2)
            found.add(FLOAT32 if is_narrow else FLOAT64)
        dtype = np.result_type(*found or [float])
    if dtype.type not in NUMBER_KINDS:
        raise Untraceable(f"it makes an array of type {dtype}")
    trace.budget.spend(lanes.size // 2)
    return checked_cast(trace, lanes, dtype), dtype


def _is_sometimes_float32(value: Any) -> bool:
    if type(value) is not Choice or not all(map(is_number, value.options)):
        return False
    return {structure(option) for option in value.options} == {"number", FLOAT32}


def checked_cast(trace: Trace, lanes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast as `astype` does, and refuse a float that does not fit, since the result would depend on the processor."""
    for value in lanes.flat if dtype.kind in "iu" else ():
        if value.type.kind == "f":
            check_fit(trace, value, INT32 if dtype.itemsize < 4 else dtype)
    return cast(lanes, dtype)


def cast(lanes: np.ndarray, dtype: np.dtype) -> np.ndarray:
    values: Any = (Lane.astype(value, dtype) for value in lanes.flat)
    return np.fromiter(values, object, lanes.size).reshape(lanes.shape)

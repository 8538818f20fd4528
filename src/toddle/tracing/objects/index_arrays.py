"""Reading and writing through arrays, masks and lists of indices, in loops. `library.take_at` works out the places."""

import math
from functools import partial
from typing import Any

import numpy as np

from toddle.lanes.memory import count_up, read_table, store
from toddle.lanes.operations import INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.known import library
from toddle.tracing.objects.arrays import (
    cells_of,
    filled,
    memory_owner,
    places_in,
    plain_array,
    writable_owner,
)
from toddle.tracing.objects.long_arrays import (
    as_cells,
    cropped,
    from_long_list,
    places_of,
    spread,
    varying_lengths,
)
from toddle.tracing.objects.plain import attempt, is_plain
from toddle.tracing.paths.cells import FEW, Cells, is_compact, place_at
from toddle.tracing.paths.heap import CONTENTS
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    TRUTH_KINDS,
    Cropped,
    is_number,
    kinds_of,
    lane_of,
    may_be_cropped,
)


def arrays_among(trace: Trace, array: Any, parts: list[Any]) -> tuple[Any, ...] | None:
    """Return the indices for `library.take_at`, if varying arrays among them are several, long or of varying length."""
    while len(parts) > 1 and type(parts[-1]) is slice and parts[-1] == slice(None):
        parts = parts[:-1]
    arrays = [part for part in parts if type(part) in (np.ndarray, list, Cropped)]
    if type(array) is Cropped:
        return tuple(parts)
    if array.dtype.type not in NUMBER_KINDS or len(arrays) + sum(map(is_whole, parts)) < len(parts):
        return None
    if all(is_plain(trace, part) for part in arrays):
        return None
    if len(parts) > 1 or type(index := parts[0]) is Cropped:
        return tuple(parts)
    if type(index) is list:
        return (index,) if type(trace.read(index)) is Columns else None
    return (index,) if is_compact.get() and index.size > (library.FEW_CHOICES if index.dtype == bool else FEW) else None


def is_whole(value: Any) -> bool:
    """Tell whether an index is a number, and no truth."""
    return is_number(value) and not kinds_of(value) & TRUTH_KINDS


def as_index(trace: Trace, index: Any) -> Any:
    """An empty list is an index of whole numbers."""
    index = trace.one_or_cropped(index)
    if type(index) is list and type(items := trace.read(index)) is Columns:
        if items.template is ABSENT:
            trace.require(lane_of(items.length) == 0, "an index was out of range")
            return trace.new(np.zeros(0, int))
        if is_whole(items.template) and lane_of(items.template).type.kind != "f":
            return from_long_list(trace, index, INT64)
    return trace.call(np.asarray, index)


def _flat_places(trace: Trace, places: np.ndarray, row: int) -> Cells:
    """Return the place of each element in the rows of that size."""
    starts = cells_of(trace, places)
    if row == 1:
        return starts
    starts, columns = spread(starts, (starts.size, 1), (starts.size, row)), np.tile(np.arange(row), starts.size)
    source = starts.for_loops(starts.size)
    return Cells.computed(starts.size, INT64, lambda i: source.at(i) * row + place_at(columns, i), starts)


def rows_at(trace: Trace, array: Any, axes: int, places: Any) -> Any:
    array, places = getattr(array, "whole", array), trace.one_or_cropped(places)
    whole = places.whole if type(places) is Cropped else places
    made = np.zeros(whole.shape + array.shape[axes:], array.dtype)
    if not (made.size and array.size):
        trace.new(made)
    else:
        flat = _flat_places(trace, whole, made.size // whole.size)
        if (table := plain_array(trace, array)) is None:
            read = cells_of(trace, array).for_loops(array.size).at
        else:
            read = partial(read_table, table.flatten())
        source = flat.for_loops(flat.size)
        filled(trace, made, Cells.computed(made.size, array.dtype, lambda i: read(source.at(i)), flat))
    return cropped(trace, made, varying_lengths(places) if type(places) is Cropped else {})


def put_rows(trace: Trace, array: Any, axes: int, places: Any, values: Any) -> None:
    array, places = getattr(array, "whole", array), trace.one_or_cropped(places)
    rest, values = array.shape[axes:], trace.one_or_cropped(values) if may_be_cropped(values) else values
    if type(places) is Cropped and places.whole.ndim > 1:
        places = trace.one(places)
    whole, count = (places.whole, places.lengths[0]) if type(places) is Cropped else (places, places.size)
    is_row_by_row = (
        type(values) is Cropped and varying_lengths(values).keys() == {0} and values.whole.ndim == 1 + len(rest)
    )
    if is_row_by_row and whole.ndim == 1 and (array.dtype.kind in "bf" or values.whole.dtype.kind != "f"):
        (cells, shape), given = as_cells(trace, values.whole, array.dtype), values.lengths[0]
    else:
        cells, shape = as_cells(trace, values, array.dtype)
        given = lane(shape[0] if len(shape) == 1 + len(rest) else 1, INT64)
    # A vector of places takes a row of values for each, or one for all.
    rows = (shape[0] if len(shape) == 1 + len(rest) else 1,) if whole.ndim == 1 else whole.shape
    sources, row = broadcast_places(trace, shape, rows + rest), math.prod(rest)
    is_single = (given == 1) & (whole.ndim == 1)
    if whole.ndim == 1:
        trace.require(is_single | (given == count), "it assigned the wrong number of values")
    if not (sources.size and whole.size):
        return
    owner, new = writable_owner(trace, array), cells.moved(sources).for_loops(sources.size)
    flat, inside = (
        _flat_places(trace, whole, row).for_loops(whole.size * row),
        places_in(array, memory_owner(array)).ravel(),
    )

    def turn(i: Lane, memory: Lane) -> list[Lane]:
        source = (
            i % row if is_single.constant else i if is_single.constant is not None else select(is_single, i % row, i)
        )
        return [store(memory, place_at(inside, flat.at(i)), new.at(source))]

    (memory,) = count_up(count * row, turn, [trace.read(owner).memory()], trace.guard, whole.size * row)
    trace.write(owner, CONTENTS, Cells(memory))


def broadcast_places(trace: Trace, shape: tuple[int, ...], wanted: tuple[int, ...]) -> np.ndarray:
    """Return which element of an assigned value goes to each place. The value may have extra first axes of size 1."""
    while len(shape) > len(wanted) and shape[0] == 1:
        shape = shape[1:]
    return attempt(trace, np.broadcast_to, places_of(shape), wanted).ravel()

"""Work on whole arrays as loops, whose code does not grow with the arrays. Every array here is flat, in index order."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from toddle.lanes.memory import count_up, store, undefined_memory
from toddle.lanes.operations import BOOL, INT32, INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.known.maths import compute
from toddle.tracing.objects.arrays import as_lanes, cells_of, checked_cast, filled, merged_arrays
from toddle.tracing.objects.lists import check_room
from toddle.tracing.objects.scalars import check_fit, convert
from toddle.tracing.paths.cells import FEW, Cells, is_compact, place_at, suits_a_loop
from toddle.tracing.paths.templates import Columns, unknown
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import (
    NUMBER_KINDS,
    Cropped,
    Items,
    Symbol,
    dtype_of,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    number_of,
)

Shape = tuple[int, ...]


def places_of(shape: Shape) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def spread(cells: Cells, shape: Shape, wanted: Shape) -> Cells:
    """Broadcast an array to the wanted shape."""
    return cells if shape == wanted else cells.moved(np.broadcast_to(places_of(shape), wanted).ravel())


def result_like(trace: Trace, example: Any, cells: Cells) -> Any:
    """Return the numbers as an array or a scalar, with the example's shape and layout."""
    return filled(trace, np.zeros_like(example), cells) if type(example) is np.ndarray else number_of(cells.lanes()[0])


class _Requirements(dict[str, Lane]):
    """It stands for the trace inside a loop, and collects what is required of one element."""

    def require(self, holds: Any, error: str) -> None:
        self[error] = self.get(error, lane(True, BOOL)) & holds


def require_of_each(trace: Trace, count: Any, check: Callable[[Any, Lane], object], most: int = 0) -> None:
    """Run `check(trace, i)` for each `i` below the count. It may only `require`."""

    def required(i: Lane) -> _Requirements:
        check(found := _Requirements(), i)
        return found

    def turn(i: Lane, *before: Lane) -> list[Lane]:
        return [a & b for a, b in zip(before, required(i).values(), strict=True)]

    errors = required(unknown(INT64))
    if not all(holds.constant for holds in errors.values()):
        for error, holds in zip(
            errors, count_up(count, turn, [lane(True, BOOL)] * len(errors), most=most), strict=True
        ):
            trace.require(holds, error)


def each(dtype: np.dtype, function: Callable[..., Lane], *operands: Cells) -> Cells:
    """Apply a function of lane values to each element of arrays of one size."""
    return Cells.computed(operands[0].size, dtype, lambda i: function(*(x.at(i) for x in operands)), *operands)


def converted(trace: Trace, cells: Cells, dtype: np.dtype) -> Cells:
    """Do what `checked_cast` does."""
    if not cells.size or cells.dtype == dtype:
        return cells
    must_fit = cells.dtype.kind == "f" and dtype.kind in "iu"
    if (numbers := cells.numbers()) is not None and (not must_fit or ((numbers >= 0) & (numbers < 2**31)).all()):
        with np.errstate(all="ignore"):
            return Cells((numbers.astype(INT64) if must_fit else numbers).astype(dtype))
    if not suits_a_loop(cells.size, cells):
        trace.budget.spend(cells.size // 2)
        return Cells(checked_cast(trace, cells.lanes(), dtype))
    if must_fit:
        bounds = INT32 if dtype.itemsize < 4 else dtype
        require_of_each(trace, cells.size, lambda own, i: check_fit(own, cells.at(i), bounds))
    return each(dtype, lambda x: x.astype(dtype), cells)


def as_cells(trace: Trace, value: Any, dtype: np.dtype) -> tuple[Cells, Shape]:
    """Return what `np.array(value, dtype)` holds, and its shape."""
    value = trace.one(merged_arrays(trace, value)) if not _is_choice_of_numbers(value) else value
    if type(value := from_long_list(trace, value, dtype, fixed=True)) is np.ndarray and value.size > FEW:
        return converted(trace, cells_of(trace, value), dtype), value.shape
    lanes, _ = as_lanes(trace, value, dtype)
    return Cells(lanes.ravel()), lanes.shape


def _is_choice_of_numbers(value: Any) -> bool:
    return all(map(is_number, getattr(value, "options", [value])))


def rearranged(operands: Sequence[Cells], sources: np.ndarray, dtype: np.dtype) -> Cells:
    """Return the elements that `sources` numbers, from 1 on through all the operands. Number 0 stands for a zero."""
    if len(operands) == 1 and sources.all():
        return operands[0].moved(sources - 1)
    result, first = Cells(np.zeros(len(sources), dtype) if 0 in sources else undefined_memory(dtype, len(sources))), 1
    for cells in operands:
        if len(places := np.flatnonzero((sources >= first) & (sources < first + cells.size))):
            result = result.replaced(places, cells.moved(sources[places] - first), lane(True, BOOL))
        first += cells.size
    return result


def from_long_list(trace: Trace, value: Any, dtype: np.dtype | None = None, fixed: bool = False) -> Any:
    """Return `np.array(value, dtype)` of a list in memory, or of a list of long arrays. Other values stay as they are.

    A list whose length varies gives a `Cropped`, unless only those of `fixed` lengths are wanted.
    """
    if not (is_compact.get() and (is_tuple(value) or type(value) in (list, deque))):
        return value
    if dtype is not None and dtype.type not in NUMBER_KINDS:
        return value
    items = Items(value, len(value)) if is_tuple(value) else trace.read(value)
    if type(items) is Items:
        is_fixed = type(items.length) is int and items.length
        stack = _stacked(trace, items.values[: items.length], dtype) if is_fixed else None
        return value if stack is None else stack
    if type(items) is not Columns or (fixed and type(items.length) is Symbol):
        return value
    row = items.template if is_tuple(items.template) else (items.template,)
    if not (row and all(map(is_number, row)) and (type(items.length) is Symbol or items.length)):
        return value
    return _of_columns(trace, items, row, dtype)


def _stacked(trace: Trace, rows: Sequence[Any], dtype: np.dtype | None) -> np.ndarray | None:
    if not all(type(x) is np.ndarray and x.shape == rows[0].shape and x.dtype.type in NUMBER_KINDS for x in rows):
        return None
    if rows[0].size <= FEW or not suits_a_loop(
        len(rows) * rows[0].size, *(cells := [cells_of(trace, x) for x in rows])
    ):
        return None
    made = np.zeros((len(rows), *rows[0].shape), np.result_type(*rows) if dtype is None else dtype)
    cells = [converted(trace, own, made.dtype) for own in cells]
    return filled(trace, made, rearranged(cells, np.arange(made.size) + 1, made.dtype))


def _of_columns(trace: Trace, items: Columns, row: Sequence[Any], dtype: np.dtype | None) -> Any:
    """An empty list has no rows to give it a second axis, nor numbers to give it a type."""
    length, own = lane_of(items.length, INT64), np.result_type(*(dtype_of(kinds_of(x)) for x in row))
    has_rows, wanted = is_tuple(items.template), own if dtype is None else dtype
    if (has_rows or (dtype is None and own.type is not np.float64)) and trace.settle(trace.known(length == 0), 2):
        return trace.new(np.zeros(0, float if dtype is None else dtype))
    check_room(trace, items)
    count = items.room if length.constant is None else min(items.room, int(length.constant))

    def numbers(checks: Any, i: Lane) -> list[Lane]:
        return [
            convert(checks, x, wanted, wanted.kind == "i") for x in (items.item(i) if has_rows else [items.item(i)])
        ]

    def element(i: Lane) -> Lane:
        chosen, *others = numbers(_Requirements(), i // len(row) if len(row) > 1 else i)
        for column, other in enumerate(others, 1):
            chosen = select(i % len(row) == column, other, chosen)
        return chosen

    require_of_each(trace, length, numbers, count)
    made = np.zeros((count, len(row)) if has_rows else count, wanted)
    filled(trace, made, Cells.computed(made.size, wanted, element))
    if dtype is None and wanted.kind == "f" and all(any(np.dtype(k).kind != "f" for k in kinds_of(x)) for x in row):
        trace.read_only[id(made)] = MAY_BE_WHOLE
    return cropped(trace, made, {0: length}) if length.constant is None else made


MAY_BE_WHOLE = "an array of numbers that may all be whole numbers. Give it a dtype"
"""A write to the real array would be cut to a whole number only in some steps."""


def cropped(trace: Trace, whole: np.ndarray, lengths: dict[int, Lane]) -> Any:
    """Return the array, cut to these varying lengths along the axes that are their keys."""
    if not lengths:
        return whole
    if whole.base is None and max(lengths):
        # The real array has no gaps between its rows, so it has views where this one would give copies.
        trace.read_only.setdefault(id(whole), "an array whose shape varies")
    # A length may turn out to be constant, and the whole array must then be just that long.
    ends = [lengths[axis].constant if axis in lengths else None for axis in range(whole.ndim)]
    if any(end is not None and end != size for end, size in zip(ends, whole.shape, strict=True)):
        whole = whole[tuple(map(slice, ends))]
    if all(length.constant is not None for length in lengths.values()):
        return whole
    return Cropped(whole, tuple(lengths.get(axis, lane(size, INT64)) for axis, size in enumerate(whole.shape)))


def fitted(trace: Trace, array: Cropped, shape: Shape) -> Any:
    """Return the array as it must be to meet one of that shape: as long, along each axis that is not broadcast.

    A length of 1 would be broadcast too. That is compiled only once an episode has met it.
    """
    most, event = trace.limit("an array's shape", trace.place)
    whole, lengths = array.whole, varying_lengths(array)
    sizes = dict(zip(range(whole.ndim - 1, -1, -1), reversed(shape), strict=False))
    sizes = {axis: size for axis, size in sizes.items() if axis in lengths and size != 1 and size <= whole.shape[axis]}
    if most > FIRST_LIMIT or not sizes:
        return array
    for axis, size in sizes.items():
        trace.report(event, lengths.pop(axis) != size)
    return cropped(trace, whole[tuple(slice(sizes.get(axis)) for axis in range(whole.ndim))], lengths)


def over(
    array: Cropped, body: Callable[..., Sequence[Lane]], values: Sequence[Lane], where: Any = True
) -> Sequence[Lane]:
    """Do `values = body(indices, *values)` for each of the array's elements, where `where` holds."""

    def from_axis(indices: list[Lane], values: Sequence[Lane], where: Any) -> Sequence[Lane]:
        if (axis := len(indices)) == array.whole.ndim:
            return body(indices, *values)
        length, most = array.lengths[axis], array.whole.shape[axis]
        return count_up(length, lambda i, *own: from_axis([*indices, i], own, True), values, where, most)

    return from_axis([], values, where)


def place_of(indices: Sequence[Lane], places: np.ndarray) -> Lane:
    """Return `places[indices]`, where the places are evenly spaced along each axis."""
    first = int(places.flat[0])
    steps = (int(np.take(places, [min(1, size - 1)], axis).flat[0]) - first for axis, size in enumerate(places.shape))
    return sum((i * step for i, step in zip(indices, steps, strict=True)), lane(first, INT64))


def varying_lengths(array: Cropped) -> dict[int, Lane]:
    return {axis: length for axis, length in enumerate(array.lengths) if length.constant is None}


def _rows(shape: Shape, axis: Any) -> np.ndarray:
    """Return the places of the terms, with a row for each result of a reduction."""
    axes = range(len(shape)) if axis is None else sorted(normalize_axis_tuple(axis, len(shape)))
    moved = np.moveaxis(places_of(shape), list(axes), range(-len(axes), 0))
    return moved.reshape(-1, math.prod(shape[own] for own in axes))


def _results(trace: Trace, count: int, dtype: np.dtype, result: Callable[[Lane, Any], Lane]) -> Cells:
    """Compute each `result(i, where)` once, since that is costly, and only if an episode is on this path."""
    if count == 1:
        return Cells(np.fromiter([result(lane(0, INT64), trace.guard)], object))
    empty = undefined_memory(dtype, count)
    cells = Cells(count_up(count, lambda i, memory: [store(memory, i, result(i, True))], [empty], trace.guard)[0])
    return Cells(cells.lanes()) if count <= FEW else cells


def reduced(trace: Trace, ufunc: np.ufunc, cells: Cells, shape: Shape, axis: Any) -> Cells:
    """Do `ufunc.reduce`, where the order of the terms does not matter."""
    rows, dtype = _rows(shape, axis), cells.dtype

    def result(row: Lane, where: Any) -> Lane:
        start = place_at(rows[:, 0], row)

        def turn(i: Lane, total: Lane) -> list[Lane]:
            return [compute(ufunc, dtype, total, cells.at(start + place_at(rows[0], i)))]

        first = cells.at(start) if ufunc.identity is None else lane(ufunc.identity, dtype)
        return count_up(rows.shape[1], turn, [first], where)[0]

    return _results(trace, len(rows), dtype, result)


def best_so_far(is_largest: bool, i: Lane, x: Lane, place: Lane, best: Lane) -> list[Lane]:
    """Do a turn of `argmax` or `argmin`. NumPy takes the first NaN for both."""
    wins = (best == best) & ((x > best if is_largest else x < best) | (x != x))
    return [select(wins, i, place), select(wins, x, best)]


def place_of_best(trace: Trace, is_largest: bool, cells: Cells, shape: Shape, axis: Any) -> Cells:
    rows = _rows(shape, axis)

    def result(row: Lane, where: Any) -> Lane:
        start = place_at(rows[:, 0], row)

        def turn(i: Lane, *before: Lane) -> list[Lane]:
            return best_so_far(is_largest, i, cells.at(start + place_at(rows[0], i)), *before)

        return count_up(rows.shape[1], turn, [lane(0, INT64), cells.at(start)], where)[0]

    return _results(trace, len(rows), INT64, result)


def accumulated(trace: Trace, ufunc: np.ufunc, cells: Cells, shape: Shape, axis: Any) -> Cells:
    """Do `ufunc.accumulate`."""
    rows, dtype = _rows(shape, axis), cells.dtype

    def turn(i: Lane, memory: Lane, total: Lane) -> list[Lane]:
        term = cells.at(place := place_at(rows.ravel(), i))
        total = select(i % rows.shape[1] == 0, term, compute(ufunc, dtype, total, term))
        return [store(memory, place, total), total]

    return Cells(count_up(cells.size, turn, [undefined_memory(dtype, cells.size), lane(0, dtype)], trace.guard)[0])


def product(trace: Trace, a: Cells, rows: np.ndarray, b: Cells, columns: np.ndarray) -> Cells:
    """Multiply two matrices, whose places in `a` and `b` are given by rows and by columns. Terms are added in turn."""
    count, dtype = len(rows) * len(columns), a.dtype
    a, b = a.for_loops(count * rows.shape[1]), b.for_loops(count * rows.shape[1])
    starts = np.repeat(rows[:, 0], len(columns)), np.tile(columns[:, 0], len(rows))

    def result(number: Lane, where: Any) -> Lane:
        left, right = (place_at(own, number) for own in starts)

        def turn(i: Lane, total: Lane) -> list[Lane]:
            factors = a.at(left + place_at(rows[0], i)), b.at(right + place_at(columns[0], i))
            return [compute(np.add, dtype, total, compute(np.multiply, dtype, *factors))]

        return count_up(rows.shape[1], turn, [lane(0, dtype)], where)[0]

    return _results(trace, count, dtype, result)


def rolled(trace: Trace, cells: Cells, shape: Shape, shift: Lane, axis: int) -> Cells:
    """Do `np.roll` by a shift that varies."""
    size, stride, source = shape[axis], math.prod(shape[axis + 1 :]), cells.for_loops(cells.size + 1)
    positions, shift = np.arange(cells.size) // stride % size, shift % size
    near, far = -shift * stride, (size - shift) * stride

    def element(i: Lane, _: Any) -> Lane:
        return source.at(i + select(place_at(positions, i) < shift, far, near))

    return _results(trace, cells.size, cells.dtype, element)


def true_places(trace: Trace, cells: Cells, length: Any) -> Any:
    """Do `np.flatnonzero` of the first `length` numbers."""
    source = cells.for_loops(cells.size)

    def turn(i: Lane, memory: Lane, count: Lane) -> list[Lane]:
        # A place that is not wanted is overwritten by the next one.
        return [store(memory, count, i), count + source.at(i).astype(BOOL)]

    memory, count = count_up(
        length, turn, [undefined_memory(INT64, cells.size), lane(0, INT64)], trace.guard, cells.size
    )
    return cropped(trace, filled(trace, np.zeros(cells.size, INT64), Cells(memory)), {0: count})

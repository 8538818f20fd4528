"""NumPy's functions on arrays whose shape the state decides. A call that is not here takes a branch for each shape."""

import math
import operator
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from toddle.lanes import floor
from toddle.lanes.operations import BOOL, INT64
from toddle.lanes.values import Lane, lane
from toddle.tracing.known import library, sums
from toddle.tracing.known.maths import compute
from toddle.tracing.objects.arrays import cells_of, merged_arrays
from toddle.tracing.objects.long_arrays import (
    best_so_far,
    converted,
    cropped,
    fitted,
    from_long_list,
    over,
    place_of,
    places_of,
    true_places,
    varying_lengths,
)
from toddle.tracing.objects.numpy_calls import REDUCTIONS, make_array, setting
from toddle.tracing.objects.plain import attempt
from toddle.tracing.objects.scalars import UFUNC_OF
from toddle.tracing.paths.cells import Cells, is_compact
from toddle.tracing.paths.templates import Columns
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import (
    ABSENT,
    Choice,
    Cropped,
    Items,
    is_number,
    is_tuple,
    may_be_cropped,
    number_of,
)

_LONGEST_SUM = 4096
_EXACT_IN_FLOAT32 = 2**24
_CHECKING = frozenset((np.power, np.reciprocal, np.matmul, operator.pow, operator.matmul))
"""These might report an error in an element that is cropped away, or do not work element by element."""


def call_on_cropped(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Call a function without a branch for each shape, or return `ABSENT`."""
    if type(function) is np.ufunc or function in UFUNC_OF or function in (np.clip, np.where):
        if (function is np.where and len(arguments) == 1) or keywords or not any(map(may_be_cropped, arguments)):
            return ABSENT
        is_square = function is operator.pow and type(arguments[1]) is int and arguments[1] == 2
        return ABSENT if function in _CHECKING and not is_square else _by_element(trace, function, arguments)
    if not arguments or not (function in _OF_ONE or function in _COMPOSED or function in _REFILLING):
        return ABSENT
    first = trace.one_or_cropped(arguments[0]) if may_be_cropped(arguments[0]) else arguments[0]
    if function in _REFILLING:
        return _refilled(trace, function, *arguments, **keywords)
    if function not in (isinstance, np.stack):
        first = _as_array(trace, first)
    if function in _OF_ONE and (type(first) is Cropped or function is np.stack):
        return _OF_ONE[function](trace, first, *arguments[1:], **keywords)
    is_converted = type(first) in (np.ndarray, Cropped) and type(arguments[0]) not in (np.ndarray, Cropped, Choice)
    return trace.call(function, first, *arguments[1:], **keywords) if is_converted else ABSENT


def _as_array(trace: Trace, value: Any) -> Any:
    if type(value) in (list, deque) and type(trace.read(value)) is Columns:
        return from_long_list(trace, value)
    return value if (stacked := _stack(trace, value)) is ABSENT else stacked


def _by_element(trace: Trace, function: Any, arguments: Sequence[Any]) -> Any:
    operands = [trace.one_or_cropped(merged_arrays(trace, argument)) for argument in arguments]
    for other in [x for x in operands if type(x) is np.ndarray]:
        operands = [fitted(trace, x, other.shape) if type(x) is Cropped else x for x in operands]
    arrays = [x.whole if type(x) is Cropped else x for x in operands]
    if not all(type(x) is np.ndarray or is_number(x) or (x is None and function is np.clip) for x in arrays):
        return ABSENT
    # Axes count from the last, as in broadcasting.
    own = [_from_the_last(x) for x in operands]
    lengths = {axis: found for each in own for axis, found in each.items()}
    for axis, (length, size) in lengths.items():
        for array, each in zip(arrays, own, strict=True):
            if axis in each:
                if each[axis][0].node is not length.node or each[axis][1] != size:
                    return ABSENT
            elif type(array) is np.ndarray and array.ndim >= -axis and array.shape[axis] != 1:
                return ABSENT
    if not lengths:
        return trace.call(function, *arrays)
    whole = trace.call(function, *arrays)
    return cropped(trace, whole, {axis % whole.ndim: length for axis, (length, _) in lengths.items()})


def _from_the_last(value: Any) -> dict[int, tuple[Lane, int]]:
    lengths = varying_lengths(value) if type(value) is Cropped else {}
    return {axis - value.whole.ndim: (length, value.whole.shape[axis]) for axis, length in lengths.items()}


def _stack(trace: Trace, arrays: Any, axis: Any = 0, **options: Any) -> Any:
    if options or not (values := _values(trace, arrays)) or not all(map(may_be_cropped, values)):
        return ABSENT
    parts = list(map(trace.one_or_cropped, values))
    shapes = {(x.whole.shape, *(n.node for n in x.lengths)) if type(x) is Cropped else None for x in parts}
    if len(shapes) > 1 or None in shapes:
        return ABSENT
    whole = trace.call(np.stack, tuple(x.whole for x in parts), axis := setting(trace, axis))
    lengths = varying_lengths(parts[0]).items()
    return cropped(trace, whole, {own + (own >= axis % whole.ndim): length for own, length in lengths})


def _refilled(trace: Trace, function: Any, arrays: Any, axis: Any = 0, **options: Any) -> Any:
    """Rows that a mask has left are usually joined with as many new ones as it took, as when a line is cleared.

    Any other length is compiled only once an episode has met it.
    """
    most, event = trace.limit("an array's shape", trace.place)
    values = _values(trace, arrays)
    if most > FIRST_LIMIT or options or not (type(axis) is int and axis == 0) or sum(map(may_be_cropped, values)) != 1:
        return ABSENT
    parts = list(map(trace.one_or_cropped, values))
    rows = [x for x in parts if type(x) is np.ndarray and x.ndim]
    kept = next((x for x in parts if type(x) is Cropped), None)
    if not kept or len(rows) < len(parts) - 1 or varying_lengths(kept).keys() != {0}:
        return ABSENT
    wanted, is_counted = len(kept.whole) - sum(map(len, rows)), kept.lengths[0].node.operation == "carried"
    if not is_counted or wanted < 0 or (function is np.hstack and kept.whole.ndim > 1):
        return ABSENT
    trace.report(event, kept.lengths[0] != wanted)
    return trace.call(function, tuple(kept.whole[:wanted] if x is kept else x for x in parts))


def in_place(trace: Trace, function: Any, target: Cropped, value: Any) -> np.ndarray | None:
    """Return a real array such that `array += value` or its like does that to the target, if there is one."""
    if type(value) is np.ndarray and type(part := fitted(trace, target, value.shape)) is np.ndarray:
        return part
    # Nothing reads what is cropped away from an array that is no view.
    if target.whole.base is not None or function in _CHECKING:
        return None
    if type(value) is not np.ndarray:
        return target.whole if is_number(value) else None
    is_spread = all(value.ndim < -axis or value.shape[axis] == 1 for axis in _from_the_last(part))
    return part.whole if is_spread else None


def _values(trace: Trace, sequence: Any) -> Sequence[Any]:
    """Return the items of a tuple or of a short list of one length, and none of any other value."""
    if is_tuple(sequence):
        return sequence
    items = trace.read(sequence) if type(sequence) is list else None
    return items.values[: items.length] if type(items) is Items and type(items.length) is int else ()


def _is_whole(array: Cropped, axis: Any) -> bool:
    """Tell whether a reduction along this axis takes in all the elements."""
    return array.whole.size > 0 and (axis is None or (array.whole.ndim == 1 and type(axis) is int and axis in (0, -1)))


def _fold(
    trace: Trace, array: Cropped, cells: Cells, turn: Callable[..., Sequence[Lane]], first: Sequence[Lane]
) -> Sequence[Lane]:
    """Do `values = turn(place, element, *values)` for each element."""
    places, source = places_of(array.whole.shape), cells.for_loops(cells.size)
    return over(
        array, lambda at, *values: turn(place := place_of(at, places), source.at(place), *values), first, trace.guard
    )


def _reduce(
    function: Any,
    trace: Trace,
    array: Cropped,
    axis: Any = None,
    *,
    dtype: Any = None,
    keepdims: Any = False,
    **more: Any,
) -> Any:
    is_by_row = array.whole.ndim == 2 and varying_lengths(array).keys() == {0} and type(axis) is int and axis in (1, -1)
    if is_by_row and function in (np.any, np.all) and not more and keepdims is False:
        return cropped(trace, trace.call(function, array.whole, axis), varying_lengths(array))
    if more or not _is_whole(array, axis):
        return ABSENT
    options = {} if dtype is None else {"dtype": setting(trace, dtype)}
    ufunc, dtype = REDUCTIONS[function], attempt(trace, function, np.ones(1, array.whole.dtype), **options).dtype
    if array.whole.dtype.kind == "f" and dtype.kind in "iu":
        return ABSENT
    cells = converted(trace, cells_of(trace, array.whole), dtype)
    if ufunc is np.add and dtype.kind == "f":
        if (total := _sum_of_floats(trace, array, cells)) is None:
            return ABSENT
    elif ufunc is np.multiply and dtype.kind == "f" and array.whole.ndim > 1:
        return ABSENT
    else:
        if ufunc.identity is None:
            trace.require(_size(array) > 0, "it took the least or the largest of nothing")
        first = cells.lanes(slice(1))[0] if ufunc.identity is None else lane(ufunc.identity, dtype)
        (total,) = _fold(trace, array, cells, lambda _, x, total: [compute(ufunc, dtype, total, x)], [first])
    if setting(trace, keepdims):
        return make_array(trace, number_of(total), ndmin=array.whole.ndim)
    return number_of(total)


def _sum_of_floats(trace: Trace, array: Cropped, cells: Cells) -> Lane | None:
    if array.whole.ndim == 1 and cells.size <= _LONGEST_SUM:
        return 0.0 + sums.pairwise_sum_in_loops(cells.for_loops(cells.size), array.lengths[0])
    # NumPy's order follows the shape, but small whole numbers have the same sum in any order.
    most, event = trace.limit("the order of a sum", trace.place)
    if most > FIRST_LIMIT:
        return None

    def turn(_: Lane, x: Lane, total: Lane, is_exact: Lane) -> list[Lane]:
        return [total + x, is_exact & (x == floor(x)) & (abs(x) < _EXACT_IN_FLOAT32 / cells.size)]

    total, is_exact = _fold(trace, array, cells, turn, [lane(0, cells.dtype), lane(True, BOOL)])
    trace.report(event, ~is_exact)
    return total


def _place_of_best(is_largest: bool, trace: Trace, array: Cropped, axis: Any = None, **options: Any) -> Any:
    if options or array.whole.ndim > 1 or not _is_whole(array, axis):
        return ABSENT
    trace.require(_size(array) > 0, "it took the least or the largest of nothing")
    cells = cells_of(trace, array.whole)
    return number_of(
        _fold(trace, array, cells, partial(best_so_far, is_largest), [lane(0, INT64), *cells.lanes(slice(1))])[0]
    )


def _size(array: Cropped) -> Lane:
    return math.prod(array.lengths, start=lane(1, INT64))


def attribute(array: Cropped, name: str) -> Any:
    """Return an attribute that is no method, or `ABSENT` if it needs one shape."""
    if name == "T":
        return Cropped(array.whole.T, array.lengths[::-1])
    if name == "shape":
        return tuple(number_of(length, int) for length in array.lengths)
    if name == "size":
        return number_of(_size(array), int)
    return getattr(array.whole, name) if name in ("dtype", "ndim") else ABSENT


def _attribute(name: str, trace: Trace, array: Cropped, *others: Any, **options: Any) -> Any:
    return ABSENT if others or options else attribute(array, name)


def flat_nonzero(trace: Trace, array: Any) -> Any:
    """Do what `np.flatnonzero` does."""
    array = make_array(trace, array, copy=False)
    if type(array) is Cropped and array.whole.ndim == 1 and array.whole.size:
        return true_places(trace, cells_of(trace, array.whole), array.lengths[0])
    if is_compact.get() and type(array) is np.ndarray and array.size > library.FEW_CHOICES:
        return true_places(trace, cells_of(trace, array), array.size)
    return trace.call(library.flat_nonzero, array)


_OF_ONE: dict[Any, Callable[..., Any]] = {
    **{function: partial(_reduce, function) for function in REDUCTIONS},
    **{function: partial(_attribute, function.__name__) for function in (np.shape, np.size, np.ndim)},
    np.argmax: partial(_place_of_best, True),
    np.argmin: partial(_place_of_best, False),
    np.stack: _stack,
    isinstance: lambda trace, array, classes: trace.call(isinstance, array.whole, classes),
}
"""Each takes the trace, a `Cropped`, and the function's other arguments."""
_REFILLING = frozenset((np.concatenate, np.vstack, np.hstack))
_COMPOSED = frozenset((np.mean, np.var, np.std, np.ptp, np.count_nonzero))
"""These are written out in terms of the others."""

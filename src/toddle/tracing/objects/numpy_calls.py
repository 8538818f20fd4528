"""NumPy's functions in the interpreter. A real call on stand-in arrays gives each result's shape and type."""

import inspect
import math
from collections import deque
from collections.abc import Callable
from functools import cached_property, partial, update_wrapper
from typing import Any

import numpy as np

from toddle.lanes.arrays import LaneArray, objects
from toddle.lanes.operations import BOOL, FLOAT64, UINT64
from toddle.lanes.values import lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import sums
from toddle.tracing.known.maths import compute
from toddle.tracing.objects import long_arrays
from toddle.tracing.objects.arrays import (
    array_or_number,
    as_lanes,
    cells_of,
    checked_cast,
    filled,
    memory_owner,
    merged_arrays,
    new_array,
)
from toddle.tracing.objects.lists import check_room, contents, fixed_values
from toddle.tracing.objects.long_arrays import (
    converted,
    from_long_list,
    places_of,
    result_like,
    spread,
    varying_lengths,
)
from toddle.tracing.objects.plain import NotPlain, attempt, is_constant, is_plain, plain, run
from toddle.tracing.objects.scalars import check_whole_operands, comparing_type, convert, whole_lane
from toddle.tracing.paths.cells import FEW, Cells, suits_a_loop
from toddle.tracing.paths.merging import structure
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    PYTHON_KINDS,
    Choice,
    Cropped,
    Symbol,
    dtype_of,
    is_number,
    is_tuple,
    kinds_of,
    lane_of,
    number_of,
    same_tuple,
)


def _named(names: str) -> list[Callable[..., Any]]:
    return [getattr(np, name) for name in names.split()]


DATA_ARGUMENTS: dict[Callable[..., Any], int] = {
    **dict.fromkeys(_named("reshape ravel squeeze transpose expand_dims atleast_1d atleast_2d flip flipud fliplr"), 1),
    **dict.fromkeys(_named("broadcast_to copy roll rot90 tile repeat delete take diag diagonal split array_split"), 1),
    **dict.fromkeys(_named("sum prod max min amax amin any all argmax argmin cumsum cumprod diff"), 1),
    **dict.fromkeys(_named("append dot inner outer cross"), 2),
    np.clip: 3,
    np.where: 3,
    np.matmul: 2,
    np.einsum: 32,
}
"""Functions that `lanes.arrays` can run, with how many of their first arguments are arrays or numbers."""
JOINING = frozenset(_named("concatenate stack hstack vstack column_stack"))
"""These functions take a sequence of arrays as their first argument."""
REDUCTIONS: dict[Callable[..., Any], np.ufunc] = {
    np.sum: np.add, np.prod: np.multiply, np.max: np.maximum, np.amax: np.maximum, np.min: np.minimum,
    np.amin: np.minimum, np.any: np.logical_or, np.all: np.logical_and,
}  # fmt: skip
_INDICES = frozenset(_named("argmax argmin"))
_PRODUCTS = frozenset(_named("dot inner matmul"))
_MOVING = JOINING | {*_named("reshape ravel copy roll tile repeat delete take diag append")}
"""The elements of their results are those of their arguments."""
_RUNNING: dict[Callable[..., Any], np.ufunc] = {np.cumsum: np.add, np.cumprod: np.multiply}
_LONGEST_FOLLOWED_DOT = 32
"""BLAS adds up to this many products in an order that `sums.dot_product` may find."""


def whole_setting(trace: Trace, number: Symbol) -> int:
    """Return a count that shapes a result, such as a size. Each of its values is compiled apart."""
    (most, event), count = trace.limit("a count", trace.place), whole_lane(trace, number)
    if count.node not in trace.facts:
        trace.report(event, (count < 0) | (count > most))
    return trace.settle(count, most + 1)


def setting(trace: Trace, value: Any) -> Any:
    """Return an argument as ordinary Python, which it must be."""
    value = trace.one(value)
    if type(value) is Symbol and value.lane.type.kind in "iu":
        return whole_setting(trace, value)
    try:
        return same_tuple(value, [setting(trace, part) for part in value]) if is_tuple(value) else plain(trace, value)
    except NotPlain:
        raise Untraceable("an array's shape, axis or type changes during an episode") from None


class _Operand:
    """An array or a number, with a real stand-in of its shape and type."""

    def __init__(self, trace: Trace, value: Any) -> None:
        self._trace = trace
        self.value = value = from_long_list(trace, trace.one(merged_arrays(trace, value)), fixed=True)
        is_large = type(value) is int and abs(value) >= 2**63
        if type(value) is np.ndarray and value.dtype.type in NUMBER_KINDS:
            self.shape, self.dtype = value.shape, value.dtype
        else:
            wide = (UINT64 if 0 < value < 2**64 else FLOAT64) if is_large else None
            self.lanes, self.dtype = as_lanes(trace, value, wide)
            self.shape = self.lanes.shape
        self.size = math.prod(self.shape)
        self.kinds = kinds_of(value) if is_number(value) else frozenset((self.dtype.type,))
        weak = self.kinds <= PYTHON_KINDS
        self.stand_in: Any = value if type(value) is np.ndarray else np.ones(self.shape, self.dtype)
        if is_number(value):
            self.stand_in = value if is_large else self.stand_in.item() if weak else self.stand_in[()]

    @cached_property
    def lanes(self) -> np.ndarray:
        return as_lanes(self._trace, self.value)[0]

    @cached_property
    def cells(self) -> Cells:
        return cells_of(self._trace, self.value) if type(self.value) is np.ndarray else Cells(self.lanes.ravel())

    def as_cells(self, dtype: np.dtype, shape: tuple[int, ...] | None = None) -> Cells:
        """Return its numbers in that type, and broadcast to the shape if one is given."""
        is_single = is_number(self.value)
        cells = (
            Cells(self.as_type(self._trace, dtype).ravel()) if is_single else converted(self._trace, self.cells, dtype)
        )
        return cells if shape is None else spread(cells, self.shape, shape)

    def as_type(self, trace: Trace, dtype: np.dtype) -> np.ndarray:
        return (
            objects(convert(trace, self.value, dtype))
            if is_number(self.value)
            else checked_cast(trace, self.lanes, dtype)
        )


def _suit_a_loop(operands: list[_Operand], example: Any) -> bool:
    size = max(np.size(example), *(operand.size for operand in operands))
    return size > FEW and np.size(example) > 0 and suits_a_loop(size, *(operand.cells for operand in operands))


def call_ufunc(trace: Trace, ufunc: np.ufunc, *arguments: Any, dtype: Any = None) -> Any:
    if ufunc is np.matmul:
        return call_function(trace, ufunc, *arguments)
    if len(arguments) != ufunc.nin or ufunc.nout != 1:
        raise Untraceable(f"it calls np.{ufunc.__name__} with an output array, or for two results")
    operands = [_Operand(trace, argument) for argument in arguments]
    trace.check_promotion(*(operand.kinds for operand in operands))
    example = attempt(trace, ufunc, *(operand.stand_in for operand in operands), dtype=setting(trace, dtype))
    given = [type(x.stand_in) if type(x.stand_in) in (int, float) else x.dtype for x in operands]
    *types, result = ufunc.resolve_dtypes((*given, None), signature=(*[None] * ufunc.nin, example.dtype))
    if result == BOOL and all(kind.kind in "iuO" for kind in types):
        types = [comparing_type(operand.dtype) for operand in operands]
    if unknown := [kind for kind in (*types, result) if kind.type not in NUMBER_KINDS]:
        raise Untraceable(f"np.{ufunc.__name__} of these numbers is computed in {unknown[0]}")
    if _suit_a_loop(operands, example):
        cells = [operand.as_cells(kind, example.shape) for operand, kind in zip(operands, types, strict=True)]
        long_arrays.require_of_each(
            trace, example.size, lambda own, i: check_whole_operands(own, ufunc, [x.at(i) for x in cells])
        )
        computed = long_arrays.each(result, partial(compute, ufunc, result), *cells)
        computed.lanes(slice(1))  # A ufunc that cannot be compiled is refused on its own line, not where it is read.
        return result_like(trace, example, computed)
    trace.budget.spend(example.size)

    def element(*numbers: Any) -> Any:
        check_whole_operands(trace, ufunc, list(numbers))
        return compute(ufunc, result, *numbers)

    inputs = (operand.as_type(trace, kind) for operand, kind in zip(operands, types, strict=True))
    return array_or_number(trace, np.frompyfunc(element, ufunc.nin, 1)(*inputs), result, example)


def call_function(trace: Trace, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function of `DATA_ARGUMENTS` or `JOINING`."""
    count = DATA_ARGUMENTS.get(function, 1)
    if function is np.einsum:
        function, arguments = update_wrapper(partial(function, setting(trace, arguments[0])), function), arguments[1:]
    if function is np.clip:
        bound = inspect.signature(function).bind(*arguments, **keywords).arguments
        arguments = bound.pop("a"), *(bound.pop(f"a_{end}", bound.pop(end, None)) for end in ("min", "max"))
        arguments, keywords = _within_type(trace, *arguments), dict(bound)
    joins = function in JOINING
    data = fixed_values(trace, arguments[0]) if joins else arguments[:count]
    operands = [None if value is None else _Operand(trace, value) for value in data]
    trace.check_promotion(*(operand.kinds for operand in operands if operand))
    settings = [setting(trace, value) for value in arguments[count:]]
    named = {name: setting(trace, value) for name, value in keywords.items()}

    def call(values: list[Any], **more: Any) -> Any:
        return function(*([values] if joins else values), *settings, **more)

    example = attempt(trace, call, [operand and operand.stand_in for operand in operands], **named)
    results = example if type(example) is list else [example]
    sources = [memory_owner(x.value) for x in operands if x and type(x.value) is np.ndarray]
    if all(type(view) is np.ndarray and any(memory_owner(view) is owner for owner in sources) for view in results):
        return trace.new(example) if type(example) is list else example
    if type(example) in (list, tuple):
        raise Untraceable(f"it calls np.{function.__name__} for several results")

    given = [operand for operand in operands if operand]
    if not any(operand.size for operand in given):
        return trace.new(example) if type(example) is np.ndarray else example
    named.pop("dtype", None)
    if _suit_a_loop(given, example) and (cells := _in_loops(trace, function, operands, example, call, settings, named)):
        return result_like(trace, example, cells)
    trace.budget.spend(sum(x.size for x in given) * (4 if function in _PRODUCTS else 1))
    types = [given[0].dtype if function in _INDICES else example.dtype] * len(operands)
    if function is np.where:
        types[0] = BOOL
    lanes: Any = [x and x.as_type(trace, dtype).view(LaneArray) for x, dtype in zip(operands, types, strict=True)]
    try:
        if function in REDUCTIONS:
            result = _reduce(REDUCTIONS[function], given[0], objects(lanes[0]), *settings, **named)
        elif function in _PRODUCTS and example.dtype.kind == "f" and all(x.lanes.ndim == 1 for x in given):
            result = objects(sums.dot_product(example.dtype, given[0].lanes.size)(*lanes))
        elif function in _PRODUCTS:
            result = objects(call(lanes, **named) + 0)  # The sums start at 0, which leaves no -0.
        elif function is np.diff and example.dtype == BOOL:
            result = objects(call(lanes, **named) % 2)
        else:
            result = objects(call(lanes, **named))
    except TypeError as error:
        raise Untraceable(f"it calls np.{function.__name__} with options that cannot be compiled") from error
    result = result.reshape(np.shape(example))
    return (new_array if type(example) is np.ndarray else array_or_number)(trace, result, example.dtype, example)


def _in_loops(
    trace: Trace,
    function: Any,
    operands: list[Any],
    example: Any,
    call: Callable[..., Any],
    settings: list[Any],
    named: dict[str, Any],
) -> Cells | None:
    """Return the numbers of a call's result, or None if only code for each of them can compute them."""
    first, dtype, shape = operands[0], example.dtype, np.shape(example)
    if function in _MOVING:
        starts = np.cumsum([1, *(operand.size for operand in operands)])
        numbered = [places_of(x.shape) + start for x, start in zip(operands, starts, strict=False)]
        if len(operands) == 1 and {"K", "A"} & {x for x in (*settings, *named.values()) if type(x) is str}:
            return None
        return long_arrays.rearranged([x.as_cells(dtype) for x in operands], call(numbered, **named).ravel(), dtype)
    if function is np.where:
        return long_arrays.each(
            dtype, select, first.as_cells(BOOL, shape), *(x.as_cells(dtype, shape) for x in operands[1:])
        )
    if function is np.clip:
        cells = first.as_cells(dtype, shape)
        for ufunc, end in zip((np.maximum, np.minimum), operands[1:], strict=True):
            cells = (
                long_arrays.each(dtype, partial(compute, ufunc, dtype), end.as_cells(dtype, shape), cells)
                if end
                else cells
            )
        return cells
    if function is np.outer:
        a, b = (
            spread(x.as_cells(dtype), own, shape) for x, own in zip(operands, [(shape[0], 1), shape[1:]], strict=True)
        )
        return long_arrays.each(dtype, partial(compute, np.multiply, dtype), a, b)
    if function in _PRODUCTS and all(len(x.shape) in (1, 2) for x in operands) and not named:
        rows, columns = (places_of(x.shape) for x in operands)
        if not shape and dtype.kind == "f" and first.size <= _LONGEST_FOLLOWED_DOT:
            return None
        rows, columns = np.atleast_2d(rows, columns if function is np.inner else columns.T)
        return long_arrays.product(trace, first.as_cells(dtype), rows, operands[1].as_cells(dtype), columns)
    if function is np.diff and not settings and named.keys() <= {"axis"}:
        cells, places = first.as_cells(dtype), places_of(first.shape)
        later, earlier = (cells.moved(np.delete(places, end, named.get("axis", -1)).ravel()) for end in (0, -1))
        return long_arrays.each(
            dtype, partial(compute, np.not_equal if dtype == BOOL else np.subtract, dtype), later, earlier
        )
    if len(settings) > 1 or named.keys() - {"axis", "keepdims"}:
        return None
    axis = (*settings, named.get("axis"))[0]
    if function in _INDICES:
        return long_arrays.place_of_best(trace, function is np.argmax, first.cells, first.shape, axis)
    if function in _RUNNING:
        return long_arrays.accumulated(trace, _RUNNING[function], first.as_cells(dtype), first.shape, axis)
    if function in (np.sum, np.prod) and dtype.kind == "f":
        return sums.reduced_in_a_loop(REDUCTIONS[function], np.asarray(first.stand_in), first.as_cells(dtype), axis)
    return (
        long_arrays.reduced(trace, REDUCTIONS[function], first.as_cells(dtype), first.shape, axis)
        if function in REDUCTIONS
        else None
    )


def roll(trace: Trace, a: Any, shift: Any, axis: Any = None) -> Any:
    """Do what `np.roll` does. A shift may vary."""
    shifts = [trace.one(x) for x in fixed_values(trace, shift)] if is_tuple(shift := trace.one(shift)) else [shift]
    if not any(type(x) is Symbol for x in shifts) or not (operand := _Operand(trace, a)).size:
        return call_function(trace, np.roll, a, shift, axis)
    axis, cells = setting(trace, axis), operand.cells
    example = attempt(trace, np.roll, operand.stand_in, [0] * len(shifts), axis)
    shape = (operand.size,) if axis is None else operand.shape
    for number, along in np.broadcast(range(len(shifts)), 0 if axis is None else axis):
        cells = long_arrays.rolled(trace, cells, shape, whole_lane(trace, shifts[number]), int(along) % len(shape))
    return result_like(trace, example, cells)


def rot90(trace: Trace, m: Any, k: Any = 1, axes: Any = (0, 1)) -> Any:
    """Do what `np.rot90` does. Any number of quarter turns is one of four."""
    if type(k := trace.one(k)) is Symbol:
        k = trace.settle(whole_lane(trace, k) & 3, 4)
    return call_function(trace, np.rot90, m, k, axes)


def _reduce(ufunc: np.ufunc, operand: _Operand, terms: np.ndarray, axis: Any = None, **options: Any) -> np.ndarray:
    if options.keys() - {"keepdims", "initial"}:
        raise TypeError
    initial = options.get("initial", ufunc.identity)
    return sums.reduced(ufunc, np.asarray(operand.stand_in), terms, axis, terms.flat[0].type, initial)


def _within_type(trace: Trace, array: Any, low: Any, high: Any) -> tuple[Any, ...]:
    """`np.clip` lets Python's ints lie beyond the range of an array's type, on their own sides."""
    if (dtype := _Operand(trace, array).dtype).kind not in "iu":
        return array, low, high
    bounds = np.iinfo(dtype)
    return array, *(
        trace.call(nearer, end, bound) if kinds_of(end) == {int} and abs(bound) < 2**62 else end
        for end, nearer, bound in ((low, max, bounds.min), (high, min, bounds.max))
    )


def make_array(
    trace: Trace, values: Any, dtype: Any = None, *, copy: bool | None = True, ndmin: int = 0, order: Any = "K"
) -> Any:
    """Do what `np.array` does."""
    dtype = None if dtype is None else np.dtype(setting(trace, dtype))
    values = trace.one_or_cropped(values if not copy else merged_arrays(trace, values))
    if type(values) is Cropped:
        # A float that is cropped away may not fit a whole type.
        if (
            not ndmin
            and order in ("K", "C")
            and (dtype is None or dtype.kind in "bf" or values.whole.dtype.kind != "f")
        ):
            whole = make_array(trace, values.whole, dtype, copy=copy, order=order)
            return values if whole is values.whole else long_arrays.cropped(trace, whole, varying_lengths(values))
        values = trace.one(values)
    like = None
    if type(values) is np.ndarray:
        like = attempt(trace, np.array, values, dtype, copy=copy or None, ndmin=ndmin, order=order)
        if memory_owner(like) is memory_owner(values):
            return like
    elif order not in ("K", "C"):
        raise Untraceable(f"it makes an array in the order {order}")
    if like is not None and {like.dtype.type, values.dtype.type} <= NUMBER_KINDS:
        return filled(trace, np.zeros_like(like), converted(trace, cells_of(trace, values), like.dtype))
    if like is None and not ndmin and (made := from_long_list(trace, values, dtype)) is not values:
        return made
    if type(values) is not np.ndarray and is_plain(trace, values):
        return run(trace, np.array, values, dtype, ndmin=ndmin)
    lanes, found = as_lanes(trace, values, dtype)
    made = new_array(trace, lanes.reshape((1,) * (ndmin - lanes.ndim) + lanes.shape), found, like)
    if dtype is None and found.kind == "f" and made.size and _may_all_be_whole(trace, values):
        trace.read_only[id(made)] = long_arrays.MAY_BE_WHOLE
    return made


def _may_all_be_whole(trace: Trace, value: Any) -> bool:
    if type(value) is Choice:
        return any(_may_all_be_whole(trace, option) for option in value.options)
    if is_number(value):
        return any(np.dtype(kind).kind != "f" for kind in kinds_of(value))
    if type(value) is np.ndarray:
        return value.dtype.kind != "f"
    return is_constant(value) or all(_may_all_be_whole(trace, item) for item in contents(trace, value).values)


def sum_of_list(trace: Trace, values: Any) -> Any:
    """Do `np.sum` of a list whose length depends on the state, with no branch for each length, or return `ABSENT`."""
    items = contents(trace, values) if type(values) in (list, deque) else None
    if not (items and type(items.length) is Symbol and all(structure(x) == "number" for x in items.values)):
        return ABSENT
    check_room(trace, items)
    trace.budget.spend(2 * len(items.values))
    dtype = dtype_of(frozenset((int,)).union(*map(kinds_of, items.values)))
    terms = [lane_of(item, dtype) for item in items.values]
    if dtype == FLOAT64:
        return number_of(0.0 + sums.pairwise_sum(terms, items.length.lane))
    return number_of(sum((select(items.length.lane > i, term, 0) for i, term in enumerate(terms)), lane(0, dtype)))


def of_shape_and_type(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a stand-in for the array, for a function that ignores the numbers in its first argument."""

    def call(trace: Trace, like: Any, *arguments: Any, **keywords: Any) -> Any:
        like = trace.one(merged_arrays(trace, like))
        example = dtype_of(kinds_of(like)).type(1) if is_number(like) else _Operand(trace, like).stand_in
        named = {name: setting(trace, value) for name, value in keywords.items()}
        result = attempt(trace, function, example, *(setting(trace, value) for value in arguments), **named)
        return trace.new(result) if type(result) is np.ndarray else result

    return call

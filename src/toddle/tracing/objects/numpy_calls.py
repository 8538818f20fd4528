"""NumPy's functions in the interpreter. A real call on stand-in arrays gives each result's shape and type."""

import inspect
from collections import deque
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

import numpy as np

from toddle.lanes.arrays import LaneArray, objects
from toddle.lanes.operations import BOOL, FLOAT64, UINT64
from toddle.lanes.values import lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known import sums
from toddle.tracing.known.maths import compute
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
from toddle.tracing.objects.plain import NotPlain, attempt, is_constant, is_plain, plain, run
from toddle.tracing.objects.scalars import check_whole_operands, comparing_type, convert, whole_lane
from toddle.tracing.paths.merging import structure
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import (
    ABSENT,
    NUMBER_KINDS,
    PYTHON_KINDS,
    Choice,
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
        self.value = value = trace.one(merged_arrays(trace, value))
        is_large = type(value) is int and abs(value) >= 2**63
        self.lanes, self.dtype = as_lanes(
            trace, value, (UINT64 if 0 < value < 2**64 else FLOAT64) if is_large else None
        )
        self.kinds = kinds_of(value) if is_number(value) else frozenset((self.dtype.type,))
        weak = self.kinds <= PYTHON_KINDS
        self.stand_in: Any = value if type(value) is np.ndarray else np.ones(self.lanes.shape, self.dtype)
        if is_number(value):
            self.stand_in = value if is_large else self.stand_in.item() if weak else self.stand_in[()]

    def as_type(self, trace: Trace, dtype: np.dtype) -> np.ndarray:
        return (
            objects(convert(trace, self.value, dtype))
            if is_number(self.value)
            else checked_cast(trace, self.lanes, dtype)
        )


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

    if not any(operand.lanes.size for operand in operands if operand):
        return trace.new(example) if type(example) is np.ndarray else example
    trace.budget.spend(sum(x.lanes.size for x in operands if x) * (4 if function in _PRODUCTS else 1))
    given = [operand for operand in operands if operand]
    types = [given[0].dtype if function in _INDICES else example.dtype] * len(operands)
    if function is np.where:
        types[0] = BOOL
    lanes: Any = [x and x.as_type(trace, dtype).view(LaneArray) for x, dtype in zip(operands, types, strict=True)]
    named.pop("dtype", None)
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
    values = trace.one(values if not copy else merged_arrays(trace, values))
    like = None
    if type(values) is np.ndarray:
        like = attempt(trace, np.array, values, dtype, copy=copy or None, ndmin=ndmin, order=order)
        if memory_owner(like) is memory_owner(values):
            return like
    elif order not in ("K", "C"):
        raise Untraceable(f"it makes an array in the order {order}")
    if like is not None and like.dtype == values.dtype and like.dtype.type in NUMBER_KINDS:
        return filled(trace, np.zeros_like(like), cells_of(trace, values))
    if type(values) is not np.ndarray and is_plain(trace, values):
        return run(trace, np.array, values, dtype, ndmin=ndmin)
    lanes, found = as_lanes(trace, values, dtype)
    made = new_array(trace, lanes.reshape((1,) * (ndmin - lanes.ndim) + lanes.shape), found, like)
    if dtype is None and found.kind == "f" and made.size and _may_all_be_whole(trace, values):
        # A write to the real array would be cut to a whole number only in some steps.
        trace.read_only[id(made)] = "an array of numbers that may all be whole numbers. Give it a dtype"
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

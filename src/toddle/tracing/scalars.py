"""Arithmetic on single numbers, with the types and the errors that Python and NumPy give it."""

import math
import operator
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from toddle.lanes.arrays import UFUNCS
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, INT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.trace import Trace
from toddle.tracing.values import PYTHON_KINDS, TRUTH_KINDS, Symbol, dtype_of, kinds_of, lane_of, number_of

UFUNC_OF: dict[Callable[..., Any], np.ufunc] = {
    operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply, operator.truediv: np.divide,
    operator.floordiv: np.floor_divide, operator.mod: np.remainder, operator.pow: np.power,
    operator.lshift: np.left_shift, operator.rshift: np.right_shift, operator.and_: np.bitwise_and,
    operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor, operator.matmul: np.matmul,
    operator.lt: np.less, operator.le: np.less_equal, operator.gt: np.greater, operator.ge: np.greater_equal,
    operator.eq: np.equal, operator.ne: np.not_equal,
    operator.neg: np.negative, operator.pos: np.positive, operator.invert: np.invert, operator.abs: np.absolute,
}  # fmt: skip
COMPARISONS = frozenset((operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne))
_ROUNDED_ONCE = frozenset(("sin", "cos", "tanh", "exp", "log", "arctan2", "arctan", "power"))
"""In float32 these are computed in float64, which comes nearer to NumPy's results than the quick series do."""
_LARGEST_WHOLE = 2.0**62
_TOO_LARGE = "a whole number outgrew 64 bits"


def compute(ufunc: np.ufunc, dtype: np.dtype, *operands: Lane) -> Lane:
    """One element of a ufunc's result, whose type is `dtype`."""
    if ufunc.__name__ not in UFUNCS:
        raise Untraceable(f"it calls np.{ufunc.__name__} on the state")
    squares = ufunc is np.power and operands[1].constant == 2
    if dtype == FLOAT32 and ufunc.__name__ in _ROUNDED_ONCE and not squares:
        operands = tuple(operand.astype(FLOAT64) for operand in operands)
    return lane(UFUNCS[ufunc.__name__](*operands), dtype)


def operate(trace: Trace, function: Callable[..., Any], *numbers: Any) -> Any:
    """One of Python's operators."""
    given = tuple(map(kinds_of, numbers))
    negative_power = function is operator.pow and type(numbers[1]) is int and numbers[1] < 0
    if not (kinds := frozenset((float,)) if negative_power and int in given[0] else _result_kinds(function, given)):
        trace.fail("an operator did not take numbers of these types")
    dtype = dtype_of(kinds)
    if function in COMPARISONS:
        met = dtype_of(frozenset().union(*given))
        operands = [lane_of(number, met if met.kind == "f" else INT64) for number in numbers]
        return number_of(compute(UFUNC_OF[function], BOOL, *operands), *kinds)
    if kinds & TRUTH_KINDS and not kinds <= TRUTH_KINDS and np.bool_ in kinds and function is not operator.mul:
        raise Untraceable("it computes with a truth that is sometimes Python's and sometimes NumPy's")
    operands = [convert(trace, number, dtype) for number in numbers]
    result = compute(UFUNC_OF[function], dtype, *operands)
    if kinds & PYTHON_KINDS:
        _check_as_python_does(trace, function, operands, result)
    return number_of(result, *kinds)


@cache
def _result_kinds(function: Callable[..., Any], given: tuple[frozenset[type], ...]) -> frozenset[type]:
    kinds = set()
    for combination in product(*given):
        try:
            with np.errstate(all="ignore"):
                kinds.add(type(function(*(kind(1) for kind in combination))))
        except TypeError:
            return frozenset()
    return frozenset(kinds)


def _check_as_python_does(trace: Trace, function: Callable[..., Any], operands: list[Lane], result: Lane) -> None:
    if function in (operator.truediv, operator.floordiv, operator.mod):
        trace.require(operands[1] != 0, "it divided by zero")
    elif result.type.kind == "f":
        if function is operator.pow:
            check_domain(trace, operands, result)
    elif function in (operator.pow, operator.lshift):
        base, count = (operand.astype(FLOAT64) for operand in operands)
        size = abs(base**count if function is operator.pow else base * 2.0**count)
        trace.require((count >= 0) & (size < 2.0**53), _TOO_LARGE)
    elif function is operator.mul:
        trace.require(abs(operands[0].astype(FLOAT64) * operands[1].astype(FLOAT64)) < _LARGEST_WHOLE, _TOO_LARGE)
    elif function in (operator.add, operator.sub) and all(operand.constant is None for operand in operands):
        trace.require(abs(result) < int(_LARGEST_WHOLE), _TOO_LARGE)


def check_domain(trace: Trace, operands: list[Lane], result: Lane) -> None:
    """Python raises an error where NumPy would give NaN or an infinity."""
    fine = abs(result) < math.inf
    for operand in operands:
        fine |= operand != operand
    trace.require(fine, "a function was given a number outside its range")


def convert(trace: Trace, number: Any, dtype: np.dtype) -> Lane:
    """A number as a value of `dtype`. One of Python's own that does not fit a whole type is an error."""
    value = lane_of(number) if type(number) is Symbol or not isinstance(number, int) else None
    if dtype.kind in "iu" and (value is None or value.type.kind == "f" or int in kinds_of(number)):
        bounds, given = np.iinfo(dtype), number if value is None else value
        if value is None or value.type != dtype:
            fits = (given >= max(bounds.min, -(2**62))) & (given <= min(bounds.max, 2**62))
            trace.require(fits, f"a number did not fit {dtype}")
    return lane_of(number, dtype)


def whole_lane(trace: Trace, number: Any) -> Lane:
    """An index or a count, as int64."""
    if dtype_of(kinds_of(number)).kind == "f":
        if all(issubclass(kind, float | np.floating) for kind in kinds_of(number)):
            trace.fail("a float was used as an index")
        raise Untraceable("an index is sometimes a whole number and sometimes a float")
    return lane_of(number, INT64)


def position(trace: Trace, index: Any, length: Any) -> Lane:
    """An index as counted from the front, which must be below `length`."""
    place, size = whole_lane(trace, index), lane_of(length, INT64)
    place = select(place < 0, place + size, place)
    trace.require((place >= 0) & (place < size), "an index was out of range")
    return place

"""Arithmetic on single numbers, with the types and the errors that Python and NumPy give it."""

import math
import operator
from collections.abc import Callable
from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np

from toddle.lanes.operations import BOOL, FLOAT64, INT64, UINT64
from toddle.lanes.values import Lane, any_of, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.maths import compute
from toddle.tracing.paths.trace import FIRST_LIMIT, Trace
from toddle.tracing.paths.values import PYTHON_KINDS, TRUTH_KINDS, Symbol, dtype_of, kinds_of, lane_of, number_of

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
_EXACT = 2.0**53
"""A float holds every whole number below this."""
_LARGEST_WHOLE = 2.0**63 - 2.0**13
"""A float's estimate of a product that is below this shows that the product fits 64 bits."""
_LARGEST_COUNTED_STEP = 2**32
"""A sum with a constant below this is not checked, or every counter would be needed by the check of itself."""
_TOO_LARGE = "a whole number outgrew 64 bits"


def operate(trace: Trace, function: Callable[..., Any], *numbers: Any) -> Any:
    """Apply one of Python's operators."""
    given = tuple(map(kinds_of, numbers))
    if not (kinds := _result_kinds(function, given)):
        trace.require_types(any(len(own) > 1 for own in given))
        trace.fail("an operator did not take numbers of these types")
    if function in COMPARISONS:
        met = dtype_of(frozenset().union(*given))
        types = [comparing_type(lane_of(x).type if type(x) is not int else np.min_scalar_type(x)) for x in numbers]
        are_whole = all(dtype_of(own).kind != "f" for own in given)
        if not are_whole:
            trace.check_promotion(*given)
        operands = [lane_of(number, own if are_whole else met) for number, own in zip(numbers, types, strict=True)]
        for whole, other in permutations(numbers):
            if int in kinds_of(whole) and float in kinds_of(other):
                _check_is_not_rounded_to(trace, whole, lane_of(other, FLOAT64))
        return number_of(compute(UFUNC_OF[function], BOOL, *operands), *kinds)
    if kinds & TRUTH_KINDS and not kinds <= TRUTH_KINDS and np.bool_ in kinds and function is not operator.mul:
        raise Untraceable("it computes with a truth that is sometimes Python's and sometimes NumPy's")
    if function is operator.pow and int in kinds and dtype_of(kinds) == INT64:
        return _power_of_int(trace, kinds, *(convert(trace, number, INT64) for number in numbers))
    trace.check_promotion(*given)
    dtype = dtype_of(kinds)
    operands = [convert(trace, number, dtype) for number in numbers]
    check_whole_operands(trace, UFUNC_OF[function], operands)
    result = compute(UFUNC_OF[function], dtype, *operands)
    if function is operator.pow and dtype.kind == "f" and operands[1].constant == 0.5:
        result = select(operands[0] == -math.inf, math.inf, abs(result))  # Only in these does C's `pow` leave the root.
    if kinds & PYTHON_KINDS:
        if not kinds <= PYTHON_KINDS and function in (operator.truediv, operator.floordiv, operator.mod):
            trace.require_types(operands[1] == 0)  # Only Python's numbers raise an error there.
        _check_as_python_does(trace, function, operands, result)
    return number_of(result, *kinds)


def _check_is_not_rounded_to(trace: Trace, whole: Any, other: Lane) -> None:
    """Python compares an int with a float exactly. Rounding the int can only make a false tie, and only a large one."""
    if type(whole) is Symbol:
        may_round = whole.lane.type.kind != "f" and (other.constant is None or _EXACT <= abs(other.constant) <= 2.0**63)
    else:
        may_round = float(whole) != whole
    if may_round:
        is_clear = (lane_of(whole, FLOAT64) != other) | (abs(other) < _EXACT)
        trace.require(is_clear, "a whole number was too large to be compared with a float")


def comparing_type(dtype: np.dtype) -> np.dtype:
    """Whole numbers of any two types are compared by their values."""
    return UINT64 if dtype == UINT64 else INT64


def check_whole_operands(trace: Trace, ufunc: np.ufunc, operands: list[Lane]) -> None:
    if ufunc is np.power and operands[1].type.kind == "i":
        trace.require(operands[1] >= 0, "one of NumPy's whole numbers was raised to a negative power")
    if ufunc is np.reciprocal and operands[0].type.kind != "f":
        trace.require(operands[0] != 0, "it divided by zero")


def _power_of_int(trace: Trace, kinds: frozenset[type], base: Lane, exponent: Lane) -> Any:
    """An int's power is a float where the exponent is negative."""
    if trace.turns and exponent.constant is None and base.constant is not None:
        # Unrolled, its exponent may be a constant, and Python then computes a power of any size.
        raise Untraceable("a loop raises a whole number to a power that varies")
    most, event = trace.limit("a negative power", trace.place)
    negative, floats = trace.known(exponent < 0), [base.astype(FLOAT64), exponent.astype(FLOAT64)]
    estimate = compute(np.power, FLOAT64, *floats)
    if negative.constant or (
        negative.constant is None and (most > FIRST_LIMIT or exponent.node.operation == "negative")
    ):
        trace.require(~negative | (base != 0), "it divided by zero")
        trace.require(negative | (abs(estimate) < _EXACT), "a power that may be a float was too large to be exact")
        return number_of(estimate, float, *(() if negative.constant else kinds))
    # A number that is surely whole can be an index, so negative powers are compiled only once an episode has met one.
    trace.report(event, negative)
    if base.constant is not None and (size := abs(int(base.constant))) > 1:
        trace.require(exponent <= max(count for count in range(63) if size**count < 2**63), _TOO_LARGE)
    else:
        trace.require(negative | (abs(estimate) < _LARGEST_WHOLE), _TOO_LARGE)
    return number_of(compute(np.power, INT64, base, exponent), *kinds)


@cache
def _result_kinds(function: Callable[..., Any], given: tuple[frozenset[type], ...]) -> frozenset[type]:
    kinds = set()
    for combination in product(*given):
        try:
            with np.errstate(all="ignore"):
                is_deprecated = function is operator.invert and combination == (bool,)
                kinds.add(int if is_deprecated else type(function(*(kind(1) for kind in combination))))
        except TypeError:
            return frozenset()
    return frozenset(kinds)


def _check_as_python_does(trace: Trace, function: Callable[..., Any], operands: list[Lane], result: Lane) -> None:
    if function in (operator.truediv, operator.floordiv, operator.mod):
        trace.require(operands[1] != 0, "it divided by zero")
    elif result.type.kind == "f":
        if function is operator.pow:
            check_domain(trace, operands, result)
    elif function in (operator.lshift, operator.rshift):
        trace.require(operands[1] >= 0, "it shifted by a negative count")
        if function is operator.lshift:
            trace.require(result >> operands[1] == operands[0], _TOO_LARGE)
    elif function is operator.mul:
        a, b = sorted(operands, key=lambda operand: operand.constant is None)
        if a.constant is None:
            trace.require(abs(a.astype(FLOAT64) * b.astype(FLOAT64)) < _LARGEST_WHOLE, _TOO_LARGE)
        elif size := abs(int(a.constant)):
            trace.require(abs(b) <= (2**63 - 1) // size, _TOO_LARGE)
    elif function in (operator.add, operator.sub) and not any(map(_is_small, operands)):
        a, b = operands
        trace.require((a ^ result) & (b ^ (result if function is operator.add else a)) >= 0, _TOO_LARGE)


def _is_small(x: Lane) -> bool:
    return x.constant is not None and abs(int(x.constant)) < _LARGEST_COUNTED_STEP


def check_domain(trace: Trace, operands: list[Lane], result: Lane) -> None:
    """Python raises an error where NumPy would give NaN of numbers, or an infinity of finite numbers."""
    of_nan = any_of(operand != operand for operand in operands)
    of_infinity = any_of(abs(operand) == math.inf for operand in operands)
    fine = (abs(result) < math.inf) | of_nan | (of_infinity & (result == result))
    trace.require(fine, "a function was given a number outside its range")


def convert(trace: Trace, number: Any, dtype: np.dtype, checked: bool = False) -> Lane:
    """Convert a number to `dtype`. It must fit a whole type, but NumPy's whole numbers wrap unless `checked`."""
    if dtype.kind in "iu":
        bounds = np.iinfo(dtype)
        if type(number) is not Symbol and isinstance(number, int):
            trace.require(bounds.min <= number <= bounds.max, f"a number did not fit {dtype}")
        elif (value := lane_of(number)).type.kind == "f" or (
            (checked or int in kinds_of(number)) and not np.can_cast(value.type, dtype)
        ):
            check_fit(trace, value, dtype)
    return lane_of(number, dtype)


def check_fit(trace: Trace, value: Lane, dtype: np.dtype) -> None:
    """Require that the value's whole part is within the range of `dtype`, and of int64."""
    low, high = np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)
    if value.type.kind == "f":
        wide = value.astype(FLOAT64)
        fits = (wide > low - 1) & (wide < high + 1)
    else:
        own = np.iinfo(value.type.name)
        fits = (value >= max(low, own.min)) & (value <= min(high, own.max))
    trace.require(fits, f"a number did not fit {dtype}")


def whole_lane(trace: Trace, number: Any) -> Lane:
    """Return an index or a count, as int64."""
    if dtype_of(kinds_of(number)).kind == "f":
        if all(issubclass(kind, float | np.floating) for kind in kinds_of(number)):
            trace.fail("a float was used as an index")
        raise Untraceable("an index is sometimes a whole number and sometimes a float")
    return lane_of(number, INT64)


def position(trace: Trace, index: Any, length: Any) -> Lane:
    """Return an index as counted from the front, which must be below `length`."""
    place, size = whole_lane(trace, index), lane_of(length, INT64)
    place = select(trace.known(place < 0), place + size, place)
    trace.require((place >= 0) & (place < size), "an index was out of range")
    return place

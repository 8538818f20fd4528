"""`float`, `int`, `round` and the functions of `math`, on numbers that depend on the state."""

import math
import operator
from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np

from toddle.lanes import floor, rint
from toddle.lanes.arrays import UFUNCS
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import Lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.known.maths import compute
from toddle.tracing.known.sums import exact_sum, fused, hypotenuse
from toddle.tracing.objects.arrays import elements, merged_arrays
from toddle.tracing.objects.lists import fixed_values
from toddle.tracing.objects.numpy_calls import make_array, setting
from toddle.tracing.objects.plain import attempt
from toddle.tracing.objects.scalars import check_domain, convert, operate
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import PYTHON_KINDS, is_number, kinds_of, lane_of, number_of, type_name

_OF_FLOATS = "sin cos tan asin acos atan atan2 sinh cosh tanh exp expm1 log2 log10 log1p sqrt fmod"
_NEVER_RAISING = "fabs copysign radians degrees"
_MOST_DIGITS = 22
"""A float holds the powers of ten exactly up to this one."""


def scalar(trace: Trace, value: Any) -> Any:
    """Return what `float` and its like take: a number, or an array that NumPy lets stand for one."""
    value = trace.one(merged_arrays(trace, value))
    if type(value) is np.ndarray:
        attempt(trace, float, value)
        return number_of(elements(trace, value).item())
    if isinstance(value, Enum) and isinstance(value, int):
        return int(value)
    if not is_number(value):
        if value is None or type(value) in (list, tuple, dict):
            trace.fail(f"{type_name(value)} was used as a number")
        raise Untraceable(f"it makes a number of {type_name(value)}")
    return value


def as_kind(kind: type, trace: Trace, value: Any) -> Any:
    """Return `kind(value)`, for `float`, `int` and NumPy's scalar types."""
    value = trace.one(merged_arrays(trace, value))
    if kind not in PYTHON_KINDS and not is_number(value):
        array = make_array(trace, value, kind, copy=False)
        return array if array.ndim else number_of(elements(trace, array).item())
    return number_of(convert(trace, scalar(trace, value), np.dtype(kind), checked=kind is int), kind)


def _float(trace: Trace, value: Any) -> Lane:
    return lane_of(scalar(trace, value), FLOAT64)


def _of_floats(ufunc: np.ufunc, trace: Trace, *values: Any) -> Any:
    operands = [_float(trace, value) for value in values]
    result = compute(ufunc, FLOAT64, *operands)
    if ufunc.__name__ not in _NEVER_RAISING.split():
        check_domain(trace, operands, result)
    return number_of(result, float)


def _logarithm(trace: Trace, *values: Any) -> Any:
    logarithms = [_of_floats(np.log, trace, value) for value in values]
    return logarithms[0] if len(values) == 1 else operate(trace, operator.truediv, *logarithms)


def _power(trace: Trace, base: Any, exponent: Any) -> Any:
    return operate(trace, operator.pow, *(as_kind(float, trace, number) for number in (base, exponent)))


def _exact_sum(trace: Trace, items: Any) -> Any:
    terms = [_float(trace, item) for item in fixed_values(trace, trace.call(list, items))]
    return number_of(exact_sum(trace, terms), float)


def _whole(function: Callable[..., int], ufunc: np.ufunc, trace: Trace, value: Any) -> Any:
    number = scalar(trace, value)
    attempt(trace, function, next(iter(kinds_of(number)))(1) if len(kinds_of(number)) == 1 else 1)
    if function is not round and kinds_of(number) <= {np.int64, np.uint64}:
        number = as_kind(float, trace, number)  # `math` takes NumPy's whole numbers for floats.
    if (x := lane_of(number)).type.kind == "f":
        number = number_of(compute(ufunc, x.type, x))
    return as_kind(int, trace, number)


def _test(name: str, trace: Trace, value: Any) -> Any:
    return number_of(UFUNCS[name](_float(trace, value)), bool)


def rounded(trace: Trace, number: Any, ndigits: Any = None) -> Any:
    """Do what `round` does."""
    if (digits := setting(trace, ndigits)) is None:
        return _whole(round, np.rint, trace, number)
    number = scalar(trace, number)
    x, kinds = lane_of(number), kinds_of(number)
    if not kinds & PYTHON_KINDS:
        attempt(trace, round, x.type.type(1), digits)
        return trace.call(np.round, number, digits)
    if not 0 <= digits <= _MOST_DIGITS:
        raise Untraceable(f"it rounds to {digits} digits")
    if x.type.kind != "f":
        return operate(trace, operator.pos, number)
    # Python rounds the exact product, so what the product lost decides an apparent tie.
    scale = 10.0**digits
    scaled = x * scale
    lost = fused(x, scale, -scaled)
    tied = (scaled - floor(scaled) == 0.5) & (lost != 0)
    nearest = select(tied, UFUNCS["copysign"](floor(scaled) + (lost > 0), x), rint(scaled))
    result = select(abs(scaled) < 2.0**53, nearest / scale, x)
    if not kinds <= PYTHON_KINDS:
        trace.require_types((result != rint(scaled) / scale) & (x == x))  # NumPy's floats round the rounded product.
    return number_of(result, *(kinds - {bool} | {int} if bool in kinds else kinds))


MATH: dict[Callable[..., Any], Callable[..., Any]] = {
    **{
        getattr(math, name): partial(_of_floats, getattr(np, name)) for name in f"{_OF_FLOATS} {_NEVER_RAISING}".split()
    },
    **{
        getattr(math, name): partial(_whole, getattr(math, name), getattr(np, name))
        for name in ("floor", "ceil", "trunc")
    },
    **{getattr(math, name): partial(_test, name) for name in ("isnan", "isinf", "isfinite")},
    math.log: _logarithm,
    math.pow: _power,
    math.fsum: _exact_sum,
    math.hypot: lambda trace, *sides: number_of(hypotenuse(*(_float(trace, side) for side in sides)), float),
}

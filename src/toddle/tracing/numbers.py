"""`float`, `int`, `round` and the functions of `math`, on numbers that depend on the state."""

import math
from collections.abc import Callable
from enum import Enum
from functools import partial, reduce
from typing import Any

import numpy as np

from toddle.lanes import floor, rint
from toddle.lanes.arrays import UFUNCS
from toddle.lanes.operations import FLOAT64, INT64
from toddle.lanes.values import Lane, select
from toddle.tracing.arrays import elements, merged_arrays
from toddle.tracing.errors import Untraceable
from toddle.tracing.numpy_calls import make_array, setting
from toddle.tracing.plain import attempt
from toddle.tracing.scalars import check_domain, convert
from toddle.tracing.trace import Trace
from toddle.tracing.values import PYTHON_KINDS, is_number, kinds_of, lane_of, number_of, type_name

_UFUNC_NAMES = {"asin": "arcsin", "acos": "arccos", "atan": "arctan", "atan2": "arctan2", "pow": "power"}
_OF_FLOATS = (
    "sin cos tan asin acos atan atan2 sinh cosh tanh exp expm1 log2 log10 log1p sqrt pow fabs fmod copysign "
    "radians degrees"
)
_MOST_DIGITS = 7


def scalar(trace: Trace, value: Any) -> Any:
    """What `float` and its like take: a number, or an array that NumPy lets stand for one."""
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
    """`kind(value)`, for `float`, `int` and NumPy's scalar types."""
    value = trace.one(merged_arrays(trace, value))
    if kind not in PYTHON_KINDS and not is_number(value):
        array = make_array(trace, value, kind, copy=False)
        return array if array.ndim else number_of(elements(trace, array).item())
    return number_of(convert(trace, scalar(trace, value), np.dtype(kind)), kind)


def _float(trace: Trace, value: Any) -> Lane:
    return lane_of(scalar(trace, value), FLOAT64)


def _of_floats(function: Callable[..., Lane], trace: Trace, *values: Any) -> Any:
    operands = [_float(trace, value) for value in values]
    check_domain(trace, operands, result := function(*operands))
    return number_of(result, float)


def _whole(name: str, trace: Trace, value: Any) -> Any:
    number = scalar(trace, value)
    rounded = number_of(UFUNCS[name](lane_of(number))) if lane_of(number).type.kind == "f" else number
    return number_of(convert(trace, rounded, INT64), int)


def _test(name: str, trace: Trace, value: Any) -> Any:
    return number_of(UFUNCS[name](_float(trace, value)), bool)


def rounded(trace: Trace, number: Any, ndigits: Any = None) -> Any:
    """`round`."""
    if (digits := setting(trace, ndigits)) is None:
        return _whole("rint", trace, number)
    number = scalar(trace, number)
    x, scale = lane_of(number), 10.0**digits
    if digits < 0 or (digits > _MOST_DIGITS and float in kinds_of(number)):
        raise Untraceable(f"it rounds to {digits} digits")
    if x.type.kind != "f":
        return number
    scaled = x * scale
    nearest = rint(scaled)
    if kinds_of(number) <= PYTHON_KINDS:
        # Python rounds the exact product, so what the product lost decides an apparent tie (Dekker's splitting).
        head = x * (2**27 + 1) - (x * (2**27 + 1) - x)
        lost = (head * scale - scaled) + (x - head) * scale
        tied = (scaled - floor(scaled) == 0.5) & (lost != 0)
        nearest = select(tied, floor(scaled) + (lost > 0), nearest)
    return number_of(nearest / scale, *kinds_of(number))


MATH: dict[Callable[..., Any], Callable[..., Any]] = {
    **{getattr(math, name): partial(_of_floats, UFUNCS[_UFUNC_NAMES.get(name, name)]) for name in _OF_FLOATS.split()},
    **{getattr(math, name): partial(_whole, name) for name in ("floor", "ceil", "trunc")},
    **{getattr(math, name): partial(_test, name) for name in ("isnan", "isinf", "isfinite")},
    math.log: partial(_of_floats, lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base)),
    math.hypot: partial(_of_floats, lambda *sides: np.sqrt(reduce(np.add, [side * side for side in sides]))),
}

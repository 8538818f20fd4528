"""The functions that native tasks are written in. Each takes numbers, lane values, or arrays of either.

All of them pass NaN on, so that a failure cannot hide.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from toddle.lanes.numbers import Number, as_number
from toddle.lanes.operations import OPERATIONS
from toddle.lanes.values import Lane, NumPyOperand, apply, select


def function_for(operation: str) -> Callable[..., Any]:
    meaning: Any = OPERATIONS[operation].meaning

    def function(*values: Any) -> Any:
        if any(isinstance(value, np.ndarray) and value.dtype == object for value in values):
            return each(function, *values)
        return apply(operation, *values) if any(isinstance(value, Lane) for value in values) else meaning(*values)

    function.__name__ = operation
    return function


sin, cos, tanh, exp, log, sqrt, arctan2, floor, rint = map(
    function_for, ("sin", "cos", "tanh", "exp", "log", "sqrt", "arctan2", "floor", "rint")
)
_wrap_angle = function_for("wrap_angle")


def wrap_angle(x: Any) -> Any:
    """Return the same angle between -π and π. Wrap an angle that can grow without end, or float32 loses its digits."""
    wrapped = _wrap_angle(x)
    return as_number(wrapped[()]) if type(wrapped) is np.ndarray else wrapped


def each(function: Callable[..., Any], *values: Any) -> Any:
    """Apply `function` to the elements of arrays, broadcast together."""
    return NumPyOperand.handlers["each"](function, *values)


def where(condition: Any, a: Any, b: Any) -> Any:
    """Return `a` where the condition holds, and `b` elsewhere. Both are always computed."""
    if isinstance(condition, np.ndarray) or (
        isinstance(condition, Lane) and (isinstance(a, np.ndarray) or isinstance(b, np.ndarray))
    ):
        return each(where, condition, a, b)
    if isinstance(condition, Lane):
        return select(condition, a, b)
    chosen = a if condition else b
    return as_number(float(chosen) if type(chosen) is int else chosen) if isinstance(condition, Number) else chosen


def clip(x: Any, low: Any, high: Any) -> Any:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def minimum(a: Any, b: Any) -> Any:
    return where((a < b) | (a != a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return where((a > b) | (a != a), a, b)


def sign(x: Any) -> Any:
    size = where((x > 0) | (x < 0), 1, abs(x))
    return where(x < 0, -size, size)

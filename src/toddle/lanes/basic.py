"""Choosing and rounding without branches. All of these pass NaN on, so that a failure cannot hide."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from toddle.lanes.values import Lane, Number

ROUNDER = 1.5 * 2**23
"""Adding this rounds a float32 below 2**22 to a whole number, which is left in the sum's low bits."""


def on_lanes(on_numbers: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Mark a function as the lane version of `on_numbers`, which still serves calls with plain numbers."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def either(*arguments: Any) -> Any:
            for argument in arguments:
                if isinstance(argument, Number):
                    return function(*map(argument.lanes.number, arguments))
            return on_numbers(*arguments)

        return either

    return decorate


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, and `b` elsewhere. Both are always computed."""
    if isinstance(condition, Number):
        return condition.lanes.truth(condition).select(a, b)
    return a if condition else b


def clip(x: Any, low: Any, high: Any) -> Any:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def minimum(a: Any, b: Any) -> Any:
    return where((a < b) | (a != a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return where((a > b) | (a != a), a, b)


def sign(x: Any) -> Any:
    return where(x > 0, 1.0, where(x < 0, -1.0, x))


@on_lanes(np.rint)
def rint(x: Lane) -> Lane:
    """The nearest whole number, with ties to even."""
    size = abs(x)
    rounded = ((size + 2.0**23) - 2.0**23).bits() | (x.bits() & 0x80000000)
    return where(size < 2.0**23, rounded.as_float(), x)


@on_lanes(np.floor)
def floor(x: Lane) -> Lane:
    nearest = rint(x)
    return nearest - (nearest > x)


@on_lanes(np.sqrt)
def sqrt(x: Lane) -> Lane:
    return x.lanes.call("sqrt", x)

"""Plain numbers that behave as lane values do, for a native task's Gymnasium form.

Python's own would not do, since `~True` is -2 and `1 / 0.0` raises. Nor would NumPy's, whose `True + True` is True.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def as_number(value: Any) -> Any:
    """Return a float as a `Number` and a boolean as a `Truth`. Anything else stays as it is."""
    if isinstance(value, float):
        return Number(value)
    return Truth(value) if isinstance(value, bool | np.bool_) else value


def _arithmetic(name: str) -> Callable[..., Any]:
    method = getattr(np.float64, name)
    return lambda *operands: as_number(method(*map(_plain, operands)))


def _plain(value: Any) -> Any:
    return np.float64(float(value)) if isinstance(value, Number) else value


class Number(np.float64):
    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        logical = ufunc.__name__.startswith(("bitwise", "invert"))
        operands = (np.bool_(x) if logical and isinstance(x, Truth) else _plain(x) for x in inputs)
        return as_number(getattr(ufunc, method)(*operands, **options))

    def __hash__(self) -> int:
        return hash(float(self))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Number, _method, _arithmetic(_method))
for _name in ("neg", "pos", "abs", "lt", "le", "gt", "ge", "eq", "ne"):
    setattr(Number, f"__{_name}__", _arithmetic(f"__{_name}__"))


class Truth(Number):
    """0 or 1, with the operators of logic."""

    def __invert__(self) -> Truth:
        return Truth(not self)

    def __and__(self, other: Any) -> Any:
        return as_number(np.logical_and(bool(self), other))

    def __or__(self, other: Any) -> Any:
        return as_number(np.logical_or(bool(self), other))

    def __xor__(self, other: Any) -> Any:
        return as_number(np.logical_xor(bool(self), other))

    def __index__(self) -> int:
        return int(bool(self))

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


class NumberGenerator:
    """A NumPy generator whose single draws are `Number`s."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def __getattr__(self, name: str) -> Callable[..., Any]:
        draw = getattr(self._generator, name)
        return lambda *arguments, **options: as_number(draw(*arguments, **options))

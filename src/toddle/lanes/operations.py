"""The operations that a graph is made of. NumPy gives each its name and its meaning."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

BOOL, INT32, INT64, UINT32, UINT64, FLOAT32, FLOAT64 = map(
    np.dtype, (bool, np.int32, np.int64, np.uint32, np.uint64, np.float32, np.float64)
)


class Operation(NamedTuple):
    meaning: Callable[..., Any] | None
    """The operation as a function of NumPy values, or None if it has none."""
    cost: int = 1
    """The operation's rough cost, in multiply-adds."""


def _as_in_numpy(names: str, cost: int = 1) -> dict[str, Operation]:
    return {name: Operation(getattr(np, name), cost) for name in names.split()}


def _multiply_add(a: Any, b: Any, c: Any) -> Any:
    return (np.multiply(a, b, dtype=np.float64) + c).astype(c.dtype)


@np.vectorize(otypes=[float])
def _fused(a: float, b: float, c: float) -> float:
    try:
        return math.fma(a, b, c)
    except ArithmeticError, ValueError:  # Python raises where the processor gives an infinity or NaN.
        return a * b + c


def _wrap_angle(x: Any) -> Any:
    return np.where(np.abs(x) <= np.pi, x, np.arctan2(np.sin(x), np.cos(x)))


LIBRARY_CALLS = {
    "arccosh": "acosh", "arcsinh": "asinh", "arctanh": "atanh", "cbrt": "cbrt",
    "cosh": "cosh", "exp2": "exp2", "expm1": "expm1", "hypot": "hypot", "log10": "log10", "log1p": "log1p",
    "log2": "log2", "power": "pow", "sinh": "sinh",
}  # fmt: skip
"""Rarer functions, which C's maths library computes a lane at a time, by their names there."""
DERIVED_FUNCTIONS = ("tan", "arcsin", "arccos")
"""These functions are computed from `sin`, `cos` and `arctan2`, in float64."""

OPERATIONS: dict[str, Operation] = {
    **_as_in_numpy("add subtract multiply negative absolute floor rint trunc where"),
    **_as_in_numpy("less less_equal equal bitwise_and bitwise_or bitwise_xor invert left_shift right_shift"),
    **_as_in_numpy("divide sqrt", 4),
    **_as_in_numpy("sin cos tanh exp log arctan2 fmod remainder floor_divide", 14),
    **_as_in_numpy(" ".join(DERIVED_FUNCTIONS), 50),
    **_as_in_numpy(" ".join(LIBRARY_CALLS), 300),
    "wrap_angle": Operation(_wrap_angle, 4),
    "multiply_add": Operation(_multiply_add),
    "exact_multiply_add": Operation(lambda a, b, c: _fused(a, b, c).astype(c.dtype)[()]),
    # The rest are not functions of their operands alone. `lanes.interpreter` gives their meanings.
    **dict.fromkeys(("input", "constant", "undefined", "entries", "view", "result"), Operation(None, 0)),
    **dict.fromkeys(("load", "store"), Operation(None, 4)),
    **dict.fromkeys(("convert", "when", "loop"), Operation(None)),
    "lookup": Operation(None, 8),
    "library_call": Operation(None, 300),
    # What `lanes.llvm` and the engines add on the way to machine code.
    **dict.fromkeys(("truncated_divide", "handwritten"), Operation(None)),
}

COMPARISONS = frozenset(("less", "less_equal", "equal"))
BITWISE = frozenset(("bitwise_and", "bitwise_or", "bitwise_xor", "invert"))
COMMUTATIVE = frozenset(("add", "multiply", "equal", "bitwise_and", "bitwise_or", "bitwise_xor"))
OF_FLOATS = frozenset(
    ("divide", "sqrt", "sin", "cos", "tanh", "exp", "log", "arctan2", "wrap_angle", "multiply_add", *LIBRARY_CALLS)
).union(DERIVED_FUNCTIONS)
"""These operations turn whole numbers into floats first."""
LOOSENED = frozenset(("add", "subtract", "multiply", "negative", "divide", "sqrt", "sin", "cos", "wrap_angle"))
"""These operations are computed in a quicker way under `fast_math`, which their `detail` then records."""

"""Operations that no processor has an instruction for, written in those that it has."""

import math
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from toddle.lanes.arrays import UFUNCS
from toddle.lanes.control import call, when
from toddle.lanes.folding import record
from toddle.lanes.functions import floor, sqrt, where
from toddle.lanes.graph import fast_math
from toddle.lanes.llvm import elementary
from toddle.lanes.operations import FLOAT32, FLOAT64, LIBRARY_CALLS
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, apply, lane

_copysign = UFUNCS["copysign"]
MATHS_SYMBOLS = frozenset(
    name + suffix
    for name in (*LIBRARY_CALLS.values(), "sin", "cos", "tan", "atan2", "fmod", "fma", "floor", "rint", "trunc")
    for suffix in ("", "f")
) - {"hypotf"}
"""The functions of C's maths library that compiled code may call. LLVM calls the last four on older CPUs."""


def expanded(program: Program, but: Collection[str] = ()) -> Program:
    """Return the program with each such operation written out, except the operations named in `but`."""
    expansions = {name: expansion for name, expansion in _EXPANSIONS.items() if name not in but}
    return Program.trace(lambda *inputs: call(program, inputs, expansions), program.input_types)


def _machine(operation: str, *operands: Lane, detail: str | None = None) -> Lane:
    return Lane(record(operation, operands[0].type, tuple(operand.node for operand in operands), detail))


def _library(name: str, *operands: Lane) -> Lane:
    return _machine("library_call", *operands, detail=name)


def _series(function: Callable[..., Lane], _: object, *operands: Lane) -> Lane:
    with fast_math():
        return function(*operands)


def _periodic(function: Callable[[Lane], Lane], far: Callable[[Lane], Lane], fast: bool, x: Lane) -> Lane:
    near = _series(function, None, x)
    return near if fast else when(abs(x) > elementary.LARGEST_ANGLE, lambda: [far(x)], [near], rare=True)[0]


def _whole_division(a: Lane, b: Lane) -> tuple[Lane, Lane]:
    """The truncated quotient and its remainder. Both are 0 for a divisor of 0, where the processor would stop."""
    turns = (b == -1) if a.type.kind == "i" else lane(False, bool)
    quotient = _machine("truncated_divide", a, where((b == 0) | turns, 1, b))
    quotient = where(b == 0, 0, where(turns, -a, quotient))
    return quotient, where(b == 0, 0, a - quotient * b)


def _fmod(a: Lane, b: Lane) -> Lane:
    """Return the exact remainder, with the sign of `a`."""
    if a.type.kind != "f":
        return _whole_division(a, b)[1]
    size, period = abs(a), abs(b)
    count = floor(size / period)
    # The division may have rounded up to a whole number. Either remainder is exact, being rounded only once.
    rest, one_more = (_machine("exact_multiply_add", -times, period, size) for times in (count, count - 1))
    quick = _copysign(where(rest < 0, one_more, rest), a)
    hard = (count >= 2 ** np.finfo(a.type).nmant) | (period == math.inf)
    return when(hard, lambda: [_library("fmod", a, b)], [quick], rare=True)[0]


def _overshoots(rest: Lane, b: Lane) -> Lane:
    """Whether the truncated quotient is above the floored one."""
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(_: None, a: Lane, b: Lane) -> Lane:
    if a.type.kind != "f" and b.constant is not None and b.constant > 0 and int(b.constant).bit_count() == 1:
        return a & (b - 1)
    rest = _fmod(a, b)
    rest = where(_overshoots(rest, b), rest + b, rest)
    return where(rest == 0, _copysign(rest, b), rest) if a.type.kind == "f" else rest


def _floor_divide(_: None, a: Lane, b: Lane) -> Lane:
    if a.type.kind != "f":
        quotient, rest = _whole_division(a, b)
        return where(_overshoots(rest, b), quotient - 1, quotient)
    # As CPython and NumPy do it, so that the quotient goes with the remainder.
    rest = _fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_overshoots(rest, b), quotient - 1, quotient)
    whole = where(quotient - floor(quotient) > 0.5, floor(quotient) + 1, floor(quotient))
    return where(b == 0, a / b, where(quotient == 0, _copysign(quotient, a / b), whole))


def _shift(operation: str, _: None, x: Lane, count: Lane) -> Lane | None:
    """LLVM leaves a shift past the type's width undefined, where NumPy shifts every bit out."""
    bits = 8 * x.type.itemsize
    inside = (count >= 0) & (count < bits)
    if inside.constant:
        return None
    emptied = where(x < 0, lane(-1, x.type), 0) if operation == "right_shift" and x.type.kind == "i" else 0
    return where(inside, apply(operation, x, count & (bits - 1)), emptied)


def _hypot(_: None, x: Lane, y: Lane) -> Lane:
    """Windows has no `hypotf`. In float64 the squares of float32 numbers are exact, and cannot overflow."""
    if x.type != FLOAT32:
        return _library("hypot", x, y)
    a, b = x.astype(FLOAT64), y.astype(FLOAT64)
    with fast_math(False):
        return where((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, sqrt(a * a + b * b).astype(FLOAT32))


def _far_wrap(x: Lane) -> Lane:
    return _library("atan2", _library("sin", x), _library("cos", x))


_EXPANSIONS: dict[str, Callable[..., Lane | None]] = {
    **{name: partial(_series, partial(_library, c_name)) for name, c_name in LIBRARY_CALLS.items()},
    **{name: partial(_series, getattr(elementary, name)) for name in ("tanh", "exp", "log", "arctan2")},
    **{name: partial(_series, getattr(elementary, name)) for name in ("arcsin", "arccos")},
    **{name: partial(_periodic, getattr(elementary, name), partial(_library, name)) for name in ("sin", "cos", "tan")},
    **{name: partial(_shift, name) for name in ("left_shift", "right_shift")},
    "wrap_angle": partial(_periodic, elementary.wrap_angle, _far_wrap),
    "hypot": _hypot,
    "fmod": lambda _, a, b: _fmod(a, b),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
}

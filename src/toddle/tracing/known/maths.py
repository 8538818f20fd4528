"""NumPy's ufuncs on single lane values, to the last bit wherever a result is likely to be floored or compared."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from toddle.lanes import rint
from toddle.lanes.arrays import UFUNCS
from toddle.lanes.control import call, loop, when
from toddle.lanes.folding import record
from toddle.lanes.operations import BOOL, FLOAT32, FLOAT64, UINT64
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, apply, lane, select
from toddle.tracing.errors import Untraceable

_NEAR = 1e-13


def _near_a_multiple(unit: float) -> Callable[[Lane], Lane]:
    return lambda x: abs(x * (1 / unit) - rint(x * (1 / unit))) < _NEAR * abs(x)


_ROUND_RESULTS: dict[np.ufunc, Callable[[Lane], Lane]] = {
    **dict.fromkeys((np.sin, np.cos), lambda x: abs(abs(x) - 0.5) < _NEAR),
    **dict.fromkeys((np.tan, np.exp, np.log), _near_a_multiple(1)),
    **dict.fromkeys((np.arcsin, np.arccos, np.arctan, np.arctan2), _near_a_multiple(math.pi / 12)),
}
"""The quick series may miss the last bit, so C's library computes the results that are nearly round numbers."""
_ROUNDED_ONCE = frozenset((np.tanh, *_ROUND_RESULTS))
"""In float32 these are computed in float64, which comes nearer to NumPy's results than the quick series do."""


def compute(ufunc: np.ufunc, dtype: np.dtype, *operands: Lane) -> Lane:
    """Compute one element of a ufunc's result, whose type is `dtype`."""
    if ufunc.__name__ not in UFUNCS:
        raise Untraceable(f"it calls np.{ufunc.__name__} on the state")
    if ufunc in (np.power, np.float_power):
        return _power(*operands) if dtype.kind == "f" else _whole_power(*operands)
    if dtype == FLOAT32 and ufunc in _ROUNDED_ONCE:
        return _quick(ufunc, *(operand.astype(FLOAT64) for operand in operands)).astype(FLOAT32)
    if ufunc in _ROUND_RESULTS:
        return call(_careful(ufunc), operands)[0]
    if ufunc is np.divide:
        operands = tuple(map(_with_librarys_logarithm, operands))
    elif dtype == BOOL and len({operand.type for operand in operands}) > 1:
        # A uint64 meets an int64, and is the larger if that is negative.
        signed = next(operand for operand in operands if operand.type != UINT64)
        if_negative = ufunc(*(operand is not signed for operand in operands))
        return select(signed < 0, if_negative, compute(ufunc, dtype, *(x.astype(UINT64) for x in operands)))
    return lane(UFUNCS[ufunc.__name__](*operands), dtype)


def _quick(ufunc: np.ufunc, *operands: Lane) -> Lane:
    """Compute the function by its series. The sine's series loses the sign of a zero."""
    result = UFUNCS[ufunc.__name__](*operands)
    return select(operands[0] == 0, operands[0], result) if ufunc is np.sin else result


def _from_library(ufunc: np.ufunc, *operands: Lane) -> Lane:
    return Lane(record("library_call", FLOAT64, tuple(x.node for x in operands), ufunc.__name__.replace("arc", "a")))


@cache
def _careful(ufunc: np.ufunc) -> Program:
    """Compute the function in float64. It is one program, so that equal calls become one node."""

    def function(*operands: Lane) -> list[Lane]:
        quick = _quick(ufunc, *operands)
        return when(_ROUND_RESULTS[ufunc](quick), lambda: [_from_library(ufunc, *operands)], [quick], rare=True)

    return Program.trace(function, [FLOAT64] * ufunc.nin, FLOAT64)


def _with_librarys_logarithm(x: Lane) -> Lane:
    """A quotient of logarithms is a logarithm to another base, whose last bit decides `int(log(1000) / log(10))`."""
    body = next(step.detail for step in _careful(np.log).instructions if step.operation == "when")
    if x.node.operation == "result" and (block := x.node.operands[0]).detail is body:
        return _from_library(np.log, Lane(block.operands[-1]))
    return x


def _power(base: Lane, exponent: Lane) -> Lane:
    """These few powers round once, as C's `pow` nearly always does. A product of three would round twice."""
    return base**exponent if exponent.constant in (-1, 0, 0.5, 1, 2) else apply("power", base, exponent)


def _whole_power(base: Lane, exponent: Lane) -> Lane:
    """Raise by repeated squaring, which wraps around as NumPy's power does. The exponent is not negative."""
    one = lane(1, base.type)
    if base.constant == 2:
        return one << exponent

    def turn(result: Lane, factor: Lane, rest: Lane) -> tuple[list[Lane], Lane]:
        return [select(rest & 1, result * factor, result), factor * factor, rest >> 1], rest > 1

    values, again = [one, base, exponent], lane(True, BOOL)
    if exponent.constant is None:
        return loop(turn, values, 8 * base.type.itemsize)[0]
    while again:
        values, again = turn(*values)
    return values[0]

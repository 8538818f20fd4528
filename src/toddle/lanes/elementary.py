"""Elementary functions from multiply-adds, good to about 1e-6. A call to libm would take one lane at a time.

The coefficients of sin, cos, tanh and arctan2 are minimax fits over the reduced ranges; the rest are Taylor series.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from toddle.lanes.basic import ROUNDER, clip, maximum, minimum, on_lanes, where
from toddle.lanes.values import Lane, Word

_SINE = (1.0, -0.1666665631179154, 0.008332998101230822, -0.00019805232543597048, 2.597007504772861e-06)
_COSINE = (1.0, -0.4999992674957486, 0.0416638271805109, -0.0013854615125149725, 2.3163035610673788e-05)
_TANH_ABOVE = (1.0, 0.1232169332573872, 0.00229266397495445, 3.9936891260297894e-06)
_TANH_BELOW = (1.0, 0.45654355461677276, 0.021149829821205543, 0.00014393551074628553)
_ARCTAN = (
    1.0,
    -0.33331658938301006,
    0.19962702284517514,
    -0.1397657142834098,
    0.09794202671002408,
    -0.057773101640998234,
    0.023039765205278707,
    -0.004355295155061813,
)


def _polynomial(x: Lane, coefficients: Sequence[float]) -> Lane:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = x * total + coefficient
    return total


def _reduce(x: Lane, period: float) -> tuple[Lane, Word]:
    """`x` less its nearest multiple of `period`, and a word that ends in that multiple's bits."""
    rounded = x * (1 / period) + ROUNDER
    multiple = rounded - ROUNDER
    # The period is taken off in two parts, the first short enough for its multiples to be exact.
    head = round(period * 64) / 64
    return (x - multiple * head) - multiple * (period - head), rounded.bits()


def _flip_if_odd(x: Lane, multiple: Word) -> Lane:
    return (x.bits() ^ (multiple << 31)).as_float()


@on_lanes(np.sin)
def sin(x: Lane) -> Lane:
    rest, half_turns = _reduce(x, math.pi)
    return _flip_if_odd(rest * _polynomial(rest * rest, _SINE), half_turns)


@on_lanes(np.cos)
def cos(x: Lane) -> Lane:
    rest, half_turns = _reduce(x, math.pi)
    return _flip_if_odd(_polynomial(rest * rest, _COSINE), half_turns)


@on_lanes(lambda x: x - math.tau * np.rint(x / math.tau))
def wrap_angle(x: Lane) -> Lane:
    """The same angle between -π and π. Wrap an angle that can grow without end, or float32 loses its digits."""
    return _reduce(x, math.tau)[0]


@on_lanes(np.tanh)
def tanh(x: Lane) -> Lane:
    x = clip(x, -7.0, 7.0)
    square = x * x
    return x * _polynomial(square, _TANH_ABOVE) / _polynomial(square, _TANH_BELOW)


@on_lanes(np.exp)
def exp(x: Lane) -> Lane:
    """Zero below -86, where float32 would soon turn denormal and slow."""
    rest, power = _reduce(clip(x, -86.0, 89.0), math.log(2))
    # Half the power of two, doubled afterwards, so that the top of the range overflows as it should.
    doubled = _polynomial(rest, [2 / math.factorial(n) for n in range(7)])
    return where(x < -86.0, 0.0, doubled * ((power + 126) << 23).as_float())


@on_lanes(np.log)
def log(x: Lane) -> Lane:
    """Takes denormal numbers for zero."""
    root_half = 0x3F3504F3  # the bits of sqrt(1/2), so that the mantissa lies on both sides of 1
    shifted = x.bits() + (0x3F800000 - root_half)
    power, mantissa = ((shifted >> 23) - 127).value(), ((shifted & 0x7FFFFF) + root_half).as_float()
    ratio = (mantissa - 1) / (mantissa + 1)
    result = ratio * _polynomial(ratio * ratio, (2, 2 / 3, 2 / 5, 2 / 7)) + power * math.log(2)
    return where(x < 2.0**-126, where(x < 0, math.nan, -math.inf), where(x < math.inf, result, x))


@on_lanes(np.arctan2)
def arctan2(y: Lane, x: Lane) -> Lane:
    larger = maximum(abs(x), abs(y))
    ratio = minimum(abs(x), abs(y)) / where(larger == 0, 1.0, larger)
    angle = ratio * _polynomial(ratio * ratio, _ARCTAN)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = where(x.bits() < 0, math.pi - angle, angle)
    return where(y.bits() < 0, -angle, angle)

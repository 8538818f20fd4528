"""Elementary functions from multiply-adds. A call to C's maths library would take one lane at a time.

In float32 the coefficients of sin, cos, tanh and arctan2 are minimax fits. The rest are Taylor series.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from toddle.lanes.functions import clip, maximum, minimum, sqrt, where
from toddle.lanes.operations import FLOAT32, FLOAT64
from toddle.lanes.values import Lane, lane

LARGEST_ANGLE = 1e4
"""Past this angle, `sin`, `cos` and `wrap_angle` lose digits."""

_PI = Fraction("3.14159265358979323846264338327950288419716939937510")
_LOG_2 = Fraction("0.69314718055994530941723212145817656807550013436026")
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


def _bits(x: Lane) -> Lane:
    return x.view(f"i{x.type.itemsize}")


def _reduce(x: Lane, period: Fraction) -> tuple[Lane, Lane]:
    """Return `x` less its nearest multiple of `period`, and a whole number that ends in that multiple's bits."""
    rounder = 1.5 * 2 ** np.finfo(x.type).nmant  # a sum with this has no fraction, and counts in its low bits
    rounded = x * float(1 / period) + rounder
    multiple = rounded - rounder
    # The period is taken off in parts, all but the last short enough for their multiples to be exact.
    for scale in (2**6,) if x.type == FLOAT32 else (2**32, 2**64):
        head = Fraction(round(period * scale), scale)
        x, period = x - multiple * float(head), period - head
    return x - multiple * float(period), _bits(rounded)


def _flip_if_odd(x: Lane, multiple: Lane) -> Lane:
    return (_bits(x) ^ (multiple << (8 * x.type.itemsize - 1))).view(x.type)


def _sine_after(x: Lane, quarter_turns: int) -> Lane:
    """Return a float64 sine, some quarter turns on. A series for each quarter keeps the digits of small results."""
    rest, quarters = _reduce(x, _PI / 2)
    square, quarters = rest * rest, quarters + quarter_turns
    sine = rest + rest * square * _polynomial(square, [(-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9)])
    cosine = _polynomial(square, [(-1) ** n / math.factorial(2 * n) for n in range(9)])
    return _flip_if_odd(where((quarters & 1) == 1, cosine, sine), quarters >> 1)


def sin(x: Lane) -> Lane:
    if x.type != FLOAT32:
        return _sine_after(x, 0)
    rest, half_turns = _reduce(x, _PI)
    return _flip_if_odd(rest * _polynomial(rest * rest, _SINE), half_turns)


def cos(x: Lane) -> Lane:
    if x.type != FLOAT32:
        return _sine_after(x, 1)
    rest, half_turns = _reduce(x, _PI)
    return _flip_if_odd(_polynomial(rest * rest, _COSINE), half_turns)


def tan(x: Lane) -> Lane:
    wide = x.astype(FLOAT64)
    return where(x == 0, x, (sin(wide) / cos(wide)).astype(x.type))


def arcsin(x: Lane) -> Lane:
    wide = x.astype(FLOAT64)
    return arctan2(wide, sqrt((1 - wide) * (1 + wide))).astype(x.type)


def arccos(x: Lane) -> Lane:
    wide = x.astype(FLOAT64)
    return arctan2(sqrt((1 - wide) * (1 + wide)), wide).astype(x.type)


def wrap_angle(x: Lane) -> Lane:
    return _reduce(x, 2 * _PI)[0]


def tanh(x: Lane) -> Lane:
    if x.type == FLOAT32:
        x = clip(x, -7.0, 7.0)
        square = x * x
        return x * _polynomial(square, _TANH_ABOVE) / _polynomial(square, _TANH_BELOW)
    twice = 2 * clip(x, -20.0, 20.0)
    series = twice * _polynomial(twice, [1 / math.factorial(n) for n in range(1, 16)])
    growth = where(abs(twice) < 0.5, series, exp(twice) - 1)
    return growth / (growth + 2)


def exp(x: Lane) -> Lane:
    """The result is zero where it would soon turn denormal, and slow."""
    info = np.finfo(x.type)
    lowest, highest, terms = (-86.0, 89.0, 7) if x.type == FLOAT32 else (-707.0, 710.0, 14)
    rest, power = _reduce(clip(x, lowest, highest), _LOG_2)
    # Half the power of two, doubled afterwards, so that the top of the range overflows as it should.
    doubled = _polynomial(rest, [2 / math.factorial(n) for n in range(terms)])
    return where(x < lowest, 0.0, doubled * ((power + (info.maxexp - 2)) << info.nmant).view(x.type))


def log(x: Lane) -> Lane:
    """Denormal numbers count as zero."""
    info = np.finfo(x.type)
    # Mantissas start at sqrt(1/2), so that they lie on both sides of 1.
    root_half = int(x.type.type(0.5**0.5).view(_bits(x).type))
    shifted = _bits(x) - root_half
    power, mantissa = (shifted >> info.nmant).astype(x.type), ((shifted & (2**info.nmant - 1)) + root_half).view(x.type)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = [2 / (2 * n + 1) for n in range(4 if x.type == FLOAT32 else 11)]
    result = ratio * _polynomial(ratio * ratio, series) + power * math.log(2)
    return where(x < info.tiny, where(x < 0, math.nan, lane(-math.inf, x.type)), where(x < math.inf, result, x))


def arctan2(y: Lane, x: Lane) -> Lane:
    smaller, larger = minimum(abs(x), abs(y)), maximum(abs(x), abs(y))
    ratio = where(larger == 0, larger, where(smaller == larger, 1.0, smaller / larger))
    if x.type == FLOAT32:
        angle = ratio * _polynomial(ratio * ratio, _ARCTAN)
    else:
        steep = ratio > math.tan(math.pi / 8)
        ratio = where(steep, (ratio - 1) / (ratio + 1), ratio)
        angle = ratio * _polynomial(ratio * ratio, [(-1) ** n / (2 * n + 1) for n in range(21)])
        angle = where(steep, angle + math.pi / 4, angle)
    angle = where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = where(_bits(x) < 0, math.pi - angle, angle)
    return where(_bits(y) < 0, -angle, angle)

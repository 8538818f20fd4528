"""Numbers as people read them."""

import math
from collections.abc import Sequence

from toddle.core.rounding import to_digits

_USUAL_DIGITS, _MOST_DIGITS = 4, 8
"""Returns are float32, so further digits would show only rounding."""


def number(value: float | None, digits: int = _USUAL_DIGITS) -> str:
    """Write a measured value to `digits` significant digits, or to the unit."""
    if value is None or not math.isfinite(value):
        return "unknown"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def telling_digits(*values: float | None) -> int:
    """Return the fewest significant digits at which the values in a sentence look as different as they are."""
    choices = range(_USUAL_DIGITS, _MOST_DIGITS + 1)
    return max(choices, key=lambda digits: len({number(value, digits) for value in values}))


def beside(value: float | None, *others: float | None) -> str:
    """Write a measured value with enough digits to tell it from the `others`."""
    return number(value, telling_digits(value, *others))


def exactly(value: float) -> str:
    """Write a value that the user chose, with all its digits."""
    return f"{value:,.15g}"


def percent(fraction: float) -> str:
    """Write a percentage, which is never 0% or 100% unless it is so."""
    if 0 < fraction < 0.1:
        return f"{fraction:.{-1 - math.floor(math.log10(fraction))}%}"
    if 0.99 < fraction < 1:
        return f"{fraction:.{-2 - math.floor(math.log10(1 - fraction))}%}"
    return f"{fraction:.0%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def briefly(count: float) -> str:
    """Write a large count to three digits, as in 1.25M."""
    rounded = to_digits(count, 3)
    size, unit = next((pair for pair in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if rounded >= pair[0]), (1, ""))
    return f"{rounded / size:g}{unit}"


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if low is not None and high is not None and low < high:
        return f"{number(value, telling_digits(low, high))} ({interval(low, high)})"
    return number(value)


def interval(low: float | None, high: float | None) -> str:
    return f"{beside(low, high)} to {beside(high, low)}"


def one_line(text: str) -> str:
    return " ".join(text.split())

"""Numbers as people read them."""

import math


def number(value: float | None, digits: int = 4) -> str:
    """A measured value, to `digits` significant digits or to the unit."""
    if value is None or not math.isfinite(value):
        return "unknown"
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def exactly(value: float) -> str:
    """A value that the user chose."""
    return f"{value:,.15g}"


def percent(fraction: float) -> str:
    """Never 0% or 100% unless it is so."""
    if 0 < fraction < 0.1:
        return f"{fraction:.{-1 - math.floor(math.log10(fraction))}%}"
    if 0.99 < fraction < 1:
        return f"{fraction:.{-2 - math.floor(math.log10(1 - fraction))}%}"
    return f"{fraction:.0%}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def with_interval(value: float | None, low: float | None, high: float | None) -> str:
    if low is not None and high is not None and low < high:
        return f"{number(value)} ({number(low)} to {number(high)})"
    return number(value)


def one_line(text: str) -> str:
    return " ".join(text.split())

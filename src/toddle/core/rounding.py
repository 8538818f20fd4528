"""Rounding a figure that toddle chooses or estimates, so that it is short to print and to type again."""


def to_digits(value: float, digits: int = 2) -> float:
    """Round to so many significant digits."""
    return float(f"{value:.{digits}g}")

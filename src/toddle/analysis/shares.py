"""Shares of successes, and how many tries they call for."""

import math

from toddle.analysis.records import Proportion

CONFIDENCE = 0.95


def share_interval(count: int, total: int) -> Proportion:
    """`count / total` with Clopper and Pearson's exact 95% interval, which gives an upper bound when `count` is 0."""
    from scipy.special import betaincinv

    tail = (1 - CONFIDENCE) / 2
    return {
        "fraction": count / total,
        "low": float(betaincinv(count, total - count + 1, tail)) if count else 0.0,
        "high": float(betaincinv(count + 1, total - count, 1 - tail)) if count < total else 1.0,
    }


def guesses_needed(fraction: float) -> int | None:
    """The fewest guesses with a 95% chance of a success among them. None if no number is enough."""
    if not 0 < fraction < 1:
        return 1 if fraction else None
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-fraction))

"""From the returns of episodes to a score, or to a share of successes, with its interval."""

import math
from typing import Any

import numpy as np

from toddle.analysis.records import MeanReturn, Proportion, Score, known
from toddle.core.arrays import Floats
from toddle.core.metric import Metric

CONFIDENCE = 0.95


def share_interval(count: int, total: int) -> Proportion:
    """Return `count / total` with Clopper and Pearson's exact 95% interval, which also bounds a `count` of 0."""
    from scipy.special import betaincinv

    tail = (1 - CONFIDENCE) / 2
    return {
        "fraction": count / total,
        "low": float(betaincinv(count, total - count + 1, tail)) if count else 0.0,
        "high": float(betaincinv(count + 1, total - count, 1 - tail)) if count < total else 1.0,
    }


def guesses_needed(fraction: float) -> int | None:
    """Return the fewest guesses with a 95% chance of a success among them. None if no number is enough."""
    if not 0 < fraction < 1:
        return 1 if fraction else None
    return math.ceil(math.log1p(-CONFIDENCE) / math.log1p(-fraction))


METRIC = "metric:"
"""The prefix of the stored name of each of a task's metrics."""
_ROUNDING = 2 * float(np.finfo(np.float32).eps)


def reaches(scores: Any, threshold: float) -> Any:
    """Return whether each score is at or above the threshold. A float32 0.7 reaches 0.7, though it is a hair less."""
    return np.greater_equal(scores, np.float64(threshold - _ROUNDING * abs(threshold)))


def network_scores(returns: Floats) -> Floats:
    """Return the mean return of each row, in float64. One failed episode makes it -inf, so that it ranks last."""
    return np.fmax(np.add.reduce(returns, axis=-1, dtype=np.float64) / returns.shape[-1], -np.inf)


def held_out_best_so_far(returns: Floats) -> Floats:
    """Return the score of the best row so far, chosen on half of the episodes and scored on the rest.

    Noise then cannot inflate it. With one episode nothing can be held out, so each row keeps its own score.
    """
    half = returns.shape[1] // 2
    if not half:
        return network_scores(returns)
    choosing, scoring = network_scores(returns[:, :half]), network_scores(returns[:, half:])
    records = np.where(choosing == np.maximum.accumulate(choosing), np.arange(len(choosing)), 0)
    return scoring[np.maximum.accumulate(records)]


def mean_interval(values: Floats) -> tuple[float, float, float]:
    """Return the mean with Student's 95% interval. What the values cannot tell is NaN."""
    from scipy.special import stdtrit

    if len(values) < 2:
        return float(values[0]) if len(values) else np.nan, np.nan, np.nan
    mean = float(values.mean(dtype=np.float64))
    if values.min() == values.max():
        return mean, mean, mean
    reach = stdtrit(len(values) - 1, (1 + CONFIDENCE) / 2)
    margin = float(reach * values.std(ddof=1, dtype=np.float64) / np.sqrt(len(values)))
    return mean, mean - margin, mean + margin


def mean_return(returns: Floats, judged_by: Metric | None = None) -> MeanReturn:
    """Return the mean of one policy's returns, shape (episodes,). A rate gets the exact interval of a share."""
    played = returns[~np.isnan(returns)]
    score, low, high = map(known, mean_interval(played))
    mean = MeanReturn(score=score, low=low, high=high, episodes=len(returns), failures=len(returns) - len(played))
    if judged_by and len(played) and np.isin(played, (0, judged_by.sign)).all():
        mean["count"] = int(np.count_nonzero(played))
        share = share_interval(mean["count"], len(played))
        mean["low"], mean["high"] = sorted(judged_by.sign * end + 0.0 for end in (share["low"], share["high"]))
    return mean


def describe_episodes(returns: Floats, metrics: dict[str, Floats], judged_by: Metric | None = None) -> Score:
    """Return one policy's mean return and mean metrics. Every array has shape (episodes,)."""
    played = ~np.isnan(returns)
    measured = {name: values[played & np.isfinite(values)] for name, values in metrics.items()}
    return {
        **mean_return(returns, judged_by),
        "metrics": {
            name: known(values.mean(dtype=np.float64)) if len(values) else None for name, values in measured.items()
        },
        "metric_episodes": {name: len(values) for name, values in measured.items() if len(values) < played.sum()},
    }

"""Many repeats as a whole: one method's scores on several tasks, and its learning curves as one with a 95% band.

Scores on several tasks are summed up as in rliable (Agarwal et al. 2021). They are normalised, so that 0 is poor and 1
is good on every task. Each task counts alike, however many repeats it has. Intervals come from the stratified
bootstrap, which draws each task's repeats anew.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toddle.analysis.comparisons import FEWEST_FOR_INTERVAL, expanded_tail, iqm, percentile_bounds, resample_batches
from toddle.analysis.scores import mean_interval
from toddle.core.arrays import Floats, Integers

STATISTICS = ("iqm", "median", "mean", "optimality_gap")
_FEWEST_ON_A_TASK = 3


class Estimates(NamedTuple):
    """Values with their 95% intervals, which are NaN from too few repeats. The arrays have one shape."""

    value: Floats
    low: Floats
    high: Floats


def middle_weights(weights: Floats) -> Floats:
    """Return the weights of sorted scores in their interquartile mean. Weights sum to 1 along the last axis."""
    count = weights.shape[-1]
    cut = count // 4 / count
    kept = np.diff(np.clip(np.cumsum(weights, axis=-1), cut, 1 - cut), prepend=cut)
    return kept / (1 - 2 * cut)


def aggregate(tasks: Sequence[Floats], levels: Floats, random: np.random.Generator) -> tuple[Estimates, Estimates]:
    """Return the `STATISTICS`, and the performance profile: the share of repeats above each of the `levels`."""
    scores, sizes = np.concatenate(tasks), np.array([len(each) for each in tasks])
    order, starts = scores.argsort(), np.cumsum(sizes) - sizes
    above = np.searchsorted(scores[order], levels, "right")

    def measured(weights: Floats) -> Floats:
        """Return the statistics under `weights`, which have shape (resamples, repeats) and sum to 1 on each task."""
        means, shares = np.add.reduceat(weights * scores, starts, axis=1), weights[:, order] / len(tasks)
        gap = 1 - shares @ np.minimum(scores[order], 1)
        tails = np.pad(np.cumsum(shares[:, ::-1], axis=1)[:, ::-1], [(0, 0), (0, 1)])
        middle = middle_weights(shares) @ scores[order]
        return np.column_stack([middle, np.median(means, axis=1), means.mean(axis=1), gap, tails[:, above].clip(0, 1)])

    def resampled(count: int) -> Floats:
        return np.hstack([random.multinomial(size, np.full(size, 1 / size), count) / size for size in sizes])

    value = measured(np.repeat(1 / sizes, sizes)[None])[0]
    low = high = np.full(len(value), np.nan)
    # A task with few repeats limits what is known, however many the others have.
    if (fewest := int(sizes.min())) >= _FEWEST_ON_A_TASK and fewest * len(tasks) >= FEWEST_FOR_INTERVAL:
        values = np.concatenate([measured(resampled(count)) for count in resample_batches(len(scores))])
        low, high = percentile_bounds(values, expanded_tail(fewest, (fewest - 1) * len(tasks) // 2))
    statistics, profile = np.split(np.array([value, low, high]), [len(STATISTICS)], axis=1)
    return Estimates(*statistics), Estimates(*profile)


FEWEST_FOR_BAND = 5
_ROUNDING = 1e-9


def shared_moments(spent: Floats) -> Floats:
    """Return the moments of the longest repeat, from the first at which every repeat has a value.

    `spent` has shape (repeats, points), and rises along each row.
    """
    moments = np.union1d(spent[spent[:, -1].argmax()], spent[:, 0].max())
    return moments[moments >= spent[:, 0].max()]


def latest_points(spent: Floats, moments: Floats) -> Integers:
    """Return each repeat's latest point at each moment, shape (repeats, moments). A stopped one keeps its last."""
    return np.array([np.searchsorted(own, moments, "right") - 1 for own in spent])


def band(scores: Floats, random: np.random.Generator) -> Estimates:
    """Return the interquartile mean of each column of `scores`, shape (repeats, moments), with its interval.

    With repeats enough it is that of `iqm_interval`. With fewer no bootstrap covers well, so it is Student's interval,
    widened to hold every repeat. A score of -inf ranks last.
    """
    repeats, ranked = len(scores), np.sort(scores, axis=0)
    failed = np.isinf(ranked)
    finite, middle = np.where(failed, 0, ranked), iqm(ranked, 0)
    if repeats < FEWEST_FOR_BAND:
        return Estimates(middle, *np.full((2, len(middle)), np.nan))
    if repeats < FEWEST_FOR_INTERVAL:
        _, low, high = np.transpose([mean_interval(column[np.isfinite(column)]) for column in ranked.T])
        return Estimates(middle, np.fmin(low, ranked[0]), np.fmax(high, ranked[-1]))
    # A resample of sorted scores is a row of weights, so one product serves every moment.
    means = []
    for count in resample_batches(repeats):
        weights = middle_weights(random.multinomial(repeats, np.full(repeats, 1 / repeats), count) / repeats)
        means.append(np.where(weights @ failed > _ROUNDING, -np.inf, weights @ finite))
    low, high = percentile_bounds(np.concatenate(means), expanded_tail(repeats, repeats - 2 * (repeats // 4) - 1))
    return Estimates(middle, np.minimum(low, middle), np.maximum(high, middle))

"""The learning curves of many repeats as one curve with a 95% band."""

import numpy as np

from toddle.analysis.aggregate import Estimates, middle_weights
from toddle.analysis.comparisons import FEWEST_FOR_INTERVAL, expanded_tail, iqm, percentile_bounds, resample_batches
from toddle.analysis.scores import mean_interval
from toddle.core.arrays import Floats, Integers

FEWEST_FOR_BAND = 5
_ROUNDING = 1e-9


def shared_moments(spent: Floats) -> Floats:
    """The moments of the longest repeat, from the first at which every repeat has a value.

    `spent` has shape (repeats, points), and rises along each row.
    """
    moments = np.union1d(spent[spent[:, -1].argmax()], spent[:, 0].max())
    return moments[moments >= spent[:, 0].max()]


def latest_points(spent: Floats, moments: Floats) -> Integers:
    """Each repeat's latest point at each moment, shape (repeats, moments). One that has stopped keeps its last."""
    return np.array([np.searchsorted(own, moments, "right") - 1 for own in spent])


def band(scores: Floats, random: np.random.Generator) -> Estimates:
    """The interquartile mean of each column of `scores`, shape (repeats, moments), with its interval.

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

"""Comparing groups of independent scores, after Agarwal et al., "Deep RL at the Edge of the Statistical Precipice".

Higher is better throughout, and -inf stands for a repeat that ranks last. docs/methods.md gives the methods.
"""

import math
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from toddle.analysis.scores import CONFIDENCE
from toddle.core.arrays import Floats, Integers

LEVEL = 0.05
"""The chance that a study of identical cells claims any difference is at most this."""
POWER = 0.8
FEWEST_FOR_INTERVAL = 10
_RESAMPLES = 2000
_ALWAYS_EXACT, _EXACT_WITHOUT_TIES = 8, 30
_RANK_EFFICIENCY = 3 / math.pi
"""The efficiency of the rank test beside Student's, on normal scores."""


class Comparison(NamedTuple):
    a: int
    b: int
    probability: float
    """The chance that a repeat of `a` beats one of `b`. A tie counts half."""
    p: float
    """The two-sided p-value, corrected for the number of comparisons."""
    different: bool


def iqm(scores: Floats, axis: int = -1) -> Floats:
    """Return the interquartile mean: that of the middle half."""
    from scipy.stats import trim_mean

    return trim_mean(scores, 0.25, axis)


def expanded_tail(repeats: int, freedom: int) -> float:
    """Return the share of resamples that Hesterberg's (2015) interval leaves out on each side, which is under 2.5%."""
    from scipy import stats

    return float(stats.norm.sf(math.sqrt(repeats / (repeats - 1)) * stats.t.isf((1 - CONFIDENCE) / 2, freedom)))


def percentile_bounds(resampled: Floats, tail: float) -> tuple[Floats, Floats]:
    """Return the quantiles at `tail` and `1 - tail`, along the first axis.

    scipy.stats.bootstrap interpolates between resamples, which gives NaN beside -inf.
    """
    return np.quantile(resampled, tail, 0, method="lower"), np.quantile(resampled, 1 - tail, 0, method="higher")


def resample_batches(repeats: int) -> list[int]:
    """Return how many resamples to draw at a time, so that memory stays small."""
    return list(map(len, np.array_split(np.arange(_RESAMPLES), min(_RESAMPLES, 1 + repeats // 500))))


def iqm_interval(scores: Floats, random: np.random.Generator) -> tuple[float, float]:
    """Return the interquartile mean's interval by the expanded percentile bootstrap, or NaN from too few scores."""
    if (repeats := len(scores)) < FEWEST_FOR_INTERVAL:
        return np.nan, np.nan
    means = np.concatenate([iqm(random.choice(scores, (count, repeats))) for count in resample_batches(repeats)])
    low, high = percentile_bounds(means, expanded_tail(repeats, repeats - 2 * (repeats // 4) - 1))
    return float(low), float(high)


def compare(
    groups: Sequence[Floats],
    pairs: Sequence[tuple[int, int]],
    families: int = 1,
    rejected: Mapping[int, Sequence[int]] | None = None,
) -> list[Comparison]:
    """Compare each pair by Mann and Whitney's test, with Holm's correction. `families` of such pairs share the `LEVEL`.

    For a group that won a tuning, `rejected` lists the groups of the candidates that lost. Tuning can choose badly, so
    the winners of two equal methods may truly differ. To beat such a group, another must therefore beat those too, and
    the largest p-value counts: Berger's (1982) intersection-union test.
    """
    probability, p = _rank_tests(groups, pairs)
    ordered = [pair if chance >= 0.5 else pair[::-1] for pair, chance in zip(pairs, probability, strict=True)]
    further = [
        (at, (ahead, other)) for at, (ahead, behind) in enumerate(ordered) for other in (rejected or {}).get(behind, ())
    ]
    further_chance, further_p = _rank_tests(groups, [pair for _, pair in further])
    np.maximum.at(p, np.array([at for at, _ in further], int), np.where(further_chance > 0.5, further_p, 1))
    corrected = np.minimum(holm(p) * families, 1).tolist()
    return [
        Comparison(a, b, float(chance), value, value <= LEVEL)
        for (a, b), chance, value in zip(pairs, probability, corrected, strict=True)
    ]


def _rank_tests(groups: Sequence[Floats], pairs: Sequence[tuple[int, int]]) -> tuple[Floats, Floats]:
    """Return for each pair the chance that a score of the first beats one of the second, and the p-value."""
    from scipy.stats import mannwhitneyu

    alike = defaultdict(list)
    for index, (a, b) in enumerate(pairs):
        alike[len(groups[a]), len(groups[b]), _method(groups[a], groups[b])].append(index)
    probability, p = np.empty((2, len(pairs)))
    for (first, second, method), indices in alike.items():
        for part in np.array_split(indices, min(len(indices), 1 + len(indices) * (first + second) // 2**20)):
            sides = (np.array([groups[pairs[index][side]] for index in part]) for side in (0, 1))
            test = mannwhitneyu(*sides, axis=1, method=method)
            probability[part], p[part] = test.statistic / (first * second), np.nan_to_num(test.pvalue, nan=1)
    return probability, p


def _method(a: Floats, b: Floats) -> str:
    """Choose a test. The exact one is cautious with ties. The other allows for them, but needs many scores."""
    if min(len(a), len(b)) <= _ALWAYS_EXACT:
        return "exact"
    small = max(len(a), len(b)) <= _EXACT_WITHOUT_TIES
    return "exact" if small and len({*a.tolist(), *b.tolist()}) == len(a) + len(b) else "asymptotic"


def holm(p: Floats) -> Floats:
    """Return the p-values after Holm's (1979) step-down correction."""
    order, corrected = np.argsort(p), np.empty(len(p))
    corrected[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(corrected, 1)


def can_differ(first: int, second: int, comparisons: int) -> bool:
    """Return whether cells with so many repeats are called different when one wins with all its repeats."""
    return math.comb(first + second, first) >= 2 * comparisons / LEVEL


def repeats_needed(comparisons: int) -> int:
    """Return the fewest repeats in each cell with which two `can_differ`."""
    return next(repeats for repeats in count(1) if can_differ(repeats, repeats, comparisons))


def detectable(repeats: float, comparisons: int) -> tuple[float, float]:
    """Return the shift between normal scores that is found with chance `POWER`: in deviations, and as a probability.

    For cells of two sizes, `repeats` is their harmonic mean.
    """
    from scipy import stats

    freedom = 2 * repeats - 2
    reach = stats.t.isf(LEVEL / comparisons / 2, freedom) + stats.t.ppf(POWER, freedom)
    shift = float(reach * math.sqrt(2 / repeats / _RANK_EFFICIENCY))
    return shift, float(stats.norm.cdf(shift / math.sqrt(2)))


def chances_of_winning(groups: Sequence[Floats], repeats: int, random: np.random.Generator) -> Floats:
    """Return how often each group would have the highest mean in a study of only `repeats` of its scores."""
    means = np.array([random.choice(scores, (10 * _RESAMPLES, repeats)).mean(axis=1) for scores in groups])
    winners = means == means.max(axis=0)
    return (winners / winners.sum(axis=0)).mean(axis=1)


class SolveCurve(NamedTuple):
    """Kaplan and Meier's estimate of the share solved from each of `times` on, with Greenwood's interval."""

    times: Floats
    share: Floats
    low: Floats
    high: Floats

    def median(self) -> dict[str, float]:
        """Return when half have solved the task, with its interval. What lies past the budget is NaN."""
        curves = {"median": self.share, "low": self.high, "high": self.low}
        return {name: float(np.append(self.times[share >= 0.5 - 1e-9], np.nan)[0]) for name, share in curves.items()}


def solve_curve(spent: Integers, solved: NDArray[np.bool_]) -> SolveCurve:
    """Estimate the share of runs solved by each time.

    One that never solved the task is censored at what it spent. `spent` and `solved` have shape (runs,).
    """
    from scipy.stats import CensoredData, ecdf

    estimate = ecdf(CensoredData.right_censored(spent, ~solved)).cdf
    with warnings.catch_warnings(action="ignore"):  # The interval is undefined where none, or all, have solved it.
        interval = estimate.confidence_interval(CONFIDENCE, method="log-log")
    share, tail = estimate.probabilities, ((1 - CONFIDENCE) / 2) ** (1 / len(spent))
    low, high = np.sort([interval.low.probabilities, interval.high.probabilities], axis=0)
    # There Clopper and Pearson's bound applies.
    low = np.select([share <= 0, share >= 1], [0, tail], low)
    high = np.select([share <= 0, share >= 1], [1 - tail, 1], high)
    return SolveCurve(estimate.quantiles, share, low, high)

"""The score to expect from the best of n guesses."""

import numpy as np

from toddle.core.arrays import Floats, Integers

_NEGLIGIBLE = 40
"""Past this many times `networks / n` ranks, the chance of being the best of n is below exp(-40)."""


def guess_counts(networks: int, points: int = 40) -> Integers:
    """Numbers of guesses from 1 to `networks`, evenly spaced on a logarithmic axis."""
    return np.unique(np.geomspace(1, networks, points).round().astype(int))


def expected_best(ranked_by: Floats, scored_by: Floats, counts: Integers) -> Floats:
    """For each n in `counts`: over all ways to pick n networks, the mean `scored_by` of the best by `ranked_by`.

    Both have shape (networks,). Take them from different episodes, and luck cannot inflate the result. A network
    that is not finite in both uses up a guess but is never the best; picks that hold no other are left out.
    """
    networks, sound = len(ranked_by), np.isfinite(ranked_by) & np.isfinite(scored_by)
    if not sound.any():
        return np.full(len(counts), np.nan)
    _, tie, ties = np.unique(-ranked_by[sound], return_inverse=True, return_counts=True)
    by_rank = np.repeat(np.bincount(tie, scored_by[sound]) / ties, ties)
    expected = []
    for count in counts:
        ranks = np.arange(min(len(by_rank), networks - count + 1, _NEGLIGIBLE * networks // count))
        all_worse = np.cumprod((networks - count - ranks) / (networks - ranks))
        chances = -np.diff(all_worse, prepend=1)
        expected.append((chances * by_rank[: len(ranks)]).sum() / chances.sum())
    return np.array(expected)

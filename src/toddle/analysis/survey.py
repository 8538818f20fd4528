"""What the figures of a guess run need from its returns, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from toddle.analysis.returns import blocks
from toddle.analysis.scores import network_scores
from toddle.core.arrays import Floats, Integers
from toddle.runs.store import Store

SHOWN_NETWORKS = 10_000
SHOWN_RETURNS = 200_000
CURVE_NETWORKS = 1_000_000


@dataclass(frozen=True)
class Shown:
    """Every `stride`th network, less those with a failed episode. Arrays have shape (networks,)."""

    stride: int
    samples: Integers
    scores: Floats
    deviations: Floats
    lowest: Floats
    highest: Floats
    returns: Floats
    """Each network's first episodes, shape (networks, episodes): as many as fit in `SHOWN_RETURNS`."""


@dataclass(frozen=True)
class BestCurve:
    """The expected score of the best of `counts` guesses, from the first `counts[-1]` networks."""

    counts: Integers
    seen: Floats
    """The score as the search sees it, which noise inflates."""
    held_out: Floats | None
    """The score when half of the episodes choose and the rest score. None with one episode a network."""


@dataclass(frozen=True)
class Survey:
    shown: Shown
    record_samples: Integers
    """The networks that beat every one before."""
    record_scores: Floats
    lowest_score: float
    curve: BestCurve


def survey(store: Store, networks: int) -> Survey:
    """Read all the run's `networks` once."""
    stride = -(-networks // SHOWN_NETWORKS)
    shown, records, halves = [], [], []
    start, best, lowest = 0, -np.inf, np.inf
    for returns in blocks(store):
        scores, episodes = network_scores(returns), returns.shape[1]
        sound = np.isfinite(scores)
        rows = np.arange(-start % stride, len(returns), stride)
        rows = rows[sound[rows]]
        picked, kept = returns[rows], SHOWN_RETURNS // min(networks, SHOWN_NETWORKS)
        deviations = picked.std(axis=1, ddof=min(1, episodes - 1))
        shown.append((start + rows, scores[rows], deviations, picked.min(1), picked.max(1), picked[:, :kept].copy()))

        best_before = np.maximum.accumulate(np.append(best, scores))
        rows = np.flatnonzero(scores > best_before[:-1])
        records.append((start + rows, scores[rows]))

        early = returns[: max(0, CURVE_NETWORKS - start)]
        if len(early):
            halves.append([network_scores(part) for part in (early, early[:, ::2], early[:, 1::2]) if part.size])
        start, best, lowest = start + len(returns), best_before[-1], scores.min(where=sound, initial=lowest)
    record_samples, record_scores = _joined(records)
    return Survey(Shown(stride, *_joined(shown)), record_samples, record_scores, lowest, _curve(*_joined(halves)))


def score_counts(store: Store, edges: Floats) -> Integers:
    """Return the histogram of every network's score."""
    return np.sum([np.histogram(network_scores(returns), edges)[0] for returns in blocks(store)], axis=0)


def _joined(parts: list) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _curve(scores: Floats, even: Floats, odd: Floats | None = None) -> BestCurve:
    counts = guess_counts(len(scores))
    held_out = None if odd is None else (expected_best(even, odd, counts) + expected_best(odd, even, counts)) / 2
    return BestCurve(counts, expected_best(scores, scores, counts), held_out)


_NEGLIGIBLE = 40
"""Past this many times `networks / n` ranks, the chance of being the best of n is below exp(-40)."""


def guess_counts(networks: int, points: int = 40) -> Integers:
    """Return numbers of guesses from 1 to `networks`, evenly spaced on a logarithmic axis."""
    return np.unique(np.geomspace(1, networks, points).round().astype(int))


def expected_best(ranked_by: Floats, scored_by: Floats, counts: Integers) -> Floats:
    """Return for each n in `counts` the mean `scored_by` of the best by `ranked_by`, over all picks of n networks.

    Both have shape (networks,). Take them from different episodes, and noise cannot inflate the result. A network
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

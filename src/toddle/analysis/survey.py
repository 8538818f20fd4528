"""What the figures of a guess run need from its returns, in bounded memory."""

from dataclasses import dataclass

import numpy as np

from toddle.analysis.expected_best import expected_best, guess_counts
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
    """The score as the search sees it, luck included."""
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
    """The histogram of every network's score."""
    return np.sum([np.histogram(network_scores(returns), edges)[0] for returns in blocks(store)], axis=0)


def _joined(parts: list) -> list[np.ndarray]:
    return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _curve(scores: Floats, even: Floats, odd: Floats | None = None) -> BestCurve:
    counts = guess_counts(len(scores))
    held_out = None if odd is None else (expected_best(even, odd, counts) + expected_best(odd, even, counts)) / 2
    return BestCurve(counts, expected_best(scores, scores, counts), held_out)

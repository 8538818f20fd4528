"""A cell's repeats by one metric, and how they rank."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from toddle.analysis.comparisons import iqm
from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays, Floats
from toddle.studies.design.file import RETURN, TIME_TO_SOLVE


def direction(metric: str) -> int:
    """1 if higher is better, else -1."""
    return -1 if metric.startswith("-") or metric == TIME_TO_SOLVE else 1


class Sample(NamedTuple):
    """Both arrays have shape (repeats,)."""

    scores: Floats
    """NaN for a repeat that failed, or that never solved the task."""
    failure_shares: Floats
    """The share of each champion's fresh episodes that failed."""
    sign: int

    @classmethod
    def of(cls, table: Arrays, metric: str, champion_episodes: Floats) -> Self:
        """From a table with a row for each repeat."""
        name, shares = metric.removeprefix("-"), table.get("failures", np.empty(0)) / champion_episodes
        if name == TIME_TO_SOLVE and table:
            return cls(np.where(table["solved"], table["solve_episodes"], np.nan), shares, direction(metric))
        scores = table.get("score" if name == RETURN else METRIC + name, np.full(len(shares), np.nan))
        return cls(scores, shares, direction(metric))

    @property
    def signed(self) -> Floats:
        """The scores turned so that higher is better. One that is missing is -inf."""
        return np.where(np.isnan(self.scores), -np.inf, self.sign * self.scores)

    @property
    def merits(self) -> Floats:
        """The `signed` scores, with -inf also where the champion ever failed."""
        return np.where(self.failure_shares > 0, -np.inf, self.signed)


def joint_ranks(samples: Sequence[Sample]) -> list[Floats]:
    """Each sample's repeats, ranked among all as evolve ranks finalists: by failures, then by score.

    A higher rank is better, and equal repeats share one.
    """
    keys = [np.column_stack([-sample.failure_shares, sample.signed]) for sample in samples]
    _, ranks = np.unique(np.concatenate(keys), axis=0, return_inverse=True)
    return np.split(ranks.ravel().astype(float), np.cumsum([len(each) for each in keys])[:-1])


def standing(sample: Sample, ranks: Floats) -> tuple[float, float, float]:
    """A key that sorts the best sample first."""
    return -float(iqm(sample.merits)), -float(sample.merits.mean()), -float(ranks.mean())

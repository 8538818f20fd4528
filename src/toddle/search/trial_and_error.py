"""Intelligent trial and error (Cully, Clune, Tarapore and Mouret 2015): Bayesian optimisation over a map's elites.

A Gaussian process models each elite's score on this robot. Its prior mean is the elite's score in simulation.
"""

import math
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats, Integers

# How a robot's scores may differ from the map's: standard deviations, as shares of the map's best score.
_WHOLE_MAP, _NEIGHBOURHOOD, _ONE_ELITE, _ONE_TRIAL = 0.2, 0.2, 0.1, 0.08
_LENGTH = 0.3
"""The Matérn kernel's length scale, with each measure's range as 1."""
_OPTIMISM = 1.5
"""The next trial is of the elite with the highest mean plus this many standard deviations."""


class Belief(NamedTuple):
    """The posterior of each elite's true score. Both have shape (elites,)."""

    mean: Floats
    deviation: Floats

    def most_promising(self) -> int:
        return int(np.argmax(self.mean + _OPTIMISM * self.deviation))

    def best_of(self, tried: Integers) -> int:
        return int(tried[self.mean[tried].argmax()])

    def expected_gain(self, tried: Integers) -> float:
        """Return the largest expected improvement (Jones et al. 1998) of an untried elite on the best tried one."""
        lead, deviation = (np.delete(values, tried) for values in (self.mean - self.mean[tried].max(), self.deviation))
        z = lead / deviation
        chance = np.array([math.erfc(-each / math.sqrt(2)) / 2 for each in z])
        return float(np.max(lead * chance + deviation * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi), initial=0))


class MapModel:
    def __init__(self, scores: Floats, places: Floats) -> None:
        """`scores` has shape (elites,), and `places` the elites' measures from 0 to 1, shape (elites, measures)."""
        self._scores, self._places, self._scale = scores, places, float(np.abs(scores).max()) or 1.0

    def belief(self, tried: Integers, scores: Floats) -> Belief:
        """Return the posterior after trials of these elites gave these scores. Both have shape (trials,)."""
        covariance = self.covariance(tried)
        noise = (_ONE_TRIAL * self._scale) ** 2 * np.eye(len(tried))
        weights = np.linalg.solve(covariance[:, tried] + noise, covariance)
        prior_variance = (_WHOLE_MAP * self._scores) ** 2 + self._scale**2 * (_NEIGHBOURHOOD**2 + _ONE_ELITE**2)
        variance = prior_variance - (weights * covariance).sum(axis=0)
        return Belief(self._scores + (scores - self._scores[tried]) @ weights, np.sqrt(variance))

    def covariance(self, elites: Integers) -> Floats:
        """Return the prior covariance of these elites' true scores with every elite's, shape (given, all).

        A robot may be slower at all gaits alike, at gaits with similar measures (Matérn 5/2), or at one gait alone.
        """
        distance = math.sqrt(5) * np.linalg.norm(self._places[elites, None] - self._places, axis=2) / _LENGTH
        similarity = (1 + distance + distance**2 / 3) * np.exp(-distance)
        same = elites[:, None] == np.arange(len(self._scores))
        local = _NEIGHBOURHOOD**2 * similarity + _ONE_ELITE**2 * same
        return _WHOLE_MAP**2 * np.outer(self._scores[elites], self._scores) + self._scale**2 * local

"""The four ways in which an evolution strategy adapts to its task.

They are small initial weights, a running observation scaling, removing the survival bonus, and fitting the number of
episodes to the noise.
"""

import numpy as np

from toddle.core.arrays import Floats
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Moments, Scaling
from toddle.search.state import Stateful, fields

_FIRST_CHECK = 16
_CATCH_UP = 8
"""Small weights must be on course to reach the best guess in this many times the generations that they have had."""
_IDLE_FACTOR = 1.1
"""A robot that does nothing loses a little as it topples, so its reward understates the bonus."""
_MOST_OF_REWARD = 0.95
_MEMORY = 0.85
_TOLERATED_NOISE = 2.0
"""The variance that noise may add to a score, as a multiple of the variance between genomes."""
_PROBE_INTERVAL = 8


class SmallStart(Stateful):
    """Begins from a network that does nothing, and gives that up if a random guess stays out of reach.

    Random weights saturate a robot's motors, but small ones never find the top of MountainCar's hill.
    """

    checkpoint_fields = fields("due", "active", "rival", "rival_score", "bests")

    def __init__(self, architecture: Architecture) -> None:
        self.spreads, self._hidden = np.empty(architecture.size), np.zeros(architecture.size, bool)
        """For each weight, the size at which its layer's sums are about 1."""
        for layer in architecture.layers:
            self.spreads[layer.weights] = self.spreads[layer.biases] = layer.fan_in**-0.5
            self._hidden[layer.weights] = layer is not architecture.layers[-1]
        self.due, self.active = True, False
        self.rival: Floats = np.zeros(architecture.size)
        """The best of the first guesses."""
        self.rival_score = -np.inf
        self.bests: Floats = np.empty(0)
        """The best score of each generation, while those are behind the rival's."""

    def begin(self, normals: Floats) -> Floats:
        """Return a first centre made of standard normals. Its hidden units see the inputs, and its outputs are 0."""
        self.due, self.active = False, True
        return normals * self.spreads * self._hidden

    def end(self) -> None:
        self.due, self.active, self.rival_score = False, False, -np.inf

    def falls_behind(self, best: float) -> bool:
        """Take a generation's best score, and say whether the search should go on from the rival instead."""
        if self.rival_score == -np.inf:
            return False
        self.bests = np.append(self.bests, best)
        if (age := len(self.bests)) < _FIRST_CHECK or age.bit_count() > 1:
            return False
        first, now = float(np.median(self.bests[: age // 4])), float(np.median(self.bests[-age // 4 :]))
        if now >= self.rival_score:
            self.rival_score = -np.inf
            return False
        return not _CATCH_UP * (now - first) > self.rival_score - now


class RunningScaling(Stateful):
    """An observation scaling that follows the states which a search meets (Mania, Guy and Recht 2018).

    A robot that has learnt to run sees other numbers than one that flails, so its first scaling no longer fits.
    """

    checkpoint_fields = fields("totals", "first_totals", "best_totals", "learning")

    def __init__(self, inputs: int) -> None:
        self.first_totals: Floats = np.zeros(1 + 2 * inputs)
        """The totals that each attempt starts from: those of the first guesses, or zeros."""
        self.totals: Floats = np.empty(0)
        """The count, sums and sums of squares of the observations so far. Empty means the run's first scaling."""
        self.best_totals: Floats = self.totals
        """The totals with which the best attempt ended."""
        self.learning = False
        self._derived: tuple[Floats, Scaling | None] = self.totals, None

    @property
    def current(self) -> Scaling | None:
        """The scaling to play with, or None while the run's first scaling holds."""
        if self._derived[0] is not self.totals:
            self._derived = self.totals, self._scaling() if len(self.totals) else None
        return self._derived[1]

    def _scaling(self) -> Scaling:
        """No input is magnified more than for the guesses. A robot that stands sees little change, and would shake."""
        mean, gain = Moments.of(self.totals).scaling()
        if self.first_totals[0]:
            gain = np.minimum(gain, Moments.of(self.first_totals).scaling().gain)
        return Scaling(mean, gain)

    def begin(self) -> None:
        self.totals, self.learning = self.first_totals, True

    def hold(self, totals: Floats | None = None) -> None:
        """Stop learning, at the scaling of `totals` or else at the run's first."""
        self.totals, self.learning = np.empty(0) if totals is None else totals, False

    @property
    def wants_totals(self) -> bool:
        """Whether it is learning, or has yet to see the first guesses."""
        return self.learning or not (len(self.totals) or self.first_totals[0])

    def add(self, totals: Floats) -> None:
        if self.learning:
            self.totals = self.totals + totals
        else:
            self.first_totals = totals


class SurvivalBonus(Stateful):
    """Takes the reward for staying alive out of a search's scores, so that standing still is no optimum.

    Unless the user has given the bonus, it is what a policy that does nothing earns in a step.
    """

    checkpoint_fields = fields(idle_pay="idle_reward")

    def __init__(self, given: float | None, ramp: int | None = None) -> None:
        """Episodes that average fewer than `ramp` steps lose only that share of the bonus."""
        self.given, self.ramp, self.idle_reward = given, ramp, 0.0

    def measure(self, score: float, length: float) -> None:
        """Take the mean return and steps of a network whose weights are all zero."""
        self.idle_reward = max(0.0, float(score / length))

    def of(self, length: float) -> float:
        """Return nearly all that standing still earns in so many steps. Unlike in `removed`, the rate is fixed."""
        return float(length * (_MOST_OF_REWARD * self.idle_reward if self.given is None else self.given))

    def removed(self, scores: Floats, lengths: Floats) -> Floats:
        """Return the scores without the bonus. `lengths` are the genomes' mean steps in an episode.

        A measured bonus stays below what the median genome earns in a step. So ending an episode early gains it
        nothing, and where staying alive is the whole task, as in CartPole, the ranks do not change.
        """
        share = min(1.0, float(lengths.mean()) / self.ramp) if self.ramp else 1.0
        if self.given is not None:
            return scores - share * self.given * lengths
        bonus = min(_IDLE_FACTOR * self.idle_reward, _MOST_OF_REWARD * float(np.median(scores / lengths)))
        return scores - share * max(0.0, bonus) * lengths


class EpisodeNoise(Stateful):
    """Follows the share of one return's variance that is noise, by a two-way analysis of variance."""

    checkpoint_fields = fields("share", "unmeasured")

    def __init__(self) -> None:
        self.share = 0.0
        self.unmeasured = 0
        """The generations since one had enough episodes to show the noise."""

    def episodes(self, most: int) -> int:
        """Return a power of two, up to `most`. One episode shows no noise, so now and then there are two."""
        episodes = 2 if self.unmeasured >= _PROBE_INTERVAL else 1
        while episodes < most and self.share > episodes * _TOLERATED_NOISE * (1 - self.share):
            episodes *= 2
        return min(episodes, most)

    def add(self, returns: Floats) -> None:
        """Take a generation's returns, shape (genomes, episodes). All its genomes met the same starts."""
        self.unmeasured += 1
        episodes = returns.shape[1]
        if episodes < 2 or len(returns := returns[np.isfinite(returns).all(axis=1)].astype(float)) < 2:
            return
        self.unmeasured = 0
        # A start that is easy for every genome changes no rank.
        leads = returns - returns.mean(axis=0)
        if total := np.square(leads).mean():
            noise = leads.var(axis=1, ddof=1).mean()
            self.share += (1 - _MEMORY) * (min(1.0, float(noise / total)) - self.share)

"""Taking the pay for staying alive out of a search's scores, so that standing still is no optimum."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.search.state import Stateful, fields

_IDLE_FACTOR = 1.1
"""A robot that does nothing loses a little as it topples, so its pay understates the bonus."""
_MOST_OF_PAY = 0.95


class SurvivalBonus(Stateful):
    """The reward for each step that a policy earns by doing nothing, unless the user has named it."""

    checkpoint_fields = fields("idle_pay")

    def __init__(self, given: float | None) -> None:
        self.given, self.idle_pay = given, 0.0

    def measure(self, score: float, length: float) -> None:
        """Take the mean return and steps of a network whose weights are all zero."""
        self.idle_pay = max(0.0, float(score / length))

    def of(self, length: float) -> float:
        """Nearly all that standing still earns in so many steps. Unlike what is `removed`, its rate never changes."""
        return float(length * (_MOST_OF_PAY * self.idle_pay if self.given is None else self.given))

    def removed(self, scores: Floats, lengths: Floats) -> Floats:
        """The scores without the bonus. `lengths` are the genomes' mean steps in an episode.

        A measured bonus stays below what the median genome earns in a step. So ending an episode early does not pay
        it, and where staying alive is all the task, as in CartPole, the ranks do not change.
        """
        if self.given is not None:
            return scores - self.given * lengths
        bonus = min(_IDLE_FACTOR * self.idle_pay, _MOST_OF_PAY * float(np.median(scores / lengths)))
        return scores - max(0.0, bonus) * lengths

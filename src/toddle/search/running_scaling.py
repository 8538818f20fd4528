"""Observation scaling that follows the states which a search meets (Mania, Guy and Recht 2018)."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.policy.scaling import Moments, Scaling
from toddle.search.state import Stateful, fields


class RunningScaling(Stateful):
    """A robot that has learnt to run sees other numbers than one that flails, and its first scaling no longer fits."""

    checkpoint_fields = fields("totals", "first_totals", "best_totals", "learning")

    def __init__(self, inputs: int) -> None:
        self.first_totals: Floats = np.zeros(1 + 2 * inputs)
        """What each attempt starts from: the observations of the first guesses, or none."""
        self.totals: Floats = np.empty(0)
        """The count, sums and sums of squares of the observations so far. Empty means the run's first scaling."""
        self.best_totals: Floats = self.totals
        """Those with which the best attempt ended."""
        self.learning = False
        self._derived: tuple[Floats, Scaling | None] = self.totals, None

    @property
    def current(self) -> Scaling | None:
        """None while the run's first scaling holds."""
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

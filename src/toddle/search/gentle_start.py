"""Beginning from a network that does nothing, and giving that up if a random guess stays out of reach."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.policy.architecture import Architecture
from toddle.search.state import Stateful, fields

_FIRST_CHECK = 16
_CATCH_UP = 8
"""The gentle start must be on course to reach the best guess in this many times the generations that it has had."""


class GentleStart(Stateful):
    """Random weights saturate a robot's motors, but small ones never find the top of MountainCar's hill."""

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
        """The first centre, made of standard normal numbers. Its hidden units see the inputs, and its outputs are 0."""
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

"""Keeping a learner's inputs and its critic's targets near a size of 1, whatever the task's units."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.learning.network import Network
from toddle.policy.scaling import Moments, Scaling
from toddle.search.state import Stateful, fields

_LARGEST_INPUT = 6.0
_VALUE_MEMORY = 0.9


class InputScale(Stateful):
    """Standardises observations by all those seen so far.

    A stored policy does not clip its inputs. So an input with rare, large values is magnified only until the largest
    of them is `_LARGEST_INPUT`.
    """

    checkpoint_fields = fields("totals", "lowest", "highest")

    def __init__(self, inputs: int) -> None:
        self.totals: Floats = np.zeros(1 + 2 * inputs)
        """The count, sums and sums of squares."""
        self.lowest, self.highest = np.full(inputs, np.inf), np.full(inputs, -np.inf)

    def add(self, observations: Floats) -> None:
        """Take in observations of shape (steps, environments, inputs)."""
        steps, environments, _ = observations.shape
        # NumPy is quickest along the first axis, so that goes first.
        sums, squares = (
            observations.sum(axis=0, dtype=float),
            np.einsum("ijk,ijk->jk", *[observations] * 2, dtype=float),
        )
        self.totals = self.totals + np.concatenate([[steps * environments], sums.sum(axis=0), squares.sum(axis=0)])
        self.lowest = np.minimum(self.lowest, observations.min(axis=0).min(axis=0))
        self.highest = np.maximum(self.highest, observations.max(axis=0).max(axis=0))

    def scaling(self) -> Scaling:
        mean, gain = Moments.of(self.totals).scaling()
        farthest = np.maximum(self.highest - mean, mean - self.lowest).clip(1e-30)
        return Scaling(mean, np.minimum(gain, _LARGEST_INPUT / farthest).astype(np.float32))


class ValueScale(Stateful):
    """The units of a critic's output, which follow its targets: PopArt (van Hasselt et al. 2016)."""

    checkpoint_fields = fields("mean", "square", "weight")

    def __init__(self) -> None:
        self.mean = self.square = self.weight = 0.0
        """Fading sums of the targets' means, of their mean squares, and of 1."""

    def units(self) -> tuple[float, float]:
        """Return the value that an output of 0 stands for, and the value that each 1 adds."""
        if not self.weight:
            return 0.0, 0.0
        mean, square = self.mean / self.weight, self.square / self.weight
        return mean, float(np.sqrt(max(square - mean**2, 1e-4 * square)))

    def standardised(self, targets: Floats, critic: Network) -> Floats:
        """Move the units toward the targets, and return those in the new units. The critic's values stay the same."""
        old_mean, old_spread = self.units()
        self.mean = _VALUE_MEMORY * self.mean + float(targets.mean())
        self.square = _VALUE_MEMORY * self.square + float(np.square(targets).mean())
        self.weight = _VALUE_MEMORY * self.weight + 1
        mean, spread = self.units()
        if not spread:  # There has been no reward yet, so every value is 0.
            return targets
        parameters, last = critic.parameters.astype(float), critic.architecture.layers[-1]
        parameters[last.weights] *= old_spread / spread
        parameters[last.biases] = (parameters[last.biases] * old_spread + old_mean - mean) / spread
        critic.parameters = parameters
        return (targets - mean) / spread

"""The forward pass in NumPy, for many networks at once."""

from collections.abc import Callable

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.policy.architecture import Architecture
from toddle.policy.scaling import Scaling

_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "linear": lambda x: x,
}


class Networks:
    """One network a row, each with its own genome, scaling and memory."""

    def __init__(self, architecture: Architecture, rows: int) -> None:
        self.architecture = architecture
        self._genomes = np.zeros((rows, architecture.size), np.float32)
        self._mean = np.zeros((rows, architecture.inputs), np.float32)
        self._gain = np.ones((rows, architecture.inputs), np.float32)
        self.memory = np.zeros((rows, architecture.memory_size), np.float32)
        self.phase = np.zeros(rows, np.int64)
        """With a mirror: the steps since each row's episode began, modulo a whole cycle."""
        self._activate = _ACTIVATIONS[architecture.activation]
        self._layers = [
            (
                layer,
                self._genomes[:, layer.weights].reshape(rows, layer.fan_in, layer.units),
                self._genomes[:, layer.biases],
            )
            for layer in architecture.layers
        ]

    def load(self, rows: int | slice | Integers, genomes: Floats, scaling: Scaling | None) -> None:
        """Put genomes in rows, with empty memories."""
        self._genomes[rows] = genomes
        self._mean[rows], self._gain[rows] = scaling or (0, 1)
        self.memory[rows] = self.phase[rows] = 0

    def only(self, rows: Integers) -> Networks:
        """Return the networks of those rows alone, in the middle of their episodes."""
        kept = Networks(self.architecture, len(rows))
        kept.load(slice(None), self._genomes[rows], Scaling(self._mean[rows], self._gain[rows]))
        kept.memory[:], kept.phase[:] = self.memory[rows], self.phase[rows]
        return kept

    def forward(self, observations: Floats) -> Floats:
        """Take one step: flat float32 observations, shape (rows, inputs), give raw outputs, shape (rows, outputs)."""
        mirror = self.architecture.mirror
        if mirror is None:
            return self._through_layers(observations)
        reflected = (self.phase >= mirror.steps)[:, None]
        self.phase[:] = (self.phase + 1) % (2 * mirror.steps)
        raw = self._through_layers(np.where(reflected, mirror.inputs.of(observations), observations))
        return np.where(reflected, mirror.outputs.of(raw), raw)

    def _through_layers(self, observations: Floats) -> Floats:
        recurrent = self.architecture.recurrent
        signal = (observations - self._mean) * self._gain
        for layer, weights, biases in self._layers:
            if layer.recalls.stop > layer.recalls.start:
                signal = np.concatenate([signal, self.memory[:, layer.recalls]], axis=1)
            # Stacked products round alike whatever the number of rows; one matrix product would not.
            signal = (signal[:, None, :] @ weights)[:, 0]
            if self.architecture.bias:
                signal += biases
            if layer is not self._layers[-1][0]:
                signal = self._activate(signal)
                if recurrent == "elman":
                    self.memory[:, layer.recalls] = signal
        if recurrent == "output":
            self.memory[:] = np.tanh(signal)
        return signal

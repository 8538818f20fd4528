"""Mirror-symmetric policies: the phase-based method of Abdolhosseini et al., "On Learning Symmetric Locomotion" (2019).

One network drives both sides of a body, taking turns. A network that is symmetric at every step would not do:
it could never leave a symmetric start, and it may still limp.
"""

from typing import Self

import numpy as np
from pydantic import PositiveInt, model_validator

from toddle.core.arrays import Floats
from toddle.core.validation import Model


class Reflection(Model):
    """Number `i` of a mirror image is `signs[i] * values[sources[i]]`."""

    sources: tuple[int, ...]
    signs: tuple[int, ...]

    @model_validator(mode="after")
    def _undoes_itself(self) -> Self:
        if sorted(self.sources) != list(range(len(self.signs))) or not set(self.signs) <= {1, -1}:
            raise ValueError("sources should name each position once, and signs should be as many, each 1 or -1")
        values = np.arange(1.0, len(self.signs) + 1)
        if (self.of(self.of(values)) != values).any():
            raise ValueError("reflecting twice should give the first values back")
        return self

    def of(self, values: Floats) -> Floats:
        """Return the mirror image of `values`, shape (..., numbers)."""
        return values[..., self.sources] * np.array(self.signs, values.dtype)


class Mirror(Model):
    """For `steps` steps the network acts as usual. For the next `steps` it sees the mirror image of each raw
    observation, and its raw outputs are mirrored back. A task offers one as `toddle_details["mirror"]`."""

    steps: PositiveInt
    inputs: Reflection
    outputs: Reflection

"""Random numbers on lanes: a hash of the episode's seed, the step, and which draw of that step it is."""

import math
from typing import Any

from toddle.core.randomness import derive
from toddle.lanes.basic import sqrt
from toddle.lanes.elementary import cos, log
from toddle.lanes.values import Lane, Word


class LaneRandom:
    """The part of `numpy.random.Generator` that native tasks may use. `size` is a count, and gives a list."""

    def __init__(self, seed: tuple[Word, Word], step: Word) -> None:
        self._position, self._key = seed[0] + step * 0x9E3779B9, seed[1]
        self._draws = 0

    def random(self, size: int | None = None) -> Any:
        """Strictly between 0 and 1."""
        if size is not None:
            return [self.random() for _ in range(size)]
        self._draws += 1
        # Two rounds of multiply and shift, with constants from Wellons's search for low-bias hashes.
        bits = self._position + int(derive(0, self._draws)[0])
        bits = (bits ^ (bits >> 16)) * 0x21F0AAAD + self._key
        bits = (bits ^ (bits >> 15)) * 0x735A2D97
        between_one_and_two: Lane = ((bits >> 9) | 0x3F800000).as_float()
        return between_one_and_two - (1 - 2.0**-24)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: int | None = None) -> Any:
        if size is not None:
            return [self.uniform(low, high) for _ in range(size)]
        return low + self.random() * (high - low)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: int | None = None) -> Any:
        """By Box and Muller's transform."""
        if size is not None:
            return [self.normal(loc, scale) for _ in range(size)]
        return loc + sqrt(-2 * log(self.random())) * cos(math.tau * self.random()) * scale

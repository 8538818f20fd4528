"""Random numbers on lanes: a hash of the episode's seed, the step, and which draw of that step it is."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from toddle.core.randomness import derive
from toddle.lanes.arrays import each, objects
from toddle.lanes.functions import cos, log, sqrt
from toddle.lanes.graph import current_graph, fast_math
from toddle.lanes.operations import FLOAT32, UINT32
from toddle.lanes.values import Lane, lane

Size = int | tuple[int, ...] | None


class LaneRandom:
    """The part of `numpy.random.Generator` that native tasks may use. `seed` is two uint32 values."""

    def __init__(self, seed: tuple[Lane, Lane], step: Any, first_draw: int = 0) -> None:
        self._position, self._key = seed[0] + lane(step, UINT32) * 0x9E3779B9, seed[1]
        self._draws = first_draw

    def random(self, size: Size = None) -> Any:
        """Draw uniform numbers that lie strictly between 0 and 1."""
        return self._drawn(self._unit, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Any:
        return self._drawn(lambda low, high: low + self._unit() * (high - low), size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Any:
        return self._drawn(lambda loc, scale: loc + box_muller(self._unit(), self._unit()) * scale, size, loc, scale)

    def _drawn(self, draw: Callable[..., Lane], size: Size, *parameters: Any) -> Any:
        if size is None and not any(objects(parameter).ndim for parameter in parameters):
            return draw(*parameters)
        return each(
            lambda _, *own: draw(*own), np.broadcast_to(objects(self._key), () if size is None else size), *parameters
        )

    def _unit(self) -> Lane:
        self._draws += 1
        # Two rounds of multiply and shift, with constants from Wellons's search for low-bias hashes.
        bits = self._position + int(derive(0, self._draws)[0]) % 2**32
        bits = (bits ^ (bits >> 16)) * 0x21F0AAAD + self._key
        bits = (bits ^ (bits >> 15)) * 0x735A2D97
        if current_graph().float_type == FLOAT32:
            return ((bits >> 9) | 0x3F800000).view(FLOAT32) - (1 - 2.0**-24)
        return (lane(bits ^ (bits >> 15)) + 0.5) * 2.0**-32


def box_muller(first: Any, second: Any) -> Any:
    """A standard normal number from two uniform ones."""
    with fast_math():
        return sqrt(-2 * log(first)) * cos(math.tau * second)

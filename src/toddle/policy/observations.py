"""From an environment's observations to a network's inputs."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from gymnasium.spaces import flatten

from toddle.core.spaces import Choices, Group, Space

Flattener = Callable[[Any], np.ndarray]


def flattener(space: Space) -> Flattener:
    """A function from one observation to its numbers, shape (space.size,), in the order of Gymnasium's `flatten`.

    Numbers keep their values whatever type the space declares, so 1.5 in a Box of integers stays 1.5. The result may
    share memory with the observation.
    """
    if isinstance(space, Choices):
        return cast(Flattener, partial(flatten, space.build()))
    if not isinstance(space, Group):
        return partial(_numbers, space.size)
    parts = list(zip(space.names or range(len(space.parts)), map(flattener, space.parts), strict=True))
    return lambda observation: np.concatenate([flatten_part(observation[key]) for key, flatten_part in parts])


def _numbers(size: int, observation: Any) -> np.ndarray:
    return np.asarray(observation, np.float32).reshape(size)

"""What a task with a camera draws for each episode, beside the robot. Each is a pure function of the episode's seed."""

from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats, Keys
from toddle.core.randomness import mix, unit_interval

BALL_DISTANCE_M = (0.4, 0.8)
BALL_BEARING_DEGREES = (-60.0, 60.0)
FRAME_AGE_SECONDS = (0.02, 0.08)
"""How old the latest frame is. One comes every 33 ms, and reading it out takes about as long."""
TILT_ERROR_DEGREES = (-0.5, 0.5)
"""What calibration has left of the camera's tilt."""

# Counters under an episode's seed, clear of those in `variation`.
_SCENE, FRAMES, LOOKS = 2**34, 2**35, 2**36


class Scene(NamedTuple):
    """Each has a row for every robot."""

    start_m: Floats
    """How far forward of the room's origin the robot begins."""
    frame_age_seconds: Floats
    tilt_error_degrees: Floats
    ball_m: Floats | None
    """Forward and to the left of the origin, shape (robots, 2)."""


class Stage(NamedTuple):
    """What a task's scenes have in common."""

    has_ball: bool
    start_m: tuple[float, float] = (0.0, 0.0)

    def draw(self, seeds: Keys) -> Scene:
        ranges = (self.start_m, FRAME_AGE_SECONDS, TILT_ERROR_DEGREES, BALL_DISTANCE_M, BALL_BEARING_DEGREES)
        low, high = np.array(ranges).T
        start, age, tilt, distance, bearing = (low + (high - low) * shares(seeds, _SCENE, len(ranges))).T
        ball = np.stack([distance * np.cos(np.radians(bearing)), distance * np.sin(np.radians(bearing))], axis=1)
        return Scene(start, age, tilt, ball if self.has_ball else None)


def shares(seeds: Keys, counter: int, count: int) -> Floats:
    """Numbers between 0 and 1, shape (robots, count). The seeds and the counter may be lane values."""
    keys = mix(seeds, np.zeros(1, np.uint64) + counter)
    return unit_interval(mix(keys[:, None], np.arange(count, dtype=np.uint64)))

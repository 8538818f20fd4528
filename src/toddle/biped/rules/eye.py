"""What the robot sees, as a few angles. Every array has shape (robots,), and may hold numbers or lane values."""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from toddle.biped.robot import CameraMount, Robot
from toddle.biped.rules.body import Flags
from toddle.core.arrays import Floats

WIDTH, HEIGHT = 160, 120
"""The size of a frame, in pixels."""
Frame = NDArray[np.uint8]
"""A picture in red, green and blue, shape (HEIGHT, WIDTH, 3)."""
FLOOR_COLUMNS = (WIDTH // 2 - 16, WIDTH // 2 + 16)
"""Where the floor's edge is looked for, in pixels from the left."""


class Marks(NamedTuple):
    """What was found in a frame, in pixels from its top left corner. The places of a thing not seen mean nothing."""

    ball_seen: Flags
    ball_left: Floats
    ball_right: Floats
    ball_top: Floats
    ball_bottom: Floats
    floor_seen: Flags
    floor_left: Floats
    floor_right: Floats
    """The rows at which the floor meets the wall, in the two FLOOR_COLUMNS."""


class Sight(NamedTuple):
    """`Marks` as degrees in the box's own axes, so that a policy depends on neither the lens nor the camera's tilt."""

    ball_seen: Flags
    ball_bearing: Floats
    """The ball's angle to the left."""
    ball_dip: Floats
    """The angle down to the ball's top, which is the last part to leave the view as it comes near."""
    ball_size: Floats
    floor_seen: Flags
    floor_dip: Floats
    """The angle down to where the floor meets the wall, straight ahead."""
    floor_slant: Floats
    """How much more that edge dips on the left than on the right."""

    @classmethod
    def of(cls, marks: Marks, camera: CameraMount) -> Sight:
        focal, tilt = focal_pixels(camera), math.radians(camera.tilt_degrees)

        def dip(row: Floats) -> Floats:
            return camera.tilt_degrees + np.degrees(np.arctan2(row - HEIGHT / 2, focal))

        left = (WIDTH - marks.ball_left - marks.ball_right) / 2
        up = (HEIGHT - marks.ball_top - marks.ball_bottom) / 2
        bearing = np.degrees(np.arctan2(left, focal * math.cos(tilt) + up * math.sin(tilt)))
        # The frame's edge may cut one side of the ball short.
        across = np.maximum(marks.ball_right - marks.ball_left, marks.ball_bottom - marks.ball_top)
        size = np.degrees(across / np.sqrt(focal * focal + left * left + up * up))
        edges = dip(marks.floor_left), dip(marks.floor_right)
        floor = marks.floor_seen, (edges[0] + edges[1]) / 2, edges[0] - edges[1]
        return cls(marks.ball_seen, bearing, dip(marks.ball_top), size, *floor)


class Eye(Protocol):
    """The cameras of a Body's robots."""

    def look(self, looking: Flags) -> Sight:
        """Return what they see as the body's last move ends. The rows of robots that are not `looking` are ignored."""


class BlindEye:
    def look(self, looking: Flags) -> Sight:
        unseen, zero = np.zeros(len(looking), bool), np.zeros(len(looking))
        return Sight(unseen, zero, zero, zero, unseen, zero, zero)


def focal_pixels(camera: CameraMount) -> float:
    return WIDTH / 2 / math.tan(math.radians(camera.view_degrees) / 2)


def lens_height_mm(robot: Robot) -> float:
    """Return the lens's height above the floor while the robot stands."""
    return robot.frame.ankle_height_mm + robot.frame.leg_mm + robot.camera.height_mm


def remembered(earlier: Floats, looking: Flags, seen: Flags, *angles: Floats) -> Floats:
    """Return whether a thing is seen now, as 1 or 0, and its angles when last seen. Shape (robots, 1 + angles)."""
    now = np.stack([np.where(seen, 1.0, 0.0), *angles], axis=1)
    renewed = np.stack([looking, *[looking & seen] * len(angles)], axis=1)
    return np.where(renewed, now, earlier)

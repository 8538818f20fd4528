"""The marks that the vision step would find, from geometry alone. It needs no pixels, and so also runs on lanes."""

from typing import NamedTuple

import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.rules.body import Flags
from toddle.biped.rules.eye import FLOOR_COLUMNS, HEIGHT, WIDTH, Marks, Sight, focal_pixels
from toddle.biped.simulation.model import walls
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import FRAMES, shares
from toddle.core.arrays import Floats

NOISE_PIXELS = 1.0
"""Each mark is off by up to this much either way. Rounding to whole pixels is half of it."""
MISSED = 0.02
"""The share of frames in which the ball is missed though it is in view, and likewise the floor's edge."""
_LEAST_BALL_PIXELS = 1.0
"""How far the ball must reach into the frame to be seen."""


class Lens(NamedTuple):
    """A camera's place and axes in the world. Each has shape (robots, 3)."""

    place: Floats
    forward: Floats
    left: Floats
    up: Floats

    @classmethod
    def of(cls, robot: Robot, box: Floats, tilt_error_degrees: Floats) -> Lens:
        """`box` is the first seven numbers of `qpos`: the box's place and quaternion."""
        w, x, y, z = box[:, 3:7].T
        forward = np.stack([1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)], axis=1)
        left = np.stack([2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)], axis=1)
        up = np.stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)], axis=1)
        half, tilt = robot.frame.box_mm / 2000, np.radians(robot.camera.tilt_degrees + tilt_error_degrees)[:, None]
        place = box[:, :3] + half * forward + (robot.camera.height_mm / 1000 - half) * up
        return cls(place, forward * np.cos(tilt) - up * np.sin(tilt), left, forward * np.sin(tilt) + up * np.cos(tilt))

    def components(self, vectors: Floats) -> tuple[Floats, ...]:
        """Return how far the world's `vectors` reach forward, left and up."""
        return tuple((vectors * axis).sum(axis=1) for axis in (self.forward, self.left, self.up))


def latest_lens(body: ModelledBody) -> Lens:
    """Return where each robot's camera was when it took its latest frame."""
    assert body.scene, "only a body with a stage has a camera"
    return Lens.of(body.robot, body.pictured, body.scene.tilt_error_degrees)


class ModelEye:
    def __init__(self, body: ModelledBody) -> None:
        self._body = body

    def look(self, looking: Flags) -> Sight:
        body = self._body
        assert body.scene
        exact = exact_marks(body.robot, latest_lens(body), body.scene.ball_m)
        uniform = shares(body.seeds, FRAMES + body.reading_number, len(exact)).T
        noisy = (
            mark & (share > MISSED) if name.endswith("seen") else mark + NOISE_PIXELS * (2 * share - 1)
            for name, mark, share in zip(Marks._fields, exact, uniform, strict=True)
        )
        return Sight.of(Marks(*noisy), body.robot.camera)


def exact_marks(robot: Robot, lens: Lens, ball_m: Floats | None) -> Marks:
    left, right = (_floor_row(robot, lens, column) for column in FLOOR_COLUMNS)
    floor_seen = (np.minimum(left, right) > 1) & (np.maximum(left, right) < HEIGHT - 1)
    if ball_m is None:
        zero = np.zeros(len(left))
        return Marks(zero > 0, zero, zero, zero, zero, floor_seen, left, right)
    return Marks(*_ball_marks(robot, lens, ball_m), floor_seen, left, right)


def _floor_row(robot: Robot, lens: Lens, column: int) -> Floats:
    """The lens and the foot of a wall lie in a plane, which cuts the column at a row. The nearest wall's is lowest."""
    focal, height = focal_pixels(robot.camera), lens.place[:, 2]
    lowest = np.full(len(height), -float(HEIGHT))
    for x, y, far in walls(robot).values():
        gap = far - x * lens.place[:, 0] - y * lens.place[:, 1]
        forward, left, up = lens.components(np.stack([x * height, y * height, gap], axis=1))
        row = HEIGHT / 2 + (focal * forward + (WIDTH / 2 - column) * left) / np.maximum(up, 1e-6)
        lowest = np.maximum(lowest, row)
    return np.minimum(lowest, 2 * HEIGHT)


def _ball_marks(robot: Robot, lens: Lens, ball_m: Floats) -> tuple[Flags, Floats, Floats, Floats, Floats]:
    """Return whether the ball is seen, and the box round the part of its outline, an ellipse, inside the frame."""
    focal, radius = focal_pixels(robot.camera), robot.ball.diameter_mm / 2000
    centre = np.stack([ball_m[:, 0], ball_m[:, 1], np.full(len(ball_m), radius)], axis=1)
    forward, left, up = lens.components(centre - lens.place)
    depth = np.maximum(forward * forward - radius * radius, 1e-6)
    x, y = WIDTH / 2 - focal * left * forward / depth, HEIGHT / 2 - focal * up * forward / depth
    wide, tall = (focal * radius * np.sqrt(depth + side * side) / depth for side in (left, up))
    # A ball whose middle is outside the frame shows only a chord of itself. These are shares of its half sizes.
    beside, beyond = _outside(x, WIDTH) / wide, _outside(y, HEIGHT) / tall
    wide, tall = wide * np.sqrt(np.maximum(1 - beyond * beyond, 0)), tall * np.sqrt(np.maximum(1 - beside * beside, 0))
    box = [
        *(np.clip(x + way * wide, 0, WIDTH) for way in (-1, 1)),
        *(np.clip(y + way * tall, 0, HEIGHT) for way in (-1, 1)),
    ]
    seen = (forward > radius) & (np.minimum(box[1] - box[0], box[3] - box[2]) > _LEAST_BALL_PIXELS)
    return seen, box[0], box[1], box[2], box[3]


def _outside(place: Floats, size: int) -> Floats:
    return np.maximum(np.abs(place - size / 2) - size / 2, 0)

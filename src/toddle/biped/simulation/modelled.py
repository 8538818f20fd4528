"""A simulated Body's servos and sensors, whichever physics moves it. The arrays may hold numbers or lane values."""

from abc import ABC, abstractmethod

import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.rules.body import (
    ACCELEROMETER_RANGE,
    GRAVITY,
    MOVE_SECONDS,
    SONAR_BEAM_DEGREES,
    SONAR_RANGE_MM,
    Flags,
    Reading,
    tipped,
)
from toddle.biped.simulation.model import FEET, mjcf, walls
from toddle.biped.simulation.variation import CameraStage, draw_variation, sensor_noise
from toddle.core.arrays import Arrays, Floats, Keys
from toddle.core.mujoco_library import import_mujoco

ACCELEROMETER_NOISE = 0.06
ACCELEROMETER_SECONDS = 0.03
"""A reading is the mean over this long, as with the chip's low-pass filter at about 20 Hz."""
SONAR_RESOLUTION_MM = 3.0
SONAR_NOISE_MM = 1.0
IMPOSSIBLE_SPEED = 200.0
"""Only a diverging simulation reaches so many metres or radians a second."""


class ModelledBody(ABC):
    """A subclass steps the physics, and keeps these arrays, each with a row for every robot, up to date."""

    _places: Floats
    _axes: Floats
    """MuJoCo's `xpos` and `xmat`."""
    _acceleration: Floats
    """The acceleration of the box, in the world's axes."""
    start: Floats
    """The place between the feet before the first move."""
    diverged: Flags
    pictured: Floats
    """With a stage: the box's place and quaternion when the camera took its latest frame."""
    reading_number: int
    """The number of the latest reading in the episode, from 0."""

    def __init__(
        self, robot: Robot, timestep: float, varied: bool, version: int, stage: CameraStage | None = None
    ) -> None:
        """A `stage` gives the robots a camera."""
        self.robot, self._varied, self.version, self._stage = robot, varied, version, stage
        self.steepest_echo_degrees = 180.0
        """The sonar hears no wall that it faces less squarely than this. A rehearsal lowers it."""
        self.steps = round(MOVE_SECONDS / timestep)
        """The number of physics steps in a move."""
        self.timestep = MOVE_SECONDS / self.steps
        self.model = import_mujoco().MjModel.from_xml_string(mjcf(robot, self.timestep))
        self._window = max(round(ACCELEROMETER_SECONDS / self.timestep), 1)
        self._feet = [self.model.body(name).id for name in FEET]
        x, y, self._wall_distances = np.array(list(walls(robot).values())).T
        self._wall_directions = np.stack([x, y])

    @abstractmethod
    def stand(self) -> Reading: ...

    @abstractmethod
    def move(self, angles: Floats, moving: Flags) -> Reading: ...

    def truth(self) -> dict[str, Floats]:
        """Return where the robots really are. The place is between the ankles, so leaning gains nothing."""
        lost = self.nan_if_diverged()
        forward, left = 1000 * (self.between_feet() - self.start).T[:2] + lost
        axes = self._axes[: len(forward), 1]
        heading = np.degrees(np.arctan2(axes[:, 3], axes[:, 0])) + lost
        return {"distance_mm": forward, "sideways_mm": left, "heading_degrees": heading}

    def nan_if_diverged(self) -> Floats:
        """Return NaN for a diverged robot, else 0. Adding it to a result keeps a failure from passing for a score."""
        return np.where(self.diverged, np.nan, 0)

    def wall_ahead_mm(self) -> Floats:
        """Return the distance from the middle of the box's front to the wall, along the floor as the box faces."""
        forward = self._axes[: len(self.seeds), 1, ::3]
        gaps, facing = self._walls_from_front(forward)
        slant = facing / np.linalg.norm(forward[:, :2], axis=1)[:, None]
        return 1000 * (gaps / np.maximum(slant, 1e-9)).min(axis=1)

    def ball_mm(self, places: Floats) -> Floats:
        """Return the distance from these places to the middle of the ball, along the floor."""
        assert self.scene and self.scene.ball_m is not None
        return 1000 * np.linalg.norm(self.scene.ball_m - places[:, :2], axis=1)

    def between_feet(self) -> Floats:
        left, right = (self._places[: len(self.seeds), foot] for foot in self._feet)
        return (left + right) / 2

    def _build(self, seeds: Keys) -> Arrays:
        """Draw a robot for each seed. Return the fields of MuJoCo's model that vary, with a row for each robot."""
        self.seeds, self.scene = seeds, self._stage.draw(seeds) if self._stage else None
        self.variation = vary = draw_variation(seeds, self._varied, self.version, self.robot.simulation)
        model, ones = self.model, np.ones((len(seeds), 6))
        # The world's mass and the free joint's damping come first, and stay as they are.
        masses, torque = np.hstack([ones[:, :1], vary.masses]), np.tile(vary.supply * vary.strength, 2)[:, :, None]
        factors = {
            "pair_friction": vary.friction[:, :, None],
            "body_mass": masses,
            "body_inertia": masses[:, :, None],
            "dof_damping": np.hstack([ones, vary.strength]),
            **dict.fromkeys(("actuator_forcerange", "actuator_gainprm", "actuator_biasprm"), torque),
        }
        balance = np.insert(np.zeros((len(seeds), model.nbody - 1, 3), vary.balance_mm.dtype), 1, vary.balance_mm, 1)
        scaled = {name: getattr(model, name) * factor for name, factor in factors.items()}
        return scaled | {"body_ipos": model.body_ipos + balance / 1000}

    def _aim(self, angles: Floats) -> Floats:
        """Return the targets of the four actuators that push and the four that pull, in radians. Shape (robots, 8)."""
        vary = self.variation
        turns, play = angles * vary.servo_scale, vary.backlash_degrees / 2
        errors = np.hstack([vary.home_error_degrees - play, vary.home_error_degrees + play])
        return np.radians(np.hstack([turns, turns]) + errors)

    def _controls(self, old: Floats, new: Floats, steps: np.ndarray) -> Floats:
        """Return MuJoCo's `ctrl` in these steps of a move from one aim to the next. Shape (robots, steps, 8)."""
        # The share of each step that comes before the delay ends, so that the delay is not rounded to steps.
        waiting = np.clip(self.variation.delay_seconds / self.timestep - steps, 0, 1)
        return new[:, None] + (old - new)[:, None] * waiting[:, :, None]

    def _pictured_step(self) -> Floats:
        """Return the physics step of a move, from 0, after which the camera takes the frame that its end reads."""
        assert self.scene
        return self.steps - 1 - np.rint(self.scene.frame_age_seconds / self.timestep)

    def _mean_acceleration(self, earlier_speeds: Floats, speeds: Floats) -> Floats:
        """Return the acceleration from `qvel` at the two ends of the window.

        One step's acceleration would be mostly contact chatter.
        """
        return (speeds[:, :3] - earlier_speeds[:, :3]) / (self._window * self.timestep)

    @staticmethod
    def _too_fast(speeds: Floats) -> Flags:
        return ~(np.abs(speeds).max(axis=1) < IMPOSSIBLE_SPEED)

    def _sense(self) -> Reading:
        count, vary = len(self.seeds), self.variation
        noise = vary.noise * sensor_noise(self.seeds, self.reading_number)
        # The accelerometer's x, y and z in the world, shape (robots, world, chip).
        chip = self._axes[:count, 1].reshape(count, 3, 3)[:, :, ::-1] * (1, -1, 1)
        felt = (np.add(self._acceleration, (0, 0, GRAVITY))[:, :, None] * chip).sum(axis=1)
        acceleration = felt + vary.offset + ACCELEROMETER_NOISE * noise[:, :3]
        echo = self._echo_mm(chip[:, :, 2]) + SONAR_NOISE_MM * noise[:, 3]
        lost = self.nan_if_diverged()
        return Reading(
            acceleration.clip(-ACCELEROMETER_RANGE, ACCELEROMETER_RANGE) + lost[:, None],
            (np.rint(echo / SONAR_RESOLUTION_MM) * SONAR_RESOLUTION_MM).clip(*SONAR_RANGE_MM) + lost,
            tipped(chip[:, 2]),
        )

    def _echo_mm(self, forward: Floats) -> Floats:
        """Return the distance from the box's front to the nearest piece of wall in the beam. The floor is met too
        glancingly to echo."""
        gaps, facing = self._walls_from_front(forward)
        off_axis = np.arccos(facing.clip(-1, 1))
        slant = np.cos(np.maximum(off_axis - np.radians(SONAR_BEAM_DEGREES / 2), 0))
        slant = np.where(off_axis > np.radians(self.steepest_echo_degrees), 0, slant)
        return 1000 * (gaps / np.maximum(slant, 1e-9)).min(axis=1)

    def _walls_from_front(self, forward: Floats) -> tuple[Floats, Floats]:
        """Return each wall's distance from the box's front, and the cosine of its angle from `forward`."""
        front = self._places[: len(forward), 1] + forward * (self.robot.frame.box_mm / 2000)
        x, y = self._wall_directions
        return self._wall_distances - front[:, :1] * x - front[:, 1:2] * y, forward[:, :1] * x + forward[:, 1:2] * y

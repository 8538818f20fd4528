"""A Body made of many MuJoCo simulations, stepped together on threads."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from toddle.biped.body import (
    ACCELEROMETER_RANGE,
    GRAVITY,
    GYROSCOPE_HZ,
    MOVE_SECONDS,
    SONAR_BEAM_DEGREES,
    SONAR_RANGE_MM,
    Flags,
    Reading,
    tipped,
)
from toddle.biped.model import FEET, mjcf, walls
from toddle.biped.robot import VERSION, Robot
from toddle.biped.simulator import import_mujoco
from toddle.biped.variation import draw_variation, sensor_noise
from toddle.core.arrays import Floats, Keys
from toddle.core.errors import require

mujoco = import_mujoco()
simulations = require("mujoco.batch", "biped")

ACCELEROMETER_NOISE = 0.06
ACCELEROMETER_SECONDS = 0.03
"""A reading is the mean over this long, as with the chip's low-pass filter at about 20 Hz."""
SONAR_RESOLUTION_MM = 3.0
SONAR_NOISE_MM = 1.0
IMPOSSIBLE_SPEED = 200.0
"""In metres or radians a second. Only a diverging simulation gets here."""


class SimulatedBody:
    """Up to `capacity` robots. `choose` says which, and what happens to one never depends on the others."""

    def __init__(
        self, robot: Robot, timestep: float, varied: bool, capacity: int = 1, threads: int = 1, version: int = VERSION
    ) -> None:
        self.robot, self._varied, self.version = robot, varied, version
        self.steepest_echo_degrees = 180.0
        """The sonar hears no wall that it faces less squarely than this. A rehearsal lowers it."""
        self.steps = round(MOVE_SECONDS / timestep)
        """Physics steps in a move."""
        self.timestep = MOVE_SECONDS / self.steps
        self.model = mujoco.MjModel.from_xml_string(mjcf(robot, self.timestep))
        self.physics = simulations.Batch(self.model, capacity, threads)
        self._places, self._axes = self.physics.bind("xpos"), self.physics.bind("xmat")
        self.poses: Floats = np.zeros((capacity, self.steps, self.model.nq))
        """MuJoCo's `qpos` through the last move, first for the robots that made it. The next move overwrites it."""
        self._speeds, self._controls = (np.zeros((capacity, self.steps, n)) for n in (self.model.nv, self.model.nu))
        self._feet = [self.model.body(name).id for name in FEET]
        x, y, self._wall_distances = np.array(list(walls(robot).values())).T
        self._wall_directions = np.stack([x, y])
        self.choose(np.zeros(1, np.uint64))

    def choose(self, seeds: Keys) -> None:
        """Build one robot for each seed."""
        self._seeds, self._robots = seeds, np.arange(len(seeds), dtype=np.int32)
        self.variation = vary = draw_variation(seeds, self._varied, self.version)
        torque = np.tile(vary.supply * vary.strength, 2)[:, :, None]
        self._scale("pair_friction", slice(None), vary.friction[:, :, None])
        self._scale("body_mass", slice(1, None), vary.masses)
        self._scale("body_inertia", slice(1, None), vary.masses[:, :, None])
        self._scale("dof_damping", slice(6, None), vary.strength)
        for field in ("actuator_forcerange", "actuator_gainprm", "actuator_biasprm"):
            self._scale(field, slice(None), torque)
        self.physics.expand("body_ipos")[: len(seeds), 1] = self.model.body_ipos[1] + vary.balance_mm / 1000
        self.physics.set_const(self._robots)
        play = vary.backlash_degrees / 2
        self._aims = np.hstack([vary.home_error_degrees - play, vary.home_error_degrees + play])
        # The share of each early physics step that comes before the delay ends, so that it is not rounded to steps.
        delays = vary.delay_seconds / self.timestep
        self._waiting = np.clip(delays - np.arange(np.ceil(delays.max())), 0, 1)[:, :, None]

    def stand(self) -> Reading:
        count = len(self._seeds)
        self.physics.reset(self._robots, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._targets, self._acceleration, self._readings = np.radians(self._aims), np.zeros((count, 3)), 0
        self.diverged: Flags = np.zeros(count, bool)
        reading = self.move(np.zeros((count, 4)), np.ones(count, bool))
        self._start = self._between_feet()
        return reading

    def move(self, angles: Floats, moving: Flags) -> Reading:
        robots, physics = self._robots[moving], self.physics
        angles = angles * self.variation.servo_scale
        old, new = self._targets[robots, None], np.radians(np.hstack([angles, angles]) + self._aims)[robots, None]
        self._targets[robots] = new[:, 0]
        controls, speeds = self._controls[: len(robots)], self._speeds[: len(robots)]
        controls[:] = new
        controls[:, : self._waiting.shape[1]] += (old - new) * self._waiting[robots]
        records = {"qvel": speeds, "qpos": self.poses[: len(robots)]}
        with _unlogged(), suppress(simulations.SimulationError):
            physics.rollout(self.steps, controls, record=tuple(records), ids=robots, out=records)
        # MuJoCo resets a simulation that it warns of, and skips one that raises. Both would look healthy.
        troubled = physics.warning[robots, :, 1].any(axis=1) | (physics.status[robots] != 0)
        self.diverged[robots] |= troubled | ~(np.abs(speeds[:, -1]).max(axis=1) < IMPOSSIBLE_SPEED)
        # A change of velocity converges as the step shrinks; one step's acceleration is mostly contact chatter.
        window = max(round(ACCELEROMETER_SECONDS / self.timestep), 1)
        self._acceleration[robots] = (speeds[:, -1, :3] - speeds[:, -1 - window, :3]) / (window * self.timestep)
        return self._sense()

    def truth(self) -> dict[str, Floats]:
        """Where the robots really are. The place is between the ankles, so leaning gains nothing."""
        lost = np.where(self.diverged, np.nan, 0)
        forward, left = 1000 * (self._between_feet() - self._start).T[:2] + lost
        axes = self._axes[: len(forward), 1]
        heading = np.degrees(np.arctan2(axes[:, 3], axes[:, 0])) + lost
        return {"distance_mm": forward, "sideways_mm": left, "heading_degrees": heading}

    def turn_rates(self) -> Floats:
        """The first robot's true rad/s about up, right and forward through the last move. Shape (samples, 3)."""
        rates = self._speeds[0, :, 5:2:-1] * (1, -1, 1)
        return rates.reshape(round(MOVE_SECONDS * GYROSCOPE_HZ), -1, 3).mean(axis=1)

    def _sense(self) -> Reading:
        count, vary = len(self._seeds), self.variation
        noise = vary.noise * sensor_noise(self._seeds, self._readings)
        self._readings += 1
        # The accelerometer's x, y and z in the world, shape (robots, world, chip).
        chip = self._axes[:count, 1].reshape(count, 3, 3)[:, :, ::-1] * (1, -1, 1)
        felt = (np.add(self._acceleration, (0, 0, GRAVITY))[:, :, None] * chip).sum(axis=1)
        acceleration = felt + vary.offset + ACCELEROMETER_NOISE * noise[:, :3]
        echo = self._echo_mm(chip[:, :, 2]) + SONAR_NOISE_MM * noise[:, 3]
        lost = np.where(self.diverged, np.nan, 0)
        return Reading(
            acceleration.clip(-ACCELEROMETER_RANGE, ACCELEROMETER_RANGE) + lost[:, None],
            (np.rint(echo / SONAR_RESOLUTION_MM) * SONAR_RESOLUTION_MM).clip(*SONAR_RANGE_MM) + lost,
            tipped(chip[:, 2]),
        )

    def _echo_mm(self, forward: Floats) -> Floats:
        """From the middle of the box's front to the nearest piece of wall in the beam. The floor is met too
        glancingly to echo."""
        sonar = self._places[: len(forward), 1] + forward * (self.robot.frame.box_mm / 2000)
        x, y = self._wall_directions
        gaps = self._wall_distances - sonar[:, :1] * x - sonar[:, 1:2] * y
        off_axis = np.arccos((forward[:, :1] * x + forward[:, 1:2] * y).clip(-1, 1))
        slant = np.cos(np.maximum(off_axis - np.radians(SONAR_BEAM_DEGREES / 2), 0))
        slant[off_axis > np.radians(self.steepest_echo_degrees)] = 0
        return 1000 * (gaps / np.maximum(slant, 1e-9)).min(axis=1)

    def _between_feet(self) -> Floats:
        left, right = (self._places[: len(self._seeds), foot] for foot in self._feet)
        return (left + right) / 2

    def _scale(self, field: str, part: slice, factors: Floats) -> None:
        self.physics.expand(field)[: len(factors), part] = getattr(self.model, field)[part] * factors


@contextmanager
def _unlogged() -> Iterator[None]:
    """Divergence is counted, so MuJoCo need not print it or leave MUJOCO_LOG.TXT in the working folder."""
    theirs, quiet = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
    quiet.logto_console = quiet.logto_file = False
    quiet.set()
    try:
        yield
    finally:
        theirs.set()

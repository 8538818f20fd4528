"""A Body made of many MuJoCo simulations, stepped together on threads."""

from contextlib import suppress

import numpy as np

from toddle.biped.robot import VERSION, Robot
from toddle.biped.rules.body import GYROSCOPE_HZ, MOVE_SECONDS, Flags, Reading
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import CameraStage
from toddle.core.arrays import Floats, Keys
from toddle.core.errors import require
from toddle.core.mujoco_library import import_mujoco, no_mujoco_warnings

mujoco = import_mujoco()
simulations = require("mujoco.batch", "biped")


class SimulatedBody(ModelledBody):
    """Up to `capacity` robots. `choose` says which, and what happens to one never depends on the others."""

    def __init__(
        self,
        robot: Robot,
        timestep: float,
        varied: bool,
        capacity: int = 1,
        threads: int = 1,
        version: int = VERSION,
        stage: CameraStage | None = None,
    ) -> None:
        super().__init__(robot, timestep, varied, version, stage)
        self.physics = simulations.Batch(self.model, capacity, threads)
        self._places, self._axes = self.physics.bind("xpos"), self.physics.bind("xmat")
        self.poses: Floats = np.zeros((capacity, self.steps, self.model.nq))
        """MuJoCo's `qpos` through the last move, first for the robots that made it. The next move overwrites it."""
        self._speeds = np.zeros((capacity, self.steps, self.model.nv))
        self.choose(np.zeros(1, np.uint64))

    def choose(self, seeds: Keys) -> None:
        """Build one robot for each seed."""
        self._robots = np.arange(len(seeds), dtype=np.int32)
        for name, values in self._build(seeds).items():
            self.physics.expand(name)[: len(seeds)] = values
        self.physics.set_const(self._robots)

    def stand(self) -> Reading:
        count = len(self.seeds)
        home = np.zeros((count, 4))
        self.physics.reset(self._robots, stage=mujoco.mjtStage.mjSTAGE_NONE)
        self._targets, self._acceleration, self.reading_number = self._aim(home), np.zeros((count, 3)), -1
        self.diverged, self.pictured = np.zeros(count, bool), np.zeros((count, 7))
        if self.scene:
            self.physics.qpos[:count, 0] += self.scene.start_m
        reading = self.move(home, np.ones(count, bool))
        self.start = self.between_feet()
        return reading

    def move(self, angles: Floats, moving: Flags) -> Reading:
        robots, physics, targets = self._robots[moving], self.physics, self._aim(angles)
        controls = self._controls(self._targets, targets, np.arange(self.steps))[robots]
        self._targets[robots] = targets[robots]
        speeds = self._speeds[: len(robots)]
        records = {"qvel": speeds, "qpos": self.poses[: len(robots)]}
        with no_mujoco_warnings(), suppress(simulations.SimulationError):
            physics.rollout(self.steps, controls, record=tuple(records), ids=robots, out=records)
        # MuJoCo resets a simulation that it warns of, and skips one that raises. Both would look healthy.
        troubled = physics.warning[robots, :, 1].any(axis=1) | (physics.status[robots] != 0)
        self.diverged[robots] |= troubled | self._too_fast(speeds[:, -1])
        self._acceleration[robots] = self._mean_acceleration(speeds[:, -1 - self._window], speeds[:, -1])
        if self.scene:
            self.pictured[robots] = self.poses[np.arange(len(robots)), self._pictured_step()[robots].astype(int), :7]
        self.reading_number += 1
        return self._sense()

    def turn_rates(self) -> Floats:
        """Return the first robot's true rad/s about up, right and forward through the last move. Shape (samples, 3)."""
        rates = self._speeds[0, :, 5:2:-1] * (1, -1, 1)
        return rates.reshape(round(MOVE_SECONDS * GYROSCOPE_HZ), -1, 3).mean(axis=1)

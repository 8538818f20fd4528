"""Friction, masses and motors that differ from episode to episode."""

from typing import Any

import numpy as np

from toddle.robots.files import mujoco
from toddle.robots.robot import Robot
from toddle.robots.shapes import colliding


class Variation:
    """Each factor is uniform about 1: one for all friction, one for each of the robot's bodies, one for each motor."""

    def __init__(self, robot: Robot) -> None:
        self._nominal, self._choices = robot.model, robot.choices
        self._geoms = np.flatnonzero(colliding(robot.model))
        self._bodies = np.flatnonzero(robot.model.body_rootid == robot.scene.base)
        # A muscle's parameters are not all forces.
        self._motors = np.flatnonzero(robot.model.actuator_gaintype != mujoco.mjtGain.mjGAIN_MUSCLE)

    def apply(self, model: Any, data: Any, random: np.random.Generator) -> np.ndarray:
        """Change the model, using `data` as MuJoCo's workspace. Gives the factor on each motor's strength."""
        nominal, choices, strengths = self._nominal, self._choices, np.ones(model.nu)
        if choices.vary_friction:
            grip = random.uniform(1 - choices.vary_friction, 1 + choices.vary_friction)
            model.geom_friction[self._geoms, 0] = grip * nominal.geom_friction[self._geoms, 0]
            if model.npair:
                model.pair_friction[:, :2] = grip * nominal.pair_friction[:, :2]
        if choices.vary_masses:
            factors = random.uniform(1 - choices.vary_masses, 1 + choices.vary_masses, len(self._bodies))
            model.body_mass[self._bodies] = factors * nominal.body_mass[self._bodies]
            model.body_inertia[self._bodies] = factors[:, None] * nominal.body_inertia[self._bodies]
            mujoco.mj_setConst(model, data)
        if choices.vary_motors:
            strengths[self._motors] = random.uniform(
                1 - choices.vary_motors, 1 + choices.vary_motors, len(self._motors)
            )
            model.actuator_gainprm[:] = strengths[:, None] * nominal.actuator_gainprm
            model.actuator_biasprm[:] = strengths[:, None] * nominal.actuator_biasprm
            model.actuator_forcerange[:] = strengths[:, None] * nominal.actuator_forcerange
        return strengths

"""The Gymnasium environment. It is plain Python on MuJoCo, and toddle compiles it as it would a user's."""

import copy
import math
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np

from toddle.core.arrays import Floats
from toddle.core.mujoco_library import colliding, no_mujoco_warnings
from toddle.robots.anatomy import body_name
from toddle.robots.camera import FollowingCamera
from toddle.robots.description import details
from toddle.robots.files import mujoco
from toddle.robots.geometry import posed
from toddle.robots.motors import strength_powers
from toddle.robots.robot import LoadedRobot

_STANDING_REWARD = 0.2
"""The reward for each second on its feet, where a second at top speed earns 1."""
_FORFEIT = 0.75
"""The share of its reward that a fall takes back. The rest still tells a late fall from an early one."""
_JERK_SECONDS = 0.1
"""Actions that cross half of their range in this time halve the reward."""
_STRAIN_COST = 10.0
"""The further cost of a motor at its limit. It fades quickly below the limit."""
_SLOUCH_TILT, _SLOUCH_TURN, _SLOUCH_SINKING = math.radians(20), math.radians(45), 0.3
"""Each of these halves the reward: a tilt, a turn away from x, and a share of its height lost."""
_SATURATED = 0.99
"""The share of its limit at which a motor counts as saturated."""


class RobotEnv(gymnasium.Env):
    """The reward is for distance along x, or for staying in place. Rough motion or a slouch lessens it."""

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"]}

    def __init__(self, robot: LoadedRobot, render_mode: str | None = None) -> None:
        self.robot, self.render_mode, self.model = robot, render_mode, copy.copy(robot.model)
        self.data, self._base, self._choices = posed(self.model, robot.scene.qpos), robot.scene.base, robot.choices
        self.metadata = self.metadata | {"render_fps": self._choices.control_hz}
        self.toddle_arguments, self.toddle_details = {"loaded": replace(robot, simpler_model=None)}, details(robot)
        if robot.simpler_model:
            self.toddle_simpler = {"loaded": replace(robot, model=robot.simpler_model, simpler_model=None)}
        self.toddle_fingerprint = robot.fingerprint
        _, low, high, self._ctrl_per_action, self._force_limits, _, stops = map(
            np.array, zip(*robot.motors, strict=True)
        )
        self._stops = None if np.array_equal(stops.T, [low, high]) else stops.T.copy()
        self._feet, self._foot_places, self._foot_heights = map(np.array, zip(*robot.scene.feet, strict=True))
        self._middle, self._half = (high + low) / 2, (high - low) / 2
        self.action_space = gymnasium.spaces.Box(low.astype(np.float32), high.astype(np.float32))
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (len(robot.input_labels()),), np.float32)
        self._angles = self.model.jnt_qposadr[robot.angle_joints]
        self._speeds = self.model.jnt_dofadr[robot.speed_joints]
        self._initial_attitude = self.data.xmat[self._base].reshape(3, 3).round(12)
        self._push, self._variation = _push_sizes(robot), Variation(robot)
        self._seconds = robot.substeps * self.model.opt.timestep
        self._camera: FollowingCamera | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        model, data = self.model, self.data
        self._strengths = self._variation.apply(model, data, self.np_random)
        mujoco.mj_resetData(model, data)
        data.qpos[:] = self.robot.scene.qpos
        if model.na:
            data.act[:] = self.robot.act
        data.qvel[:] = self._push * self.np_random.uniform(-1, 1, model.nv)
        mujoco.mj_forward(model, data)
        self._origin = data.subtree_com[self._base].copy()
        self._steps, self._last_action = 0, np.zeros(model.nu)
        self._distance = self._paid = self._saturated = 0.0
        return self._observe(), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        data, choices, scene = self.data, self._choices, self.robot.scene
        action = np.clip((np.asarray(action, np.float64) - self._middle) / self._half, -1, 1)
        targets = self._middle + self._half * action
        if self._stops is not None:
            targets = np.clip(targets, self._stops[0], self._stops[1])
        data.ctrl[:] = targets * self._ctrl_per_action
        with no_mujoco_warnings():  # A divergence is counted as a failed episode.
            mujoco.mj_step(self.model, data, self.robot.substeps)
        self._steps += 1
        centre = data.subtree_com[self._base]
        distance, sideways = centre[0] - self._origin[0], centre[1] - self._origin[1]
        (ahead, _, upright), height = np.diag(self._attitude()), (centre[2] - self._ground()) / scene.centre_height
        fallen = bool((upright < math.cos(math.radians(choices.fall_degrees))) | (height < choices.fall_height))
        loads = np.abs(data.actuator_force) / (self._force_limits * self._strengths)
        jerks = (action - self._last_action) * (_JERK_SECONDS / self._seconds)
        roughness = np.mean(loads**2 + _STRAIN_COST * loads**8 + jerks**2)
        slouch = (1 - upright) / (1 - math.cos(_SLOUCH_TILT)) + (max(1 - height, 0.0) / _SLOUCH_SINKING) ** 2
        slouch += (1 - ahead) / (1 - math.cos(_SLOUCH_TURN))
        ease = 1 / (1 + choices.smoothness * roughness + choices.posture * slouch)
        if choices.goal == "walk":
            rate = _STANDING_REWARD + min((distance - self._distance) / self._seconds / choices.top_speed, 1.0)
        else:
            rate = 1 / (1 + (distance**2 + sideways**2) / scene.height**2)
        reward = -_FORFEIT * max(self._paid, 0.0) if fallen else self._seconds * ease * rate
        # MuJoCo resets a simulation that has diverged, and its clock with it.
        if abs(data.time - self._steps * self._seconds) > self.model.opt.timestep / 2:
            reward = math.nan
        self._distance, self._last_action, self._paid = distance, action, self._paid + reward
        self._saturated += np.mean(loads > _SATURATED)
        info = {
            "distance_m": distance,
            "sideways_m": sideways,
            "fallen": fallen,
            "saturated": self._saturated / self._steps,
        }
        return self._observe(), float(reward), fallen, False, info

    def bodies_on_ground(self) -> set[str]:
        """Return the names of the robot's bodies that touch something other than the robot."""
        bodies = self.model.geom_bodyid[self.data.contact.geom]
        is_own = self.model.body_rootid[bodies] == self._base
        touching = bodies[is_own & ~is_own[:, ::-1]]
        return {body_name(self.model, body) for body in touching}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        self._camera = self._camera or FollowingCamera(self.model, self.data, self.robot.scene)
        return self._camera.photograph(self.data)

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _ground(self) -> float:
        """Return the z that its height is measured from. On uneven ground, that is the sole of its lowest foot."""
        if self._choices.height_above == "floor":
            return self.robot.scene.ground
        heights = self.data.xpos[self._feet, 2] + (self.data.xmat[self._feet, 6:] * self._foot_places).sum(axis=1)
        return np.min(heights - self._foot_heights)

    def _attitude(self) -> Floats:
        """Return the base's forward, left and up axes in the world, as columns. They are x, y and z at the start."""
        return self.data.xmat[self._base].reshape(3, 3) @ self._initial_attitude.T

    def _observe(self) -> Floats:
        data, attitude = self.data, self._attitude()
        heading = np.arctan2(attitude[1, 0], attitude[0, 0])
        parts = [data.qpos[self._angles], data.qvel[self._speeds], attitude[2], data.cvel[self._base, :3] @ attitude]
        phase = 2 * math.pi * (self._steps * self._seconds * (self._choices.rhythm_hz or 0) % 1)
        waves = [math.sin(phase), math.cos(phase)] if self._choices.rhythm_hz else []
        return np.concatenate([*parts, [np.sin(heading), *waves]]).astype(np.float32)


def _push_sizes(robot: LoadedRobot) -> Floats:
    """Return the largest initial speed of each degree of freedom: `push` radians, or that many heights, a second."""
    model, joints = robot.model, mujoco.mjtJoint
    kinds, place = model.jnt_type[model.dof_jntid], np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid]
    is_linear = (kinds == joints.mjJNT_SLIDE) | ((kinds == joints.mjJNT_FREE) & (place < 3))
    is_own = model.body_rootid[model.dof_bodyid] == robot.scene.base
    return robot.choices.push * np.where(is_linear, robot.scene.height, 1) * is_own


class Variation:
    """Varies the model by episode.

    Each factor is uniform about 1: one for all friction, one for each of the robot's bodies, one for each motor.
    """

    def __init__(self, robot: LoadedRobot) -> None:
        self._nominal, self._choices = robot.model, robot.choices
        self._geoms = np.flatnonzero(colliding(robot.model))
        self._bodies = np.flatnonzero(robot.model.body_rootid == robot.scene.base)
        # A muscle's parameters are not all forces.
        self._motors = np.flatnonzero(robot.model.actuator_gaintype != mujoco.mjtGain.mjGAIN_MUSCLE)
        self._powers = strength_powers(robot.model)

    def apply(self, model: Any, data: Any, random: np.random.Generator) -> np.ndarray:
        """Change the model, using `data` as MuJoCo's workspace. Return the factor on each motor's strength."""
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
            gains = biases = strengths[:, None]
            if self._powers is not None:
                gains, biases = gains ** self._powers[0], biases ** self._powers[1]
            model.actuator_gainprm[:] = gains * nominal.actuator_gainprm
            model.actuator_biasprm[:] = biases * nominal.actuator_biasprm
            model.actuator_forcerange[:] = strengths[:, None] * nominal.actuator_forcerange
        return strengths

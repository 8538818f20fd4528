"""Pictures of the simulated robot."""

import colorsys
from typing import Any

import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.simulation.model import FEET, mjcf, walls
from toddle.biped.simulation.simulated import mujoco
from toddle.core.arrays import Floats
from toddle.tasks.renderer import Renderer, add_tiles

TILE = 0.1
"""The side of the floor's squares, in metres."""
_BALL_SATURATION, _BALL_VALUE = 0.92, 0.9
FOOT_COLOURS = ((0.0, 0.45, 0.7, 1), (0.9, 0.62, 0.0, 1))


class FilmCamera:
    """Follows the robot from in front and to its left, or stands back to show the way to a ball. Close it when done."""

    def __init__(self, robot: Robot) -> None:
        self._model = _with_scenery(robot)
        self._data, self._scene = mujoco.MjData(self._model), mujoco.MjvScene(self._model, 100)
        self._view = view = mujoco.MjvCamera()
        size = self._model.qpos0[2] + robot.frame.box_mm / 2000
        view.azimuth, view.elevation, view.distance, view.lookat[2] = -128, -9, 2.3 * size, 0.42 * size
        self._renderer = Renderer(self._model, "the biped is drawn")

    def photograph(self, pose: Floats, ball_m: Floats | None = None) -> np.ndarray:
        """Return the robot at one `qpos`, and any ball at its place, as bytes of shape (height, width, 3)."""
        model, data = self._model, self._data
        data.qpos[:] = pose
        mujoco.mj_fwdPosition(model, data)
        if ball_m is None:
            self._follow()
        else:
            self._stand_back(ball_m)
        mujoco.mjv_updateScene(
            model, data, mujoco.MjvOption(), None, self._view, mujoco.mjtCatBit.mjCAT_ALL, self._scene
        )
        return self._renderer.draw(self._scene)

    def close(self) -> None:
        self._renderer.close()

    def _follow(self) -> None:
        """Some slack keeps the floor steady while the robot sways."""
        feet = np.mean([self._data.body(foot).xpos[:2] for foot in FEET], axis=0)
        behind = feet - self._view.lookat[:2]
        self._view.lookat[:2] += behind - behind.clip(-TILE, TILE)

    def _stand_back(self, ball_m: Floats) -> None:
        """The robot starts on the left of the picture, and the ball is on the right. Shadows do not reach so far."""
        view, ball = self._view, self._data.geom("ball")
        ball.xpos = (*ball_m, self._model.geom("ball").size[0])
        view.azimuth, view.elevation = np.degrees(np.arctan2(ball_m[1], ball_m[0])) + 80, -24
        view.distance, view.lookat[:2] = 0.3 + np.linalg.norm(ball_m), 0.45 * ball_m
        self._scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False


def ball_colour(robot: Robot) -> tuple[float, ...]:
    return (*colorsys.hsv_to_rgb(robot.ball.hue_degrees / 360, _BALL_SATURATION, _BALL_VALUE), 1)


def add_floor_tiles(spec: Any) -> str:
    return add_tiles(spec, "tiles", TILE, 256)


def _with_scenery(robot: Robot) -> Any:
    """Return the model, with the things that the physics has no use for."""
    spec = mujoco.MjSpec.from_string(mjcf(robot, timestep=0.005))
    _furnish_room(spec, robot)
    for foot, colour in zip(FEET, FOOT_COLOURS, strict=True):
        spec.geom(foot).rgba = colour
        drop = -spec.geom(foot).pos[2] / 2
        spec.body(foot).add_geom(size=(0.025, 0.004, drop), pos=(0, 0, -drop), rgba=colour)
    # The ball waits under the floor until a picture has one.
    ball = spec.worldbody.add_geom(name="ball", size=[robot.ball.diameter_mm / 2000] * 3, pos=(0, 0, -1))
    ball.type, ball.rgba = mujoco.mjtGeom.mjGEOM_SPHERE, ball_colour(robot)
    front = robot.frame.box_mm / 2000
    for y in (-0.013, 0.013):
        eye = spec.body("box").add_geom(size=(0.008, 0, 0), fromto=(front, y, 0, front + 0.012, y, 0))
        eye.type, eye.rgba = mujoco.mjtGeom.mjGEOM_CYLINDER, (0.2, 0.2, 0.25, 1)
    return spec.compile()


def _furnish_room(spec: Any, robot: Robot) -> None:
    spec.stat.extent, spec.visual.quality.shadowsize, spec.visual.quality.numquads = 1.5, 2048, 1
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [0.52] * 3, [0.28] * 3
    spec.visual.headlight.specular = [0] * 3
    light = spec.body("box").add_light(
        pos=(0.15, 0.1, 0.45), dir=(-0.3, -0.2, -0.9), diffuse=[0.35] * 3, specular=[0] * 3
    )
    light.mode, light.type = mujoco.mjtCamLight.mjCAMLIGHT_TRACK, mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    spec.visual.map.shadowclip = 0.35
    floor, size = spec.geom("floor"), 1.5 * max(far for _, _, far in walls(robot).values())
    floor.material, floor.rgba, floor.size = add_floor_tiles(spec), [1] * 4, [size] * 3
    for name in walls(robot):
        wall = spec.geom(name)
        wall.group, wall.rgba, wall.size = 0, (0.8, 0.88, 0.95, 1), [size] * 3

"""The simulated robot's own view, rendered by MuJoCo. Every seed has its own colours and lighting."""

import colorsys
import math
from typing import Any, NamedTuple

import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.rules.eye import HEIGHT, WIDTH, Frame, focal_pixels
from toddle.biped.sight.camera_model import Lens, latest_lens
from toddle.biped.simulation.film import add_floor_tiles, ball_colour
from toddle.biped.simulation.model import walls
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import LOOKS, shares
from toddle.core.arrays import Floats
from toddle.tasks.renderer import Renderer, mujoco

_LOOKS = {
    "floor": ((0, 1), (0, 0.45), (0.25, 0.85)),  # hue, saturation and value
    "wall": ((0, 1), (0, 0.3), (0.55, 1)),
    "tint": ((0.85, 1), (0.85, 1), (0.85, 1)),  # times the light's red, green and blue
    "light": ((0.35, 0.8), (0.1, 0.5), (0, 2 * math.pi)),  # ambient, the lamp's strength, and its compass direction
}
"""The ranges that each episode's looks are drawn from, evenly."""


class Looks(NamedTuple):
    """Colours, as red, green and blue from 0 to 1, and the direction in which the lamp shines."""

    floor: tuple[float, ...]
    wall: tuple[float, ...]
    ambient: Floats
    lamp: Floats
    direction: tuple[float, ...]

    @classmethod
    def of(cls, seed: int) -> Looks:
        low, high = np.moveaxis(np.array(list(_LOOKS.values())), -1, 0)
        drawn = shares(np.array([seed], np.uint64), LOOKS, low.size).reshape(low.shape)
        floor, wall, tint, (ambient, lamp, compass) = low + (high - low) * drawn
        direction = (0.6 * math.cos(compass), 0.6 * math.sin(compass), -0.8)
        return cls(colorsys.hsv_to_rgb(*floor), colorsys.hsv_to_rgb(*wall), ambient * tint, lamp * tint, direction)


class OwnView:
    """Draws what the camera sees, which is no part of the robot itself. Close it when done."""

    def __init__(self, robot: Robot) -> None:
        self._model, self._radius = _room(robot), robot.ball.diameter_mm / 2000
        self._data, self._picture = mujoco.MjData(self._model), mujoco.MjvScene(self._model, 10)
        self._walls = [self._model.geom(name).id for name in walls(robot)]
        self._view, self._options = mujoco.MjvCamera(), mujoco.MjvOption()
        self._view.type, self._view.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, 0
        mujoco.mj_forward(self._model, self._data)
        self._renderer = Renderer(self._model, "the camera's view is drawn", (WIDTH, HEIGHT))

    def frame(self, body: ModelledBody, row: int, lens: Lens | None = None) -> Frame:
        """Return the latest frame of the robot in that row, or the one that it would take through `lens`."""
        assert body.scene
        ball = None if body.scene.ball_m is None else body.scene.ball_m[row]
        return self.draw(Lens(*(part[row] for part in lens or latest_lens(body))), ball, Looks.of(body.seeds[row]))

    def draw(self, lens: Lens, ball_m: Floats | None, looks: Looks) -> Frame:
        """`lens` is one robot's, with parts of shape (3,)."""
        model, data = self._model, self._data
        model.geom("floor").rgba[:3], model.geom_rgba[self._walls, :3] = looks.floor, looks.wall
        model.light_ambient[0], model.light_diffuse[0], data.light_xdir[0] = looks.ambient, looks.lamp, looks.direction
        data.geom("ball").xpos = (0, 0, -1) if ball_m is None else (*ball_m, self._radius)
        # MuJoCo's cameras look along their -z, with x to the right.
        data.cam_xpos[0], data.cam_xmat[0] = lens.place, np.transpose([-lens.left, lens.up, -lens.forward]).ravel()
        mujoco.mjv_updateScene(model, data, self._options, None, self._view, mujoco.mjtCatBit.mjCAT_ALL, self._picture)
        return self._renderer.draw(self._picture)

    def close(self) -> None:
        self._renderer.close()


def _room(robot: Robot) -> Any:
    spec, size = mujoco.MjSpec(), 2 * max(far for _, _, far in walls(robot).values())
    spec.stat.extent, spec.visual.headlight.active = 1.0, False
    spec.visual.global_.offwidth, spec.visual.global_.offheight = WIDTH, HEIGHT
    quality, world, plane = spec.visual.quality, spec.worldbody, mujoco.mjtGeom.mjGEOM_PLANE
    quality.shadowsize, quality.offsamples, quality.numquads, quality.numslices, quality.numstacks = 0, 0, 1, 20, 12
    world.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, castshadow=False, specular=[0.1] * 3)
    world.add_camera(fovy=2 * math.degrees(math.atan(HEIGHT / 2 / focal_pixels(robot.camera))))
    world.add_geom(name="floor", type=plane, size=[size] * 3, material=add_floor_tiles(spec), rgba=[1] * 4)
    for name, (x, y, far) in walls(robot).items():
        wall = world.add_geom(name=name, type=plane, size=[size] * 3, pos=(x * far, y * far, 0))
        wall.alt.type, wall.alt.zaxis = mujoco.mjtOrientation.mjORIENTATION_ZAXIS, (-x, -y, 0)
    world.add_geom(name="ball", size=(robot.ball.diameter_mm / 2000, 0, 0), rgba=ball_colour(robot))
    return spec.compile()

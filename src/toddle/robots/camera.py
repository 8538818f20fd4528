"""Pictures of any robot, from a camera that follows it. Only `FollowingCamera` needs OpenGL."""

from typing import Any

import numpy as np

from toddle.robots.files import mujoco
from toddle.robots.geometry import geoms_of
from toddle.robots.scene import FLOOR, Scene
from toddle.tasks.renderer import HEIGHT, WIDTH, Renderer, add_tiles

_DRAWN_GROUPS = 3
"""MuJoCo hides the geoms of higher groups, which by custom hold the shapes that collide."""


def add_scenery(spec: Any, scene: Scene) -> None:
    """Add light, and squares on an added floor so that motion shows. Neither changes the physics."""
    spec.visual.global_.offwidth, spec.visual.global_.offheight = WIDTH, HEIGHT
    spec.visual.quality.shadowsize, spec.visual.quality.numquads = 1024, 1
    if not scene.choices.floor:
        return
    spec.stat.extent, spec.visual.map.shadowclip = 5 * scene.height, 0.5
    spec.visual.headlight.ambient, spec.visual.headlight.diffuse = [0.45] * 3, [0.3] * 3
    spec.visual.headlight.specular = [0] * 3
    light = spec.bodies[scene.base].add_light(diffuse=[0.35] * 3, specular=[0] * 3)
    light.pos, light.dir = np.array([1, -1, 4]) * scene.height, (-1, 1, -4)
    light.mode, light.type = mujoco.mjtCamLight.mjCAMLIGHT_TRACK, mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    floor = spec.geom(FLOOR)
    floor.material, floor.rgba, floor.castshadow = add_tiles(spec, "toddle tiles", scene.height, 64), [1] * 4, False
    spec.compiler.discardvisual = False  # For a URDF it is on, and would discard the squares.


class FollowingCamera:
    """Looks at the robot's centre of mass from its right and a little in front. Close it when done."""

    def __init__(self, model: Any, data: Any, scene: Scene) -> None:
        self._model, self._base, own = model, scene.base, geoms_of(model, scene.base)
        offsets = np.linalg.norm(data.geom_xpos - data.subtree_com[scene.base], axis=1)
        self._view = view = mujoco.MjvCamera()
        view.azimuth, view.elevation, view.distance = 115, -24, 3.4 * (offsets + model.geom_rbound)[own].max()
        view.lookat[2] = scene.ground + scene.centre_height
        self._options, self._picture = mujoco.MjvOption(), mujoco.MjvScene(model, model.ngeom + 1000)
        self._options.sitegroup[:] = False
        if (model.geom_group[own] >= _DRAWN_GROUPS).all():
            self._options.geomgroup[:] = True
        self._renderer = Renderer(model, "robots are drawn")

    def photograph(self, data: Any) -> np.ndarray:
        """Return the picture as bytes of shape (HEIGHT, WIDTH, 3)."""
        self._view.lookat[:2] = data.subtree_com[self._base, :2]
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(self._model, data, self._options, None, self._view, everything, self._picture)
        return self._renderer.draw(self._picture)

    def close(self) -> None:
        self._renderer.close()

"""Drawing a MuJoCo scene with no window. Only this file needs OpenGL."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from toddle.core.display import OPENGL_ADVICE, has_display, headless_backend
from toddle.core.errors import InputError
from toddle.core.mujoco_library import import_mujoco

mujoco = import_mujoco()
WIDTH, HEIGHT = 480, 320


class NoOpenGL(InputError):
    """Nothing can be drawn on this machine."""


class Renderer:
    """An OpenGL context that draws one model. Close it when done."""

    def __init__(self, model: Any, purpose: str, size: tuple[int, int] = (WIDTH, HEIGHT)) -> None:
        """`purpose` begins the message if OpenGL is missing. `size` is the width and the height."""
        self._size = size
        try:
            self._gl = _gl_context()
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:  # Each backend fails in its own way.
            raise NoOpenGL(f"{purpose} with OpenGL, which failed ({error!s:.300}).{OPENGL_ADVICE}") from error

    def draw(self, scene: Any) -> np.ndarray:
        """Return the picture of an `MjvScene`, as bytes of shape (height, width, 3)."""
        self._gl.make_current()
        frame, window = np.empty((*self._size[::-1], 3), np.uint8), mujoco.MjrRect(0, 0, *self._size)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(window, scene, self._context)
        mujoco.mjr_readPixels(frame, None, window, self._context)
        return frame[::-1].copy()

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def add_tiles(spec: Any, name: str, side_m: float, pixels: int) -> str:
    """Give an `MjSpec` a material of light and darker squares, and return its name."""
    tiles = spec.add_texture(name=name, width=pixels, height=pixels, rgb1=[1] * 3, rgb2=[0.85] * 3)
    tiles.type, tiles.builtin = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    material = spec.add_material(name=name, texuniform=True, texrepeat=[1 / side_m] * 2, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


def _gl_context() -> Any:
    """MuJoCo chose its backend when it was imported, and its default fails on a Linux machine with no screen."""
    backend = os.environ.get("MUJOCO_GL", "" if has_display() else headless_backend()).lower()
    return (import_module(f"mujoco.{backend}") if backend in ("egl", "osmesa") else mujoco).GLContext(WIDTH, HEIGHT)

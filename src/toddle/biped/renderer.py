"""Drawing a MuJoCo scene with no window. Only this file needs OpenGL."""

import os
from importlib import import_module
from typing import Any

import numpy as np

from toddle.biped.simulator import import_mujoco
from toddle.core.display import has_display, headless_backend

mujoco = import_mujoco()
WIDTH, HEIGHT = 480, 320


class Renderer:
    """Close it when done."""

    def __init__(self, model: Any, purpose: str) -> None:
        """`purpose` begins the message if OpenGL is missing."""
        try:
            self._gl = _gl_context()
            self._gl.make_current()
            self._context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_100)
        except Exception as error:  # Each backend fails in its own way.
            raise RuntimeError(f"{purpose} with OpenGL, such as Mesa's EGL or OSMesa: {error}") from error

    def draw(self, scene: Any) -> np.ndarray:
        """An `MjvScene`, as bytes of shape (HEIGHT, WIDTH, 3)."""
        self._gl.make_current()
        frame, window = np.empty((HEIGHT, WIDTH, 3), np.uint8), mujoco.MjrRect(0, 0, WIDTH, HEIGHT)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, self._context)
        mujoco.mjr_render(window, scene, self._context)
        mujoco.mjr_readPixels(frame, None, window, self._context)
        return frame[::-1].copy()

    def close(self) -> None:
        self._gl.make_current()
        self._context.free()
        self._gl.free()


def _gl_context() -> Any:
    """MuJoCo chose its backend when it was imported, and its default fails on a Linux machine with no screen."""
    backend = os.environ.get("MUJOCO_GL", "" if has_display() else headless_backend()).lower()
    return (import_module(f"mujoco.{backend}") if backend in ("egl", "osmesa") else mujoco).GLContext(WIDTH, HEIGHT)

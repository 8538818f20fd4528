"""Taking an environment's frames: without a display, and in bounded memory however long the episode."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import gymnasium
import numpy as np

from toddle.core.display import OPENGL_ADVICE, has_display, headless_backend
from toddle.core.errors import ToddleError
from toddle.core.secrets import scrubbed

_LONGEST_SIDE = 800
_FASTEST_FPS = 30
_SLOWEST_FPS = 10


@dataclass(frozen=True)
class Footage:
    frames: list[np.ndarray]
    """The frames are evenly spaced in time. Each is uint8, shape (height, width, 3)."""
    fps: float
    speed: float
    """Played at `fps`, how many times faster than life it runs."""


@contextmanager
def offscreen() -> Iterator[None]:
    """Let pygame draw with no display, and keep environments off stdout."""
    quiet = _defaults(PYGAME_HIDE_SUPPORT_PROMPT="1", SDL_VIDEODRIVER="dummy", SDL_AUDIODRIVER="dummy")
    with quiet, redirect_stdout(sys.stderr):
        yield


@contextmanager
def headless_opengl(env: gymnasium.Env) -> Iterator[None]:
    """MuJoCo tasks ask for a window unless they are told otherwise. One may hide in another, as in PointMaze."""
    if has_display():
        yield
        return
    with _defaults(MUJOCO_GL=headless_backend()):
        if hasattr(env.unwrapped, "mujoco_renderer") and env.unwrapped.mujoco_renderer.viewer is None:
            # Tried here first, because a viewer that fails to open prints a traceback when it is collected.
            # Tried later, it would take the context from the viewer, whose frames would then be black.
            import_module(f"mujoco.{os.environ['MUJOCO_GL']}").GLContext(1, 1).free()
        yield


@contextmanager
def _defaults(**variables: str) -> Iterator[None]:
    """Set, for a while, the environment variables that the user has not."""
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def film_mode(env: gymnasium.Env) -> str | None:
    """An environment whose steps are long can offer "rgb_array_list", and give several frames for each."""
    return next(
        (mode for mode in ("rgb_array_list", "rgb_array") if mode in env.metadata.get("render_modes", ())), None
    )


def explain_failure(error: Exception) -> str:
    """Say why drawing failed, and what to install."""
    if isinstance(error, ToddleError):
        return str(error)
    text = scrubbed(f"{type(error).__name__}: {error}").rstrip(".")
    about_opengl = any(word in text.lower() for word in ("opengl", "egl", "glfw", "mesa", "glad", "mujoco_gl"))
    return f"drawing the task failed ({text:.300})." + OPENGL_ADVICE * about_opengl


class FrameKeeper:
    """Keeps one frame in every `stride`. When they outgrow `most_bytes`, it drops every other one."""

    def __init__(self, env: gymnasium.Env, most_bytes: int) -> None:
        self._env, self._most_bytes = env, most_bytes
        self._fps = float(env.metadata.get("render_fps") or _FASTEST_FPS)
        self._stride, self._seen = math.ceil(self._fps / _FASTEST_FPS), 0
        self._frames: list[np.ndarray] = []

    def shoot(self) -> None:
        """Take the frames that are due. Call it after the reset and after every step."""
        frames: Any = self._env.render() if self._env.render_mode == "rgb_array_list" else [None]
        for frame in frames:
            if self._seen % self._stride == 0:
                self._keep(self._env.render() if frame is None else frame)
            self._seen += 1

    def footage(self) -> Footage:
        if not self._frames:
            raise ValueError("render() gave no frames")
        true_fps = self._fps / self._stride
        fps = max(true_fps, min(self._fps, _SLOWEST_FPS))
        return Footage(self._frames, fps, fps / true_fps)

    def _keep(self, frame: Any) -> None:
        from PIL import Image

        if frame is None:
            raise ValueError("render() gave nothing; whatever makes the task should take render_mode and pass it on")
        frame = np.asarray(frame)
        if frame.ndim != 3 or frame.shape[2] != 3 or (self._frames and frame.shape != self._shape):
            raise ValueError(f"render() should give RGB arrays of one size, not shape {frame.shape}")
        self._shape: tuple[int, ...] = frame.shape
        frame = frame.astype(np.uint8)  # a copy, because an environment may draw over its array
        if (shrink := math.ceil(max(frame.shape) / _LONGEST_SIDE)) > 1:
            frame = np.asarray(Image.fromarray(frame).reduce(shrink))
        self._frames.append(frame)
        if len(self._frames) * frame.nbytes > self._most_bytes:
            self._frames, self._stride = self._frames[::2], 2 * self._stride

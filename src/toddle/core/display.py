"""Whether OpenGL can open a window here, and what to draw with if not."""

import os
import sys

OPENGL_ADVICE = (
    " Drawing MuJoCo needs OpenGL. On Debian or Ubuntu, run: sudo apt install libegl1 libgl1-mesa-dri"
    " (or install libosmesa6 and set MUJOCO_GL=osmesa)."
)


def has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def headless_backend() -> str:
    """Return a value for MUJOCO_GL. MuJoCo refuses one that disagrees with PYOPENGL_PLATFORM."""
    return "osmesa" if os.environ.get("PYOPENGL_PLATFORM") == "osmesa" else "egl"

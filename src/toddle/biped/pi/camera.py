"""The Raspberry Pi's camera, through picamera2."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from toddle.biped.robot import CameraMount
from toddle.biped.rules.eye import HEIGHT, WIDTH, Frame
from toddle.core.errors import InputError, RunError

_CABLE = "Switch the Pi off, push both ends of the camera's ribbon cable home, and try: rpicam-hello --list-cameras"
_SHRINK = 2
"""Frames are taken this much larger and averaged down, which lessens their noise."""
_FRAME_MICROSECONDS = 33_333
_FRAME_SECONDS = 0.25
"""The longest wait for a frame, which is under one move."""
_SETTLING_FRAMES, _SETTLING_SECONDS = 30, 5.0
"""The exposure and the white balance take about a second to settle."""
_MOST_REPEATS = 1
"""A live sensor's noise makes every frame new."""


class NoCamera(InputError):
    """No camera is fitted, or its library is missing. Only some policies need one."""


class CameraFault(RunError):
    """The camera has stopped. It is not a `Fault`, so that no trial is tried again without it."""


@contextmanager
def pi_camera(mount: CameraMount) -> Iterator[Callable[[], Frame]]:
    """Start the camera, and yield a function that takes its latest frame."""
    camera = _open()
    try:
        _start(camera)
        yield _Frames(camera, mount.upside_down)
    finally:
        # A capture that timed out stays in picamera2's queue, which has to be cleared before closing.
        camera.cancel_all_and_flush()
        camera.close()


def _open() -> Any:
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")  # or libcamera prints every step
    try:
        library = import_module("picamera2").Picamera2
    except ImportError as error:
        raise NoCamera(
            f"The camera needs picamera2, which cannot be loaded ({error}). Run sudo apt install libcamera-dev "
            "libkms++-dev libfmt-dev libdrm-dev libcap-dev, and then pip install picamera2 rpi-libcamera rpi-kms"
        ) from error
    if not library.global_camera_info():
        raise NoCamera(f"The Pi finds no camera. {_CABLE}")
    try:
        return library()
    except RuntimeError as error:
        raise CameraFault(f"The camera cannot be opened ({error}). Is another program using it?") from error


def _start(camera: Any) -> None:
    width, height = camera.sensor_resolution
    settings = camera.create_preview_configuration(
        # libcamera names a format's bytes in reverse, so this one gives red, green and blue.
        main={"format": "BGR888", "size": (_SHRINK * WIDTH, _SHRINK * HEIGHT)},
        # For a small frame picamera2 would choose the sensor's smallest mode, which sees only the middle of the view.
        sensor={"output_size": (width // 2, height // 2)},
        controls={"FrameDurationLimits": (_FRAME_MICROSECONDS, _FRAME_MICROSECONDS)},
    )
    try:
        camera.start(settings)
        camera.drop_frames(_SETTLING_FRAMES, wait=_SETTLING_SECONDS)
    except (RuntimeError, TimeoutError) as error:
        raise CameraFault(f"The camera does not start ({str(error) or 'no frames came'}). {_CABLE}") from error


class _Frames:
    def __init__(self, camera: Any, upside_down: bool) -> None:
        self._camera, self._step = camera, -1 if upside_down else 1
        self._last, self._repeats = np.empty(0), 0

    def __call__(self) -> Frame:
        """picamera2 keeps the latest frame ready, so this waits only if the last call took that one."""
        try:
            large = self._camera.capture_array("main", wait=_FRAME_SECONDS)
        except TimeoutError:
            raise CameraFault(f"The camera has stopped sending frames. {_CABLE}") from None
        self._last, self._repeats = large, self._repeats + 1 if np.array_equal(large, self._last) else 0
        if self._repeats > _MOST_REPEATS:
            raise CameraFault(f"The camera is frozen, or its lens is covered: its frames are all the same. {_CABLE}")
        return np.asarray(Image.fromarray(large[:: self._step, :: self._step]).reduce(_SHRINK))

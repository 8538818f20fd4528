"""The vision step: from a frame, rendered or real, to where the ball is and where the floor meets the wall."""

from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from toddle.biped.robot import Ball, Robot
from toddle.biped.rules.body import Flags
from toddle.biped.rules.eye import FLOOR_COLUMNS, Frame, Marks, Sight
from toddle.core.arrays import Floats

DARKEST = 0.15
"""In a darker pixel, noise decides the hue."""
_FEWEST_BALL_PIXELS = 4
_HALF_BAND = 4
"""The floor's edge is looked for in the mean of so many columns on each side of each of FLOOR_COLUMNS."""
_BRIGHTNESS_WEIGHT = 0.2
"""Shadows and a floor's pattern change its brightness more than its tint, so brightness counts for less."""
_BLACK = 16.0
"""This is added to each colour, of 255, so that noise in dark ones is not magnified."""
_LEAST_CONTRAST = 0.025
"""The least contrast between the floor's colour and the wall's. It is about 8% of brightness, or 3% of one colour."""
_MOST_SLANT = 30
"""Two edges that are more than so many rows apart are not one wall's."""
_NOTHING = Marks(False, 0.0, 0.0, 0.0, 0.0, False, 0.0, 0.0)  # type: ignore[arg-type]


def find_marks(frame: Frame, ball: Ball) -> Marks:
    """Return the marks of one frame, each a single number."""
    marks, coloured = _NOTHING._asdict(), ball_pixels(frame, ball)
    if blob := largest_blob(coloured):
        rows, columns = blob
        marks |= {"ball_left": columns.start, "ball_right": columns.stop, "ball_top": rows.start}
        marks |= {"ball_bottom": rows.stop, "ball_seen": True}
    bands = [slice(x - _HALF_BAND, x + _HALF_BAND) for x in FLOOR_COLUMNS]
    left, right = (_floor_edge(frame[:, band], coloured[:, band]) for band in bands)
    if left and right and abs(left - right) <= _MOST_SLANT:
        marks |= {"floor_seen": True, "floor_left": left, "floor_right": right}
    return Marks(**marks)


def hsv(frame: Frame) -> tuple[Floats, Floats, Floats]:
    """Return each pixel's hue in degrees, and its saturation and value from 0 to 1."""
    hue, saturation, value = (np.asarray(band, np.float32) for band in Image.fromarray(frame).convert("HSV").split())
    return hue * (360 / 255), saturation / 255, value / 255


def ball_pixels(frame: Frame, ball: Ball) -> Flags:
    """Return which pixels have the ball's colour. Shade changes a pixel's value, and hardly its hue or saturation."""
    hue, saturation, value = hsv(frame)
    apart = np.abs(hue - ball.hue_degrees)
    near = np.minimum(apart, 360 - apart) <= ball.hue_tolerance_degrees
    return near & (saturation >= ball.least_saturation) & (value >= DARKEST)


def largest_blob(pixels: Flags) -> tuple[slice, slice] | None:
    """Return the rows and columns of the largest patch, so that specks of the same colour elsewhere do not count."""
    labels, count = ndimage.label(pixels)
    sizes = np.bincount(labels[pixels])
    if not count or sizes.max() < _FEWEST_BALL_PIXELS:
        return None
    return ndimage.find_objects(labels)[sizes.argmax() - 1]


def _floor_edge(band: Frame, ball: Flags) -> int | None:
    """Return the floor's first row: the split into two colours with the least squared error, in rows with no ball."""
    if len(rows := np.flatnonzero(~ball.any(axis=1))) < 2:
        return None
    logs = np.log(band[rows].mean(axis=1) + _BLACK)
    colours = logs - (1 - _BRIGHTNESS_WEIGHT) * logs.mean(axis=1, keepdims=True)
    above, sums = np.arange(1, len(rows)), np.cumsum(colours, axis=0)
    below = len(rows) - above
    contrast = np.linalg.norm(sums[:-1] / above[:, None] - (sums[-1] - sums[:-1]) / below[:, None], axis=1)
    best = (above * below * contrast**2).argmax()
    return int(rows[best + 1]) if contrast[best] >= _LEAST_CONTRAST else None


class PixelEye:
    def __init__(self, robot: Robot, frame_of: Callable[[int], Frame]) -> None:
        """`frame_of` gives the latest frame of the robot in that row."""
        self._robot, self._frame_of = robot, frame_of

    def look(self, looking: Flags) -> Sight:
        ball = self._robot.ball
        found = [find_marks(self._frame_of(row), ball) if looks else _NOTHING for row, looks in enumerate(looking)]
        return Sight.of(Marks(*map(np.array, zip(*found, strict=True))), self._robot.camera)


def with_marks(frame: Frame, marks: Marks) -> Frame:
    """Return the frame with a box round the ball and a line along the floor's edge, for people to look at."""
    picture = Image.fromarray(frame)
    pen: Any = ImageDraw.Draw(picture)
    if marks.floor_seen:
        pen.line([*zip(FLOOR_COLUMNS, (marks.floor_left, marks.floor_right), strict=True)], "yellow", 2)
    if marks.ball_seen:
        pen.rectangle([marks.ball_left - 1, marks.ball_top - 1, marks.ball_right, marks.ball_bottom], outline="white")
    return np.asarray(picture)

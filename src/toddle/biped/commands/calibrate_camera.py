"""The camera's part of `toddle robot calibrate`: its tilt, and the ball's colour."""

from collections.abc import Callable

import numpy as np

from toddle.biped.commands.rig import Rig
from toddle.biped.pi.camera import NoCamera
from toddle.biped.pi.operator import Question, answered, yes_or_no
from toddle.biped.robot import Ball, CameraMount, Robot
from toddle.biped.rules.eye import Frame, Sight, lens_height_mm
from toddle.biped.sight.pixels import DARKEST, ball_pixels, find_marks, hsv, largest_blob
from toddle.core.console import say
from toddle.core.errors import InputError, ToddleError

_WALL_MM = (500.0, 2000.0)
_LEAST_CHANGE, _FEWEST_PIXELS = 20.0, 100
"""What putting the ball down has to change: by how much, of 255, and in how many pixels."""
_PALEST_BALL = 0.35
_SATURATION_SHARE = 0.72
"""A pixel of the ball may be this share as saturated as its median pixel."""
_HUE_MARGIN, _WIDEST_HUES = 12.0, 45.0
"""Both are in degrees. The margin allows for other lighting."""


def calibrate_camera(rig: Rig, robot: Robot) -> Robot:
    """Return `robot` with what was found. A setting that could not be measured stays as it was."""
    with rig.camera() as frame:
        return _measured(rig, robot, frame)


def with_any_camera(rig: Rig, robot: Robot) -> Robot:
    """Calibrate the camera, if the robot has one. Whatever goes wrong, the servos' calibration is not lost."""
    try:
        with rig.camera() as frame:
            if yes_or_no(rig.ask, Question("Calibrate the camera too? You need the ball and a bare wall.", "camera")):
                return _measured(rig, robot, frame)
    except ToddleError as error:
        if robot.camera.fitted or not isinstance(error, NoCamera):
            say(f"The camera was not calibrated. {error} Then run toddle robot calibrate --camera-only.")
    return robot


def _measured(rig: Rig, robot: Robot, frame: Callable[[], Frame]) -> Robot:
    robot = robot.changed(camera=robot.camera.changed(fitted=True))
    while True:
        text = "Stand the robot square to a bare wall about 1 m away, with no ball in sight, then press Enter."
        answered(rig.ask(Question(text, "face wall")))
        empty = frame()
        camera = measured_tilt(robot, empty, rig.body.distance_mm())
        text = "Leave it still. Put the ball on the floor 30 cm in front of it, step back, then press Enter."
        answered(rig.ask(Question(text, "place ball")))
        ball = measured_colour(robot.ball, empty, frame())
        robot = robot.changed(camera=camera or robot.camera, ball=ball or robot.ball)
        if (camera and ball) or not yes_or_no(rig.ask, Question("Try the camera again?", "again")):
            return robot


def measured_tilt(robot: Robot, frame: Frame, wall_mm: float) -> CameraMount | None:
    """Return the tilt at which the floor's edge lies where the sonar says."""
    sight = Sight.of(find_marks(frame, robot.ball), robot.camera)
    if not (sight.floor_seen and _WALL_MM[0] <= wall_mm <= _WALL_MM[1]):
        say("The tilt was not measured. It needs a wall 0.5 to 2 m away, of another colour than the floor.")
        return None
    tilt = float(robot.camera.tilt_degrees + np.degrees(np.arctan2(lens_height_mm(robot), wall_mm)) - sight.floor_dip)
    try:
        camera = robot.camera.changed(tilt_degrees=round(tilt, 1))
    except InputError:
        say(f"The tilt cannot be {tilt:.0f} degrees. If the picture is upside down, set upside_down in [camera].")
        return None
    say(f"The camera looks {camera.tilt_degrees:g} degrees below level.")
    return camera


def measured_colour(ball: Ball, empty: Frame, with_ball: Frame) -> Ball | None:
    """Return the colour of what is new in the second frame, if it tells the ball from everything in the first."""
    change = np.linalg.norm(with_ball.astype(float) - empty, axis=2)
    hue, saturation, value = hsv(with_ball)
    changed = (change > max(np.percentile(change, 99) / 2, _LEAST_CHANGE)) & (value >= DARKEST)
    if not (blob := largest_blob(changed)) or changed[blob].sum() < _FEWEST_PIXELS:
        say("The ball's colour was not measured: nothing new came into the picture.")
        return None
    # Hues lie on a circle, and red ones on both sides of 0.
    hues, vivid = np.exp(1j * np.radians(hue[blob][changed[blob]])), float(np.median(saturation[blob][changed[blob]]))
    spread = float(np.degrees(np.percentile(np.abs(np.angle(hues / hues.mean())), 80)))
    if vivid < _PALEST_BALL or spread + _HUE_MARGIN > _WIDEST_HUES:
        say("The ball's colour was not measured: it is too pale or too mixed. Use a ball of one bright colour.")
        return None
    found = ball.changed(
        hue_degrees=float(round(np.angle(hues.mean(), deg=True)) % 360),
        hue_tolerance_degrees=float(round(spread + _HUE_MARGIN)),
        least_saturation=round(_SATURATION_SHARE * vivid, 2),
    )
    if largest_blob(ball_pixels(empty, found)):
        say("The ball's colour was not kept: something else in view has it too. Move that, or use another ball.")
        return None
    say(f"The ball has a hue of {found.hue_degrees:g} degrees, and nothing else in view does.")
    return found

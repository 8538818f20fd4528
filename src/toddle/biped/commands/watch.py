"""`toddle robot run` with a policy that needs the camera."""

import numpy as np

from toddle.biped.commands.rig import Rig
from toddle.biped.ids import CHASE_MOVES, MOVES
from toddle.biped.pi.watching import Watched, chase_ball, judge_distance
from toddle.biped.roles import CHASING, role_of
from toddle.biped.sight import lens_height_mm
from toddle.biped.transfer import Origin
from toddle.biped.vision import PixelEye
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.policy.policy import Policy

_HEIGHT_TOLERANCE = 0.05


def watch(policy: Policy, rig: Rig, reach: Floats, moves: int | None) -> Watched:
    """The camera is started first, so that a robot without one never moves."""
    robot, origin = rig.body.robot, Origin.of(policy.task)
    with rig.camera() as frame:
        eye = PixelEye(robot, lambda _: frame())
        if role_of(policy) is CHASING:
            watched = chase_ball(rig.body, eye, reach, policy, moves or CHASE_MOVES)
            return watched._replace(metrics=watched.metrics | ({"true_ball_mm": rig.ball_mm()} if rig.ball_mm else {}))
        if origin and not np.isclose(lens_height_mm(robot), lens_height_mm(origin.robot), _HEIGHT_TOLERANCE):
            say("This policy evolved with its camera at another height, and will misjudge. Evolve one with robot.toml.")
        return judge_distance(rig.body, eye, reach, policy, moves or MOVES)

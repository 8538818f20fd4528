"""`toddle robot run`: one trial of a policy that walks, chases a ball or judges distance."""

from collections.abc import Iterator, Mapping
from typing import TypedDict

import numpy as np

from toddle.analysis.wording import counted
from toddle.biped.commands.options import WalkOptions
from toddle.biped.commands.rig import Rig, floor_task, rigged, robot_file, robot_to_walk
from toddle.biped.ids import CHASE_MOVES, MOVES
from toddle.biped.pi.trials import Trials
from toddle.biped.pi.watching import Ending, Watched, chase_ball, judge_distance
from toddle.biped.rules.eye import lens_height_mm
from toddle.biped.stored import CHASING, RANGING, Origin, role_of, shared_reach
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.files import plain
from toddle.policy.policy import Policy

_HEIGHT_TOLERANCE = 0.05
_ENDINGS = {"moves": "Made", "fall": "Fell after", "wall": "Stopped at the wall after", "ball": "Came to the ball in"}


class WalkSummary(TypedDict):
    fitness: float | None
    """The trial's score. It is None if the trial could not be measured, and for a policy that uses the camera."""
    moves: int
    ended_by: Ending
    metrics: dict[str, float]


def walk(policy: Policy, options: WalkOptions) -> WalkSummary:
    robot, file, moves = robot_to_walk(options), robot_file(options), options.max_steps or MOVES
    if not (sees := role_of(policy) in (CHASING, RANGING)):
        floor_task(robot, file, options, policy.task).check_fits(policy)
    reach, origin = shared_reach(robot, policy.task), Origin.of(policy.task)
    if origin and (reach != origin.reach).any():
        say("This robot's limits forbid moves that the policy is used to, so it may walk badly.")
    with rigged(robot, options, calibrated=file is None) as rig:
        if sees:
            made, ending, metrics = watch(policy, rig, reach, options.max_steps)
            return plain(WalkSummary(fitness=None, moves=made, ended_by=ending, metrics=metrics))
        trial = Trials(rig.body, reach, moves, False, options.fitness, rig.locate).play(policy)
    made = len(trial.observations)
    ended_by: Ending = "fall" if trial.metrics["fallen"] else "wall" if made < moves else "moves"
    return plain(WalkSummary(fitness=trial.fitness, moves=made, ended_by=ended_by, metrics=trial.metrics))


def watch(policy: Policy, rig: Rig, reach: Floats, moves: int | None) -> Watched:
    """Chase a ball or judge distance. The camera is started first, so that a robot without one never moves."""
    from toddle.biped.sight.pixels import PixelEye  # A walk is spared the vision step's libraries.

    robot, origin = rig.body.robot, Origin.of(policy.task)
    with rig.camera() as frame:
        eye = PixelEye(robot, lambda _: frame())
        if role_of(policy) is CHASING:
            watched = chase_ball(rig.body, eye, reach, policy, moves or CHASE_MOVES)
            return watched._replace(metrics=watched.metrics | ({"true_ball_mm": rig.ball_mm()} if rig.ball_mm else {}))
        if origin and not np.isclose(lens_height_mm(robot), lens_height_mm(origin.robot), _HEIGHT_TOLERANCE):
            say("This policy evolved with its camera at another height, and will misjudge. Evolve one with robot.toml.")
        return judge_distance(rig.body, eye, reach, policy, moves or MOVES)


def walk_lines(walked: WalkSummary) -> list[str]:
    """Return what the command prints."""
    measured = walked["metrics"]
    lines = [f"{_ENDINGS[walked['ended_by']]} {counted(walked['moves'], 'move')}."]
    if "ball_mm" in measured or "judged_mm" in measured:
        lines += _sightings(measured)
    elif walked["fitness"] is None:
        lines.append("It was not measured: no wall was in range, or the robot turned too far from it.")
    elif walked["ended_by"] != "fall" and "measured" in measured:
        lines.append(f"It gained {walked['fitness']:z.0f} mm toward the wall.")
    elif walked["ended_by"] != "fall":
        lines.append(f"The sonar gained {measured['sonar_gain_mm']:z.0f} mm, for a fitness of {walked['fitness']:.0f}.")
    if "distance_mm" in measured:
        lines.append(f"The simulated robot went {measured['distance_mm']:z.0f} mm forward.")
    return lines


def _sightings(measured: Mapping[str, float | None]) -> Iterator[str]:
    """Return what a policy with a camera saw. None stands for a thing that was never seen."""
    if "ball_mm" in measured:
        if (ball := measured["ball_mm"]) is None:
            yield "It never saw the ball. If that was in view, run toddle robot calibrate --camera-only."
        else:
            yield f"When last seen, the ball seemed {ball:.0f} mm away."
    elif (wall := measured["judged_mm"]) is None:
        yield "It never saw where the floor meets a wall."
    else:
        yield f"It last judged the wall to be {wall:,.0f} mm away."
    if (error := measured.get("relative_error")) is not None:
        yield f"Its judgements differed from the sonar's by a median of {error:.0%}."
    if (true := measured.get("true_ball_mm")) is not None:
        yield f"The simulated robot ended {true:.0f} mm from the ball."

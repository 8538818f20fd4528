"""`toddle robot run`: one trial of a policy that walks, chases a ball or judges distance. The sonar stops each."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from toddle.analysis.wording import counted
from toddle.biped import rules
from toddle.biped.commands.options import WalkOptions
from toddle.biped.commands.rig import Rig, floor_task, rigged, robot_file, robot_to_walk
from toddle.biped.ids import CHASE_MOVES, MOVES
from toddle.biped.pi.body import HOME, FloorBody
from toddle.biped.pi.operator import PATIENCE_SECONDS, call_operator, obstacle
from toddle.biped.pi.trials import WALKING_ROOM_MM, Trials
from toddle.biped.rules.chase import Chase
from toddle.biped.rules.eye import Eye, lens_height_mm
from toddle.biped.rules.ranging import RANGE_MM, Ranging
from toddle.biped.stored import CHASING, RANGING, Origin, role_of, shared_reach
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.files import plain
from toddle.policy.policy import Policy

LAST_SIGHT_MM, LAST_MOVES = 190.0, 8
"""A ball this near is about to pass below the view. The robot makes two more strides, and stops."""
_HEIGHT_TOLERANCE = 0.05
_ENDINGS = {"moves": "Made", "fall": "Fell after", "wall": "Stopped at the wall after", "ball": "Came to the ball in"}

Ending = Literal["fall", "wall", "moves", "ball"]


class Watched(NamedTuple):
    moves: int
    ended_by: Ending
    metrics: dict[str, float]


def chase_ball(body: FloorBody, eye: Eye, reach: Floats, policy: Policy, moves: int) -> Watched:
    """The metric `ball_mm` is how far the ball seemed when last in view, or NaN if it never was."""
    with body.powered():
        _make_ready(body, policy)
        episode, ball_mm, arrival = Chase(body, reach, eye), math.nan, math.inf
        while True:
            if not math.isnan(judged := float(episode.judged_mm(body.robot)[0])):
                ball_mm = judged
            if judged <= LAST_SIGHT_MM:
                arrival = min(arrival, episode.moves[0] + LAST_MOVES)
            if not episode.live[0] or episode.moves[0] >= min(moves, arrival):
                return _finish(body, episode, "ball" if episode.moves[0] >= arrival else "moves", ball_mm=ball_mm)
            episode.step(policy.act(episode.observe()[0])[None])


def judge_distance(body: FloorBody, eye: Eye, reach: Floats, policy: Policy, moves: int) -> Watched:
    """The metric `relative_error` is the median difference from the sonar, over the moves that both could judge."""
    with body.powered():
        _make_ready(body, policy)
        episode, errors, judged = Ranging(body, reach, eye), [], math.nan
        while episode.live[0] and episode.moves[0] < moves:
            action, sonar = policy.act(episode.observe()[0]), episode.reading.sonar_mm[0]
            if episode.floor[0, 0]:
                judged = float(action[0])
                errors += [abs(judged - sonar) / sonar] if RANGE_MM[0] <= sonar <= RANGE_MM[1] else []
            episode.step(action[None])
        error = float(np.median(errors)) if errors else math.nan
        return _finish(body, episode, "moves", judged_mm=judged, relative_error=error)


def _make_ready(body: FloorBody, policy: Policy) -> None:
    policy.reset()
    give_up = body.clock.monotonic() + PATIENCE_SECONDS
    while request := obstacle(body.stand(), WALKING_ROOM_MM, needs_wall=False):
        body.release()
        call_operator(body, request, WALKING_ROOM_MM, needs_wall=False, needs_handling=False, give_up=give_up)


def _finish(body: FloorBody, episode: rules.Episode, otherwise: Ending, **metrics: float) -> Watched:
    fallen = bool(episode.reading.fallen[0])
    body.settle(HOME)
    ending: Ending = "fall" if fallen else otherwise if episode.live[0] else "wall"
    return Watched(int(episode.moves[0]), ending, metrics | {"fallen": float(fallen)})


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

"""Chasing a ball, and judging distance, on the floor. The sonar still stops the robot at a wall."""

import math
from typing import Literal, NamedTuple

import numpy as np

from toddle.biped import rules
from toddle.biped.pi.body import HOME, FloorBody
from toddle.biped.pi.operator import PATIENCE_SECONDS, call_operator, obstacle
from toddle.biped.pi.trials import WALKING_ROOM_MM
from toddle.biped.rules.chase import Chase
from toddle.biped.rules.eye import Eye
from toddle.biped.rules.ranging import RANGE_MM, Ranging
from toddle.core.arrays import Floats
from toddle.policy.policy import Policy

LAST_SIGHT_MM, LAST_MOVES = 190.0, 8
"""A ball this near is about to pass below the view. The robot makes two more strides, and stops."""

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

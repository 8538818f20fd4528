"""`toddle/BipedChase-v0`: walk to a ball, by sight."""

from typing import Any

import numpy as np

from toddle.biped import chase, rules
from toddle.biped.body import Flags
from toddle.biped.ids import CHASE_MOVES
from toddle.biped.modelled import ModelledBody
from toddle.biped.robot import Room
from toddle.biped.scene import Stage
from toddle.biped.sight import Eye
from toddle.biped.tasks.camera import SeeingBiped
from toddle.core.arrays import Arrays, Floats

REACHING_BONUS, BONUS_PER_SPARE_MOVE = 300.0, 2.0


class _SimulatedChase(chase.Chase):
    """Only a simulation knows when the ball is truly reached, and ends the episode there."""

    def __init__(self, body: ModelledBody, limits: Floats, eye: Eye) -> None:
        super().__init__(body, limits, eye)
        self._simulated = body

    def step(self, actions: Floats) -> None:
        super().step(actions)
        self.live = self.live & ~_reached(self, self._simulated)


class BipedChase(SeeingBiped):
    """The return is millimetres gained toward the ball, with a bonus for reaching it soon. A fall forfeits gains."""

    stage = Stage(has_ball=True)
    room = Room(ahead_mm=1500, behind_mm=1500, left_mm=1500, right_mm=1500)
    spaces = staticmethod(chase.spaces)
    frames_per_move = 3
    rendered_metrics = ("reached", "fallen")

    def watched(self, body: ModelledBody, eye: Eye) -> rules.Episode:
        return _SimulatedChase(body, self.robot.limits(), eye)

    def score(self, episode: rules.Episode, body: ModelledBody) -> Floats:
        gained = body.ball_mm(body.start) - body.ball_mm(body.between_feet()) + body.nan_if_diverged()
        bonus = REACHING_BONUS + BONUS_PER_SPARE_MOVE * np.maximum(CHASE_MOVES - episode.moves, 0)
        gained = gained + np.where(_reached(episode, body), bonus, 0.0)
        return np.where(episode.reading.fallen, np.minimum(gained, 0.0), gained)

    def metrics(self, episode: rules.Episode, body: ModelledBody) -> Arrays:
        assert body.scene and body.scene.ball_m is not None
        forward, left, heading = body.truth().values()
        ball = 1000 * (body.scene.ball_m - body.start[:, :2])
        return {
            "reached": _reached(episode, body),
            "fallen": episode.reading.fallen,
            "moves": episode.moves,
            "forward_mm": forward,
            "sideways_mm": left,
            "heading_degrees": heading,
            "ball_forward_mm": ball[:, 0],
            "ball_left_mm": ball[:, 1],
        }

    def _details(self) -> dict[str, Any]:
        return rules.details(self.robot, self.body_version, sees=True, inputs=chase.INPUT_MIRROR)


def _reached(episode: rules.Episode, body: ModelledBody) -> Flags:
    return (body.ball_mm(body.between_feet()) <= chase.REACHED_MM) & ~episode.reading.fallen

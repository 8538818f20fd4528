"""The biped's two tasks with a camera: walking to a ball, and judging the distance to a wall."""

from functools import partial
from os import PathLike
from typing import Any, ClassVar, Literal, cast

import numpy as np

from toddle.biped import rules
from toddle.biped.ids import CHASE_MOVES
from toddle.biped.robot import Robot, Room
from toddle.biped.rules import chase, ranging
from toddle.biped.rules.body import Flags
from toddle.biped.rules.eye import BlindEye, Eye
from toddle.biped.sight.camera_model import Lens, ModelEye
from toddle.biped.sight.own_view import OwnView
from toddle.biped.sight.pixels import PixelEye, find_marks, with_marks
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import CameraStage
from toddle.biped.tasks.walk import TIMESTEP, Begin, Biped
from toddle.core.arrays import Arrays, Floats
from toddle.core.validation import Model, parse
from toddle.tasks.renderer import NoOpenGL

CameraKind = Literal["model", "rendered", "blind"]
_CAMERAS = {
    "model": "Camera: a model of what the vision step finds.",
    "rendered": "Camera: rendered pixels, with colours and lighting varied by episode.",
    "blind": "Camera: none. It sees nothing.",
}
_INSET_MARGIN = 6


class _Arguments(Model):
    camera: CameraKind


class SeeingBiped(Biped):
    """A biped with a camera, whose subclass gives `watched`.

    Every episode has its own robot, in a room whose size belongs to the task.
    """

    varied = True
    room: ClassVar[Room] = Room()

    def __init__(
        self,
        timestep: float = TIMESTEP,
        robot: str | PathLike[str] | Robot | None = None,
        render_mode: str | None = None,
        camera: CameraKind = "model",
    ) -> None:
        self.camera: str = parse(_Arguments, {"camera": camera}).camera
        self._own_view: OwnView | None = None
        super().__init__(timestep, robot, render_mode)
        if camera == "rendered":
            self._view()

    def watched(self, body: ModelledBody, eye: Eye) -> rules.Episode:
        """Return an episode of `body`, which sees through `eye`."""
        raise NotImplementedError

    def begin(self, body: ModelledBody) -> rules.Episode:
        if self.camera == "rendered":
            return self._begin_rendered(body)
        return self.watched(body, ModelEye(body) if self.camera == "model" else BlindEye())

    def rendered_twin(self) -> Begin | None:
        if self.camera != "model":
            return None
        try:
            self._view()
        except NoOpenGL:
            return None
        return self._begin_rendered

    def close(self) -> None:
        super().close()
        if self._own_view:
            self._own_view.close()
            self._own_view = None

    def _begin_rendered(self, body: ModelledBody) -> rules.Episode:
        return self.watched(body, PixelEye(self.robot, partial(self._view().frame, body)))

    def _view(self) -> OwnView:
        self._own_view = self._own_view or OwnView(self.robot)
        return self._own_view

    def _housed(self, robot: Robot) -> Robot:
        return robot.changed(room=self.room.changed(friction=robot.room.friction))

    def _describe(self, source: Any) -> str:
        return f"{super()._describe(source)} {_CAMERAS[self.camera]}"

    def _photograph(self, pose: Floats) -> np.ndarray:
        """The robot's own view is in a corner, with what the vision step finds in it."""
        assert self.body.scene
        picture, lens = super()._photograph(pose), Lens.of(self.robot, pose[None], self.body.scene.tilt_error_degrees)
        frame = self._view().frame(self.body, 0, lens)
        frame = 0 * frame if self.camera == "blind" else with_marks(frame, find_marks(frame, self.robot.ball))
        inset = np.pad(frame, [(1, 1), (1, 1), (0, 0)])
        picture[_INSET_MARGIN:, :-_INSET_MARGIN][: inset.shape[0], -inset.shape[1] :] = inset
        return picture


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

    stage = CameraStage(has_ball=True)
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


_START_MARGIN_MM = 10.0
"""The robot begins this far inside the scored range, so that every episode has a judgement to score."""


class _ScoredRanging(ranging.Ranging):
    """Only a simulation knows the true distance, and keeps count of the errors."""

    carried = (*ranging.Ranging.carried, "wall_mm", "errors", "scored")

    def __init__(self, body: ModelledBody, limits: Floats, eye: Eye) -> None:
        super().__init__(body, limits, eye)
        self._simulated, self.wall_mm = body, body.wall_ahead_mm()
        self.scored, self.errors = np.zeros(len(self.live)), np.zeros((len(self.live), 2))
        """The sums of the relative errors of the policy, and of trigonometry."""

    def step(self, actions: Floats) -> None:
        (near, far), wall = ranging.RANGE_MM, self.wall_mm[:, None]
        counts = self.live & (near <= self.wall_mm) & (self.wall_mm <= far)
        judged = np.stack([actions[:, 0], ranging.trigonometry_mm(self.observe(), self._simulated.robot)], axis=1)
        self.errors = self.errors + np.where(counts[:, None], np.abs(judged - wall) / np.maximum(wall, near), 0.0)
        self.scored = self.scored + np.where(counts, 1.0, 0.0)
        super().step(actions)
        self.wall_mm = self._simulated.wall_ahead_mm()

    def mean_errors(self) -> Floats:
        return (self.errors / np.maximum(self.scored, 1)[:, None]).T + self._simulated.nan_if_diverged()


class BipedRange(SeeingBiped):
    """The return is minus the mean relative error, in per cent."""

    spaces = staticmethod(ranging.spaces)
    rendered_metrics = ("relative_error", "trigonometry_error")

    @property
    def stage(self) -> CameraStage:  # type: ignore[override]
        near, far = ranging.RANGE_MM
        gap = self.room.ahead_mm - self.robot.frame.box_mm / 2
        return CameraStage(False, ((gap - far + _START_MARGIN_MM) / 1000, (gap - near - _START_MARGIN_MM) / 1000))

    def watched(self, body: ModelledBody, eye: Eye) -> rules.Episode:
        return _ScoredRanging(body, self.robot.limits(), eye)

    def score(self, episode: rules.Episode, body: ModelledBody) -> Floats:
        return -100 * cast(_ScoredRanging, episode).mean_errors()[0]

    def metrics(self, episode: rules.Episode, body: ModelledBody) -> Arrays:
        scored = cast(_ScoredRanging, episode)
        own, trigonometry = scored.mean_errors()
        errors = {"relative_error": own, "trigonometry_error": trigonometry}
        return errors | {"wall_mm": scored.wall_mm, "fallen": episode.reading.fallen}

    def _details(self) -> dict[str, Any]:
        mirrors = {"inputs": ranging.INPUT_MIRROR, "outputs": ranging.OUTPUT_MIRROR}
        return rules.details(self.robot, self.body_version, sees=True, **mirrors)

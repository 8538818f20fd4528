"""What the biped's two tasks with a camera share."""

from functools import partial
from os import PathLike
from typing import Any, ClassVar, Literal

import numpy as np

from toddle.biped import rules
from toddle.biped.camera_model import Lens, ModelEye
from toddle.biped.modelled import ModelledBody
from toddle.biped.own_view import OwnView
from toddle.biped.robot import Robot, Room
from toddle.biped.sight import BlindEye, Eye
from toddle.biped.tasks.walk import TIMESTEP, Begin, Biped
from toddle.biped.vision import PixelEye, find_marks, with_marks
from toddle.core.arrays import Floats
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
    """A subclass gives `watched`. Every episode has its own robot, in a room whose size belongs to the task."""

    varied = True
    room: ClassVar[Room] = Room()

    def __init__(
        self,
        timestep: float = TIMESTEP,
        robot: str | PathLike[str] | Robot | None = None,
        render_mode: str | None = None,
        camera: CameraKind = "model",
    ) -> None:
        self.camera = parse(_Arguments, {"camera": camera}).camera
        self._own_view: OwnView | None = None
        super().__init__(timestep, robot, render_mode)
        if camera == "rendered":
            self._view()

    def watched(self, body: ModelledBody, eye: Eye) -> rules.Episode:
        """An episode of `body`, which sees through `eye`."""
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
        return robot.model_copy(update={"room": self.room.model_copy(update={"friction": robot.room.friction})})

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

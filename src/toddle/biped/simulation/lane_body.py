"""A Body whose one robot is made of lane values. Moving it records the compiled physics in the current graph."""

from typing import Any

import numpy as np

from toddle.biped.robot import Robot
from toddle.biped.rules.body import Flags, Reading
from toddle.biped.simulation.modelled import ModelledBody
from toddle.biped.simulation.variation import CameraStage
from toddle.core.arrays import Arrays, Floats
from toddle.lanes import where
from toddle.lanes.arrays import LaneArray, objects
from toddle.lanes.control import loop
from toddle.lanes.operations import FLOAT32, FLOAT64
from toddle.lanes.values import Lane, lane
from toddle.physics import RESIDUALS, Physics

DATA_FIELDS = ("qpos", "qvel", "qacc_warmstart")
"""All of MuJoCo's data that lasts from one move to the next."""


def one_row(values: Any) -> Any:
    """Return numbers or lane values as the array of one robot, which NumPy's functions take."""
    return objects(values)[None].view(LaneArray)


class LaneBody(ModelledBody):
    def __init__(
        self, robot: Robot, timestep: float, varied: bool, version: int, stage: CameraStage | None = None
    ) -> None:
        super().__init__(robot, timestep, varied, version, stage)
        self._nominal = Physics(self.model)

    def first_data(self, seed: Lane) -> Arrays:
        """Return the `DATA_FIELDS` before the robot of a 64-bit seed has settled on the floor."""
        fresh = self._nominal.reset()
        if self._stage:
            x, *rest = fresh["qpos"]
            fresh = fresh | {"qpos": objects([x + self._stage.draw(one_row([seed])[0]).start_m[0], *rest])}
        return {name: fresh[name] for name in DATA_FIELDS}

    def restore(self, seed: Lane, data: Arrays, angles: Floats, readings: Lane) -> None:
        """Take up the robot of a 64-bit seed, whose joints were last sent to `angles`, after so many readings."""
        fields = self._build(one_row([seed])[0])
        self._physics = self._nominal.varied({name: values[0] for name, values in fields.items()})
        self.data, self._targets, self.reading_number = data, self._aim(angles), readings  # type: ignore[assignment]
        # As with `stand`, what an episode makes of these before its move is overwritten.
        bodies = self.model.nbody
        self.pictured, self._places, self._axes = np.ones((1, 7)), np.zeros((1, bodies, 3)), np.ones((1, bodies, 9))

    def stand(self) -> Reading:
        """Read nothing. Standing is a move like any other, so that the program holds the physics only once."""
        return Reading(np.full((1, 3), np.nan), np.full(1, np.nan), np.zeros(1, bool))

    def move(self, angles: Floats, moving: Flags) -> Reading:
        """The compiled engines hold still the lanes whose episodes have ended, so `moving` is not needed."""
        old, new, fresh = self._targets, self._aim(angles), self._physics.reset()

        def advance(last: Arrays) -> Arrays:
            step = last["step"]
            controls = self._controls(old, new, one_row(step))[0, 0]
            data = self._physics.step({name: last[name] for name in (*DATA_FIELDS, RESIDUALS)} | {"ctrl": controls})
            earlier = where(step[0] == self.steps - self._window, last["qvel"][:3], last["earlier"])
            if self.scene:
                data["pictured"] = where(step[0] == pictured_step, data["qpos"][:7], last["pictured"])
            return data | {"step": step + 1, "earlier": earlier}

        # One loop around one step keeps the code small, though the controls change as the delay ends.
        first = self.data | {name: fresh[name] for name in (RESIDUALS, "xpos", "xmat")}
        if self.scene:
            first["pictured"], pictured_step = np.zeros(7), lane(self._pictured_step()[0], FLOAT32)
        end = _repeat(advance, first | {"step": np.zeros(1), "earlier": np.zeros(3)}, self.steps)
        self.data = {name: end[name] for name in DATA_FIELDS}
        self._places, self._axes, speeds = (one_row(end[name]) for name in ("xpos", "xmat", "qvel"))
        self._acceleration = self._mean_acceleration(one_row(end["earlier"]), speeds)
        self.diverged = self._too_fast(speeds)
        if self.scene:
            self.pictured = one_row(end["pictured"])
        return self._sense()


def _repeat(advance: Any, first: Arrays, times: int) -> Arrays:
    """Apply `advance` so many times to the arrays. Between turns only `qpos` keeps more digits than the physics has."""

    def flat(arrays: Arrays) -> list[Lane]:
        return [lane(x, FLOAT64 if name == "qpos" else FLOAT32) for name in first for x in arrays[name].flat]

    def shaped(values: Any) -> Arrays:
        numbers = iter(values)
        return {name: objects([next(numbers) for _ in like.flat]).reshape(like.shape) for name, like in first.items()}

    return shaped(map(lane, loop(lambda *values: (flat(advance(shaped(values))), True), flat(first), times)))

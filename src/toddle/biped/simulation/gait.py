"""What the feet did in a simulated episode: whether the robot stepped or slid, and with both legs or one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from toddle.biped.rules.body import Flags
from toddle.biped.simulation.model import FEET
from toddle.core.arrays import Floats
from toddle.core.mujoco_library import import_mujoco

if TYPE_CHECKING:
    from toddle.biped.simulation.simulated import SimulatedBody

LIFTED_MM = 1.0
"""A foot nearer the floor than this counts as touching it."""


@dataclass(frozen=True)
class Gait:
    seconds: Floats
    """The time of each pose, shape (times,)."""
    places_mm: Floats
    """The place of each ankle, forward and to the left, shape (times, 2 feet, 2)."""
    clearances_mm: Floats
    """The height of each foot's lowest corner, shape (times, 2 feet)."""

    @classmethod
    def of(cls, body: SimulatedBody, poses: Floats) -> Self:
        """`poses` is one robot's `body.poses`, joined over its moves."""
        mujoco = import_mujoco()
        model, data = body.model, mujoco.MjData(body.model)
        places, clearances = np.empty((len(poses), 2, 2)), np.empty((len(poses), 2))
        soles, ankles = [model.geom(foot).id for foot in FEET], [model.body(foot).id for foot in FEET]
        for time, pose in enumerate(poses):
            data.qpos[:] = pose
            mujoco.mj_kinematics(model, data)
            places[time] = data.xpos[ankles, :2]
            drop = (np.abs(data.geom_xmat[soles, 6:]) * model.geom_size[soles]).sum(axis=1)
            clearances[time] = data.geom_xpos[soles, 2] - drop
        return cls(body.timestep * np.arange(1, len(poses) + 1), 1000 * places, 1000 * clearances)

    @property
    def lifted(self) -> Flags:
        """Whether each foot is off the floor, shape (times, 2 feet)."""
        return self.clearances_mm > LIFTED_MM


class Footwork(NamedTuple):
    """Totals over several episodes, since any one body favours a side."""

    lifted: Floats
    """The share of the time that each foot is off the floor. Shape (2,)."""
    stepped: float
    """The share of the ankles' net forward travel that is made off the floor. The rest is rolling and sliding."""

    @classmethod
    def of(cls, gaits: Sequence[Gait]) -> Footwork:
        lifted = np.concatenate([gait.lifted[1:] for gait in gaits])
        travel = np.concatenate([np.diff(gait.places_mm[:, :, 0], axis=0) for gait in gaits])
        return cls(lifted.mean(axis=0), float((travel * lifted).sum() / travel.sum()) if travel.sum() else np.nan)

    @property
    def asymmetry(self) -> float:
        """This is 0 if the feet spend equally long off the floor, 1 if only one leaves it, and NaN if neither does."""
        left, right = self.lifted
        return abs(left - right) / (left + right) if left + right else np.nan

"""What a run stores about a robot's file, and whether a robot's champion walks, stands or falls."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import beside, counted, number
from toddle.core.arrays import Floats
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse
from toddle.robots import KEY
from toddle.runs.store import Store


class RobotDetails(Model):
    height_m: Annotated[float, Field(gt=0)]
    control_hz: Annotated[float, Field(gt=0)]
    inputs: list[str]
    """What each number of an observation is."""
    outputs: list[str]

    @classmethod
    def of(cls, spec: TaskSpec | None) -> Self | None:
        """Return None for any other task."""
        return parse(cls, spec.details[KEY], "The task's details") if spec and KEY in spec.details else None


MOST_FALLS = 0.1
"""The share of episodes in which a robot may fall and still be said to walk or stand."""


@dataclass(frozen=True)
class Walking:
    distances: Floats
    """The true metres forward, shape (episodes,), with NaN for a failed episode."""
    fallen: np.ndarray
    """Whether each episode ended in a fall, shape (episodes,). A failed episode counts as a fall."""
    height: float
    """The robot's own height, in metres."""

    @classmethod
    def of(cls, store: Store) -> Self | None:
        """Return None unless the run has a champion, on a robot that was given as a file."""
        details = RobotDetails.of(store.record.task)
        return cls.measured(store, "distance_m", details.height_m) if details else None

    @classmethod
    def measured(cls, store: Store, metric: str, height: float, units_per_metre: int = 1) -> Self | None:
        """Return None unless the champion's episodes stored their falls, and their distances as `metric`."""
        stored = store.get("champion")
        if not (stored and {METRIC + "fallen", METRIC + metric} <= stored.keys()):
            return None
        failed, distances = np.isnan(stored["returns"]), stored[METRIC + metric] / units_per_metre
        return cls(np.where(failed, np.nan, distances), failed | (stored[METRIC + "fallen"] != 0), height)

    @property
    def distance(self) -> float:
        """The median distance, or NaN if every episode failed."""
        known = self.distances[~np.isnan(self.distances)]
        return float(np.median(known)) if known.size else np.nan

    @property
    def finding(self) -> Literal["walks", "stands", "falls"]:
        if self.fallen.mean() > MOST_FALLS:
            return "falls"
        return "walks" if self.distance >= self.height else "stands"

    @property
    def sentence(self) -> str:
        falls, episodes = int(self.fallen.sum()), counted(len(self.fallen), "fresh episode")
        verb = "fell, or its simulation failed," if np.isnan(self.distances).any() else "fell"
        fell = f"{verb} in {f'{falls:,}' if falls else 'none'} of {episodes}"
        if self.finding == "falls":
            return f"It falls: it {fell}."
        distance, height = metres(self.distance), metres(self.height)
        if self.finding == "stands" and distance == height:
            distance, height = f"{beside(self.distance, self.height)} m", f"{beside(self.height, self.distance)} m"
        went = f"went a median of {distance} forward"
        if self.finding == "stands":
            went += f", less than its height of {height}"
        return f"It {self.finding}: it {went}, and {fell}."


def metres(length: float) -> str:
    return f"{number(round(length, 3), 3)} m"

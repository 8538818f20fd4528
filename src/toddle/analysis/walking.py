"""Whether a robot's champion walks, stands or falls, from its fresh episodes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from toddle.analysis.records import WalkingFinding
from toddle.analysis.scores import METRIC
from toddle.analysis.wording import beside, counted, number
from toddle.biped.transfer import Origin
from toddle.core.arrays import Floats
from toddle.core.robot_details import RobotDetails
from toddle.runs.store import Store

MOST_FALLS = 0.1
"""The share of episodes in which a robot may fall and still be said to walk or stand."""


@dataclass(frozen=True)
class Walking:
    distances: Floats
    """True metres forward, shape (episodes,). NaN for a failed episode."""
    fallen: np.ndarray
    """Shape (episodes,). A failed episode counts as a fall."""
    height: float
    """The robot's own, in metres."""

    @classmethod
    def of(cls, store: Store) -> Self | None:
        """None unless the run has a champion, on a robot whose true distance is known."""
        spec, stored = store.record.task, store.get("champion")
        if not (spec and stored and f"{METRIC}fallen" in stored):
            return None
        if (details := RobotDetails.of(spec)) and f"{METRIC}distance_m" in stored:
            distances, height = stored[f"{METRIC}distance_m"], details.height_m
        elif f"{METRIC}distance_mm" in stored and (biped := Origin.of(spec)):
            frame = biped.robot.frame
            distances = stored[f"{METRIC}distance_mm"] / 1000
            height = (frame.ankle_height_mm + frame.leg_mm + frame.box_mm) / 1000
        else:
            return None
        failed = np.isnan(stored["returns"])
        return cls(np.where(failed, np.nan, distances), failed | (stored[f"{METRIC}fallen"] != 0), height)

    @property
    def distance(self) -> float:
        """The median, or NaN if every episode failed."""
        known = self.distances[~np.isnan(self.distances)]
        return float(np.median(known)) if known.size else np.nan

    @property
    def finding(self) -> WalkingFinding:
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

"""What a run stores about a robot's file, and whether a robot's champion walks, stands or falls."""

import json
import shlex
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import beside, counted, number
from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse
from toddle.robots import KEY
from toddle.runs.store import Store


class Misreading(Model):
    """How an earlier release misread a robot's file."""

    fault: str
    policy_fits: bool
    """Whether that run's policy fits the robot as it is read today."""

    @property
    def sentence(self) -> str:
        return f"The release that made this run misread the robot's file: {self.fault}."


class RobotDetails(Model):
    height_m: Annotated[float, Field(gt=0)]
    control_hz: Annotated[float, Field(gt=0)]
    inputs: list[str]
    """What each number of an observation is."""
    outputs: list[str]
    stops: list[tuple[float, float]] | None = None
    """The range that each action is cut to."""
    choices: dict[str, JsonValue] | None = None
    """Every choice as it was decided. Runs before version 7 have none."""
    misread: Misreading | None = None
    """This is set only in the task that is made again for such a run."""

    @property
    def stored_choices(self) -> dict[str, Any]:
        """The choices. Where none were stored, the outputs still tell which motors got no servo."""
        if self.choices is not None:
            return self.choices
        meanings = [label.rpartition(": ")[::2] for label in self.outputs]
        servos = {name for name, meaning in meanings if meaning.startswith("target")}
        return {"direct": [name for name in dict(meanings) if name not in servos]}

    @classmethod
    def of(cls, spec: TaskSpec | None) -> Self | None:
        """Return None for any other task."""
        return parse(cls, spec.details[KEY], "The task's details") if spec and KEY in spec.details else None


def check_same_robot(stored: TaskSpec, found: TaskSpec) -> bool:
    """Return whether the robot is as it was stored, whatever is printed of it now. One that was misread is refused."""
    then, now = RobotDetails.of(stored), RobotDetails.of(found)
    if not (then and now):
        return False
    if now.misread:
        refusal = f"{now.misread.sentence} Going on would mix two tasks."
        if not now.misread.policy_fits:
            raise InputError(f"{refusal} Start a new run. Its inputs or outputs will differ, so --from cannot help.")
        written = {name: x if isinstance(x, str) else json.dumps(x) for name, x in stored.env_args.items()}
        flags = [word for name, value in written.items() for word in ("--env-arg", f"{name}={value}")]
        command = shlex.join(["toddle", "evolve", found.name, "--from", "RUN", *flags])
        raise InputError(f"{refusal} Start a new run from its policy:\n  {command}")
    is_same = (then.height_m, then.control_hz, then.inputs, then.outputs) == (
        now.height_m,
        now.control_hz,
        now.inputs,
        now.outputs,
    )
    return is_same and all(now.stored_choices.get(name) == value for name, value in then.stored_choices.items())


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

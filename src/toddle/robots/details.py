"""What a run stores about a robot that was given as an MJCF or URDF file."""

from typing import Annotated, Self

from pydantic import Field

from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse

KEY = "robot_file"
"""Its place in `TaskSpec.details`."""


class RobotDetails(Model):
    height_m: Annotated[float, Field(gt=0)]
    control_hz: Annotated[float, Field(gt=0)]
    inputs: list[str]
    """What each number of an observation is."""
    outputs: list[str]

    @classmethod
    def of(cls, spec: TaskSpec | None) -> Self | None:
        """None for any other task."""
        return parse(cls, spec.details[KEY], "The task's details") if spec and KEY in spec.details else None

"""Taking a policy from the robot that it evolved on to another."""

from typing import Annotated

import numpy as np
from pydantic import Field

from toddle.biped import rules
from toddle.biped.robot import Robot
from toddle.core.arrays import Floats
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse

_Lowest = Annotated[float, Field(le=0)]
_Highest = Annotated[float, Field(ge=0)]


class Origin(Model):
    """The part of a biped task's details that a policy carries with it."""

    robot: Robot
    reach: tuple[tuple[_Lowest, _Lowest, _Lowest, _Lowest], tuple[_Highest, _Highest, _Highest, _Highest]]

    @classmethod
    def of(cls, task: TaskSpec) -> Origin | None:
        """None for a task that is not the biped's."""
        if not cls.model_fields.keys() <= task.details.keys():
            return None
        return parse(cls, {name: task.details[name] for name in cls.model_fields}, "The policy's task.details")


def shared_reach(robot: Robot, task: TaskSpec | None) -> Floats:
    """The angles that `robot` allows and that a policy from `task` has met, shape (2, 4).

    Policies lean on the limits to stop their joints, so more room than they are used to would topple them.
    """
    low, high = robot.limits()
    if origin := task and Origin.of(task):
        low, high = np.maximum(low, origin.reach[0]), np.minimum(high, origin.reach[1])
    return rules.reach(np.array([low, high]))

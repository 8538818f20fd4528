"""What a stored policy or run says about its biped: the robot that it evolved on, its role, and whether it walked."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from pydantic import Field

from toddle.analysis.scores import METRIC
from toddle.biped import rules
from toddle.biped.robot import Robot
from toddle.biped.rules import chase, ranging
from toddle.core.arrays import Floats
from toddle.core.spaces import describe
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Model, parse
from toddle.policy.policy import Policy
from toddle.robots.walking import Walking
from toddle.runs.store import Store

_Lowest = Annotated[float, Field(le=0)]
_Highest = Annotated[float, Field(ge=0)]


class Origin(Model):
    """The part of a biped task's details that a policy carries with it."""

    robot: Robot
    reach: tuple[tuple[_Lowest, _Lowest, _Lowest, _Lowest], tuple[_Highest, _Highest, _Highest, _Highest]]

    @classmethod
    def of(cls, task: TaskSpec) -> Origin | None:
        """Return None for a task that is not the biped's."""
        if not cls.model_fields.keys() <= task.details.keys():
            return None
        return parse(cls, {name: task.details[name] for name in cls.model_fields}, "The policy's task.details")


def shared_reach(robot: Robot, task: TaskSpec | None) -> Floats:
    """Return the angles that `robot` allows and that a policy from `task` has met, shape (2, 4).

    Policies lean on the limits to stop their joints, so more room than they are used to would topple them.
    """
    low, high = robot.limits()
    if origin := task and Origin.of(task):
        low, high = np.maximum(low, origin.reach[0]), np.minimum(high, origin.reach[1])
    return rules.reach(np.array([low, high]))


class Role(NamedTuple):
    spaces: Callable[[], tuple[Box, Box]]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """What each number of an observation, and of an action, is."""


WALKING = Role(rules.spaces, rules.INPUTS, rules.OUTPUTS)
CHASING = Role(chase.spaces, chase.INPUTS, rules.OUTPUTS)
RANGING = Role(ranging.spaces, ranging.INPUTS, ranging.OUTPUTS)


def role_of(policy: Policy) -> Role | None:
    """Return None for another task's policy, and for a wrapped biped's, whose numbers may mean something else."""
    if policy.task.wrappers or not Origin.of(policy.task):
        return None
    spaces = policy.observation_space, policy.action_space
    return next((role for role in (WALKING, CHASING, RANGING) if spaces == tuple(map(describe, role.spaces()))), None)


def walking_of(store: Store) -> Walking | None:
    """Return None unless the run has a champion whose true distance is known, which it is not on a real floor."""
    spec, champion = store.record.task, store.get("champion") or {}
    if not (spec and f"{METRIC}distance_mm" in champion and (origin := Origin.of(spec))):
        return None
    frame = origin.robot.frame
    return Walking.measured(store, "distance_mm", (frame.ankle_height_mm + frame.leg_mm + frame.box_mm) / 1000, 1000)

"""The three jobs that a biped's policy can have, which its inputs and outputs tell apart."""

from collections.abc import Callable
from typing import NamedTuple

from gymnasium.spaces import Box

from toddle.biped import chase, ranging, rules
from toddle.biped.transfer import Origin
from toddle.core.spaces import describe
from toddle.policy.policy import Policy


class Role(NamedTuple):
    spaces: Callable[[], tuple[Box, Box]]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    """What each number of an observation, and of an action, is."""


WALKING = Role(rules.spaces, rules.INPUTS, rules.OUTPUTS)
CHASING = Role(chase.spaces, chase.INPUTS, rules.OUTPUTS)
RANGING = Role(ranging.spaces, ranging.INPUTS, ranging.OUTPUTS)


def role_of(policy: Policy) -> Role | None:
    """None for another task's policy, and for a wrapped biped's, whose numbers may mean something else."""
    if policy.task.wrappers or not Origin.of(policy.task):
        return None
    spaces = policy.observation_space, policy.action_space
    return next((role for role in (WALKING, CHASING, RANGING) if spaces == tuple(map(describe, role.spaces()))), None)

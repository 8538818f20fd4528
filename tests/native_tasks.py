"""Small native tasks whose right results are known."""

from dataclasses import dataclass

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete

from toddle import NativeTask
from toddle.lanes import cos, sin, where

ACTION_SPACES = {
    "discrete": Discrete(3, start=-1),
    "box": Box(np.float32([0, -3]), np.float32([1, 5])),
    "unbounded": Box(np.float32([-np.inf, 2, -np.inf]), np.float32([np.inf, np.inf, -1])),
    "whole": Box(-2, 7, (2,), np.int32),
    "multi-discrete": MultiDiscrete([2, 3], start=[5, -1]),
    "multi-binary": MultiBinary(3),
}


class Echo(NativeTask):
    """No chance at all: a clock is observed with the last action, and every action counts in the return."""

    observation_space = Box(-np.inf, np.inf, (3,))
    max_steps = 8

    def __init__(self, actions="box"):
        self.action_space = ACTION_SPACES[actions]

    def reset(self, random):
        return 0.0, 0.0

    def observe(self, state):
        return sin(state[0]), cos(2 * state[0]), 0.1 * state[1]

    def step(self, state, action, random):
        numbers = action if isinstance(action, tuple) else (action,)
        blend = sum((i + 1) * number for i, number in enumerate(numbers))
        return (state[0] + 1, blend), blend * (1 + 0.1 * state[0]), False

    def metrics(self, state):
        return {"clock": state[0], "last": state[1]}


class Fuse(NativeTask):
    """Lasts 1 to 10 steps by chance and pays 1 for each, and 1,000 for any step taken after its end."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)
    max_steps = 50

    def reset(self, random):
        length = random.uniform(0, 10)
        return length, length

    def observe(self, state):
        return state[:1]

    def step(self, state, action, random):
        left, length = state
        return (left - 1, length), where(left > 0, 1.0, 1000.0), left <= 1

    def metrics(self, state):
        return {"length": state[1]}


@dataclass
class Breaks(NativeTask):
    """Goes wrong on its second step if the action is 1."""

    part: str = "state"

    observation_space = Box(-np.inf, np.inf, (2,))
    action_space = Discrete(2)
    max_steps = 2

    def reset(self, random):
        return 0.0, 0.0

    def step(self, state, action, random):
        bad = where((action == 1) & (state[0] == 1), np.nan if self.part == "state" else np.inf, 0.0)
        return ((state[0] + 1, bad), 1.0, False) if self.part == "state" else ((state[0] + 1, 0.0), 1 + bad, False)


class Noise(NativeTask):
    """Pays a standard normal number each step, whatever is done."""

    observation_space = Box(-np.inf, np.inf, (1,))
    action_space = Discrete(2)
    max_steps = 4

    def reset(self, random):
        return (0.0,)

    def step(self, state, action, random):
        return state, random.normal(), False

"""Environments that sample their action space, whose generator no seed reaches."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Independence

FULL_TRIAL = True


class Sampling(gymnasium.Env):
    observation_space, action_space = spaces.Box(0, 1, (1,), np.float32), spaces.Discrete(1000)

    def __init__(self, use):
        self.use = use

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.action_space = spaces.Discrete(1000)
        drawn = self.action_space.sample()
        self.pay = drawn if self.use == "reward" else 0
        return np.zeros(1, np.float32), {"action": drawn}

    def step(self, action):
        if self.use == "rare event":
            self.action_space.sample()
        return np.zeros(1, np.float32), float(self.pay), False, False, {}


@pytest.mark.parametrize(
    ("use", "expected"), [("info", Independence.FULL), ("reward", Independence.NONE), ("rare event", Independence.NONE)]
)
def test_only_a_sample_that_plays_no_part_leaves_the_task_reproducible(use, expected):
    assert resolve_task(Sampling, {"use": use}, max_steps=20).independence is expected

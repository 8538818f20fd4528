"""The tasks of the runs in this folder. Their fingerprint is stored, so never edit this file."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Aim(gymnasium.Env):
    observation_space = Box(-1, 1, (1,))

    def __init__(self, bound=1.0, cap=None, api_key=None):
        self.action_space = Box(-bound, bound, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.target, {}

    def step(self, action):
        return self.target, -abs(float(action[0]) - float(self.target[0])), True, False, {}

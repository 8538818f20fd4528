"""Tiny environments whose right answers are known."""

import gymnasium
import numpy as np


class Aim(gymnasium.Env):
    """One step, which pays `-(action - 0.5)**2` plus `noise`. `reward` gives subclasses their own rule."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, noise=0.0):
        self.noise = noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.seen, {}

    def step(self, action):
        return self.seen, self.reward(float(action[0])) + self.noise * self.np_random.normal(), True, False, {}

    def reward(self, action):
        return -((action - 0.5) ** 2)


class Lottery(Aim):
    """Standard normal noise that any change of action draws afresh, so that shared starts do not cancel it."""

    def reward(self, action):
        return np.random.default_rng([self.np_random.integers(2**32), abs(hash(action))]).normal()


class Mirage(Aim):
    """Its best-paying actions are not finite."""

    def reward(self, action):
        return np.inf if action > 0.8 else np.nan if action < -0.8 else super().reward(action)

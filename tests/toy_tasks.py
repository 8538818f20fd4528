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


class Walk(gymnasium.Env):
    """Episodes of uneven lengths, with noise at every step. A masked move is an error, and moving right pays."""

    observation_space, action_space = gymnasium.spaces.Box(-99, 99, (2,)), gymnasium.spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.left = 0.0, int(self.np_random.integers(1, 30))
        return np.float32([self.place, self.left]), {}

    def action_masks(self):
        return [True, self.left % 2 == 0, self.left % 3 > 0]

    def step(self, action):
        if (action == 0 and self.left % 2) or (action == 1 and self.left % 3 == 0):
            raise ValueError("that move is masked")
        self.place, self.left = self.place + action + self.np_random.normal(), self.left - 1
        return np.float32([self.place, self.left]), float(action), self.left == 0, False, {}

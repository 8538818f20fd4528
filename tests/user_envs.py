"""Gymnasium environments with the quirks that users' own have."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Line(gymnasium.Env):
    """Five steps, each paid by how well the action tracks a random target."""

    observation_space = spaces.Box(-1, 1, (4,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        reward = self.reward(action)
        return self.observe(), reward, self.steps >= 5, False, {"steps": self.steps, "note": "text"}

    def reward(self, action):
        return -abs(float(action[0]) - float(self.target))

    def observe(self):
        self.target, self.side = np.float32(self.np_random.uniform(-1, 1)), int(self.np_random.integers(2))
        return self.dress(np.float32([self.target, self.steps / 8, self.side == 0, self.side == 1]))

    def dress(self, flat):
        return flat


class Grid(Line):
    observation_space = spaces.Box(-1, 1, (2, 2))

    def dress(self, flat):
        return flat.reshape(2, 2)


class Named(Line):
    observation_space = spaces.Dict([("z", spaces.Box(-1, 1, (2,))), ("a", spaces.Discrete(2, start=3))])

    def dress(self, flat):
        return {"a": self.side + 3, "z": flat[:2]}


class Paired(Line):
    observation_space = spaces.Tuple([spaces.Box(-1, 1, ()), spaces.Box(-1, 1, (1,)), spaces.MultiDiscrete([2])])

    def dress(self, flat):
        return flat[0, ...], flat[1:2], np.array([self.side])


class Reusing(Line):
    array = np.zeros(4, np.float32)

    def dress(self, flat):
        self.array[:] = flat
        return self.array


class Endless(Line):
    def step(self, action):
        return np.zeros(4, np.float32), 1.0, False, False, {}


class Chatty(Line):
    def reward(self, action):
        print("stepping")
        return 1.0


class Fragile(Line):
    """Fails in a worker after that environment has taken `after` steps."""

    def __init__(self, how, after=0):
        self.how, self.left = how, after

    def reward(self, action):
        self.left -= 1
        if self.left < 0 and os.environ.get("TEST_PARENT") == str(os.getppid()):
            if self.how == "raise":
                raise ValueError("the gearbox jammed")
            os.kill(os.getpid(), signal.SIGSEGV if self.how == "crash" else signal.SIGKILL)
        return 1.0

"""One environment with any mixture of the habits that people's own have."""

import random

import gymnasium
import numpy as np
from gymnasium import spaces

GENERATORS = [
    "np_random",
    "RandomState(seed)",
    "np.random.seed(seed)",
    "random.seed(seed)",
    "unseeded global",
    "global seeded in the constructor",
    "seeded in the constructor",
    "never seeded",
]
DAYS = ["one day", "next day", "next day, unless seeded", "second day from episode 90", "day counted in the class"]
SIMULATORS = ["own", "shared", "one per process"]

SIMULATOR = {"steps": 0, "open": 0}


class Habits(gymnasium.Env):
    """Four steps. The return is 100 times the day, plus the steps taken, plus a last uniform draw."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Discrete(2)
    all_episodes = 0

    def __init__(self, generator="np_random", days="one day", simulator="own"):
        if simulator == "one per process" and SIMULATOR["open"]:
            raise RuntimeError("only one emulator may be open")
        SIMULATOR["open"] += 1
        self.generator, self.days, self.episodes = generator, days, 0
        self.simulator = {} if simulator == "own" else SIMULATOR
        if generator == "global seeded in the constructor":
            np.random.seed(42)
        self.rng = np.random.default_rng(42 if generator == "seeded in the constructor" else None)
        Habits.all_episodes *= days != "day counted in the class"

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.seed_with(seed)
        self.day = {
            "one day": 0,
            "second day from episode 90": int(self.episodes >= 90),
            "day counted in the class": Habits.all_episodes % 7,
        }.get(self.days, self.episodes % 7)
        self.episodes += 1
        Habits.all_episodes += 1
        self.simulator["steps"] = 0
        return np.float32([0]), {}

    def seed_with(self, seed):
        if self.days == "next day, unless seeded":
            self.episodes = 0
        if self.generator == "RandomState(seed)":
            self.rng = np.random.RandomState(seed)
        elif self.generator == "np.random.seed(seed)":
            np.random.seed(seed)
        elif self.generator == "random.seed(seed)":
            random.seed(seed)

    def draw(self):
        if self.generator == "np_random":
            return self.np_random.random()
        if self.generator == "random.seed(seed)":
            return random.random()
        return np.random.random() if "global" in self.generator or "np.random" in self.generator else self.rng.random()

    def step(self, action):
        self.simulator["steps"] += 1
        ended = self.simulator["steps"] >= 4
        return np.float32([0]), 1 + ended * (100 * self.day + self.draw()), ended, False, {}

    def close(self):
        SIMULATOR["open"] -= 1


def plain_loop(env, episodes, action=0):
    """The returns of one lasting environment, seeded once, as in Gymnasium's own introduction."""
    returns = []
    for episode in range(episodes):
        env.reset(seed=None if episode else 0)
        total, ended = 0.0, False
        while not ended:
            _, reward, terminated, truncated, _ = env.step(action)
            total, ended = total + reward, terminated or truncated
        returns.append(total)
    env.close()
    return np.array(returns)

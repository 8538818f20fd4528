"""For the tests of vector environments: small ones that compile and have no randomness, and a way to play them."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import AutoresetMode


class Walk(gymnasium.Env):
    """A point that is pushed along a line. Its episodes end at either edge, and are cut short at the sixth step."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.Box(-1, 1, (2,), np.float32)
    edge = 2

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = 0.0, 0
        return self.observe(), {"position": self.position}

    def step(self, action):
        push = self.push(action)
        self.position += push
        self.steps += 1
        info = {"position": self.position, "steps": self.steps, "forward": push > 0}
        return self.observe(), self.position - 0.25, abs(self.position) >= self.edge, self.steps >= 6, info

    def push(self, action):
        return float(action[0] + 0.5 * action[1])

    def observe(self):
        return np.array([self.position, self.steps], np.float32)


class CellWalk(Walk):
    observation_space = spaces.Discrete(5, start=-2)
    action_space = spaces.Discrete(3, start=-1)

    def push(self, action):
        return float(action)

    def observe(self):
        return int(self.position)


class DictWalk(Walk):
    observation_space = spaces.Dict(
        where=spaces.Box(-np.inf, np.inf, (1, 2), np.float64), when=spaces.Discrete(7), side=spaces.MultiBinary(2)
    )
    action_space = spaces.MultiDiscrete([3, 2])

    def push(self, action):
        return float(action[0] - 1) + 0.5 * float(action[1])

    def observe(self):
        side = np.array([self.position < 0, self.position > 0], np.int8)
        return {"where": np.array([[self.position, -self.position]]), "when": self.steps, "side": side}


class TupleWalk(Walk):
    observation_space = spaces.Tuple([spaces.MultiDiscrete([7, 2]), spaces.Box(0, 255, (1,), np.uint8)])
    action_space = spaces.MultiBinary(2)

    def push(self, action):
        return float(action[0]) - 0.5 * float(action[1])

    def observe(self):
        return np.array([self.steps, self.position > 0], np.int64), np.array([40 * self.steps], np.uint8)


WALKS = [Walk, CellWalk, DictWalk, TupleWalk]


def exact_actions(envs, seed, steps):
    """Return random actions for so many steps. They are multiples of a quarter, so float32 adds them exactly."""
    envs.action_space.seed(seed)
    actions = np.array([envs.action_space.sample() for _ in range(steps)])
    return np.round(actions * 4) / 4 if actions.dtype.kind == "f" else actions


def play(envs, seed, actions, early_resets=None):
    """Return all that the environments give. `early_resets` has masks of those to reset after some of the steps."""
    given = [envs.reset(seed=seed)]
    for number, action in enumerate(actions):
        given.append(envs.step(action))
        mask = (early_resets or {}).get(number, np.zeros(envs.num_envs, bool))
        if envs.metadata["autoreset_mode"] is AutoresetMode.DISABLED:
            mask = mask | given[-1][2] | given[-1][3]
        if mask.any():
            given.append(envs.reset(options={"reset_mask": mask}))
    return given


def assert_same(ours, theirs):
    """Values, shapes and types all have to agree."""
    if isinstance(ours, np.ndarray) and ours.dtype == object:
        assert theirs.dtype == object
        ours, theirs = list(ours), list(theirs)
    if isinstance(ours, dict):
        assert ours.keys() == theirs.keys()
        for key in ours:
            assert_same(ours[key], theirs[key])
    elif isinstance(ours, list | tuple):
        assert type(ours) is type(theirs)
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    else:
        # A final observation is as the environment gave it, but compiled it has its space's type.
        ours, theirs = (np.int64(x) if type(x) is int else x for x in (ours, theirs))
        assert data_equivalence(ours, theirs, exact=True), f"{ours!r} is not {theirs!r}"

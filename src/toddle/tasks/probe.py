"""A short trial of an environment before a run: does it honour seeds, and does it ever end?"""

import time
from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from itertools import cycle, islice
from typing import Literal

import gymnasium
import numpy as np

from toddle.core.errors import InputError

LONGEST_UNLIMITED_EPISODE = 100_000
_TRIAL_STEPS = 50
_PATIENCE_SECONDS = 2.0

Seeding = Literal["reset", "new environment", "ignored"]


def endless(name: str) -> InputError:
    return InputError(
        f"{name} has no step limit, and an episode ran {LONGEST_UNLIMITED_EPISODE:,} steps without ending. "
        "Give one with --max-steps."
    )


def _random_actions(env: gymnasium.Env, count: int) -> list[object]:
    space = deepcopy(env.action_space)
    space.seed(0)
    return [space.sample() for _ in range(count)]


def _trial(env: gymnasium.Env, seed: int, actions: list[object]) -> bytes:
    """All that is seen and earned in the first steps."""
    space = env.observation_space
    seen = [np.array(gymnasium.spaces.flatten(space, env.reset(seed=seed)[0]), float)]
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(deepcopy(action))
        seen.append(np.append(np.asarray(gymnasium.spaces.flatten(space, observation), float), np.float64(reward)))
        if terminated or truncated:
            break
    return np.concatenate(seen).tobytes()


def seeding(env: gymnasium.Env, make_env: Callable[[], gymnasium.Env]) -> Seeding:
    """What it takes for a seed to give the same episode again."""
    actions = _random_actions(env, _TRIAL_STEPS)
    first = _trial(env, 1, actions)
    world = getattr(env.unwrapped, "world", None)
    # Several repeats, since an unseeded environment with few starts can match by chance.
    repeats = all(_trial(env, 2 + n, actions) and _trial(env, 1, actions) == first for n in range(4))
    # A Box2D world that outlives a reset remembers its contacts, which shows too late for a short trial.
    keeps_world = type(world).__name__ == "b2World" and world is getattr(env.unwrapped, "world", None)
    for _ in range(1 if repeats else 4):
        with closing(make_env()) as new:
            if _trial(new, 1, actions) != first:
                return "ignored"
    return "reset" if repeats and not keeps_world else "new environment"


def check_ends(env: gymnasium.Env, name: str) -> None:
    """Refuse an environment that random actions never end. A slow one is left for the engine to catch."""
    env.reset(seed=0)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for action in islice(cycle(_random_actions(env, 1000)), LONGEST_UNLIMITED_EPISODE):
        if any(env.step(action)[2:4]) or time.monotonic() > deadline:
            return
    raise endless(name)

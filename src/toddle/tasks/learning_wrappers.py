"""Wrappers that learn from the observations they have seen. A policy is useless without what they learnt."""

from collections.abc import Callable
from contextlib import closing
from copy import deepcopy
from typing import Any

import gymnasium
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.wrappers import NormalizeObservation

from toddle.core.errors import InputError
from toddle.tasks.attributes import generator_states
from toddle.tasks.global_random import seed_globals
from toddle.tasks.maker import wrappers

_STEPS = 10


def refuse_normalizers(env: gymnasium.Env) -> None:
    """Gymnasium's own is known by its class. With its statistics frozen it is an ordinary wrapper."""
    for wrapper in wrappers(env):
        if isinstance(wrapper, NormalizeObservation) and wrapper.update_running_mean:
            raise _refusal(type(wrapper))


def refuse_other_learners(make_env: Callable[[], gymnasium.Env]) -> None:
    """A user's own is known by its conduct: it alone shows one episode in two ways, and not by chance."""
    with closing(make_env()) as env:
        layers = [*wrappers(env), env.unwrapped]
        first, generators = _observations(env), generator_states(env)
        repeats = [data_equivalence(_observations(layer), _observations(layer), exact=True) for layer in layers]
        learners = [layer for layer, own, inner in zip(layers, repeats, repeats[1:], strict=False) if inner and not own]
        _observations(env)
        if not learners or generators != generator_states(env):
            return
    with closing(make_env()) as env:
        if data_equivalence(first, _observations(env), exact=True):
            raise _refusal(type(learners[0]))


def _observations(env: gymnasium.Env) -> list[Any]:
    """The start of one episode, always with the same seed and actions."""
    actions = deepcopy(env.action_space)
    actions.seed(0)
    seed_globals(0)
    seen = [deepcopy(env.reset(seed=0)[0])]
    for _ in range(_STEPS):
        observation, _, terminated, truncated, _ = env.step(actions.sample())
        seen.append(deepcopy(observation))
        if terminated or truncated:
            break
    return seen


def _refusal(wrapper: type) -> InputError:
    return InputError(
        f"The wrapper {wrapper.__name__} changes observations by what it saw in earlier episodes, and a saved policy "
        "cannot hold that. Remove it and use --scale-observations, which stores the scaling in the policy."
    )

"""Small environments made from a few lines of source, and their traced episodes beside their real ones."""

import linecache
import sys
from functools import cache
from itertools import count
from textwrap import indent
from types import ModuleType

import gymnasium as gym
import numpy as np

from toddle.lanes.interpreter import interpret
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment
from toddle.tracing.episodes.pool import pool_number
from toddle.tracing.episodes.real import reset_for_pool, unnoticed
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.trace import FIRST_LIMIT
from toddle.tracing.remedies import with_remedy

STEPS, EPISODES = 8, 6
_SOURCE = """
import copy, dataclasses, datetime, itertools, math, random, sys
from collections import Counter, OrderedDict, defaultdict, deque
import gymnasium as gym
import numpy as np
{module}
class Small(gym.Env):
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (1,)), gym.spaces.Discrete(3)

    def __init__(self):
{init}
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
{reset}
        return np.zeros(1, np.float32), {{}}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), self.reward(int(action), self.t), False, False, {{}}

    def reward(self, a, t):
{step}
"""
_numbers = count()


def small_module(source):
    """A module whose source the tracer can read."""
    name = f"small_module_{next(_numbers)}"
    module = sys.modules[name] = ModuleType(name)
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), vars(module))
    return module


def small_env(step, reset="", init="", module=""):
    """`step` is the body of a method that returns the reward. In it `a` is the action, and `t` counts steps from 1."""
    bodies = {"step": step, "reset": reset, "init": init}
    indented = {name: indent(body or "pass", " " * 8) for name, body in bodies.items()}
    return small_module(_SOURCE.format(module=module, **indented)).Small()


@cache
def _task():
    """All small environments have the same spaces."""
    return resolve_task(lambda: gym.wrappers.TimeLimit(small_env("return 0"), STEPS))


def trace(env, limits=None):
    """Every refusal that any test meets here must give a line of the user's, and a remedy."""
    try:
        return trace_environment(_task(), env, limits or {})
    except Untraceable as refusal:
        assert refusal.place and "toddle/" not in refusal.place.file.rpartition("tests/")[2], refusal
        assert with_remedy(refusal.reason)[1], refusal
        raise


def assert_agrees(env, relative=1e-9):
    """Whole episodes must give the same rewards from the same actions and draws. Raises `Untraceable` on a refusal.

    An error that a compiled episode reports counts as a refusal, since a run then starts again in the real environment.
    """
    actions, seeds = np.random.default_rng(0).integers(3, size=(STEPS, EPISODES)), np.arange(EPISODES) + 1
    limits = {}
    while True:
        rewards, events = _compiled_rewards(traced := trace(env, limits), actions, seeds)
        if not (short := [event for event in events if event.kind == "limit"]):
            break
        limits |= {event: 4 * limits.get(event, FIRST_LIMIT) for event in short}
        if max(limits.values()) > 256:
            raise Untraceable(f"{short[0].what} passed 256")
    for event in events:
        if event.kind == "error":
            raise Untraceable(event.what, event.place)
    real = [_real_rewards(traced, own, int(seed)) for own, seed in zip(actions.T, seeds, strict=True)]
    np.testing.assert_allclose(rewards.T, real, rtol=relative, atol=relative)


def _compiled_rewards(traced, actions, seeds):
    state, rewards = interpret(traced.dynamics.reset, [seeds, 0], EPISODES), []
    for number, action in enumerate(actions, 1):
        *state, reward, _, _ = interpret(traced.dynamics.step, [*state, seeds, 0, number, action])
        rewards.append(reward)
    return np.array(rewards), events_in(traced.dynamics, state)


def events_in(dynamics, state):
    words = interpret(dynamics.finish, state)[1 : 1 + dynamics.events.word_count]
    return dynamics.events.found_in(np.transpose(words).astype(int))


def _real_rewards(traced, actions, seed):
    env, pooled, rewards = traced.env, traced.untraced_reset is not None, []
    with unnoticed():
        if pooled:
            reset_for_pool(env, int(pool_number(np.array([seed], np.uint64))[0]))
        with traced.shared_draws(seed, search=pooled) as begin_draws:
            if not pooled:
                begin_draws(0)
                env.reset(seed=seed)
            for number, action in enumerate(actions, 1):
                begin_draws(number)
                rewards.append(float(env.step(action)[1]))
                traced.read_state()  # The audit must be able to read every real state.
    return rewards

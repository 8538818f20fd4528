"""An environment's machine code beside plain Python, which plays the same episodes with the same random numbers."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from traceback import extract_tb
from typing import NamedTuple

import numpy as np
import pytest
from fuzzing.grammar import Generated
from guards import guarded
from small_envs import small_module

from toddle.core.randomness import derive
from toddle.engines.base import Batch
from toddle.engines.compiled.environments import CompiledEnvironments
from toddle.engines.compiled.native import NativeEngine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import _Tracer, trace_environment
from toddle.tracing.episodes.real import unnoticed
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.loops import RolledLoop
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.trace import FIRST_LIMIT, LONG_LIST_LENGTH, UNROLLED

STEPS, EPISODES = 8, 11
_NETWORK = Architecture(inputs=3, outputs=3)
_GENOMES = np.random.default_rng(0).integers(-3, 4, (EPISODES, _NETWORK.size)).astype(np.float32)
"""Observations are whole numbers too, so every way of computing a network gives the same actions."""
_KEYS = derive(0, range(EPISODES))
_SEEDS = np.array([derive(key, 0)[0] for key in _KEYS])
_MOST_ROOM, _MOST_ROOM_IN_MEMORY = 64, 256
_DOCUMENTED_LIMITS = "outgrew 64 bits", "a new key", "inside a `try`", "held elsewhere"
"""Compiled episodes report these as errors, though Python has none."""
_LOW_THRESHOLDS = {
    "FEW": 2,
    "MANY": 4,
    "LONG": 8,
    "_ITEMS_IN_MEMORY": 2,
    "_WORK_OF_A_LONG_LOOP": 20,
    "_WORK_OF_A_LONG_CONSTANT_LOOP": 200,
}


class Moment(NamedTuple):
    """What a reset or a step leaves."""

    state: list
    observation: np.ndarray
    reward: float = 0.0
    ended: bool = False
    digest: float = 0.0


@cache
def _task():
    return resolve_task(small_module(Generated(("uint8", "int8"), "", "").source).Generated, max_steps=STEPS)


@contextmanager
def low_thresholds(patience=4):
    """Inside, even short loops stay loops, and small arrays and lists lie in memory, with little room.

    Keeping a loop may take `patience` times the work that is usually allowed.
    """
    at_most = Budget.at_most
    modules = [module for name, module in sys.modules.items() if name.startswith("toddle.tracing.")]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _LOW_THRESHOLDS.items():
            holders = [module for module in modules if hasattr(module, name)]
            assert holders, f"the tracer has no {name}"
            for module in holders:
                patch.setattr(module, name, value)
        patch.setattr(Budget, "at_most", lambda budget, work: at_most(budget, patience * work))
        yield


@contextmanager
def fallbacks():
    """Gives a list of the reasons why a loop, or a whole environment, was unrolled. A crash is no reason."""
    reasons, crashes = [], []

    def watched(method, scope):
        def call(self, *arguments):
            try:
                return method(self, *arguments)
            except Untraceable as refusal:
                crashes.extend(filter(None, [_crash_behind(refusal)]))
                if not (arguments and UNROLLED in arguments[0]):
                    reasons.append(f"{scope}: {refusal.reason}")
                raise

        return call

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RolledLoop, "settle", watched(RolledLoop.settle, "a loop"))
        patch.setattr(_Tracer, "_attempt", watched(_Tracer._attempt, "all"))
        try:
            yield reasons
        finally:
            if crashes:
                raise crashes[0] from None


def _crash_behind(refusal):
    """The tracer's own exception, if a refusal hides one."""
    crash = refusal.__cause__
    if crash and not any(frame.filename.startswith("small_module") for frame in extract_tb(crash.__traceback__)):
        return crash
    return None


def check(source, bursts=True):
    """Gives the traced environment. Raises `Untraceable` if it is refused. Any other error is a fault of toddle's."""
    env, limits = small_module(source).Generated(), {}
    with guarded(), fallbacks():
        # No time goes on a pool of real resets.
        while short := _compare(traced := trace_environment(_task(), env, limits, may_pool=False), bursts):
            for event in short:
                limits[event] = 4 * limits.get(event, FIRST_LIMIT)
                if limits[event] > (most := _MOST_ROOM_IN_MEMORY if event == LONG_LIST_LENGTH else _MOST_ROOM):
                    raise Untraceable(f"{event.what} passed {most}")
    return traced


def _action(episode, observation):
    layer, genes = _NETWORK.layers[0], _GENOMES[episode]
    return np.argmax(observation @ genes[layer.weights].reshape(3, 3) + genes[layer.biases])


def _real_episode(traced, episode):
    """Its moments. The last is an exception if the environment raised one."""
    env, seed, moments = traced.env, int(_SEEDS[episode]), []
    with unnoticed(), traced.shared_draws(seed, search=False) as begin_draws:
        for number in range(STEPS + 1):
            begin_draws(number)
            try:
                if number:
                    observation, reward, ended, _, info = env.step(_action(episode, observation))  # noqa: F821
                    results = float(reward), bool(ended), info["digest"]
                else:
                    observation, results = env.reset(seed=seed)[0], ()
            except Exception as error:
                return [*moments, error]
            try:
                state = traced.read_state()
            except Exception as error:
                state = error  # It is a fault unless the compiled episode asks for more room.
            moments.append(Moment(state, observation, *results))
            if moments[-1].ended:
                break
    return moments


def _compare(traced, bursts):
    """Gives the limits that an episode passed, if any did."""
    dynamics, real = traced.dynamics, [_real_episode(traced, episode) for episode in range(EPISODES)]
    compiled, rewards, ends = CompiledEnvironments(dynamics, EPISODES), np.zeros(EPISODES), np.zeros(EPISODES, bool)
    compiled.reset(_SEEDS)
    for number in range(STEPS + 1):
        observations, state = compiled.observations(), compiled.state(len(traced.state_names))
        words = compiled.report().event_words
        for episode, moments in enumerate(real):
            if number >= len(moments):
                continue
            own, where = [column[episode] for column in state], f"in step {number} of episode {episode}"
            events = dynamics.events.found_in(words[[episode]])
            if short := [event for event in events if event.kind == "limit"]:
                return short
            errors = [Untraceable(event.what, event.place) for event in events if event.kind == "error"]
            if isinstance(moment := moments[number], Exception):
                assert errors, f"missed error: Python raised {moment!r} {where}"
                continue
            for error in errors:
                if any(limit in error.reason for limit in _DOCUMENTED_LIMITS):
                    raise error
            assert not errors, f"false error: {errors[0]} {where}"
            got = Moment(own, observations[episode], rewards[episode], ends[episode])
            _assert_same(traced, got, moment, where)
        actions = [_action(episode, observation) for episode, observation in enumerate(observations)]
        rewards, ends, _ = compiled.step(np.c_[actions])
    if bursts:
        _compare_bursts(traced, real)
    return []


def _assert_same(traced, got, real, where):
    assert not isinstance(real.state, Exception), f"unreadable state: {real.state!r} {where}"
    in_sets = {place for rows in traced.sets for place in rows.ravel()}
    numbers = [
        x
        for place, x in enumerate(zip(traced.state_names, got.state, real.state, strict=False))
        if place not in in_sets
    ]
    numbers += [("reward", got.reward, real.reward), ("end", got.ended, real.ended)]
    numbers += [("observation", *pair) for pair in zip(got.observation, real.observation, strict=True)]
    for name, ours, theirs in numbers:
        same = theirs is None or ours == theirs or (ours != ours and theirs != theirs)
        assert same, f"wrong value: {name} is {ours!r}, and Python has {theirs!r} {where}"


def _compare_bursts(traced, real):
    """The native engine's whole episodes. It rounds their results to float32."""
    with NativeEngine(replace(_task(), traced=traced.dynamics), 1) as engine:
        outcome = engine.play(Batch(_NETWORK, _GENOMES, _KEYS, 1, metrics=True))
    for episode, moments in enumerate(real):
        if isinstance(moments[-1], Exception):
            continue
        rewards = np.array([moment.reward for moment in moments])
        if np.abs([*rewards, *(moment.digest for moment in moments)]).max() < 1e30:
            assert outcome.steps[episode] == len(moments) - 1, "wrong burst: the episode has another length"
            assert outcome.metrics["digest"][episode] == np.float32(moments[-1].digest), "wrong burst: its last state"
            assert abs(outcome.returns[episode, 0] - rewards.sum()) <= 1e-6 * np.abs(rewards).sum(), (
                "wrong burst: its return"
            )

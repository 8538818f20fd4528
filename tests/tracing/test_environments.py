"""Ordinary environments, compiled, against the real ones."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from ordinary_envs import DOZEN, Battery
from scipy import special, stats

from toddle.core.randomness import derive
from toddle.engines.audited.replays import Replays, network_actor
from toddle.engines.audited.returns import distance, largest_distance_by_chance
from toddle.engines.audited.steps import StepAuditor
from toddle.engines.base import Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment


def guesses(task, count, episodes=1, **network):
    network = Architecture(inputs=task.observation_space.size, outputs=task.action_space.size, **network)
    return Batch(network, Guesses(network, "normal", 1.0, 3, range(count)), derive(3, range(count)), episodes)


def wrapped_pendulum():
    env = gym.make("Pendulum-v1", max_episode_steps=60)
    env = wrappers.ClipAction(wrappers.RescaleAction(env, np.float32([0]), np.float32([1])))
    env = wrappers.FrameStackObservation(wrappers.TransformReward(env, lambda reward: reward / 10), 2)
    return wrappers.FlattenObservation(env)


def wrapped_cart_pole():
    return wrappers.TimeAwareObservation(wrappers.ClipReward(gym.make("CartPole-v1"), 0, 0.5))


def wrapped(name):
    return lambda: wrappers.TransformReward(gym.make(name, max_episode_steps=60), lambda reward: 2 * reward)


GYMNASIUMS = ["FrozenLake-v1", "Taxi-v4", wrapped_pendulum, wrapped_cart_pole]
GYMNASIUMS += map(wrapped, ["CliffWalking-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"])


@pytest.mark.parametrize("source", [*DOZEN, *GYMNASIUMS])
def test_it_compiles_and_passes_its_audit(source, request, monkeypatch):
    """Opening the engine compares single steps and the returns of random networks with the real environment's."""
    if source not in DOZEN[1::2]:  # Those keep the lanes that users get.
        request.getfixturevalue("narrow_lanes")
    if source is Battery:  # pandas makes each of its real steps take as long as twenty of the others'.
        monkeypatch.setattr("toddle.engines.audited.engine._FIRST_NETWORKS", 100)
    monkeypatch.setattr(stats.norm, "cdf", special.ndtr)  # It is the same function, and fills a pool much sooner.
    task = resolve_task(source)
    with open_engine(task, "native", 1) as engine:
        discrete = task.action_space.kind != "box"
        outcome = engine.play(guesses(task, 300, 4, hidden=(3,), stochastic=discrete))
        assert engine.audit.agrees
        assert engine.audit.episodes > 20
    assert np.isfinite(outcome.returns).all()
    assert not outcome.metrics


def test_metrics_are_the_numbers_in_the_last_info(narrow_lanes):
    task = resolve_task(DOZEN[0])
    with open_engine(task, "native", 1) as engine:
        batch = guesses(task, 200, stochastic=True)
        outcome = engine.play(Batch(batch.architecture, batch.genomes, batch.keys, 1, metrics=True))
    np.testing.assert_array_equal(outcome.metrics["is_success"], outcome.returns > 0)


def test_tracing_leaves_the_users_generators_and_modules_as_they_were():
    task = resolve_task(next(env for env in DOZEN if env.__name__ == "Thermostat"))
    np.random.seed(1), random.seed(1)
    expected, functions = (np.random.random(), random.random()), dict(vars(np.random))
    np.random.seed(1), random.seed(1)
    with open_engine(task, "native", 1):
        assert (np.random.random(), random.random()) == expected
        assert all(vars(np.random)[name] is function for name, function in functions.items())


def test_the_distance_is_kolmogorov_and_smirnovs_and_ties_rounding():
    a, b = np.random.default_rng(0).normal(size=(2, 300))
    assert distance(a, b + 0.3, 0) == pytest.approx(stats.ks_2samp(a, b + 0.3).statistic)
    assert distance(np.full(50, 0.7), np.full(50, 0.7, np.float32), 1e-4) == 0
    assert distance(np.zeros(4), np.array([0, 0, 0, np.nan]), 1e-4) == 0.25


@pytest.mark.parametrize("count", [20, 100, 400])
def test_the_bound_on_the_distance_holds_its_chance(count):
    bound = largest_distance_by_chance(count, 1e-3)
    a = np.arange(count)
    beyond = stats.ks_2samp(a, a + np.floor(bound * count) + 0.5, method="exact")
    assert beyond.statistic > bound
    assert 1e-5 < beyond.pvalue < 1e-3


def _pendulum():
    return gym.make("Pendulum-v1")


def _with_parts():
    """Its observation is a dict."""
    return wrappers.TimeAwareObservation(_pendulum(), flatten=False)


WRAPPED = {
    "ClipAction": lambda: wrappers.ClipAction(_pendulum()),
    "RescaleAction": lambda: wrappers.RescaleAction(_pendulum(), np.float32([0]), np.float32([1])),
    "TransformAction": lambda: wrappers.TransformAction(_pendulum(), np.tanh, None),
    "DiscretizeAction": lambda: wrappers.DiscretizeAction(_pendulum(), 5),
    "StickyAction": lambda: wrappers.StickyAction(_pendulum(), 0.25),
    "ClipReward": lambda: wrappers.ClipReward(_pendulum(), -5, 0),
    "TransformReward": lambda: wrappers.TransformReward(_pendulum(), abs),
    "TransformObservation": lambda: wrappers.TransformObservation(_pendulum(), np.tanh, None),
    "FilterObservation": lambda: wrappers.FilterObservation(_with_parts(), ["obs"]),
    "FlattenObservation": lambda: wrappers.FlattenObservation(_with_parts()),
    "ReshapeObservation": lambda: wrappers.ReshapeObservation(_pendulum(), (3, 1)),
    "RescaleObservation": lambda: wrappers.RescaleObservation(_pendulum(), np.float32(-1), np.float32(1)),
    "DtypeObservation": lambda: wrappers.DtypeObservation(_pendulum(), np.float64),
    "DiscretizeObservation": lambda: wrappers.DiscretizeObservation(_pendulum(), 3),
    "DelayObservation": lambda: wrappers.DelayObservation(_pendulum(), 2),
    "FrameStackObservation": lambda: wrappers.FrameStackObservation(_pendulum(), 3),
}


def _subclass_of(name):
    class Costly(type(gym.make(name).unwrapped)):
        def step(self, action):
            observation, reward, *others = super().step(action)
            return observation, reward - 0.1 * abs(observation[0]), *others

    return lambda: wrappers.TimeLimit(Costly(), 50)


CLASSIC = ["CartPole-v1", "Pendulum-v1", "Acrobot-v1", "MountainCar-v0", "MountainCarContinuous-v0"]


@pytest.mark.parametrize("name", [*WRAPPED, *CLASSIC])
def test_wrappers_and_subclasses_give_the_real_steps(name):
    task = resolve_task(WRAPPED.get(name) or _subclass_of(name))
    traced = trace_environment(task, task.make_env(), {})
    events = StepAuditor(Replays(task, traced)).replay(network_actor(task, guesses(task, 1), 5), seed=5)
    assert {event.kind for event in events} <= {"branch"}
    assert traced.untraced_reset is None

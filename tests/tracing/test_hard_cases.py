"""Environments that a tracer can get silently wrong. Each gives the real returns, compiled or not."""

import time

import gymnasium as gym
import numpy as np
import pytest
from small_envs import small_env, trace

import toddle
from toddle.core.randomness import derive
from toddle.engines.base import AuditFailure, Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tracing.known import library
from toddle.tracing.language import calls
from toddle.tracing.paths.templates import Misfit

pytestmark = pytest.mark.usefixtures("narrow_lanes")

CALLS = [0]
NETWORK = Architecture(inputs=1, outputs=2)
ALWAYS_0, ALWAYS_1, ALTERNATING = [0, 0, 1, 0], [0, 0, 0, 1], [1, 0, 0, 0.5]


class Walk(gym.Env):
    """Only "always 1" gets far."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.clock, self.count, self.flag, self.steps = 0.0, 0.0, 2**24 - 20, False, 0
        self.a = self.b = np.zeros(1)
        self.small, self.history = np.zeros(1, np.uint8), []
        CALLS[0] = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        self.x += 1 if action else -3
        reward, ended = self.move(action)
        return np.float32([self.x]), float(reward), bool(ended), self.steps >= 200, {}


class Clock(Walk):
    def move(self, action):
        self.clock += 0.1
        return 1.0, self.clock >= 10.0


class BigInteger(Walk):
    def move(self, action):
        self.count += 1
        return self.count % 2, False


class Global(Walk):
    def move(self, action):
        CALLS[0] += 1
        return CALLS[0] % 7, False


class RareWrite(Walk):
    def move(self, action):
        if self.x > 150:
            self.flag = True
        return 100 if self.flag else 0, False


class RareIdentity(Walk):
    def move(self, action):
        return self.x > 150 and (self.x > 160) is True and (np.float64(self.x) > 0) is not True, False


class RareWrap(Walk):
    def move(self, action):
        self.small[:] = self.small + np.uint8(2) if action else 0
        return self.small[0], False


class RareLoop(Walk):
    def move(self, action):
        rest, turns = self.x, 0
        while rest > 50:
            rest, turns = rest - 20, turns + 1
        return turns, False


class LongHistory(Walk):
    def move(self, action):
        if self.x > 170:
            self.history.append(self.x)
        return self.history[len(self.history) // 2] if self.history else 0, False


class Ties(Walk):
    def move(self, action):
        return round(self.steps * 0.05, 1) + round(self.steps / 2) + (self.steps * 0.1) // 0.1, False


class Alias(Walk):
    def move(self, action):
        self.a += 1
        return self.b[0], False


class Remembers(Walk):
    """Only after more episodes than any trial plays."""

    episodes = 0

    def reset(self, **given):
        self.episodes += 1
        return super().reset(**given)

    def move(self, action):
        return self.episodes > 10**6, False


class Clocked(Walk):
    def move(self, action):
        return self.x > 190 and time.time() < 0, False


class Writes(Walk):
    def move(self, action):
        if self.x > 1000:
            with open("log.txt", "a") as file:
                file.write("far")
        return 1, False


class FixedLuck(Walk):
    def reset(self, **given):
        self.luck = np.random.default_rng(7)
        return super().reset(**given)

    def move(self, action):
        return self.luck.random(), False


def batch_of(*genomes):
    return Batch(NETWORK, np.float32(genomes), derive(0, range(len(genomes))), 1)


def plain_returns(kind, genomes):
    task = resolve_task(kind)
    for genome in genomes:
        env, policy, total, ended = kind(), task.policy(NETWORK, genome), 0.0, False
        observation, _ = env.reset(seed=0)
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(policy.act(observation))
            total, ended = total + reward, terminated or truncated
        yield total


@pytest.mark.parametrize(
    "kind", [Clock, BigInteger, Global, RareWrite, RareIdentity, RareWrap, RareLoop, LongHistory, Ties]
)
def test_compiled_returns_are_the_real_ones(kind):
    genomes = ALWAYS_0, ALWAYS_1, ALTERNATING
    with open_engine(resolve_task(kind), "native", 1) as engine:
        returns = engine.play(batch_of(*genomes)).returns[:, 0]
    np.testing.assert_array_equal(returns, np.float32(list(plain_returns(kind, genomes))))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        (Alias, "changes `a` in place, which is also held elsewhere"),
        (Remembers, "depends on earlier ones, through episodes"),
        (Clocked, r"calls time.time \(.*test_hard_cases.py, line \d+: return self.x > 190"),
        (Writes, r"calls open \(.*line \d+: with open"),
        (FixedLuck, "seeds a generator in the same way"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_its_reason(kind, reason):
    with pytest.raises(toddle.InputError, match=reason):
        open_engine(resolve_task(kind), "native", 1)


class Secluded(Walk):
    """Its last branch is reached only by a policy that takes exactly 37 steps back first, and pays badly."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,))

    def step(self, action):
        self.steps += 1
        self.x += 1 if action else -3
        reward = 0.0
        if self.steps == 200 and self.x == 200 - 4 * 37:
            reward = min(-self.x, 1.0)
        return np.float32([self.steps]), reward, False, self.steps >= 200, {}


def test_a_branch_is_audited_when_the_search_first_reaches_it(monkeypatch):
    monkeypatch.setitem(calls.WRITTEN_OUT, min, library.largest)  # A planted fault.
    with open_engine(resolve_task(Secluded), "native", 1) as engine:
        engine.play(batch_of(ALWAYS_0, ALWAYS_1))
        with pytest.raises(AuditFailure, match="after step 200, the reward was -52, and compiled it was 1"):
            engine.play(batch_of([0, 1, 36.5, 0]))
        assert not engine.audit.agrees


class RareError(Walk):
    def move(self, action):
        return 1 / (self.x - 199.5 - (0.5 if self.steps == 200 else 0.25)), False


def test_an_error_in_a_compiled_episode_is_not_hidden():
    with pytest.raises(toddle.InputError, match=r"divided by zero \(.*line \d+"):
        open_engine(resolve_task(RareError), "native", 1)


def test_a_real_array_is_read_and_a_change_to_its_constant_part_is_noticed():
    traced = trace(env := small_env("self.a[1] += a\nreturn self.a.sum()", "self.a[1] = 0", "self.a = np.ones(3)"))
    env.a[1] = 7
    assert traced.read_state() == [7]
    env.a[2] = 1 + 1e-9
    with pytest.raises(Misfit):
        traced.read_state()

"""Faults that the compiler once had are put back, and the audit alone must catch each, by variable and line."""

import math
import random
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from ordinary_envs import Drone

import toddle
from toddle.core.randomness import derive
from toddle.engines.audited.distributions import DistributionAuditor
from toddle.engines.base import AuditFailure, Batch
from toddle.engines.choose import open_engine
from toddle.policy.architecture import Architecture
from toddle.tasks.resolve import resolve_task
from toddle.tracing import environment
from toddle.tracing.episodes import seeding
from toddle.tracing.known import generators
from toddle.tracing.language import calls

pytestmark = pytest.mark.usefixtures("narrow_lanes")


class Paid(gym.Env):
    """It pays what `pay` says for 20 steps."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.begin(seed)
        return np.float32([self.np_random.uniform(-1, 1)]), {}

    def begin(self, seed):
        pass

    def step(self, action):
        self.t += 1
        reward = float(self.pay(action))
        return np.float32([self.np_random.uniform(-1, 1)]), reward, False, self.t >= 20, {}


def failure(env):
    with pytest.raises(toddle.InputError, match="failed the audit") as raised:
        open_engine(resolve_task(env), "native", 1)
    return str(raised.value)


def test_a_right_copy_passes_though_a_step_limit_ends_its_noisy_episodes():
    with open_engine(resolve_task(Drone, max_steps=5), "native", 1) as engine:
        assert engine.audit.agrees


def plant(monkeypatch, function, wrong):
    monkeypatch.setitem(calls.STAND_INS, function, lambda trace, *given, **named: trace.call(wrong, *given, **named))


def from_the_left(numbers, dtype=None):
    total = 0.0
    for number in numbers:
        total += number
    return total if dtype is None else dtype(total)


def first_largest(numbers):
    return max(range(len(numbers)), key=lambda place: numbers[place])


MISMATCHES = {
    np.mean: (lambda k: np.mean(np.full(10, 0.1) * (k >= 0)) >= 0.1, lambda numbers: from_the_left(numbers) / 10),
    np.argmax: (lambda k: np.argmax(np.array([0.5, np.nan if k == 0 else 0.1])), first_largest),
    math.log: (lambda k: int(math.log(10**k, 10)), lambda x, base: np.log10(x)),
    np.sum: (lambda k: np.sum(np.array([k + 0.6, 0.7]), dtype=int), from_the_left),
    np.interp: (lambda k: np.interp(float(k), [0, 0, 8], [0, 1, 5]), lambda x, xp, fp: 1 + x / 2 if x > 0 else 0.0),
}


@pytest.mark.parametrize("function", MISMATCHES, ids=lambda function: function.__name__)
def test_a_wrong_stand_in(function, monkeypatch):
    expression, wrong = MISMATCHES[function]

    class Mismatch(Paid):
        def pay(self, action):
            return expression(int(self.np_random.integers(9)))

    plant(monkeypatch, function, wrong)
    assert "the reward was" in (message := failure(Mismatch))
    assert f"{__file__}, line" in message


class RareTiles(Paid):
    """One episode in 3,000 has ten tiles, whose sum is 1 only in NumPy's order. No branch depends on that."""

    def begin(self, seed):
        self.tiles = np.full(10, 0.1) * (1 + (self.np_random.integers(3000) > 0))

    def pay(self, action):
        return 5 * (np.sum(self.tiles) >= 1.0) * (np.sum(self.tiles) < 1.5)


def test_a_sum_in_another_order_that_decides_few_episodes(monkeypatch):
    options = {"samples": 3000, "final_episodes": 5, "seed": 0, "engine": "native", "quiet": True, "report": False}
    assert toddle.guess(RareTiles, **options).returns.max() == 100
    plant(monkeypatch, np.sum, from_the_left)
    with pytest.raises(
        (toddle.InputError, AuditFailure), match=r"the reward was 5, and compiled it was 0 .*np.sum\(self.tiles\)"
    ):
        toddle.guess(RareTiles, **options)


def test_a_small_error_that_recurs_in_one_direction(monkeypatch):
    class Drifts(Paid):
        def begin(self, seed):
            self.heat = self.np_random.uniform(1, 2)

        def pay(self, action):
            self.heat = math.tanh(self.heat) + 1
            return self.heat

    plant(monkeypatch, math.tanh, lambda x: np.tanh(x) * 1.0003)
    assert "heat was" in (message := failure(Drifts))
    assert "in this direction too often" in message


class Levels(Paid):
    """Each level has its own weather, and none has a storm."""

    def begin(self, seed):
        self.weather = np.random.default_rng(int(self.np_random.integers(5)))

    def pay(self, action):
        if self.weather.random() < 0.002:
            return -500
        return action


class Twins(Paid):
    def begin(self, seed):
        self.mine, self.theirs = random.Random(seed), random.Random(seed)

    def pay(self, action):
        return self.mine.random() - self.theirs.random()


class Foresight(Paid):
    """A generator that is gone by the first step has told it the luck to come."""

    def begin(self, seed):
        self.forecast = np.random.default_rng(seed).random(50)

    def pay(self, action):
        return self.np_random.random() - self.forecast[2 * self.t - 1]


@pytest.mark.parametrize(("env", "reason"), [(Levels, "by a level"), (Twins, "same seed"), (Foresight, "same seed")])
def test_generators_that_repeat_are_refused(env, reason, monkeypatch):
    monkeypatch.setattr("toddle.tracing.episodes.pool.POOL_SIZE", 200)
    with pytest.raises(toddle.InputError, match=f"cannot be compiled.*{reason}"):
        open_engine(resolve_task(env), "native", 1)


def test_a_generator_that_is_seeded_by_the_level(monkeypatch):
    monkeypatch.setattr("toddle.tracing.episodes.pool.POOL_SIZE", 200)
    monkeypatch.setattr(seeding.FreshDraws, "check", lambda self: None)
    monkeypatch.setattr(DistributionAuditor, "audit_steps", lambda *_: [])  # A storm is too rare for so few steps.
    assert "the returns of random networks differ" in (message := failure(Levels))
    assert "from the reward" in message
    assert "if self.weather.random() < 0.002" in message


def test_two_generators_with_one_seed(monkeypatch):
    for module in (seeding, environment):
        monkeypatch.setattr(module, "kinds_with_twins", lambda *_: set())
    assert "the reward has another distribution after a step" in (message := failure(Twins))
    assert "self.mine.random() - self.theirs.random()" in message


class Roundabout(Paid):
    """Its branches are in an inner function, or begin with a line that Python never runs."""

    def pay(self, action):
        def bonus(luck):
            if luck < 0.5:
                return 1
            return 0

        if self.np_random.random() < 0.5:
            cost: int
            cost = 2
        else:
            global gym
            cost = 3
        return bonus(self.np_random.random()) - cost


def test_branches_whose_lines_are_hard_to_watch_raise_no_alarm():
    with open_engine(resolve_task(Roundabout), "native", 1) as engine:
        assert engine.audit.agrees


class Catches(Paid):
    """What it does on an error changes no number."""

    def pay(self, action):
        try:
            self.np_random.choice(2, p=[0.5, 0.5 if self.t < 20 else np.nan])
        except ValueError:
            print("The odds were unknown.")
        return action


def unchecked_totals(p, count):
    return np.cumsum(p)


def test_a_draw_that_should_have_raised(monkeypatch):
    assert "inside a `try`" in failure(Catches)
    monkeypatch.setattr(generators, "_probability_totals", unchecked_totals)
    assert "a branch that no compiled one can take" in (message := failure(Catches))
    assert "The odds were unknown" in message


class Triangle(Paid):
    def begin(self, seed):
        self.size = random.triangular(4, 0, 1)

    def pay(self, action):
        return self.size > 5


def from_the_low_end(low, mode, high):
    return low + (high - low) * math.sqrt(math.sqrt(generators.unit()))


def test_a_draw_with_another_distribution_that_no_return_shows(monkeypatch):
    monkeypatch.setattr(generators, "_triangular", from_the_low_end)
    assert "size has another distribution after a reset" in failure(Triangle)


class Parity(Paid):
    def pay(self, action):
        if self.np_random.integers(0, 2**61) % 2:
            return 1
        return 0


def test_a_wide_draw_that_is_always_even(monkeypatch):
    monkeypatch.setattr(generators, "_WIDEST_RANGE", 2**62)
    assert "the taking of a branch has another distribution" in (message := failure(Parity))
    assert ": return 1)" in message


def test_retried_solvers_are_held_to_real_episodes(monkeypatch):
    class Flattered(Paid):
        def pay(self, action):
            return action

    task = resolve_task(Flattered)
    network = Architecture(inputs=1, outputs=2)
    solvers = Batch(network, np.float32([[0, 0, 0, 1]] * 10), derive(0, range(10)), 5, spot_checks=50)
    with open_engine(task, "native", 1) as engine:
        before = engine.audit.episodes
        assert (engine.play(solvers).returns == 20).all()
        assert engine.audit.episodes >= before + 50
        play = engine._real.play
        monkeypatch.setattr(
            engine._real, "play", lambda batch: replace(played := play(batch), returns=played.returns / 2)
        )
        with pytest.raises(AuditFailure, match="the networks that solved it differ, with a mean of 10 and compiled 20"):
            engine.play(solvers)


def test_gravity_that_a_reset_changes_and_compiled_physics_loses(monkeypatch):
    mujoco, physics = pytest.importorskip("mujoco"), pytest.importorskip("toddle.physics")

    class Falls(Paid):
        def __init__(self):
            xml = '<mujoco><worldbody><body><joint type="slide"/><geom size="1"/></body></worldbody></mujoco>'
            self.model = mujoco.MjModel.from_xml_string(xml)
            self.data = mujoco.MjData(self.model)

        def begin(self, seed):
            self.model.opt.gravity[2] = -9.81 * self.np_random.uniform(0.98, 1.02)
            mujoco.mj_resetData(self.model, self.data)

        def pay(self, action):
            mujoco.mj_step(self.model, self.data)
            return self.data.qpos[0] < -0.005

    in_use = physics.fields_in_use
    monkeypatch.setattr(physics, "fields_in_use", lambda model: [x for x in in_use(model) if x != "opt.gravity"])
    assert "qvel was" in (message := failure(Falls))
    assert "too often for rounding" in message
    assert "mujoco.mj_step(self.model, self.data)" in message

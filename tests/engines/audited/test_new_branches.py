"""Each branch that a compiled episode takes is audited, though a costly episode is not replayed to its end."""

import math

import gymnasium
import numpy as np
import pytest

import toddle
from toddle.engines.audited import steps
from toddle.engines.audited.replays import Disagreement, Replays
from toddle.engines.choose import open_engine
from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment
from toddle.tracing.language import calls

pytestmark = pytest.mark.usefixtures("without_workers", "narrow_lanes")


class Prize(gymnasium.Env):
    """One episode in `odds` pays a prize, in step 70."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, odds=1):
        self.odds = odds

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.purse, self.ticket = 0, 0.0, int(self.np_random.integers(self.odds))
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        if self.ticket * 1000 + self.t == 70:
            self.purse = math.tanh(self.t / 70)
        return np.float32([self.purse]), 0.0, False, False, {}


@pytest.fixture
def costly(monkeypatch):
    monkeypatch.setattr(steps, "_FEWEST_OPERATIONS", 0)


def plant_a_fault(monkeypatch):
    monkeypatch.setitem(calls.STAND_INS, math.tanh, lambda trace, x: trace.call(np.sin, x))


def steps_to_the_prize():
    task = resolve_task(Prize, max_steps=500)
    traced = trace_environment(task, task.make_env(), {})
    auditor = steps.StepAuditor(Replays(task, traced))
    prize = [arm for arm, line in traced.arms.items() if "tanh" in str(line)]
    assert prize and set(prize) <= set(auditor.replay(lambda *_: np.array(0), 0, until=prize))
    return auditor.steps


def test_a_cheap_episode_is_compared_to_its_end():
    assert steps_to_the_prize() == 500


@pytest.mark.usefixtures("costly")
def test_a_costly_one_ends_soon_after_the_branch_and_a_fault_there_is_caught(monkeypatch):
    assert 70 <= steps_to_the_prize() <= 140
    plant_a_fault(monkeypatch)
    with pytest.raises(Disagreement, match="after step 70, purse was"):
        steps_to_the_prize()


@pytest.mark.usefixtures("costly")
def test_a_rare_branch_of_the_first_networks_is_audited_before_the_search(monkeypatch):
    plant_a_fault(monkeypatch)
    monkeypatch.setattr("toddle.engines.audited.engine._FIRST_REAL_OPERATIONS", 0)
    with pytest.raises(toddle.InputError, match="after step 70, purse was"):
        open_engine(resolve_task(Prize, {"odds": 150}, max_steps=200), "native", 1)

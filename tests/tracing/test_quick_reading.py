"""The quick way to read a real state gives what the general way does, and lets no misfit pass."""

from collections import deque
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from toddle.tasks.resolve import resolve_task
from toddle.tracing.environment import trace_environment
from toddle.tracing.episodes.quick_reading import QuickReader
from toddle.tracing.episodes.real import StateReader
from toddle.tracing.paths.templates import Misfit
from toddle.tracing.paths.trace import LIST_LENGTH


class Cupboard(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.target, self.mode, self.log, self.recent = 0, None, "idle", [], deque([0.0] * 3, maxlen=3)
        self.pair, self.stock = (0, 7), {"nuts": 0, "size": 3}
        self.place, self.board = np.array([0.0, 5.0]), np.zeros(300, np.int8)
        self.cart = SimpleNamespace(x=0.0)
        return np.float32([0]), {}

    def step(self, action):
        self.t += 1
        held = self.pair[0] * self.pair[1] + self.stock["nuts"] * self.stock["size"] + self.place[0] * self.place[1]
        held += (self.target or 0) + (self.mode == "busy") + self.recent[0] + self.cart.x + self.board[self.t - 1]
        self.log.append((self.t, 0.5 * action))
        self.recent.append(0.25 * self.t)
        self.target, self.mode = (self.t, "busy") if action else (None, "idle")
        self.pair, self.board[self.t] = (self.t, 7), action
        self.stock["nuts"] += 1
        self.place[0] += 0.5
        self.cart.x += self.log[self.t // 2][1]
        return np.float32([held]), 0.0, False, False, {}


@pytest.fixture(scope="module")
def traced():
    task = resolve_task(Cupboard, max_steps=12)
    return trace_environment(task, task.make_env(), {})


def states(traced, actions=(0, 1, 1, 0, 1)):
    traced.env.reset(seed=0)
    return [(traced.env.step(np.int64(action)), traced.read_state())[1] for action in actions]


def test_both_ways_give_the_same_numbers(traced, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(StateReader, "_packed", lambda _, places: pytest.fail(f"It declined {places}."))
        quick = states(traced) + states(traced, [1] * 7)
    monkeypatch.setattr(QuickReader, "read", lambda *_: False)
    assert quick == states(traced) + states(traced, [1] * 7) and quick[0] != quick[1]


class Gate:
    def __init__(self):
        self.is_open, self.height = False, 3


class Yard(Cupboard):
    """Its long lists hold objects that change in place, and one of them grows and shrinks."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.gates, self.balls = [Gate() if place % 3 else None for place in range(90)], []
        return np.float32([0]), {}

    def step(self, action):
        if gate := self.gates[self.np_random.integers(90)]:
            gate.is_open = not gate.is_open
        for ball in self.balls:
            ball[0] += 1
        if action:
            self.balls.append([0, self.np_random.random()])
        elif self.balls:
            self.balls.pop(0)
        total = sum(ball[0] * ball[1] for ball in self.balls)
        return np.float32([total]), float(gate.is_open * gate.height if gate else 0), False, False, {}


def test_a_long_list_is_read_rightly_whatever_was_read_before(monkeypatch):
    task, actions = resolve_task(Yard, max_steps=40), np.random.default_rng(0).random((2, 15)) < 0.6
    yard = trace_environment(task, task.make_env(), {LIST_LENGTH: 256})
    with monkeypatch.context() as patch:
        patch.setattr(StateReader, "_packed", lambda _, places: pytest.fail(f"It declined {places}."))
        quick = [states(yard, each) for each in actions]
    yard.env.unwrapped.gates[1].rust = 0
    for _ in range(2):
        with pytest.raises(Misfit):
            yard.read_state()
    monkeypatch.setattr(QuickReader, "read", lambda *_: False)
    assert quick == [states(yard, each) for each in actions]


@pytest.mark.parametrize(
    "change",
    [
        {"pair": (1, 8)},
        {"pair": (1, 7, 0)},
        {"stock": {"nuts": 1, "size": 4}},
        {"stock": {"nuts": 1, "size": 3, "bolts": 0}},
        {"stock": {"size": 3}},
        {"mode": "broken"},
        {"t": np.int8(1)},
        {"place": np.array([0.0, 6.0])},
        {"place": np.float32([0.0, 5.0])},
        {"recent": deque([0.0] * 3, maxlen=4)},
        {"log": [(1, "text")]},
        {"cart": SimpleNamespace(x=0.0, y=1)},
    ],
    ids=str,
)
def test_what_tracing_did_not_foresee_is_still_a_misfit(traced, change):
    states(traced)
    vars(traced.env.unwrapped).update(change)
    with pytest.raises(Misfit):
        traced.read_state()

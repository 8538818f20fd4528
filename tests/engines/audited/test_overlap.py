"""Compiled episodes go on while one is audited. That changes neither a result nor which episodes are audited."""

import gymnasium
import numpy as np
import pytest

from toddle.core.randomness import derive
from toddle.engines.audited.engine import AuditedEngine
from toddle.engines.audited.replays import Disagreement
from toddle.engines.base import AuditFailure, Batch
from toddle.engines.choose import open_engine
from toddle.policy.priors import Guesses
from toddle.tasks.resolve import resolve_task

pytestmark = pytest.mark.usefixtures("without_workers", "narrow_lanes")


class Drift(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
    action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += float(action[0])
        return np.float32([self.x]), -self.x * self.x, False, False, {}


@pytest.fixture
def engine():
    with open_engine(resolve_task(Drift, max_steps=3), "native", 2) as opened:
        yield opened


def guesses(engine):
    network = engine.task.architecture()
    return Batch(network, Guesses(network, "normal", 1.0, 1, range(3000)), derive(1, range(3000)), 3)


@pytest.mark.parametrize("compiles_again", [False, True])
def test_each_stretchs_best_episode_is_audited_and_no_return_changes(engine, monkeypatch, compiles_again):
    batch, audited = guesses(engine), []
    whole = engine._copy.engine.play(batch).returns

    def note(self, genomes, number, audit):
        audited.append((genomes.keys[number // genomes.episodes], number % genomes.episodes))
        if compiles_again:
            self._copy.compile()
        return []

    monkeypatch.setattr(AuditedEngine, "_audit", note)
    assert (engine.play(batch).returns == whole).all()
    bests = [
        start + whole.ravel()[start:stop].argmax()
        for start, stop in ((0, 1000), (1000, 2000), (2000, 4000), (4000, 8000))
    ]
    assert audited == [(batch.keys[best // 3], best % 3) for best in bests]


def test_an_audit_that_fails_meanwhile_fails_the_same_batch(engine, monkeypatch):
    def disagree(*_):
        raise Disagreement("x differs")

    monkeypatch.setattr(engine._copy.steps, "replay", disagree)
    with pytest.raises(AuditFailure, match="x differs"):
        engine.play(guesses(engine))

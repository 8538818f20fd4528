"""An engine that behaves as one that compiled a real environment, and whose audit fails on cue."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from toddle.core.randomness import derive, unit_interval
from toddle.engines.base import Audit, AuditFailure, Engine, Outcome

FLATTERY = 100.0
"""What the compiled copy adds to every return, so that a score shows where it was played."""


class Real(Engine):
    """A return is minus the squared distance of the first gene from 0.5, with a little noise from the seed."""

    name = "gym"

    def play(self, batch):
        noise = 0.01 * ndtri(unit_interval(derive(batch.keys[:, None], np.arange(batch.episodes))))
        returns = (noise - (batch.drawn()[:, :1] - 0.5) ** 2).astype(np.float32)
        observed = np.ones((len(batch), 1 + 2 * batch.architecture.inputs)) if batch.moments else None
        return Outcome(returns, np.full(len(batch), 1000 * batch.episodes), observed)


class Compiled(Real):
    name = "native"

    def __init__(self, task, world):
        super().__init__(task, 1)
        self.world = world

    @property
    def audit(self):
        return Audit(40, True)

    def step_operations(self, architecture):
        return self.world.operations

    def play(self, batch):
        world, outcome = self.world, super().play(batch)
        world.batches.append(batch)
        if world.fails(self.task, batch):
            raise AuditFailure("The copy differs at env.py:7.", Audit(55, False))
        return outcome if batch.real else replace(outcome, returns=outcome.returns + world.flattery)


@dataclass
class World:
    operations: float = 200
    flattery: float = FLATTERY
    fails: object = lambda task, batch: False
    refusal: str | None = None
    """Why the task cannot be compiled, if it cannot."""
    batches: list = field(default_factory=list)
    """Those that the compiled engine was given."""

    def open_engine(self, task, name, workers, ray=None, real=False, worth=None):
        if not (real or name == "gym" or self.refusal):
            return Compiled(task, self)
        engine = Real(task, 1)
        engine.reason = self.refusal if name == "auto" and not real else None
        return engine

    def install(self, monkeypatch):
        for module in ("setup", "fallback", "evaluate"):
            monkeypatch.setattr(f"toddle.experiments.{module}.open_engine", self.open_engine)
        monkeypatch.setattr("toddle.studies.playing.engines.open_engine", self.open_engine)
        monkeypatch.setattr("toddle.experiments.resume.unchanged.InlineGymEngine", Real)
        return self

    def episodes(self, real):
        return sum(len(batch) * batch.episodes for batch in self.batches if batch.real == real)

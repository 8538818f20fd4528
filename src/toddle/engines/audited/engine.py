"""The engine for a traced environment. It searches on compiled episodes, and scores on real ones."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace

import numpy as np

from toddle.core.randomness import derive
from toddle.engines.audited.compiled_copy import CompiledCopy, Opener, Tracer
from toddle.engines.audited.returns import ReturnsAuditor
from toddle.engines.audited.schedule import Schedule
from toddle.engines.audited.steps import Disagreement
from toddle.engines.base import Audit, AuditFailure, Batch, Engine, Outcome
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.errors import Untraceable
from toddle.tracing.real import unnoticed
from toddle.tracing.trace import Event

_FIRST_NETWORKS, _FIRST_REPLAYS, _FIRST_REPLAYED_STEPS = 400, 20, 1000
_FIRST_REAL_OPERATIONS, _FEWEST_REAL_EPISODES = 1e8, 20
"""How much of the first networks' play is repeated on the real engine, counted in compiled operations."""
_FIRST_POLICIES = 4
"""Each of the first policies that are scored has an episode's steps audited, and later ones ever more seldom."""
_MOST_RESULTS = 2**24


class AuditedEngine(Engine):
    def __init__(self, task: Task, open_compiled: Opener, open_real: Opener, trace: Tracer) -> None:
        """Raises `Untraceable`, or `AuditFailure` if the audit before the search fails."""
        self._episodes = self._policies = 0
        self._agrees, self._schedule = True, Schedule(self._replay)
        with ExitStack() as stack:
            with unnoticed():
                env = stack.enter_context(closing(task.make_env()))
            self._copy = CompiledCopy(task, env, trace, open_compiled)
            # The real engine opens first, since it holds any connection to a cluster while compiled ones come and go.
            self._real = stack.enter_context(open_real(task))
            stack.enter_context(closing(self._copy)).compile()
            super().__init__(task, self._copy.engine.workers)
            vars(self)["name"] = self._copy.engine.name
            with self._auditing():
                self._returns = self._audit_before_search()
            self._operations = self.traced.dynamics.operations
            self._open = stack.pop_all()

    @property
    def audit(self) -> Audit:
        return Audit(self._episodes, self._agrees)

    @property
    def traced(self) -> Traced:
        return self._copy.traced

    def admit(self, architecture: Architecture) -> None:
        self._copy.engine.admit(architecture)

    def step_operations(self, architecture: Architecture) -> float:
        """As counted before the search. Amounts of work follow it, so it must not change as limits grow."""
        return self._operations + architecture.size

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return self._copy.engine.first_batch(architecture, episodes)

    def prepare(self, batch: Batch) -> None:
        (self._real if batch.real else self._copy.engine).prepare(batch)

    def close(self) -> None:
        self._open.close()

    def play(self, batch: Batch) -> Outcome:
        with self._auditing():
            if batch.real:
                return self._score(batch)
            # Every metric is kept for a moment, since the events come with them.
            most = max(1, _MOST_RESULTS // (batch.episodes * (1 + len(self.traced.dynamics.metric_names))))
            parts = [self._search(batch[first : first + most]) for first in range(0, len(batch), most)]
        return parts[0] if len(parts) == 1 else Outcome.join(parts)

    @contextmanager
    def _auditing(self) -> Iterator[None]:
        try:
            yield
        except Disagreement as cause:
            self._agrees = False
            raise AuditFailure(f"Its compiled copy failed the audit: {cause}.", self.audit) from None
        except Untraceable as refusal:
            self._agrees = False
            raise AuditFailure(refusal.sentence, self.audit) from None

    def _audit_before_search(self) -> ReturnsAuditor:
        network = Architecture(inputs=self.task.observation_space.size, outputs=self.task.action_space.size)
        samples = range(_FIRST_NETWORKS)
        batch = Batch(network, Guesses(network, "normal", 1.0, 0, samples), derive(0, samples), 1)
        compiled, _ = self._copy.play(batch)
        for episode in range(_FIRST_REPLAYS):
            if self._copy.steps.steps < _FIRST_REPLAYED_STEPS:
                self._schedule.audit(batch, episode)
        work = np.cumsum(compiled.steps) * self._copy.engine.step_operations(network)
        count = max(_FEWEST_REAL_EPISODES, int(np.searchsorted(work, _FIRST_REAL_OPERATIONS)))
        auditor = ReturnsAuditor(self._copy.steps.tolerance.returns, compiled.returns)
        auditor.compare(compiled.returns[:count], self._play_real(batch[:count]).returns, "random networks")
        return auditor

    def _search(self, batch: Batch) -> Outcome:
        outcome, branches = self._copy.play(batch)
        self._schedule.follow_search(batch, outcome.returns, branches)
        return outcome

    def _score(self, batch: Batch) -> Outcome:
        real = self._play_real(batch)
        self._policies += 1
        if self._policies <= _FIRST_POLICIES or self._policies.bit_count() == 1:
            self._schedule.audit(batch, 0)
        compiled, branches = self._copy.play(replace(batch, moments=False, metrics=False))
        self._schedule.audit_new_branches(batch, branches)
        self._returns.compare(compiled.returns, real.returns, "its best policy")
        return real

    def _play_real(self, batch: Batch) -> Outcome:
        self._episodes += len(batch) * batch.episodes
        return self._real.play(batch)

    def _replay(self, batch: Batch, number: int) -> list[Event]:
        genome, episode = divmod(number, batch.episodes)
        self._episodes += 1
        return self._copy.replay(batch[genome : genome + 1], int(derive(batch.keys[genome], episode)[0]))

"""The engine for a traced environment. It searches on compiled episodes, and scores on real ones.

What it audits depends only on the episodes that it has been asked for, in their order, and never on the clock.
"""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NoReturn

import gymnasium
import numpy as np

from toddle.core.console import say
from toddle.core.randomness import derive
from toddle.engines.audited.returns import distance, largest_distance_by_chance
from toddle.engines.audited.steps import Disagreement, StepAuditor
from toddle.engines.base import Audit, AuditFailure, Batch, Engine, Outcome
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.probe import LONGEST_UNLIMITED_EPISODE
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced, trace_environment
from toddle.tracing.errors import Untraceable
from toddle.tracing.real import unnoticed
from toddle.tracing.trace import FIRST_LIMIT, Event

_FALSE_ALARMS = 5e-4
"""The chance that any comparison of returns in a run fails by luck."""
_NEGLIGIBLE_SHARE = 0.01
"""Near zero, returns are tied as if their size were this share of a random network's."""
_LIMIT_GROWTH, _LARGEST_LIMIT = 4, 256
_FIRST_NETWORKS, _FIRST_REPLAYS, _FIRST_REPLAYED_STEPS = 400, 20, 1000
_FIRST_REAL_OPERATIONS, _FEWEST_REAL_EPISODES = 1e8, 20
"""How much of the first networks' play is repeated on the real engine, counted in compiled operations."""
_FIRST_STRETCH = 1000
"""Episodes. The best of each stretch is audited, and each stretch is twice as long as the one before."""
_TRIES_A_BRANCH = 2
"""In a stretch. Rounding can lead a real episode past a branch that its compiled twin took."""
_MOST_RESULTS = 2**24

Opener = Callable[[Task], Engine]
Tracer = Callable[[Task, gymnasium.Env, dict[Event, int]], Traced]


class AuditedEngine(Engine):
    def __init__(self, task: Task, open_compiled: Opener, open_real: Opener, trace: Tracer = trace_environment) -> None:
        """Raises `Untraceable`, or `AuditFailure` if the audit before the search fails."""
        self._open_compiled, self._trace, self._limits = open_compiled, trace, dict[Event, int]()
        self._audited = self._comparisons = self._played = self._real_batches = 0
        self._covered: set[Event] = set()
        self._tries: dict[Event, int] = {}
        self._best: tuple[float, Batch, int] | None = None
        self._agrees, self._stretch_end = True, _FIRST_STRETCH
        self.task = task
        self._compiled: Engine | None = None
        with ExitStack() as stack:
            with unnoticed():
                self._env = stack.enter_context(closing(task.make_env()))
                _check_allows_a_copy(task)
            self.traced = trace(task, self._env, self._limits)
            # It comes first, since it holds any connection to a cluster while compiled engines come and go.
            self._real = stack.enter_context(open_real(task))
            stack.callback(self._close_compiled)
            self._compile()
            super().__init__(task, self._fast.workers)
            vars(self)["name"] = self._fast.name
            self._audit_before_search()
            self._operations = self.traced.dynamics.operations
            self._open = stack.pop_all()

    @property
    def audit(self) -> Audit:
        return Audit(self._audited, self._agrees)

    @property
    def _fast(self) -> Engine:
        assert self._compiled
        return self._compiled

    def admit(self, architecture: Architecture) -> None:
        self._fast.admit(architecture)

    def step_operations(self, architecture: Architecture) -> float:
        """As counted before the search. Amounts of work follow it, so it must not change as limits grow."""
        return self._operations + architecture.size

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return self._fast.first_batch(architecture, episodes)

    def prepare(self, batch: Batch) -> None:
        (self._real if batch.real else self._fast).prepare(batch)

    def close(self) -> None:
        self._open.close()

    def play(self, batch: Batch) -> Outcome:
        if batch.real:
            return self._play_real(batch)
        # Every metric is kept for a moment, since the events come with them.
        most = max(1, _MOST_RESULTS // (batch.episodes * (1 + len(self.traced.dynamics.metric_names))))
        parts = [self._play_compiled(batch[start : start + most]) for start in range(0, len(batch), most)]
        return parts[0] if len(parts) == 1 else Outcome.join(parts)

    def _compile(self) -> None:
        self._steps = StepAuditor(self.task, self.traced)
        if self.traced.has_physics:
            say(f"Compiling the physics of {self.task.spec.name}.")
        self._close_compiled()
        limited = self.task.with_spec(max_steps=self.task.spec.max_steps or LONGEST_UNLIMITED_EPISODE)
        self._compiled = self._open_compiled(replace(limited, traced=self.traced.dynamics))

    def _close_compiled(self) -> None:
        compiled, self._compiled = self._compiled, None
        if compiled:
            compiled.close()

    def _audit_before_search(self) -> None:
        network = Architecture(inputs=self.task.observation_space.size, outputs=self.task.action_space.size)
        guesses = Guesses(network, "normal", 1.0, 0, range(_FIRST_NETWORKS))
        cost = self._fast.step_operations(network)
        batch = Batch(network, guesses, derive(0, range(_FIRST_NETWORKS)), 1)
        compiled, _ = self._play_with_room(batch)
        self._usual_return = float(np.median(np.abs(np.nan_to_num(compiled.returns))))
        for number in range(_FIRST_REPLAYS):
            if self._steps.steps < _FIRST_REPLAYED_STEPS:
                self._replay(batch, number)
        count = max(
            _FEWEST_REAL_EPISODES, int(np.searchsorted(np.cumsum(compiled.steps) * cost, _FIRST_REAL_OPERATIONS))
        )
        self._compare(compiled[:count], self._real.play(batch[:count]), "random networks")

    def _play_real(self, batch: Batch) -> Outcome:
        real = self._real.play(batch)
        self._real_batches += 1
        if self._real_batches.bit_count() == 1 or self._real_batches <= 4:
            self._replay(batch, 0)
        self._compare(
            self._play_compiled(replace(batch, moments=False, metrics=False), searching=False), real, "its best policy"
        )
        return real

    def _play_compiled(self, batch: Batch, searching: bool = True) -> Outcome:
        outcome, words = self._play_with_room(batch)
        returns, start = outcome.returns.ravel(), 0
        while start < len(returns):
            end = min(len(returns), start + self._stretch_end - self._played) if searching else len(returns)
            self._audit_new_branches(batch, words, start, end)
            if searching:
                self._note_best(batch, returns, start, end)
            start = end
        return outcome

    def _note_best(self, batch: Batch, returns: np.ndarray, start: int, end: int) -> None:
        job = start + int(np.nan_to_num(returns[start:end], nan=-np.inf).argmax())
        if self._best is None or not returns[job] <= self._best[0]:
            genome, episode = divmod(job, batch.episodes)
            one = batch[genome : genome + 1]
            self._best = (
                float(np.nan_to_num(returns[job], nan=-np.inf)),
                replace(one, genomes=one.drawn().copy()),
                episode,
            )
        self._played += end - start
        if self._played == self._stretch_end:
            (_, best, episode), self._best = self._best, None
            self._stretch_end, self._tries = 2 * self._stretch_end, {}
            self._replay(best, episode)

    def _audit_new_branches(
        self, batch: Batch, words: dict[Event, tuple[np.ndarray, int]], start: int, end: int
    ) -> None:
        """Replay the first episodes that took a branch which no real episode has yet been seen to take."""
        waiting = [
            (start + int(job), event)
            for event, (word, bit) in words.items()
            if event not in self._covered
            for job in np.flatnonzero(word[start:end] & bit)[:_TRIES_A_BRANCH]
        ]
        for job, event in sorted(waiting, key=lambda pair: pair[0]):
            if event not in self._covered and self._tries.get(event, 0) < _TRIES_A_BRANCH:
                self._tries[event] = self._tries.get(event, 0) + 1
                self._replay(batch, job)

    def _play_with_room(self, batch: Batch) -> tuple[Outcome, dict[Event, tuple[np.ndarray, int]]]:
        """Also gives the branches that were taken, each with its word in every episode and its bit there."""
        while True:
            outcome, events = self._fast.play(replace(batch, metrics=True)), self.traced.events
            own = self.traced.metric_names
            words = [
                outcome.metrics[name].astype(np.int32).ravel() for name in self.traced.dynamics.metric_names[len(own) :]
            ]
            if not self._make_room(happened := events.found_in(words)):
                break
        places = {event: events.place(event) for event in happened}
        taken = {event: (words[word], mask) for event, (word, mask) in places.items()}
        return replace(outcome, metrics={name: outcome.metrics[name] for name in own if batch.metrics}), taken

    def _make_room(self, happened: list[Event]) -> bool:
        """Compile again if a loop or a list needed more room. That changes no episode which had enough."""
        if not (limits := [event for event in happened if event.kind == "limit"]):
            for event in happened:
                if event.kind == "error":
                    self._fail(f"in a compiled episode {Untraceable(event.what, event.place)}")
            return False
        for event in dict.fromkeys(limits):
            self._limits[event] = _LIMIT_GROWTH * self._limits.get(event, FIRST_LIMIT)
            if self._limits[event] > _LARGEST_LIMIT:
                self._fail(str(Untraceable(f"{event.what} passed {_LARGEST_LIMIT}", event.place)))
        try:
            self.traced = self._trace(self.task, self._env, self._limits)
        except Untraceable as refusal:
            self._fail(str(refusal))
        self._compile()
        return True

    def _replay(self, batch: Batch, job: int) -> None:
        genome, episode = divmod(job, batch.episodes)
        seed = int(derive(batch.keys[genome], episode)[0])
        self._audited += 1
        try:
            while self._make_room(happened := self._steps.replay(batch[genome : genome + 1], seed)):
                pass
        except Disagreement as disagreement:
            self._fail(str(disagreement))
        self._covered.update(happened)

    def _compare(self, compiled: Outcome, real: Outcome, whose: str) -> None:
        self._comparisons += 1
        self._audited += real.returns.size
        chance = _FALSE_ALARMS / (self._comparisons * (self._comparisons + 1))
        ours, theirs, tied = compiled.returns, real.returns, self._steps.tolerance.returns
        if (ours == ours[:, :1]).all() and (theirs == theirs[:, :1]).all():
            # Without chance a policy has one episode, however often it is played.
            ours, theirs = ours[:, :1], theirs[:, :1]
        negligible = tied * _NEGLIGIBLE_SHARE * self._usual_return
        if distance(ours, theirs, tied, negligible) > largest_distance_by_chance(theirs.size, chance):
            means = f"a mean of {_mean(theirs):.5g} and compiled {_mean(ours):.5g}"
            self._fail(f"the returns of {whose} differ, with {means}")

    def _fail(self, cause: str) -> NoReturn:
        self._agrees = False
        raise AuditFailure(f"Its compiled copy failed the audit: {cause}.", self.audit)


def _check_allows_a_copy(task: Task) -> None:
    """The traced environment stays open, and a film needs another."""
    try:
        task.make_env().close()
    except Exception as error:
        raise Untraceable(f"a second copy of it cannot be made ({error!s:.100})") from None


def _mean(returns: np.ndarray) -> float:
    played = returns[~np.isnan(returns)]
    return float(played.mean()) if len(played) else np.nan

"""The engine for a traced environment. It searches on compiled episodes, and scores on real ones.

A task may have a simpler environment to search on. Then that is the original to which compiled episodes are held.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from toddle.core.randomness import derive, skipping
from toddle.engines.audited.compiled_copy import (
    FIRST_REPLAYED_STEPS,
    FIRST_REPLAYS,
    TRIES_A_BRANCH,
    Branches,
    CompiledCopy,
    Opener,
    Tracer,
)
from toddle.engines.audited.replays import REWARD, Actor, Disagreement, network_actor
from toddle.engines.audited.returns import MOST_COMPARED, ReturnsAuditor, independent_episodes, most_surprising_first
from toddle.engines.base import Audit, AuditFailure, Batch, Engine, Outcome
from toddle.lanes.llvm.symbols import MissingSymbolError
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.episodes.real import unnoticed
from toddle.tracing.errors import Untraceable
from toddle.tracing.paths.budget import Meter

_FIRST_NETWORKS = 400
_FIRST_REAL_OPERATIONS, _FEWEST_REAL_EPISODES = 1e8, 20
"""How much of the first networks' play is repeated on the real engine, counted in compiled operations."""
_FIRST_POLICIES = 4
"""Each of the first policies that are scored has an episode's steps audited, and later ones ever more seldom."""
_MOST_RESULTS = 2**24
_MOST_RIVALS, _RIVALS_OPERATIONS = 31, 5e4
"""A real episode is ranked among so many compiled ones, or as many as take about half its time."""
_EXPLAINING_EPISODES = 6
_FIRST_STRETCH = 1000
"""The first stretch has so many episodes, and each later one as many as all before it. Each one's best is audited."""
_OPERATIONS_AHEAD = 1e10
"""What each worker is given to play during an audit. It takes about as long as a long audit, and cannot be stopped."""


class AuditedEngine(Engine):
    def __init__(
        self, task: Task, open_compiled: Opener, open_real: Opener, trace: Tracer, most_work: float = math.inf
    ) -> None:
        """Raises `Untraceable`, or `AuditFailure` if the audit before the search fails.

        Raises `OutOfWork` as soon as the tracer has done more than `most_work` for this start-up.
        """
        self._episodes = self._policies = 0
        self._agrees, self._schedule = True, Schedule(self._replay)
        with (meter := Meter(most_work)).running(), ExitStack() as stack:
            with unnoticed():
                env = stack.enter_context(closing((searched := task.searched).make_env()))
            self._copy = CompiledCopy(searched, env, trace, open_compiled)
            # The real engine opens first, since it holds any connection to a cluster while compiled ones come and go.
            self._real = self._original = stack.enter_context(open_real(replace(task, make_simpler=None)))
            if searched is not task:
                self._original = stack.enter_context(open_real(searched))
            self._original.launch()
            stack.enter_context(closing(self._copy)).compile()
            super().__init__(task, self._copy.engine.workers)
            self.name = self._copy.engine.name
            with self._auditing():
                self._audit_before_search()
            self._operations = self.traced.dynamics.operations
            self._open = stack.pop_all()
        self.start_up_work = meter.spent

    @property
    def audit(self) -> Audit:
        return Audit(self._episodes, self._agrees)

    @property
    def traced(self) -> Traced:
        return self._copy.traced

    @property
    def copy(self) -> CompiledCopy:
        """The compiled copy, which a learner's vector environment can share."""
        return self._copy

    @property
    def real(self) -> Engine:
        """The engine of the real environment. What is played on it directly is not compared."""
        return self._real

    def admit(self, architecture: Architecture) -> None:
        self._copy.engine.admit(architecture)

    def step_operations(self, architecture: Architecture) -> float:
        """The count is from before the search. Amounts of work follow it, so it must not change as limits grow."""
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
            results = 1 + self.traced.dynamics.events.word_count + len(self.traced.dynamics.metric_names)
            most = max(1, _MOST_RESULTS // (batch.episodes * results))
            parts = [self._search(batch[first : first + most]) for first in range(0, len(batch), most)]
            if batch.spot_checks:
                self._spot_check(batch)
        return parts[0] if len(parts) == 1 else Outcome.join(parts)

    @contextmanager
    def _auditing(self) -> Iterator[None]:
        try:
            yield
        except (Disagreement, Untraceable) as cause:
            self._agrees = False
            raise AuditFailure(cause.sentence, self.audit) from None
        except MissingSymbolError as refusal:
            raise AuditFailure(str(refusal), self.audit) from None

    def _audit_before_search(self) -> None:
        network = self.task.architecture()
        samples, copy = range(_FIRST_NETWORKS), self._copy
        batch = Batch(network, Guesses(network, "normal", 1.0, 0, samples), derive(0, samples), 1)
        compiled, branches = copy.play(batch)
        for episode in range(FIRST_REPLAYS):
            if copy.steps.steps < FIRST_REPLAYED_STEPS:
                self._schedule.audit(batch, episode)
        self._schedule.audit_new_branches(batch, branches)
        copy.audit_resets()
        for number in samples:
            if copy.has_random_steps_to_audit:
                self._audit(batch, number, lambda *episode: copy.distributions.audit_steps(*episode))
        work = np.cumsum(compiled.steps) * copy.engine.step_operations(network)
        batch = batch[: max(_FEWEST_REAL_EPISODES, int(np.searchsorted(work, _FIRST_REAL_OPERATIONS)))]
        self._returns = ReturnsAuditor(copy.steps.tolerance.returns, compiled.returns, self.task.spec.threshold)
        self._compare(batch, self._play_real(batch), "random networks")

    def _search(self, batch: Batch) -> Outcome:
        """Play the batch in parts that end where an audit falls due, so that other cores go on meanwhile."""
        copy, outcomes = self._copy, list[Outcome]()
        part, played = batch[: self._schedule.genomes_until_audit(batch)], None
        while len(part):
            outcome, branches = copy.play(part, played)
            batch, outcomes = batch[len(part) :], [*outcomes, outcome]
            is_due = len(part) >= self._schedule.genomes_until_audit(part)
            follow = partial(self._schedule.follow_search, part, outcome.returns, branches)
            if is_due and len(batch) and self.name == "native" and self.workers > 1:
                operations = max(1, outcome.steps.mean()) * self.step_operations(batch.architecture)
                part = batch[: math.ceil(_OPERATIONS_AHEAD * self.workers / operations)]
                played = self._played_while(follow, part)
            else:
                follow()
                part, played = batch[: self._schedule.genomes_until_audit(batch)], None
        return outcomes[0] if len(outcomes) == 1 else Outcome.join(outcomes)

    def _played_while(self, audit: Callable[[], None], batch: Batch) -> Outcome | None:
        """Play a batch on compiled code during an audit. Return None if the audit had that code replaced.

        The audit stays in this thread, since it runs the user's code.
        """
        engine = self._copy.engine
        with ThreadPoolExecutor(1) as thread:
            playing = thread.submit(engine.play, batch)
            audit()
        return playing.result() if engine is self._copy.engine else None

    def _score(self, batch: Batch) -> Outcome:
        if self._original is self._real:
            self._compare(batch, real := self._play_real(batch), "its best policy")
            return real
        part = batch[:_FEWEST_REAL_EPISODES]
        part = replace(part, episodes=min(part.episodes, _FEWEST_REAL_EPISODES // len(part)))
        self._compare(part, self._play_real(part), "its best policy")
        return self._real.play(batch)

    def _spot_check(self, batch: Batch) -> None:
        """Compare episodes that follow the batch's own, spread over its genomes."""
        part = batch[: batch.spot_checks]
        part = replace(part, keys=skipping(part.keys, batch.episodes), episodes=batch.spot_checks // len(part))
        self._compare(part, self._play_real(part), "the networks that solved it")

    def _compare(self, batch: Batch, real: Outcome, whose: str) -> None:
        """Hold the real episodes of a batch to compiled ones of the same genomes."""
        batch = batch[:MOST_COMPARED]
        batch = replace(batch, episodes=min(batch.episodes, MOST_COMPARED // len(batch)), moments=False, metrics=False)
        returns, count = real.returns[: len(batch), : batch.episodes], self._rival_count(batch)
        played = replace(batch, episodes=count * batch.episodes)
        outcome, branches = self._copy.play(played)
        numbers = independent_episodes(batch.keys, returns, outcome.returns)
        returns = returns.ravel()[numbers]
        rivals = outcome.returns.reshape(len(batch), count, -1).swapaxes(1, 2).reshape(-1, count)[numbers]
        suspects = numbers[most_surprising_first(returns, rivals)]
        difference = self._returns.difference(returns, rivals)

        self._policies += 1
        is_due = self._policies <= _FIRST_POLICIES or self._policies.bit_count() == 1
        # Where returns differ, the steps of the episodes that differ most may show why.
        for number in suspects[: _EXPLAINING_EPISODES if difference else is_due].tolist():
            self._schedule.audit(batch, number)
            if self.traced.coverage:
                self._audit(batch, number, self._copy.distributions.audit_lines)
        self._schedule.audit_new_branches(played, branches)
        if difference:
            lines = self._copy.replays.where(REWARD)
            raise Disagreement(
                f"the returns of {whose} differ, with {difference}{lines and ', from the reward'}{lines}"
            )

    def _rival_count(self, batch: Batch) -> int:
        """Rounding can lead a chaotic episode anywhere. Unless noise outweighs that, only a pair can be compared."""
        replays = self._copy.replays
        if self.traced.has_physics or not (replays.draws_in_reset or replays.draws_in_steps):
            return 1
        return int(np.clip(_RIVALS_OPERATIONS / self._copy.engine.step_operations(batch.architecture), 1, _MOST_RIVALS))

    def _play_real(self, batch: Batch) -> Outcome:
        self._episodes += len(batch) * batch.episodes
        return self._original.play(batch)

    def _replay(self, batch: Batch, number: int, until: Collection[Event]) -> list[Event]:
        # The copy has other auditors once it has been compiled again.
        return self._audit(batch, number, lambda actor, seed: self._copy.steps.replay(actor, seed, until))

    def _audit(self, batch: Batch, number: int, audit: Callable[[Actor, int], list[Event]]) -> list[Event]:
        """Give one of a batch's episodes to an audit, as an actor and a seed."""
        genome, episode = divmod(number, batch.episodes)
        self._episodes += 1
        seed = int(derive(batch.keys[genome], episode)[0])
        return self._copy.with_room(lambda: audit(network_actor(self.task, batch[genome : genome + 1], seed), seed))


class _Best(NamedTuple):
    score: float
    genome: Batch
    episode: int


class Schedule:
    """Chooses which compiled episodes have their steps audited. It numbers a batch's episodes genome by genome.

    The choice depends only on the episodes that have been played, in their order, and never on the clock or on how they
    were cut into batches.
    """

    def __init__(self, replay: Callable[[Batch, int, Collection[Event]], list[Event]]) -> None:
        """`replay` audits an episode of a batch, as `StepAuditor.replay` does, and gives the branches that it took."""
        self._replay = replay
        self._covered: set[Event] = set()
        self._tries: Counter[Event] = Counter()
        self._best: _Best | None = None
        self._played, self._stretch_end = 0, _FIRST_STRETCH

    def audit(self, batch: Batch, episode: int, until: Collection[Event] = ()) -> None:
        self._covered.update(self._replay(batch, episode, until))

    def genomes_until_audit(self, batch: Batch) -> int:
        """Return how many genomes like the batch's would end the present stretch."""
        return math.ceil((self._stretch_end - self._played) / batch.episodes)

    def follow_search(self, batch: Batch, returns: np.ndarray, branches: Branches) -> None:
        scores, first = np.nan_to_num(returns.ravel(), nan=-np.inf), 0
        while first < len(scores):
            part = slice(first, min(len(scores), first + self._stretch_end - self._played))
            self.audit_new_branches(batch, branches, part)
            self._note_best(batch, scores, first + int(scores[part].argmax()))
            self._played, first = self._played + part.stop - part.start, part.stop
            if self._best and self._played == self._stretch_end:
                best, self._best, self._stretch_end = self._best, None, 2 * self._stretch_end
                self._tries.clear()
                self.audit(best.genome, best.episode)

    def audit_new_branches(self, batch: Batch, branches: Branches, part: slice = slice(0, None)) -> None:
        """Audit the first episodes that took a branch which no real episode has yet been seen to take."""
        waiting = [
            (int(episode), branch)
            for branch in branches.taken
            if branch not in self._covered
            for episode in branches.episodes(branch, part)[:TRIES_A_BRANCH]
        ]
        for episode, branch in sorted(waiting, key=lambda pair: pair[0]):
            if branch not in self._covered and self._tries[branch] < TRIES_A_BRANCH:
                self._tries[branch] += 1
                self.audit(batch, episode, set(branches.bits.found_in(branches.words[[episode]])) - self._covered)

    def _note_best(self, batch: Batch, scores: np.ndarray, number: int) -> None:
        if self._best is None or scores[number] > self._best.score:
            genome, episode = divmod(number, batch.episodes)
            one = batch[genome : genome + 1]
            self._best = _Best(float(scores[number]), replace(one, genomes=one.drawn().copy()), episode)

"""The compiled copy of an environment. It is compiled again whenever a loop or a list needs more room."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import gymnasium
import numpy as np

from toddle.core.arrays import Integers
from toddle.core.console import say
from toddle.engines.audited.distributions import DistributionAuditor
from toddle.engines.audited.replays import Disagreement, Replays
from toddle.engines.audited.steps import StepAuditor
from toddle.engines.base import Batch, Engine, Outcome
from toddle.tasks.events import Event, EventBits, Place
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.episodes import LONGEST_UNLIMITED_EPISODE
from toddle.tracing.environment import Traced
from toddle.tracing.episodes.real import unnoticed
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.lines import definition_of
from toddle.tracing.paths.trace import FIRST_LIMIT, LONG_LIST_LENGTH, Rooms

FIRST_REPLAYS, FIRST_REPLAYED_STEPS = 20, 1000
"""Before a copy is used, so many episodes have their steps audited, or fewer if they reach so many steps."""
TRIES_A_BRANCH = 3
"""Rounding can lead a real episode past a branch that its compiled twin took, but not three times running."""
_LIMIT_GROWTH, _LARGEST_LIMIT = 4, 256

Opener = Callable[[Task], Engine]
Tracer = Callable[[Task, gymnasium.Env, dict[Event, int]], Traced]


class Branches(NamedTuple):
    """The branches that a batch's episodes took. Episodes are numbered genome by genome."""

    taken: list[Event]
    bits: EventBits
    words: Integers

    def episodes(self, branch: Event, part: slice) -> Integers:
        """Return the numbers of the episodes in that part which took the branch."""
        return part.start + np.flatnonzero(self.bits.happened(branch, self.words[part]))


class TracedCopy:
    """The copy with its auditors."""

    def __init__(self, task: Task, env: gymnasium.Env, trace: Tracer) -> None:
        """Trace `env`, or raise `Untraceable`. `compile` then makes it ready for use."""
        self._task, self._trace = task, trace
        self._limits: dict[Event, int] = {}
        self.traced = trace(task, env, self._limits)
        self._check_against_another()

    def compile(self) -> None:
        self.replays = Replays(self._task, self.traced)
        self.steps = StepAuditor(self.replays)
        self.distributions = DistributionAuditor(self.replays, self.steps.tolerance)
        if self.traced.has_physics:
            say(f"Compiling the physics of {self._task.spec.name}.")

    def audit_resets(self) -> None:
        """Compare the distributions of real and compiled resets, if they are random."""
        if self.traced.coverage and self.replays.draws_in_reset:
            self.with_room(lambda: self.distributions.audit_resets(key=1))

    @property
    def has_random_steps_to_audit(self) -> bool:
        return bool(self.traced.coverage and self.replays.draws_in_steps and self.distributions.steps_left > 0)

    def with_room(self, audit: Callable[[], list[Event]]) -> list[Event]:
        """Repeat an audit until compiled code has room for it, and give the branches that it took."""
        while self.make_room(happened := audit()):
            pass
        return happened

    def make_room(self, happened: list[Event]) -> bool:
        """Return whether the copy had to be compiled again. That changes no episode which had room enough.

        Raises `Untraceable` if that much room cannot be compiled.
        """
        limits = dict.fromkeys(event for event in happened if event.kind == "limit")
        if not limits:
            for event in happened:
                if event.kind == "error":
                    raise Disagreement(f"in a compiled episode {Untraceable(event.what, event.place)}")
            return False
        for event in limits:
            self._limits[event] = _LIMIT_GROWTH * self._limits.get(event, FIRST_LIMIT)
            if self._limits[event] > _LARGEST_LIMIT:
                room = Rooms.under({event: _LARGEST_LIMIT}).in_memory if event == LONG_LIST_LENGTH else _LARGEST_LIMIT
                raise Untraceable(f"{event.what} passed {room:,}", event.place or self._definition("step"))
        assert self.traced.trace_again
        self.traced = self.traced.trace_again(self._limits)
        self.compile()
        return True

    def _definition(self, method: str) -> Place | None:
        return definition_of(self.traced.env.unwrapped, method)

    def _check_against_another(self) -> None:
        """The traced environment stays open, so films need a second one, and champions are scored in a third."""
        constructor = self._definition("__init__")
        try:
            with unnoticed():
                other = self._task.make_env()
        except Exception as error:
            raise Untraceable(f"a second copy of it cannot be made ({error!s:.100})", constructor) from None
        with unnoticed(), closing(other):
            if self._task.independence is Independence.NONE:
                ours, theirs = self.traced.dynamics, self._trace(self._task, other, self._limits).dynamics
                if not (ours.reset.equals(theirs.reset) and ours.step.equals(theirs.step)):
                    raise Untraceable(
                        "each copy of it is another task, as when its constructor draws a map", constructor
                    )


class CompiledCopy(TracedCopy):
    """The copy with an engine that plays networks on it."""

    def __init__(self, task: Task, env: gymnasium.Env, trace: Tracer, open_engine: Opener) -> None:
        self._open_engine = open_engine
        self._engine: Engine | None = None
        super().__init__(task, env, trace)

    @property
    def engine(self) -> Engine:
        assert self._engine, "the copy has not been compiled"
        return self._engine

    def compile(self) -> None:
        super().compile()
        self.close()
        limited = self._task.with_spec(max_steps=self._task.spec.max_steps or LONGEST_UNLIMITED_EPISODE)
        self._engine = self._open_engine(replace(limited, traced=self.traced.dynamics))

    def close(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close()

    def play(self, batch: Batch, played: Outcome | None = None) -> tuple[Outcome, Branches]:
        """Play a batch on compiled code, unless the present engine has `played` it.

        Raises `Disagreement` if an episode met an error.
        """
        while True:
            outcome, bits, played = played or self.engine.play(batch), self.traced.dynamics.events, None
            words = np.reshape(
                () if outcome.event_words is None else outcome.event_words, (outcome.returns.size, bits.word_count)
            )
            if not self.make_room(happened := bits.found_in(words)):
                return replace(outcome, event_words=None), Branches(happened, bits, words)

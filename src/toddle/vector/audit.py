"""The audit of a compiled vector environment, which repeats some of the learner's episodes in the real environment."""

import time
from collections import Counter, deque
from collections.abc import Collection
from functools import partial

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.randomness import derive
from toddle.engines.audited.compiled_copy import FIRST_REPLAYED_STEPS, FIRST_REPLAYS, TRIES_A_BRANCH, TracedCopy
from toddle.engines.audited.replays import Actor
from toddle.engines.audited.steps import StepAuditor
from toddle.engines.compiled.stepper import AUTORESET
from toddle.policy.inputs_outputs import decoder, perturb
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.vector.episodes import Episode, Episodes

_SHARE = 0.04
"""The audit earns this share of the time spent stepping, and waits until it has earned an episode."""
_STEPS_A_START = 20
"""Starting an audit takes about as long as so many of its steps."""
_STEPS_AN_AUDITOR = 100_000
"""An auditor excuses only a few differences as rounding, which days of training would use up by chance."""


def random_actions(task: Task, random: np.random.Generator, seen: Floats) -> np.ndarray:
    """Return an action for each flat observation, which is read only for its mask."""
    space = task.action_space
    raw = perturb(space, np.zeros((len(seen), space.size)), random.uniform(1e-9, 1, (len(seen), space.size)))
    return decoder(space)(task.only_allowed(raw, seen))


class RunningAudit:
    """Episodes that took a new branch come first, and then the longest. All its methods raise `Disagreement`."""

    def __init__(self, task: Task, copy: TracedCopy) -> None:
        self._task, self.copy = task, copy
        self._covered, self._tries = set[Event](), Counter[Event]()
        self._waiting = deque[tuple[Episode, list[Event]]]()
        self.episodes = self.steps = 0
        self.seconds = 0.0
        """These three count what has been audited."""
        self._credit = self._price = 0.0

    def begin(self) -> None:
        """Audit episodes of random actions, and the distributions of resets and steps."""
        copy, random = self.copy, np.random.default_rng(0)

        def act(number: int, seen: Floats) -> np.ndarray | None:
            return random_actions(self._task, random, seen[None])[0] if number <= FIRST_REPLAYED_STEPS else None

        seeds = derive(0, range(FIRST_REPLAYS)).tolist()
        for seed in seeds:
            if self.steps < FIRST_REPLAYED_STEPS:
                self._replay(act, seed)
        copy.audit_resets()
        for seed in seeds:
            if copy.has_random_steps_to_audit:
                copy.with_room(partial(lambda seed: copy.distributions.audit_steps(act, seed), seed))

    def catch_up(self) -> None:
        """Audit waiting episodes for about as long as `begin` took, and then start to count the time."""
        most = self.steps + FIRST_REPLAYED_STEPS
        while self._waiting and self.steps < most:
            self._audit_next()
        self._credit = 0.0

    def watched(self) -> set[Event]:
        """Return the events that should raise the alarm."""
        waiting = {branch for _, branches in self._waiting for branch in branches}
        done = self._covered | waiting | {branch for branch, count in self._tries.items() if count >= TRIES_A_BRANCH}
        return set(self.copy.traced.dynamics.events.events) - done

    def note(self, words: np.ndarray, episodes: Episodes) -> None:
        """Keep an episode for each new branch. `words` has the events of every environment's episode."""
        bits, found, watched = episodes.stepper.dynamics.events, dict[int, list[Event]](), self.watched()
        for branch in filter(watched.__contains__, bits.found_in(words)):
            self._tries[branch] += 1
            takers = np.flatnonzero(bits.happened(branch, words) & episodes.are_whole).tolist()
            if takers:
                found.setdefault(next(filter(found.__contains__, takers), takers[0]), []).append(branch)
        self._waiting += [(episodes.episode(number), branches) for number, branches in found.items()]

    def earn(self, seconds: float) -> None:
        self._credit += _SHARE * seconds

    def spend(self, seconds: float) -> None:
        """This time was also counted as stepping."""
        self._credit -= (1 + _SHARE) * seconds

    @property
    def is_due(self) -> bool:
        return self._credit > self._price

    def go_on(self, episodes: Episodes) -> None:
        """Audit an episode, if it has been earned."""
        stepper = episodes.stepper
        if not self._waiting:
            # An episode that has just ended shows its last step too.
            worth = episodes.are_whole * stepper.lengths * np.where(stepper.orders == AUTORESET, 4, 1)
            if worth.max():
                self._waiting.append((episodes.episode(int(worth.argmax())), []))
        if self._waiting:
            self._price = self._cost(self._waiting[0][0])
            if self.is_due:
                self._audit_next()

    def _cost(self, episode: Episode) -> float:
        so_far = self.steps + _STEPS_A_START * self.episodes
        return self.seconds * (len(episode.actions) + _STEPS_A_START) / so_far if so_far else 0.0

    def _audit_next(self) -> None:
        episode, branches = self._waiting.popleft()
        if not (branches and self._covered.issuperset(branches)):
            actions = episode.actions
            self._replay(
                lambda step, _: actions[step - 1, ...] if step <= len(actions) else None, episode.seed, branches
            )

    def _replay(self, actor: Actor, seed: int, until: Collection[Event] = ()) -> None:
        copy, began = self.copy, time.perf_counter()
        if copy.steps.steps > _STEPS_AN_AUDITOR:
            copy.steps = StepAuditor(copy.replays)

        def once() -> list[Event]:
            before, events = copy.steps.steps, copy.steps.replay(actor, seed, until)
            self.steps += copy.steps.steps - before
            return events

        self._covered.update(copy.with_room(once))
        self.episodes += 1
        self.seconds += time.perf_counter() - began

"""Which compiled episodes have their steps audited.

That depends only on the episodes that have been played, in their order, and never on the clock or on how they were cut
into batches.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toddle.engines.audited.compiled_copy import Branches
from toddle.engines.base import Batch
from toddle.tasks.events import Event

_FIRST_STRETCH = 1000
"""The first stretch has so many episodes, and each later one as many as all before it. Each one's best is audited."""
_TRIES_A_BRANCH = 3
"""Rounding can lead a real episode past a branch that its compiled twin took, but not three times in a stretch."""


class _Best(NamedTuple):
    score: float
    genome: Batch
    episode: int


class Schedule:
    """Episodes are numbered within a batch genome by genome."""

    def __init__(self, replay: Callable[[Batch, int], list[Event]]) -> None:
        """`replay` audits an episode of a batch, and gives the branches that it took."""
        self._replay = replay
        self._covered: set[Event] = set()
        self._tries: Counter[Event] = Counter()
        self._best: _Best | None = None
        self._played, self._stretch_end = 0, _FIRST_STRETCH

    def audit(self, batch: Batch, episode: int) -> None:
        self._covered.update(self._replay(batch, episode))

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
            for episode in branches.episodes(branch, part)[:_TRIES_A_BRANCH]
        ]
        for episode, branch in sorted(waiting, key=lambda pair: pair[0]):
            if branch not in self._covered and self._tries[branch] < _TRIES_A_BRANCH:
                self._tries[branch] += 1
                self.audit(batch, episode)

    def _note_best(self, batch: Batch, scores: np.ndarray, number: int) -> None:
        if self._best is None or scores[number] > self._best.score:
            genome, episode = divmod(number, batch.episodes)
            one = batch[genome : genome + 1]
            self._best = _Best(float(scores[number]), replace(one, genomes=one.drawn().copy()), episode)

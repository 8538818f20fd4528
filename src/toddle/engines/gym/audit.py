"""Checking during a run what the trial found before it: that an episode comes out the same when played alone."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from toddle.core.errors import UnsoundResultsError
from toddle.engines.base import Batch
from toddle.engines.gym.round import Episodes
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.independence import DECLARATION

_FIRST_SECONDS = 0.1
"""The time for replays of the first episodes, so that a short run is checked closely."""
_SHARE = 0.01
"""The share of the time spent playing that replays get after that."""


class _Played(NamedTuple):
    batch: Batch
    """A batch of the episode's genome alone."""
    episode: int
    total: float
    length: int


class Audit:
    """Replays some episodes. It changes no result, so it may choose them by the clock."""

    def __init__(self, task: Task, play_alone: Callable[[Batch, range], Episodes]) -> None:
        self._task, self._play_alone = task, play_alone
        self._spare_seconds, self._random = _FIRST_SECONDS, np.random.default_rng(0)
        self._first: _Played | None = None
        """The earliest episode checked. Replaying it shows an environment that has drifted since."""

    def check(self, batch: Batch, jobs: range, episodes: Episodes, seconds: float) -> None:
        """`episodes` are the results of `jobs`, which took `seconds` to play."""
        self._spare_seconds += _SHARE * seconds
        if self._spare_seconds <= 0:
            return
        deadline = time.perf_counter() + self._spare_seconds
        if self._first and not self._agrees(self._first):
            raise self._unsound(Independence.NONE)
        # Interference often shows as an odd result, so the extremes come first.
        extremes = [pick(values) for values in (episodes.returns, episodes.lengths) for pick in (np.argmax, np.argmin)]
        for row in dict.fromkeys([*self._random.permutation(extremes), *self._random.permutation(len(jobs))[:1000]]):
            genome, episode = divmod(jobs[row], batch.episodes)
            played = _Played(batch[genome : genome + 1], episode, episodes.returns[row], episodes.lengths[row])
            if not self._agrees(played):
                raise self._unsound(self._remedy(played))
            self._first = self._first or played
            if time.perf_counter() > deadline:
                break
        self._spare_seconds = deadline - time.perf_counter()

    def _replayed(self, played: _Played) -> _Played:
        again = self._play_alone(played.batch, range(played.episode, played.episode + 1))
        return played._replace(total=again.returns[0], length=again.lengths[0])

    def _agrees(self, played: _Played) -> bool:
        again = self._replayed(played)
        return again.length == played.length and np.allclose(again.total, played.total, 1e-6, 1e-9, equal_nan=True)

    def _remedy(self, played: _Played) -> Independence:
        """If solitary episodes agree with one another, only the company of other copies can have been at fault."""
        steady = all(map(self._agrees, [self._replayed(played)] * 3 + [self._first or self._replayed(played)]))
        had_company = self._task.independence is Independence.FULL
        return Independence.ONE_PER_PROCESS if steady and had_company else Independence.NONE

    def _unsound(self, remedy: Independence) -> UnsoundResultsError:
        if remedy is Independence.NONE:
            cause = "its seed does not decide an episode"
        else:
            cause = "its copies share state within a process"
        return UnsoundResultsError(
            f"An episode of {self._task.spec.name} came out differently when it was played again alone. It seems that "
            f"{cause}, which the trial before the run did not show, so this run's returns cannot be trusted. "
            f'Set {DECLARATION} = "{remedy}" in the environment\'s class, or in a wrapper, and start a new run.'
        )

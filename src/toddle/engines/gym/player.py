"""Playing episodes in one process, with as many environments at once as the task's independence allows."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import gymnasium
import numpy as np
import psutil
from gymnasium.wrappers import OrderEnforcing

from toddle.core.errors import RunError, UnsoundResultsError
from toddle.engines.base import Batch
from toddle.engines.gym.round import Episodes, Round, Start
from toddle.tasks.global_random import globals_state, seed_globals
from toddle.tasks.loading.maker import blaming, wrappers
from toddle.tasks.native import NativeEnv
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.independence import DECLARATION

_COPIES_BYTES = 48 * 2**20
"""No further copy is made once the copies take this much memory."""
_FIRST_MAKING_SECONDS, _MAKING_SHARE = 0.5, 0.05
"""No further copy is made once making them has taken this long, plus this share of the time since the first."""
_FIRST_SECONDS = 0.1
"""The time for replays of the first episodes, so that a short run is checked closely."""
_SHARE = 0.01
"""The share of the time spent playing that replays get after that."""

blaming_the_environment = partial(blaming, RunError, "The environment raised an error")


class GymPlayer:
    """Keeps its environments from one call to the next, until it is closed."""

    def __init__(self, task: Task) -> None:
        self._task, self._envs = task, Environments(task)
        self._shares_process, self._seeded = task.independence is Independence.FULL, False
        # A native task's methods must be pure, and check-task is what tests that.
        pure = task.native and isinstance(self._envs.open[0].unwrapped, NativeEnv)
        self._audit = None if pure else IndependenceAudit(task, self._play_alone)

    def play(self, batch: Batch, jobs: range, slots: int) -> Episodes:
        """Job `j` is episode `j % batch.episodes` of genome `j // batch.episodes`. At most `slots` run at once."""
        if self._task.independence is Independence.NONE:
            return self._play(batch, jobs, 1, self._start_next)
        slots = self._envs.grow(min(slots, len(jobs))) if self._shares_process else 1
        began = time.perf_counter()
        episodes = self._play_together(batch, jobs, slots) or self._play_alone(batch, jobs)
        if self._audit:
            self._audit.check(batch, jobs, episodes, time.perf_counter() - began)
        return episodes

    def close(self) -> None:
        self._envs.close()

    def _play_together(self, batch: Batch, jobs: range, slots: int) -> Episodes | None:
        """Play many episodes at once. Return None once any has used a global generator, as it may in rare states."""
        if not self._shares_process:
            return None
        before = globals_state()
        episodes = self._play(batch, jobs, slots, self._start)
        self._shares_process = globals_state() == before
        return episodes if self._shares_process else None

    def _play_alone(self, batch: Batch, jobs: range) -> Episodes:
        return self._play(batch, jobs, 1, self._start_with_globals)

    def _play(self, batch: Batch, jobs: range, slots: int, start: Start) -> Episodes:
        with np.errstate(all="ignore"):  # What is not finite is counted as a failure.
            return Round(self._task, batch, jobs, slots, start).play()

    def _start(self, slot: int, seed: int | None) -> tuple[gymnasium.Env, Any]:
        env = self._envs.open[slot]
        return env, env.reset(seed=seed)[0]

    def _start_with_globals(self, slot: int, seed: int) -> tuple[gymnasium.Env, Any]:
        seed_globals(seed)
        return self._start(slot, seed)

    def _start_next(self, slot: int, seed: int) -> tuple[gymnasium.Env, Any]:
        """As in a plain loop, only the first reset has a seed."""
        first, self._seeded = not self._seeded, True
        return self._start(slot, seed if first else None)


class Environments:
    """The environments that one process keeps open."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.open = [self._new()]
        self._began, self._seconds, self._bytes, self._refused = time.perf_counter(), 0.0, 0, False

    def grow(self, wanted: int) -> int:
        """Make copies until there are `wanted`, as far as memory and time allow. Return how many can be used."""
        while len(self.open) < wanted and self._has_room():
            began, memory = time.perf_counter(), psutil.Process().memory_info().rss
            try:
                self.open.append(self._new())
            except Exception:  # A simulator may allow only so many at once.
                self._refused = True
                break
            self.open[-1].reset(seed=0)  # Many load their data only now.
            self._seconds += time.perf_counter() - began
            self._bytes += psutil.Process().memory_info().rss - memory
        return min(wanted, len(self.open))

    def close(self) -> None:
        while self.open:
            with suppress(Exception):  # The results are in, or another error is on its way to the user.
                self.open.pop().close()

    def _has_room(self) -> bool:
        allowed_seconds = _FIRST_MAKING_SECONDS + _MAKING_SHARE * (time.perf_counter() - self._began)
        next_bytes = self._bytes / max(len(self.open) - 1, 1)
        return not self._refused and self._seconds < allowed_seconds and self._bytes + next_bytes < _COPIES_BYTES

    def _new(self) -> gymnasium.Env:
        """Make an environment, without the wrapper that only forbids a step before the first reset."""
        env = self._task.make_lasting_env()
        for outer in wrappers(env):
            if type(outer.env) is OrderEnforcing:
                outer.env = outer.env.env
        return env


class _Played(NamedTuple):
    batch: Batch
    """A batch of the episode's genome alone."""
    episode: int
    total: float
    length: int


class IndependenceAudit:
    """Checks during a run what the trial found before it: that an episode comes out the same when played alone.

    It changes no result, so it may choose the episodes to replay by the clock.
    """

    def __init__(self, task: Task, play_alone: Callable[[Batch, range], Episodes]) -> None:
        self._task, self._play_alone = task, play_alone
        self._spare_seconds, self._random = _FIRST_SECONDS, np.random.default_rng(0)
        self._first: _Played | None = None
        """The earliest episode checked. Replaying it shows an environment that has drifted since."""

    def check(self, batch: Batch, jobs: range, episodes: Episodes, seconds: float) -> None:
        """Replay some of `episodes`, which are the results of `jobs` and took `seconds` to play."""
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

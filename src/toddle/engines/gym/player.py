"""Playing episodes in one process, with as many environments at once as the task's independence allows."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium
import numpy as np

from toddle.core.errors import RunError, ToddleError, own_traceback
from toddle.engines.base import Batch
from toddle.engines.gym.audit import Audit
from toddle.engines.gym.environments import Environments
from toddle.engines.gym.round import Episodes, Round, Start
from toddle.tasks.global_random import globals_state, seed_globals
from toddle.tasks.native import NativeEnv
from toddle.tasks.task import Independence, Task


@contextmanager
def blaming_the_environment() -> Iterator[None]:
    try:
        yield
    except ToddleError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"The environment raised an error:\n{own_traceback(error)}") from None


class Player:
    """Keeps its environments from one call to the next, until it is closed."""

    def __init__(self, task: Task) -> None:
        self._task, self._envs = task, Environments(task)
        self._shares_process, self._seeded = task.independence is Independence.FULL, False
        # A native task's methods must be pure, and check-task is what tests that.
        pure = task.native and isinstance(self._envs.open[0].unwrapped, NativeEnv)
        self._audit = None if pure else Audit(task, self._play_alone)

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
        """None once any episode has used a global generator, which an environment may do only in rare states."""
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

"""The environments that one process keeps open."""

import time
from contextlib import suppress

import gymnasium
import psutil
from gymnasium.wrappers import OrderEnforcing

from toddle.tasks.loading.maker import wrappers
from toddle.tasks.task import Task

_COPIES_BYTES = 48 * 2**20
"""No further copy is made once the copies take this much memory."""
_FIRST_MAKING_SECONDS, _MAKING_SHARE = 0.5, 0.05
"""Nor once making them has taken this long, plus this share of the time since the first was made."""


class Environments:
    def __init__(self, task: Task) -> None:
        self._task = task
        self.open = [self._new()]
        self._began, self._seconds, self._bytes, self._refused = time.perf_counter(), 0.0, 0, False

    def grow(self, wanted: int) -> int:
        """Make copies until there are `wanted`, as far as memory and time allow. Give how many can be used."""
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
        """Without the wrapper that only forbids a step before the first reset, which cannot happen here."""
        env = self._task.make_lasting_env()
        for outer in wrappers(env):
            if type(outer.env) is OrderEnforcing:
                outer.env = outer.env.env
        return env

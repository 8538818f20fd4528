"""A study's engines. Opening, compiling and auditing one can cost more than small cells, so cells share them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

from toddle.engines.base import Engine
from toddle.engines.choose import Worth, open_engine
from toddle.experiments.setup import open_chosen_engine
from toddle.runs.options import EngineChoice
from toddle.tasks.task import Task

_MOST_WAITING = 12
"""A waiting engine holds its compiled code and a few environments, and may hold idle workers."""


class _Open(NamedTuple):
    engine: Engine
    asked: str
    """The name by which the engine was asked for, which may be `auto`."""

    def serves(self, task: Task, name: str) -> bool:
        return self.engine.task is task and name in (self.asked, self.engine.name)


class Engines:
    """One engine is in use at a time. Until `start_playing`, one that was traced waits for its task's turn."""

    def __init__(self, workers: int | None, worths: Sequence[tuple[Task, Worth]] = ()) -> None:
        """`worths` tell `auto` how much compiling each task's cells would repay together."""
        self._workers, self._worths, self._playing = workers, worths, False
        self._ray: str | None = None
        self._current: _Open | None = None
        self._waiting: list[_Open] = []

    def get(self, task: Task, name: str, choice: EngineChoice | None = None) -> Engine:
        if not (self._current and self._current.serves(task, name)):
            self._put_aside()
            if waiting := next((each for each in self._waiting if each.serves(task, name)), None):
                self._waiting.remove(waiting)
            worth = next((worth for own, worth in self._worths if own is task), Worth.A_POOL)
            opened = partial(open_chosen_engine, task, name, choice, self._workers, self._ray, worth)
            self._current = waiting or _Open(opened(), name)
        return self._current.engine

    def get_real(self, task: Task) -> Engine:
        """Return the fastest engine that plays the real environment itself. It replaces the one in use."""
        self.close_current()
        engine = open_engine(task, "auto", self._workers, self._ray, real=True)
        self._current = _Open(engine, engine.name)
        return engine

    def start_playing(self, ray: str | None) -> None:
        """From now on, close a task's engine once the next is asked for. With `ray`, open engines on the cluster."""
        if ray:
            self.close()
        elif self._current and not self._current.engine.task.reproducible:
            self.close_current()  # Its episodes follow from earlier ones, so the trials would change them.
        elif self._current and self._current.engine.audit:
            self._put_aside()
        self._ray, self._playing = ray, True

    def close_current(self) -> None:
        current, self._current = self._current, None
        if current:
            current.engine.close()

    def close(self) -> None:
        self.close_current()
        while self._waiting:
            self._waiting.pop().engine.close()

    def _put_aside(self) -> None:
        current, room = self._current, len(self._waiting) < _MOST_WAITING
        if current and current.engine.audit and current.engine.task.reproducible and room and not self._playing:
            self._waiting.append(current)
            self._current = None
        self.close_current()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

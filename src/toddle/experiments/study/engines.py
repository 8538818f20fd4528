"""One engine at a time, kept for as long as cells can share it: opening and compiling cost more than small cells."""

from typing import Self

from toddle.engines.base import Engine
from toddle.engines.choose import open_engine
from toddle.experiments.stored_engine import open_chosen_engine
from toddle.runs.engine_choice import EngineChoice
from toddle.tasks.task import Task


class Engines:
    def __init__(self, workers: int | None, ray: str | None = None) -> None:
        self._workers, self._ray = workers, ray
        self._open: Engine | None = None
        self._asked = ""
        """The name by which the open engine was asked for, which may be `auto`."""

    def get(self, task: Task, name: str, choice: EngineChoice | None = None) -> Engine:
        if not (self._open and self._open.task is task and name in (self._asked, self._open.name)):
            self.close()
            self._open, self._asked = open_chosen_engine(task, name, choice, self._workers, self._ray), name
        return self._open

    def get_real(self, task: Task) -> Engine:
        """The fastest engine that plays the real environment itself."""
        self.close()
        self._open = open_engine(task, "auto", self._workers, self._ray, real=True)
        self._asked = self._open.name
        return self._open

    def close(self) -> None:
        if self._open:
            self._open.close()
        self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

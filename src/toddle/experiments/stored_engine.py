"""Opening the engine that a run has settled on."""

from typing import NoReturn

from toddle.engines.base import AuditFailure, Batch, Engine
from toddle.engines.choose import open_engine
from toddle.runs.engine_choice import EngineChoice
from toddle.tasks.task import Task


class _NoLongerCompiled(Engine):
    """Stands for the native engine on a task that it compiled earlier in the run, and now refuses."""

    name = "native"

    def __init__(self, task: Task, workers: int, refusal: str) -> None:
        super().__init__(task, workers)
        self._refusal = refusal

    def play(self, batch: Batch) -> NoReturn:
        raise AuditFailure(self._refusal)


def open_chosen_engine(
    task: Task, name: str, choice: EngineChoice | None, workers: int | None, ray: str | None
) -> Engine:
    """The engine of that name. `choice` is given if the run chose it earlier.

    If `auto` chose to compile the task and no longer does, the first batch fails as an audit does.
    """
    if not (name == "native" and choice and choice.may_fall_back):
        return open_engine(task, name, workers, ray)
    engine = open_engine(task, "auto", workers, ray)
    if engine.name == name:
        return engine
    engine.close()
    return _NoLongerCompiled(task, engine.workers, engine.reason or "It can no longer be compiled.")

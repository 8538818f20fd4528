"""How a guess, an evolve run or a study is stored and played to its end, whether it is new or resumed."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from typing import Any

from toddle.api.load import as_run
from toddle.api.run import Run
from toddle.engines.base import AuditFailure
from toddle.experiments.options import SearchOptions
from toddle.experiments.resume import ResumeOptions
from toddle.report.outputs import remove_outputs
from toddle.runs.engine_choice import EngineChoice
from toddle.runs.store import Record, Store
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Job:
    """An experiment with its engines open and nothing left to refuse."""

    play: Callable[[Store], None]
    """Brings the run in a store, new or unfinished, to its end."""
    task: Task | None = None
    """None for a study, which may have several."""
    fall_back: Callable[[Store, AuditFailure], AbstractContextManager[Job]] | None = None
    """Discards the compiled results, and gives the job on the real engine. None if the engine may not change."""
    decided: Mapping[str, int | None] = field(default_factory=dict)
    """The limits that toddle chose as it reopened the run."""
    choice: EngineChoice | None = None
    """How the engine and the budget are now chosen, if reopening the run changed that."""

    def run_new(self, record: Record, options: SearchOptions) -> Run:
        with Store.create(record, options.out) as store:
            return self._finish(store, options).with_report(options.report)

    def resume(self, store: Store, asked: ResumeOptions, totals: Mapping[str, Any]) -> Run:
        """The new `totals` are stored first, so that a later resume aims at them too."""
        options, choice = {**store.record.options, **totals, **self.decided}, self.choice or store.record.engine_choice
        store.commit(options=options, engine_choice=choice, finished=False, summary={})
        return self._finish(store, asked)

    def _finish(self, store: Store, given: SearchOptions | ResumeOptions) -> Run:
        try:
            self._play_on_a_sound_engine(store)
        except AuditFailure as failure:
            store.discard((), unsound=str(failure))
            raise
        return Run(store, self.task, given.task, given.env_args) if self.task else as_run(store)

    def _play_on_a_sound_engine(self, store: Store) -> None:
        job = self
        with ExitStack() as engines:
            while True:
                try:
                    return job.play(store)
                except AuditFailure as failure:
                    if store.folder:
                        remove_outputs(store.folder, study=store.record.command == "study")
                    if job.fall_back is None:
                        raise
                    job = engines.enter_context(job.fall_back(store, failure))

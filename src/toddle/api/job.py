"""How a guess, an evolve run or a study is stored and played to its end, whether it is new or resumed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from toddle.api.run import Run, as_run
from toddle.experiments.options import SearchOptions
from toddle.experiments.resume import ResumeOptions
from toddle.runs.store import Record, Store
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Job:
    """An experiment with its engines open and nothing left to refuse."""

    play: Callable[[Store], None]
    """Brings the run in a store, new or unfinished, to its end."""
    task: Task | None = None
    """None for a study, which may have several."""

    def start(self, record: Record, options: SearchOptions) -> Run:
        with Store.create(record, options.out) as store:
            return self._finish(store, options).with_report(options.report)

    def resume(self, store: Store, asked: ResumeOptions, totals: Mapping[str, Any]) -> Run:
        """The new `totals` are stored first, so that a later resume aims at them too."""
        store.commit(options={**store.record.options, **totals}, finished=False, summary={})
        return self._finish(store, asked)

    def _finish(self, store: Store, given: SearchOptions | ResumeOptions) -> Run:
        self.play(store)
        return Run(store, self.task, given.task, given.env_args) if self.task else as_run(store)

"""How a guess, an evolve run or a study is stored and played to its end, whether it is new or resumed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from toddle.api.load import as_run
from toddle.api.run import Run
from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.engines.base import AuditFailure
from toddle.experiments.options import SearchOptions
from toddle.experiments.reference_episodes import reference_name
from toddle.experiments.resume.reopen import ResumeOptions
from toddle.runs.options import EngineChoice
from toddle.runs.store import Record, Store
from toddle.tasks.task import Task


@dataclass(frozen=True)
class Job:
    """An experiment with its engines open and nothing left to refuse."""

    play: Callable[[Store], None]
    """Brings the run in a store, new or unfinished, to its end."""
    task: Task | None = None
    """The run's task, or None for a study, which may have several."""
    decided: Mapping[str, int | None] = field(default_factory=dict)
    """The limits that toddle chose as it reopened the run."""
    choice: EngineChoice | None = None
    """How the engine and the budget are now chosen, if reopening the run changed that."""

    def run_new(self, record: Record, options: SearchOptions, references: Sequence[Arrays | None] = ()) -> Run:
        """Store a new run and play it. `references` are the reference episodes of each task."""
        with Store.create(record, options.out) as store:
            for number, reference in enumerate(references):
                if reference:
                    store.put(reference_name(number), **reference)
            if store.names:
                store.commit()
            return self._finish(store, options).with_report(options.report)

    def resume(self, store: Store, asked: ResumeOptions, totals: Mapping[str, Any]) -> Run:
        """Play a stored run on. The new `totals` are stored first, so that a later resume aims at them too."""
        options, choice = {**store.record.options, **totals, **self.decided}, self.choice or store.record.engine_choice
        store.commit(options=options, engine_choice=choice, finished=False, summary={})
        return self._finish(store, asked)

    def _finish(self, store: Store, given: SearchOptions | ResumeOptions) -> Run:
        try:
            self.play(store)
        except AuditFailure as failure:
            store.end_on_failed_audit(str(failure))
            kept = "It stays as it last finished. " if store.as_it_last_finished() is not store else ""
            say(f"The run cannot go on with the engine that you chose. {kept}A new one can use --engine auto.")
            raise
        return Run(store, self.task, given.task, given.env_args) if self.task else as_run(store)

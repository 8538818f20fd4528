"""`toddle.guess`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from toddle.analysis.records import GuessSummary
from toddle.api.job import Job
from toddle.api.run import Run
from toddle.core.console import progress_bar, silenced
from toddle.core.validation import parse
from toddle.engines.base import AuditFailure
from toddle.experiments import guess as experiment
from toddle.experiments.fallback import on_real_engine, restart
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup, prepared
from toddle.runs.store import Store


def guess(task: Any, **options: Any) -> Run[GuessSummary]:
    """Play many random networks on a task, to learn how hard it is.

    `task` is a Gymnasium id, "module:Id", "file.py:name", or a class or function that makes an environment or a
    native task. The options are those of `toddle guess`, as keywords. Nothing is written unless `out` names a folder.
    """
    chosen = parse(GuessOptions, {"task": task, **options})
    experiment.check_size(chosen)
    with silenced(chosen.quiet), prepared(chosen) as setup:
        return guessing(setup).run_new(setup.record("guess"), chosen)


def guessing(setup: Setup[GuessOptions]) -> Job:
    def play(store: Store) -> None:
        with progress_bar("Guessing", setup.options.samples) as show:
            setup.engine.follow(experiment.guess(setup, store, show))

    @contextmanager
    def fall_back(store: Store, failure: AuditFailure) -> Iterator[Job]:
        with on_real_engine(setup, failure) as real:
            restart(store, real, budget={})
            yield guessing(real)

    return Job(play, setup.task, fall_back if setup.choice.may_fall_back else None)

"""`toddle.resume`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from os import PathLike
from typing import Any

from toddle.api.evolve import finish
from toddle.api.guess import guessing
from toddle.api.job import Job
from toddle.api.report import write_report
from toddle.api.robot import finish_on_the_floor
from toddle.api.run import Run, as_run
from toddle.api.study import studying
from toddle.core.console import say, silenced
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments import guess
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import GuessOptions
from toddle.experiments.resume import ResumeOptions, new_totals, reopened
from toddle.experiments.robot.evolve import back_on_the_floor
from toddle.experiments.study.resume import reopen_study
from toddle.experiments.study.run import check_size, cluster_for
from toddle.runs.store import ONLY_IN_MEMORY, REPORT_FILE, Store

Totals = dict[str, Any]


def resume(run: Run | str | PathLike[str], **options: Any) -> Run:
    """Finish a run that was stopped, or extend it to a new total. The result is that of an unbroken run.

    A run that the first release began says where it differs from one.

    The options are those of `toddle resume`, as keywords. An evolve run also takes `callback`, and needs `method`
    again if the searcher was your own.
    """
    asked = parse(ResumeOptions, options)
    if (folder := run.folder if isinstance(run, Run) else run) is None:
        raise InputError(ONLY_IN_MEMORY)
    with silenced(asked.quiet), Store.open(folder, write=True) as store:
        totals = new_totals(store.record, asked)
        if store.record.finished and not totals:
            say("This run is finished. A new total extends it: see toddle resume --help.")
            return _with_missing_report(as_run(store), asked)
        with _REOPEN[store.record.kind](store, asked, totals) as job:
            resumed = job.resume(store, asked, totals)
        return resumed.with_report(asked.report)


def _with_missing_report(run: Run, asked: ResumeOptions) -> Run:
    """A run is finished before its report is drawn, so a stop may have come between the two."""
    if run.folder is None or (run.folder / REPORT_FILE).exists():
        return run
    if asked.report:
        write_report(run, **({"task": asked.task, "env_args": asked.env_args} if run.store.record.task else {}))
        return run
    return run.with_report(False)


@contextmanager
def _guess(store: Store, asked: ResumeOptions, totals: Totals) -> Iterator[Job]:
    with reopened(store, GuessOptions, asked, totals) as setup:
        guess.check_size(setup.options)
        yield guessing(setup)


@contextmanager
def _evolve(
    store: Store, asked: ResumeOptions, totals: Totals, reopened: Callable = reopened, finish: Callable = finish
) -> Iterator[Job]:
    checkpoint = store.get("checkpoint")
    # A checkpoint holds all that the search needs of the policy that it started from.
    with reopened(store, EvolveOptions, asked, totals | ({"start_from": None} if checkpoint else {})) as setup:
        search = open_search(setup, store)
        if search.target.reached and store.record.finished:
            raise InputError(f"This run has reached the target of {setup.options.target:g}. Give a higher --target.")
        yield Job(partial(finish, search, callback=asked.callback), setup.task)


@contextmanager
def _study(store: Store, asked: ResumeOptions, totals: Totals) -> Iterator[Job]:
    prepared = reopen_study(store, asked, totals)
    check_size(prepared)
    with cluster_for(prepared):
        yield studying(prepared)


_REOPEN: dict[str, Callable[[Store, ResumeOptions, Totals], AbstractContextManager[Job]]] = {
    "guess": _guess,
    "evolve": _evolve,
    "floor": partial(_evolve, reopened=back_on_the_floor, finish=finish_on_the_floor),
    "study": _study,
}

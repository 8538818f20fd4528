"""`toddle.resume`."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from toddle.api import study
from toddle.api.evolve import finish
from toddle.api.report import write_report
from toddle.api.robot import finish_on_the_floor
from toddle.api.run import Run, as_run
from toddle.core.console import progress_bar, say, silenced
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments import guess
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.evolve.search import Search
from toddle.experiments.options import GuessOptions
from toddle.experiments.resume import ResumeOptions, new_totals, reopen_run, reopened
from toddle.experiments.robot.evolve import back_on_the_floor
from toddle.experiments.study.resume import reopen_study
from toddle.experiments.study.run import check_size, cluster_for
from toddle.runs.store import ONLY_IN_MEMORY, REPORT_FILE, Store

Totals = dict[str, Any]


def resume(run: Run | str | PathLike[str], **options: Any) -> Run:
    """Finish a run that was stopped, or extend it to a new total. The result is that of an unbroken run.

    The options are those of `toddle resume`, as keywords. An evolve run also takes `callback`, and needs `method`
    again if the searcher was your own.
    """
    asked = parse(ResumeOptions, options)
    if (folder := run.folder if isinstance(run, Run) else run) is None:
        raise InputError(ONLY_IN_MEMORY)
    with silenced(asked.quiet), Store.open(folder, write=True) as store:
        totals = new_totals(store.record, asked)
        if totals or not store.record.finished:
            return _COMMANDS[store.record.kind](store, asked, totals).with_report(asked.report)
        say("This run is finished. A new total extends it: see toddle resume --help.")
        finished = as_run(store)
        if not Path(store.folder or "", REPORT_FILE).exists():  # It may have been stopped while it drew.
            if asked.report:
                again = {"task": asked.task, "env_args": asked.env_args} if store.record.task else {}
                write_report(finished, **again)
            else:
                finished.with_report(False)
        return finished


def _guess(store: Store, asked: ResumeOptions, totals: Totals) -> Run:
    with reopened(store, GuessOptions, asked, totals) as setup:
        guess.check_size(setup.options)
        reopen_run(store, totals)
        with progress_bar("Guessing", setup.options.samples) as show:
            setup.engine.follow(guess.guess(setup, store, show))
    return Run(store, setup.task, asked.task)


def _evolve(
    store: Store, asked: ResumeOptions, totals: Totals, reopened: Callable = reopened, finish: Callable = finish
) -> Run:
    checkpoint = store.get("checkpoint")
    # A checkpoint holds all that the search needs of the policy that it started from.
    with reopened(store, EvolveOptions, asked, totals | ({"start_from": None} if checkpoint else {})) as setup:
        search = Search(setup)
        if checkpoint:
            search.restore(checkpoint)
        if search.target.reached and store.record.finished:
            raise InputError(f"This run has reached the target of {setup.options.target:g}. Give a higher --target.")
        reopen_run(store, totals)
        finish(search, store, asked.callback)
    return Run(store, setup.task, asked.task)


def _study(store: Store, asked: ResumeOptions, totals: Totals) -> Run:
    prepared = reopen_study(store, asked, totals)
    check_size(prepared)
    with cluster_for(prepared):
        reopen_run(store, totals)
        return study.finish(prepared, store)


_COMMANDS: dict[str, Callable[[Store, ResumeOptions, Totals], Run]] = {
    "guess": _guess,
    "evolve": _evolve,
    "floor": partial(_evolve, reopened=back_on_the_floor, finish=finish_on_the_floor),
    "study": _study,
}

"""`toddle.resume`."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

from toddle.api.guess import guessing
from toddle.api.job import Job
from toddle.api.load import as_run
from toddle.api.report import write_report
from toddle.api.robot import adapting_again, evolving_on_the_floor
from toddle.api.run import Run
from toddle.api.searching import searching
from toddle.api.study import studying
from toddle.biped.commands.adapt import is_adaptation
from toddle.biped.commands.evolve import back_on_the_floor
from toddle.core.console import say, silenced
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments import guess
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.generations.state import SearchState
from toddle.experiments.limits import default_budget
from toddle.experiments.options import TimedGuessOptions
from toddle.experiments.payoff import is_outgrown
from toddle.experiments.resume.reopen import ResumeOptions, new_totals, reopened, spent_toward
from toddle.experiments.setup import Setup
from toddle.experiments.train.options import TrainOptions
from toddle.runs.store import FIGURES, ONLY_IN_MEMORY, REPORT_FILE, Store
from toddle.studies.playing.resume import reopen_study
from toddle.studies.playing.run import check_size, cluster_for

Totals = dict[str, Any]
_OUTGROWN = (
    "{} stays on the {} engine, where the run began. A job of the new size would repay compiling, if the task "
    "compiles. For that, begin a new run of this size with: {}"
)


def resume(run: Run | str | PathLike[str], **options: Any) -> Run:
    """Finish a run that was stopped, or extend it to a new total. The result is that of an unbroken run.

    A run that the first release began says where it differs from one.

    The options are those of `toddle resume`, as keywords. An evolve or train run also takes `callback`, and needs
    `method` again if the searcher was your own.
    """
    asked = parse(ResumeOptions, options)
    if (folder := run.folder if isinstance(run, Run) else run) is None:
        raise InputError(ONLY_IN_MEMORY)
    with silenced(asked.quiet), Store.open(folder, write=True) as store:
        totals = new_totals(store.record, asked)
        if store.record.finished and not totals:
            say("This run is finished. A new total extends it: see toddle resume --help.")
            return _with_missing_report(as_run(store), asked)
        reopen = _floor if store.record.on_hardware else _REOPEN[store.record.command]
        with reopen(store, asked, totals) as job:
            resumed = job.resume(store, asked, totals)
        if store.as_it_last_finished() is not store:  # Some cells failed, so the earlier tables and report stay.
            return resumed
        if not asked.report and (figures := Path(folder, FIGURES)).is_dir():
            from toddle.report.files import remove_stale

            # They would pass for figures of the run's present state.
            remove_stale(figures, ())
        return resumed.with_report(asked.report)


def _with_missing_report(run: Run, asked: ResumeOptions) -> Run:
    """A run is finished before its report is drawn, so a stop may have come between the two."""
    if run.folder is None or (run.folder / REPORT_FILE).exists():
        return run
    if asked.report:
        given: dict[str, Any] = {"task": asked.task, "env_args": asked.env_args, "wrappers": asked.wrappers}
        write_report(run, **(given if run.store.record.task else {}))
        return run
    return run.with_report(False)


@contextmanager
def _guess(store: Store, asked: ResumeOptions, totals: Totals) -> Iterator[Job]:
    """Reopen a guess run. The options that an earlier time limit lowered are decided afresh."""
    decided: Totals = {
        name: None for name in cast(list[str], store.record.summary.get("shortened", [])) if name != "samples"
    }
    with reopened(store, TimedGuessOptions, asked, totals | decided) as setup:
        if asked.seconds and not asked.samples:
            decided["samples"] = max(setup.options.samples or 0, guess.samples_with_room(setup.options))
            setup = setup.with_options(samples=decided["samples"])
        guess.check_size(setup.options)
        if totals and is_outgrown(setup.task, setup.choice, [(setup.options, 1)]):
            say(_OUTGROWN.format(setup.task.spec.label, setup.engine.name, "toddle guess"))
        yield replace(guessing(setup), decided=decided)


@contextmanager
def _search[Options: GenerationOptions](
    model: type[Options],
    open_state: Callable[[Setup[Options], Store], SearchState],
    store: Store,
    asked: ResumeOptions,
    totals: Totals,
) -> Iterator[Job]:
    """Reopen an evolve or train run."""
    with reopened(store, model, asked, _search_changes(store, totals)) as setup:
        budget = {} if setup.options.limited else _further_budget(setup, store)
        if budget:
            setup = setup.with_default_budget(budget)
        elif asked.limited:
            setup = replace(setup, choice=setup.choice.changed(default_budget=False))
        if totals and is_outgrown(setup.task, setup.choice, [(setup.options, 1)]):
            anew = f"toddle {store.record.command} --from {shlex.quote(str(store.folder))}"
            say(_OUTGROWN.format(setup.task.spec.label, setup.engine.name, anew))
        with closing(open_state(setup, store)) as search:
            _check_target_is_ahead(search, store)
            yield replace(searching(search, asked.callback), decided=budget, choice=setup.choice)


def _train(store: Store, asked: ResumeOptions, totals: Totals) -> AbstractContextManager[Job]:
    from toddle.experiments.train.state import open_training  # It loads LLVM, which a Raspberry Pi need not have.

    return _search(TrainOptions, open_training, store, asked, totals)


@contextmanager
def _floor(store: Store, asked: ResumeOptions, totals: Totals) -> Iterator[Job]:
    say("A robot's trials cannot be replayed, so toddle cannot tell whether the robot or its floor has changed.")
    if is_adaptation(store.record):
        with adapting_again(store, asked, totals) as job:
            yield job
        return
    with back_on_the_floor(store, asked, _search_changes(store, totals)) as setup:
        search = open_search(setup, store)
        _check_target_is_ahead(search, store)
        yield evolving_on_the_floor(search, asked.callback)


def _search_changes(store: Store, totals: Totals) -> Totals:
    """A checkpoint holds all that the search needs of the policy that it began from."""
    return totals | {"start_from": None} if "checkpoint" in store.names else totals


def _further_budget(setup: Setup[GenerationOptions], store: Store) -> dict[str, int]:
    """A search for a target with no limit gets the default one, beyond what it has spent."""
    return {name: limit + int(spent_toward(name, store.record) or 0) for name, limit in default_budget(setup).items()}


def _check_target_is_ahead(search: SearchState, store: Store) -> None:
    if search.target.reached and store.record.finished:
        raise InputError(f"This run has reached the target of {search.target.value:g}. Give a higher --target.")


@contextmanager
def _study(store: Store, asked: ResumeOptions, totals: Totals) -> Iterator[Job]:
    prepared = reopen_study(store, asked, totals)
    if not prepared.design.sizing:
        check_size(prepared)
    design = prepared.design
    for stored, task, group in zip(design.tasks, prepared.tasks, design.groups if totals else (), strict=False):
        runs, first = [(prepared.options[cell][0], design.seeds) for cell in group], design.cells[group[0]]
        if not design.fitted and is_outgrown(task, first.engine_choice, runs):
            say(_OUTGROWN.format(stored.label, first.resolved.engine, "toddle study"))
    with cluster_for(prepared):
        yield studying(prepared)


_REOPEN: dict[str, Callable[[Store, ResumeOptions, Totals], AbstractContextManager[Job]]] = {
    "guess": _guess,
    "evolve": partial(_search, EvolveOptions, open_search),
    "train": _train,
    "study": _study,
}

"""Taking up a stored run again, to finish or to extend it."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import Field

from toddle.core.errors import InputError
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import Budget, Count, parse
from toddle.experiments.limits import LIMITS
from toddle.experiments.options import Quiet, Ray, Report, Samples, SearchOptions, SecretOptions, Workers, option
from toddle.experiments.resume.first_release import continued_task, say_what_differs
from toddle.experiments.resume.unchanged import check_same_episodes, check_same_task, stored_returns
from toddle.experiments.setup import Setup, on_engine
from toddle.experiments.stored_task import check_same_arguments, check_same_wrappers, remake_task
from toddle.runs.store import RUN_FILE, Record, Store
from toddle.search.methods import OWN, method_name
from toddle.tasks.task import Task

_SEARCH_TOTALS = (*LIMITS, "target")
_TOTALS = {"guess": ("samples", "seconds"), "evolve": _SEARCH_TOTALS, "train": _SEARCH_TOTALS, "study": ("seeds",)}
_SPENT = {"budget": "episodes", "budget_steps": "steps"}
"""A total's counter in the record's progress, where that has another name."""


class ResumeOptions(SecretOptions):
    task: Any = option(None, "The run's task again, which is needed where it names Python code or a robot's file.")
    samples: Samples | None = option(None, "Guess: networks in all.")
    budget: Budget | None = option(
        None, "Evolve, train: episodes in all. Any new limit takes the place of all the old ones."
    )
    budget_steps: Budget | None = option(None, "Evolve, train: steps in all.")
    generations: Budget | None = option(None, "Evolve, train: generations in all.")
    seconds: Annotated[float, Field(gt=0)] | None = option(
        None, "Guess, evolve, train: seconds in all, those of the search so far included."
    )
    target: float | None = option(None, "Evolve, train: a new mean return to stop at.")
    seeds: Annotated[Count, Field(ge=1)] | None = option(None, "Study: repeats of each cell in all.")
    workers: Workers = None
    ray: Ray = None
    report: Report = True
    quiet: Quiet = False
    method: Any = option(None, "In Python: your own searcher again.")
    callback: Callable[..., object] | None = option(None, "In Python: called after each generation.")

    @property
    def limited(self) -> bool:
        """Whether a new limit of an evolve or train run is given."""
        return bool(self.model_dump(include=set(LIMITS), exclude_none=True))


def new_totals(record: Record, asked: ResumeOptions) -> dict[str, Any]:
    """Return the stored options that `asked` changes. A total that the run has passed, or does not have, is refused."""
    own = _TOTALS[record.command]
    given = _given_totals(asked)
    for name, total in given.items():
        if name not in own:
            raise InputError(f"This {record.command} run has no {_flag(name)}. Give {' or '.join(map(_flag, own))}.")
        if (spent := spent_toward(name, record)) is not None and total < spent:
            raise InputError(f"{_flag(name)} is the new total, and this run is at {spent:,.10g} already. Give more.")
    if own is _SEARCH_TOTALS and given:
        given = dict.fromkeys(LIMITS) | given
    if record.command == "guess" and "samples" in given:
        if "seconds" not in given and record.summary.get("shortened"):
            return given | {"seconds": None}  # With no more samples, this still plays the fresh episodes that were cut.
        if record.finished and given == {"samples": record.resolved.samples}:
            return {}
        given = {"seconds": None} | given
    return {name: total for name, total in given.items() if total != record.options.get(name)}


def spent_toward(total: str, record: Record) -> float | None:
    """Return how much of one of its totals, such as `budget`, the run has spent. None if it keeps no such count."""
    return cast(float | None, record.progress.get(_SPENT.get(total, total)))


def _given_totals(asked: ResumeOptions) -> dict[str, Any]:
    return asked.model_dump(include={name for names in _TOTALS.values() for name in names}, exclude_none=True)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def resumed_task(store: Store, spec: TaskSpec, asked: ResumeOptions, engines: Collection[str], name: str = "") -> Task:
    """Return one of a run's tasks, made again from what was stored and `asked`, with the code that it had.

    `name` takes the place of the task's own, for a study that numbers tasks with one name.
    """
    check_same_arguments(spec, asked.env_args)
    check_same_wrappers(spec, asked.wrappers)
    task = remake_task(spec, asked.task, asked.env_args, resume_command(store, asked), asked.wrappers)
    task = task.with_spec(name=name or task.spec.name)
    check_same_task(spec, task.spec, store.record)
    return continued_task(task, engines, asked.env_args) if store.record.first_version == 1 else task


def resume_command(store: Store, asked: ResumeOptions) -> str:
    flags = [f"{_flag(name)}={total}" for name, total in _given_totals(asked).items()]
    return shlex.join(["toddle", "resume", str(store.folder), *flags])


def stored_options[Options: SearchOptions](
    store: Store, model: type[Options], asked: ResumeOptions, changes: Mapping[str, Any]
) -> Options:
    options = {**store.record.options, **changes, "out": store.folder}
    options |= asked.model_dump(include={"workers", "ray", "report", "quiet"})
    method = store.record.resolved.method
    if asked.method is not None:
        if method_name(asked.method) != method:
            raise InputError("A run keeps its method. To change it, start a new run --from this one.")
        options["method"] = asked.method
    elif method.startswith(OWN):
        name = method.removeprefix(OWN)
        raise InputError(f"This run's searcher is your own. In Python, call toddle.resume(RUN, method={name}).")
    return parse(model, options, RUN_FILE)


def stored_task(store: Store) -> TaskSpec:
    if store.record.task is None:
        raise InputError(f"{RUN_FILE} names no task. Restore it from a copy.")
    return store.record.task


def with_stored_network[Options: SearchOptions](setup: Setup[Options], store: Store) -> Setup[Options]:
    """Return the setup with the run's own network. One taken `--from` a policy need not follow from the options."""
    stored, found = store.record.architecture, setup.architecture
    if stored is None and store.policy:
        stored = store.policy.architecture
    if stored is None:
        return setup
    if (stored.inputs, stored.outputs) != (found.inputs, found.outputs):
        raise InputError(
            f"This run's networks have {stored.inputs} inputs and {stored.outputs} outputs, but {setup.task.spec.name} "
            f"now needs {found.inputs} and {found.outputs}. Put the task back as it was, or start a new run."
        )
    return replace(setup, architecture=stored)


@contextmanager
def reopened[Options: SearchOptions](
    store: Store, model: type[Options], asked: ResumeOptions, changes: Mapping[str, Any]
) -> Iterator[Setup[Options]]:
    """Give the setup of a stored guess, evolve or train run, on the engine that it began on."""
    options = stored_options(store, model, asked, changes)
    task = resumed_task(store, stored_task(store), asked, [options.engine])
    if store.record.first_version == 1:
        say_what_differs(store.record, [options.engine], [stored_task(store)])
    check_same_episodes(store, 0, task, stored_returns(store.as_it_last_finished(), task))
    with on_engine(options, task, store.record.engine_choice) as setup:
        yield with_stored_network(setup, store)

"""From a study file to a study that is ready to run, with every refusal made before any work."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from toddle.core import limits
from toddle.core.arguments import stored_form
from toddle.core.errors import InputError, suggest
from toddle.core.files import plain
from toddle.core.randomness import draw_seed
from toddle.core.secrets import secrets_by_place
from toddle.engines.base import AuditFailure, Engine
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.options import SearchOptions
from toddle.experiments.setup import Setup, architecture_for, settle
from toddle.experiments.study import sizing
from toddle.experiments.study.design import Cell, Design, StudyTask
from toddle.experiments.study.engines import Engines
from toddle.experiments.study.file import RETURN, TIME_TO_SOLVE, Source
from toddle.experiments.study.grid import WHOLE_STUDY, Draft, Grid
from toddle.experiments.study.labels import TASK_OPTIONS, cell_label, distinct, task_labels
from toddle.experiments.study.object_names import stored_names
from toddle.runs.folder import check_unused
from toddle.search.methods import method_name
from toddle.tasks.names import name_of
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Task

_METRIC_TRIALS = 4, 100
"""The episodes that look for a metric: a few, and then more, since a task may report it only now and then."""


@dataclass(frozen=True)
class Prepared:
    design: Design
    tasks: list[Task]
    options: list[SearchOptions]
    """Each cell's options, resolved."""
    shared: SearchOptions
    """The options that all cells share, which are those in `WHOLE_STUDY`."""

    def setup(self, index: int, engines: Engines) -> Setup[Any]:
        cell, options = self.design.cells[index], self.options[index]
        task = self.tasks[cell.task]
        engine = engines.get(task, options.engine, cell.engine_choice)
        return settle(options, task, cell.architecture, engine, cell.engine_choice)


def prepare(source: Source, overrides: Mapping[str, Any], sized: bool = False) -> Prepared:
    """`overrides` are options for every cell, which take the place of the file's.

    If the study is `sized`, toddle chose the `samples` among them to suit the engines' speed.
    """
    file, grid = source.file, Grid(source, overrides)
    shared, drafts = grid.whole_study(), grid.cells()
    check_repeats(len(drafts), file.seeds)
    if file.fit_seconds and file.command != "guess":
        raise grid.error("fit_seconds", 'needs command = "guess". Give an evolve study a budget.')
    if shared.out:
        check_unused(shared.out)
    tasks, task_indices = _tasks(grid, drafts)
    _check_comparisons(grid, drafts, task_indices)
    setups: dict[int, Setup[Any]] = {}
    with Engines(shared.workers) as engines:
        for index in sorted(range(len(drafts)), key=task_indices.__getitem__):
            setup = _checked_setup(grid, drafts[index], tasks[task_indices[index]], engines)
            _check_metrics(grid, setup, engines, trial=task_indices.index(task_indices[index]) == index)
            setups[index] = setup.with_default_budget({}) if sized else setup
    seed = next(seed for seed in (shared.seed, file.seed, draw_seed()) if seed is not None)
    design = Design(
        title=file.title or (source.path.stem if source.path else "A study"),
        command=file.command,
        seeds=file.seeds,
        seed=seed,
        metrics=list(dict.fromkeys(file.metric)),
        tasks=_stored_tasks(tasks),
        cells=_stored_cells(drafts, task_indices, setups),
        source=source.name if source.path else None,
        text=source.text(),
        overrides=_stored(grid.given(), grid.given().model_fields_set),
        fit_seconds=file.fit_seconds,
        fitted=bool(file.fit_seconds),
    )
    return Prepared(design, tasks, [setups[index].options for index in range(len(drafts))], shared)


def check_repeats(cells: int, seeds: int) -> None:
    if cells * seeds > limits.MAX_REPEATS:
        raise InputError(
            f"seeds: {seeds:,} for each of {cells:,} cells is past the limit of {limits.MAX_REPEATS:,} repeats in all."
        )


@contextmanager
def _placed(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _tasks(grid: Grid, drafts: list[Draft]) -> tuple[list[Task], list[int]]:
    """The distinct tasks, and each cell's place among them."""
    tasks: list[Task] = []
    places: dict[tuple[str, str], int] = {}
    places_by_spec: dict[str, int] = {}  # tasks asked for in different words can turn out the same
    task_indices = []
    for draft, name in zip(drafts, stored_names([draft.options.task for draft in drafts], name_of), strict=True):
        source, *terms = (getattr(draft.options, option) for option in TASK_OPTIONS)
        if (asked := (name, json.dumps(stored_form(terms), sort_keys=True))) not in places:
            with _placed(grid.where(draft.entries, TASK_OPTIONS)):
                task = resolve_task(source, *terms)
            task = task if name == name_of(source) else task.with_spec(name=name)
            # A spec hides secrets, but tasks that differ in one are different tasks.
            secrets = sorted(map(repr, secrets_by_place(draft.options.env_args)))
            found = json.dumps([plain(task.spec.model_dump()), secrets], sort_keys=True)
            places[asked] = places_by_spec.setdefault(found, len(tasks))
            if places[asked] == len(tasks):
                tasks.append(task)
        task_indices.append(places[asked])
    return tasks, task_indices


def _check_comparisons(grid: Grid, drafts: list[Draft], task_indices: list[int]) -> None:
    count = 0
    for task_index in set(task_indices):
        flags = [draft.baseline for draft, place in zip(drafts, task_indices, strict=True) if place == task_index]
        baselines = sum(flags)
        count += (
            baselines * (len(flags) - baselines) if grid.source.file.baseline else len(flags) * (len(flags) - 1) // 2
        )
    if count > limits.MAX_COMPARISONS:
        problem = f"makes {count:,} comparisons; the limit is {limits.MAX_COMPARISONS:,}."
        raise grid.error("[vary]", f"{problem} Vary less, or name one cell as the baseline.")


def _checked_setup(grid: Grid, draft: Draft, task: Task, engines: Engines) -> Setup[Any]:
    options = draft.options
    with _placed(f'{grid.source.name}: the cell "{cell_label(draft.varied)}"'):
        architecture = architecture_for(task, options)
        engine = engines.get(task, options.engine)
        if not isinstance(options, EvolveOptions):
            return settle(options, task, architecture, engine)
        if not options.can_restart:
            raise InputError("every repeat needs its own searcher. Give its class, or a function that makes one.")
        # A target does not raise the default budget here, since a study pays for every repeat that misses it.
        setup = resolve(settle(options.model_copy(update={"target": None}), task, architecture, engine))
        setup = setup.with_options({"target": options.target})
        open_search(setup, lean=True)
        return setup


def _check_metrics(grid: Grid, setup: Setup[Any], engines: Engines, trial: bool) -> None:
    """Refuse a metric that the task lacks. With `trial`, some episodes are played to see which it has."""
    wanted = {name.removeprefix("-") for name in grid.source.file.metric} - {RETURN}
    if TIME_TO_SOLVE in wanted and setup.options.threshold is None and getattr(setup.options, "target", None) is None:
        raise grid.error("metric", f"{TIME_TO_SOLVE} needs a threshold or a target on {setup.task.spec.name}.")
    if trial and wanted - {TIME_TO_SOLVE}:
        try:
            known = _metrics_found(setup, setup.engine, wanted)
        except AuditFailure:
            if not setup.choice.may_fall_back:
                raise
            known = _metrics_found(setup, engines.get_real(setup.task), wanted)
        for name in sorted(wanted - known):
            raise grid.error("metric", f'"{name}" is not a metric of {setup.task.spec.name}. {suggest(name, known)}')


def _metrics_found(setup: Setup[Any], engine: Engine, wanted: set[str]) -> set[str]:
    known = {RETURN, TIME_TO_SOLVE}
    for episodes in _METRIC_TRIALS:
        if wanted - known:
            batch = replace(sizing.trial_batch(setup, episodes, 1), metrics=True, real=True)
            known.update(engine.play(batch).metrics)
    return known


def _stored(options: SearchOptions, names: set[str]) -> dict[str, Any]:
    values = plain(options.model_dump(include=names - set(WHOLE_STUDY)))
    return {name: value for name, value in values.items() if name != "task" or isinstance(value, str)}


def _stored_tasks(tasks: list[Task]) -> list[StudyTask]:
    return [
        StudyTask(label=label, **{name: getattr(task, name) for name in StudyTask.model_fields if name != "label"})
        for task, label in zip(tasks, task_labels([task.spec for task in tasks]), strict=True)
    ]


def _stored_cells(drafts: list[Draft], task_indices: list[int], setups: Mapping[int, Setup[Any]]) -> list[Cell]:
    labels = distinct(
        [f"{task_index}:{cell_label(draft.varied)}" for draft, task_index in zip(drafts, task_indices, strict=True)]
    )
    methods = stored_names([getattr(draft.options, "method", "") for draft in drafts], method_name)
    return [
        Cell(
            label=labels[index].partition(":")[2],
            task=task_indices[index],
            varied=draft.varied,
            baseline=draft.baseline,
            architecture=setups[index].architecture,
            options=_stored(setups[index].options, set(type(draft.options).model_fields))
            | ({"method": methods[index]} if methods[index] else {}),
            engine_choice=setups[index].choice,
        )
        for index, draft in enumerate(drafts)
    ]

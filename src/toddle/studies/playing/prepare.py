"""From a study file to a study that is ready to run, with every refusal made before any work."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from toddle.core import limits
from toddle.core.arguments import stored_form
from toddle.core.arrays import Arrays
from toddle.core.errors import InputError, suggest
from toddle.core.files import plain
from toddle.core.randomness import draw_seed
from toddle.core.secrets import secrets_by_place
from toddle.core.spaces import Box
from toddle.engines.base import Engine
from toddle.engines.choose import Worth
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.fallback import with_fallback
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.limits import LIMITS
from toddle.experiments.options import SearchOptions
from toddle.experiments.payoff import worth_of
from toddle.experiments.reference_episodes import record_reference
from toddle.experiments.setup import Setup, architecture_for, settle
from toddle.experiments.timing import trial_batch
from toddle.experiments.train.options import TrainOptions
from toddle.experiments.train.options import resolve as resolve_training
from toddle.runs.folder import check_unused
from toddle.runs.options import EngineChoice
from toddle.studies.design.assembly import stored_cells, stored_overrides, stored_tasks
from toddle.studies.design.file import RETURN, TIME_TO_SOLVE, StudyFile, StudySource
from toddle.studies.design.grid import Draft, StudyGrid
from toddle.studies.design.labels import TASK_OPTIONS, cell_label, stored_names
from toddle.studies.design.outside import outside_cells
from toddle.studies.design.stored import Design, Sizing
from toddle.studies.playing.engines import Engines
from toddle.tasks.loading.sources import name_of
from toddle.tasks.resolve import resolve_task
from toddle.tasks.task import Task

_METRIC_TRIALS = 4, 100
"""The episodes that look for a metric: a few, and then more, since a task may report it only now and then."""


@dataclass(frozen=True)
class Prepared:
    design: Design
    tasks: list[Task]
    options: list[list[SearchOptions]]
    """For each cell, its resolved options, or if it is tuned those of each candidate."""
    shared: SearchOptions
    """The options that all cells share, which are those in `WHOLE_STUDY`."""
    engines: Engines
    references: Sequence[Arrays | None] = ()
    """For each task, the reference episodes that a new study in a folder stores."""

    def setup(self, index: int, candidate: int = 0) -> Setup:
        cell, options = self.design.cells[index], self.options[index][candidate]
        task, network = self.tasks[cell.task], (cell.candidates[candidate] if cell.candidates else cell).architecture
        engine = self.engines.get(task, options.engine, cell.engine_choice)
        return settle(options, task, network, engine, cell.engine_choice)

    def changed(self, changes: Mapping[int, tuple[dict[str, Any], EngineChoice]]) -> Self:
        """Return the study with new options and a new choice of engine for some cells and their candidates."""
        cells, options = list(self.design.cells), list(self.options)
        for index, (values, choice) in changes.items():
            cell = cells[index]
            candidates = [each.changed(options=each.options | values) for each in cell.candidates]
            cells[index] = cell.changed(options=cell.options | values, engine_choice=choice, candidates=candidates)
            options[index] = [each.changed(**values) for each in options[index]]
        return replace(self, design=self.design.changed(cells=cells), options=options)

    def only(self, cells: Sequence[int]) -> Self:
        """Return the study of these cells, in this order."""
        design = self.design.changed(cells=[self.design.cells[index] for index in cells])
        return replace(self, design=design, options=[self.options[index] for index in cells])


@contextmanager
def prepare(source: StudySource, overrides: Mapping[str, Any]) -> Iterator[Prepared]:
    """Make a study ready to run, with `overrides` in place of the file's options. Its engines close at the end."""
    file, grid = source.file, StudyGrid(source, overrides)
    shared, drafts = grid.whole_study(), grid.cells()
    check_repeats(len(drafts), file.seeds)
    if file.fit_seconds and file.command != "guess":
        raise grid.error("fit_seconds", 'needs command = "guess". Give an evolve study a budget.')
    if (file.pilots or file.speeds) and not file.fit_seconds:
        raise grid.error("pilots" if file.pilots else "speeds", "needs fit_seconds, the time to share out.")
    if file.ladder and (file.command != "evolve" or file.vary or not file.variant):
        raise grid.error("ladder", "needs an evolve study with a [[variant]] for each method, and no [vary].")
    if shared.out:
        check_unused(shared.out)
    tasks, task_indices = _tasks(grid, drafts)
    drafts, task_indices = _playable(drafts, tasks, task_indices)
    sizing = _sizing(file, overrides, len(tasks))
    references = [record_reference(task) for task in tasks if shared.out]
    with Engines(shared.workers, _worths(file, drafts, tasks, task_indices)) as engines:
        setups: dict[int, list[Setup]] = {}
        for index in sorted(range(len(drafts)), key=task_indices.__getitem__):
            setups[index] = _checked_setups(grid, drafts[index], tasks[task_indices[index]], engines)
            check_metrics(grid, setups[index][0], engines, trial=task_indices.index(task_indices[index]) == index)
        in_order = [setups[index] for index in range(len(drafts))]
        design = Design(
            title=file.title or (source.path.stem if source.path else "A study"),
            command=file.command,
            seeds=file.seeds,
            seed=next(seed for seed in (shared.seed, file.seed, draw_seed()) if seed is not None),
            metrics=list(dict.fromkeys(file.metric)),
            tasks=stored_tasks(grid, tasks, drafts, task_indices),
            cells=stored_cells(drafts, task_indices, in_order, file.tune_seeds),
            source=source.name if source.path else None,
            text=source.text(),
            overrides=stored_overrides(grid),
            ladder=file.ladder,
            fit_seconds=file.fit_seconds,
            fitted=bool(file.fit_seconds),
            speeds=list(file.speeds or ()) if sizing else [],
            sizing=sizing,
        )
        design = design.changed(outside=outside_cells(grid, design))
        check_repeats(len(drafts), file.seeds, design.tuning_runs)
        check_comparisons(grid, design)
        options = [[each.options for each in own] for own in in_order]
        yield Prepared(design, tasks, options, shared, engines, references)


def _worths(
    file: StudyFile, drafts: list[Draft], tasks: list[Task], task_indices: list[int]
) -> list[tuple[Task, Worth]]:
    """Weigh all the runs of each task that leave the engine to `auto`, since they share one."""
    runs: list[list[tuple[SearchOptions, int]]] = [[] for _ in tasks]
    tuning_runs = file.tune_seeds * max(len(draft.candidates) for draft in drafts)
    for draft, index in zip(drafts, task_indices, strict=True):
        if draft.options.engine == "auto":
            runs[index].append((draft.options, file.seeds + tuning_runs * bool(draft.candidates)))
    seconds = file.fit_seconds and file.fit_seconds / len(tasks)
    return [(task, worth_of(task, own, seconds)) for task, own in zip(tasks, runs, strict=True)]


def _sizing(file: StudyFile, overrides: Mapping[str, Any], tasks: int) -> Sizing | None:
    if not file.fit_seconds or "samples" in overrides:
        return None
    if file.speeds and len(file.speeds) != 2 * tasks:
        raise InputError(f"speeds should have two numbers for each task, as toddle printed them: {2 * tasks} here.")
    return Sizing(pilots=file.pilots, timed=not file.speeds, given=sorted(overrides))


@contextmanager
def _placed(where: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from error


def _tasks(grid: StudyGrid, drafts: list[Draft]) -> tuple[list[Task], list[int]]:
    """Return the distinct tasks, and each cell's place among them."""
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


def _playable(drafts: list[Draft], tasks: list[Task], task_indices: list[int]) -> tuple[list[Draft], list[int]]:
    """Drop the cells that would sample continuous actions.

    Only discrete actions are sampled, so an axis of `stochastic` has no second value on the other tasks.
    """
    if len({draft.varied.get("stochastic") for draft in drafts}) < 2:
        return drafts, task_indices
    kept = [
        (draft, index)
        for draft, index in zip(drafts, task_indices, strict=True)
        if not (draft.options.stochastic and isinstance(tasks[index].action_space, Box))
    ]
    drafts, task_indices = [draft for draft, _ in kept], [index for _, index in kept]
    if not any(draft.options.stochastic for draft in drafts):
        others = [{key: text for key, text in draft.varied.items() if key != "stochastic"} for draft in drafts]
        drafts = [replace(draft, varied=varied) for draft, varied in zip(drafts, others, strict=True)]
    return drafts, task_indices


def _checked_setups(grid: StudyGrid, draft: Draft, task: Task, engines: Engines) -> list[Setup]:
    """Return the cell's setup, or one for each of its candidates, which share the budget of the first."""
    setups = []
    for label, options in draft.candidates or [("", draft.options)]:
        with _placed(f'{grid.source.name}: the cell "{cell_label(draft.varied)}"' + (label and f" with {label}")):
            setups.append(_checked_setup(options, task, engines))
    budget = setups[0].options.model_dump(include=set(LIMITS))
    return [setup.with_options(**budget) for setup in setups]


def _checked_setup(options: SearchOptions, task: Task, engines: Engines) -> Setup:
    architecture = architecture_for(task, options)
    engine = engines.get(task, options.engine)
    if not isinstance(options, GenerationOptions):
        return settle(options, task, architecture, engine)
    # A target does not raise the default budget here, since a study pays for every repeat that misses it.
    setup = settle(options.changed(target=None), task, architecture, engine)
    if not isinstance(options, EvolveOptions):
        return resolve_training(setup.narrowed(TrainOptions)).with_options(target=options.target)
    if not options.can_restart:
        raise InputError("every repeat needs its own searcher. Give its class, or a function that makes one.")
    evolving = resolve(setup.narrowed(EvolveOptions)).with_options(target=options.target)
    open_search(evolving, lean=True)
    return evolving


def check_repeats(cells: int, seeds: int, tuning_runs: int = 0) -> None:
    if cells * seeds + tuning_runs > limits.MAX_REPEATS:
        tuning = f", with {tuning_runs:,} tuning runs," if tuning_runs else ""
        raise InputError(
            f"seeds: {seeds:,} for each of {cells:,} cells{tuning} is past the limit of {limits.MAX_REPEATS:,} "
            "repeats in all."
        )


def check_comparisons(grid: StudyGrid, design: Design) -> None:
    if (count := len(design.pairs())) > limits.MAX_COMPARISONS:
        problem = f"makes {count:,} comparisons; the limit is {limits.MAX_COMPARISONS:,}."
        raise grid.error("[vary]", f"{problem} Vary less, or name one cell as the baseline.")


def check_metrics(grid: StudyGrid, setup: Setup, engines: Engines, trial: bool) -> None:
    """Refuse a metric that the task lacks. With `trial`, some episodes are played to see which metrics the task has."""
    wanted = {name.removeprefix("-") for name in grid.source.file.metric} - {RETURN}
    has_target = isinstance(setup.options, GenerationOptions) and setup.options.target is not None
    if TIME_TO_SOLVE in wanted and setup.options.threshold is None and not has_target:
        raise grid.error("metric", f"{TIME_TO_SOLVE} needs a threshold or a target on {setup.task.spec.name}.")
    if trial and wanted - {TIME_TO_SOLVE}:
        known = with_fallback(
            setup.engine,
            partial(_metrics_found, setup, wanted),
            lambda *_: engines.get_real(setup.task) if setup.choice.may_fall_back else None,
        )
        for name in sorted(wanted - known):
            raise grid.error("metric", f'"{name}" is not a metric of {setup.task.spec.name}. {suggest(name, known)}')


def _metrics_found(setup: Setup, wanted: set[str], engine: Engine) -> set[str]:
    known = {RETURN, TIME_TO_SOLVE}
    for episodes in _METRIC_TRIALS:
        if wanted - known:
            batch = replace(trial_batch(setup, episodes, 1), metrics=True, real=True)
            known.update(engine.play(batch).metrics)
    return known

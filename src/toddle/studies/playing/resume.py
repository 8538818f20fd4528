"""Taking up a stored study again."""

import shlex
from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from toddle.core.arguments import missing_secrets
from toddle.core.errors import InputError
from toddle.core.randomness import Stream
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.experiments.champion import fresh_batch
from toddle.experiments.resume.first_release import say_what_differs
from toddle.experiments.resume.reopen import ResumeOptions, resume_command, resumed_task
from toddle.experiments.resume.unchanged import StoredReturns, check_same_episodes
from toddle.experiments.stored_task import check_same_arguments, same_wrappers
from toddle.runs.store import RUN_FILE, Store
from toddle.search.methods import OWN, method_name
from toddle.studies.design.entries import MODELS, model_of
from toddle.studies.design.file import read_study
from toddle.studies.design.grid import Draft, StudyGrid
from toddle.studies.design.labels import given_again
from toddle.studies.design.stored import Design
from toddle.studies.playing.engines import Engines
from toddle.studies.playing.prepare import Prepared, check_repeats
from toddle.studies.results.rows import Results
from toddle.tasks.loading.sources import name_of, names_same_task
from toddle.tasks.resolve import needs_naming
from toddle.tasks.task import Task


def reopen_study(store: Store, asked: ResumeOptions, totals: Mapping[str, Any]) -> Prepared:
    """Make a stored study ready to run. Its Python tasks and the user's searchers must be given again."""
    check_repeats(len(Design.of(store).cells), totals.get("seeds", 0))
    design = parse(Design, {**store.record.options, **totals}, RUN_FILE)
    model, specs = MODELS[design.command], [task.spec for task in design.tasks]
    drafts = _drafts(asked.task)
    sources = [draft.options.task for draft in drafts] if drafts else _listed(asked.task)
    named = given_again(sources, name_of, {spec.name for spec in specs})
    _check_arguments_are_used(specs, asked.env_args)
    tasks = [_task(store, design, index, asked, named, drafts) for index in range(len(specs))]
    stored_methods = dict.fromkeys(cell.resolved.method for cell in design.cells)
    methods = given_again(_listed(asked.method), method_name, stored_methods)
    own = [name for name in stored_methods if name.startswith(OWN)]
    if any(name not in methods for name in own):
        listed = ", ".join(name.removeprefix(OWN).partition(" #")[0] for name in own)
        raise InputError(f"A searcher is your own. In Python, call toddle.resume(RUN, method=[{listed}]).")
    options = []
    for cell in design.cells:
        method = {"method": methods[name]} if (name := cell.resolved.method) in own else {}
        stored = [each.options for each in cell.candidates] or [cell.options]
        options.append(
            [parse(model_of(design.command, each), each | method | {"report": False}, RUN_FILE) for each in stored]
        )
    shared = parse(model, asked.model_dump(include={"workers", "ray", "report", "quiet"}) | {"out": store.folder})
    if store.record.first_version == 1:
        say_what_differs(store.record, {each[0].engine for each in options}, specs)
    results = Results(store.as_it_last_finished())
    for number, task in enumerate(tasks):
        check_same_episodes(store, number, task, _champion_returns(results, number))
    return Prepared(design, tasks, options, shared, Engines(shared.workers))


def _champion_returns(results: Results, task: int) -> list[StoredReturns]:
    """Return the score of the best repeat of the task's first cell that has any, unless some of its episodes failed."""
    for cell in results.played(results.design.groups[task])[:1]:
        table, best = results.tables[cell], results.best_repeat(cell)
        if not table["failures"][best]:
            seed, episodes = int(table["seed"][best]), int(results.champion_episodes(cell)[best])
            batch = fresh_batch(results.policy(cell, best), seed, Stream.FINAL, episodes)
            return [StoredReturns(batch, table["score"][[best]], results.design.cells[cell].resolved.engine)]
    return []


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _drafts(given: Any) -> list[Draft]:
    """Return the cells of the study file, if that was given. It stands for all the tasks and secrets that it names."""
    if not (isinstance(given, str | PathLike) and fspath(given).endswith(".toml")):
        return []
    return StudyGrid(read_study(given), {}).cells()


def _check_arguments_are_used(specs: list[TaskSpec], env_args: Mapping[str, Any]) -> None:
    unused = {name: value for name, value in env_args.items() if not any(name in spec.env_args for spec in specs)}
    check_same_arguments(specs[0], unused)


def _task(
    store: Store, design: Design, index: int, asked: ResumeOptions, sources: Mapping[str, Any], drafts: list[Draft]
) -> Task:
    spec = design.tasks[index].spec
    source = sources.get(spec.name, next((each for each in sources.values() if names_same_task(each, spec)), None))
    with_file = f"{resume_command(store, asked)} --task {shlex.quote(design.source or 'STUDY.toml')}"
    coded = {task.spec.label for task in design.tasks if task.spec.names_code}
    offered = [asked.wrappers, *(draft.options.wrappers for draft in drafts)]
    wrappers = next((each for each in offered if same_wrappers(spec, each)), asked.wrappers if len(coded) == 1 else [])
    wrappers = wrappers if spec.wrappers_name_code else []
    if needs_naming(spec, source, wrappers) and len(coded) > 1:
        raise InputError(
            "This study's tasks are Python code, which toddle never runs on a stored file's word. If you trust its "
            f"study file, run:\n  {with_file}"
        )
    given = {name: value for name, value in asked.env_args.items() if name in spec.env_args}
    env_args = _secrets_in_file(design, index, drafts)
    if missing_secrets(spec.env_args) and not env_args and sum(task.spec == spec for task in design.tasks) > 1:
        raise InputError(f"This study's tasks differ in a secret, which only its study file holds. Run:\n  {with_file}")
    engines = {design.cells[cell].resolved.engine for cell in design.groups[index]}
    own = asked.changed(task=source, env_args=env_args | given, wrappers=wrappers)
    return resumed_task(store, spec, own, engines, spec.name if spec.name in sources else "")


def _secrets_in_file(design: Design, index: int, drafts: list[Draft]) -> dict[str, Any]:
    """Return the arguments with secrets that the study file gives to a task, found by the place of its first cell."""
    spec = design.tasks[index].spec
    own = drafts[design.groups[index][0] :][:1] if len(drafts) == len(design.cells) else []
    wanted = {place[0] for place in missing_secrets(spec.env_args)} - set(design.overrides.get("env_args", ()))
    return {
        name: value
        for draft in own
        if names_same_task(draft.options.task, spec)
        for name, value in draft.options.env_args.items()
        if name in wanted
    }

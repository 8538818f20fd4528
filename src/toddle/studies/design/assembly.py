"""Assembling the stored tasks and cells of a study from its drafts and their setups."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from toddle.core.files import plain
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.options import SearchOptions
from toddle.experiments.setup import Setup
from toddle.search.methods import method_name
from toddle.studies.design.entries import WHOLE_STUDY
from toddle.studies.design.grid import Draft, StudyGrid
from toddle.studies.design.labels import cell_label, describe, distinct, stored_names, task_labels, value_text
from toddle.studies.design.outside import not_one_task, tasks_called
from toddle.studies.design.stored import Candidate, Cell, StudyTask
from toddle.tasks.task import Task


def stored_overrides(grid: StudyGrid) -> dict[str, Any]:
    tasks = [task for task in grid.asked_tasks if isinstance(task, str)]
    return _stored(grid.given(), grid.given().model_fields_set) | ({"task": tasks} if tasks else {})


def _stored(options: SearchOptions, names: set[str]) -> dict[str, Any]:
    values = plain(options.model_dump(include=names - set(WHOLE_STUDY)))
    return {name: value for name, value in values.items() if name != "task" or isinstance(value, str)}


def stored_tasks(grid: StudyGrid, tasks: list[Task], drafts: list[Draft], task_indices: list[int]) -> list[StudyTask]:
    specs, groups = [task.spec for task in tasks], _by_task(drafts, task_indices)
    labels = distinct([own[0].task_name or label for own, label in zip(groups, task_labels(specs), strict=True)])
    by_variant = _variants_name_tasks(groups)
    given = [own[0].task_name or (by_variant and own[0].variant.name) for own in groups]
    names = distinct([name or label for name, label in zip(given, task_labels(specs, short=True), strict=True)])
    facts = ("spec", "action_space", "reproducible")
    stored = [
        StudyTask(
            label=label, name=name, observation_space=task.input_space, **{fact: getattr(task, fact) for fact in facts}
        )
        for task, label, name in zip(tasks, labels, names, strict=True)
    ]
    for name, (worst, best) in grid.source.file.normalise.items():
        if worst == best:
            raise grid.error("[normalise]", f'"{name}" needs two different scores: those that count as 0 and as 1.')
        if len(found := tasks_called(name, stored)) == 1:
            stored[found[0]] = stored[found[0]].changed(score_range=(worst, best))
        elif found or not grid.narrowed:
            raise grid.error("[normalise]:", not_one_task(name, stored))
    return stored


def stored_cells(
    drafts: list[Draft], task_indices: list[int], setups: list[list[Setup]], tune_seeds: int
) -> list[Cell]:
    labels = _distinct_within_tasks([cell_label(draft.varied) for draft in drafts], task_indices)
    headings = _distinct_within_tasks(_headings(drafts, task_indices), task_indices)
    searchers = [own[0].options.method if isinstance(own[0].options, GenerationOptions) else "" for own in setups]
    methods = stored_names(searchers, method_name)
    tuning_runs = tune_seeds * max(len(draft.candidates) for draft in drafts)
    cells = []
    for index, (draft, own) in enumerate(zip(drafts, setups, strict=True)):
        method = {"method": methods[index]} if methods[index] else {}
        options = [_stored(setup.options, set(type(draft.options).model_fields)) | method for setup in own]
        # Every tuned cell has the same number of runs, and deals them out to its candidates in turn.
        runs = [len(range(place, tuning_runs, len(own))) for place in range(len(own))]
        candidates = [
            Candidate(label=label, architecture=own[place].architecture, options=options[place], runs=runs[place])
            for place, (label, _) in enumerate(draft.candidates)
        ]
        cells.append(
            Cell(
                label=labels[index],
                heading=None if headings[index] == labels[index] else headings[index],
                task=task_indices[index],
                varied=draft.varied,
                baseline=draft.baseline,
                architecture=own[0].architecture,
                options=options[0],
                engine_choice=own[0].choice,
                candidates=candidates,
            )
        )
    return cells


def _distinct_within_tasks(names: list[str], task_indices: list[int]) -> list[str]:
    keyed = distinct([f"{task}:{name}" for name, task in zip(names, task_indices, strict=True)])
    return [name.partition(":")[2] for name in keyed]


def _headings(drafts: Sequence[Draft], task_indices: Sequence[int]) -> list[str]:
    """Return names for the cells that hold across tasks, so that a table can have one column for each method.

    A heading is the cell's label, less those options of its variant that are the same throughout each task.
    """
    groups = _by_task(drafts, task_indices)
    if len(groups) == 1:
        return [cell_label(draft.varied) for draft in drafts]

    def varies(key: str) -> bool:
        return any(len({value_text(draft.variant.values.get(key)) for draft in group}) > 1 for group in groups)

    telling = set(filter(varies, {entry.key for draft in drafts for entry in draft.variant.entries}))
    names_tasks, headings = _variants_name_tasks(groups), []
    for draft in drafts:
        name = None if names_tasks else draft.variant.name
        variant = name or describe(entry for entry in draft.variant.entries if entry.key in telling)
        headings.append(cell_label(draft.varied | {"variant": variant}))
    return headings


def _by_task(drafts: Sequence[Draft], task_indices: Sequence[int]) -> list[list[Draft]]:
    groups = defaultdict(list)
    for draft, task in zip(drafts, task_indices, strict=True):
        groups[task].append(draft)
    return [groups[task] for task in sorted(groups)]


def _variants_name_tasks(groups: list[list[Draft]]) -> bool:
    """Return whether there are several tasks, and each has one variant, which no other task has."""
    names = [{draft.variant.name for draft in group} for group in groups]
    given = [name for own in names for name in own if name]
    return len(groups) > 1 and all(len(own) == 1 for own in names) and len(set(given)) == len(given)

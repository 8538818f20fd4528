"""Names that hold across a study's tasks, so that a table can have a row for each task and a column for each method."""

from collections import defaultdict
from collections.abc import Sequence

from toddle.studies.design.grid import Draft
from toddle.studies.design.labels import cell_label, describe, value_text


def cell_headings(drafts: Sequence[Draft], task_indices: Sequence[int]) -> list[str]:
    """Each cell's label, less the options of its variant that only go with its task."""
    groups = _by_task(drafts, task_indices)
    if len(groups) == 1:
        return [cell_label(draft.varied) for draft in drafts]
    keys = {entry.key for draft in drafts for entry in draft.variant.entries}
    telling = {
        key
        for key in keys
        if any(len({value_text(draft.variant.values.get(key)) for draft in group}) > 1 for group in groups)
    }
    names_tasks, headings = _variants_name_tasks(groups), []
    for draft in drafts:
        name = None if names_tasks else draft.variant.name
        variant = name or describe(entry for entry in draft.variant.entries if entry.key in telling)
        headings.append(cell_label(draft.varied | {"variant": variant}))
    return headings


def task_names(drafts: Sequence[Draft], task_indices: Sequence[int]) -> list[str | None]:
    """The name that the user gave each task: in its [[task]], or in a variant that stands for the task alone."""
    groups = _by_task(drafts, task_indices)
    from_variants = _variants_name_tasks(groups)
    return [group[0].task_name or (group[0].variant.name if from_variants else None) for group in groups]


def _by_task(drafts: Sequence[Draft], task_indices: Sequence[int]) -> list[list[Draft]]:
    groups = defaultdict(list)
    for draft, task in zip(drafts, task_indices, strict=True):
        groups[task].append(draft)
    return [groups[task] for task in sorted(groups)]


def _variants_name_tasks(groups: list[list[Draft]]) -> bool:
    """Whether there are several tasks, and each has one variant, which no other task has."""
    names = [{draft.variant.name for draft in group} for group in groups]
    given = [name for own in names for name in own if name]
    return len(groups) > 1 and all(len(own) == 1 for own in names) and len(set(given)) == len(given)

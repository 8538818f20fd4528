"""Seeing by a replay whether a task has changed, which shows what no hash of its code can."""

from collections.abc import Sequence

from toddle.core.console import say, signs_of_life
from toddle.core.errors import InputError
from toddle.experiments.reference_episodes import (
    differs_between_processes,
    first_difference,
    is_toddles_own,
    record_reference,
    reference_name,
)
from toddle.experiments.stored_returns import StoredReturns, replay
from toddle.runs.store import Store
from toddle.tasks.task import Task


def check_same_episodes(store: Store, number: int, task: Task, returns: Sequence[StoredReturns]) -> None:
    """Replay what is stored of the run's task with that number. If it has no reference episodes, they are put now."""
    if is_toddles_own(task):
        return
    name, reference = task.spec.label, store.get(reference_name(number))
    if not (reference or task.reproducible):
        say(f"No seed fixes the episodes of {name}, so they cannot be replayed to see whether its data has changed.")
        return
    with signs_of_life("Replaying stored episodes"):
        difference, replays = first_difference(task, reference) if reference else None, []
        # The first release played with other seeds and bounds, and `first_release.py` judges its returns.
        if not difference and task.reproducible and store.record.first_version > 1:
            replays = [replay(task, each) for each in returns]
        if found := next(filter(None, [difference, *(each.difference for each in replays)]), None):
            if not differs_between_processes(task):
                raise changed_task(f"{name}, or data that it reads, has changed since this run began: {found}")
            say(f"Each process plays other episodes of {name}, so toddle cannot tell whether it has changed.")
            return
        if not reference and (recorded := record_reference(task)):
            store.put(reference_name(number), **recorded)
    if not (reference or any(each.agrees for each in replays)):
        say(f"This run's episodes of {name} cannot be replayed, so toddle cannot tell whether it has changed.")


def changed_task(change: str) -> InputError:
    return InputError(f"{change}. Put it back as it was, or start a new run; evolve can start --from this one.")

"""A study file's bundles of options that go together: its [[variant]] and [[task]] tables."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from toddle.experiments.evolve.options import LIMITS
from toddle.studies.design.entries import GIVEN, Entry, EntryReader
from toddle.studies.design.labels import describe, sets_task

_NOT_TUNED = (*LIMITS, "target", "samples", "final_episodes", "engine", "method")


class Bundle(NamedTuple):
    name: str | None = None
    """As the user gave it."""
    entries: tuple[Entry, ...] = ()
    tune: tuple[Entry, ...] = ()
    """Entries whose values are lists to tune over."""

    @property
    def label(self) -> str:
        return describe(self.entries) if self.name is None else self.name

    @property
    def values(self) -> dict[str, Any]:
        return {entry.key: entry.value for entry in (*self.entries, *self.tune)}


def read_variants(reader: EntryReader, overridden: set[str]) -> list[Bundle]:
    """Variants that differed only in what is overridden become one."""
    variants: list[Bundle] = []
    for number, table in enumerate(reader.source.file.variant or [], 1):
        place = f"[[variant]] {number}"
        whole = _bundle(reader, place, {key: value for key, value in table.items() if key != "tune"})
        # A variant's limit, threshold and arguments belong to its own task.
        replaced = "task" in overridden and "task" in table
        kept = [each for each in whole.entries if each.key not in overridden and not (replaced and sets_task(each.key))]
        tune = _tuned_lists(reader, f"[variant.tune] of {place}", table.get("tune", {}), overridden)
        variant = Bundle(whole.name, tuple(kept), tune)
        if len(kept) == len(whole.entries) or variant.values not in [each.values for each in variants]:
            variants.append(variant)
    untuned = {variant.label for variant in variants if not variant.tune}
    return [
        variant._replace(name=f"{variant.label}, tuned".lstrip(", "))
        if variant.tune and variant.name is None and variant.label in untuned
        else variant
        for variant in variants
    ]


def read_tasks(reader: EntryReader, asked: list[Any], overridden: set[str]) -> list[Bundle]:
    """The file's tasks, or those `asked` for. One that the file has too keeps the file's options."""
    tables = enumerate(reader.source.file.task or [], 1)
    tasks = [_bundle(reader, f"[[task]] {number}", table) for number, table in tables]
    if asked:
        tasks = [bundle for task in asked for bundle in _tasks_named(reader, task, tasks)]
    dropped = overridden - {"task"}
    return [task._replace(entries=tuple(each for each in task.entries if each.key not in dropped)) for task in tasks]


def _tasks_named(reader: EntryReader, task: Any, known: list[Bundle]) -> list[Bundle]:
    (entry,) = reader.read(GIVEN, {"task": task})
    return [each for each in known if entry.value in (each.name, each.values.get("task"))] or [Bundle(None, (entry,))]


def _bundle(reader: EntryReader, place: str, table: Mapping[str, Any]) -> Bundle:
    if not isinstance(name := table.get("name"), str | None):
        raise reader.error(place, f"name should be text, not {name!r:.60}.")
    return Bundle(name, tuple(reader.read(place, {key: value for key, value in table.items() if key != "name"})))


def _tuned_lists(reader: EntryReader, place: str, table: Any, overridden: set[str]) -> tuple[Entry, ...]:
    if not isinstance(table, Mapping):
        raise reader.error(place, "should be a table of lists, such as settings.sigma = [0.1, 0.3].")
    lists = reader.lists(place, table, overridden)
    for key in (entry.key for entry in lists):
        if sets_task(key) or key in _NOT_TUNED or (key == "episodes" and reader.source.file.command == "guess"):
            problem = "Candidates share their task, method and budget. Use [vary] or another [[variant]]."
            raise reader.error(place, f'cannot tune "{key}". {problem}')
    return tuple(lists)

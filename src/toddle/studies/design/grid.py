"""From a study file to its cells: every combination of its tasks, its varied options and its variants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

from toddle.core import limits
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments.limits import LIMITS
from toddle.experiments.options import SearchOptions
from toddle.learning.settings import PPO
from toddle.search.methods import METHODS
from toddle.studies.design.entries import GIVEN, TABLES, WHOLE_STUDY, Entry, EntryReader, model_of, nested
from toddle.studies.design.file import StudySource
from toddle.studies.design.labels import describe, sets_task

_NOT_TUNED = (*LIMITS, "target", "samples", "final_episodes", "engine", "method")


class Bundle(NamedTuple):
    """Options that go together: one [[variant]] or [[task]] table."""

    name: str | None = None
    entries: tuple[Entry, ...] = ()
    tune: tuple[Entry, ...] = ()
    """The value of each of these entries is a list to tune over."""

    @property
    def label(self) -> str:
        return describe(self.entries) if self.name is None else self.name

    @property
    def values(self) -> dict[str, Any]:
        return {entry.key: entry.value for entry in (*self.entries, *self.tune)}


def _read_variants(reader: EntryReader, overridden: set[str]) -> list[Bundle]:
    """Return the file's variants. Those that differed only in an overridden option become one."""
    variants: list[Bundle] = []
    for number, table in enumerate(reader.source.file.variant or [], 1):
        place = f"[[variant]] {number}"
        whole = _bundle(reader, place, table, "tune")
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


def _read_tasks(reader: EntryReader, asked: list[Any], overridden: set[str]) -> list[Bundle]:
    """Return the tasks `asked` for, or else the file's. A task that the file has too keeps its options there."""
    tables = enumerate(reader.source.file.task or [], 1)
    tasks = [_bundle(reader, f"[[task]] {number}", table) for number, table in tables]
    if asked:
        tasks = [bundle for task in asked for bundle in _tasks_named(reader, task, tasks)]
    dropped = overridden - {"task"}
    return [task._replace(entries=tuple(each for each in task.entries if each.key not in dropped)) for task in tasks]


def _tasks_named(reader: EntryReader, task: Any, known: list[Bundle]) -> list[Bundle]:
    (entry,) = reader.read(GIVEN, {"task": task})
    return [each for each in known if entry.value in (each.name, each.values.get("task"))] or [Bundle(None, (entry,))]


def _bundle(reader: EntryReader, place: str, table: Mapping[str, Any], *skipped: str) -> Bundle:
    if not isinstance(name := table.get("name"), str | None):
        raise reader.error(place, f"name should be text, not {name!r:.60}.")
    options = {key: value for key, value in table.items() if key not in ("name", *skipped)}
    return Bundle(name, tuple(reader.read(place, options)))


def _tuned_lists(reader: EntryReader, place: str, table: Any, overridden: set[str]) -> tuple[Entry, ...]:
    if not isinstance(table, Mapping):
        raise reader.error(place, "should be a table of lists, such as settings.sigma = [0.1, 0.3].")
    lists = reader.lists(place, table, overridden)
    for key in (entry.key for entry in lists):
        if sets_task(key) or key in _NOT_TUNED or (key == "episodes" and reader.source.file.command == "guess"):
            problem = "Candidates share their task, method and budget. Use [vary] or another [[variant]]."
            raise reader.error(place, f'cannot tune "{key}". {problem}')
    return tuple(lists)


@dataclass(frozen=True)
class Draft:
    """A cell whose options are valid, before its task is known."""

    options: SearchOptions
    entries: dict[str, Entry]
    varied: dict[str, str]
    """The cell's value on each axis of the grid, as text."""
    baseline: bool
    variant: Bundle
    task_name: str | None
    """The name in the cell's [[task]]."""
    candidates: list[tuple[str, SearchOptions]]
    """The label and options of each candidate, if the cell is tuned. The cell has the options of the first."""


class StudyGrid:
    """`overrides` are options for every cell, which take the place of the file's. Their `task` may be a list."""

    def __init__(self, source: StudySource, overrides: Mapping[str, Any]) -> None:
        self.source, self.reader, file = source, EntryReader(source), source.file
        overrides, self.asked_tasks = dict(overrides), []
        if isinstance(overrides.get("task"), list | tuple):
            self.asked_tasks = list(overrides.pop("task"))
        elif file.task and "task" in overrides:
            self.asked_tasks = [overrides.pop("task")]
        given = self.reader.read(GIVEN, overrides)
        self._fixed = [*self.reader.read("[options]", file.options), *given]
        overridden = {entry.key for entry in given} | ({"task"} if self.asked_tasks else set())
        lists = self.reader.lists("[vary]", file.vary, overridden)
        if file.variant == []:
            raise self.error("variant", "is an empty list. Leave it out, or add a [[variant]].")
        self._tasks = _read_tasks(self.reader, self.asked_tasks, overridden)
        self._variants = _read_variants(self.reader, overridden)
        self._check_size(lists)
        self._axes = self.reader.axes(lists)

    @property
    def outside_baseline(self) -> str | None:
        """Return the file's baseline if it names a method among the outside results, or else None."""
        baseline = self.source.file.baseline or {}
        method = baseline.get("method") if self.source.file.outside and len(baseline) == 1 else None
        if not isinstance(method, str):
            return None
        choices = (entry for axis in self._axes.values() for choice in axis for entry in choice)
        entries = [*self._fixed, *choices, *(entry for each in self._tasks + self._variants for entry in each.entries)]
        is_own = method in METHODS or (method == PPO and ("method", PPO) in (entry[1:] for entry in entries))
        return None if is_own else method

    @property
    def narrowed(self) -> bool:
        """Return whether tasks were given that take the place of the file's."""
        return bool(self.asked_tasks) or "task" in self.given().model_fields_set

    def whole_study(self) -> SearchOptions:
        return parse(self.reader.model, {entry.key: entry.value for entry in self._fixed if entry.key in WHOLE_STUDY})

    def given(self) -> SearchOptions:
        """Return options in which only the overrides are set."""
        return self.reader.model.model_construct(**nested(entry for entry in self._fixed if entry.place == GIVEN))

    def cells(self) -> list[Draft]:
        baseline = [] if self.outside_baseline else self.reader.read("baseline", self.source.file.baseline or {})
        grid = product(self._tasks or [Bundle()], product(*self._axes.values()), self._variants or [Bundle()])
        cells = [self._cell(task, choices, variant, baseline) for task, choices, variant in grid]
        count = sum(cell.baseline for cell in cells)
        if baseline and (not count or (count == len(cells) and not self.source.file.outside)):
            raise self.error("baseline", f"matches {'every' if count else 'no'} cell. Give the options of some cells.")
        return cells

    def error(self, place: str, problem: str) -> InputError:
        return self.reader.error(place, problem)

    def where(self, entries: Mapping[str, Entry], options: Iterable[str]) -> str:
        """Return the file's name and the places in it that set any of `options`, to begin an error's message."""
        places = dict.fromkeys(entry.place for key, entry in entries.items() if key.partition(".")[0] in options)
        return ": ".join(filter(None, [self.source.name, " with ".join(places)]))

    def _check_size(self, lists: list[Entry]) -> None:
        """Refuse a grid with too many cells. Each candidate of a tuned variant counts as one."""
        variants = sum(prod(len(entry.value) for entry in variant.tune) for variant in self._variants)
        count = prod(len(entry.value) for entry in lists) * (variants or 1) * (len(self._tasks) or 1)
        if count > limits.MAX_CELLS:
            place = "[variant.tune]" if variants > len(self._variants) else "[vary]"
            raise self.error(place, f"makes {count:,} cells; the limit is {limits.MAX_CELLS:,}. Vary less.")

    def _cell(self, task: Bundle, choices: Sequence[list[Entry]], variant: Bundle, baseline: list[Entry]) -> Draft:
        own = [*(entry for choice in choices for entry in choice), *task.entries, *variant.entries]
        entries, candidates = self._merged(own), []
        tuned = self.reader.axes(variant.tune)
        for values in product(*tuned.values()) if tuned else ():
            chosen = [entry for value in values for entry in value]
            candidates.append((describe(chosen), self._options(self._merged([*own, *chosen]))))
        options = candidates[0][1] if candidates else self._options(entries)
        varied = {key: describe(choice, key) for key, choice in zip(self._axes, choices, strict=True)}
        varied |= {"variant": variant.label} if self._variants else {}
        matches = bool(baseline) and all(_value(options, entry.key) == entry.value for entry in baseline)
        return Draft(options, entries, varied, matches, variant, task.name, candidates)

    def _merged(self, own: list[Entry]) -> dict[str, Entry]:
        """Return a cell's entries by key. Its own take the place of those that all cells share."""
        places: dict[str, str] = {}
        for place, key, _ in own:
            if places.setdefault(key, place) != place:
                raise self.error(place, f'sets "{key}", which {places[key]} also sets. Keep one.')
        return {entry.key: entry for entry in (*self._fixed, *own) if entry.key not in WHOLE_STUDY}

    def _options(self, entries: Mapping[str, Entry]) -> SearchOptions:
        if "task" not in entries:
            raise self.error("names", "no task. Set task in [options], or give --task.")
        values = nested(entries.values()) | {"report": False}
        return parse(model_of(self.source.file.command, values), values, self.where(entries, TABLES))


def _value(options: SearchOptions, key: str) -> Any:
    name, _, item = key.partition(".")
    return getattr(options, name).get(item) if item else getattr(options, name)

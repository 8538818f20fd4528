"""From a study file to its cells: every combination of its tasks, its varied options and its variants."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from toddle.core import limits
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments.options import SearchOptions
from toddle.search.methods import METHODS
from toddle.studies.design.bundles import Bundle, read_tasks, read_variants
from toddle.studies.design.entries import GIVEN, TABLES, WHOLE_STUDY, Entry, EntryReader, nested
from toddle.studies.design.file import Source
from toddle.studies.design.labels import describe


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
    """If the cell is tuned, each candidate's label and options. The cell has the options of the first."""


class Grid:
    """`overrides` are options for every cell, which take the place of the file's. Their `task` may be a list."""

    def __init__(self, source: Source, overrides: Mapping[str, Any]) -> None:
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
        self._tasks = read_tasks(self.reader, self.asked_tasks, overridden)
        self._variants = read_variants(self.reader, overridden)
        self._check_size(lists)
        self._axes = self.reader.axes(lists)

    @property
    def outside_baseline(self) -> str | None:
        """The method among the outside results that the file names as its baseline."""
        baseline = self.source.file.baseline or {}
        method = baseline.get("method") if self.source.file.outside and len(baseline) == 1 else None
        return method if isinstance(method, str) and method not in METHODS else None

    @property
    def narrowed(self) -> bool:
        """Whether the tasks that were given take the place of the file's."""
        return bool(self.asked_tasks) or "task" in self.given().model_fields_set

    def whole_study(self) -> SearchOptions:
        return parse(self.reader.model, {entry.key: entry.value for entry in self._fixed if entry.key in WHOLE_STUDY})

    def given(self) -> SearchOptions:
        """The overrides, as the fields that are set."""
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
        """The file, and the places in it that set any of `options` for a cell."""
        places = dict.fromkeys(entry.place for key, entry in entries.items() if key.partition(".")[0] in options)
        return ": ".join(filter(None, [self.source.name, " with ".join(places)]))

    def _check_size(self, lists: list[Entry]) -> None:
        """Each candidate of a tuned variant counts as a cell."""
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
        """A cell's own entries, over those that all cells share."""
        places: dict[str, str] = {}
        for place, key, _ in own:
            if places.setdefault(key, place) != place:
                raise self.error(place, f'sets "{key}", which {places[key]} also sets. Keep one.')
        return {entry.key: entry for entry in (*self._fixed, *own) if entry.key not in WHOLE_STUDY}

    def _options(self, entries: Mapping[str, Entry]) -> SearchOptions:
        if "task" not in entries:
            raise self.error("names", "no task. Set task in [options], or give --task.")
        return parse(self.reader.model, nested(entries.values()) | {"report": False}, self.where(entries, TABLES))


def _value(options: SearchOptions, key: str) -> Any:
    name, _, item = key.partition(".")
    return getattr(options, name).get(item) if item else getattr(options, name)

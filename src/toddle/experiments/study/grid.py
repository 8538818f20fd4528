"""From a study file to its cells. Every value is checked where it stands, so that an error names the place."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toddle.core import limits
from toddle.core.errors import InputError, suggest
from toddle.core.validation import parse
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import GuessOptions, SearchOptions
from toddle.experiments.study.file import Source
from toddle.experiments.study.labels import describe, sets_task

MODELS: dict[str, type[SearchOptions]] = {"guess": GuessOptions, "evolve": EvolveOptions}
WHOLE_STUDY = ("seed", "workers", "ray", "out", "report", "quiet")
"""Options that cannot differ between cells."""
_TABLES = ("settings", "env_args")
_OTHER_NAMES = {"from": "start_from", "set": "settings", "env_arg": "env_args"}
_GIVEN = "the options given"


class Entry(NamedTuple):
    place: str
    key: str
    """An option, or one item of a table, such as `settings.sigma`."""
    value: Any


@dataclass(frozen=True)
class Draft:
    """A cell whose options are valid, before its task is known."""

    options: SearchOptions
    entries: dict[str, Entry]
    varied: dict[str, str]
    """The cell's value on each axis of the grid, as text."""
    baseline: bool


class Grid:
    """`overrides` are options for every cell, which take the place of the file's."""

    def __init__(self, source: Source, overrides: Mapping[str, Any]) -> None:
        self.source, self._model = source, MODELS[source.file.command]
        given = list(self._entries(_GIVEN, overrides))
        self._fixed = [self._checked(entry) for entry in (*self._entries("[options]", source.file.options), *given)]
        overridden = {entry.key for entry in given}
        lists = {key: v.tolist() if isinstance(v, np.ndarray) else v for key, v in source.file.vary.items()}
        axes = [axis for axis in self._entries("[vary]", lists) if axis.key not in overridden]
        self._check_size(axes)
        self._axes = {axis.key: self._choices(axis) for axis in axes}
        self._variants = self._distinct_variants(overridden)

    def whole_study(self) -> SearchOptions:
        return parse(self._model, {entry.key: entry.value for entry in self._fixed if entry.key in WHOLE_STUDY})

    def given(self) -> SearchOptions:
        """The overrides, as the fields that are set."""
        return self._model.model_construct(**_nested(entry for entry in self._fixed if entry.place == _GIVEN))

    def cells(self) -> list[Draft]:
        baseline = [self._checked(entry) for entry in self._entries("baseline", self.source.file.baseline or {})]
        cells = []
        for choices, (name, bundle) in product(product(*self._axes.values()), self._variants or [("", [])]):
            chosen = [entry for choice in choices for entry in choice]
            entries = {entry.key: entry for entry in (*self._fixed, *bundle, *chosen) if entry.key not in WHOLE_STUDY}
            varied = {key: describe(choice, key) for key, choice in zip(self._axes, choices, strict=True)}
            varied |= {"variant": name} if self._variants else {}
            options = self._options(entries)
            matches = bool(baseline) and all(_value(options, entry.key) == entry.value for entry in baseline)
            cells.append(Draft(options, entries, varied, matches))
        if baseline and (count := sum(cell.baseline for cell in cells)) in (0, len(cells)):
            raise self.error("baseline", f"matches {'every' if count else 'no'} cell. Give the options of some cells.")
        return cells

    def error(self, place: str, problem: str) -> InputError:
        return InputError(f"{self.source.name}: {place} {problem}")

    def where(self, entries: Mapping[str, Entry], options: Iterable[str]) -> str:
        """The file, and the places in it that set any of `options` for a cell."""
        places = dict.fromkeys(entry.place for key, entry in entries.items() if key.partition(".")[0] in options)
        return ": ".join(filter(None, [self.source.name, " with ".join(places)]))

    def _entries(self, place: str, table: Mapping[str, Any]) -> Iterator[Entry]:
        seen = set()
        for typed, value in table.items():
            name, dot, item = str(typed).partition(".")
            name = _OTHER_NAMES.get(name := name.replace("-", "_"), name)
            if name not in self._model.model_fields or (dot and name not in _TABLES):
                raise self.error(place, f'has no option "{typed}". {self._hint(name)}')
            if name in WHOLE_STUDY and place not in ("[options]", _GIVEN):
                remedy = "For repeats, give seeds = N at the top." if name == "seed" else "Use [options]."
                raise self.error(place, f'cannot set "{name}", which is one for the whole study. {remedy}')
            spread = name in _TABLES and not dot and isinstance(value, Mapping)
            for key, each in value.items() if spread else [(item, value)]:
                key = f"{name}.{str(key).replace('-', '_') if name == 'settings' else key}" if key else name
                if key in seen:
                    raise self.error(place, f'gives "{key}" twice. Keep one.')
                seen.add(key)
                yield Entry(place, key, each)

    def _hint(self, name: str) -> str:
        if name in type(self.source.file).model_fields:
            return "Move it to the top of the file, above every [table]."
        for command, model in MODELS.items():
            if name in model.model_fields and model is not self._model:
                return f'It needs command = "{command}".'
        return suggest(name, self._model.model_fields)

    def _checked(self, entry: Entry) -> Entry:
        """The entry, with its value as the option holds it. Settings wait for their method."""
        if "." in entry.key:
            return entry
        value = getattr(parse(self._model, {entry.key: entry.value}, f"{self.source.name}: {entry.place}"), entry.key)
        return entry._replace(value=self._beside_file(value) if entry.key in ("task", "start_from") else value)

    def _beside_file(self, name: Any) -> Any:
        """A file that lies beside the study file is found from any folder."""
        if not (self.source.path and isinstance(name, str)):
            return name
        folder = self.source.path.parent
        beside = folder != Path() and (folder / (name.rpartition(":")[0] or name)).exists()
        return str(folder / name) if beside else name

    def _check_size(self, axes: list[Entry]) -> None:
        for axis in axes:
            if not isinstance(axis.value, list | tuple | range) or not len(axis.value):
                raise self.error(axis.place, f"{axis.key} should be a list of values to try, not {axis.value!r:.60}.")
        if self.source.file.variant == []:
            raise self.error("variant", "is an empty list. Leave it out, or add a [[variant]].")
        count = prod(len(axis.value) for axis in axes) * len(self.source.file.variant or [{}])
        if count > limits.MAX_CELLS:
            raise self.error("[vary]", f"makes {count:,} cells; the limit is {limits.MAX_CELLS:,}. Vary less.")

    def _choices(self, axis: Entry) -> list[list[Entry]]:
        """The entries that each of an axis's values stands for."""
        return [list(map(self._checked, self._entries(axis.place, {axis.key: value}))) for value in axis.value]

    def _distinct_variants(self, overridden: set[str]) -> list[tuple[str, list[Entry]]]:
        """Each variant's name and entries. Variants that differed only in what is overridden become one."""
        variants, seen = [], []
        for number, table in enumerate(self.source.file.variant or [], 1):
            entries = self._variant(place := f"[[variant]] {number}", table)
            # A variant's limit, threshold and arguments belong to its own task.
            replaced = "task" in overridden and "task" in table
            kept = [
                entry for entry in entries if entry.key not in overridden and not (replaced and sets_task(entry.key))
            ]
            if not isinstance(name := table.get("name", describe(kept)), str):
                raise self.error(place, f"name should be text, not {name!r:.60}.")
            if (values := {entry.key: entry.value for entry in kept}) not in seen or kept == entries:
                variants.append((name, kept))
                seen.append(values)
        return variants

    def _variant(self, place: str, table: Mapping[str, Any]) -> list[Entry]:
        options = {key: value for key, value in table.items() if key != "name"}
        entries = [self._checked(entry) for entry in self._entries(place, options)]
        varied = {entry.key for choices in self._axes.values() for choice in choices for entry in choice}
        for entry in entries:
            if entry.key in varied:
                raise self.error(place, f'sets "{entry.key}", which [vary] also sets. Keep one.')
        return entries

    def _options(self, entries: Mapping[str, Entry]) -> SearchOptions:
        if "task" not in entries:
            raise self.error("names", "no task. Set task in [options], or give --task.")
        return parse(self._model, _nested(entries.values()) | {"report": False}, self.where(entries, _TABLES))


def _nested(entries: Iterable[Entry]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for _, key, value in entries:
        name, _, item = key.partition(".")
        values[name] = values.get(name, {}) | {item: value} if item else value
    return values


def _value(options: SearchOptions, key: str) -> Any:
    name, _, item = key.partition(".")
    return getattr(options, name).get(item) if item else getattr(options, name)

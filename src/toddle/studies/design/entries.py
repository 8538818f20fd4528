"""The options in a study file, one by one. Each is checked where it stands, so that an error names the place."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toddle.core.errors import InputError, suggest
from toddle.core.validation import Model, parse
from toddle.core.wrapper_call import WrapperCall
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import GuessOptions, SearchOptions
from toddle.experiments.train.options import TrainOptions
from toddle.learning.settings import PPO, PpoSettings
from toddle.search.methods import METHODS
from toddle.studies.design.file import StudySource

MODELS: dict[str, type[SearchOptions]] = {"guess": GuessOptions, "evolve": EvolveOptions}
WHOLE_STUDY = ("seed", "workers", "ray", "out", "report", "quiet")
"""These options cannot differ between cells."""
TABLES = ("settings", "env_args")
GIVEN = "the options given"
_OTHER_NAMES = {"from": "start_from", "set": "settings", "env_arg": "env_args", "wrapper": "wrappers"}


def model_of(command: str, options: Mapping[str, Any]) -> type[SearchOptions]:
    """Return the kind of a cell's options. In an evolve study, the method `ppo` trains."""
    method = options.get("method")
    trains = command == "evolve" and isinstance(method, str) and method.strip().lower() == PPO
    return TrainOptions if trains else MODELS[command]


class Entry(NamedTuple):
    place: str
    key: str
    """An option, or one item of a table, such as `settings.sigma`."""
    value: Any


Axes = dict[str, list[list[Entry]]]
"""For each option that takes several values, the entries that each value stands for."""


class EntryReader:
    def __init__(self, source: StudySource) -> None:
        self.source, self.model = source, MODELS[source.file.command]

    def error(self, place: str, problem: str) -> InputError:
        return InputError(f"{self.source.name}: {place} {problem}")

    def read(self, place: str, table: Mapping[str, Any]) -> list[Entry]:
        """Return the table's entries, each with its value checked."""
        return [self._checked(entry) for entry in self._entries(place, table)]

    def lists(self, place: str, table: Mapping[str, Any], overridden: set[str]) -> list[Entry]:
        """Return the entries of a table whose values are lists to try."""
        table = {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in table.items()}
        lists = [entry for entry in self._entries(place, table) if entry.key not in overridden]
        for _, key, values in lists:
            if not isinstance(values, list | tuple | range) or not len(values):
                raise self.error(place, f"{key} should be a list of values to try, not {values!r:.60}.")
        return lists

    def axes(self, lists: Iterable[Entry]) -> Axes:
        return {key: [self.read(place, {key: value}) for value in values] for place, key, values in lists}

    def _entries(self, place: str, table: Mapping[str, Any]) -> Iterator[Entry]:
        seen = set()
        for typed, value in table.items():
            name, dot, item = str(typed).partition(".")
            name = _OTHER_NAMES.get(name := name.replace("-", "_"), name)
            if name not in self.model.model_fields or (dot and name not in TABLES):
                raise self.error(place, f'has no option "{typed}". {self._hint(name)}')
            if name == "log":
                raise self.error(place, 'cannot set "log", which is for a single run. A study has its table of curves.')
            if name in WHOLE_STUDY and place not in ("[options]", GIVEN):
                remedy = "For repeats, give seeds = N at the top." if name == "seed" else "Use [options]."
                raise self.error(place, f'cannot set "{name}", which is one for the whole study. {remedy}')
            spread = name in TABLES and not dot and isinstance(value, Mapping)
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
            if name in model.model_fields and model is not self.model:
                return f'It needs command = "{command}".'
        settings: list[type[Model]] = [PpoSettings, *(kind.Settings for kind in METHODS.values())]
        if self.model is EvolveOptions and any(name in each.model_fields for each in settings):
            return f'For the method\'s setting, write "settings.{name}".'
        return suggest(name, self.model.model_fields)

    def _checked(self, entry: Entry) -> Entry:
        """Return the entry with its value as the option parses it. A setting is checked later, with its method."""
        if "." in entry.key:
            return entry
        if model_of(self.source.file.command, {entry.key: entry.value}) is TrainOptions:
            return entry._replace(value=PPO)
        value = getattr(parse(self.model, {entry.key: entry.value}, f"{self.source.name}: {entry.place}"), entry.key)
        if entry.key == "wrappers":
            calls = map(WrapperCall.named, value)
            value = [
                str(replace(call, home=self.beside_file(call.home))) if call.home.endswith(".py") else str(call)
                for call in calls
            ]
        return entry._replace(value=self.beside_file(value) if entry.key in ("task", "start_from") else value)

    def beside_file(self, name: Any) -> Any:
        """Return the path of a file that lies beside the study file, or else `name` unchanged."""
        if not (self.source.path and isinstance(name, str)):
            return name
        folder = self.source.path.parent
        beside = folder != Path() and (folder / (name.rpartition(":")[0] or name)).exists()
        return str(folder / name) if beside else name


def nested(entries: Iterable[Entry]) -> dict[str, Any]:
    """Return the entries as a dict of options, in which `settings` and `env_args` are dicts again."""
    values: dict[str, Any] = {}
    for _, key, value in entries:
        name, _, item = key.partition(".")
        values[name] = values.get(name, {}) | {item: value} if item else value
    return values

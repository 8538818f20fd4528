"""A study as the user wrote it: a TOML file, a preset or a dict."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, model_validator

from toddle.core import limits
from toddle.core.errors import InputError, suggest
from toddle.core.validation import Count, Model, parse, read_toml
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import GuessOptions, Seed, option

PRESETS = {file.stem: file for file in sorted((Path(__file__).parent / "presets").glob("*.toml"))}
RETURN, TIME_TO_SOLVE = "return", "episodes_to_solve"
"""A study can rank its cells by these, as well as by the task's own metrics."""

Command = Literal["guess", "evolve"]
Repeats = Annotated[Count, Field(ge=1, le=limits.MAX_REPEATS)]
Positive = Annotated[float, Field(gt=0)]
Table = dict[str, Any]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _as_tables(tasks: Any) -> Any:
    return [task if isinstance(task, Mapping) else {"task": task} for task in tasks]


class StudyFile(Model):
    title: Annotated[str, Field(max_length=1000)] | None = None
    command: Command = "evolve"
    seeds: Repeats = option(10, "Repeats of each cell. Default: the file's, or 10.")
    seed: Seed | None = None
    metric: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=8)] = [RETURN]
    baseline: Table | None = None
    ladder: bool = False
    outside: Path | None = option(None, "A CSV file of others' results, with the columns task, method and score.")
    tune_seeds: Repeats = option(5, "Tuning runs for each candidate of the variant that has the most.")
    normalise: dict[str, tuple[float, float]] = {}
    fit_seconds: Positive | None = option(None, "Guess: lower the samples to take about this long.")
    pilots: bool = False
    speeds: Annotated[list[Positive], BeforeValidator(_split)] | None = option(
        None, "Guess: fit to these episodes a second, as an earlier study printed them, and time nothing."
    )
    options: Table = {}
    vary: Table = {}
    variant: list[Table] | None = None
    task: Annotated[list[Table], BeforeValidator(_as_tables)] | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_slips(cls, data: Any) -> Any:
        for typed, value in data.items() if isinstance(data, Mapping) else ():
            name = str(typed).replace("-", "_")
            if name in ("variant", "task") and isinstance(value, Mapping):
                raise ValueError(f"{name} should be a list of tables. Write [[{name}]], with two brackets.")
            of_runs = name not in cls.model_fields and name in GuessOptions.model_fields | EvolveOptions.model_fields
            if of_runs or (name == "task" and not isinstance(value, list | tuple | None)):
                raise ValueError(f'"{typed}" is an option of the runs. Move it under [options].')
            if name == "tune":
                raise ValueError("tune belongs to a variant. Write [variant.tune] below its [[variant]].")
            if name == "baseline" and isinstance(value, str):
                raise ValueError(f'baseline should give options, as in baseline = {{ method = "{value}" }}.')
        return data


GIVEN_KEYS = ("seeds", "tune_seeds", "outside", "fit_seconds", "speeds")
"""The command line and Python can give these keys of the file too."""


class StudySource(NamedTuple):
    file: StudyFile
    path: Path | None
    name: str
    """The study's name as the user gave it. It opens every message about the file."""

    def text(self) -> str | None:
        return self.path.read_text(encoding="utf-8-sig") if self.path else None


def read_study(source: str | PathLike[str] | Mapping[str, Any]) -> StudySource:
    if isinstance(source, Mapping):
        return StudySource(parse(StudyFile, source, "The study"), None, "The study")
    if not isinstance(source, str | PathLike):
        raise InputError(f"A study is a TOML file, a preset's name or a dict, not {source!r:.60}.")
    name = fspath(source)
    path = PRESETS.get(name, Path(name).expanduser())
    if not path.suffix and not path.exists():
        raise InputError(f'There is no study file or preset "{name}". {suggest(name, PRESETS)}')
    return StudySource(parse(StudyFile, read_toml(path), name), path, name)

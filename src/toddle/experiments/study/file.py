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
"""What a study can rank by, besides the task's own metrics."""

Command = Literal["guess", "evolve"]
Repeats = Annotated[Count, Field(ge=1, le=limits.MAX_REPEATS)]
Table = dict[str, Any]


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class StudyFile(Model):
    title: Annotated[str, Field(max_length=1000)] | None = None
    command: Command = "evolve"
    seeds: Repeats = option(10, "Repeats of each cell. Default: the file's, or 10.")
    seed: Seed | None = None
    metric: Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1, max_length=8)] = [RETURN]
    baseline: Table | None = None
    fit_seconds: Annotated[float, Field(gt=0)] | None = option(
        None, "Guess: lower the samples to take about this long."
    )
    options: Table = {}
    vary: Table = {}
    variant: list[Table] | None = None

    @model_validator(mode="before")
    @classmethod
    def _usual_slips(cls, data: Any) -> Any:
        for typed, value in data.items() if isinstance(data, Mapping) else ():
            name = str(typed).replace("-", "_")
            if name not in cls.model_fields and name in GuessOptions.model_fields | EvolveOptions.model_fields:
                raise ValueError(f'"{typed}" is an option of the runs. Move it under [options].')
            if name == "variant" and isinstance(value, Mapping):
                raise ValueError("variant should be a list of tables. Write [[variant]], with two brackets.")
            if name == "baseline" and isinstance(value, str):
                raise ValueError(f'baseline should give options, as in baseline = {{ method = "{value}" }}.')
        return data


class Source(NamedTuple):
    file: StudyFile
    path: Path | None
    name: str
    """The study's name as the user gave it. It opens every message about the file."""

    def text(self) -> str | None:
        return self.path.read_text(encoding="utf-8-sig") if self.path else None


def read_study(source: str | PathLike[str] | Mapping[str, Any]) -> Source:
    if isinstance(source, Mapping):
        return Source(parse(StudyFile, source, "The study"), None, "The study")
    if not isinstance(source, str | PathLike):
        raise InputError(f"A study is a TOML file, a preset's name or a dict, not {source!r:.60}.")
    name = fspath(source)
    path = PRESETS.get(name, Path(name).expanduser())
    if not path.suffix and not path.exists():
        raise InputError(f'There is no study file or preset "{name}". {suggest(name, PRESETS)}')
    return Source(parse(StudyFile, read_toml(path), name), path, name)

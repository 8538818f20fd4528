"""One way to validate options and files, with errors that name the place and the remedy."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from toddle.core.errors import InputError, suggest
from toddle.core.files import checksum, stored_format
from toddle.core.limits import MAX_BUDGET, MAX_FILE_BYTES
from toddle.core.migrations import migrated
from toddle.core.secrets import hidden, hidden_in_line, remember_secrets


class Model(BaseModel):
    """Frozen, strict about names and finite numbers, and the same for `max-steps` and `max_steps`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = cls.model_fields
        named = {}
        for typed, value in data.items():
            name = str(typed).replace("-", "_")
            if name not in known:
                raise ValueError(f'"{typed}" is not known here. {suggest(name, known)}')
            if name in named:
                raise ValueError(f'"{name}" is given twice, once with hyphens. Keep one.')
            named[name] = value
        return named

    def changed(self, **changes: Any) -> Self:
        """Return a copy with new values for some fields. Unlike `model_copy`, it checks their names and values."""
        copy = parse(type(self), {name: getattr(self, name) for name in type(self).model_fields} | changes)
        copy.model_fields_set.intersection_update(self.model_fields_set | changes.keys())
        return copy


def _whole_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"should be a whole number, not {value}")
    if isinstance(value, str):
        try:
            number = Decimal(value)
        except InvalidOperation:
            return value
        # "10.000" is ten to some people and ten thousand to others.
        if "." in value and "e" not in value.lower() and len(value.strip().partition(".")[2]) == 3:
            raise ValueError(f'"{value}" is ambiguous; write the whole number without separators')
        if number.is_finite() and number.adjusted() < 30 and number == number.to_integral_value():
            return int(number)
    return value


Count = Annotated[int, BeforeValidator(_whole_number)]
"""A whole number, also when written as 1e4."""
Budget = Annotated[Count, Field(ge=1, le=MAX_BUDGET)]
"""A number of episodes, steps or generations."""


def parse[M: BaseModel](model: type[M], data: Any, where: str = "") -> M:
    """Validate `data`. `where` opens the message: a file's name, say."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(": ".join(filter(None, [where, first_problem(error)]))) from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    place = ".".join(str(part) for part in problem["loc"])
    given = problem["input"]
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    elif problem["type"] == "missing":
        text = "is missing"
    elif problem["type"] == "literal_error" and isinstance(given, str) and "'" in problem["ctx"]["expected"]:
        text = f'"{given}" is not known. {suggest(given, problem["ctx"]["expected"].split(chr(39))[1::2])}'
    else:
        text = f"{problem['msg'].removeprefix('Input ')}, not {hidden(given)!r:.60}"
    return f"{place}: {text}" if place else text


def _read(path: str | PathLike[str], loads: Callable[[str], Any], kind: str) -> dict[str, Any]:
    try:
        # The limit is for a wrong file. What toddle wrote is as large as its run needs.
        if Path(path).stat().st_size > MAX_FILE_BYTES and not stored_format(Path(path)):
            raise InputError(f"the limit is {MAX_FILE_BYTES // 2**20} MB")
        data = loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as {kind}: {error}.") from None
    if not isinstance(data, dict):
        raise InputError(f"{path} should hold a {kind} object with named keys.")
    return data


def read_toml(path: str | PathLike[str]) -> dict[str, Any]:
    remember_secrets(data := _read(path, _load_toml, "TOML"))
    return data


def _load_toml(text: str) -> dict[str, Any]:
    """Parse TOML. An error also shows its line, with odd spaces made visible."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = hidden_in_line(text.split("\n")[int(place[1]) - 1 if place else -1])
        rules = (
            'Write text in "straight quotes", numbers as 1000 or 0.5, true or false in lower case, and each key once'
        )
        raise ValueError(f"{error}:\n  {line!r:.100}\n{rules}") from None


def read_stored[M: BaseModel](path: str | PathLike[str], model: type[M]) -> M:
    """Read one of toddle's JSON files. `model` declares the `format` and newest `version` as its defaults."""
    data = _read(path, json.loads, "JSON")
    name, newest = (model.model_fields[key].default for key in ("format", "version"))
    if data.get("format") != name or not isinstance(data.get("version"), int):
        raise InputError(f'{path} is not a {name} file: it should say "format": "{name}" and give a version.')
    if data["version"] > newest:
        raise InputError(f"{path} is {name} version {data['version']}; this toddle reads up to {newest}. Upgrade it.")
    # A user may edit a policy. Its checksum serves only to protect the edit from being overwritten.
    if "checksum" in data and data.pop("checksum") != checksum(data) and name != "toddle-policy":
        raise InputError(
            f"{path} is damaged, or was edited after toddle wrote it. Restore it from a copy; "
            'if the edit was yours, remove its "checksum".'
        )
    try:
        data = migrated(data)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r:.100}). Restore it from a copy.") from None
    return parse(model, data, str(path))

"""The command that reproduces a run."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from toddle.core.arguments import typed_value
from toddle.core.files import plain
from toddle.core.task_identity import TaskIdentity
from toddle.experiments.options import flag_of

_WITHOUT_EFFECT = {"task", "workers", "ray", "out", "report", "quiet"}


def command_line(command: str, model: type[BaseModel], options: Mapping[str, Any]) -> str:
    """Return the shell command with each of the stored `options` that differs from `model`'s default.

    A run that the command line cannot express gets the Python call.
    """
    fields = model.model_fields
    changed = {
        name: value
        for name, value in options.items()
        if name in fields and name not in _WITHOUT_EFFECT and value not in (None, plain(fields[name].default))
    }
    task = str(options["task"])
    if (written := TaskIdentity.named(task).python_source) or _holds_none(changed):
        source = written or repr(task)
        return f"toddle.{command}({', '.join([source, *(f'{name}={value!r}' for name, value in changed.items())])})"
    return shlex.join(["toddle", command, task, *option_words(model, changed)])


def option_words(model: type[BaseModel], options: Mapping[str, Any]) -> list[str]:
    """Return stored options as flags and their values."""
    return [word for name, value in options.items() for word in _words(name, model.model_fields[name], value)]


def _holds_none(value: Any) -> bool:
    """Return whether there is a None within the value. TOML, in which --env-arg is written, has no null."""
    if isinstance(value, dict | list):
        return any(map(_holds_none, value.values() if isinstance(value, dict) else value))
    return value is None


def _words(name: str, field: FieldInfo, value: Any) -> Iterator[str]:
    flag = flag_of(name, field)
    if isinstance(value, bool):
        yield flag if value else flag.replace("--", "--no-", 1)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (flag, f"{key}={item if _reads_as_text(item) else _toml(item)}")
    elif get_origin(field.annotation) is list:
        yield from (word for item in value for word in (flag, item))
    elif isinstance(value, list):
        yield from (flag, ",".join(map(str, value)) or "none")
    else:
        yield from (flag, str(value).removesuffix(".0") if isinstance(value, float) else str(value))


def _reads_as_text(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and value == value.strip() == typed_value(value)


def _toml(value: Any) -> str:
    if isinstance(value, dict) and set(value) == {"$float"}:
        return str(value["$float"])
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_toml(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")

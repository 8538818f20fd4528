"""The name under which a task is stored when it is given as a Python object."""

import inspect
from functools import partial
from numbers import Real
from os import PathLike, fspath
from typing import Any, Literal

from toddle.core.task_identity import TaskIdentity
from toddle.core.task_spec import TaskSpec
from toddle.tasks.native import NativeTask


def name_of(task: Any) -> str:
    """`module:name`, then a partial's arguments in round brackets, or a native task's attributes in square ones."""
    if isinstance(task, str | PathLike):
        return fspath(task).strip()
    if isinstance(task, NativeTask):
        return _joined(type(task), "instance", _keywords(_attributes(task)))
    if isinstance(task, partial):
        return _joined(task.func, "partial", [*map(_text, task.args), *_keywords(task.keywords)])
    return _joined(task, "plain", [])


def names_same_task(task: Any, stored: TaskSpec) -> bool:
    """Whether the user means the stored task, with any arguments. Its file may have moved, or its class been passed."""
    return TaskIdentity.named(name_of(task)).member == stored.identity.member


def _joined(maker: Any, form: Literal["plain", "partial", "instance"], terms: list[str]) -> str:
    home, member = (str(getattr(maker, part, getattr(type(maker), part))) for part in ("__module__", "__qualname__"))
    return str(TaskIdentity(member, home, form if terms else "plain", ", ".join(terms)))


def _attributes(task: NativeTask) -> dict[str, Any]:
    """The task's public numbers and whatever it keeps of its arguments, less those at their default."""
    defaults = {name: parameter.default for name, parameter in inspect.signature(type(task)).parameters.items()}
    numbers = [name for name, value in vars(task).items() if isinstance(value, Real) and not name.startswith("_")]
    kept = {name: getattr(task, name) for name in [*numbers, *defaults] if hasattr(task, name)}
    return {name: value for name, value in kept.items() if not _same(value, defaults.get(name, ...))}


def _same(a: Any, b: Any) -> bool:
    return a is b or (isinstance(a, Real | str) and isinstance(b, Real | str) and a == b)


def _keywords(values: dict[str, Any]) -> list[str]:
    return sorted(f"{name}={_text(value)}" for name, value in values.items())


def _text(value: Any) -> str:
    """Numbers only. Text could be a password, and the name goes into files and reports."""
    return str(value).removesuffix(".0") if isinstance(value, Real) else "..."

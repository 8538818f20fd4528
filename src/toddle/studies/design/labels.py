"""Short names for a study's cells and tasks, and for the Python objects that it was given."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from inspect import ismethod
from os import PathLike
from typing import Any

from toddle.core.errors import InputError
from toddle.core.task_spec import TaskSpec
from toddle.core.wrapper_call import WrapperCall
from toddle.search.methods import OWN, method_name

TASK_OPTIONS = ("task", "env_args", "max_steps", "threshold", "wrappers", "metric", "mask")
"""Cells that differ in one of these are on different tasks, and are not compared."""
NO_LABEL = "defaults"
_SELF_EVIDENT = ("task", "method", "prior", "activation")


def sets_task(key: str) -> bool:
    return key.partition(".")[0] in TASK_OPTIONS


def value_text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "on" if value else "off"
    if callable(value) or hasattr(value, "ask"):
        return method_name(value).removeprefix(OWN)
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _text(key: str, value: Any) -> str:
    if key == "wrappers":
        return " + ".join(WrapperCall.named(text).short_label for text in value) or "none"
    return value_text(value)


def _phrase(key: str, text: str) -> str:
    if key in (*_SELF_EVIDENT, "variant", "settings"):
        return text
    return f"{key.rpartition('.')[2]} {text}"


def describe(entries: Iterable[tuple[str, str, Any]], axis: str | None = None) -> str:
    """Return the label of one value on an `axis`. Without an axis it is a variant's, and leaves out the task."""
    return ", ".join(
        _text(key, value) if key == axis else _phrase(key, _text(key, value))
        for _, key, value in entries
        if axis or not sets_task(key)
    )


def cell_label(varied: Mapping[str, str]) -> str:
    phrases = [_phrase(key, text) for key, text in varied.items() if text and not sets_task(key)]
    return ", ".join(phrases) or NO_LABEL


def task_labels(specs: Sequence[TaskSpec], short: bool = False) -> list[str]:
    """Return each task's name and wrappers, with the terms that tell it from other tasks of that name.

    A `short` label has no module or file, unless only that tells two tasks apart.
    """
    names = [" + ".join([spec.name, *(call.short_label for call in spec.wrapper_calls)]) for spec in specs]
    if short and len({spec.short_label for spec in specs}) == len(set(names)):
        names = [spec.short_label for spec in specs]
    terms = [
        {**spec.env_args, **spec.model_dump(include={"max_steps", "threshold", "metric", "mask"})} for spec in specs
    ]
    labels = []
    for name, own in zip(names, terms, strict=True):
        kin = [other for each, other in zip(names, terms, strict=True) if each == name]
        telling = {key: value for key, value in own.items() if any(other.get(key) != value for other in kin)}
        text = ", ".join(_phrase(key, value_text(value)) for key, value in telling.items() if value is not None)
        labels.append(f"{name} ({text})" if text else name)
    return distinct(labels)


def distinct(labels: Sequence[str]) -> list[str]:
    """Return the labels, with a number after each one that repeats an earlier one."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(f"{label} #{seen[label]}" if seen[label] > 1 else label)
    return numbered


def stored_names(things: Sequence[Any], name_of: Callable[[Any], str]) -> list[str]:
    """Return a name for each task or searcher. A second object of one name, such as a lambda, always gets ` #2`."""
    objects = {_identity(thing): thing for thing in things if not isinstance(thing, str | PathLike)}
    names = dict(zip(objects, distinct([name_of(thing) for thing in objects.values()]), strict=True))
    return [names.get(_identity(thing)) or name_of(thing) for thing in things]


def given_again(things: Sequence[Any], name_of: Callable[[Any], str], stored: Collection[str]) -> dict[str, Any]:
    """Return `things` by their stored names. More objects of one name than the study has are refused."""
    named = dict(zip(stored_names(things, name_of), things, strict=True))
    for name, thing in named.items():
        if name != name_of(thing) and name not in stored:
            raise InputError(f"This study has no {name}. Give each of its tasks and searchers once, in its order.")
    return named


def _identity(thing: Any) -> object:
    """Return a key that is the same for one object, although each look-up of a bound method makes a new one."""
    return (id(thing.__self__), id(thing.__func__)) if ismethod(thing) else id(thing)

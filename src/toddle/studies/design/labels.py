"""Short names for cells and tasks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from toddle.core.task_spec import TaskSpec
from toddle.core.wrapper_call import WrapperCall
from toddle.search.methods import OWN, method_name

TASK_OPTIONS = ("task", "env_args", "max_steps", "threshold", "wrappers", "metric")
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
    """One value of an `axis`, or without one a variant, whose task is named elsewhere."""
    return ", ".join(
        _text(key, value) if key == axis else _phrase(key, _text(key, value))
        for _, key, value in entries
        if axis or not sets_task(key)
    )


def cell_label(varied: Mapping[str, str]) -> str:
    phrases = [_phrase(key, text) for key, text in varied.items() if text and not sets_task(key)]
    return ", ".join(phrases) or NO_LABEL


def task_labels(specs: Sequence[TaskSpec], short: bool = False) -> list[str]:
    """Each task's name and wrappers, with the terms that tell it from others of that name.

    A `short` label has no module or file, unless only that tells two tasks apart.
    """
    names = [" + ".join([spec.name, *(call.short_label for call in spec.wrapper_calls)]) for spec in specs]
    if short and len({spec.short_label for spec in specs}) == len(set(names)):
        names = [spec.short_label for spec in specs]
    terms = [{**spec.env_args, **spec.model_dump(include={"max_steps", "threshold", "metric"})} for spec in specs]
    labels = []
    for name, own in zip(names, terms, strict=True):
        kin = [other for each, other in zip(names, terms, strict=True) if each == name]
        telling = {key: value for key, value in own.items() if any(other.get(key) != value for other in kin)}
        text = ", ".join(_phrase(key, value_text(value)) for key, value in telling.items() if value is not None)
        labels.append(f"{name} ({text})" if text else name)
    return distinct(labels)


def distinct(labels: Sequence[str]) -> list[str]:
    """The labels, with a number after each that is repeated."""
    seen: Counter[str] = Counter()
    numbered = []
    for label in labels:
        seen[label] += 1
        numbered.append(f"{label} #{seen[label]}" if seen[label] > 1 else label)
    return numbered

"""Making instances of the user's own classes, enums, named tuples and dataclasses."""

import dataclasses
from enum import EnumType
from types import SimpleNamespace
from typing import Any

from toddle.tracing.containers import place_among
from toddle.tracing.errors import Untraceable
from toddle.tracing.merging import pick
from toddle.tracing.plain import attempt
from toddle.tracing.trace import Trace
from toddle.tracing.values import (
    ABSENT,
    Symbol,
)


def construct(trace: Trace, kind: type, *arguments: Any, **keywords: Any) -> Any:
    """`kind(...)`, for a class that is in no table."""
    if isinstance(kind, EnumType) and len(arguments) == 1:
        members: list[Any] = list(kind)
        if type(value := trace.one(arguments[0])) is not Symbol:
            return attempt(trace, kind, value)
        chosen = pick([*members, ABSENT], place_among(trace, [member.value for member in members], value))
        return trace.present(chosen, f"no {kind.__name__} had that value")
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and kind.__new__.__module__.startswith("namedtuple_"):
        return attempt(trace, kind, *arguments, **keywords)
    if kind is SimpleNamespace:
        return trace.new_instance(kind, keywords)
    if kind.__new__ is not object.__new__ or hasattr(kind, "__del__") or type(kind).__call__ is not type.__call__:
        raise Untraceable(f"it makes a {kind.__name__}")
    initialise: Any = kind.__init__  # type: ignore[misc]
    if dataclasses.is_dataclass(kind) and initialise.__code__.co_filename.startswith("<"):
        return _construct_dataclass(trace, kind, arguments, keywords)
    trace.call(initialise, made := trace.new_instance(kind, {}), *arguments, **keywords)
    return made


def _construct_dataclass(trace: Trace, kind: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    fields = dataclasses.fields(kind)
    values = (
        dict(zip([field.name for field in fields if field.init and not field.kw_only], arguments, strict=False))
        | keywords
    )
    for field in fields:
        if field.name not in values and field.default is not dataclasses.MISSING:
            values[field.name] = field.default
        elif field.name not in values and field.default_factory is not dataclasses.MISSING:
            values[field.name] = trace.call(field.default_factory)
    made = trace.new_instance(kind, values)
    if hasattr(kind, "__post_init__"):
        trace.call(kind.__post_init__, made)
    return made

"""A task's arguments: as they were given while in memory, and as JSON without secrets wherever they are stored."""

import json
import math
import shlex
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, PlainSerializer

from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.secrets import HIDDEN, Place, hidden, remember_secrets, secrets_by_place, with_item

_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


def typed_value(text: str) -> Any:
    """Read what follows KEY= on the command line: as TOML, or as a JSON list or object, or else as text."""
    with suppress(ValueError, RecursionError):
        # Python's spelling too: as text, "False" would count as true.
        return tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
    with suppress(ValueError, RecursionError):
        return json.loads(text) if text.startswith(("{", "[")) else text
    return text


def stored_form(value: Any) -> Any:
    """Return `value` as JSON, with tags for what JSON lacks: inf, nan, tuples, and keys other than text."""
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if isinstance(value, tuple):
        return {"$tuple": stored_form(list(value))}
    if isinstance(value, list):
        return [stored_form(item) for item in value]
    if not isinstance(value, dict):
        return value
    if all(isinstance(key, str) for key in value):
        return {key: stored_form(item) for key, item in value.items()}
    return {"$dict": [stored_form([key, item]) for key, item in value.items()]}


def _given_form(value: Any) -> Any:
    """Return `value` in Python's own types, with the tags of `stored_form` read."""
    match value:
        case {"$float": "inf" | "-inf" | "nan" as text} if len(value) == 1:
            return _NOT_FINITE[text]
        case {"$tuple": list(items)} if len(value) == 1:
            return tuple(_given_form(items))
        case {"$dict": list(pairs)} if len(value) == 1:
            return dict(_given_form(pairs))
        case np.ndarray() | np.generic():
            return _given_form(value.tolist())
        case Mapping():
            return {_given_form(key): _given_form(item) for key, item in value.items()}
        case list() | tuple():
            return (list if isinstance(value, list) else tuple)(map(_given_form, value))
        case float():
            return _NOT_FINITE.get(str(value), value)  # With one object for nan, equal arguments compare equal.
    if isinstance(simple := plain(value), str | int | None):
        return simple
    raise ValueError(f"a {type(value).__name__} cannot be stored. Give numbers, text, and lists or dicts of them")


def _checked(arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        arguments = {name: _given_form(value) for name, value in arguments.items()}
    except TypeError as error:
        raise ValueError(f'"$dict" should list pairs of a key and a value: {error}') from None
    remember_secrets(arguments)
    return arguments


Arguments = Annotated[
    dict[str, Any], AfterValidator(_checked), PlainSerializer(lambda arguments: stored_form(hidden(arguments)))
]
"""A model's field that holds secrets, and dumps none."""
HiddenArguments = Annotated[Arguments, AfterValidator(hidden)]
"""A model's field that never holds them."""


def missing_secrets(arguments: Mapping[str, Any]) -> list[Place]:
    return [place for place, text in secrets_by_place(arguments) if text == HIDDEN]


def secret_flags(arguments: Mapping[str, Any]) -> list[str]:
    """Return the words of a command that would give the missing secrets, with "..." for their values."""
    names = dict.fromkeys(place[0] for place in missing_secrets(arguments))
    return [word for name in names for word in ("--env-arg", f"{name}=...")]


def check_secrets_given(arguments: Mapping[str, Any]) -> None:
    if places := missing_secrets(arguments):
        names = ", ".join(".".join(map(str, place)) for place in places)
        raise InputError(
            f"The task needs {names} again, because toddle does not store secrets. "
            f"Add {shlex.join(secret_flags(arguments))}, or env_args= in Python."
        )


def merged(stored: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """Join the arguments. A given one replaces the stored one, but a table of nothing but secrets fills those in."""
    arguments = dict(stored)
    gaps = set(missing_secrets(stored))
    for name, value in given.items():
        places = set(_leaves(value, (name,)))
        for place in places if places <= gaps else [(name,)]:
            item = reduce(getitem, place, given)
            arguments = with_item(arguments, place, item) if name in arguments else arguments | {name: item}
    return arguments


def _leaves(value: Any, place: Place) -> Iterator[Place]:
    if isinstance(value, Mapping) and value:
        for key, item in value.items():
            yield from _leaves(item, (*place, key))
    else:
        yield place

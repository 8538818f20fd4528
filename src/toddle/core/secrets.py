"""Keeping secrets out of files and messages.

A secret is text under a name that ends in api_key, token, secret or password, at any depth of a task's arguments.
"""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from operator import eq
from typing import Any

HIDDEN = "<hidden>"
"""What is stored and shown in a secret's place."""

_NAME = r"(?:api[_-]?key|token|secret|password)"
_TOML_TEXT = r'''"""(?:\\.|[^\\])*?"{3,5}|\'\'\'.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*\''''
_TELLING_LENGTH = 8
"""This much of a secret is unlikely to stand in a text by chance."""

_in_this_process: set[str] = set()

Place = tuple[Any, ...]
"""The keys and list positions that lead to a value."""


def is_secret_name(name: Any) -> bool:
    return bool(re.search(rf"{_NAME}$", str(name), re.IGNORECASE))


def secrets_by_place(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Yield each secret within `value`, hidden or not."""
    if isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            if not isinstance(item, float):  # An image's bounds are millions of these.
                yield from secrets_by_place(item, (*place, key))
    elif isinstance(value, str) and value and any(map(is_secret_name, place)):
        yield place, value


def secrets_in(value: Any) -> set[str]:
    return {text for _, text in secrets_by_place(value)} - {HIDDEN}


def hidden(value: Any) -> Any:
    """Return `value` with `HIDDEN` in the place of each secret."""
    for place, _ in list(secrets_by_place(value)):
        value = with_item(value, place, HIDDEN)
    return value


def with_item(value: Any, place: Place, item: Any) -> Any:
    """Return a copy of nested tables and lists, with `item` at `place`."""
    if not place:
        return item
    key, changed = place[0], with_item(value[place[0]], place[1:], item)
    if isinstance(value, Mapping):
        return {**value, key: changed}
    items = [*value[:key], changed, *value[key + 1 :]]
    return tuple(items) if isinstance(value, tuple) else items


def remember_secrets(value: Any) -> None:
    """Have `scrubbed` remove the secrets in `value` from every later message, such as a task's own errors."""
    _in_this_process.update(secrets_in(value))


def scrubbed(value: Any, secrets: Collection[str] = _in_this_process) -> Any:
    """Return text, or JSON data, with `HIDDEN` wherever one of the `secrets` stands in a text."""
    if not secrets:
        return value
    if isinstance(value, Mapping):
        return {key: scrubbed(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, secrets) for item in value]
    if isinstance(value, str):
        spellings = {spelling for secret in secrets for spelling in (secret, repr(secret)[1:-1])}
        for spelling in sorted(spellings, key=len, reverse=True):
            value = _without(value, spelling)
    return value


def _without(text: str, secret: str) -> str:
    """A long secret goes even where a message has cut it short. A short one goes only as a whole word."""
    if len(secret) < _TELLING_LENGTH:
        return re.sub(rf"(?<![\w<]){re.escape(secret)}(?![\w>])", HIDDEN, text)
    pieces = text.replace(secret, HIDDEN).split(secret[:_TELLING_LENGTH])
    rest = secret[_TELLING_LENGTH:]
    return HIDDEN.join([pieces[0], *(piece[_shared_length(piece, rest) :] for piece in pieces[1:])])


def _shared_length(first: str, second: str) -> int:
    return sum(1 for _ in takewhile(bool, map(eq, first, second, strict=False)))


def study_without_secrets(design: Mapping[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    """Return a study's stored design, in whose text and labels its arguments' values appear too."""
    texts = {
        "text": design["text"] and hidden_in_toml(design["text"]),
        "tasks": [_scrubbed_at(task, ["label", "name"], secrets) for task in design["tasks"]],
        "cells": [_scrubbed_at(cell, ["label", "varied"], secrets) for cell in design["cells"]],
    }
    return {**design, **texts}


def _scrubbed_at(data: Mapping[str, Any], keys: list[str], secrets: Collection[str]) -> dict[str, Any]:
    return {**data, **{key: scrubbed(data[key], secrets) for key in keys if key in data}}


def hidden_in_toml(text: str) -> str:
    """Remove the secrets from the text of a valid TOML file, however they are quoted, and from its comments."""
    secrets = secrets_in(tomllib.loads(text))

    def hide(found: re.Match[str]) -> str:
        if found[0].startswith("#"):
            return scrubbed(hidden_in_line(found[0]), secrets)
        with suppress(tomllib.TOMLDecodeError):
            if (value := tomllib.loads(f"value = {found[0]}")["value"]) != scrubbed(value, secrets):
                return f'"{HIDDEN}"'
        return found[0]

    return re.sub(rf"#[^\n]*|{_TOML_TEXT}", hide, text, flags=re.DOTALL)


def hidden_in_line(line: str) -> str:
    """Return a line that cannot be parsed, cut short after a secret's name."""
    return re.sub(rf"""({_NAME}["']?\s*[=:]?\s*(?<=[=:\s]))\S.*""", rf"\1{HIDDEN}", line, flags=re.IGNORECASE)

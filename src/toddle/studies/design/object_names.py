"""Telling apart a study's Python objects, tasks or searchers, that share a name, as two lambdas do."""

from collections.abc import Callable, Collection, Sequence
from inspect import ismethod
from os import PathLike
from typing import Any

from toddle.core.errors import InputError
from toddle.studies.design.labels import distinct


def stored_names(things: Sequence[Any], name_of: Callable[[Any], str]) -> list[str]:
    """A name for each. The second object to come with a name gets ` #2`, and keeps it wherever it comes again."""
    objects = {_identity(thing): thing for thing in things if not isinstance(thing, str | PathLike)}
    names = dict(zip(objects, distinct([name_of(thing) for thing in objects.values()]), strict=True))
    return [names.get(_identity(thing)) or name_of(thing) for thing in things]


def given_again(things: Sequence[Any], name_of: Callable[[Any], str], stored: Collection[str]) -> dict[str, Any]:
    """`things` by their stored names. More objects of one name than the study has are refused as ambiguous."""
    named = dict(zip(stored_names(things, name_of), things, strict=True))
    for name, thing in named.items():
        if name != name_of(thing) and name not in stored:
            raise InputError(f"This study has no {name}. Give each of its tasks and searchers once, in its order.")
    return named


def _identity(thing: Any) -> object:
    """Each look-up of a bound method makes a new object."""
    return (id(thing.__self__), id(thing.__func__)) if ismethod(thing) else id(thing)

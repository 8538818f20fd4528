"""The errors that users see as one short message, and the phrases they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class ToddleError(Exception):
    exit_status = 1


class InputError(ToddleError, ValueError):
    """The user gave something that cannot work. The message names the cause and the remedy."""

    exit_status = 2


class RunError(ToddleError, RuntimeError):
    """Something failed while running."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `name`, or else all of them."""
    names = sorted(known)
    if nearest := get_close_matches(name, names, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "It takes none."


def install_hint(extra: str) -> str:
    return f"""In toddle's folder, run: pip install ".[{extra}]\""""


def require(module: str, extra: str) -> ModuleType:
    """Import a library that comes with one of toddle's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f'This needs the "{extra}" extra ({error}). {install_hint(extra)}') from error

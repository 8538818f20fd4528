"""The errors that users see as one short message, and the phrases they share."""

import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType

from toddle.core.secrets import scrubbed


class ToddleError(Exception):
    exit_status = 1

    def __init__(self, message: str = "") -> None:
        super().__init__(scrubbed(message))


class InputError(ToddleError, ValueError):
    """The user gave something that cannot work. The message names the cause and the remedy."""

    exit_status = 2


class RunError(ToddleError, RuntimeError):
    """Something failed while running."""


class UnsoundResultsError(RunError):
    """A check during the run showed that returns which were already stored may be wrong."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, or else all of them."""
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


def foreign_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the calls that led to `error`, less toddle's own."""
    home = Path(__file__).parent.parent
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith("<frozen")]
    return [frame for frame in frames if not Path(frame.filename).is_relative_to(home)]


def own_traceback(error: BaseException) -> str:
    """Return the traceback of a task's own code."""
    lines = traceback.format_list(foreign_frames(error)) + traceback.format_exception_only(error)
    return scrubbed("".join(lines).rstrip())

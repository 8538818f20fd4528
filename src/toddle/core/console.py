"""Messages and progress bars. All go to stderr, so that stdout holds only results."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from html import escape

from toddle.core.secrets import scrubbed

Show = Callable[..., None]

_NOTEBOOK_REDRAW_SECONDS = 0.25
_silent = ContextVar("silent", default=False)


@contextmanager
def silenced(silent: bool = True) -> Iterator[None]:
    token = _silent.set(silent or _silent.get())
    try:
        yield
    finally:
        _silent.reset(token)


def say(message: str) -> None:
    if not _silent.get():
        print(scrubbed(message), file=sys.stderr, flush=True)


def progress_bar(title: str, total: float | None) -> AbstractContextManager[Show]:
    """Give `show(done, note="")`. The bar appears only in a terminal or a notebook, and leaves nothing behind."""
    if not _silent.get():
        if type(sys.stderr).__module__.startswith("ipykernel"):
            return _notebook_bar(title, total)
        if sys.stderr.isatty():
            return _terminal_bar(title, total)
    return nullcontext(lambda done, note="": None)


@contextmanager
def _notebook_bar(title: str, total: float | None) -> Iterator[Show]:
    """Plain HTML, since Rich's would need ipywidgets."""
    from IPython.display import display

    output, drawn = display({"text/plain": ""}, raw=True, display_id=True), time.monotonic()

    def show(done: float, note: str = "") -> None:
        nonlocal drawn
        if time.monotonic() - drawn > _NOTEBOOK_REDRAW_SECONDS:
            extent = f'value="{done / total}"' if total else ""
            output.update({"text/html": f"{escape(title)} <progress {extent}></progress> {escape(note)}"}, raw=True)
            drawn = time.monotonic()

    try:
        yield show
    finally:
        output.update({"text/plain": ""}, raw=True)


@contextmanager
def _terminal_bar(title: str, total: float | None) -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        row = bar.add_task(title, total=total, note="")
        yield lambda done, note="": bar.update(row, completed=done, note=note)

"""Messages and progress bars. All go to stderr, so that stdout holds only results."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from html import escape

from toddle.core.secrets import scrubbed

Show = Callable[..., None]

_NOTEBOOK_REDRAW_SECONDS = 0.25
_FIRST_LINE_SECONDS, _MOST_SECONDS_BETWEEN_LINES = 10.0, 300.0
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
    """Give `show(done, note="")`. A bar in a terminal or a notebook leaves nothing behind. A log gets lines."""
    if _silent.get():
        return nullcontext(lambda done, note="": None)
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return _notebook_bar(title, total)
    return _terminal_bar(title, total) if sys.stderr.isatty() else _progress_lines(title, total)


def signs_of_life(title: str) -> AbstractContextManager[object]:
    """Print a line now and then, if work that is usually brief turns out to be long."""
    return nullcontext() if _silent.get() else _progress_lines(title, None)


def duration(seconds: float) -> str:
    """Describe a length of time roughly, as in "3 minutes"."""
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(1, seconds):.0f} s"


@contextmanager
def _progress_lines(title: str, total: float | None) -> Iterator[Show]:
    """Print a line now and then, ever more seldom. A thread writes them, since one episode may take minutes."""
    stream, began, finished = sys.stderr, time.monotonic(), threading.Event()
    first: tuple[float, float] | None = None
    latest = (began, 0.0, "")

    def show(done: float, note: str = "") -> None:
        nonlocal first, latest
        latest = time.monotonic(), done, note
        first = first or latest[:2]  # A resumed run does not start from 0.

    def line() -> str:
        (when, done, note), parts = latest, [f"{duration(time.monotonic() - began)} so far"]
        if total and first and done < total:
            parts.append(f"{int(100 * done / total)}% done")
            if done > first[1]:
                parts.append(f"about {duration((total - done) * (when - first[0]) / (done - first[1]))} left")
        return f"{title}: {', '.join(parts)}." + (f" {note}." if note else "")

    def write() -> None:
        wait = _FIRST_LINE_SECONDS
        while not finished.wait(wait):
            print(scrubbed(line()), file=stream, flush=True)
            wait = min(1.25 * wait, _MOST_SECONDS_BETWEEN_LINES)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    try:
        yield show
    finally:
        finished.set()
        writer.join()


@contextmanager
def _notebook_bar(title: str, total: float | None) -> Iterator[Show]:
    """Draw the bar in plain HTML, since Rich's would need ipywidgets."""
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

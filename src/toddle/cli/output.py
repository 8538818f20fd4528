"""What commands print. Only results reach stdout."""

import json
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from toddle.api.run import Run
from toddle.core.errors import RunError, UnsoundResultsError
from toddle.engines.base import AuditFailure
from toddle.runs.store import REPORT_FILE, RUN_FILE


def aside[T](work: Callable[[], T]) -> T:
    """Do `work` with whatever a task prints sent to stderr."""
    with redirect_stdout(sys.stderr):
        return work()


def show(result: Any, lines: Iterable[str], as_json: bool) -> None:
    print(json.dumps(result, indent=2, allow_nan=False) if as_json else "\n".join(lines))


def run_and_show(work: Callable[[], Run], folder: str | Path, as_json: bool) -> None:
    """Make or finish the run in `folder` and print its summary. If it stops early, say how to go on."""
    remedy = f"Finished work is kept. Go on with: toddle resume {shlex.quote(str(folder))}"
    try:
        run = aside(work)
    except KeyboardInterrupt:
        print(f"Stopped. {remedy}" if Path(folder, RUN_FILE).exists() else "Stopped.", file=sys.stderr)
        raise
    except RunError as error:
        if Path(folder, RUN_FILE).exists() and not isinstance(error, UnsoundResultsError | AuditFailure):
            raise RunError(f"{error}\n{remedy}") from error
        raise
    report = Path(folder, REPORT_FILE)
    show(run.summary, [repr(run), f"Report: {report}" if report.exists() else f"Run: {folder}"], as_json)
    if not run.store.record.finished:
        raise RunError(f"Some cells failed. {remedy}")

"""`toddle.write_report`."""

from os import PathLike
from pathlib import Path
from typing import Any

from toddle.api.run import Run, load_run
from toddle.core.console import say
from toddle.core.errors import InputError, ToddleError
from toddle.core.validation import Model, parse
from toddle.experiments.options import option
from toddle.tasks.resolve import reopen_task
from toddle.tasks.task import Task


class ReportOptions(Model):
    threshold: float | None = option(None, "The mean return that solves the task. Default: the run's own.")
    task: Any = option(None, "The run's task again, if it is Python code. Only the film and its plots need it.")


def write_report(run: Run | str | PathLike[str], threshold: float | None = None, task: Any = None) -> Path:
    """Draw a run's report.html and figures/ again from its stored data, and give the page's path.

    `threshold` takes the place of the run's own on the page. `task` repeats a task that is Python code.
    """
    from toddle.report import build

    chosen = parse(ReportOptions, {"threshold": threshold, "task": task})
    run = run if isinstance(run, Run) else load_run(run)
    if run.store.record.task is None and chosen != ReportOptions():
        raise InputError("A study has no one task or threshold. Leave out --task and --threshold.")
    run.with_report(False)  # a stopped study has yet to write the files that its page links to
    return build.write_report(run.store, _task(run, chosen.task), chosen.threshold)


def _task(run: Run, source: Any) -> Task | None:
    spec = run.store.record.task
    if spec and source is not None:
        task = reopen_task(spec, source)
        if run.store.policy:
            task.check_fits(run.store.policy)
        return task
    try:
        return run.task
    except ToddleError as error:  # the run may come from a machine with other extras, and its data needs none
        say(str(error))
        return None

"""`toddle.write_report`."""

import shlex
from os import PathLike
from pathlib import Path
from typing import Any

from toddle.api.load import load_run
from toddle.api.run import Run
from toddle.core.arguments import check_secrets_given
from toddle.core.console import say
from toddle.core.errors import InputError, ToddleError
from toddle.core.validation import parse
from toddle.experiments.evaluate import fitted
from toddle.experiments.options import SecretOptions, option
from toddle.experiments.stored_task import check_same_arguments, check_same_wrappers, remake_task
from toddle.tasks.task import Task


class ReportOptions(SecretOptions):
    threshold: float | None = option(None, "The mean return that solves the task. Default: the run's own.")
    task: Any = option(None, "The run's task again, if it is Python code or a robot's file. Only the film needs it.")


def write_report(
    run: Run | str | PathLike[str], threshold: float | None = None, task: Any = None, **options: Any
) -> Path:
    """Draw a run's report.html and figures/ again from its stored data, and return the page's path.

    `threshold` takes the place of the run's own on the page. `task` repeats a task that is Python code,
    `wrappers` its wrappers, and `env_args` its secrets.
    """
    from toddle.report import build

    chosen = parse(ReportOptions, {"threshold": threshold, "task": task, **options})
    run = run if isinstance(run, Run) else load_run(run)
    if run.store.record.task is None and chosen != ReportOptions():
        raise InputError(
            "A study has no one task or threshold. Leave out --task, --env-arg, --wrapper and --threshold."
        )
    run.with_report(False)  # a stopped study has yet to write the files that its page links to
    return build.write_report(run.store, _task(run, chosen), chosen.threshold)


def _task(run: Run, chosen: ReportOptions) -> Task | None:
    spec = run.store.record.task
    if spec and (chosen.task is not None or chosen.env_args or chosen.wrappers):
        check_same_arguments(spec, chosen.env_args)
        check_same_wrappers(spec, chosen.wrappers)
        command = shlex.join(["toddle", "report", str(run.folder)])
        task = remake_task(spec, chosen.task, chosen.env_args, command, chosen.wrappers)
        return fitted(task, run.store.policy) if run.store.policy else task
    try:
        if spec and run.task is None:
            check_secrets_given(spec.env_args)
        return run.task
    except ToddleError as error:  # the run may come from a machine with other extras, and its data needs none
        say(f"The report has no film. {error}")
        return None

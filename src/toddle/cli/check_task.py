"""`toddle check-task`."""

from typing import Annotated, Any

import typer

from toddle.api.check_task import check_task
from toddle.cli.flags import JsonFlag, TaskArgument, with_flags
from toddle.cli.output import aside, show
from toddle.experiments.options import PlayOptions

Twin = Annotated[str | None, typer.Option(metavar="TASK", help="A Gymnasium environment that the task should equal.")]


@with_flags(PlayOptions, only=["env_args", "wrappers", "max_steps"])
def command(task: TaskArgument, twin: Twin = None, as_json: JsonFlag = False, **options: Any) -> None:
    checks = aside(lambda: check_task(task, twin, **options))
    marks = {True: "ok", False: "FAILED", None: "skipped"}
    lines = (f"{marks[check.passed]:8}{check.name}: {check.detail}." for check in checks)
    show([check._asdict() for check in checks], lines, as_json)
    raise typer.Exit(any(check.passed is False for check in checks))

"""`toddle resume`."""

from typing import Annotated, Any

import typer

from toddle.api.resume import resume
from toddle.cli.flags import JsonFlag, with_flags
from toddle.cli.output import run_and_show
from toddle.experiments.resume.reopen import ResumeOptions


@with_flags(ResumeOptions, skip={"method", "callback"})
def command(
    run: Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")], as_json: JsonFlag = False, **options: Any
) -> None:
    run_and_show(lambda: resume(run, **options), run, as_json)

"""`toddle study`."""

import sys
from typing import Annotated, Any

import typer

from toddle.api.study import plan_study, study
from toddle.cli.flags import JsonFlag, with_flags
from toddle.cli.output import aside, run_and_show, show
from toddle.core.errors import InputError
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import new_folder
from toddle.report.study.text import forecast_lines
from toddle.studies.design.file import GIVEN_KEYS, PRESETS, StudyFile, read_study

StudyArgument = Annotated[str, typer.Argument(metavar="FILE|PRESET", help=f"A study file, or {', '.join(PRESETS)}.")]
TasksFlag = Annotated[
    list[str] | None, typer.Option("--task", metavar="TASK", help="A task, as for guess. Repeat it for more.")
]
PrintFlag = Annotated[bool, typer.Option("--print", help="Print the preset's file, to edit.")]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="List the cells, and estimate the time and the disk.")]


@with_flags(GuessOptions, only={"samples"})
@with_flags(EvolveOptions)
@with_flags(StudyFile, only=GIVEN_KEYS)
def command(
    source: StudyArgument,
    task: TasksFlag = None,
    print_file: PrintFlag = False,
    dry_run: DryRunFlag = False,
    as_json: JsonFlag = False,
    **options: Any,
) -> None:
    """Many runs, compared with intervals. An option given here holds for every cell, in place of the file's."""
    if task:
        options["task"] = task if len(task) > 1 else task[0]
    if print_file:
        if options:
            raise InputError("--print gives the file as it is. Leave out the other options, and edit the copy.")
        sys.stdout.write(read_study(source).text() or "")
        return
    written = read_study(source).file.options.get("out")
    folder = options.setdefault("out", written or new_folder("study", source.removesuffix(".toml")))
    if dry_run:
        forecast = aside(lambda: plan_study(source, **options))
        show(forecast, forecast_lines(forecast), as_json)
    else:
        run_and_show(lambda: study(source, **options), folder, as_json)

"""`toddle report`."""

from typing import Annotated, Any

import typer

from toddle.analysis.guessing import findings_at
from toddle.api.load import load_run
from toddle.api.report import ReportOptions, write_report
from toddle.cli.flags import JsonFlag, with_flags
from toddle.cli.output import aside, show
from toddle.core.validation import parse

RunArgument = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]


@with_flags(ReportOptions)
def command(folder: RunArgument, as_json: JsonFlag = False, **options: Any) -> None:
    chosen, run = parse(ReportOptions, options), load_run(folder)
    path = aside(lambda: write_report(run, **options))
    summary = run.summary | {"report": str(path)}
    if run.store.record.command == "guess":
        summary |= findings_at(run.store, run.options["threshold"] if chosen.threshold is None else chosen.threshold)
    show(summary, filter(None, [summary.get("verdict"), f"Report: {path}"]), as_json)

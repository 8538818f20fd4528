"""`toddle eval`."""

from typing import Any

from toddle.api.evaluate import evaluate
from toddle.cli.flags import JsonFlag, PolicyArgument, with_flags
from toddle.cli.output import aside, show
from toddle.experiments.options import EvalOptions
from toddle.report.text import metric_lines, score_line


@with_flags(EvalOptions)
def command(policy: PolicyArgument, as_json: JsonFlag = False, **options: Any) -> None:
    summary = aside(lambda: evaluate(policy, **options))
    show(summary, [f"Score: {score_line(summary)}.", *metric_lines(summary, summary)], as_json)

"""`toddle guess`."""

from typing import Any

from toddle.api.guess import guess
from toddle.cli.flags import JsonFlag, TaskArgument, with_flags
from toddle.cli.output import run_and_show
from toddle.experiments.options import TimedGuessOptions
from toddle.experiments.setup import new_folder


@with_flags(TimedGuessOptions)
def command(task: TaskArgument, as_json: JsonFlag = False, **options: Any) -> None:
    folder = options.setdefault("out", new_folder("guess", task))
    run_and_show(lambda: guess(task, **options), folder, as_json)

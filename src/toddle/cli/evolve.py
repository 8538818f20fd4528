"""`toddle evolve`."""

from typing import Any

from toddle.api.evolve import evolve
from toddle.cli.flags import JsonFlag, TaskArgument, with_flags
from toddle.cli.output import run_and_show
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.setup import new_folder


@with_flags(EvolveOptions)
def command(task: TaskArgument, as_json: JsonFlag = False, **options: Any) -> None:
    folder = options.setdefault("out", new_folder("evolve", task))
    run_and_show(lambda: evolve(task, **options), folder, as_json)

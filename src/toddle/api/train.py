"""`toddle.train`."""

from contextlib import closing
from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.api.run import Run
from toddle.api.searching import check_callback, searching
from toddle.core.console import silenced
from toddle.core.validation import parse
from toddle.experiments.generations.loop import Callback
from toddle.experiments.payoff import worth_of_run
from toddle.experiments.setup import prepared
from toddle.experiments.train.options import TrainOptions, resolve
from toddle.experiments.train.state import open_training


def train(task: Any, callback: Callback | None = None, **options: Any) -> Run[EvolveSummary]:
    """Train a policy with PPO.

    `task` is as for `toddle.guess`. The options are those of `toddle train`, as keywords; `--set` is `settings` and
    `--from` is `start_from`. `callback` is given a `Generation` after each update, and returns True to stop. Nothing is
    written unless `out` names a folder.
    """
    chosen = parse(TrainOptions, {"task": task, **options})
    check_callback(callback)
    with (
        silenced(chosen.quiet),
        prepared(chosen, worth_of_run) as setup,
        closing(open_training(resolve(setup))) as search,
    ):
        return searching(search, callback).run_new(search.setup.record(), chosen, [setup.reference])

"""`toddle.evolve`."""

from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.api.run import Run
from toddle.api.searching import check_callback, searching
from toddle.core.console import silenced
from toddle.core.validation import parse
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.generations.loop import Callback
from toddle.experiments.payoff import worth_of_run
from toddle.experiments.setup import prepared


def evolve(task: Any, callback: Callback | None = None, **options: Any) -> Run[EvolveSummary]:
    """Search for a good policy.

    `task` is as for `toddle.guess`. The options are those of `toddle evolve`, as keywords; `--set` is `settings` and
    `--from` is `start_from`. `method` may also be an object with `ask` and `tell`, or what makes one from a `Start`.
    `callback` is given each `Generation`, and returns True to stop. Nothing is written unless `out` names a folder.
    """
    chosen = parse(EvolveOptions, {"task": task, **options})
    check_callback(callback)
    with silenced(chosen.quiet), prepared(chosen, worth_of_run) as setup:
        search = open_search(resolve(setup))
        return searching(search, callback).run_new(search.setup.record(), chosen, [setup.reference])

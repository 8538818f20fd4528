"""`toddle.evolve`."""

import shlex
from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.analysis.wording import number
from toddle.api.job import Job
from toddle.api.run import Run
from toddle.core.console import progress_bar, say, silenced
from toddle.core.errors import InputError
from toddle.core.validation import parse
from toddle.experiments.evolve import plan
from toddle.experiments.evolve.loop import Callback, Generation
from toddle.experiments.evolve.opening import open_search, restarted_search
from toddle.experiments.evolve.options import EvolveOptions, resolve
from toddle.experiments.evolve.state import SearchState
from toddle.experiments.fallback import play_run
from toddle.experiments.limits import LIMITS, describe_limits, why_stopped
from toddle.experiments.payoff import worth_of_run
from toddle.experiments.setup import Setup, prepared
from toddle.runs.store import Store
from toddle.search.methods import method_name


def evolve(task: Any, callback: Callback | None = None, **options: Any) -> Run[EvolveSummary]:
    """Search for a good policy.

    `task` is as for `toddle.guess`. The options are those of `toddle evolve`, as keywords; `--set` is `settings` and
    `--from` is `start_from`. `method` may also be an object with `ask` and `tell`, or what makes one from a `Start`.
    `callback` is given each `Generation`, and returns True to stop. Nothing is written unless `out` names a folder.
    """
    chosen = parse(EvolveOptions, {"task": task, **options})
    if callback is not None and not callable(callback):
        raise InputError(f"callback should be a function that takes a generation, not {callback!r:.60}.")
    with silenced(chosen.quiet), prepared(chosen, worth_of_run) as setup:
        search = open_search(resolve(setup))
        return evolving(search, callback).run_new(search.setup.record("evolve"), chosen, [setup.reference])


def evolving(search: SearchState, callback: Callback | None) -> Job:
    def play(store: Store) -> None:
        def on_engine(setup: Setup[EvolveOptions]) -> None:
            finish(search if setup is search.setup else restarted_search(setup, search), store, callback)

        play_run(search.setup, store, on_engine)

    return Job(play, search.setup.task)


def finish(search: SearchState, store: Store, callback: Callback | None = None) -> None:
    """Bring an evolve run to its end, with messages and a progress bar."""
    options = search.setup.options
    say(describe_limits(options, method_name(options.method)))
    if (
        not search.tally.generations
        and options.budget
        and (least := search.episodes_to_next_generation()) > options.budget
    ):
        say(f"One generation is always played, so the search will take {least:,} episodes.")
    with progress_bar("Evolving", None if search.tally.share_spent(options) is None else 1) as show:

        def watch(generation: Generation) -> object:
            note = f"{generation.episodes:,} episodes, best {number(generation.best)}, mean {number(generation.mean)}"
            show(search.tally.share_spent(options) or 0, note)
            return callback and callback(generation)

        summary = search.setup.engine.follow(plan.evolve(search, store, watch))
    say(why_stopped(summary))
    ran_out = options.target is not None and summary["stopped_by"] in LIMITS
    if ran_out and search.setup.choice.default_budget and store.folder:
        say(f"To search further: toddle resume {shlex.quote(str(store.folder))} --target={options.target}")
    if search.target.tests:
        say(f"Testing the target took {search.target.test_episodes:,} episodes, beside the search's own.")
    if search.tally.failures:
        say(f"{search.tally.failures:,} of its episodes failed: a state, output or return was not finite.")

"""Playing an evolve or train run to its end, with messages and a progress bar."""

import math
import shlex
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from toddle.analysis.wording import number
from toddle.api.job import Job
from toddle.core.console import progress_bar, say
from toddle.core.errors import InputError
from toddle.experiments.fallback import play_run
from toddle.experiments.generations.loop import Callback, Generation
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.generations.plan import search_to_end
from toddle.experiments.generations.state import SearchState
from toddle.experiments.limits import LIMITS, describe_limits, why_stopped
from toddle.experiments.setup import Setup
from toddle.export.tensorboard import EventLog
from toddle.runs.store import Store
from toddle.search.methods import method_name

_FULLY_LOGGED = 2048


def check_callback(callback: object) -> None:
    if callback is not None and not callable(callback):
        raise InputError(f"callback should be a function that takes a generation, not {callback!r:.60}.")


def searching(search: SearchState, callback: Callback | None) -> Job:
    def play(store: Store) -> None:
        def on_engine(setup: Setup[GenerationOptions]) -> None:
            with closing(search if setup is search.setup else search.restarted(setup)) as current:
                finish(current, store, callback)

        play_run(search.setup, store, on_engine)

    return Job(play, search.setup.task)


def finish(search: SearchState, store: Store, callback: Callback | None = None) -> None:
    options = search.setup.options
    say(describe_limits(options, method_name(options.method)))
    if not search.tally.generations and (excess := search.first_excess()):
        say(f"One generation is always played, so the search will take {excess}.")
    total = None if search.tally.share_spent(options) is None else 1
    with progress_bar(search.activity, total) as show, _logging(search, store) as log:

        def watch(generation: Generation) -> object:
            note = f"{generation.episodes:,} episodes"
            if not math.isnan(generation.mean):
                note += f", best {number(generation.best)}, mean {number(generation.mean)}"
            show(search.tally.share_spent(options) or 0, note)
            log(generation)
            return callback and callback(generation)

        summary = search.setup.engine.follow(search_to_end(search, store, watch))
    say(why_stopped(summary))
    ran_out = options.target is not None and summary["stopped_by"] in LIMITS
    if ran_out and search.setup.choice.default_budget and store.folder:
        say(f"To search further: toddle resume {shlex.quote(str(store.folder))} --target={options.target}")
    if search.target.tests:
        say(f"Testing the target took {search.target.test_episodes:,} episodes, beside the search's own.")
    if search.tally.failures:
        say(f"{search.tally.failures:,} of its episodes failed: a state, output or return was not finite.")


@contextmanager
def _logging(search: SearchState, store: Store) -> Iterator[Callable[[Generation], None]]:
    """Yield a function that logs generations, if the run asks for that. In a long search it skips ever more of them."""
    if not (search.setup.options.log and store.folder):
        yield lambda _: None
        return

    def log(generation: Generation) -> None:
        if not generation.number % 2 ** (generation.number // _FULLY_LOGGED).bit_length():
            scores = {"score/best": generation.best, "score/mean": generation.mean}
            events.add(
                generation.steps, scores | {"spent/episodes": generation.episodes, "spent/seconds": generation.seconds}
            )

    with closing(EventLog(store.folder, search.tally.steps + 1)) as events:
        yield log

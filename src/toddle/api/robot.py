"""`toddle.run_robot`, `adapt_robot` and `evolve_robot`: the robot's commands that take or return a `Run`.

Each takes the options of its `toddle robot` command, as keywords. With `rehearse=True` none needs a robot.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.api.job import Job
from toddle.api.load import as_archive, as_policy
from toddle.api.run import Run
from toddle.api.searching import finish
from toddle.biped.commands.adapt import GAITS, IN_MEMORY, AdaptSummary, adaptation, stored_adaptation
from toddle.biped.commands.evolve import begin, check_budget, on_the_floor
from toddle.biped.commands.options import AdaptOptions, FloorOptions, WalkOptions
from toddle.biped.commands.rig import always_saved, decided, robot_to_walk
from toddle.biped.commands.run import WalkSummary, walk
from toddle.core.console import silenced
from toddle.core.validation import parse
from toddle.experiments.archive import Archive
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import resolve
from toddle.experiments.evolve.state import Evolution
from toddle.experiments.generations.loop import Callback
from toddle.experiments.resume.reopen import ResumeOptions
from toddle.policy.policy import Policy
from toddle.runs.folder import check_unused
from toddle.runs.store import Store


def run_robot(policy: Policy | Run | str | PathLike[str], **options: Any) -> WalkSummary:
    """Walk once, and return what `toddle robot run --json` prints."""
    chosen = parse(WalkOptions, options)
    with silenced(chosen.quiet):
        return walk(as_policy(policy), chosen)


def adapt_robot(map: Archive | Run | str | PathLike[str] | None = None, **options: Any) -> Run[AdaptSummary]:
    """Find the gait that suits this robot. `map` is a map-elites run or a map file, and by default the shipped map.

    A real robot's trials are always saved: in `out`, or else in a new folder under runs/.
    """
    source = map.folder if isinstance(map, Run) else map
    name = None if map is None else str(source) if isinstance(source, str | PathLike) else IN_MEMORY
    chosen = always_saved(decided(parse(AdaptOptions, {**options, "map": name})))
    if chosen.out:
        check_unused(chosen.out)
    with silenced(chosen.quiet):
        archive = as_archive(GAITS if map is None else map)
        with (
            adaptation(chosen, archive, robot_to_walk(chosen), None) as adapting,
            Store.create(adapting.record(), chosen.out) as store,
        ):
            adapting.finish(store)
        return Run(store, adapting.engine.task).with_report(chosen.report)


@contextmanager
def adapting_again(store: Store, asked: ResumeOptions, totals: Mapping[str, Any]) -> Iterator[Job]:
    """Yield the job of a stored adaptation. A new `--budget` is its new `trials`."""
    with stored_adaptation(store, totals, asked.budget) as adapting:
        yield Job(adapting.finish, adapting.engine.task, decided={"trials": asked.budget} if asked.budget else {})


def evolve_robot(callback: Callback | None = None, **options: Any) -> Run[EvolveSummary]:
    """Search on the floor, as `toddle.evolve` does in simulation.

    A real robot's trials are always saved: in `out`, or else in a new folder under runs/.
    """
    chosen = always_saved(parse(FloorOptions, options))
    with silenced(chosen.quiet):
        with on_the_floor(chosen) as setup:
            search = open_search(resolve(setup))
            check_budget(search)
            # The servos are let go before the report is drawn.
            unreported = chosen.changed(report=False)
            run = evolving_on_the_floor(search, callback).run_new(search.setup.record(), unreported)
        return run.with_report(chosen.report)


def evolving_on_the_floor(search: Evolution, callback: Callback | None) -> Job:
    def play(store: Store) -> None:
        begin(search, store)
        finish(search, store, callback)

    return Job(play, search.setup.task)

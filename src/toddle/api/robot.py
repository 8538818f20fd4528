"""`toddle.check_robot`, `calibrate_robot`, `run_robot`, `adapt_robot` and `evolve_robot`.

Each takes the options of its `toddle robot` command, as keywords. With `rehearse=True` none needs a robot.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from toddle.analysis.records import EvolveSummary
from toddle.api.archive import as_archive
from toddle.api.evolve import finish
from toddle.api.job import Job
from toddle.api.load import as_policy
from toddle.api.run import Run
from toddle.biped.commands.adapt import GAITS, IN_MEMORY, AdaptSummary, adaptation, stored_map
from toddle.biped.commands.calibrate import calibrate, is_robot_file, save
from toddle.biped.commands.check import check
from toddle.biped.commands.evolve import begin, check_budget, on_the_floor
from toddle.biped.commands.options import AdaptOptions, CalibrateOptions, FloorOptions, RobotOptions, WalkOptions
from toddle.biped.commands.rig import ROBOT_FILE, decided, rigged, robot_file, robot_to_walk
from toddle.biped.commands.walk import WalkSummary, walk
from toddle.biped.robot import Robot
from toddle.core.console import silenced
from toddle.core.errors import InputError
from toddle.core.outputs import check_replaceable
from toddle.core.validation import parse
from toddle.experiments.archive import Archive
from toddle.experiments.evolve.loop import Callback
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import resolve
from toddle.experiments.evolve.state import SearchState
from toddle.experiments.resume import ResumeOptions, stored_task
from toddle.experiments.setup import new_folder
from toddle.policy.policy import Policy
from toddle.runs.folder import check_unused
from toddle.runs.store import RUN_FILE, Store

_REHEARSAL_FILE = Path("rehearsal.toml")
"""A rehearsal's findings must never pass for a real robot's."""


def check_robot(**options: Any) -> list[dict[str, Any]]:
    """Try each part. Gives each one's `part`, `works` (None if unconfirmed) and `detail`."""
    chosen = parse(RobotOptions, options)
    with silenced(chosen.quiet), rigged(Robot.load(robot_file(chosen)), chosen) as rig:
        return [finding._asdict() for finding in check(rig)]


def calibrate_robot(**options: Any) -> Path:
    """Ask its way to the homes, directions, scales, limits, standing reading and camera, and give the new file."""
    # A walk is spared the vision step's libraries.
    from toddle.biped.commands.calibrate_camera import calibrate_camera, with_any_camera

    chosen = parse(CalibrateOptions, options)
    own = chosen.robot or ROBOT_FILE
    out = chosen.out or (_REHEARSAL_FILE if chosen.rehearse else own)
    robot = Robot.load(own if own.exists() or (chosen.robot and own != out) else None)
    if chosen.camera_only:
        # Writing the file would make its default limits look calibrated.
        robot = robot_to_walk(chosen)
    check_replaceable(out, chosen.force, is_own=is_robot_file)
    with silenced(chosen.quiet):
        with rigged(robot, chosen) as rig:
            robot = calibrate_camera(rig, robot) if chosen.camera_only else with_any_camera(rig, calibrate(rig))
        save(robot, out)
    return out


def run_robot(policy: Policy | Run | str | PathLike[str], **options: Any) -> WalkSummary:
    """Walk once, and give what `toddle robot run --json` prints."""
    chosen = parse(WalkOptions, options)
    with silenced(chosen.quiet):
        return walk(as_policy(policy), chosen)


def adapt_robot(map: Archive | Run | str | PathLike[str] | None = None, **options: Any) -> Run[AdaptSummary]:
    """Find the gait that suits this robot. `map` is a map-elites run or a map file, and by default the shipped map.

    A real robot's trials are always saved: in `out`, or else in a new folder under runs/.
    """
    source = map.folder if isinstance(map, Run) else map
    name = None if map is None else str(source) if isinstance(source, str | PathLike) else IN_MEMORY
    chosen = _always_saved(decided(parse(AdaptOptions, {**options, "map": name})))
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
    """The job of a stored adaptation. A new `--budget` is its new `trials`."""
    if totals.keys() - {"budget"}:
        raise InputError("An adaptation's only total is its trials. Give them as --budget.")
    trials = {"trials": asked.budget} if asked.budget else {}
    stored = {name: value for name, value in store.record.options.items() if name in AdaptOptions.model_fields}
    options = parse(AdaptOptions, stored | trials, RUN_FILE)
    with adaptation(options, stored_map(store), Robot.load(options.robot), stored_task(store)) as adapting:
        yield Job(adapting.finish, adapting.engine.task, decided=trials)


def evolve_robot(callback: Callback | None = None, **options: Any) -> Run[EvolveSummary]:
    """Search on the floor, as `toddle.evolve` does in simulation.

    A real robot's trials are always saved: in `out`, or else in a new folder under runs/.
    """
    chosen = _always_saved(parse(FloorOptions, options))
    with silenced(chosen.quiet):
        with on_the_floor(chosen) as setup:
            search = open_search(resolve(setup))
            check_budget(search)
            # The servos are let go before the report is drawn.
            unreported = chosen.model_copy(update={"report": False})
            run = evolving_on_the_floor(search, callback).run_new(search.setup.record("evolve"), unreported)
        return run.with_report(chosen.report)


def evolving_on_the_floor(search: SearchState, callback: Callback | None) -> Job:
    def play(store: Store) -> None:
        begin(search, store)
        finish(search, store, callback)

    return Job(play, search.setup.task)


def _always_saved[Search: (AdaptOptions, FloorOptions)](options: Search) -> Search:
    saved = options.out or options.rehearse
    return options if saved else options.model_copy(update={"out": new_folder("robot", "floor")})

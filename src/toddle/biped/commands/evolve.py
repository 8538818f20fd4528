"""`toddle robot evolve`: the usual search, set up on the floor engine."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from toddle.biped import rules
from toddle.biped.commands.options import PAPER_TOURNAMENTS, FloorOptions, StoredFloorOptions
from toddle.biped.commands.rig import decided, floor_task, rigged, robot_to_walk
from toddle.biped.engines.floor import FloorEngine, StoredTrialLog, say_time_left
from toddle.biped.pi.trials import Trials
from toddle.biped.robot import VERSION, Robot
from toddle.core.errors import InputError
from toddle.core.randomness import Stream
from toddle.core.task_spec import TaskSpec
from toddle.experiments.champion import fresh_batch
from toddle.experiments.evolve.state import Evolution
from toddle.experiments.generations.selection import round_episodes
from toddle.experiments.resume.reopen import ResumeOptions, stored_options, stored_task, with_stored_network
from toddle.experiments.resume.unchanged import check_same_task
from toddle.experiments.setup import Setup, architecture_for, settle
from toddle.runs.folder import check_unused
from toddle.runs.store import Store
from toddle.search.methods import method_name

ORIGIN = "origin"
"""The run's arrays of the `--from` policy's own trials: `returns`, and each metric."""


@contextmanager
def on_the_floor(options: FloorOptions) -> Iterator[Setup[FloorOptions]]:
    """Yield the setup of a new run."""
    if options.out:
        check_unused(options.out)
    if options.method == "map-elites":
        raise InputError(
            "A map needs too many trials for the floor. Evolve it in simulation, and use toddle robot adapt."
        )
    options = decided(options)
    # A target alone is no limit: the floor has too few trials to count on reaching one.
    if not options.limited:
        paper = method_name(options.method) == "microbial"
        limit = {"generations": PAPER_TOURNAMENTS} if paper else {"budget": 2 * PAPER_TOURNAMENTS}
        options = options.changed(**limit)
    origin = options.origin()
    with _setup(options, robot_to_walk(options), origin.task if origin else None, resumed=False) as setup:
        yield setup


@contextmanager
def back_on_the_floor(store: Store, asked: ResumeOptions, changes: Mapping[str, Any]) -> Iterator[Setup[FloorOptions]]:
    """Yield the setup of a stored run."""
    fitness = StoredFloorOptions.of(store.record.options).fitness
    options = stored_options(store, FloorOptions, asked, {**changes, "fitness": fitness})
    if not options.limited:
        raise InputError("On the floor a --target alone may never be reached. Give --generations or --budget too.")
    with _setup(options, Robot.load(options.robot), stored_task(store), resumed=True) as setup:
        yield with_stored_network(setup, store)


def check_budget(search: Evolution) -> None:
    """Refuse a budget that is too small.

    A first generation is always played, and on the floor each trial past the budget costs someone's time.
    """
    if (budget := search.setup.options.budget) and (least := search.episodes_to_next_generation()) > budget:
        raise InputError(
            f"This search needs {least:,} trials for its first generation, and --budget is {budget:,}. "
            "Raise it, or --set a smaller population or fewer guesses."
        )


def begin(search: Evolution, store: Store) -> None:
    """Have the engine keep its trials in the run, say how long the rest will take, and score any `--from` policy."""
    engine = search.setup.engine
    assert isinstance(engine, FloorEngine)
    engine.log = StoredTrialLog(store)
    setup = search.setup
    unscored_origin = len(search.origin) > 0 and store.record.first_version > 1 and not store.get(ORIGIN)
    left = _trials_left(search, engine.trials.seconds)
    if unscored_origin:
        left += setup.final_episodes
    say_time_left(left, engine.trials.seconds)
    if unscored_origin:
        batch = fresh_batch(search.origin_policy(), setup.seed, Stream.BASELINE, setup.final_episodes)
        outcome = engine.play(batch)
        store.put(ORIGIN, returns=outcome.returns[0], **{name: values[0] for name, values in outcome.metrics.items()})
        store.commit()


@contextmanager
def _setup(
    options: FloorOptions, robot: Robot, earlier: TaskSpec | None, resumed: bool
) -> Iterator[Setup[FloorOptions]]:
    version = rules.body_version(earlier.details) if resumed and earlier else VERSION
    task = floor_task(robot, options.robot, options, earlier, version).with_spec(threshold=options.threshold)
    if resumed and earlier:
        check_same_task(earlier, task.spec)
    architecture, reach = architecture_for(task, options), np.array(task.spec.details["reach"])
    with rigged(robot, options, calibrated=options.robot is None, body_version=version) as rig:
        # The first release's table of trials has no columns for the true place.
        locate = rig.locate if version > 1 else None
        trials = Trials(rig.body, reach, options.max_steps, True, options.fitness, locate)
        yield settle(options, task, architecture, FloorEngine(task, trials))


def _trials_left(search: Evolution, trial_seconds: float) -> int:
    """Return the trials of the rest of the search, the choice of champion and its score."""
    options, tally = search.setup.options, search.tally
    left = []
    if options.generations:
        generation = len(search.genomes) * search.episodes_each()
        left.append(len(search.scaling_batch() or ()) + (options.generations - tally.generations) * generation)
    if options.budget:
        left.append(options.budget - tally.episodes)
    if options.budget_steps and options.max_steps:
        left.append((options.budget_steps - tally.steps) // options.max_steps)
    if options.seconds:
        left.append(int((options.seconds - tally.seconds) / trial_seconds))
    return max(min(left), 0) + 2 * round_episodes(search) + search.setup.final_episodes

"""`toddle robot adapt`: a few trials find the gait in a map that suits this robot.

The run's table of trials is the search's whole state, so a stopped run goes on from it.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np

from toddle.analysis.champion import Judge
from toddle.analysis.records import EvolveSummary
from toddle.analysis.walking import Walking
from toddle.analysis.wording import counted
from toddle.biped import WALKER
from toddle.biped.pi.trials import Trials
from toddle.biped.robot import Robot
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.randomness import Stream, derive, stream_key
from toddle.core.task_spec import TaskSpec
from toddle.engines.base import Batch
from toddle.engines.floor import FloorEngine
from toddle.experiments.archive import Archive
from toddle.experiments.champion import play_champion
from toddle.experiments.resume import check_same_task, spent_toward
from toddle.experiments.robot.options import TASKS, AdaptOptions, WalkOptions
from toddle.experiments.robot.rig import rigged
from toddle.experiments.robot.task import floor_task
from toddle.experiments.robot.trial_log import TRIALS, StoredTrialLog, say_time_left
from toddle.policy.policy import Policy
from toddle.runs.store import Record, Store
from toddle.search.trial_and_error import Belief, MapModel
from toddle.tasks.biped_ids import MOVES

GAITS = WALKER.with_name("gaits.npz")
"""The shipped map. docs/robot.md gives the command that made it."""
IN_MEMORY = "(in memory)"
"""The stored name of a map that had no file."""
METHOD, MAP = "adapt", "map"
"""The run's stored `method`, and the name of its copy of the map."""
_FEWEST_TRIALS = 5
"""No fewer can end the search, since the model has yet to learn how this robot differs."""


class AdaptSummary(EvolveSummary):
    """A finished adaptation. Its `generations` and `total_episodes` are the trials of the search."""

    elite: int
    """The champion's number in the map."""
    falls: int
    """In the trials of the search."""


@dataclass(frozen=True)
class Tried:
    """The trials of the search so far, by column, without those that score the champion."""

    columns: Arrays

    @classmethod
    def of(cls, store: Store) -> Self:
        table = store.table(TRIALS)
        return cls({name: values[~table["scoring"]] for name, values in table.items()})

    def __len__(self) -> int:
        return len(self.elites)

    @property
    def elites(self) -> Integers:
        return self.columns.get("elite", np.empty(0, int))

    @property
    def scores(self) -> Floats:
        """A trial that failed earned nothing."""
        return np.nan_to_num(self.columns.get("fitness", np.empty(0)))

    def belief(self, archive: Archive) -> Belief:
        return MapModel(archive.scores, archive.grid.shares(archive.measures)).belief(self.elites, self.scores)


@dataclass(frozen=True)
class Adaptation:
    options: AdaptOptions
    seed: int
    archive: Archive
    engine: FloorEngine

    def record(self) -> Record:
        spec, options = self.engine.task.spec, self.options.model_dump(exclude={"out", "report", "quiet"})
        fixed = {"task": spec.name, "engine": self.engine.name, "method": METHOD, "threshold": None}
        network = self.archive.champion.architecture
        return Record(command="evolve", options=plain(options | fixed), task=spec, architecture=network)

    def finish(self, store: Store) -> None:
        """Bring the run in `store`, new or unfinished, to its end."""
        if MAP not in store.names:
            store.put(MAP, **self.archive.map_arrays())
            store.commit()
        self.engine.log = log = StoredTrialLog(store)
        left = self.options.trials - len(Tried.of(store)) + self.options.final_episodes
        say_time_left(left, self.engine.trials.seconds, "At most")
        began = time.perf_counter() - (spent_toward("seconds", store.record) or 0)
        while not (stopped_by := self._reason_to_stop(tried := Tried.of(store))):
            elite = tried.belief(self.archive).most_promising()
            log.labels = {"elite": elite, "scoring": False}
            self._play(elite, len(tried))
            self._keep_best(store, time.perf_counter() - began)
        seconds, elite = time.perf_counter() - began, tried.belief(self.archive).best_of(tried.elites)
        say(f"{why_stopped(stopped_by)} Elite {elite} suits this robot best, and is now scored afresh.")
        log.labels = {"elite": elite, "scoring": True}
        plan = play_champion(store, self._policy(elite), self.seed, self.options.final_episodes)
        played = self.engine.follow(plan)
        store.commit(finished=True, summary=self._summary(store, played, elite, stopped_by, seconds))

    def _reason_to_stop(self, tried: Tried) -> str | None:
        if len(tried) >= self.options.trials:
            return "budget"
        if len(tried) < _FEWEST_TRIALS:
            return None
        return "converged" if tried.belief(self.archive).expected_gain(tried.elites) < self.options.least_gain else None

    def _policy(self, elite: int) -> Policy:
        champion = self.archive.champion
        return self.engine.task.policy(champion.architecture, self.archive.genomes[elite], champion.scaling)

    def _play(self, elite: int, number: int) -> None:
        policy, key = self._policy(elite), derive(stream_key(self.seed, Stream.SEARCH), number)
        outcome = self.engine.play(
            Batch(policy.architecture, policy.genome[None], key, 1, policy.scaling, metrics=True)
        )
        result = trial_result(outcome.returns[0, 0], *(outcome.metrics[name][0, 0] for name in ("fallen", "measured")))
        say(f"Trial {number + 1}, elite {elite}: {result}. In simulation it goes {self.archive.scores[elite]:.0f} mm.")

    def _keep_best(self, store: Store, seconds: float) -> None:
        """An unfinished run then has a policy to try."""
        tried = Tried.of(store)
        store.policy = self._policy(tried.belief(self.archive).best_of(tried.elites))
        store.commit(progress={"episodes": len(tried), "seconds": seconds})

    def _summary(self, store: Store, played: Arrays, elite: int, stopped_by: str, seconds: float) -> AdaptSummary:
        tried = Tried.of(store)
        champion = Judge(None).champion(played, tried.scores[tried.elites == elite].mean())
        champion["generation"] = 1 + int(np.argmax(tried.elites == elite))
        summary = AdaptSummary(
            task=self.engine.task.spec.name,
            engine=self.engine.name,
            engine_reason=None,
            audit=None,
            seed=self.seed,
            reproducible=self.engine.task.reproducible,
            total_episodes=len(tried),
            total_steps=int(tried.columns["moves"].sum()),
            search_seconds=seconds,
            method=METHOD,
            stopped_by=stopped_by,
            generations=len(tried),
            failures=int(np.isnan(tried.columns["fitness"]).sum()),
            selection_episodes=0,
            threshold=None,
            target=None,
            confirmation=None,
            champion=champion,
            elite=elite,
            falls=int((tried.columns["fallen"] == 1).sum()),
        )
        if walking := Walking.of(store):
            summary["finding"] = walking.finding
        return summary


def is_adaptation(record: Record) -> bool:
    return record.options.get("method") == METHOD


def stored_map(store: Store) -> Archive:
    if (arrays := store.get(MAP)) is None:
        raise InputError(f"{store.folder} was stopped before it stored its map or any trial. Start a new run.")
    return Archive.from_map_arrays(arrays, f"The map in {store.folder}")


def trial_result(score: float, fallen: float, measured: float) -> str:
    if np.isnan(score):
        return "it failed"
    return "it fell" if fallen else f"{score:z.0f} mm" if measured else "it could not be measured"


def why_stopped(stopped_by: str) -> str:
    return "More trials would gain little." if stopped_by == "converged" else "The search spent its trials."


@contextmanager
def adaptation(options: AdaptOptions, archive: Archive, robot: Robot, stored: TaskSpec | None) -> Iterator[Adaptation]:
    """Take hold of the robot. `options` are as `decided` gives them. `stored` is the task of a resumed run."""
    assert options.seed is not None
    mapped = archive.champion.task
    if mapped.name != TASKS["progress"] or mapped.metric or mapped.wrappers:
        raise InputError(
            f"This map's scores are not the millimetres that the floor measures. Make it on {TASKS['progress']}, "
            "with no --metric or --wrapper."
        )
    moves, file = mapped.max_steps or MOVES, options.robot
    task = floor_task(robot, file, WalkOptions(rehearse=options.rehearse, max_steps=moves), mapped)
    task.check_fits(archive.champion)
    if stored:
        check_same_task(stored, task.spec)
    say(f"Choosing among {counted(len(archive), 'gait')}.")
    with rigged(robot, options, calibrated=file is None) as rig:
        trials = Trials(rig.body, np.array(task.spec.details["reach"]), moves, True, "progress", rig.locate)
        yield Adaptation(options, options.seed, archive, FloorEngine(task, trials))

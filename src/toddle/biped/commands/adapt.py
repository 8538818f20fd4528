"""`toddle robot adapt`: a few trials find the gait in a map that suits this robot.

Its best gaits then meet the shipped walker in a final selection. The run's table of trials is the whole state, so a
stopped run goes on from it.
"""

import math
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from toddle.analysis.champion import Judge
from toddle.analysis.records import EvolveSummary
from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted
from toddle.biped import WALKER
from toddle.biped.commands.options import TASKS, AdaptOptions, WalkOptions
from toddle.biped.commands.rig import floor_task, rigged
from toddle.biped.engines.floor import TRIALS, FloorEngine, StoredTrialLog, say_time_left
from toddle.biped.ids import MOVES
from toddle.biped.pi.trials import Trials
from toddle.biped.robot import Robot
from toddle.biped.stored import walking_of
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.files import plain
from toddle.core.randomness import Stream, derive, stream_key
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.engines.base import Batch, Outcome
from toddle.experiments.archive import Archive
from toddle.experiments.champion import fresh_batch, play_champion
from toddle.experiments.resume.reopen import spent_toward, stored_task
from toddle.experiments.resume.unchanged import check_same_task
from toddle.policy.policy import Policy
from toddle.runs.store import RUN_FILE, Record, Store
from toddle.search.trial_and_error import Belief, MapModel

GAITS = WALKER.with_name("gaits.npz")
"""The shipped map. docs/methods.md gives the command that made it."""
IN_MEMORY = "(in memory)"
"""The stored name of a map that had no file."""
METHOD, MAP = "adapt", "map"
"""The run's stored `method`, and the name of its copy of the map."""
_FEWEST_TRIALS = 5
"""No fewer trials can end the search, since the model has yet to learn how this robot differs."""
THE_WALKER = -1
"""This stands in the place of an elite's number for the shipped walker, which is in no map."""
_FINALIST_ELITES, _SELECTION_TRIALS = 2, 2


class AdaptSummary(EvolveSummary):
    """A finished adaptation. Its `generations` and `total_episodes` are the trials of the search."""

    elite: int | None
    """The champion's number in the map, or None if the shipped walker did better."""
    falls: int
    """The falls in the trials of the search."""


@dataclass(frozen=True)
class Tried:
    """The trials of the search so far, by column, without those that choose and score the champion."""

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
        """Each trial's score. A trial that failed earned nothing."""
        return np.nan_to_num(self.columns.get("fitness", np.empty(0)))

    @property
    def fell(self) -> np.ndarray:
        return self.columns.get("fallen", np.empty(0)) == 1

    def belief(self, archive: Archive) -> Belief:
        return MapModel(archive.scores, archive.grid.shares(archive.measures)).belief(self.elites, self.scores)


@dataclass
class _Finalist:
    elite: int
    scores: list[float] = field(default_factory=list)
    has_fallen: bool = False
    is_retried: bool = False

    @property
    def merit(self) -> tuple[bool, float]:
        """The key that ranks finalists.

        A gait that has never fallen beats any that has, and one with no trial yet comes first.
        """
        return not self.has_fallen, float(np.mean(self.scores)) if self.scores else math.inf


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
        say_time_left(left + 2 * _SELECTION_TRIALS, self.engine.trials.seconds)
        began = time.perf_counter() - (spent_toward("seconds", store.record) or 0)
        while not (stopped_by := self._reason_to_stop(tried := Tried.of(store))):
            elite = tried.belief(self.archive).most_promising()
            log.labels = {"elite": elite, "scoring": False}
            self._play(elite, len(tried))
            self._keep_best(store, time.perf_counter() - began)
        seconds = time.perf_counter() - began
        say(f"{why_stopped(stopped_by)} Its best gaits now meet the shipped walker.")
        elite, played = self._choose_and_score(store, log, self._finalists(tried))
        say(f"Of the finalists, {gait_name(elite)} suits this robot best.")
        summary = self._summary(store, played, elite, stopped_by, seconds)
        store.commit(finished=True, summary=summary, architecture=self._policy(elite).architecture)

    def _finalists(self, tried: Tried) -> list[_Finalist]:
        """Return the walker, and the best elites that were tried and did not fall."""
        steady, believed = np.setdiff1d(tried.elites, tried.elites[tried.fell]), tried.belief(self.archive).mean
        best = steady[np.argsort(-believed[steady])][:_FINALIST_ELITES].tolist()
        return [_Finalist(THE_WALKER), *(_Finalist(elite, list(tried.scores[tried.elites == elite])) for elite in best)]

    def _choose_and_score(self, store: Store, log: StoredTrialLog, finalists: list[_Finalist]) -> tuple[int, Arrays]:
        """Retry whichever gait is best, until one stays best. It is scored afresh, and gives way if it then falls.

        After a stop this begins again, and the engine reads the trials that were played from its log.
        """
        while True:
            best = max(finalists, key=lambda finalist: finalist.merit)
            policy, log.labels = self._policy(best.elite), {"elite": best.elite, "scoring": True}
            if not best.is_retried:
                outcome = self.engine.play(fresh_batch(policy, self.seed, Stream.SELECTION, _SELECTION_TRIALS))
                scores, fallen = outcome.returns[0], outcome.metrics["fallen"][0]
                best.is_retried = True
                say(f"Trials of {gait_name(best.elite)}: {_results(outcome)}.")
            else:
                say(f"Scoring {gait_name(best.elite)} afresh.")
                played = self.engine.follow(play_champion(store, policy, self.seed, self.options.final_episodes))
                scores, fallen = played["returns"], played[f"{METRIC}fallen"]
                if best.has_fallen or 1 not in fallen:
                    return best.elite, played
            best.scores += list(np.nan_to_num(scores))
            best.has_fallen |= 1 in fallen

    def _reason_to_stop(self, tried: Tried) -> str | None:
        if len(tried) >= self.options.trials:
            return "budget"
        if len(tried) < _FEWEST_TRIALS:
            return None
        return "converged" if tried.belief(self.archive).expected_gain(tried.elites) < self.options.least_gain else None

    def _policy(self, elite: int) -> Policy:
        gait = Policy.load(WALKER) if elite == THE_WALKER else self.archive.policy(elite)
        return self.engine.task.policy(gait.architecture, gait.genome, gait.scaling)

    def _play(self, elite: int, number: int) -> None:
        policy, key = self._policy(elite), derive(stream_key(self.seed, Stream.SEARCH), number)
        outcome = self.engine.play(
            Batch(policy.architecture, policy.genome[None], key, 1, policy.scaling, metrics=True)
        )
        simulated = f"In simulation it goes {self.archive.scores[elite]:.0f} mm."
        say(f"Trial {number + 1}, elite {elite}: {_results(outcome)}. {simulated}")

    def _keep_best(self, store: Store, seconds: float) -> None:
        """Store the best gait so far, so that an unfinished run has a policy to try."""
        tried = Tried.of(store)
        store.policy = self._policy(tried.belief(self.archive).best_of(tried.elites))
        store.commit(progress={"episodes": len(tried), "seconds": seconds})

    def _summary(self, store: Store, played: Arrays, elite: int, stopped_by: str, seconds: float) -> AdaptSummary:
        tried = Tried.of(store)
        own = np.flatnonzero(tried.elites == elite)
        champion = Judge(None).champion(played, tried.scores[own].mean() if len(own) else None)
        if len(own):
            champion["generation"] = 1 + int(own[0])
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
            selection_episodes=int(store.table(TRIALS)["scoring"].sum()) - len(played["returns"]),
            threshold=None,
            target=None,
            confirmation=None,
            champion=champion,
            elite=None if elite == THE_WALKER else elite,
            falls=int(tried.fell.sum()),
        )
        if walking := walking_of(store):
            summary["finding"] = walking.finding
        return summary


def is_adaptation(record: Record) -> bool:
    return record.resolved.method == METHOD


def stored_map(store: Store) -> Archive:
    if (arrays := store.get(MAP)) is None:
        raise InputError(f"{store.folder} was stopped before it stored its map or any trial. Start a new run.")
    return Archive.from_map_arrays(arrays, f"The map in {store.folder}")


def trial_result(score: float, fallen: float, measured: float) -> str:
    if np.isnan(score):
        return "it failed"
    return "it fell" if fallen else f"{score:z.0f} mm" if measured else "it could not be measured"


def _results(outcome: Outcome) -> str:
    """Return how each trial of one gait went."""
    columns = outcome.returns[0], outcome.metrics["fallen"][0], outcome.metrics["measured"][0]
    return ", ".join(map(trial_result, *columns, strict=True))


def gait_name(elite: int | None) -> str:
    return "the shipped walker" if elite in (None, THE_WALKER) else f"elite {elite}"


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


def stored_adaptation(store: Store, totals: Collection[str], trials: int | None) -> AbstractContextManager[Adaptation]:
    """Take hold of the robot again. `totals` names the totals that were changed, and `trials` is any new `--budget`."""
    if set(totals) - {"budget"}:
        raise InputError("An adaptation's only total is its trials. Give them as --budget.")
    stored = {name: value for name, value in store.record.options.items() if name in AdaptOptions.model_fields}
    options = parse(AdaptOptions, stored | ({"trials": trials} if trials else {}), RUN_FILE)
    return adaptation(options, stored_map(store), Robot.load(options.robot), stored_task(store))

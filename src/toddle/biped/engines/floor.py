"""The floor engine, which plays one trial at a time on one real robot, and the run's table of those trials."""

import math
from collections.abc import Callable
from functools import partial
from hashlib import sha256
from typing import Any, Protocol

import numpy as np

from toddle.biped.pi.parts import LostEcho
from toddle.biped.pi.trials import FloorTrial, Trials
from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Engine, Outcome
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.tasks.task import Task


class TrialLog(Protocol):
    """Where finished trials are kept, so that a run which was cut off in a batch plays none of them again."""

    def __contains__(self, name: str, /) -> bool: ...

    def __getitem__(self, name: str, /) -> Arrays: ...

    def __setitem__(self, name: str, row: Arrays, /) -> None: ...


class FloorEngine(Engine):
    """A real floor has no seeds. An episode's seed only names it in the log."""

    name = "floor"
    fresh_episodes = 5
    checkpoint_seconds = 0.0

    def __init__(self, task: Task, trials: Trials) -> None:
        super().__init__(task, workers=1)
        self.trials = trials
        self.log: TrialLog = {}
        self._lost_the_last = False

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return 1

    def play(self, batch: Batch) -> Outcome:
        rows = []
        for index in range(len(batch)):
            one = batch[index : index + 1]
            scaling = one.scaling and Scaling(*(values.ravel() for values in one.scaling))
            policy = self.task.policy(batch.architecture, one.drawn()[0], scaling)
            rows += [self._episode(policy, seed) for seed in derive(one.keys, np.arange(batch.episodes))]

        def column(name: str) -> np.ndarray:
            return np.reshape([row[name] for row in rows], (len(batch), batch.episodes, *rows[0][name].shape))

        observed = column("observed").sum(axis=1) if batch.moments else None
        metrics = {name: column(name) for name in self.trials.metrics if batch.metrics}
        return Outcome(column("fitness"), column("moves").sum(axis=1), observed, metrics)

    def _episode(self, policy: Policy, seed: np.uint64) -> Arrays:
        name = sha256(np.concatenate([policy.genome, *(policy.scaling or ())]).tobytes() + seed.tobytes()).hexdigest()
        if name not in self.log:
            keep = partial(self._keep, name)
            if not self._try(policy, keep):
                unknown = dict.fromkeys(self.trials.metrics, np.nan)
                keep(FloorTrial(np.nan, unknown, np.empty((0, policy.architecture.inputs))))
        return self.log[name]

    def _try(self, policy: Policy, keep: Callable[[FloorTrial], None]) -> bool:
        """Return False if the fault is the policy's own, so that stopping would only meet it again on resuming."""
        try:
            self.trials.play(policy, keep)
        except InputError:  # its outputs were not finite
            return False
        except LostEcho:
            # A gait can turn the sonar from every wall. But with two in a row, or at rest, the sonar is to blame.
            if self._lost_the_last or not self.trials.sonar_works():
                raise
            say("This gait loses the echo every time, so it counts as failed and ranks last.")
            self._lost_the_last = True
            return False
        self._lost_the_last = False
        return True

    def _keep(self, name: str, trial: FloorTrial) -> None:
        seen = trial.observations.astype(float)
        observed = np.concatenate([[len(seen)], seen.sum(axis=0), (seen**2).sum(axis=0)])
        row = {"fitness": trial.fitness, "moves": len(seen), **trial.metrics, "observed": observed}
        self.log[name] = {key: np.asarray(value) for key, value in row.items()}


TRIALS = "trials"
"""The run's table of every trial, in the order played."""


class StoredTrialLog:
    """Each trial is on the disk before the robot moves again."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.labels: dict[str, Any] = {}
        """More columns for the trials to come."""
        table = store.table(TRIALS)
        names = table.pop("name", np.empty(0))
        self._rows = {str(name): {key: table[key][row] for key in table} for row, name in enumerate(names)}

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def __getitem__(self, name: str) -> Arrays:
        return self._rows[name]

    def __setitem__(self, name: str, row: Arrays) -> None:
        self._store.append(TRIALS, name=[name], **{key: [value] for key, value in (self.labels | row).items()})
        self._store.commit()
        self._rows[name] = row


def say_time_left(trials: int, trial_seconds: float) -> None:
    minutes = math.ceil(trials * trial_seconds / 60)
    say(f"About {trials:,} trials to go: {minutes:,} min on a real robot, and more for standing it up again.")
    say("Every trial is saved. The robot beeps when it needs you. Ctrl-C stops it.")

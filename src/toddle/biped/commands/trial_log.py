"""The table of a search's trials on the floor, and what the person beside the robot is told of them."""

import math
from typing import Any

import numpy as np

from toddle.core.arrays import Arrays
from toddle.core.console import say
from toddle.runs.store import Store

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

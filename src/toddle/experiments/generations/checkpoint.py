"""Saving a search as often as its engine asks. docs/formats.md lists a checkpoint's fields."""

import time

import numpy as np

from toddle.experiments.generations.history import History
from toddle.experiments.generations.state import SearchState
from toddle.runs.store import Store

CHECKPOINT = "checkpoint"
_VERSION = 4


class Checkpointer:
    """Saves a search with its history, as often as the engine asks."""

    def __init__(self, search: SearchState, store: Store, history: History) -> None:
        self.search, self.store, self.history = search, store, history
        self._next_save = -np.inf

    def save_if_due(self) -> None:
        if self.store.folder and time.perf_counter() >= self._next_save:
            self.save()

    def save(self) -> None:
        search, store, tally, began = self.search, self.store, self.search.tally, time.perf_counter()
        if store.folder and (tally.generations or len(search.origin)) and "champion" not in store.record.arrays:
            # An unfinished run then has a policy to try.
            store.policy = search.policy(search.best) if tally.generations else search.origin_policy()
        self.history.flush()
        store.put(CHECKPOINT, version=_VERSION, **search.state_arrays())
        progress = {"generations": tally.generations, "episodes": tally.episodes, "steps": tally.steps}
        store.commit(finished=False, progress=progress | {"seconds": tally.seconds})
        ended, wait = time.perf_counter(), search.setup.engine.checkpoint_seconds
        # A huge network, or a slow disk, should not spend more than a fifth of the time on saving.
        self._next_save = ended + (wait and max(wait, 4 * (ended - began)))

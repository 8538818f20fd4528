"""Keeping a search's work safe: its history, its checkpoints, and the played part of a slow generation."""

import time
from collections.abc import Callable

import numpy as np

from toddle.core.arrays import Arrays, Floats, Integers
from toddle.engines.base import Batch, Engine, Outcome, Plan
from toddle.experiments.evolve.stopping import Tally
from toddle.runs.store import Store
from toddle.search.state import Stateful

COLUMNS = ("generation", "episodes", "steps", "seconds", "best", "mean", "diversity", "failures")
"""Of the table "generations". The first four are totals so far."""
_CHUNK_ROWS = 4096


class Keeper(Stateful):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._rows: list[tuple[float, ...]] = []
        self._next_save, self._rate = -np.inf, 0.0
        self._hold(None)

    def record(self, store: Store, tally: Tally, *measures: float) -> None:
        self._rows.append((tally.generations, tally.episodes, tally.steps, tally.seconds, *measures))
        if len(self._rows) == _CHUNK_ROWS:
            self.flush(store)

    def flush(self, store: Store) -> None:
        if self._rows:
            store.append("generations", **dict(zip(COLUMNS, zip(*self._rows, strict=True), strict=True)))
            self._rows = []

    def due(self) -> bool:
        return time.perf_counter() >= self._next_save

    def save(self, store: Store, checkpoint: Arrays, tally: Tally) -> None:
        began = time.perf_counter()
        self.flush(store)
        store.put("checkpoint", **checkpoint)
        store.commit(finished=False, progress={name: getattr(tally, name) for name in ("generations", *COLUMNS[1:4])})
        ended, wait = time.perf_counter(), self._engine.checkpoint_seconds
        # A huge network, or a slow disk, should not spend more than a fifth of the time on saving.
        self._next_save = ended + (wait and max(wait, 4 * (ended - began)))

    def play(self, batch: Batch, save: Callable[[], None]) -> Plan[Outcome]:
        """Play the rest of a generation, in slices sized by the clock, which cannot change a result."""
        engine = self._engine
        while True:
            done, began = len(self.steps), time.perf_counter()
            affordable = int(self._rate * engine.checkpoint_seconds) // batch.episodes
            count = max(1, affordable, engine.first_batch(batch.architecture, batch.episodes))
            # A short last slice would leave workers idle, so it joins the one before.
            end = len(batch) if len(batch) - done < 1.5 * count else done + count
            outcome = yield (batch if end - done == len(batch) else batch[done:end])
            self._rate = outcome.returns.size / max(time.perf_counter() - began, 1e-6)
            if done:
                outcome = Outcome.join([Outcome(self.returns, self.steps), outcome])
            if end == len(batch):
                self._hold(None)
                return outcome
            self._hold(outcome)
            if self.due():
                save()

    def _hold(self, part: Outcome | None) -> None:
        self.returns: Floats = part.returns if part else np.empty(0)
        self.steps: Integers = part.steps if part else np.empty(0, int)

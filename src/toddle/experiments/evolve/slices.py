"""Playing a slow generation in slices, so that a checkpoint can hold the part that has been played."""

import time
from collections.abc import Callable

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.engines.base import Batch, Engine, Outcome, Plan
from toddle.search.state import Stateful, fields


class PartialGeneration(Stateful):
    """The outcome of the first genomes of a generation, which may be none of them."""

    checkpoint_fields = fields("returns", "steps", "observed", "metric_names", "metrics")

    def __init__(self) -> None:
        self._hold(_NOTHING)
        self._episodes_a_second = 0.0

    def play(self, batch: Batch, engine: Engine, after_slice: Callable[[], None]) -> Plan[Outcome]:
        """Play the rest of the batch, and give its whole outcome. The clock sizes the slices, but changes no result."""
        while True:
            done, began = len(self.steps), time.perf_counter()
            affordable = int(self._episodes_a_second * engine.checkpoint_seconds) // batch.episodes
            count = max(1, affordable, engine.first_batch(batch.architecture, batch.episodes))
            # A short last slice would leave workers idle, so it joins the one before.
            end = len(batch) if len(batch) - done < 1.5 * count else done + count
            outcome = yield (batch if end - done == len(batch) else batch[done:end])
            self._episodes_a_second = outcome.returns.size / max(time.perf_counter() - began, 1e-6)
            if done:
                outcome = Outcome.join([self._held(), outcome])
                self._hold(_NOTHING)
            if end == len(batch):
                return outcome
            self._hold(outcome)
            after_slice()

    def _hold(self, outcome: Outcome) -> None:
        self.returns: Floats = outcome.returns
        self.steps: Integers = outcome.steps
        self.observed: Floats = np.empty(0) if outcome.observed is None else outcome.observed
        self.metric_names = np.array(list(outcome.metrics), str)
        self.metrics: Floats = np.array(list(outcome.metrics.values()))

    def _held(self) -> Outcome:
        metrics = dict(zip(self.metric_names.tolist(), self.metrics, strict=True))
        return Outcome(self.returns, self.steps, self.observed if len(self.observed) else None, metrics)


_NOTHING = Outcome(np.empty(0), np.empty(0, int))

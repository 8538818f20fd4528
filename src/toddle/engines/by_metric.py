"""Judging by --metric. The metric takes the return's place here, so that everything above an engine is unchanged."""

from dataclasses import replace

import numpy as np

from toddle.core.metric import RETURN, Metric
from toddle.engines.base import Batch, Engine, EngineWrapper, Outcome


class ByMetric(EngineWrapper):
    """An engine whose `returns` are a metric. The true returns join the metrics, as "return".

    A failed episode stays failed. One that lacks the metric fails too, unless that is a flag, which is then false.
    """

    def __init__(self, engine: Engine, metric: Metric) -> None:
        super().__init__(engine)
        self._metric = metric

    def play(self, batch: Batch) -> Outcome:
        played = self.inner.play(replace(batch, metrics=True))
        values = played.metrics.get(self._metric.name, np.full_like(played.returns, np.nan))
        if self._metric.name in self.task.flags:
            values = np.nan_to_num(values)
        # Adding 0 turns -0 into 0.
        scores = np.where(np.isfinite(played.returns) & np.isfinite(values), self._metric.sign * values + 0.0, np.nan)
        return replace(
            played, returns=scores, metrics={RETURN: played.returns} | played.metrics if batch.metrics else {}
        )

    def prepare(self, batch: Batch) -> None:
        self.inner.prepare(replace(batch, metrics=True))

"""The gym engine: lasting worker processes, given ever smaller shares of a batch so that they finish together."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np
from loky import BrokenProcessPool, ProcessPoolExecutor

from toddle.core.errors import InputError, RunError
from toddle.engines.base import Batch, Engine, Outcome
from toddle.engines.gym import worker
from toddle.engines.gym.player import Episodes
from toddle.engines.shares import factored
from toddle.tasks.task import Task

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_FORWARD_SECONDS = 20e-6
"""About what a forward pass costs, however many networks it serves."""
_SMALLEST_SHARE_SECONDS = 0.02
"""Each share ends with its slots running empty. Below this, that costs more than the balance it brings."""
_MOST_SLOTS = 128
FIRST_STEP_SECONDS = 1e-4
"""What a step is taken to cost until one has been timed."""


def slots_for(step_seconds: float) -> int:
    """Enough environments at once to make the forward pass 2% of the work: many cheap ones, or a few heavy ones."""
    return int(np.clip(50 * _FORWARD_SECONDS / step_seconds, 1, _MOST_SLOTS))


class GymEngine(Engine):
    name = "gym"

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        try:
            pickled = cloudpickle.dumps(task)
        except Exception as error:
            raise InputError(
                f"{task.spec.name} cannot be sent to worker processes ({error}). "
                "Open files, locks and connections inside the environment's constructor, not outside it."
            ) from error
        self._crashes = TemporaryDirectory(prefix="toddle-", ignore_cleanup_errors=True)
        setup = pickled, self._crashes.name, os.getpid()
        # loky's workers start clean on every platform, and a script that uses them needs no `__main__` guard.
        self._pool = ProcessPoolExecutor(workers, initializer=worker.start, initargs=setup, env=_ONE_THREAD)
        self._ready = self._playing = False
        self._step_seconds, self._episode_seconds = FIRST_STEP_SECONDS, np.inf

    def prepare(self, batch: Batch) -> None:
        if not self._ready:
            self._gather([(None,)] * self.workers)
            self._ready = True

    def play(self, batch: Batch) -> Outcome:
        self.prepare(batch)
        began, episodes = time.perf_counter(), batch.episodes
        slots = slots_for(self._step_seconds)
        calls = []
        smallest = max(slots // 4, int(_SMALLEST_SHARE_SECONDS / self._episode_seconds), 1)
        for share in factored(len(batch) * episodes, self.workers, smallest):
            first, last = share.start // episodes, -(-share.stop // episodes)
            calls.append(
                (batch[first:last], range(share.start - first * episodes, share.stop - first * episodes), slots)
            )
        outcome = outcome_of(batch, self._gather(calls))
        seconds = (time.perf_counter() - began) * min(self.workers, len(calls))
        self._step_seconds, self._episode_seconds = seconds / outcome.steps.sum(), seconds / outcome.returns.size
        return outcome

    def close(self) -> None:
        self._pool.shutdown(kill_workers=self._playing)
        self._crashes.cleanup()

    def _gather(self, calls: list[Any]) -> list[Any]:
        self._playing = True
        try:
            results = [job.result() for job in [self._pool.submit(worker.play, *call) for call in calls]]
        except BrokenProcessPool as error:
            codes = [line for line in str(error).splitlines() if "exit codes" in line]
            texts = [file.read_text(encoding="utf-8") for file in Path(self._crashes.name).iterdir()]
            crashes = [text.partition(os.path.join("toddle", "engines"))[0] for text in texts]
            lines = [line for crash in crashes for line in crash.splitlines()[:-1] if line]
            cause = "\n".join(lines + [line[line.index("The exit") :] for line in codes]) or str(error)
            raise RunError(f"A worker died while playing {self.task.spec.name}.\n{cause}") from None
        self._playing = False
        return results


def outcome_of(batch: Batch, parts: list[Episodes]) -> Outcome:
    shape = len(batch), batch.episodes
    returns, lengths, observed = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:3])
    infos = [info for part in parts for info in part.metrics]
    metrics = {
        name: np.reshape([info.get(name, np.nan) for info in infos], shape) for name in sorted(set().union(*infos))
    }
    totals = observed.reshape(*shape, -1).sum(axis=1) if batch.moments else None
    return Outcome(returns.reshape(shape), lengths.reshape(shape).sum(axis=1), totals, metrics)

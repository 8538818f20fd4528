"""The gym engine: lasting worker processes, given ever smaller shares of a batch so that they finish together."""

import re
import subprocess
import sys
import time
from concurrent.futures import FIRST_EXCEPTION, Future, wait
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np
from loky import BrokenProcessPool, ProcessPoolExecutor

from toddle.core.errors import RunError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.engines.base import Batch, Engine, Outcome
from toddle.engines.gym import guardian, worker
from toddle.engines.gym.round import Episodes
from toddle.engines.shares import factored
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.episodes import flags_in

ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_NEVER_REPLACED = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
"""loky would replace a worker whose memory grows, and its environment would begin its episodes again."""
_FORWARD_SECONDS = 20e-6
"""About what a forward pass costs, however many networks it serves."""
_SMALLEST_SHARE_SECONDS = 0.02
"""Each share ends with its slots running empty. Below this, that costs more than the balance it brings."""
_MOST_SLOTS = 128
WAIT_SECONDS = 0.2
"""On Windows, Ctrl-C is heard only when a wait ends."""
FIRST_STEP_SECONDS = 1e-4
"""What a step is taken to cost until one has been timed."""


def slots_for(step_seconds: float) -> int:
    """Return how many environments make the forward pass 2% of the work: many cheap ones, or a few heavy ones."""
    return int(np.clip(50 * _FORWARD_SECONDS / step_seconds, 1, _MOST_SLOTS))


class WorkersFolder(ExitStack):
    """The folder in which each worker keeps its file, and the guardian that ends them if this process dies."""

    def __init__(self) -> None:
        super().__init__()
        self.enter_context(no_mujoco_log())
        self.path = self.enter_context(TemporaryDirectory(prefix="toddle-", ignore_cleanup_errors=True))
        self._guardian: subprocess.Popen[bytes] | None = None

    def guard(self) -> None:
        if self._guardian is None:
            command = [sys.executable, "-I", "-S", guardian.__file__, self.path]
            self._guardian = self.enter_context(
                subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            self.callback(self._guardian.kill)

    def crashes(self) -> list[str]:
        """Return the lines that crashed workers left, as far as they are about the task's own code."""
        texts = [file.read_text(encoding="utf-8") for file in Path(self.path).iterdir()]
        crashes = [re.split(r"toddle[/\\](?:engines|vector)", text)[0] for text in texts]
        return [line for crash in crashes for line in crash.splitlines()[:-1] if line]


class GymEngine(Engine):
    name = "gym"

    def __init__(self, task: Task, workers: int) -> None:
        # Copies of an environment whose episodes follow from earlier ones would each play the same sequence.
        in_order = task.independence is Independence.NONE
        super().__init__(task, 1 if in_order else workers)
        pickled, self._folder = cloudpickle.dumps(task), WorkersFolder()
        setup, variables = (pickled, self._folder.path), ONE_THREAD | (_NEVER_REPLACED if in_order else {})
        # loky's workers start clean on every platform, and a script that uses them needs no `__main__` guard.
        self._pool = ProcessPoolExecutor(self.workers, initializer=worker.start, initargs=setup, env=variables)
        self._ready = self._playing = False
        self._step_seconds, self._episode_seconds = FIRST_STEP_SECONDS, np.inf

    def launch(self) -> None:
        self._submit([(None,)])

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
        outcome = outcome_of(self.task, batch, self._gather(calls))
        seconds = (time.perf_counter() - began) * min(self.workers, len(calls))
        self._step_seconds, self._episode_seconds = seconds / outcome.steps.sum(), seconds / outcome.returns.size
        return outcome

    def close(self) -> None:
        with self._folder:
            if self._playing:
                guardian.ask_to_close(self._folder.path)
            self._pool.shutdown(kill_workers=self._playing)
            self._playing = False

    def _submit(self, calls: list[Any]) -> list[Future[Any]]:
        self._playing = True
        self._folder.guard()
        return [self._pool.submit(worker.play, *call) for call in calls]

    def _gather(self, calls: list[Any]) -> list[Any]:
        try:
            results = _results(self._submit(calls))
        except BrokenProcessPool as error:
            codes = [line for line in str(error).splitlines() if "exit codes" in line]
            cause = "\n".join(self._folder.crashes() + [line[line.index("The exit") :] for line in codes]) or str(error)
            self._playing = False  # The pool has killed the others.
            raise RunError(f"A worker died while playing {self.task.spec.name}.\n{cause}") from None
        self._playing = False
        return results


def _results(jobs: list[Future[Any]]) -> list[Any]:
    """Wait for the jobs' results, but raise the first error at once."""
    while True:
        done, waiting = wait(jobs, WAIT_SECONDS, FIRST_EXCEPTION)
        for job in done:
            job.result()
        if not waiting:
            return [job.result() for job in jobs]


def outcome_of(task: Task, batch: Batch, parts: list[Episodes]) -> Outcome:
    """Join the parts. A flag that an episode's last `info` lacks is 0, and any other missing number is NaN."""
    shape = len(batch), batch.episodes
    returns, lengths, observed = (np.concatenate(column) for column in list(zip(*parts, strict=True))[:3])
    infos = [info for part in parts for info in part.metrics]
    flags = set(task.flags if batch.metrics else ()).union(*map(flags_in, infos))
    metrics = {
        name: np.array([info.get(name, 0.0 if name in flags else np.nan) for info in infos], float).reshape(shape)
        for name in sorted(flags.union(*infos))
    }
    totals = observed.reshape(*shape, -1).sum(axis=1) if batch.moments else None
    return Outcome(returns.reshape(shape), lengths.reshape(shape).sum(axis=1), totals, metrics)

"""Any engine, on a Ray cluster. Shares of a batch are plain Ray tasks, which Ray plays again if their node is lost."""

import atexit
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import cloudpickle
import numpy as np

from toddle.core.console import silenced
from toddle.core.errors import InputError, RunError, ToddleError
from toddle.core.randomness import skipping
from toddle.engines.base import Batch, Engine, EngineWrapper, Outcome, engine_class
from toddle.engines.gym.inline import InlineGymEngine, refuse_unless_spreadable
from toddle.engines.ray.cluster import connected
from toddle.engines.shares import factored
from toddle.policy.architecture import Architecture

_SMALLEST_SHARE_SECONDS = 0.03
"""A Ray task costs a millisecond or two, and every share ends with its engine running half empty."""
_RETRIES = 5
_WAIT_SECONDS = 0.25
_MOST_KEPT = 2
"""A traced task's run takes turns between a compiled engine and the real one."""
_kept: dict[bytes, Engine] = {}
"""The engines that a Ray worker keeps from one share of a batch to the next, by their recipes."""


class RayEngine(EngineWrapper):
    def __init__(self, inner: Engine, address: str, workers: int | None) -> None:
        """`inner` has one worker, and plays nothing: each core of the cluster gets an engine like it."""
        super().__init__(inner)
        with ExitStack() as stack:
            stack.enter_context(inner)
            if inner.name == "gym":
                refuse_unless_spreadable(inner.task)
            self._ray = stack.enter_context(connected(address, workers))
            resource = "GPU" if inner.name == "cuda" else "CPU"
            if not (available := int(self._ray.cluster_resources().get(resource, 0))):
                raise InputError(f"The Ray cluster has no {resource}. Start a node that has one.")
            self._recipe = self._ray.put(cloudpickle.dumps((inner.name, inner.task)))
            self._open = stack.pop_all()
        self.workers = min(workers or available, available)
        self._play = self._ray.remote(num_gpus=int(resource == "GPU"), max_calls=0, max_retries=_RETRIES)(_play_share)
        self._prepared: set[Architecture] = set()
        self._episode_seconds = np.inf

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return self.inner.first_batch(architecture, episodes) * self.workers

    def prepare(self, batch: Batch) -> None:
        if batch.architecture not in self._prepared:
            self._gather([batch[:1]] * self.workers, only_prepare=True)
            self._prepared.add(batch.architecture)

    def play(self, batch: Batch) -> Outcome:
        began, smallest = time.perf_counter(), _SMALLEST_SHARE_SECONDS / self._episode_seconds
        # Observation totals would round differently if one genome's episodes were added up in parts.
        if len(batch) < self.workers and not batch.moments:
            outcome = Outcome.join(self._gather(list(self._by_episodes(batch, smallest))), axis=1)
        else:
            shares = factored(len(batch), self.workers, max(1, int(smallest / batch.episodes)))
            outcome = Outcome.join(self._gather([batch[share.start : share.stop] for share in shares]))
        self._episode_seconds = (time.perf_counter() - began) * self.workers / outcome.returns.size
        return outcome

    def close(self) -> None:
        self._open.close()

    def _by_episodes(self, batch: Batch, smallest: float) -> Iterator[Batch]:
        for share in factored(batch.episodes, self.workers, max(1, int(smallest / len(batch)))):
            yield replace(batch, keys=skipping(batch.keys, share.start), episodes=len(share))

    def _gather(self, shares: list[Batch], only_prepare: bool = False) -> list[Any]:
        """Return the shares' outcomes, with no more of them playing at once than there are workers."""
        ray, jobs = self._ray, []
        playing: list[Any] = []
        try:
            for share in shares:
                while len(playing) == self.workers:
                    playing = self._still_playing(playing)
                jobs.append(self._play.remote(self._recipe, share, only_prepare))
                playing.append(jobs[-1])
            while playing:
                playing = self._still_playing(playing)
            return ray.get(jobs)
        except BaseException as error:
            for job in playing:
                ray.cancel(job)
            if isinstance(cause := getattr(error, "cause", None), ToddleError):
                raise cause from None
            if isinstance(error, ray.exceptions.RayError):
                raise RunError(
                    f"Ray could not play {self.task.spec.name}. Every node needs toddle and the task's libraries.\n"
                    f"{error}"
                ) from None
            raise

    def _still_playing(self, jobs: list[Any]) -> list[Any]:
        """Wait briefly for one job. Python hears Ctrl-C between waits, which on Windows it may not within one."""
        done, playing = self._ray.wait(jobs, timeout=_WAIT_SECONDS)
        self._ray.get(done)  # an error stops the rest
        return playing


@atexit.register
def _close(but: int = 0) -> None:
    """Close a worker's engines, the least recently used first, until only `but` are left."""
    while len(_kept) > but:
        _kept.pop(next(iter(_kept))).close()


def _play_share(recipe: bytes, batch: Batch, only_prepare: bool) -> Outcome | None:
    """Play a share of a batch in a Ray worker. `recipe` is an engine's name and its task, pickled."""
    with silenced():
        if (engine := _kept.pop(recipe, None)) is None:
            name, task = cloudpickle.loads(recipe)
            # Some environments allow only one copy in a process.
            _close(but=0 if name == "gym" else _MOST_KEPT - 1)
            engine = (InlineGymEngine if name == "gym" else engine_class(name))(task, 1)
        _kept[recipe] = engine
        try:
            if only_prepare:
                engine.prepare(batch)
                return None
            return engine.play(batch)
        except BaseException:
            _close()
            raise

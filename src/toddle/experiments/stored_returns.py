"""Playing again the episodes behind some of a run's returns. Good policies reach what fixed actions never do."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.outputs import is_own_output
from toddle.core.randomness import Stream, derive, generator, skipping, stream_key
from toddle.engines.base import Batch, Engine
from toddle.engines.choose import ByMetric, open_engine
from toddle.engines.gym.inline import InlineGymEngine
from toddle.experiments.champion import fresh_batch
from toddle.experiments.costs import USUAL_STEP_LIMIT
from toddle.policy.policy import POLICY_FILE, Policy
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.tasks.global_random import globals_restored
from toddle.tasks.task import Task

_MOST_GENOMES, _SECONDS, _MOST_SECONDS = 16, 1.0, 20.0
"""Genomes play while they fit in the first of these times. Even one is left out if it would take the second."""
_ROUNDING, _NUDGE, _CHAOS_MARGIN = 1e-5, 1e-4, 10


class StoredReturns(NamedTuple):
    batch: Batch
    means: Floats
    """Each genome's mean return, as it was stored."""
    engine: str
    """The engine of the run or cell."""


def of_run(store: Store, task: Task) -> list[StoredReturns]:
    """A finished run's champion, and the first guesses of a run that searched on the task itself."""
    record, found = store.record, []
    options: dict[str, Any] = record.options
    if record.finished and (policy := _unedited_policy(store)) and (champion := store.get("champion")):
        returns = champion["returns"][:_MOST_GENOMES]
        whole = fresh_batch(policy, options["seed"], Stream.FINAL, 1)
        keys = np.concatenate([skipping(whole.keys, episode) for episode in range(len(returns))])
        batch = replace(whole, genomes=whole.drawn().repeat(len(keys), axis=0), keys=keys)
        found.append(StoredReturns(batch, returns, options["engine"]))
    if record.architecture and (task.native or options["engine"] == "gym") and "returns" in store.names:
        returns = next(store.chunks("returns"))["returns"][:_MOST_GENOMES, 0]
        samples, scaling = range(len(returns)), store.get("scaling")
        guesses = Guesses(record.architecture, options["prior"], options["prior_scale"], options["seed"], samples)
        keys = derive(stream_key(options["seed"], Stream.SEARCH), samples)
        batch = Batch(record.architecture, guesses.draw(), keys, 1, Scaling(**scaling) if scaling else None)
        found.append(StoredReturns(batch, returns, options["engine"]))
    return found


def _unedited_policy(store: Store) -> Policy | None:
    """Another policy in the champion's place would pass for a changed task. Older ones have no checksum."""
    with suppress(InputError, OSError):
        if store.folder and (store.record.first_version < 4 or is_own_output(store.folder / POLICY_FILE)):
            return store.policy
    return None


class Replay(NamedTuple):
    difference: str | None = None
    """How the returns have changed, if they have."""
    agrees: bool = False
    """If neither this nor a difference is set, the replay could not tell."""


def replay(task: Task, stored: StoredReturns) -> Replay:
    """Another processor rounds differently. So a difference counts only if slightly other weights cause far less."""
    seconds = stored.batch.episodes * _episode_seconds(task)
    if seconds > _MOST_SECONDS or (task.native and stored.engine == "cuda"):
        return Replay()
    count = int(np.clip(_SECONDS / seconds, 1, _MOST_GENOMES))
    batch, then = stored.batch[:count], stored.means[:count]
    with no_mujoco_log(), globals_restored(), _engine(task, stored.engine) as engine:
        now = engine.play(batch).returns.mean(axis=1, dtype=float)
        if not (gaps := _gaps(then, now)).any():
            return Replay(agrees=True)
        nudges = 1 + _NUDGE * generator(0, Stream.ANALYSIS).standard_normal(batch.drawn().shape, np.float32)
        nudged = engine.play(replace(batch, genomes=batch.drawn() * nudges)).returns.mean(axis=1, dtype=float)
    if gaps.sum() <= _CHAOS_MARGIN * _gaps(nudged, now).sum():
        return Replay()
    return Replay(f"a stored return of {then[gaps.argmax()]:.6g} is now {now[gaps.argmax()]:.6g}")


def _gaps(first: Floats, second: Floats) -> Floats:
    """A failed episode is infinitely far from any other."""
    close = np.isclose(first, second, _ROUNDING, 1e-12, equal_nan=True)
    return np.where(close, 0, np.nan_to_num(abs(first - second), nan=np.inf, posinf=np.inf))


def _episode_seconds(task: Task) -> float:
    if task.pace is None:
        return 1e-6
    return task.pace.reset_seconds + task.pace.step_seconds * (task.spec.max_steps or USUAL_STEP_LIMIT)


def _engine(task: Task, name: str) -> Engine:
    """The engine that scored the run's policies. So few real episodes are not worth starting a worker."""
    if task.native and name == "native":
        return open_engine(task, name, 1)
    engine = InlineGymEngine(task, 1)
    return ByMetric(engine, task.spec.judged_by) if task.spec.judged_by else engine

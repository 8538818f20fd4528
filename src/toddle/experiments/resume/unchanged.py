"""Refusing to go on with a run whose task has changed.

Its record and the fingerprint of its code are compared first. Replays then show what no hash can: one of the reference
episodes, and one of the episodes behind some stored returns, since good policies reach what fixed actions never do.
"""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.console import say, signs_of_life
from toddle.core.errors import InputError
from toddle.core.kinds import kind_of
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.outputs import is_own_output
from toddle.core.randomness import Stream, derive, generator, skipping, stream_key
from toddle.core.task_spec import TaskSpec
from toddle.engines.base import Batch, Engine
from toddle.engines.choose import ByMetric, open_engine
from toddle.engines.gym.inline import InlineGymEngine
from toddle.experiments.champion import fresh_batch
from toddle.experiments.costs import USUAL_STEP_LIMIT
from toddle.experiments.reference_episodes import (
    differs_between_processes,
    first_difference,
    is_toddles_own,
    record_reference,
    reference_name,
)
from toddle.policy.policy import POLICY_FILE, Policy
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Record, Store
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


def check_same_task(stored: TaskSpec, found: TaskSpec, record: Record | None = None) -> None:
    """Refuse to mix results from two versions of a task.

    With the run's `record`, a script's fingerprint counts only under the Python that made it.
    """
    if record and stored.fingerprint != found.fingerprint and _bytecode_may_differ(stored, record):
        say(
            f"{found.label} has other bytecode than when this run began, as it would under another version of Python. "
            "Only a replay can tell whether it was edited."
        )
        found = found.changed(fingerprint=stored.fingerprint)
    if not _same_code(stored, found):
        earlier_name = f", {stored.name}" if stored.name != found.name else ""
        raise _changed_task(f"{found.label} is not the task as this run met it{earlier_name}")
    if not kind_of(stored).check_same_details(stored, found):
        raise _changed_task(f"The robot file or other details of {found.name} have changed since this run began")


def _same_code(stored: TaskSpec, found: TaskSpec) -> bool:
    """Return whether both name the same code. Code with a fingerprint may have moved to a file of another name."""
    if stored.fingerprint is None:
        return stored.name == found.name and stored.wrappers == found.wrappers
    return (
        stored.fingerprint == found.fingerprint and replace(stored.identity, home=found.identity.home) == found.identity
    )


def _bytecode_may_differ(spec: TaskSpec, record: Record) -> bool:
    """Return whether another Python may have changed the fingerprint. Runs before version 4 do not name theirs."""
    in_script = "__main__" in (spec.identity.home, *(call.home for call in spec.wrapper_calls))
    registered = spec.identity.home is None and spec.fingerprint is not None  # A script may have registered the id.
    same_python = record.libraries.get("python", "").split(".")[:2] == list(platform.python_version_tuple()[:2])
    return (in_script or registered) and not same_python


def check_same_episodes(store: Store, number: int, task: Task, returns: Sequence[StoredReturns]) -> None:
    """Replay what is stored of the run's task with that number. If it has no reference episodes, they are put now."""
    if is_toddles_own(task):
        return
    name, reference = task.spec.label, store.get(reference_name(number))
    if not (reference or task.reproducible):
        say(f"No seed fixes the episodes of {name}, so they cannot be replayed to see whether its data has changed.")
        return
    with signs_of_life("Replaying stored episodes"):
        difference, replays = first_difference(task, reference) if reference else None, []
        # The first release played with other seeds and bounds, and `first_release.py` judges its returns.
        if not difference and task.reproducible and store.record.first_version > 1:
            replays = [_replay(task, each) for each in returns]
        if found := next(filter(None, [difference, *(each.difference for each in replays)]), None):
            if not differs_between_processes(task):
                raise _changed_task(f"{name}, or data that it reads, has changed since this run began: {found}")
            say(f"Each process plays other episodes of {name}, so toddle cannot tell whether it has changed.")
            return
        if not reference and (recorded := record_reference(task)):
            store.put(reference_name(number), **recorded)
    if not (reference or any(each.agrees for each in replays)):
        say(f"This run's episodes of {name} cannot be replayed, so toddle cannot tell whether it has changed.")


def _changed_task(change: str) -> InputError:
    return InputError(f"{change}. Put it back as it was, or start a new run, perhaps --from this one.")


def stored_returns(store: Store, task: Task) -> list[StoredReturns]:
    """Return what can be replayed: a finished run's champion, and the first guesses unless they played a copy."""
    record, options, found = store.record, store.record.resolved, []
    if record.finished and (policy := _unedited_policy(store)) and (champion := store.get("champion")):
        returns = champion["returns"][:_MOST_GENOMES]
        whole = fresh_batch(policy, options.seed, Stream.FINAL, 1)
        keys = np.concatenate([skipping(whole.keys, episode) for episode in range(len(returns))])
        batch = replace(whole, genomes=whole.drawn().repeat(len(keys), axis=0), keys=keys)
        found.append(StoredReturns(batch, returns, options.engine))
    if record.architecture and (task.native or options.engine == "gym") and "returns" in store.names:
        returns = next(store.chunks("returns"))["returns"][:_MOST_GENOMES, 0]
        samples, scaling = range(len(returns)), store.get("scaling")
        guesses = Guesses(record.architecture, options.prior, options.prior_scale, options.seed, samples)
        keys = derive(stream_key(options.seed, Stream.SEARCH), samples)
        batch = Batch(record.architecture, guesses.draw(), keys, 1, Scaling(**scaling) if scaling else None)
        found.append(StoredReturns(batch, returns, options.engine))
    return found


def _unedited_policy(store: Store) -> Policy | None:
    """Return the run's champion, unless its file was edited.

    Another policy in the champion's place would pass for a changed task. Older ones have no checksum.
    """
    with suppress(InputError, OSError):
        if store.folder and (store.record.first_version < 4 or is_own_output(store.folder / POLICY_FILE)):
            return store.policy
    return None


class _Replay(NamedTuple):
    difference: str | None = None
    """How the returns have changed, if they have."""
    agrees: bool = False
    """If neither this nor a difference is set, the replay could not tell."""


def _replay(task: Task, stored: StoredReturns) -> _Replay:
    """Play the stored episodes again, and compare their returns.

    Another processor rounds differently. So a difference counts only if slightly other weights cause far less.
    """
    seconds = stored.batch.episodes * _episode_seconds(task)
    if seconds > _MOST_SECONDS or (task.native and stored.engine == "cuda"):
        return _Replay()
    count = int(np.clip(_SECONDS / seconds, 1, _MOST_GENOMES))
    batch, then = stored.batch[:count], stored.means[:count]
    with no_mujoco_log(), globals_restored(), _engine(task, stored.engine) as engine:
        now = engine.play(batch).returns.mean(axis=1, dtype=float)
        if not (gaps := _gaps(then, now)).any():
            return _Replay(agrees=True)
        nudges = 1 + _NUDGE * generator(0, Stream.ANALYSIS).standard_normal(batch.drawn().shape, np.float32)
        nudged = engine.play(replace(batch, genomes=batch.drawn() * nudges)).returns.mean(axis=1, dtype=float)
    if gaps.sum() <= _CHAOS_MARGIN * _gaps(nudged, now).sum():
        return _Replay()
    return _Replay(f"a stored return of {then[gaps.argmax()]:.6g} is now {now[gaps.argmax()]:.6g}")


def _gaps(first: Floats, second: Floats) -> Floats:
    """Return the differences that exceed rounding. A failed episode is infinitely far from any other."""
    close = np.isclose(first, second, _ROUNDING, 1e-12, equal_nan=True)
    return np.where(close, 0, np.nan_to_num(abs(first - second), nan=np.inf, posinf=np.inf))


def _episode_seconds(task: Task) -> float:
    if task.pace is None:
        return 1e-6
    return task.pace.reset_seconds + task.pace.step_seconds * (task.spec.max_steps or USUAL_STEP_LIMIT)


def _engine(task: Task, name: str) -> Engine:
    """Return the engine that scored the run's policies. So few real episodes are not worth starting a worker."""
    if task.native and name == "native":
        return open_engine(task, name, 1)
    engine = InlineGymEngine(task, 1)
    return ByMetric(engine, task.spec.judged_by) if task.spec.judged_by else engine

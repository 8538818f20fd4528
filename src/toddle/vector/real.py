"""Real environments as one vector environment. Each worker steps a slice of them in Gymnasium's `SyncVectorEnv`."""

import random
import secrets
from collections import ChainMap, OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import chain, groupby, pairwise
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import gymnasium
import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation

from toddle.core.console import signs_of_life
from toddle.core.errors import InputError
from toddle.engines.camera import headless_opengl
from toddle.engines.gym.hosts import Hosts, InlineHosts, WorkerHosts
from toddle.engines.shares import usable_cores
from toddle.tasks.global_random import globals_restored, seed_globals
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.episodes import Recordings, Trial
from toddle.tasks.trial.independence import DECLARATION
from toddle.vector.base import Info, MissingAttribute, TaskVectorEnv, Transition

_SLICE_SECONDS = 5e-4
"""A worker's part of a step should take this long, or the messages cost about as much as the worker saves."""
_NATIVE_STEP_SECONDS, _OWN_STEP_SECONDS = 2e-5, 1e-3
"""About what a step costs in a native task and in toddle's other tasks, which no trial has timed."""
_MOST_SOLITARY = 64
"""The most processes for environments that each need their own, unless `workers` allows more."""

_NUMBERS = frozenset({bool, int, float, np.int32, np.int64, np.float32, np.float64})

type Entries = list[tuple[Any, Info]]
"""The `info` dicts that single environments gave, each with its environment's number."""


class RealVectorEnv(TaskVectorEnv):
    """Gives what `SyncVectorEnv` gives for the same seeds and actions, whatever the number of workers."""

    engine = "gym"

    def __init__(
        self,
        task: Task,
        num_envs: int,
        workers: int | None,
        autoreset_mode: AutoresetMode,
        render_mode: str | None = None,
    ) -> None:
        super().__init__(task, num_envs, autoreset_mode, render_mode)
        solitary = task.independence is Independence.ONE_PER_PROCESS and not _can_share_a_process(task)
        if solitary and num_envs > (most := max(workers or 0, _MOST_SOLITARY)):
            raise InputError(
                f"Each copy of {task.spec.name} needs a process of its own. "
                f"Ask for at most {most} environments, or allow that many processes with workers={num_envs}."
            )
        self.workers = num_envs if solitary else min(num_envs, workers or _paying_workers(task, num_envs))
        edges = [num_envs * worker // self.workers for worker in range(self.workers + 1)]
        self._rows = [slice(*ends) for ends in pairwise(edges)]
        makers = [partial(_Slice, rows=rows, render_mode=render_mode) for rows in self._rows]
        with signs_of_life("Making the environments"):
            self._hosts: Hosts = (WorkerHosts if solitary or self.workers > 1 else InlineHosts)(task, makers)
        # Unlike a `weakref.finalize`, this runs before Python waits for its child processes as it exits.
        self._release = Finalize(self, self._hosts.close, exitpriority=0)

    def close_extras(self, **kwargs: Any) -> None:
        self._release()

    def _reset(self, seeds: list[int | None], chosen: np.ndarray, options: Info | None) -> tuple[Any, Info]:
        self._running = False  # A call that fails leaves some environments ahead of the others.
        calls = [(seeds[rows], chosen[rows], options, self.autoreset_mode) for rows in self._rows]
        observations, entries = zip(*self._hosts.call("restart", calls), strict=True)
        return _joined(self.single_observation_space, observations), self._batched(entries)

    def _step(self, actions: np.ndarray) -> Transition:
        self._running = False
        calls = [(actions[rows].copy(),) for rows in self._rows]  # An environment may keep or change its action.
        observations, *columns, entries = zip(*self._hosts.call("advance", calls), strict=True)
        rewards, terminations, truncations = map(np.concatenate, columns)
        info, self._running = self._batched(entries), True
        return _joined(self.single_observation_space, observations), rewards, terminations, truncations, info

    def _render(self) -> Any:
        return self._hosts.call("render_first", [()])[0]

    def _call(self, indices: Sequence[int], name: str, args: tuple[Any, ...], kwargs: Info) -> tuple[Any, ...]:
        results = ChainMap(*self._hosts.call("call_some", [(set(indices), name, args, kwargs)] * self.workers))
        return tuple(results[index] for index in indices)

    def _set_attr(self, name: str, values: list[Any]) -> None:
        self._hosts.call("set_attr", [(name, values[rows]) for rows in self._rows])

    def _batched(self, entries: tuple[Entries, ...]) -> Info:
        info: Info = {}
        for index, entry in chain(*entries):
            info = self._add_info(info, entry, index)
        return info


class _Slice(SyncVectorEnv):
    """Some of the environments.

    It leaves `info` unbatched, since the first environment with an entry decides its dtype, and may be in another
    slice. Its observations are copied as they are joined.
    """

    def __init__(self, task: Task, rows: slice, render_mode: str | None) -> None:
        self._first, self._entries = rows.start, list[tuple[int, Info]]()
        with ExitStack() as made:
            modes = [render_mode if index == 0 else None for index in range(rows.start, rows.stop)]
            super().__init__([partial(made.enter_context, _opened(task, mode)) for mode in modes], copy=False)
            self._made = made.pop_all()

    def restart(
        self, seeds: list[int | None], chosen: np.ndarray, options: Info | None, mode: AutoresetMode
    ) -> tuple[Any, Entries]:
        self.autoreset_mode, self._entries = mode, []
        if chosen.all():
            self.reset(seed=seeds, options=options)
        elif chosen.any():
            self.reset(seed=seeds, options={**(options or {}), "reset_mask": chosen})
        return self._observations, self._entries

    def advance(self, actions: Any) -> tuple[Any, ...]:
        self._entries = []
        return *self.step(actions)[:4], _in_columns(self._entries)

    def render_first(self) -> Any:
        with headless_opengl(self.envs[0]):
            return _kept(self.envs[0].render())

    def call_some(self, indices: set[int], name: str, args: tuple[Any, ...], kwargs: Info) -> dict[int, Any]:
        envs = {index: env for index, env in enumerate(self.envs, self._first) if index in indices}
        if not all(env.has_wrapper_attr(name) for env in envs.values()):
            raise MissingAttribute(f'The environments have no attribute "{name}".')
        found = {index: env.get_wrapper_attr(name) for index, env in envs.items()}
        return {index: _kept(value(*args, **kwargs) if callable(value) else value) for index, value in found.items()}

    def close_extras(self, **kwargs: Any) -> None:
        self._made.close()

    def _add_info(self, vector_infos: Info, env_info: Info, env_num: int) -> Info:
        self._entries.append((self._first + env_num, _kept(env_info)))
        return vector_infos


@contextmanager
def _opened(task: Task, render_mode: str | None) -> Iterator[gymnasium.Env]:
    """Make one environment. It lasts, even for a `single_use` task, since its generator has to outlive a reset."""
    env = task.make_env(render_mode=render_mode) if render_mode else task.make_env()
    try:
        if task.spec.mask:  # Gymnasium batches a mask only in its space's dtype.
            env = TransformObservation(env, lambda pair: (pair[0], pair[1].astype(np.int8)), None)
        yield env if task.independence is Independence.FULL else _PrivateGlobals(env)
    finally:
        with suppress(Exception):  # The others have to be closed too.
            env.close()


class _PrivateGlobals(gymnasium.Wrapper):
    """Gives an environment its own state of the global generators, which the seed of a reset decides."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._seed(secrets.randbits(64))

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        if seed is not None:
            self._seed(seed)
        return self._privately(partial(self.env.reset, seed=seed, options=options))

    def step(self, action: Any) -> Any:
        return self._privately(partial(self.env.step, action))

    def _seed(self, seed: int) -> None:
        with globals_restored():
            seed_globals(seed)
            self._globals = random.getstate(), np.random.get_state()

    def _privately[T](self, work: Callable[[], T]) -> T:
        with globals_restored():
            random.setstate(self._globals[0])
            np.random.set_state(self._globals[1])
            result = work()
            self._globals = random.getstate(), np.random.get_state()
        return result


def _can_share_a_process(task: Task) -> bool:
    """Return whether copies of a task that is one per process share nothing but the global generators."""
    with suppress(Exception, SystemExit), globals_restored(), closing(task.make_lasting_env()) as first:
        if not first.has_wrapper_attr(DECLARATION):
            recordings = Recordings(trial := Trial(task), first)
            if trial.used_globals:
                with closing(task.make_lasting_env()) as second:
                    return recordings.replay_interleaved(first, second, private_globals=True)
    return False


def _paying_workers(task: Task, num_envs: int) -> int:
    """Return how many workers repay their messages. One means this process, which needs no task that can be sent."""
    own_seconds = _NATIVE_STEP_SECONDS if task.native else _OWN_STEP_SECONDS
    workers = min(
        usable_cores(), int(num_envs * (task.pace.step_seconds if task.pace else own_seconds) / _SLICE_SECONDS)
    )
    if workers > 1:
        with suppress(InputError):
            cloudpickle.dumps(task)
            return workers
    return 1


def _in_columns(entries: Entries) -> Entries:
    """Join runs of entries that hold the same kinds of numbers, which are then far quicker to send and to batch.

    The first of each run stays as it is, for Gymnasium to take the dtypes from.
    """
    joined: Entries = []
    for (names, types), run in groupby(entries, lambda entry: (list(entry[1]), list(map(type, entry[1].values())))):
        first, *others = run
        if others and _NUMBERS.issuperset(types):
            indices, infos = zip(*others, strict=True)
            others = [(np.array(indices), {name: np.array([info[name] for info in infos]) for name in names})]
        joined += [first, *others]
    return joined


def _kept(value: Any) -> Any:
    """Copy the arrays and plain containers in a value, since an environment may write into them again."""
    if type(value) in (dict, OrderedDict):
        return type(value)({key: _kept(part) for key, part in value.items()})
    if type(value) in (list, tuple):
        return type(value)(map(_kept, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _joined(space: Space, parts: tuple[Any, ...]) -> Any:
    """Join the slices' batches of observations from a single environment's `space`."""
    if isinstance(space, spaces.Dict):
        return {key: _joined(inner, tuple(part[key] for part in parts)) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_joined, space, zip(*parts, strict=True), strict=True))
    # Gymnasium batches what is no array, such as text, in a tuple.
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else tuple(chain(*parts))

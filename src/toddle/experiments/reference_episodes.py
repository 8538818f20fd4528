"""Real episodes of fixed actions, recorded as a run begins. Playing them again shows whether its task has changed.

Their seeds and actions, and the numbers that sum up a step, are part of the run's format.
"""

import platform
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count, islice
from pathlib import Path

import gymnasium
import numpy as np
from loky import ProcessPoolExecutor

from toddle.core.arrays import Arrays, Floats
from toddle.core.files import checksum
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.randomness import derive, unit_interval
from toddle.engines.gym.player import blaming_the_environment
from toddle.policy.inputs_outputs import decoder, flattener, one_by_one
from toddle.tasks.global_random import globals_restored, seed_globals
from toddle.tasks.task import Task

_FEWEST_EPISODES, _MOST_EPISODES, _MOST_STEPS = 2, 64, 5000
_SECONDS, _EPISODE_SECONDS = 0.1, 1.0
"""Past the fewest episodes, none begins after the first of these times. Each is cut short after the second."""
_HELD_STEPS = 20
"""Odd episodes hold each action for so long, as networks do, which reaches other states."""
_SUMS = 8
"""An observation is stored as so many weighted sums, which keeps an image small."""
_PARTS = ("observation",) * _SUMS + ("reward", "metric", "ending")
_ROUNDING, _JUMP = 1e-6, 1e-4
"""Relative differences: the most that a few roundings give, and the most that drift reaches in one step from there."""
_NOT_FINITE = 1e300


def reference_name(task_number: int) -> str:
    return f"reference-{task_number}"


def is_toddles_own(task: Task) -> bool:
    """Return whether the task is built in, and so reads no data but what the run holds in its details."""
    return task.pace is None and task.spec.fingerprint is None


def record_reference(task: Task) -> Arrays | None:
    """Return the arrays to store, or None if the task needs none, or its episodes cannot be played again."""
    if is_toddles_own(task) or not task.reproducible:
        return None
    episodes: list[list[Floats]] = []
    with _real_environment(task) as env:
        deadline = time.perf_counter() + _SECONDS
        while len(episodes) < _FEWEST_EPISODES or (len(episodes) < _MOST_EPISODES and time.perf_counter() < deadline):
            rows, began = list[Floats](), time.perf_counter()
            with suppress(Exception):  # The run reports such an error, if its own episodes meet it.
                for row in islice(_steps(task, env, len(episodes)), _MOST_STEPS):
                    rows.append(row)
                    if len(rows) > 1 and time.perf_counter() - began > _EPISODE_SECONDS:
                        break
            episodes.append(rows)
    if not any(episodes):
        return None
    steps = np.array([row for rows in episodes for row in rows])
    return {"steps": steps, "lengths": np.array(list(map(len, episodes))), "platform": np.array(_platform())}


def first_difference(task: Task, reference: Arrays) -> str | None:
    """Return where the task no longer plays the recorded episodes, if anywhere.

    Another processor or library may round differently, and a chaotic task magnifies that step by step. So there an
    episode that drifts away proves nothing, and only one that jumps away does.
    """
    steps, same_platform = reference["steps"], reference["platform"].item() == _platform()
    usual = np.where(abs(steps) < _NOT_FINITE, abs(steps), 0).mean(axis=0)
    # A number that should be zero may hold nothing but rounding errors.
    usual += 0.1 * min(1, usual[:_SUMS].max()) * (np.arange(len(_PARTS)) < _SUMS) + 1e-9
    with _real_environment(task) as env:
        for episode, recorded in enumerate(np.split(steps, np.cumsum(reference["lengths"])[:-1])):
            for step, (then, now) in enumerate(zip(recorded, _steps(task, env, episode), strict=False)):
                gaps = abs(now - then) / (abs(then) + usual)
                if gaps.max() > (_ROUNDING if same_platform else _JUMP):
                    part = _PARTS[int((gaps > _ROUNDING).argmax())]
                    return f"a stored episode now has another {part} {f'at step {step:,}' if step else 'at its reset'}"
                if gaps.max() > _ROUNDING:
                    break
    return None


def differs_between_processes(task: Task) -> bool:
    """Return whether two new processes play other episodes, as they may if the task iterates over a set of strings."""
    with ProcessPoolExecutor(1) as first, ProcessPoolExecutor(1) as second, suppress(Exception):
        reference = first.submit(record_reference, task).result()
        return second.submit(first_difference, task, reference).result() is not None
    return False


@contextmanager
def _real_environment(task: Task) -> Iterator[gymnasium.Env]:
    with blaming_the_environment(), no_mujoco_log(), globals_restored(), closing(task.make_lasting_env()) as env:
        yield env


def _steps(task: Task, env: gymnasium.Env, episode: int) -> Iterator[Floats]:
    """Yield a row of `_PARTS` for the reset, and then one for each step."""
    space, metric = task.action_space, task.spec.judged_by
    flatten, decode = flattener(task.observation_space), decoder(space)
    inputs = np.arange(task.observation_space.size)
    weights = 1 + unit_interval(derive(0, inputs))

    def row(observation: object, *numbers: object) -> Floats:
        sums = np.bincount(inputs % _SUMS, weights * np.array(flatten(observation), np.float32), _SUMS)
        values = np.concatenate([sums, *(np.asarray(number, float).ravel() for number in numbers)])
        return np.where(np.isfinite(values), values, _NOT_FINITE)

    seed_globals(episode)
    observation = env.reset(seed=episode)[0]
    yield row(observation, 0, 0, 0)
    for step in count():
        key = derive(episode, step // _HELD_STEPS if episode % 2 else step)
        outputs = 4 * unit_interval(derive(key, np.arange(space.size))) - 2
        action = one_by_one(space, decode(task.only_allowed(outputs[None].astype(np.float32), flatten(observation))))[0]
        observation, reward, terminated, truncated, info = env.step(action)
        ended = bool(terminated or truncated)
        yield row(observation, reward, info.get(metric.name, 0) if metric and ended else 0, ended)
        if ended:
            return


def _platform() -> str:
    """Return a hash of what can change the last bits of a result: the processor, the system and the packages."""
    packages = sorted({path.name for folder in sys.path for path in Path(folder).glob("*.dist-info")})
    processor = np.show_config(mode="dicts")["SIMD Extensions"]
    return checksum({"system": [platform.platform(), platform.node(), sys.version], "with": [processor, packages]})

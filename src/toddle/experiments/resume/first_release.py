"""Going on with a run that the first release began: what is refused, and what differs from an unbroken run.

Its gym engine played many copies of every environment in each process, gave each episode a 64-bit seed, and made a new
environment for each episode if that was what it took for a seed to repeat.
"""

from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation

from toddle.core.console import say
from toddle.core.errors import InputError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.spaces import Box, has_bound_at_type_limit
from toddle.core.task_spec import TaskSpec
from toddle.runs.store import Record
from toddle.tasks.global_random import globals_restored
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.episodes import Recordings, Trial

_COMPILED_ENGINES = {"native", "cuda"}
_EPISODES = _STEPS = 20


def say_what_differs(record: Record, engines: Collection[str], specs: Collection[TaskSpec]) -> None:
    """Say how the whole run differs from an unbroken one. `continued_task` says what concerns one task."""
    if record.command == "study":
        say(
            "This study began in the first release. Its stored repeats stay as that release chose and judged their "
            "champions, and new ones follow today's rules. To compare cells under one rule, run the study again."
        )
    else:
        say("This run began in the first release. Its champion is now chosen and judged by today's rules.")
    if _COMPILED_ENGINES & set(engines):
        say(
            "Compiled arithmetic has changed in its last bits, so the run goes on with the same distribution of "
            "returns, but not with the very numbers of an unbroken run."
        )
    for name in dict.fromkeys(spec.name for spec in specs if spec.names_code and not spec.fingerprint):
        say(f"That release kept no fingerprint of {name}, so toddle cannot tell whether its code has changed.")


def continued_task(task: Task, engines: Collection[str], env_args: Mapping[str, Any]) -> Task:
    """Return the task as the run played it on `engines`, unless its returns are wrong. `env_args` are given now."""
    _check_no_lost_argument(task, env_args)
    _check_action_bounds(task)
    for engine in sorted(engines):
        if note := check_first_release(task, engine):
            say(note)
    return with_first_release_seeds(task)


def _check_no_lost_argument(task: Task, env_args: Mapping[str, Any]) -> None:
    """The first release turned inf and nan into None. Only the user knows whether a stored None was meant."""
    for name, value in task.spec.env_args.items():
        if _holds_none(value) and name not in env_args:
            raise InputError(
                f'This run gave its task None in "{name}", as the first release did in the place of inf or nan. '
                "If you gave one of those, the stored returns are another task's: start a new run. "
                f"If None was meant, resume in Python with env_args={ {name: value}!r}."
            )


def _holds_none(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_holds_none, value.values() if isinstance(value, dict) else value))
    return value is None


def _check_action_bounds(task: Task) -> None:
    space = task.action_space
    if not isinstance(space, Box) or None not in (*space.low, *space.high):
        return
    with closing(task.make_env()) as env:
        if has_bound_at_type_limit(env.action_space):
            raise InputError(
                f"This run's stored returns are wrong. The first release took the limits of {space.dtype} for bounds "
                f"on the actions of {task.spec.name}, and spread its actions over that whole range. Start a new run."
            )


def check_first_release(task: Task, engine: str) -> str | None:
    """Refuse a task whose stored returns were wrong. Otherwise say how going on differs, if it does."""
    if engine != "gym" or task.native:
        return None
    with no_mujoco_log(), globals_restored():
        trial = Trial(task)
        if _observations_were_cut(trial):
            raise _refusal("its networks saw only the whole part of observations that have fractions")
        if task.independence is Independence.FULL:
            return None
        unseeded = _new_copies_differ(trial)
        if task.independence is Independence.NONE and not unseeded:
            raise _refusal("copies of the environment each began its sequence of episodes again")
        if task.independence is Independence.ONE_PER_PROCESS and not _copies_keep_apart(trial, unseeded):
            raise _refusal("copies of the environment shared a process, where they change each other's episodes")
    if not unseeded:
        return None
    if task.independence is Independence.NONE:
        return (
            "This run's stored episodes were played by many copies of the environment. It ignores seeds, so toddle "
            "cannot check that those copies were independent. One environment plays the rest."
        )
    return "This run's stored episodes drew from unseeded global generators. The rest seed them for each episode."


def with_first_release_seeds(task: Task) -> Task:
    """Return the task with the 64-bit seeds that the run began with, so that it goes on as an unbroken run would."""
    if task.native:
        return replace(task, seed_bits=64)
    with suppress(Exception), no_mujoco_log(), globals_restored(), closing(task.make_env()) as env:
        env.reset(seed=2**64 - 1)
        return replace(task, seed_bits=64)
    return task  # It cannot take such a seed, so the run stopped before its first episode.


def _refusal(cause: str) -> InputError:
    return InputError(f"An earlier release of toddle stored wrong returns in this run: {cause}. Start a new run.")


def _observations_were_cut(trial: Trial) -> bool:
    """Return whether the first release lost fractions, as it cast all but plain vectors to their space's type."""
    with closing(trial.task.make_env()) as env:
        space, cast = env.observation_space, []
        if isinstance(space, gymnasium.spaces.Box) and len(space.shape) == 1:
            return False

        def noted(observation: object) -> object:
            cast.append(np.array(gymnasium.spaces.flatten(space, observation), np.float32))
            return observation

        watched = TransformObservation(env, noted, space)
        steps = (step for number in range(4) for step in islice(trial.alone(watched, number), _STEPS))
        return any(not np.allclose(step.observation, cast.pop(), 1e-3, 1e-3, equal_nan=True) for step in steps)


def _new_copies_differ(trial: Trial) -> bool:
    """Return whether two new copies, given the same seeds, differ while the global generators are unseeded."""

    def episodes() -> list[object]:
        with closing(trial.task.make_env()) as env:
            played = (trial.steps(env, trial.seed(number), number) for number in range(_EPISODES))
            return [step.digest for steps in played for step in islice(steps, _STEPS)]

    return episodes() != episodes()


def _copies_keep_apart(trial: Trial, unseeded: bool) -> bool:
    """Return whether two copies in one process leave each other's episodes alone.

    Draws from a generator that nobody seeds are as good in any order, so for those they are not held against it.
    """
    with suppress(Exception), ExitStack() as copies:
        first = copies.enter_context(closing(trial.task.make_lasting_env()))
        recordings = Recordings(trial, first)
        second = copies.enter_context(closing(trial.task.make_lasting_env()))
        return recordings.replay_interleaved(first, second, private_globals=unseeded)
    return False

"""Going on with a run that the first release began.

Its gym engine played many copies of every environment in each process, gave each episode a 64-bit seed, and made a new
environment for each episode if that was what it took for a seed to repeat.
"""

from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from itertools import islice

import gymnasium
import numpy as np
from gymnasium.wrappers import TransformObservation

from toddle.core.errors import InputError
from toddle.core.mujoco_library import no_mujoco_log
from toddle.tasks.global_random import globals_restored
from toddle.tasks.task import Independence, Task
from toddle.tasks.trial.episodes import Recordings, Trial

_STEPS = 20
_EPISODES = 20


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
    """The task with the 64-bit seeds that the run began with, so that it goes on as an unbroken run would."""
    if task.native:
        return replace(task, seed_bits=64)
    with suppress(Exception), no_mujoco_log(), globals_restored(), closing(task.make_env()) as env:
        env.reset(seed=2**64 - 1)
        return replace(task, seed_bits=64)
    return task  # It cannot take such a seed, so the run stopped before its first episode.


def _refusal(cause: str) -> InputError:
    return InputError(f"An earlier release of toddle stored wrong returns in this run: {cause}. Start a new run.")


def _observations_were_cut(trial: Trial) -> bool:
    """Anything but a plain vector was cast to its space's type."""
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
    """Whether two new copies, given the same seeds, play other episodes when nobody seeds the global generators."""

    def episodes() -> list[object]:
        with closing(trial.task.make_env()) as env:
            played = (trial.steps(env, trial.seed(number), number) for number in range(_EPISODES))
            return [step.digest for steps in played for step in islice(steps, _STEPS)]

    return episodes() != episodes()


def _copies_keep_apart(trial: Trial, unseeded: bool) -> bool:
    """Draws from a generator that nobody seeds are as good in any order, so for those they are not held against it."""
    with suppress(Exception), ExitStack() as copies:
        first = copies.enter_context(closing(trial.task.make_lasting_env()))
        recordings = Recordings(trial, first)
        second = copies.enter_context(closing(trial.task.make_lasting_env()))
        return recordings.replay_interleaved(first, second, private_globals=unseeded)
    return False

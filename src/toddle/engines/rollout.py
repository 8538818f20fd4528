"""One episode in the real environment, step by step, for films and plots."""

from collections.abc import Callable
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import gymnasium
import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError, RunError, ToddleError, own_traceback
from toddle.core.mujoco_library import no_mujoco_log
from toddle.engines.camera import Footage, FrameKeeper, explain_failure, film_mode, headless_opengl, offscreen
from toddle.policy.inputs_outputs import flattener
from toddle.policy.policy import Policy
from toddle.tasks.global_random import globals_restored, seed_globals
from toddle.tasks.task import Task

MOST_STEPS = 20_000
FILM_BYTES = 80 * 2**20


@dataclass(frozen=True)
class Rollout:
    observations: Floats
    """Flat, shape (steps + 1, inputs): the reset's, then each step's."""
    actions: np.ndarray
    """Shape (steps, *action shape)."""
    rewards: Floats
    """Shape (steps,)."""
    infos: list[dict[str, Any]]
    """The reset's `info`, then each step's."""
    failed: bool
    """The episode ended on a number that was not finite."""
    cut: bool
    """The episode outlasted `MOST_STEPS`, and only its start is here."""
    footage: Footage | None = None
    no_film: str | None = None
    """Why there is no footage although it was asked for. It follows "No film: "."""

    @property
    def total(self) -> float:
        return np.nan if self.failed else float(self.rewards.sum())

    @property
    def outcome(self) -> str:
        """Say in a few words how the episode went."""
        steps = f"{len(self.rewards):,} step{'' if len(self.rewards) == 1 else 's'}"
        if self.failed:
            return f"it failed after {steps}, on a number that was not finite"
        return f"a return of {round(self.total, 9) + 0.0:.5g} in {'its first ' if self.cut else ''}{steps}"


def roll_out(task: Task, policy: Policy, seed: int, film: bool = False, film_bytes: int = FILM_BYTES) -> Rollout:
    """Play the episode that starts from `env.reset(seed=seed)`. A film that cannot be made costs only the film."""
    try:
        policy = task.policy(policy.architecture, policy.genome, policy.scaling)  # It acts in this task's own types.
        with offscreen(), no_mujoco_log(), globals_restored():
            filmed = _film(task, policy, seed, film_bytes) if film else None
            if isinstance(filmed, Rollout):
                return filmed
            # If the error that stopped the film lies in the dynamics, this episode raises it again.
            with closing(task.make_env()) as env:
                return replace(_play(env, policy, seed, lambda: None), no_film=filmed)
    except ToddleError:
        raise
    except (Exception, SystemExit) as error:
        raise RunError(f"{task.spec.name} failed in an episode:\n{own_traceback(error)}") from None


def _film(task: Task, policy: Policy, seed: int, film_bytes: int) -> Rollout | str:
    """Return the episode with its footage, or why there is none."""
    with closing(task.make_env()) as env:
        mode = film_mode(env)
    if mode is None:
        return f'{task.spec.name} has no "rgb_array" render mode.'
    try:
        return _shoot(task.make_env(render_mode=mode), policy, seed, film_bytes)
    except Exception as error:  # OpenGL and users' drawing code can raise anything
        return explain_failure(error)


def _shoot(env: gymnasium.Env, policy: Policy, seed: int, film_bytes: int) -> Rollout:
    try:
        camera = FrameKeeper(env, film_bytes)
        with headless_opengl(env):
            return replace(_play(env, policy, seed, camera.shoot), footage=camera.footage())
    finally:
        with suppress(Exception):  # a renderer that never opened may not close either
            env.close()


def _play(env: gymnasium.Env, policy: Policy, seed: int, shoot: Callable[[], None]) -> Rollout:
    policy, flatten = deepcopy(policy), flattener(policy.observation_space)
    observations, infos = [], []
    actions: list[np.ndarray] = []
    rewards: list[float] = []
    policy.reset(seed)
    seed_globals(seed)
    observation, info = env.reset(seed=seed)
    ended = False
    while True:
        observation, mask = observation if policy.task.mask else (observation, None)
        observations.append(np.array(flatten(observation), np.float32))
        infos.append(deepcopy(info))
        failed = not np.isfinite(observations[-1]).all() or not np.isfinite(rewards[-1:]).all()
        if failed:
            break
        shoot()
        if ended or len(actions) == MOST_STEPS:
            break
        try:
            action = policy.act(observation, mask)
        except InputError:
            failed = True
            break
        actions.append(np.array(action))
        observation, reward, terminated, truncated, info = env.step(action)
        rewards.append(np.asarray(reward, float).item())
        ended = bool(terminated or truncated)
    return Rollout(np.array(observations), np.array(actions), np.array(rewards), infos, failed, not (ended or failed))

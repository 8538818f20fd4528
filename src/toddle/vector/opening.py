"""Compiling a task for a learner, and trying it out while real environments can still take its place."""

from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import RecordEpisodeStatistics

from toddle.core.console import say
from toddle.core.errors import RunError
from toddle.core.kinds import kind_of
from toddle.core.spaces import texts
from toddle.engines.audited.compiled_copy import TracedCopy
from toddle.engines.audited.replays import Disagreement
from toddle.engines.base import AuditFailure
from toddle.lanes.llvm.crew import Crew
from toddle.tasks.interface import spelled
from toddle.tasks.loading.maker import wrappers
from toddle.tasks.native import NativeEnv
from toddle.tasks.task import Task
from toddle.tracing import POOL_SIZE
from toddle.tracing.environment import trace_environment
from toddle.tracing.episodes.real import unnoticed
from toddle.tracing.errors import Untraceable
from toddle.vector.audit import random_actions
from toddle.vector.compiled import BareVectorEnv, CompiledVectorEnv
from toddle.vector.original import NativeOriginal, TracedOriginal

_TRIAL_ENVS, _TRIAL_STEPS, _TRIAL_OPERATIONS = 256, 500, 2e9


def open_compiled(
    task: Task, num_envs: int, workers: int, autoreset_mode: AutoresetMode, render_mode: str | None
) -> CompiledVectorEnv:
    """Raises `Untraceable`, or `AuditFailure` if the first audit fails."""
    with ExitStack() as stack:
        with unnoticed():
            env = stack.enter_context(closing(task.make_env(render_mode) if render_mode else task.make_env()))
        _check_fits(env)
        is_native = task.native and isinstance(env.unwrapped, NativeEnv)
        crew = stack.enter_context(closing(Crew(workers)))
        original = NativeOriginal(env) if is_native else _tried_out(task, env, crew)
        envs = CompiledVectorEnv(task, original, num_envs, crew, autoreset_mode, render_mode)
        stack.pop_all()
    return envs


def open_bare(task: Task, copy: TracedCopy | None, num_envs: int, crew: Crew) -> BareVectorEnv:
    """Open environments on the copy that an open engine has audited, or without one on the task's native dynamics."""
    assert copy or task.native
    original = TracedOriginal(task, copy) if copy else NativeOriginal(task.native.make_env())  # type: ignore[union-attr]
    return BareVectorEnv(task, original, num_envs, crew)


def _check_fits(env: gymnasium.Env) -> None:
    if (mode := env.render_mode) and (mode == "human" or mode.endswith("_list")):
        raise Untraceable(f'the render mode "{mode}" draws in every step. Use "rgb_array"')
    if any(isinstance(wrapper, RecordEpisodeStatistics) for wrapper in wrappers(env)):
        raise Untraceable("RecordEpisodeStatistics reads a clock. Use the vector wrapper of that name instead")
    space = env.observation_space
    parts: Any = space if isinstance(space, gymnasium.spaces.Tuple) else [space]
    for part in parts:
        if names := texts(part):
            others = [name for name in part if name not in names]
            wrapper = f"gymnasium.wrappers:FilterObservation(filter_keys={others})"
            raise Untraceable(
                f'its observation holds the text {names[0]!r}. Give wrappers=["{wrapper}"] to leave it out'
            )


def _tried_out(task: Task, env: gymnasium.Env, crew: Crew) -> TracedOriginal:
    copy = TracedCopy(task, env, kind_of(task.spec).tracer(task.spec) or partial(trace_environment, for_learner=True))
    copy.compile()
    original = TracedOriginal(task, copy)
    try:
        original.audit.begin()
        _play_at_random(task, CompiledVectorEnv(task, original, _TRIAL_ENVS, crew, AutoresetMode.NEXT_STEP), copy)
        original.audit.catch_up()
    except (Disagreement, RunError) as error:
        cause = error.__cause__ or error
        if isinstance(cause, Untraceable):
            raise cause from None
        raise AuditFailure(Disagreement(cause).sentence) from None
    if copy.traced.untraced_reset:
        say(f"{task.spec.label} begins its episodes from a pool of {POOL_SIZE:,} real resets.")
    if (interface := copy.traced.dynamics.interface) and interface.left_out:
        say(f'Compiled, {task.spec.label} lacks {", ".join(map(spelled, interface.left_out))}. engine="gym" has all.')
    return original


def _play_at_random(task: Task, envs: CompiledVectorEnv, copy: TracedCopy) -> None:
    """Many episodes show early which branches they take, how much room they need, and any error."""
    random, (seen, _) = np.random.default_rng(1), envs.reset(seed=0)
    for _ in range(min(_TRIAL_STEPS, 1 + int(_TRIAL_OPERATIONS / (_TRIAL_ENVS * copy.traced.dynamics.operations + 1)))):
        masks = seen[-1] if task.spec.mask else np.empty((_TRIAL_ENVS, 0))
        seen = envs.step(random_actions(task, random, masks))[0]

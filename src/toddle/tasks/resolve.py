"""From a task's name and arguments to a `Task`."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any, cast

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Tuple
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from toddle.core.arguments import check_secrets_given
from toddle.core.console import signs_of_life
from toddle.core.errors import InputError, RunError
from toddle.core.kinds import is_own_id
from toddle.core.metric import RETURN, Metric
from toddle.core.mujoco_library import no_mujoco_log
from toddle.core.secrets import remember_secrets
from toddle.core.spaces import Group, Switches, describe_actions, describe_observations, texts
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.tasks.classic import TWINS
from toddle.tasks.global_random import globals_restored
from toddle.tasks.loading.maker import (
    EnvMaker,
    Shipment,
    Wrap,
    blaming,
    own_limit,
    unknown_arguments,
    with_entry_point_loaded,
)
from toddle.tasks.loading.maker import wrappers as wrappers_of
from toddle.tasks.loading.sources import Homes, find_source, find_wrapper, joint_fingerprint
from toddle.tasks.loading.threshold import Threshold, own_threshold
from toddle.tasks.masks import ActionMask
from toddle.tasks.native import NativeEnv, NativeTask
from toddle.tasks.task import Task
from toddle.tasks.trial.independence import with_independence
from toddle.tasks.trial.last_actions import Path, small_values
from toddle.tasks.trial.metrics import EpisodeTotal, with_metric_found


def resolve_task(
    source: Any,
    env_args: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    threshold: float | None = None,
    wrappers: Sequence[str] = (),
    metric: str | None = None,
    mask: bool = False,
    *,
    stored_details: Mapping[str, Any] | None = None,
) -> Task:
    """Find a task and try it briefly. A threshold of its own holds only while nothing changes the task."""
    env_args = deepcopy(dict(env_args or {}))
    check_secrets_given(env_args)
    remember_secrets(env_args)
    metric = None if metric == RETURN else metric
    with signs_of_life("Trying the task"), no_mujoco_log(), ExitStack() as whole_trial, ExitStack() as opened:
        with blaming(InputError, "The task could not be made"):
            found = find_source(source, homes := Homes())
            name, maker = found.name, found.maker
            named_wrappers = [find_wrapper(text, homes) for text in wrappers]
            changes: tuple[Wrap, ...] = (*named_wrappers, *_episode_total(metric))
            wrappings = (*changes, ActionMask) if mask else changes
            twin = find_twin(maker, env_args) if isinstance(maker, EnvSpec) and not wrappings else None
            maker = with_entry_point_loaded(maker) if isinstance(maker, EnvSpec) else maker
            shipment = Shipment.pack(name, (maker, wrappings), found.file)
            make_env = EnvMaker(maker, env_args, stored_details=stored_details, wrappings=wrappings)
            make_env.check_arguments(name)
            whole_trial.enter_context(globals_restored())
            env = opened.enter_context(closing(make_env()))
        with blaming(InputError if env_args or wrappers else RunError, f"{name} failed on its first steps"):
            native = twin or _unwrapped_native(env)
            by_id = isinstance(maker, EnvSpec) and not changes
            # The task's own threshold is a return, which says nothing of a metric.
            own = Threshold() if metric else own_threshold(env, native, by_id, env_args, max_steps)
            fingerprint = found.fingerprint or getattr(env.unwrapped, "toddle_fingerprint", None)
            terms = {
                "name": name,
                "env_args": env_args,
                "wrappers": wrappers,
                "metric": metric,
                "mask": mask,
                "max_steps": max_steps or own_limit(env),
                "threshold": own.value if threshold is None else threshold,
                "threshold_note": own.note if threshold is None else None,
                "fingerprint": joint_fingerprint(fingerprint, named_wrappers),
                "details": getattr(env.unwrapped, "toddle_details", {}),
            }
            spec = parse(TaskSpec, terms)
            # An environment that read a file can give its contents instead, for workers that do not have it.
            played = replace(make_env, max_steps=spec.max_steps, shipment=shipment.using(env))
            simpler = played.given(getattr(env.unwrapped, "toddle_simpler", {}))
            played = played.given(getattr(env.unwrapped, "toddle_arguments", {})) or played
            own_observations = cast(Tuple, env.observation_space)[0] if mask else env.observation_space
            observations, actions = describe_observations(own_observations), describe_actions(env.action_space)
            if mask:
                observations = Group(parts=(observations, Switches(shape=(actions.size,))))
            env = played.limited(env)
            constructed = small_values(env)
            task = Task(
                spec, observations, actions, played, native, make_simpler=simpler, notes=text_notes(own_observations)
            )
            return _tried(with_metric_found(task, env), env, constructed, opened.close)


def text_notes(observations: gymnasium.Space) -> tuple[str, ...]:
    note = 'Networks do not read the text "{}" in its observations. If it matters, turn it into numbers with --wrapper.'
    return tuple(map(note.format, texts(observations)))


def _episode_total(metric: str | None) -> list[Wrap]:
    """Return the wrapper that a metric of the whole episode needs, if this is one."""
    return [partial(EpisodeTotal, metric=Metric.named(metric))] if metric and Metric.named(metric).total else []


def _tried(task: Task, env: gymnasium.Env, constructed: dict[Path, Any], close: Callable[[], None]) -> Task:
    """toddle's own environments are known to be independent. Any other has to show it."""
    if task.native:
        if task.spec.max_steps is None:
            name = task.spec.name
            raise InputError(f"{name} has no step limit. Set `max_steps` in its class, or give --max-steps.")
        return task
    if is_own_id(task.spec.name) and not task.spec.is_wrapped:
        return replace(task, seed_bits=64)
    return with_independence(task, env, constructed, close)


def reopen_task(
    spec: TaskSpec, source: Any = None, command: str = "toddle eval RUN", wrappers: Sequence[str] = ()
) -> Task:
    """Reopen a task on its stored terms. Code runs only if the user names it again, as `source` or `wrappers`."""
    if needs_naming(spec, source, wrappers):
        raise _untrusted(spec, command)
    terms = spec.env_args, spec.max_steps, spec.threshold, wrappers or spec.wrappers, spec.metric, spec.mask
    return resolve_task(spec.name if source is None else source, *terms, stored_details=spec.details)


def needs_naming(spec: TaskSpec, source: Any, wrappers: Sequence[str]) -> bool:
    """Return whether a stored task has code that the user has not named again."""
    return (source is None and spec.identity.home is not None) or (not wrappers and spec.wrappers_name_code)


def _untrusted(spec: TaskSpec, command: str) -> InputError:
    what, keywords, flags = "This task's wrappers are Python code, which toddle never runs", [], []
    if spec.identity.home is not None:
        what, keywords, flags = "This task is Python code, which toddle never runs", ["task="], ["--task", spec.name]
    if kind := spec.identity.file_kind:
        what = f"This task is {kind.file_noun}, which toddle never loads"
    if spec.wrappers_name_code:
        keywords += ["wrappers="]
        flags += [word for wrapper in spec.wrappers for word in ("--wrapper", wrapper)]
    rest = f". It was {spec.label}." if spec.identity.python_source else f", or run:\n  {command} {shlex.join(flags)}"
    return InputError(
        f"{what} on a stored file's word. If you trust it, pass it as {' and '.join(keywords)} in Python{rest}"
    )


def find_twin(spec: EnvSpec, env_args: Mapping[str, Any]) -> NativeTask | None:
    """Return the native task that is this registered one in every respect, if there is such."""
    twin, arguments = TWINS.get(str(spec.entry_point)), spec.kwargs | dict(env_args)
    if twin is None or spec.additional_wrappers or unknown_arguments(twin, arguments):
        return None
    return twin(**arguments) if all(isinstance(value, int | float) for value in arguments.values()) else None


def _unwrapped_native(env: gymnasium.Env) -> NativeTask | None:
    """Return the native task inside, unless a wrapper could change what it does."""
    harmless = all(type(wrapper) in (TimeLimit, OrderEnforcing, PassiveEnvChecker) for wrapper in wrappers_of(env))
    return env.unwrapped.task if harmless and isinstance(env.unwrapped, NativeEnv) else None

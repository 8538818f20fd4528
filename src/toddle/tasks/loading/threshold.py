"""A task's own threshold, which holds only for the task as it was registered."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import gymnasium
from gymnasium import wrappers as library
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence

from toddle.tasks.loading.maker import own_limit, wrappers
from toddle.tasks.masks import ActionMask
from toddle.tasks.native import NativeEnv, NativeTask

_KEEP_RETURNS = (
    library.TimeLimit,
    library.OrderEnforcing,
    library.PassiveEnvChecker,
    library.RecordEpisodeStatistics,
    library.ClipAction,
    library.RescaleAction,
    library.DtypeObservation,
    library.FilterObservation,
    library.FlattenObservation,
    library.FrameStackObservation,
    library.RescaleObservation,
    library.ReshapeObservation,
    library.TimeAwareObservation,
    library.TransformObservation,
    ActionMask,
)
"""Under these wrappers, the same behaviour earns the same return."""


class Threshold(NamedTuple):
    value: float | None = None
    note: str | None = None
    """Why the task's own threshold was dropped."""


def own_threshold(
    env: gymnasium.Env, native: NativeTask | None, by_id: bool, env_args: Mapping[str, Any], max_steps: int | None
) -> Threshold:
    """Return the threshold of a new `env`. `by_id` says that the registry alone made it, so nothing changed it."""
    inner = env.unwrapped.task if isinstance(env.unwrapped, NativeEnv) else None
    registered = gymnasium.registry.get(spec.id) if (spec := env.unwrapped.spec) else None
    if (own := native or inner) and own.threshold is not None:
        value, limit = own.threshold, own_limit(env) if by_id else own.max_steps
    elif spec and spec.reward_threshold is not None:
        value, limit = (
            spec.reward_threshold,
            own_limit(env) if by_id or not registered else registered.max_episode_steps,
        )
    else:
        return Threshold()

    change: str | None
    if env_args:
        change = f"the task was given {' and '.join(env_args)}"
    elif (played := max_steps or own_limit(env)) != limit:
        change = f"the step limit was changed from {limit or 'none'} to {played or 'none'}"
    else:
        change = None if by_id else _changed_by_function(env, registered)
    if change:
        return Threshold(None, f"The task's own threshold of {value:g} does not hold, since {change}.")
    return Threshold(value)


def _changed_by_function(env: gymnasium.Env, registered: EnvSpec | None) -> str | None:
    registered_wrappers = {wrapper.name for wrapper in registered.additional_wrappers} if registered else set()
    for kind in map(type, wrappers(env)):
        if kind not in _KEEP_RETURNS and kind.__name__ not in registered_wrappers:
            return f"the wrapper {kind.__name__} may change returns"
    if not (registered and env.unwrapped.spec):
        return None
    if changed := _differences(env.unwrapped.spec.kwargs, registered.kwargs):
        return f"the task was given {' and '.join(changed)}"
    if type(env.unwrapped).__module__.startswith("gymnasium."):  # Only these are known to allow a second copy.
        with closing(gymnasium.make(registered, disable_env_checker=True)) as original:
            if changed := _differences(_settings(env), _settings(original)):
                return f"its {' and '.join(changed)} was changed"
    return None


def _settings(env: gymnasium.Env) -> dict[str, Any]:
    return {name: value for name, value in vars(env.unwrapped).items() if isinstance(value, int | float)}


def _differences(found: Mapping[str, Any], original: Mapping[str, Any]) -> list[str]:
    return [
        name
        for name, value in found.items()
        if name != "render_mode" and not (name in original and data_equivalence(value, original[name], exact=True))
    ]

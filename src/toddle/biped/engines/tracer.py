"""What an audit needs of the biped, whose `Dynamics` need no interpreter."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, cast

import gymnasium
import numpy as np

from toddle.biped.ids import ENTRY_POINTS
from toddle.biped.tasks.dynamics import biped_dynamics, real_state
from toddle.biped.tasks.walk import Biped
from toddle.physics import obstacle
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.errors import Untraceable


def trace_biped(task: Task, env: gymnasium.Env, limits: Mapping[Event, int]) -> Traced:
    """As `trace_environment`, for a task that has the biped inside."""
    if task.spec.name not in ENTRY_POINTS or task.spec.is_wrapped:
        raise Untraceable("it wraps or changes the biped, and only toddle's own biped tasks compile")
    biped = cast(Biped, env.unwrapped)
    if getattr(biped, "camera", None) == "rendered":
        raise Untraceable("its camera renders pixels, which only MuJoCo itself can do")
    if feature := obstacle(biped.body.model):
        raise Untraceable(f"compiled physics does not support {feature}")
    assert task.spec.max_steps, "the biped's ids have a step limit"
    dynamics = biped_dynamics(biped, task.spec.max_steps)

    def read_state() -> list[Any]:
        return np.concatenate(list(real_state(biped).values())).tolist()

    names = [name for name, part in real_state(biped).items() for _ in part]
    return Traced(dynamics, env, read_state, names, _same_draws, untraced_reset=None, has_physics=True)


def _same_draws(seed: int, search: bool) -> AbstractContextManager[Callable[[int], None]]:
    """A seed gives the same body and noise on lanes as in the real environment, so nothing need stand in."""
    return nullcontext(lambda step: None)

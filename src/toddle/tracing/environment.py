"""From a real environment to its `Dynamics`, and to what an audit needs of it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from toddle.core.console import say
from toddle.lanes.graph import Graph
from toddle.lanes.operations import FLOAT64
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.task import Independence, Task
from toddle.tracing.assembly import assemble
from toddle.tracing.budget import Budget
from toddle.tracing.errors import Untraceable
from toddle.tracing.events import EventBits
from toddle.tracing.pool import pool_of
from toddle.tracing.real import SharedLuck, StateReader, unnoticed
from toddle.tracing.seeding import check_no_twin_generators
from toddle.tracing.trace import Event
from toddle.tracing.transitions import Transitions

_WORK = 130_000
"""About a second and a half of tracing."""
_WORK_OF_A_RESET = 40_000
"""A reset that needs more is run for real."""


@dataclass(frozen=True)
class Traced:
    dynamics: Dynamics
    """Laid out as `Assembly` says."""
    events: EventBits
    env: gymnasium.Env
    read_state: Callable[[], list[Any]]
    state_names: list[str]
    """Of the numbers that `read_state` gives."""
    shared_luck: Callable[..., AbstractContextManager[Callable[[int], None]]]
    """As a `SharedLuck`."""
    untraced_reset: Untraceable | None
    """Why initial states come from a pool of real resets, if they do."""
    has_physics: bool
    """Whether MuJoCo's step is in it, which is computed in float32."""
    sets: Sequence[np.ndarray] = ()
    """Places in the state whose rows may come in any order."""

    @property
    def metric_names(self) -> list[str]:
        """Those of the environment's own `info`."""
        names = self.dynamics.metric_names
        return names[: len(names) - self.events.word_count]


def trace_environment(task: Task, env: gymnasium.Env, limits: Mapping[Event, int]) -> Traced:
    """`env` is played a little, and must be the caller's own. Raises `Untraceable`."""
    terminal, announced = sys.stderr, False

    def announce(message: str) -> None:
        """Only once, though the pool may begin to fill several times."""
        nonlocal announced
        if not announced:
            with redirect_stderr(terminal):
                say(message)
        announced = True

    try:
        with unnoticed(), Graph(FLOAT64).recording():
            return _trace(task, env, limits, announce)
    except Untraceable:
        raise
    except Exception as error:  # Users' code is too varied to foresee, and the real engine can always play it.
        raise Untraceable(f"tracing it met {type(error).__name__}: {error!s:.100}") from error


def _trace(task: Task, env: gymnasium.Env, limits: Mapping[Event, int], announce: Callable[[str], None]) -> Traced:
    # Some attributes exist only after a first reset and step.
    env.reset(seed=0)
    env.action_space.seed(0)
    env.step(env.action_space.sample())
    budget = Budget(_WORK_OF_A_RESET)
    transitions, untraced_reset = Transitions(task, env, limits, budget), None
    try:
        first = transitions.reset()
    except Untraceable as refusal:
        if task.independence is Independence.NONE:
            raise
        transitions, untraced_reset = (
            Transitions(task, env, limits, Budget(_WORK - _WORK_OF_A_RESET + budget.work)),
            refusal,
        )
        reset, step = pool_of(transitions, task.observation_space, announce)
    else:
        budget.work += _WORK - _WORK_OF_A_RESET
        last_reset, step = transitions.settled(first)
        assert last_reset
        reset = transitions.ending(last_reset)
        check_no_twin_generators(env, last_reset.trace, step.trace)
    whole = assemble(task, transitions, reset, step)
    reader, luck = StateReader(transitions.state, whole.inputs), SharedLuck(env, transitions.real_reads)
    physics = step.trace.uses_physics
    return Traced(whole.dynamics, whole.events, env, reader, whole.names, luck, untraced_reset, physics, reader.sets())

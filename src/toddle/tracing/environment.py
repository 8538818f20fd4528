"""From a real environment to its `Dynamics`, and to what an audit needs of it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np

from toddle.core.console import say
from toddle.lanes.graph import Graph
from toddle.lanes.operations import FLOAT64
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.events import Event, Place
from toddle.tasks.masks import first_allowed
from toddle.tasks.task import Independence, Task
from toddle.tracing.assembly import assemble
from toddle.tracing.episodes.pool import pool_of
from toddle.tracing.episodes.real import SharedDraws, StateReader, unnoticed
from toddle.tracing.episodes.seeding import check_no_twins, kinds_with_twins
from toddle.tracing.episodes.transitions import Transitions
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.lines import Coverage
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.trace import FIRST_LIMIT, TYPES_MATTER, TypesNeeded

_WORK = 130_000
"""This much work is about a second and a half of tracing."""
_WORK_OF_A_RESET = 40_000
"""A reset that needs more is run for real."""


@dataclass(frozen=True)
class Traced:
    """A real environment with its compiled copy, and all that an audit needs to hold one to the other."""

    dynamics: Dynamics
    """Its state begins with the numbers that `read_state` gives."""
    env: gymnasium.Env
    read_state: Callable[[], list[Any]]
    state_names: list[str]
    """They name the numbers that `read_state` gives."""
    shared_draws: Callable[..., AbstractContextManager[Callable[[int], None]]]
    """It works as a `SharedDraws` does."""
    untraced_reset: Untraceable | None
    """Why initial states come from a pool of real resets, if they do."""
    has_physics: bool
    """Whether MuJoCo's step is in it, which is computed in float32."""
    sets: Sequence[np.ndarray] = ()
    """Places in the state whose rows may come in any order."""
    coverage: tuple[Coverage, Coverage] | None = None
    """The traced lines of `reset` and of `step`. None means that no Python was traced, nor any generator replaced."""
    arms: Mapping[Event, Place] = field(default_factory=dict)
    """The branches of the step that are reported whenever they are taken, each with its first line."""
    lines_of: Callable[[int, bool], list[Place]] = lambda result, is_step: []
    """The user's lines behind one of the `Assembly.results`."""


def trace_environment(task: Task, env: gymnasium.Env, limits: Mapping[Event, int]) -> Traced:
    """Trace `env`, or raise `Untraceable`. It is played a little, so it must be the caller's own."""
    terminal, announced = sys.stderr, False

    def announce(message: str) -> None:
        """Say the message only once, though the pool may begin to fill several times."""
        nonlocal announced
        if not announced:
            with redirect_stderr(terminal):
                say(message)
        announced = True

    try:
        with unnoticed(), Graph(FLOAT64).recording():
            try:
                return _trace(task, env, limits, announce)
            except TypesNeeded:
                return _trace(task, env, {**limits, TYPES_MATTER: FIRST_LIMIT}, announce)
    except Untraceable:
        raise
    except Exception as error:  # Users' code is too varied to foresee, and the real engine can always play it.
        raise Untraceable(f"tracing it met {type(error).__name__}: {error!s:.100}") from error


def _trace(task: Task, env: gymnasium.Env, limits: Mapping[Event, int], announce: Callable[[str], None]) -> Traced:
    # Some attributes exist only after a first reset and step.
    observation, _ = env.reset(seed=0)
    env.action_space.seed(0)
    env.step(first_allowed(env, observation) if task.spec.mask else env.action_space.sample())
    budget = Budget(_WORK_OF_A_RESET)
    transitions, untraced_reset = Transitions(task, env, limits, budget), None
    try:
        if kinds_with_twins(env):
            raise Untraceable("it gives two generators the same seed")
        first = transitions.reset()
    except Untraceable as refusal:
        if task.independence is Independence.NONE:
            raise
        transitions, untraced_reset = (
            Transitions(task, env, limits, Budget(_WORK - _WORK_OF_A_RESET + budget.work)),
            refusal,
        )
        reset, step = pool_of(transitions, task.observation_space, announce)
        coverage = Coverage(), step.trace.coverage
    else:
        budget.work += _WORK - _WORK_OF_A_RESET
        last_reset, step = transitions.settled(first)
        assert last_reset
        reset, coverage = transitions.ending(last_reset), (last_reset.trace.coverage, step.trace.coverage)
    if step.trace.draws:
        check_no_twins(env, step.trace)
    whole, origins = assemble(task, transitions, reset, step), transitions.origins
    reader = StateReader(transitions.state, whole.inputs)

    def lines_of(result: int, is_step: bool) -> list[Place]:
        """A value that no line computes is shown by the definition of `reset` or `step`."""
        return origins.of(whole.results[is_step][result].node) or coverage[is_step].first_lines()

    return Traced(
        whole.dynamics,
        env,
        reader,
        whole.names,
        SharedDraws(env, transitions.real_reads),
        untraced_reset,
        step.trace.uses_physics,
        reader.sets(),
        coverage,
        whole.arms,
        lines_of,
    )

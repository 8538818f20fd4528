"""From a real environment to its `Dynamics`, and to what an audit needs of it."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, redirect_stderr
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TextIO

import gymnasium
import numpy as np

from toddle.core.console import say
from toddle.core.errors import foreign_frames
from toddle.lanes.graph import Graph
from toddle.lanes.operations import FLOAT64
from toddle.tasks.dynamics import Dynamics
from toddle.tasks.events import Event, Place
from toddle.tasks.masks import first_allowed
from toddle.tasks.task import Independence, Task
from toddle.tracing.assembly import assemble
from toddle.tracing.episodes.pool import Pool
from toddle.tracing.episodes.real import SharedDraws, StateReader, unnoticed
from toddle.tracing.episodes.seeding import check_no_twins, kinds_with_twins
from toddle.tracing.episodes.transitions import Ending, Transition, Transitions
from toddle.tracing.errors import UNKNOWN, Misseeded, PoolNeeded, UnsupportedModel, Untraceable
from toddle.tracing.language.lines import Coverage, Origins, definition_of
from toddle.tracing.objects.copies import reachable
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.trace import FIRST_LIMIT, SHARED_ITEM, TYPES_MATTER, UNROLLED, TypesNeeded

_WORK = 130_000
"""This much work is about a second and a half of tracing."""
_WORK_OF_A_RESET = 40_000
"""A reset that needs more is run for real."""
_MORE_FOR_LOOPS = 3
"""Loops that stay loops are followed several times over, and leave less code for their work."""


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
    trace_again: Callable[[Mapping[Event, int]], Traced] | None = None
    """Traces the environment with other limits, and keeps its pool. It is None where there are no limits."""
    pose: Callable[[list[Any]], None] = lambda state: None
    """Puts the real simulation in the pose of a compiled state, for a picture."""


def trace_environment(
    task: Task, env: gymnasium.Env, limits: Mapping[Event, int], may_pool: bool = True, for_learner: bool = False
) -> Traced:
    """Trace `env`, or raise `Untraceable`. It is played a little, so it must be the caller's own.

    Unless it `may_pool`, a `reset` that cannot be traced raises `PoolNeeded`. `for_learner` gives an `Interface`.
    """
    return _Tracer(task, env, may_pool, for_learner).trace(limits)


class _Tracer:
    """Traces one environment, as often as its limits grow. It fills a pool only once."""

    def __init__(self, task: Task, env: gymnasium.Env, may_pool: bool, for_learner: bool) -> None:
        self._task, self._env, self._may_pool, self._for_learner = task, env, may_pool, for_learner
        self._pool = Pool(env, task.observation_space, partial(_say_on, sys.stderr))
        self._untraced_reset: Untraceable | None = None
        self._origins = Origins()

    def trace(self, limits: Mapping[Event, int]) -> Traced:
        """Loops and arrays stay as they are if they can, and are unrolled otherwise. A pool is the last resort."""
        ways, refusals = [limits, {**limits, UNROLLED: FIRST_LIMIT}], dict[int, Untraceable]()
        if SHARED_ITEM in limits:
            refusals[0] = self._give_place(Untraceable(SHARED_ITEM.what))
        attempts = [(way, self._untraced_reset) for way in range(len(ways)) if way not in refusals]
        for way, untraced_reset in attempts:
            try:
                return self._attempt(ways[way], untraced_reset)
            except UnsupportedModel:
                raise
            except Untraceable as refusal:
                refusals[way] = refusal
                if isinstance(refusal, PoolNeeded) and self._may_pool:
                    attempts.append((way, Untraceable(refusal.reason, refusal.place)))
        raise next((refusal for refusal in refusals.values() if isinstance(refusal, PoolNeeded)), refusals[0])

    def _attempt(self, limits: Mapping[Event, int], untraced_reset: Untraceable | None) -> Traced:
        try:
            with unnoticed(), Graph(FLOAT64).recording():
                try:
                    return self._trace(limits, untraced_reset)
                except TypesNeeded:
                    return self._trace({**limits, TYPES_MATTER: FIRST_LIMIT}, untraced_reset)
        except Untraceable as refusal:
            self._give_place(refusal)
            raise
        except Exception as error:  # Users' code is too varied to foresee, and the real engine can always play it.
            raise self._give_place(_refusal_for(error)) from error

    def _give_place(self, refusal: Untraceable) -> Untraceable:
        """A refusal of the whole environment gets the line that has most to do with it."""
        method = "reset" if "reset" in refusal.reason or "seed" in refusal.reason else "step"
        own = refusal.place or self._origins.behind(refusal.reason)
        refusal.place = own or definition_of(self._env.unwrapped, method)
        return refusal

    def _transitions(self, limits: Mapping[Event, int], budget: Budget) -> Transitions:
        transitions = Transitions(self._task, self._env, limits, budget, self._for_learner)
        transitions.origins.seeding, self._origins = self._origins.seeding, transitions.origins
        return transitions

    def _trace(self, limits: Mapping[Event, int], untraced_reset: Untraceable | None) -> Traced:
        task, env = self._task, self._env
        # Some attributes exist only after a first reset and step.
        observation, _ = env.reset(seed=0)
        env.action_space.seed(0)
        env.step(first_allowed(env, observation) if task.spec.mask else env.action_space.sample())
        if not untraced_reset:
            return self._with_traced_reset(limits)
        self._untraced_reset, transitions = untraced_reset, self._transitions(limits, Budget(_scaled(_WORK, limits)))
        reset, step = self._pool.traced(transitions)
        return self._assembled(transitions, reset, Coverage(), step)

    def _with_traced_reset(self, limits: Mapping[Event, int]) -> Traced:
        budget, first = Budget(_scaled(_WORK_OF_A_RESET, limits)), None
        transitions = self._transitions(limits, budget)
        try:
            candidate = transitions.reset()
            if kinds_with_twins(self._env):
                raise Untraceable("it gives two generators the same seed")
            first = candidate
            budget.work += _scaled(_WORK - _WORK_OF_A_RESET, limits)
            reset, step = transitions.settled(first)
        except UnsupportedModel:
            raise
        except Untraceable as refusal:
            if self._task.independence is Independence.NONE or (first and not isinstance(refusal, Misseeded)):
                raise
            raise PoolNeeded(refusal.reason, refusal.place) from None
        assert reset
        return self._assembled(transitions, transitions.ending(reset), reset.trace.coverage, step)

    def _assembled(self, transitions: Transitions, reset: Ending, of_reset: Coverage, step: Transition) -> Traced:
        task, env, coverage = self._task, self._env, (of_reset, step.trace.coverage)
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
            self._untraced_reset,
            step.trace.uses_physics,
            reader.sets(),
            coverage,
            whole.arms,
            lines_of,
            self.trace,
            partial(_pose, env, reader),
        )


def _pose(env: gymnasium.Env, reader: StateReader, state: list[Any]) -> None:
    import mujoco

    reader.write_arrays(state)
    for data in reachable(env).values():
        if isinstance(data, mujoco.MjData):
            mujoco.mj_forward(data.model, data)


def _scaled(work: int, limits: Mapping[Event, int]) -> int:
    return work if UNROLLED in limits else work * _MORE_FOR_LOOPS


def _refusal_for(error: Exception) -> Untraceable:
    """The error is the environment's own, from a real reset or step, or else the tracer's."""
    if not any(frame.name in ("reset", "step") for frame in foreign_frames(error)):
        return Untraceable(UNKNOWN)
    last = foreign_frames(error)[-1]
    return Untraceable(f"it raised {type(error).__name__}: {error!s:.100}", Place(last.filename, last.lineno or 0))


def _say_on(terminal: TextIO, message: str) -> None:
    with redirect_stderr(terminal):
        say(message)

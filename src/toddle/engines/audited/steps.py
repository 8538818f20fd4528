"""Playing a compiled episode again in the real environment, with the same luck, and comparing each step."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats
from toddle.engines.base import Batch
from toddle.engines.compiled.episode import FIRST_POLICY_DRAW
from toddle.engines.compiled.subroutines import is_large, run_step
from toddle.lanes.interpreter import interpret
from toddle.lanes.llvm.machine import Compiled
from toddle.lanes.operations import INT32
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom
from toddle.policy.actions import decoder, one_by_one, perturb
from toddle.policy.network import Networks
from toddle.policy.observations import flattener
from toddle.tasks.dynamics import SEED_TYPES
from toddle.tasks.probe import LONGEST_UNLIMITED_EPISODE
from toddle.tasks.task import Task
from toddle.tracing.environment import Traced
from toddle.tracing.pool import pool_number
from toddle.tracing.real import reset_for_pool, unnoticed
from toddle.tracing.state import Misfit
from toddle.tracing.trace import Event


class Tolerance(NamedTuple):
    relative: float
    """Of a number's own size plus its mean size in the episode."""
    absolute: float
    returns: float
    """Returns that differ by less than this share of their size are tied."""
    at_edges: float
    """The share of steps that may agree only from a nearby state."""
    unexplained: float
    """The share that may differ even so, if each takes only branches on which other steps have agreed."""


ARITHMETIC, PHYSICS = Tolerance(1e-4, 1e-6, 1e-4, 0.002, 0), Tolerance(2e-2, 2e-3, 1e-2, 0.01, 0.005)
"""Physics is computed in float32, and contacts magnify its rounding within a step.

Of the biped's steps, which each hold 60 of MuJoCo's, about 1 in 700 is at an edge and 1 in 5,000 is unexplained.
"""
_GUESSES = "qacc_warmstart"
"""It only saves MuJoCo's solver some work, so it need not agree."""
_NUDGE, _NUDGES = 2e-6, 32
"""A state within rounding of a wall or a goal may fall on either side, so a step that differs is tried from nearby."""
_ALWAYS_ALLOWED = 2
"""Steps that each share of a `Tolerance` allows from the start, when chance alone could exceed it."""


class Disagreement(Exception):
    """The text says what differed."""


class _Moment(NamedTuple):
    """The real environment after its reset or a step."""

    state: list[Any]
    seen: Floats
    action: Floats
    reward: float
    ended: bool
    info: dict[Any, Any]


class StepAuditor:
    def __init__(self, task: Task, traced: Traced) -> None:
        self._task, self._traced, self._dynamics = task, traced, traced.dynamics
        self._flatten, self._decode = flattener(task.observation_space), decoder(task.action_space)
        self.tolerance = PHYSICS if traced.has_physics else ARITHMETIC
        self.steps = self._at_edges = self._unexplained = 0
        self._agreed: set[Event] = set()

    def replay(self, genome: Batch, seed: int) -> list[Event]:
        """Gives the events that compiled code met in the real states. `genome` is a batch of one."""
        try:
            with unnoticed(), ExitStack() as stack:
                moments = list(self._play(genome, seed, stack))
        except Misfit:
            raise Disagreement("the real environment reached a state that tracing did not foresee") from None
        except Exception as error:  # The real engine will show it, if it is the environment's own.
            raise Disagreement(f"a real episode raised {type(error).__name__}: {error!s:.100}") from None
        halves: list[Any] = [seed % 2**32, seed >> 32]
        first = self._dynamics.first_state(self._run, halves)
        if _is_sound(events := self._events(first)):
            self._compare(moments[:1], [*first, np.zeros(1), np.zeros(1)], None)
        if _is_sound(events) and len(moments) > 1:
            columns = zip(*(moment.state for moment in moments[:-1]), strict=True)
            before = [np.array([0 if number is None else number for number in column]) for column in columns]
            actions = np.array([moment.action for moment in moments[1:]]).T
            inputs: list[Any] = [
                *before,
                *[0] * (len(first) - len(before)),
                *halves,
                np.arange(1, len(moments)),
                *actions,
            ]
            outputs = self._step(inputs)
            if _is_sound(events := events + self._events(outputs[:-2])):
                self._compare(moments[1:], outputs, inputs)
        self.steps += len(moments) - 1
        return events

    @cached_property
    def _step(self) -> Callable[..., list[np.ndarray]]:
        return partial(run_step, self._dynamics) if is_large(self._dynamics) else Compiled(self._dynamics.step)

    def _run(self, program: Program, inputs: list[Any]) -> list[np.ndarray]:
        return self._step(inputs) if program is self._dynamics.step else interpret(program, inputs)

    def _play(self, genome: Batch, seed: int, stack: ExitStack) -> Iterator[_Moment]:
        traced, space, network = self._traced, self._task.action_space, Networks(genome.architecture, 1)
        network.load(slice(None), genome.drawn(), genome.scaling)
        pooled, limit = traced.untraced_reset is not None, self._task.spec.max_steps or LONGEST_UNLIMITED_EPISODE
        noise = _policy_noise(seed, limit, space.size) if genome.architecture.stochastic else None
        if pooled:
            observation = reset_for_pool(traced.env, int(pool_number(np.array([seed], np.uint64))[0]))
        if traced.has_physics:
            from toddle.engines.audited.solver import converging

            stack.enter_context(converging(traced.env))
        begin_draws = stack.enter_context(traced.shared_luck(seed, search=pooled))
        if not pooled:
            begin_draws(0)
            observation = traced.env.reset(seed=seed % 2**self._task.seed_bits)[0]
        yield (moment := _Moment(traced.read_state(), self._seen(observation), np.empty(0), 0.0, False, {}))
        for number in range(1, limit + 1):
            if moment.ended or not np.isfinite(raw := network.forward(moment.seen[None])).all():
                return
            actions = self._decode(raw if noise is None else perturb(space, raw, noise[number - 1]))
            # Compiled steps take their actions in float32.
            numbers = actions.astype(np.float32)
            begin_draws(number)
            observation, reward, terminated, truncated, info = traced.env.step(
                one_by_one(space, numbers.astype(actions.dtype))[0]
            )
            paid, ended = np.asarray(reward, float).item(), bool(terminated or truncated)
            yield (
                moment := _Moment(
                    traced.read_state(), self._seen(observation), numbers.ravel(), paid, ended, dict(info)
                )
            )

    def _seen(self, observation: Any) -> Floats:
        return np.array(self._flatten(observation), np.float32)

    def _events(self, state: list[np.ndarray]) -> list[Event]:
        return self._traced.events.found_in(state[len(state) - self._traced.events.word_count :])

    def _results(self, outputs: list[np.ndarray], is_step: bool) -> Floats:
        """A row for each lane, in the order of `_expected`."""
        *state, reward, ended = outputs
        own, names = len(self._traced.state_names), self._traced.metric_names if is_step else []
        metrics = state[len(state) - len(self._dynamics.metric_names) :][: len(names)]
        seen = interpret(self._dynamics.observe, state, len(reward))
        return np.column_stack([reward, ended, *seen, *state[:own], *metrics]).astype(float)

    def _expected(self, moment: _Moment, is_step: bool) -> list[Any]:
        """None stands for a number that the real environment does not have now."""
        metrics = [moment.info.get(name) for name in self._traced.metric_names if is_step]
        numbers = [value if isinstance(value, int | float | np.number | np.bool_) else None for value in metrics]
        named = zip(self._traced.state_names, moment.state, strict=True)
        return [
            moment.reward,
            moment.ended,
            *moment.seen,
            *(None if name == _GUESSES else x for name, x in named),
            *numbers,
        ]

    def _compare(self, moments: list[_Moment], outputs: list[np.ndarray], inputs: list[Any] | None) -> None:
        """`inputs` are those of the steps, or None for a reset."""
        real = np.array([self._expected(moment, inputs is not None) for moment in moments], object)
        absent = np.equal(real, None)  # type: ignore[call-overload]
        first_state = 2 + len(moments[0].seen)
        sets = [first_state + places for places in self._traced.sets]
        expected = _with_sorted_members(real.astype(float), sets)
        sizes = np.abs(np.nan_to_num(expected, posinf=0, neginf=0))
        allowed = self.tolerance.relative * (sizes + sizes.mean(axis=0)) + self.tolerance.absolute

        def differs(found: Floats, row: Any) -> np.ndarray:
            found = _with_sorted_members(np.where(absent[row], np.nan, found), sets)
            with np.errstate(invalid="ignore"):
                near = np.abs(found - expected[row]) <= allowed[row]
            return ~(near | absent[row] | ~(np.isfinite(found) | np.isfinite(expected[row])))

        found = self._results(outputs, inputs is not None)
        wrong, steps = differs(found, slice(None)), self.steps + len(moments)
        self._agreed.update(self._events([values[~wrong.any(axis=1)] for values in outputs[:-2]]))
        for row in np.flatnonzero(wrong.any(axis=1)).tolist():
            self._at_edges += 1
            is_rare = self._at_edges <= _ALWAYS_ALLOWED + self.tolerance.at_edges * steps
            if inputs and is_rare and not differs(self._nudged(inputs, row), row).any(axis=1).all():
                continue
            self._unexplained += 1
            is_rare = self._unexplained <= _ALWAYS_ALLOWED + self.tolerance.unexplained * steps
            has_physics = self.tolerance.unexplained and (inputs or self._dynamics.settles)
            branches = self._events([values[row : row + 1] for values in outputs[:-2]])
            if has_physics and is_rare and self._agreed.issuperset(branches):
                continue
            observation, column = ["the observation"] * len(moments[0].seen), wrong[row].argmax()
            names = ["the reward", "the end", *observation, *self._traced.state_names, *self._traced.metric_names]
            raise Disagreement(
                f"after {f'step {row + 1}' if inputs else 'a reset'}, {names[column]} was {expected[row, column]:.7g}, "
                f"and compiled it was {found[row, column]:.7g}"
            )

    def _nudged(self, inputs: list[Any], row: int) -> Floats:
        random, own = np.random.default_rng(0), len(self._traced.state_names)
        nearby = [values[row] if np.ndim(values) else values for values in inputs]
        for place, dtype in enumerate(self._dynamics.step.input_types[:own]):
            if dtype.kind == "f":
                nearby[place] = nearby[place] * (1 + _NUDGE * random.uniform(-1, 1, _NUDGES))
        return self._results(self._step(nearby, _NUDGES), is_step=True)


def _with_sorted_members(table: Floats, sets: list[np.ndarray]) -> Floats:
    """Sorts in place, since a real set and a compiled one keep their members in different orders."""
    for places in sets:
        members = table[:, places]
        order = np.lexsort(np.moveaxis(members, -1, 0))
        table[:, places] = np.take_along_axis(members, order[..., None], axis=1)
    return table


def _is_sound(events: list[Event]) -> bool:
    """Code that has run out of room or met an error is not compared, since its engine acts on that first."""
    return all(event.kind == "branch" for event in events)


def _policy_noise(seed: int, steps: int, outputs: int) -> Floats:
    """The uniform numbers with which a stochastic policy draws its actions on lanes, shape (steps, outputs)."""

    def draws(low: Any, high: Any, number: Any) -> Any:
        return LaneRandom((low, high), number, FIRST_POLICY_DRAW).random(outputs)

    inputs: list[Any] = [seed % 2**32, seed >> 32, np.arange(1, min(steps, LONGEST_UNLIMITED_EPISODE) + 1)]
    return np.column_stack(interpret(Program.trace(draws, [*SEED_TYPES, INT32]), inputs))

"""The contract of a compiled environment: a task as four programs, which is all that compiled engines know of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.core.errors import InputError, foreign_frames
from toddle.core.spaces import describe_actions
from toddle.lanes.arrays import LaneTuple, arrays_of_lanes
from toddle.lanes.graph import fast_math
from toddle.lanes.memory import numbers_in
from toddle.lanes.operations import BOOL, FLOAT32, INT32, UINT32
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom
from toddle.lanes.values import Lane, apply, lane
from toddle.tasks.events import EventBits
from toddle.tasks.interface import Interface
from toddle.tasks.native import NativeTask, same_kind

SEED_TYPES = (UINT32, UINT32)
"""The low and the high half of an episode's seed."""


def seed_halves(seeds: Any) -> list[Any]:
    """Split 64-bit seeds as the programs take them."""
    return [seeds % 2**32, seeds >> 32]


class StepResult[T](NamedTuple):
    """What a step gives besides the next state, under Gymnasium's names."""

    reward: T
    terminated: T
    truncated: T


def split_step[T](outputs: Sequence[T]) -> tuple[list[T], StepResult[T]]:
    """Part the outputs of `Dynamics.step` into the next state and the rest."""
    *state, reward, terminated, truncated = outputs
    return state, StepResult(reward, terminated, truncated)


@dataclass(frozen=True, eq=False)
class Dynamics:
    reset: Program
    """The seed gives the state."""
    observe: Program
    """The state gives the flat observation, in float32. It ends with any action mask."""
    step: Program
    """The state, the seed, the step's number from 1, and the flat action give the next state and then a
    `StepResult`. Whoever runs it also truncates episodes at the task's step limit."""
    finish: Program
    """A state gives 0, or NaN if the episode has failed, then the words of events, then the metrics, all in float32."""
    metric_names: list[str]
    events: EventBits = field(default_factory=EventBits)
    settles: bool = False
    """Whether an episode begins with a step of number 0 and action 0, whose `StepResult` is ignored."""
    interface: Interface | None = None
    """What a learner is given. Only with one may the action be float64, and not float32."""

    def first_state(self, run: Callable[[Program, Any], list[Any]], seed: Sequence[Any]) -> list[Any]:
        """Return the state in which the policy first acts. `run(program, inputs)` gives a program's outputs."""
        state = run(self.reset, seed)
        if not self.settles:
            return state
        return split_step(run(self.step, [*state, *seed, 0, *[0] * self.action_size]))[0]

    @property
    def state_types(self) -> list[np.dtype]:
        return self.reset.output_types

    @property
    def number_types(self) -> list[np.dtype]:
        """The type of each number of the state, in which a memory has many."""
        return [dtype.base for dtype in self.state_types for _ in range(numbers_in(dtype))]

    @property
    def action_size(self) -> int:
        return len(self.step.input_types) - len(self.state_types) - len(SEED_TYPES) - 1

    @property
    def action_type(self) -> np.dtype:
        return self.step.input_types[-1]

    @property
    def reward_type(self) -> np.dtype:
        return split_step(self.step.output_types)[1].reward

    @property
    def operations(self) -> float:
        """Count the work of one step with its observation. Joining two ways to end is one more operation."""
        ends = [self.step.instructions[place].operation for place in self.step.outputs[-2:]]
        return self.observe.operations + self.step.operations + ("constant" not in ends)


def nan_unless_finite(value: Any, others: Sequence[Lane]) -> Lane:
    """Return `value`, or NaN if any of the others is not finite."""
    for other in others:
        value = apply("multiply_add", other, 0.0, value)
    return value


def native_dynamics(task: NativeTask) -> Dynamics:
    """Run each of the task's methods once, on lane values."""
    float_type = np.dtype(task.float_type)
    trace = partial(Program.trace, float_type=float_type)
    first: list[Any] = []
    names: list[str] = []
    observation_size = int(np.prod(task.observation_space.shape))
    action_size = int(np.prod(describe_actions(task.action_space).shape))

    def reset(low: Lane, high: Lane) -> list[Lane]:
        with _users_code(task):
            first.append(task.reset(LaneRandom((low, high), 0)))
            return _numbers("reset", first[0])

    def observe(*state: Lane) -> list[Lane]:
        with _users_code(task):
            observed = _numbers("observe", task.observe(same_kind(first[0], state, LaneTuple)), observation_size)
        return [lane(value, FLOAT32) for value in observed]

    def step(*inputs: Lane) -> list[Lane]:
        state, (low, high, number, *numbers) = inputs[:size], inputs[size:]
        action = LaneTuple(map(lane, numbers)) if task.action_space.shape else lane(numbers[0])
        with _users_code(task):
            random = LaneRandom((low, high), number)
            following, reward, ended = task.step(same_kind(first[0], state, LaneTuple), action, random)
            return [*_numbers("step", following, size), lane(reward), lane(ended, BOOL), lane(False, BOOL)]

    def finish(*state: Lane) -> list[Lane]:
        with _users_code(task):
            metrics = task.metrics(same_kind(first[0], state, LaneTuple))
            names.extend(metrics)
            return [lane(value, FLOAT32) for value in (nan_unless_finite(0.0, state), *metrics.values())]

    resetting = trace(reset, SEED_TYPES)
    size = len(state_types := resetting.output_types)
    observing = trace(observe, state_types)
    stepping = trace(step, [*state_types, *SEED_TYPES, INT32, *[FLOAT32] * action_size])
    return Dynamics(resetting, observing, stepping, trace(finish, state_types), names)


def _numbers(method: str, values: Any, count: int | None = None) -> list[Lane]:
    if not isinstance(values, tuple | list | np.ndarray):
        raise TypeError(f"`{method}` should give a tuple of numbers, not {type(values).__name__}")
    if count is not None and len(values) != count:
        raise TypeError(f"`{method}` gave {len(values)} numbers where {count} belong")
    return list(map(lane, values))


@contextmanager
def _users_code(task: NativeTask) -> Iterator[None]:
    """Points to the line of the task that cannot run on lanes."""
    try:
        with fast_math(task.fast_math), arrays_of_lanes():
            yield
    except Exception as error:
        frames = [frame for frame in foreign_frames(error) if not _is_library(frame.filename)]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}:\n    {frames[-1].line}\n" if frames else ""
        cause = error.__cause__ if isinstance(error.__cause__, TypeError) else error
        raise InputError(f"The native task cannot be compiled. {place}{type(cause).__name__}: {cause}.") from error


def _is_library(file: str) -> bool:
    return file.endswith("contextlib.py") or file.startswith(np.__path__[0])

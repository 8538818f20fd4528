"""Running an environment's `reset` and `step` in the interpreter, until the shape of its state is settled."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from toddle.core.spaces import Box, Choices, Group, Space
from toddle.lanes.arrays import objects
from toddle.lanes.graph import current_graph
from toddle.lanes.operations import FLOAT32, FLOAT64, INT32, UINT32, UINT64
from toddle.lanes.values import Lane, lane
from toddle.tasks.dynamics import StepResult
from toddle.tasks.events import Event
from toddle.tasks.task import Task
from toddle.tracing.episodes.info import Readings, metrics_in, readings_in
from toddle.tracing.errors import Untraceable
from toddle.tracing.language.interpreter import Interpreter
from toddle.tracing.language.lines import Origins
from toddle.tracing.objects.arrays import array_or_number, as_lanes, cells_of, merged_arrays, new_array
from toddle.tracing.objects.containers import read_item
from toddle.tracing.objects.copies import Copier, remade
from toddle.tracing.objects.operators import truth
from toddle.tracing.objects.records import Lessons, outlasts
from toddle.tracing.objects.shapes import StateShape
from toddle.tracing.paths.budget import Budget
from toddle.tracing.paths.cells import FEW, MOST_CELLS, Cells
from toddle.tracing.paths.heap import Location
from toddle.tracing.paths.templates import Packing, objects_in
from toddle.tracing.paths.trace import PathEnded, Rooms
from toddle.tracing.paths.values import lane_of, number_of

_MOST_PASSES, _CAREFUL_PASSES = 12, 3


@dataclass
class Transition:
    """What one run of `reset` or `step` gave."""

    trace: Interpreter
    copier: Copier
    left: dict[Location, Any]
    """What the run left in each location of the state."""
    observation: list[Lane]
    """The observation is flat, with one int32 for each discrete part. A memory stands for all its elements."""
    result: StepResult[Lane]
    metrics: dict[str, Lane]
    info: Readings
    """A trace for a learner has `info`, and any other has `metrics`."""


@dataclass
class Ending:
    """What a reset or a step leaves, as the values of the state's inputs."""

    state: Packing
    observation: list[Lane]
    events: dict[Event, list[Lane]]
    copier: Copier
    info: Readings = field(default_factory=dict)


class Transitions:
    """Runs `reset` and `step` on one set of inputs. It must be made while a graph records."""

    def __init__(
        self, task: Task, env: gymnasium.Env, limits: Mapping[Event, int], budget: Budget, for_learner: bool = False
    ) -> None:
        """`for_learner` keeps every digit of actions and observations, and all the numbers in `info`."""
        self.env, self._limits, self.for_learner = env, limits, for_learner
        self._observations, self._actions = task.observation_space, task.action_space
        # An environment that plays its episodes in order is given no seed after its first.
        self._seed_bits = task.seed_bits if task.reproducible else 0
        new = current_graph().input
        self.seed = [Lane(new(UINT32)), Lane(new(UINT32))]
        self.number = Lane(new(INT32))
        self.action = [Lane(new(self._float_type(self._actions))) for _ in range(math.prod(self._actions.shape))]
        self.state, self._budget = StateShape(Rooms.under(limits)), budget
        self.real_reads: dict[Location, Any] = {}
        """Each real location that was read, with its owner."""
        self._lessons, self.origins = Lessons(), Origins()
        """The lines behind the nodes of all passes, since a later pass uses the nodes of an earlier one again."""

    @property
    def whole_seed(self) -> Lane:
        return self.seed[0].astype(UINT64) | (self.seed[1].astype(UINT64) << 32)

    def settled(self, first_reset: Transition | None) -> tuple[Transition | None, Transition]:
        """Trace the reset and the step, from a state that covers all that either leaves."""
        with self._budget.charged():
            return self._settled(first_reset)

    def _settled(self, first_reset: Transition | None) -> tuple[Transition | None, Transition]:
        if first_reset:
            self._widen(first_reset, 0)
        for number in range(_MOST_PASSES):
            if not self._widen(step := self.step(), number):
                reset = self.reset() if first_reset else None
                if not (reset and self._widen(reset, number)):
                    return reset, step
        raise Untraceable("the lists, dicts or arrays that it keeps change their shapes in too many ways")

    def ending(self, transition: Transition) -> Ending:
        packing = Packing()
        for location, template in self.state.templates.items():
            packing.add(template, transition.left[location])
        return Ending(packing, transition.observation, transition.trace.events, transition.copier, transition.info)

    def reset(self) -> Transition:
        def play(trace: Interpreter) -> tuple[Any, ...]:
            result = trace.call(self.env.reset, seed=trace.reset_seed(self._seed_bits) if self._seed_bits else None)
            observation = trace.do(read_item, result, 0)
            return observation, 0.0, False, False, trace.do(read_item, result, 1) if self.for_learner else {}

        with self._budget.charged():
            return self._run(lane(0, UINT64), play)

    def step(self) -> Transition:
        def play(trace: Interpreter) -> tuple[Any, ...]:
            space = self._actions
            numbers = objects(self.action).reshape(space.shape)
            dtype = np.dtype(getattr(space, "dtype", np.int8))
            action = (new_array if isinstance(space, Box) else array_or_number)(trace, numbers, dtype)
            result = trace.call(self.env.step, action)
            return tuple(trace.do(read_item, result, place) for place in range(5))

        with self._budget.charged():
            return self._run(self.number.astype(UINT64), play)

    def _run(self, step: Lane, play: Callable[[Interpreter], tuple[Any, ...]]) -> Transition:
        trace = Interpreter(self._limits, self._budget, self.whole_seed, step)
        trace.owners |= self.state.owners
        trace.origins, trace.lessons = self.origins, self._lessons
        for location, template in self.state.templates.items():
            trace.note_real(objects_in(template))
            if trace.resets and type(template) is Cells and template.size <= MOST_CELLS:
                # Only number by number does it show that a reset which writes in parts leaves nothing of the past.
                template = Cells(template.lanes())
            trace.store[location] = remade(trace, template, location)
        try:
            observation, reward, terminated, truncated, info = play(trace)
            observed = trace.do(self._flat, self._observations, observation)
            reward, ends = trace.do(_reward, reward), (truth(trace, terminated), truth(trace, truncated))
            metrics, readings = ({}, readings_in(trace, info)) if self.for_learner else (metrics_in(trace, info), {})
        except PathEnded:
            error = trace.last_error or Event("error", "it never returns", None)
            raise Untraceable(f"on every path {error.what}", error.place) from None
        finally:
            self.real_reads |= {location: trace.owners[location[0]] for location in trace.real_reads}
        copier = Copier(trace, partial(outlasts, trace))
        written = {location: value for location, value in trace.store.items() if location[0] not in trace.made}
        left = {location: copier.copy(value, location) for location, value in written.items()}
        observed = [x.memory() if type(x) is Cells else lane_of(x) for x in observed]
        result = StepResult(lane_of(reward, FLOAT64), *ends)
        return Transition(trace, copier, left, observed, result, metrics, readings)

    def _widen(self, transition: Transition, number: int) -> bool:
        trace, changed, first = transition.trace, False, not self.state.templates and transition.trace.resets
        for location, value in transition.left.items():
            owner = trace.owners[location[0]]
            if location not in self.state.templates and not first:
                before = Copier(trace, partial(outlasts, trace)).copy(trace.first_value(location), location)
                self.state.widen(location, owner, before)
                changed = True
            changed |= self.state.widen(location, owner, value, boldly=number >= _CAREFUL_PASSES)
        return changed

    def _flat(self, trace: Interpreter, space: Space, observation: Any) -> tuple[Any, ...]:
        if isinstance(space, Group):
            parts = zip(space.names or range(len(space.parts)), space.parts, strict=True)
            return tuple(
                x for key, part in parts for x in trace.do(self._flat, part, trace.do(read_item, observation, key))
            )
        observation = merged_arrays(trace, observation)
        is_long = isinstance(space, Box) and type(observation) is np.ndarray and FEW < observation.size == space.size
        if is_long and ((cells := cells_of(trace, observation)).in_memory or cells.size > MOST_CELLS):
            return (cells,)
        dtype = INT32 if isinstance(space, Choices) else self._float_type(space)
        # Not even float64 holds every whole number of 64 bits.
        lanes, _ = as_lanes(
            trace, observation, np.dtype(space.dtype) if isinstance(space, Box) and dtype == FLOAT64 else dtype
        )
        trace.require(lanes.size == math.prod(space.shape), "an observation had another size than its space")
        if isinstance(space, Choices):
            places = [value - start for value, start in zip(lanes.flat, space.starts, strict=True)]
            for place, count in zip(places, space.counts, strict=True):
                trace.require((place >= 0) & (place < count), "an observation was outside its space")
            return tuple(map(number_of, places))
        return tuple(map(number_of, lanes.flat))

    def _float_type(self, space: Space) -> np.dtype:
        """Networks compute in float32."""
        needs_more = isinstance(space, Box) and not np.can_cast(space.dtype, FLOAT32)
        return FLOAT64 if self.for_learner and needs_more else FLOAT32


def _reward(trace: Interpreter, reward: Any) -> Any:
    lanes, _ = as_lanes(trace, reward, FLOAT64)
    trace.require(lanes.size == 1, "a reward was not one number")
    return number_of(lanes.item())

"""A compiled task stepped from outside: many environments, whose states last from one call to the next."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from toddle.core.arrays import Floats, Integers, Keys
from toddle.engines.compiled.subroutines import places_in_table
from toddle.lanes.llvm.layout import Layout, Tables
from toddle.lanes.llvm.machine import compile_subroutine, register_floats
from toddle.lanes.memory import numbers_in
from toddle.lanes.program import Program
from toddle.tasks.dynamics import Dynamics, StepResult, seed_halves


class Report(NamedTuple):
    """What the environments say of their episodes so far. Each array has a row for each environment."""

    failed: np.ndarray
    """Whether the state is no longer finite."""
    event_words: Integers
    """`Dynamics.events` reads them."""
    metrics: Floats
    """They are in the order of `Dynamics.metric_names`."""


class CompiledEnvironments:
    """An environment's episode depends only on its own seed and actions. Nothing resets unless the caller asks.

    Every array that a method returns is new. The machine code is the same that a large task's bursts call.
    """

    def __init__(self, dynamics: Dynamics, count: int, max_steps: int | None = None) -> None:
        """An episode is truncated at `max_steps`, if the task has not ended it by then."""
        self._dynamics, self._max_steps = dynamics, max_steps
        self._state = Layout(tuple(dynamics.state_types))
        self._places, row_count = places_in_table(dynamics)
        self.tables = Tables(row_count, register_floats(), count)
        self._seeds, self._lengths = np.zeros(count, np.uint64), np.zeros(count, np.int32)

    def reset(self, seeds: ArrayLike, chosen: ArrayLike = True) -> None:
        """Begin the episodes of these 64-bit seeds, in the chosen environments. The others keep theirs."""
        np.copyto(self._seeds, np.asarray(seeds, np.uint64), where=np.asarray(chosen))
        np.copyto(self._lengths, 0, where=np.asarray(chosen))
        self._dynamics.first_state(lambda program, inputs: self._run(program, inputs, chosen), seed_halves(self._seeds))

    def restore(self, state: Sequence[ArrayLike], seeds: Keys | int, lengths: ArrayLike) -> None:
        """Put the environments `lengths` steps into episodes. `state` has the first numbers, and the rest become 0."""
        self._seeds[:], self._lengths[:] = seeds, lengths
        numbers = iter(state)
        for place, dtype in enumerate(self._state.types):
            own: Any = list(islice(numbers, numbers_in(dtype)))
            self.tables.write(self._state, place, 0 if not own else own if dtype.shape else own[0])

    def step(self, actions: Floats) -> StepResult[np.ndarray]:
        """Step every environment. `actions` has a flat action in each row."""
        self._lengths += 1
        inputs = [*seed_halves(self._seeds), self._lengths, *np.transpose(actions)]
        reward, terminated, truncated = self._run(self._dynamics.step, inputs)
        return StepResult(reward, terminated, truncated | (self._lengths >= (self._max_steps or np.inf)))

    def observations(self) -> Floats:
        """Return a flat observation for each environment."""
        return np.column_stack(self._run(self._dynamics.observe))

    def state(self, count: int) -> list[np.ndarray]:
        """Return the state's first numbers, each for all environments."""
        values = (np.atleast_2d(self.tables.read(self._state, place)) for place in range(len(self._state.types)))
        return list(islice(chain.from_iterable(values), count))

    def report(self) -> Report:
        results, words = np.column_stack(self._run(self._dynamics.finish)), self._dynamics.events.word_count
        return Report(results[:, 0] != 0, results[:, 1 : 1 + words].astype(np.int32), results[:, 1 + words :])

    def _run(self, program: Program, inputs: Sequence[Any] = (), chosen: ArrayLike = True) -> list[np.ndarray]:
        """The state stays in the tables, so it is among neither the inputs nor the outputs."""
        tables, places = self.tables, self._places[program]
        numbers = [*places.inputs[places.read :], places.changing]
        for number, values in zip(numbers, [*inputs, chosen], strict=True):
            tables.write(places.layout, number, values)
        tables.run(compile_subroutine(program, tables.width, places).address)
        return [tables.read(places.layout, number) for number in places.outputs[places.written :]]


def step_on_lanes(dynamics: Dynamics, states: Floats, actions: Floats) -> Floats:
    """Return the next observation, the reward and whether it terminated, for each row of `states` and `actions`."""
    environments = CompiledEnvironments(dynamics, len(states))
    environments.restore(list(states.T), seeds=0, lengths=0)
    reward, terminated, _ = environments.step(actions)
    return np.column_stack([environments.observations(), reward, terminated])

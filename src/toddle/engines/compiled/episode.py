"""One episode of a native task under one network, as programs. The CPU and the GPU both run these."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.engines.base import Batch, Engine, Outcome
from toddle.engines.compiled.network import decode, mirrored, only_allowed, perturb
from toddle.lanes import tanh, where
from toddle.lanes.control import call
from toddle.lanes.graph import fast_math
from toddle.lanes.operations import FLOAT32, FLOAT64, INT32
from toddle.lanes.program import Program
from toddle.lanes.random import LaneRandom
from toddle.lanes.values import Lane, lane
from toddle.policy.architecture import Architecture
from toddle.tasks.dynamics import SEED_TYPES, Dynamics, nan_unless_finite, native_dynamics, split_step
from toddle.tasks.task import Task

FIRST_POLICY_DRAW = 2**20
"""A stochastic policy's draws start clear of the task's."""

Forward = Callable[[Sequence[Lane], Sequence[Lane], Sequence[Lane]], tuple[list[Lane], list[Lane]]]
"""A forward pass takes a network's genes, inputs and memory, and gives its raw outputs and hidden activations."""


class Variant(NamedTuple):
    """What the compiled code depends on, besides the task."""

    architecture: Architecture
    scaled: bool
    moments: bool

    @classmethod
    def of(cls, batch: Batch) -> Variant:
        return cls(batch.architecture, batch.scaling is not None, batch.moments)

    @property
    def scaling_size(self) -> int:
        return 2 * self.architecture.inputs * self.scaled


def scaling_table(batch: Batch) -> Floats:
    """Each row is means, then gains. There is a row for each genome, or one for all."""
    if batch.scaling is None:
        return np.empty((1, 0), np.float32)
    return np.atleast_2d(np.concatenate(np.broadcast_arrays(*batch.scaling), axis=-1, dtype=np.float32))


class EpisodePrograms:
    """An episode's three programs. The *carried* values pass between them: two for the return, then the task's state,
    the network's memory and the observation totals. A seed is two uint32 values, and a length counts steps.

    - `begin`: the seed gives the carried values.
    - `step`: see the method.
    - `finish`: the carried values and the length give the return, any moments, the events and the metrics.
    """

    def __init__(
        self,
        task: Task,
        dynamics: Dynamics,
        variant: Variant,
        memory_size: int,
        call: Callable[[Program, Sequence[Lane]], list[Lane]] = call,
    ) -> None:
        """`call` runs one of the task's programs. By default they are inlined."""
        self.task, self.dynamics, self.variant = task, dynamics, variant
        self._memory_size, self._call = memory_size, call
        self._total_count = 2 * variant.architecture.inputs * variant.moments
        self.begin = Program.trace(self._begin, SEED_TYPES)
        self.types = self.begin.output_types
        self.finish = Program.trace(self._finish, [*self.types, INT32])

    def step(self, forward: Forward, genes: int = 0) -> Program:
        """Takes the carried values, the seed, the length so far, the scaling, and the first `genes` genes.

        Gives the next carried values, and whether the episode has ended.
        """
        count, scaling = len(self.types), self.variant.scaling_size

        def step(*inputs: Lane) -> list[Lane]:
            low, high, length, *numbers = inputs[count:]
            return self._step(
                inputs[:count], (low, high), length, numbers[:scaling], partial(forward, numbers[scaling:])
            )

        return Program.trace(step, [*self.types, *SEED_TYPES, INT32, *[FLOAT32] * (scaling + genes)])

    def _begin(self, *seed: Lane) -> list[Lane]:
        state, zero = self.dynamics.first_state(self._call, seed), lane(0, self.dynamics.reward_type)
        return [zero, zero, *state, *[lane(0)] * self._memory_size, *[lane(0, FLOAT64)] * self._total_count]

    def _step(
        self, carried: Sequence[Lane], seed: tuple[Lane, Lane], length: Lane, scaling: list[Lane], network: Any
    ) -> list[Lane]:
        architecture, space = self.variant.architecture, self.task.action_space
        total, excess, state, memory, totals = self._split(carried)
        observed = self._call(self.dynamics.observe, state)
        observed, mask = observed[: architecture.inputs], observed[architecture.inputs :]
        if totals:
            wide = [lane(value, FLOAT64) for value in observed]
            totals = [before + term for before, term in zip(totals, [*wide, *(x * x for x in wide)], strict=True)]
        with fast_math():
            inputs = mirrored(architecture, "inputs", observed, length)
            if scaling:
                inputs = [(value - scaling[i]) * scaling[len(inputs) + i] for i, value in enumerate(inputs)]
            raw, hidden = network(inputs, memory)
            if memory:
                memory = [tanh(output) for output in raw] if architecture.recurrent == "output" else hidden
            raw = mirrored(architecture, "outputs", raw, length)
            random = LaneRandom(seed, length + 1, FIRST_POLICY_DRAW)
            drawn = perturb(space, raw, random) if architecture.stochastic else raw
            action = decode(space, only_allowed(drawn, mask) if self.task.spec.mask else drawn)
        following, result = split_step(self._call(self.dynamics.step, [*state, *seed, length + 1, *map(lane, action)]))

        # Kahan's summation, so that a long episode's return does not drift.
        with fast_math():
            gain = nan_unless_finite(result.reward - excess, raw)
        new_total = total + gain
        return [
            new_total,
            (new_total - total) - gain,
            *following,
            *memory,
            *totals,
            result.terminated | result.truncated,
        ]

    def _finish(self, *inputs: Lane) -> list[Lane]:
        total, _, state, _, totals = self._split(inputs[:-1])
        failure, *metrics = self._call(self.dynamics.finish, state)
        score = nan_unless_finite(lane(total), [lane(total), failure])
        moments = [where(score == score, x, 0.0) for x in (lane(inputs[-1], FLOAT64), *totals)] if totals else []
        # Results are float32, so each moment is given in two parts.
        heads = list(map(lane, moments))
        return [score, *heads, *(lane(value - head) for value, head in zip(moments, heads, strict=True)), *metrics]

    def _split(self, carried: Sequence[Lane]) -> tuple[Lane, Lane, list[Lane], list[Lane], list[Lane]]:
        total, excess, *rest = carried
        totals = len(rest) - self._total_count
        memory = totals - self._memory_size
        return total, excess, rest[:memory], rest[memory:totals], rest[totals:]


def _moment_count(batch: Batch) -> int:
    return (1 + 2 * batch.architecture.inputs) * batch.moments


def extra_count(batch: Batch, dynamics: Dynamics) -> int:
    """Count the results of `finish` that the batch wants, besides the return."""
    return 2 * _moment_count(batch) + dynamics.events.word_count + len(dynamics.metric_names) * batch.metrics


def outcome_of(batch: Batch, dynamics: Dynamics, returns: Floats, steps: Integers, extras: Floats) -> Outcome:
    """`extras` has shape (genomes, episodes, `extra_count`)."""
    count, word_count = _moment_count(batch), dynamics.events.word_count
    words, metrics = extras[:, :, 2 * count :][:, :, :word_count], extras[:, :, 2 * count + word_count :]
    return Outcome(
        returns,
        steps,
        np.add(extras[:, :, :count], extras[:, :, count : 2 * count], dtype=float).sum(axis=1) if count else None,
        {name: metrics[:, :, i] for i, name in enumerate(dynamics.metric_names) if batch.metrics},
        words.astype(np.int32) if word_count else None,
    )


class CompiledEngine(Engine):
    """What the native and cuda engines have in common."""

    fresh_episodes = 1000

    def __init__(self, task: Task, workers: int) -> None:
        super().__init__(task, workers)
        assert task.spec.max_steps, "a native task is resolved with a step limit"
        self.max_steps = task.spec.max_steps
        # Tracing it now also finds a task's faults before a run has made its folder.
        dynamics = native_dynamics(task.native) if task.native else task.traced
        assert dynamics, "an ordinary environment is traced before its engine opens"
        self.dynamics = dynamics

    def step_operations(self, architecture: Architecture) -> float:
        return self.dynamics.operations + architecture.size

    def worst_cost(self, architecture: Architecture, episodes: int) -> float:
        """Return the operations that these episodes would take, were each to reach the step limit."""
        return episodes * self.max_steps * self.step_operations(architecture)

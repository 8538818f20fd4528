"""One episode of a native task under one network, in lane code. The CPU and the GPU both run this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from toddle.core.arrays import Floats, Integers
from toddle.core.errors import InputError, foreign_frames
from toddle.engines.base import Batch, Outcome
from toddle.engines.compiled.network import decode, perturb
from toddle.lanes import tanh, where
from toddle.lanes.random import LaneRandom
from toddle.lanes.values import Lane, Lanes, Mask, Word
from toddle.policy.architecture import Architecture
from toddle.tasks.native import same_kind
from toddle.tasks.task import Task

Think = Callable[[Sequence[Lane], Sequence[Lane]], tuple[list[Lane], list[Lane]]]
"""From inputs and memory to raw outputs and hidden activations."""


class Variant(NamedTuple):
    """What the compiled code depends on, besides the task."""

    architecture: Architecture
    scaled: bool
    moments: bool

    @classmethod
    def of(cls, batch: Batch) -> "Variant":
        return cls(batch.architecture, batch.scaling is not None, batch.moments)


def scaling_table(batch: Batch) -> Floats:
    """Each row is means, then gains. There is a row for each genome, or one for all."""
    if batch.scaling is None:
        return np.empty((1, 0), np.float32)
    return np.atleast_2d(np.concatenate(np.broadcast_arrays(*batch.scaling), axis=-1, dtype=np.float32))


@dataclass
class Episode:
    """Writes an episode's three parts. Between them passes a flat list: two for the return, then the state, the
    network's memory and the observation totals."""

    task: Task
    variant: Variant
    lanes: Lanes
    seed: tuple[Word, Word]
    memory_size: int

    def begin(self) -> list[Lane]:
        assert self.task.native
        if self.variant.architecture.mirror:
            raise InputError("The compiled engines do not play mirrored networks. Use --engine gym.")
        with _explained():
            self._first = self.task.native.reset(LaneRandom(self.seed, self.lanes.word(0)))
            state = self._numbers("reset", self._first)
        zero = self.lanes.number(0.0)
        totals = 2 * self.variant.architecture.inputs * self.variant.moments
        return [zero, zero, *state, *[zero] * (self.memory_size + totals)]

    def step(
        self, carried: list[Lane], taken: Word, scaling: Callable[[int], Lane], think: Think
    ) -> tuple[list[Lane], Mask]:
        """The next list, and which episodes have ended. `taken` counts the steps before this one."""
        native, architecture, space = self.task.native, self.variant.architecture, self.task.action_space
        assert native
        total, excess, state, memory, totals = self._split(carried)
        with _explained():
            inputs = observed = self._numbers("observe", native.observe(state), architecture.inputs)
        if self.variant.scaled:
            inputs = [(value - scaling(i)) * scaling(len(observed) + i) for i, value in enumerate(observed)]
        raw, hidden = think(inputs, memory)
        random = LaneRandom(self.seed, taken + 1)
        action = decode(space, perturb(space, raw, random) if architecture.stochastic else raw)
        with _explained():
            following, reward, ended = native.step(state, action, random)
            following = self._numbers("step", following, len(state))
            reward, ended = self.lanes.number(reward), self.lanes.truth(ended)

        # Kahan's summation, so that a long episode's return does not drift.
        gain = _spoiled(reward - excess, raw)
        new_total = total + gain
        if memory:
            memory = [tanh(output) for output in raw] if architecture.recurrent == "output" else hidden
        if totals:
            terms = [*observed, *(value * value for value in observed)]
            totals = [before + term for before, term in zip(totals, terms, strict=True)]
        return [new_total, (new_total - total) - gain, *following, *memory, *totals], ended

    def finish(self, carried: list[Lane], length: Word) -> tuple[list[Lane], list[str]]:
        """The return, then any observation moments, then the metrics; and the metrics' names."""
        assert self.task.native
        total, _, state, _, totals = self._split(carried)
        score = _spoiled(total, [total, *state])
        moments = [where(score == score, value, 0.0) for value in (length.value(), *totals)] if totals else []
        with _explained():
            metrics = self.task.native.metrics(state)
            return [score, *moments, *self._numbers("metrics", list(metrics.values()))], list(metrics)

    def _split(self, carried: list[Lane]) -> tuple[Lane, Lane, Any, list[Lane], list[Lane]]:
        memory = 2 + len(self._first)
        totals = memory + self.memory_size
        state = same_kind(self._first, carried[2:memory])
        return carried[0], carried[1], state, carried[memory:totals], carried[totals:]

    def _numbers(self, method: str, values: Any, count: int | None = None) -> list[Lane]:
        if not isinstance(values, tuple | list | np.ndarray):
            raise TypeError(f"`{method}` should give a tuple of numbers, not {type(values).__name__}")
        if count is not None and len(values) != count:
            raise TypeError(f"`{method}` gave {len(values)} numbers where {count} belong")
        return [self.lanes.number(value) for value in values]


def outcome_of(batch: Batch, returns: Floats, steps: Integers, extras: Floats, metric_names: list[str]) -> Outcome:
    """`extras` is what `finish` gives after the return: shape (genomes, episodes, as many as were kept)."""
    first_metric = (1 + 2 * batch.architecture.inputs) * batch.moments
    observed = extras[:, :, :first_metric].sum(axis=1, dtype=np.float64) if batch.moments else None
    metrics = {name: extras[:, :, first_metric + i] for i, name in enumerate(metric_names)} if batch.metrics else {}
    return Outcome(returns, steps, observed, metrics)


def extra_count(batch: Batch, metric_names: list[str]) -> int:
    return (1 + 2 * batch.architecture.inputs) * batch.moments + len(metric_names) * batch.metrics


def _spoiled(value: Lane, others: Sequence[Lane]) -> Lane:
    """`value`, or NaN if any of the others is not finite."""
    for other in others:
        value = value + other * 0.0
    return value


@contextmanager
def _explained() -> Iterator[None]:
    """Point to the line of the task that cannot run on lanes."""
    try:
        yield
    except Exception as error:
        frames = [frame for frame in foreign_frames(error) if "contextlib" not in frame.filename]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}:\n    {frames[-1].line}\n" if frames else ""
        hint = ". Use the functions of toddle.lanes in place of NumPy's" * ("ufunc" in str(error))
        raise InputError(
            f"The native task cannot be compiled. {place}{type(error).__name__}: {error}{hint}."
        ) from error

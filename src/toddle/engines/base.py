"""The contract that every engine keeps. tests/engines/test_conformance.py holds them to it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

import numpy as np

from toddle.core.arrays import Floats, Integers, Keys
from toddle.core.errors import InputError, RunError
from toddle.core.kinds import own_engines
from toddle.policy.architecture import Architecture
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Moments, Scaling
from toddle.tasks.task import Task


@dataclass(frozen=True, slots=True)
class Batch:
    """Genomes to play, `episodes` times each.

    Episode `e` of genome `g` has the seed `derive(keys[g], e)`, so genomes with one key meet the same initial states.
    An episode's result depends on its genome, scaling and seed, and on nothing else in the batch.
    """

    architecture: Architecture
    genomes: Floats | Guesses
    """Shape (genomes, architecture.size)."""
    keys: Keys
    """Shape (genomes,)."""
    episodes: int
    scaling: Scaling | None = None
    moments: bool = False
    """Also total the observations that each network acted on."""
    metrics: bool = False
    """Also give the numbers in each episode's last `info`."""
    real: bool = False
    """Play in the real environment, even where the engine has compiled it. Scores that users see are played so."""
    spot_checks: int = 0
    """A verdict rests on these returns, so a compiled copy is held to up to so many real episodes of these genomes."""

    def __post_init__(self) -> None:
        count, size = len(self.keys), self.architecture.size
        genomes = self.genomes
        shape = (len(genomes), genomes.architecture.size) if isinstance(genomes, Guesses) else genomes.shape
        if shape != (count, size):
            raise InputError(f"Genomes have shape {shape}, but {count} networks of this kind need {(count, size)}.")
        inputs = self.architecture.inputs
        if self.scaling and any(part.shape not in ((inputs,), (count, inputs)) for part in self.scaling):
            raise InputError(f"Observation scaling should have shape {(inputs,)} or {(count, inputs)}.")

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, part: slice) -> Batch:
        return replace(self, genomes=self.genomes[part], keys=self.keys[part], scaling=self.scaling_of(part))

    def scaling_of(self, genomes: slice | Integers) -> Scaling | None:
        return self.scaling and Scaling(*(values[genomes] if values.ndim == 2 else values for values in self.scaling))

    def drawn(self) -> Floats:
        """Return the genomes as a float32 array."""
        return self.genomes.draw() if isinstance(self.genomes, Guesses) else np.asarray(self.genomes, np.float32)


@dataclass(frozen=True, slots=True)
class Outcome:
    returns: Floats
    """Shape (genomes, episodes). NaN marks a failure: a state, output or return that was not finite."""
    steps: Integers
    """Shape (genomes,): the steps of all of a genome's episodes."""
    observed: Floats | None = None
    """Shape (genomes, 1 + 2 * inputs): count, sums and sums of squares of raw observations, failures left out."""
    metrics: dict[str, Floats] = field(default_factory=dict)
    """Each has shape (genomes, episodes), with NaN where an episode lacked the number."""
    event_words: Integers | None = None
    """Shape (genomes, episodes, words), from a compiled copy that has `Dynamics.events`. Its audit reads them."""

    def __getitem__(self, part: slice) -> Outcome:
        observed = None if self.observed is None else self.observed[part]
        words = None if self.event_words is None else self.event_words[part]
        metrics = {name: values[part] for name, values in self.metrics.items()}
        return Outcome(self.returns[part], self.steps[part], observed, metrics, words)

    @staticmethod
    def join(parts: Sequence[Outcome], axis: int = 0) -> Outcome:
        """Join the outcomes of consecutive genomes, or with `axis=1` of consecutive episodes without moments."""

        def joined(arrays: Iterable[np.ndarray | None]) -> Any:
            present = [array for array in arrays if array is not None]
            return np.concatenate(present, axis) if present else None

        steps, names = [part.steps for part in parts], sorted({name for part in parts for name in part.metrics})
        return Outcome(
            joined(part.returns for part in parts),
            np.sum(steps, axis=0) if axis else joined(steps),
            joined(part.observed for part in parts),
            {name: joined(x.metrics.get(name, np.full(x.returns.shape, np.nan)) for x in parts) for name in names},
            joined(part.event_words for part in parts),
        )

    def moments(self) -> Moments:
        assert self.observed is not None, "the batch did not ask for moments"
        return Moments.of(self.observed.sum(axis=0))


type Plan[T] = Generator[Batch, Outcome, T]
"""Work that needs episodes played: it yields batches and is sent their outcomes, so many plans can share a call."""


class Audit(NamedTuple):
    """How an engine that compiled a real environment has been held to it."""

    episodes: int
    """The number of real episodes that were played to check the compiled ones."""
    agrees: bool


class AuditFailure(RunError):
    """Compiled episodes are not the real environment's, so none of the engine's results may be kept."""

    def __init__(self, message: str, audit: Audit | None = None) -> None:
        super().__init__(message)
        self.audit = audit


class Engine(ABC):
    name: str
    fresh_episodes: int = 100
    """How many episodes score a policy unless the user says otherwise."""
    checkpoint_seconds: float = 2.0
    """About the most play that an evolve run may lose in a crash. With 0 it saves after every batch."""
    reason: str | None = None
    """Why `auto` took no faster engine, with the user's file and line."""

    def __init__(self, task: Task, workers: int) -> None:
        self.task, self.workers = task, workers

    @classmethod
    def obstacle(cls, task: Task) -> str | None:
        """Say why this engine cannot play the task, if it cannot."""
        return None

    @property
    def audit(self) -> Audit | None:
        """The audit is None unless the engine plays a compiled copy of a real environment."""
        return None

    def admit(self, architecture: Architecture) -> None:  # noqa: B027
        """Refuse a network that this engine cannot play."""

    @abstractmethod
    def play(self, batch: Batch) -> Outcome: ...

    def launch(self) -> None:  # noqa: B027
        """Let the workers begin to start, without waiting for them."""

    def prepare(self, batch: Batch) -> None:  # noqa: B027
        """Launch the workers and do the compilation that batches like this one need, without playing it."""

    def step_operations(self, architecture: Architecture) -> float:
        """About how many arithmetic operations one step of the task and network costs.

        It is infinite for a real environment.
        """
        return math.inf

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        """How many genomes to play at once before anything is known of the task's speed."""
        return -(-2 * self.workers // episodes)

    def close(self) -> None:  # noqa: B027
        """Release workers and devices."""

    def follow[T](self, plan: Plan[T]) -> T:
        """Play a plan's batches until it gives its result."""
        try:
            batch = next(plan)
            while True:
                batch = plan.send(self.play(batch))
        except StopIteration as finished:
            return finished.value
        finally:
            plan.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class EngineWrapper(Engine):
    """An engine that stands in for another, and answers as that one does but for what it overrides."""

    def __init__(self, inner: Engine) -> None:
        super().__init__(inner.task, inner.workers)
        self.inner, self.name = inner, inner.name
        self.fresh_episodes, self.checkpoint_seconds = inner.fresh_episodes, inner.checkpoint_seconds

    def admit(self, architecture: Architecture) -> None:
        self.inner.admit(architecture)

    def step_operations(self, architecture: Architecture) -> float:
        return self.inner.step_operations(architecture)

    def first_batch(self, architecture: Architecture, episodes: int) -> int:
        return self.inner.first_batch(architecture, episodes)

    def close(self) -> None:
        self.inner.close()


ENGINES = {
    "native": "toddle.engines.compiled.native:NativeEngine",
    "gym": "toddle.engines.gym.engine:GymEngine",
    "cuda": "toddle.engines.compiled.cuda:CudaEngine",
}
"""Each engine loads on first use. A kind of task may bring more."""


def engine_class(name: str) -> type[Engine]:
    return resolve_name((ENGINES | own_engines())[name])

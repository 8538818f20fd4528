"""The state of a search, which is what a checkpoint holds, and what each way of searching adds to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from toddle.analysis.solved import Losses
from toddle.core.arrays import Arrays, Floats, Keys
from toddle.core.kinds import kind_of_hardware
from toddle.core.randomness import Stream, derive, stream_key
from toddle.engines.base import Batch, Plan
from toddle.experiments.generations.history import Rows, Snapshots, record_of_bests, scaling_in
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.limits import Tally
from toddle.experiments.setup import Setup
from toddle.experiments.target import Target
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.state import Stateful, fields, stored_field


class Played(NamedTuple):
    """What a generation showed."""

    best: float
    mean: float
    candidate: Floats
    """The genome that it puts forward for champion, shape (size,)."""
    score: float
    """What ranks that candidate among those of nearby generations."""
    returns: Floats
    """The returns of any policies that played as they would be stored, shape (policies, episodes)."""
    failures: int
    population: Floats | None = None
    """The genomes whose diversity is recorded, if any."""


class Origin(NamedTuple):
    """The genome and scaling of the `--from` policy. Without one, the genome is empty."""

    genome: Floats
    scaling: Scaling | None

    @classmethod
    def of(cls, options: GenerationOptions, checkpoint: Arrays | None) -> Self:
        """A checkpoint holds the genome, and restoring it brings the scaling. So the policy's file may be gone."""
        if checkpoint:
            return cls(stored_field(checkpoint, "origin"), None)
        policy = options.origin()
        return cls(policy.genome, policy.scaling) if policy else cls(np.empty(0, np.float32), None)


class SearchState(Stateful, ABC):
    """`loop.run_search` advances it. A subclass says how a generation is played, and what is learnt from it."""

    checkpoint_fields = fields(
        "origin", "scaling_mean", "scaling_gain", "tally", "target", "losses", "snapshots",
        leader="best", leaders="past_bests",
    )  # fmt: skip
    activity: ClassVar[str]
    """The word beside its progress bar."""

    def __init__(self, setup: Setup[GenerationOptions], origin: Origin, running_scaling: bool, lean: bool) -> None:
        """A `lean` search keeps only its result and, in memory, no checkpoint."""
        options, inputs = setup.options, setup.architecture.inputs
        self.setup, self.origin, self.lean, self.tally = setup, origin.genome, lean, Tally()
        self.scaling_mean, self.scaling_gain = origin.scaling or Scaling.none(inputs)
        self.running_scaling = running_scaling
        """Whether the scaling changes during the search, so that each stored genome needs its own."""
        # Hardware cannot play the hundreds of episodes that it takes to rule out a rare loss.
        on_hardware = kind_of_hardware(options.engine) is not None
        target = np.inf if options.target is None else options.target
        self.target = Target(target, setup.selection_episodes, on_hardware, setup.costs.scoring_ratio)
        self.losses = None if options.threshold is None or on_hardware else Losses(options.threshold)
        """The shortfalls from the task's threshold, if the champion will be judged by one."""
        self.past_bests = record_of_bests(setup.architecture, running_scaling)
        self.best: Rows = self.past_bests.rows[:1].copy()
        """The latest generation's candidate, as one row."""
        self.snapshots: Snapshots | None = None

    @property
    @abstractmethod
    def plays_candidates(self) -> bool:
        """Whether a candidate's score in the search is that of its own episodes."""

    @abstractmethod
    def play_generation(self, between_slices: Callable[[], None] | None) -> Plan[Played]:
        """Play a generation, learn from it, and add it to the tally.

        A long one calls `between_slices` wherever its state could be saved.
        """

    @abstractmethod
    def limit_met(self, screening: int) -> str | None:
        """Return the `stopped_by` that forbids a screen of so many episodes, or with 0 the next generation."""

    @abstractmethod
    def first_excess(self) -> str | None:
        """Return what the first generation takes, such as "74 episodes", if that is known to be past the budget."""

    @abstractmethod
    def restarted(self, setup: Setup[GenerationOptions]) -> Self:
        """Return this search at its beginning, on another engine."""

    def prepare(self) -> None:
        """Start workers and compile, before the search's clock runs."""

    def begin(self) -> Plan[None]:
        """Play whatever is still owed before the first generation."""
        yield from ()

    def plan_next(self) -> None:
        """Decide the next generation, once the last has been recorded."""

    def store_findings(self, store: Store) -> Plan[None]:
        """Store whatever else the finished search has to show."""
        yield from ()

    def close(self) -> None:
        """Release what the search holds beside its engine."""

    @property
    def scaling(self) -> Scaling | None:
        """The observation scaling of the next generation."""
        return Scaling(self.scaling_mean, self.scaling_gain) if self.setup.options.scale_observations else None

    @property
    def scaling_column(self) -> tuple[Scaling | None, ...]:
        """What a row of past bests or snapshots must also hold: the scaling if it is running, and else nothing."""
        return (self.scaling,) if self.running_scaling else ()

    @property
    def same_origin(self) -> Origin:
        """The origin for a search that begins again. The policy's file may be gone."""
        return Origin(self.origin, self.scaling if len(self.origin) else None)

    def policy(self, row: Rows) -> Policy:
        """Return the policy of one row."""
        scaling = scaling_in(row, 0, self.scaling)
        return self.setup.task.policy(self.setup.architecture, row["genome"][0].copy(), scaling)

    def origin_policy(self) -> Policy:
        return self.setup.task.policy(self.setup.architecture, self.origin, self.scaling)

    def rows_batch(self, rows: Rows, keys: Keys, episodes: int, real: bool = False) -> Batch:
        scaling = scaling_in(rows, slice(None) if len(rows) > 1 else 0, self.scaling)
        return Batch(self.setup.architecture, rows["genome"].copy(), keys, episodes, scaling, real=real)

    def target_batch(self, number: int, episodes: int) -> Batch:
        """Return the batch that plays the generation's best on fresh episodes.

        Each batch of a run has its own `number`. A test makes a claim, so it is played in the real environment. A
        screen claims nothing.
        """
        key = derive(stream_key(self.setup.seed, Stream.CONFIRMATION), number)
        return self.rows_batch(self.best, key, episodes, real=self.target.testing)

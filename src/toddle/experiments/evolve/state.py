"""The state of a search, which is what a checkpoint holds, and the batches that follow from it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from toddle.analysis.solved import Losses
from toddle.core.arrays import Floats, Integers, Keys
from toddle.core.randomness import Stream, derive, stream_key
from toddle.engines.base import Batch, Engine, Outcome, Plan
from toddle.experiments.evolve.history import BestOfIntervals, Rows, Snapshots, scaling_in
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.limits import Tally
from toddle.experiments.setup import Setup
from toddle.experiments.target import Target
from toddle.policy.policy import Policy
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.search.base import Searcher, growth
from toddle.search.methods import checked_episodes, checked_scaling
from toddle.search.state import Stateful, fields


class PartialGeneration(Stateful):
    """The outcome of the first genomes of a generation, which may be none of them."""

    checkpoint_fields = fields("returns", "steps", "observed", "metric_names", "metrics")

    def __init__(self) -> None:
        self._hold(_NOTHING)
        self._episodes_a_second = 0.0

    def play(self, batch: Batch, engine: Engine, after_slice: Callable[[], None]) -> Plan[Outcome]:
        """Play the rest of the batch, and give its whole outcome. The clock sizes the slices, but changes no result."""
        while True:
            done, began = len(self.steps), time.perf_counter()
            affordable = int(self._episodes_a_second * engine.checkpoint_seconds) // batch.episodes
            count = max(1, affordable, engine.first_batch(batch.architecture, batch.episodes))
            # A short last slice would leave workers idle, so it joins the one before.
            end = len(batch) if len(batch) - done < 1.5 * count else done + count
            outcome = yield (batch if end - done == len(batch) else batch[done:end])
            self._episodes_a_second = outcome.returns.size / max(time.perf_counter() - began, 1e-6)
            if done:
                outcome = Outcome.join([self._held(), outcome])
                self._hold(_NOTHING)
            if end == len(batch):
                return outcome
            self._hold(outcome)
            after_slice()

    def _hold(self, outcome: Outcome) -> None:
        self.returns: Floats = outcome.returns
        self.steps: Integers = outcome.steps
        self.observed: Floats = np.empty(0) if outcome.observed is None else outcome.observed
        self.metric_names = np.array(list(outcome.metrics), str)
        self.metrics: Floats = np.array(list(outcome.metrics.values()))

    def _held(self) -> Outcome:
        metrics = dict(zip(self.metric_names.tolist(), self.metrics, strict=True))
        return Outcome(self.returns, self.steps, self.observed if len(self.observed) else None, metrics)


_NOTHING = Outcome(np.empty(0), np.empty(0, int))


_SCALING_EPISODES = 10
_EPISODE_GROWTH, _MOST_EPISODES = 8000, 64
_KEY_BLOCK = 64


@dataclass(eq=False)
class SearchState(Stateful):
    """`opening.open_search` makes one, and `loop.run_search` advances it."""

    checkpoint_fields = fields(
        "origin", "random", "searcher", "genomes", "partial", "scaling_mean", "scaling_gain",
        "tally", "target", "losses", "snapshots", leader="best", leaders="past_bests",
    )  # fmt: skip

    setup: Setup[EvolveOptions]
    origin: Floats
    """The genome of the `--from` policy, shape (size,), or else empty."""
    random: np.random.Generator
    """The generator that the searcher was given."""
    searcher: Searcher
    genomes: Floats
    """The generation that has been asked for and not yet told, shape (genomes, size)."""
    partial: PartialGeneration
    scaling_mean: Floats
    scaling_gain: Floats
    tally: Tally
    target: Target
    losses: Losses | None
    """The shortfalls from the task's threshold, if the champion will be judged by one."""
    best: Rows
    """The latest generation's best, as one row: the searcher's centre if it has one, or else its best genome."""
    past_bests: BestOfIntervals
    snapshots: Snapshots | None
    """None in a lean search, of which only the result is kept."""

    @property
    def scaling(self) -> Scaling | None:
        """The observation scaling of the next generation."""
        if not self.setup.options.scale_observations:
            return None
        if (running := type(self.searcher).observation_scaling(self.searcher)) is not None:
            return checked_scaling(running, self.setup.architecture.inputs)
        return Scaling(self.scaling_mean, self.scaling_gain)

    @property
    def scaling_column(self) -> tuple[Scaling | None, ...]:
        """What a row of past bests or snapshots must also hold: the scaling if it is running, and else nothing."""
        adapts = type(self.searcher).adapts_scaling(self.searcher)
        return (self.scaling,) if self.setup.options.scale_observations and adapts else ()

    def policy(self, row: Rows) -> Policy:
        """Return the policy of one row."""
        scaling = scaling_in(row, 0, self.scaling)
        return self.setup.task.policy(self.setup.architecture, row["genome"][0].copy(), scaling)

    def origin_policy(self) -> Policy:
        return self.setup.task.policy(self.setup.architecture, self.origin, self.scaling)

    def rows_batch(self, rows: Rows, keys: Keys, episodes: int, real: bool = False) -> Batch:
        scaling = scaling_in(rows, slice(None) if len(rows) > 1 else 0, self.scaling)
        return Batch(self.setup.architecture, rows["genome"].copy(), keys, episodes, scaling, real=real)

    def episodes_each(self) -> int:
        """Return the episodes that each genome of the next generation plays.

        The number grows, since early genomes differ plainly, and later ones by less than one episode's noise.
        """
        if self.setup.options.episodes:
            return self.setup.options.episodes
        searched = self.tally.episodes - self.tally.screening_episodes
        usual = 1 if self.searcher.compares_generations else min(_MOST_EPISODES, growth(searched, _EPISODE_GROWTH))
        chosen = type(self.searcher).episodes_per_genome(self.searcher, usual)
        return usual if chosen is usual else checked_episodes(chosen, len(self.genomes))

    def episodes_to_next_generation(self) -> int:
        """Return the search's total of episodes once the next generation has been played."""
        return self.tally.episodes + len(self.scaling_batch() or ()) + len(self.genomes) * self.episodes_each()

    def scaling_batch(self) -> Batch | None:
        """Return a few random networks whose observations fix the scaling, or None if no more is needed."""
        network, options = self.setup.architecture, self.setup.options
        if not options.scale_observations or len(self.origin) or self.tally.episodes:
            return None
        key = stream_key(self.setup.seed, Stream.BASELINE)
        genomes = Guesses(network, options.prior, options.prior_scale, key, range(_SCALING_EPISODES)).draw()
        return Batch(network, genomes, derive(key, np.arange(_SCALING_EPISODES)), 1, self.scaling, moments=True)

    def generation_batch(self) -> Batch:
        """Return the next generation.

        Its genomes share their episode seeds, so that ranks compare policies and not noise. Between generations, shared
        seeds would only let one easy episode lift a whole generation.
        """
        block, place = divmod(self.tally.generations, _KEY_BLOCK)
        keys = _generation_keys(self.setup.seed, block)[place : place + 1].repeat(len(self.genomes))
        if self.searcher.compares_generations:
            keys = derive(keys, np.arange(len(keys)))
        moments, metrics = bool(self.searcher.wants_observation_totals), bool(self.searcher.measure_names)
        return Batch(self.setup.architecture, self.genomes, keys, self.episodes_each(), self.scaling, moments, metrics)

    def target_batch(self, number: int, episodes: int) -> Batch:
        """Return the batch that plays the generation's best on fresh episodes.

        Each batch of a run has its own `number`. A test makes a claim, so it is played in the real environment. A
        screen claims nothing.
        """
        key = derive(stream_key(self.setup.seed, Stream.CONFIRMATION), number)
        return self.rows_batch(self.best, key, episodes, real=self.target.testing)


@lru_cache(maxsize=512)
def _generation_keys(seed: int, block: int) -> Keys:
    """Return the keys of a block of generations. One at a time, they would cost a small generation much of its time."""
    return derive(stream_key(seed, Stream.SEARCH), np.arange(block * _KEY_BLOCK, (block + 1) * _KEY_BLOCK))

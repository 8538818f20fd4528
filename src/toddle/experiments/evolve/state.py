"""The state of an evolve run: its searcher, and the generation that it has asked for."""

import time
from collections.abc import Callable
from functools import lru_cache
from typing import Self

import numpy as np

from toddle.analysis.scores import network_scores
from toddle.core import limits
from toddle.core.arrays import Floats, Integers, Keys
from toddle.core.errors import InputError
from toddle.core.randomness import Stream, derive, generator, stream_key
from toddle.engines.base import Batch, Engine, Outcome, Plan
from toddle.experiments.evolve.archive import store_archive, told_measures
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.generations.history import Snapshots, by_column
from toddle.experiments.generations.loop import run_search
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.generations.selection import first_round
from toddle.experiments.generations.state import Origin, Played, SearchState
from toddle.experiments.limits import LIMITS
from toddle.experiments.setup import Setup
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.base import PlayedGeneration, Start, growth
from toddle.search.methods import checked_episodes, checked_genomes, checked_scaling, make_searcher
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
_SNAPSHOT_GENOMES = 32
_GUESSING_OPERATIONS, _MOST_GUESSING_STEPS = 2e10, 10**8
"""What the comparison with guessing may take: about a second of a compiled engine."""


class Evolution(SearchState):
    """A search by ask and tell. Whatever cannot work is refused as it is made, before any play."""

    checkpoint_fields = SearchState.checkpoint_fields | fields("random", "searcher", "genomes", "partial")
    activity = "Evolving"
    setup: Setup[EvolveOptions]

    def __init__(self, setup: Setup[EvolveOptions], origin: Origin, lean: bool) -> None:
        options, network = setup.options, setup.architecture
        self.random = generator(setup.seed, Stream.SEARCHER)
        prior = Guesses(network, options.prior, options.prior_scale, setup.seed, range(0)).draw
        genome = origin.genome if len(origin.genome) else None
        start = Start(network.size, self.random, prior, genome, network, options.scale_observations)
        self.searcher = searcher = make_searcher(options.method, options.settings, start)
        self.genomes = checked_genomes(searcher.ask(), network.size)
        """The generation that has been asked for and not yet told, shape (genomes, size)."""
        if not len(self.genomes):
            raise InputError("The searcher's first ask() gave no genomes.")
        if len(self.genomes) * (options.episodes or 1) > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"A generation is limited to {limits.MAX_GENERATION_NUMBERS:,} episodes. Give fewer --episodes."
            )
        self.partial = PartialGeneration()
        running, members = options.scale_observations and type(searcher).adapts_scaling(searcher), searcher.members()
        super().__init__(setup, origin, running, lean)
        if not lean:
            self.snapshots = Snapshots(network, len(members[0]) if members else _SNAPSHOT_GENOMES, running)

    @property
    def plays_candidates(self) -> bool:
        """A searcher's centre is never played, and its row holds the score of the best genome beside it."""
        return not self.searcher.has_centre

    @property
    def scaling(self) -> Scaling | None:
        if (first := super().scaling) and (
            running := type(self.searcher).observation_scaling(self.searcher)
        ) is not None:
            return checked_scaling(running, self.setup.architecture.inputs)
        return first

    def restarted(self, setup: Setup[GenerationOptions]) -> Self:
        return type(self)(setup.narrowed(EvolveOptions), self.same_origin, self.lean)

    def prepare(self) -> None:
        for batch in filter(None, [self.scaling_batch(), self.generation_batch()]):
            self.setup.engine.prepare(batch)

    def begin(self) -> Plan[None]:
        if batch := self.scaling_batch():
            outcome = yield batch
            self.tally.add(outcome)
            self.scaling_mean, self.scaling_gain = outcome.moments().scaling()

    def limit_met(self, screening: int) -> str | None:
        if not (coming := screening or len(self.genomes) * self.episodes_each()):
            return "exhausted"
        return self.tally.limit_met(self.setup.options, coming, coming * self.tally.episode_length)

    def first_excess(self) -> str | None:
        budget, least = self.setup.options.budget, self.episodes_to_next_generation()
        return f"{least:,} episodes" if budget and least > budget else None

    def play_generation(self, between_slices: Callable[[], None] | None) -> Plan[Played]:
        batch, searcher = self.generation_batch(), self.searcher
        if between_slices:
            outcome = yield from self.partial.play(batch, self.setup.engine, between_slices)
        else:
            outcome = yield batch
        self.tally.add(outcome)
        scores = network_scores(outcome.returns)
        top = len(scores) - 1 - int(scores[::-1].argmax())
        best, mean, failures = scores.item(top), float(np.add.reduce(scores)) / len(scores), 0
        if mean == -np.inf:
            failures, played = int(np.isnan(outcome.returns).sum()), scores[scores > -np.inf]
            mean = float(played.mean()) if len(played) else np.nan
        played_scaling = self.scaling_column
        totals = None if outcome.observed is None else outcome.observed.sum(axis=0)
        measures = told_measures(self, outcome)
        type(searcher).tell_generation(
            searcher, PlayedGeneration(scores, outcome.returns, outcome.steps, measures, totals)
        )

        centre, population = searcher.centre(), None
        if self.snapshots:
            population, their_scores = searcher.members() or (self.genomes, scores)
            self.snapshots.take(self.tally.generations + 1, population, their_scores, *played_scaling)
        candidate = self.genomes[top] if centre is None else centre
        return Played(best, mean, candidate, best, outcome.returns, failures, population)

    def plan_next(self) -> None:
        self.genomes = checked_genomes(self.searcher.ask(), self.setup.architecture.size)

    def store_findings(self, store: Store) -> Plan[None]:
        setup = self.setup
        if self.snapshots:
            store.put("snapshots", **by_column(self.snapshots.kept()))
            yield from store_archive(self, store)
        if store.folder and setup.options.report and setup.costs.search_is_compiled and setup.options.method != "guess":
            yield from self._compare_with_guessing(store)

    def _compare_with_guessing(self, store: Store) -> Plan[None]:
        """Store the fresh curve that guessing reaches on the same budget, or on as much of it as is cheap."""
        steps = max(1, min(_MOST_GUESSING_STEPS, self.setup.costs.steps_within(_GUESSING_OPERATIONS)))
        changes = dict.fromkeys((*LIMITS, "target", "threshold", "start_from")) | {"method": "guess", "settings": {}}
        setup = self.setup.with_options(**changes | {"budget": self.tally.episodes, "budget_steps": steps})
        guessing = Evolution(setup, Origin.of(setup.options, None), lean=True)
        yield from run_search(guessing, Store(setup.record(), None))
        store.put("guessing", **(yield from first_round(guessing)).curve())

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


@lru_cache(maxsize=512)
def _generation_keys(seed: int, block: int) -> Keys:
    """Return the keys of a block of generations. One at a time, they would cost a small generation much of its time."""
    return derive(stream_key(seed, Stream.SEARCH), np.arange(block * _KEY_BLOCK, (block + 1) * _KEY_BLOCK))

"""The ask and tell loop. All of its state is stored in a checkpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import sqrt

import numpy as np

from toddle.analysis.scores import network_scores
from toddle.core import limits
from toddle.core.arrays import Floats, Keys
from toddle.core.errors import InputError
from toddle.core.randomness import Stream, derive, generator, stream_key
from toddle.engines.base import Batch, Outcome, Plan
from toddle.experiments.evolve.keeper import Keeper
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.evolve.stopping import Tally, Target
from toddle.experiments.evolve.trail import Snapshots, leader_trail
from toddle.experiments.setup import Setup
from toddle.policy.policy import Policy
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.base import Start, growth
from toddle.search.methods import checked_genomes, make_searcher
from toddle.search.state import Stateful

_SCALING_EPISODES = 10
_EPISODE_GROWTH, _MOST_EPISODES = 8000, 64
_KEY_BLOCK = 256


@dataclass(frozen=True, slots=True)
class Generation:
    """What a callback is told. `episodes`, `steps` and `seconds` are totals; `best` and `mean` are search scores."""

    number: int
    episodes: int
    steps: int
    seconds: float
    best: float
    mean: float
    policy: Callable[[], Policy] = field(repr=False)
    """Makes the generation's leader into a policy."""


Callback = Callable[[Generation], object]


class Search(Stateful):
    """Making one refuses whatever cannot work. A `lean` one keeps no snapshots and, in memory, no checkpoint."""

    def __init__(self, setup: Setup[EvolveOptions], lean: bool = False) -> None:
        self.setup, self._lean = setup, lean
        options, network, origin = setup.options, setup.architecture, setup.options.origin()
        self.origin = origin.genome if origin else np.empty(0, np.float32)
        prior = Guesses(network, options.prior, options.prior_scale, setup.seed, range(0)).draw
        start = Start(network.size, generator(setup.seed, Stream.SEARCHER), prior, origin.genome if origin else None)
        self.searcher = make_searcher(options.method, options.settings, start)
        self.tally, self.target = Tally(), Target(options.target, setup.final_episodes)
        unscaled = Scaling(np.zeros(network.inputs, np.float32), np.ones(network.inputs, np.float32))
        self.mean, self.gain = origin.scaling if origin and origin.scaling else unscaled
        self.leaders = leader_trail(network)
        self.leader = self.leaders.rows[:1].copy()
        self.genomes = checked_genomes(self.searcher.ask(), network.size)
        """The generation that has been asked for, and not yet told."""
        if not len(self.genomes):
            raise InputError("The searcher's first ask() gave no genomes.")
        if len(self.genomes) * self.episodes_each() > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"A generation is limited to {limits.MAX_GENERATION_NUMBERS:,} episodes. Give fewer --episodes."
            )
        members = self.searcher.members()
        self.snapshots = None if lean else Snapshots(network, len(members[0]) if members else 32)
        self.keeper = Keeper(setup.engine)
        self._keys: tuple[int, Keys] = (-1, np.empty(0, np.uint64))

    def run(self, store: Store, callback: Callback | None = None) -> Plan[str]:
        """Search until something stops it, and give that thing's name."""
        setup, tally = self.setup, self.tally
        if checkpoint := store.get("checkpoint"):
            self.restore(checkpoint)
        sample = self.scaling_batch()
        for batch in filter(None, [sample, self._generation_batch()]):
            setup.engine.prepare(batch)
        self._began = time.perf_counter() - tally.seconds
        save = partial(self._save, store)
        if sample:
            self._count(outcome := (yield sample))
            self.mean, self.gain = outcome.moments().scaling()
        while not (stop := self._reason_to_stop()):
            if store.folder and self.keeper.due():
                save()
            if self.target.due():
                yield from self._confirm()
                continue
            batch = self._generation_batch()
            outcome = (yield from self.keeper.play(batch, save)) if store.folder else (yield batch)
            best, mean = self._advance(outcome, store)
            if callback and callback(self._generation(best, mean)):
                stop = "callback"
                break
        if store.folder or not self._lean:
            save()
        else:
            self.keeper.flush(store)
        return stop

    def episodes_each(self) -> int:
        """Early genomes differ plainly, and later ones by less than one episode's luck."""
        played = self.tally.episodes - self.target.episodes
        return self.setup.options.episodes or min(_MOST_EPISODES, growth(played, _EPISODE_GROWTH))

    @property
    def scaling(self) -> Scaling | None:
        return Scaling(self.mean, self.gain) if self.setup.options.scale_observations else None

    def policy(self, genome: Floats) -> Policy:
        return self.setup.task.policy(self.setup.architecture, genome, self.scaling)

    def _reason_to_stop(self) -> str | None:
        if self.target.reached:
            return "target"
        coming = self.target.due() or len(self.genomes) * self.episodes_each()
        if not coming:
            return "exhausted"
        return self.tally.limit_met(self.setup.options, coming) if self.tally.generations else None

    def scaling_batch(self) -> Batch | None:
        """A few random networks, whose observations fix the scaling: one that drifted would move the optimum."""
        network, options = self.setup.architecture, self.setup.options
        if not options.scale_observations or len(self.origin) or self.tally.episodes:
            return None
        key = stream_key(self.setup.seed, Stream.BASELINE)
        genomes = Guesses(network, options.prior, options.prior_scale, key, range(_SCALING_EPISODES)).draw()
        return Batch(network, genomes, derive(key, np.arange(_SCALING_EPISODES)), 1, self.scaling, moments=True)

    def _generation_batch(self) -> Batch:
        """All of a generation meet the same starts, so that ranks compare policies and not luck."""
        block, place = divmod(self.tally.generations, _KEY_BLOCK)
        if block != self._keys[0]:
            numbers = np.arange(block * _KEY_BLOCK, (block + 1) * _KEY_BLOCK)
            self._keys = block, derive(stream_key(self.setup.seed, Stream.SEARCH), numbers)
        keys = self._keys[1][place : place + 1].repeat(len(self.genomes))
        return Batch(self.setup.architecture, self.genomes, keys, self.episodes_each(), self.scaling)

    def _advance(self, outcome: Outcome, store: Store) -> tuple[float, float]:
        """Tell the searcher, record the generation, and ask for the next. Gives the best and mean scores."""
        tally, scores = self.tally, network_scores(outcome.returns)
        top = len(scores) - 1 - int(scores[::-1].argmax())
        best, mean, failures = float(scores[top]), float(scores.sum()) / len(scores), 0
        if mean == -np.inf:
            failures, played = int(np.isnan(outcome.returns).sum()), scores[scores > -np.inf]
            mean = float(played.mean()) if len(played) else np.nan
        self.searcher.tell(scores)
        tally.generations += 1
        tally.failures += failures
        self._count(outcome)

        centre = self.searcher.centre()
        row = tally.generations, best, tally.episodes, tally.steps, self.genomes[top] if centre is None else centre
        self.leaders.add(*row)
        self.leader[0] = row
        population = self.searcher.members() or (self.genomes, scores)
        if self.snapshots:
            self.snapshots.take(tally.generations, *population)
        self.keeper.record(store, tally, best, mean, _diversity(population[0]), failures)
        self.target.notice(best, tally)
        self.genomes = checked_genomes(self.searcher.ask(), self.setup.architecture.size)
        return best, mean

    def _generation(self, best: float, mean: float) -> Generation:
        tally, policy = self.tally, partial(self.policy, self.leader["genome"][0].copy())
        return Generation(tally.generations, tally.episodes, tally.steps, tally.seconds, best, mean, policy)

    def _count(self, outcome: Outcome) -> None:
        self.tally.add(outcome.returns.size, int(outcome.steps.sum()))
        self.tally.seconds = time.perf_counter() - self._began

    def _confirm(self) -> Plan[None]:
        key = derive(stream_key(self.setup.seed, Stream.CONFIRMATION), self.target.tries)
        genome = self.leader["genome"].copy()
        outcome = yield Batch(self.setup.architecture, genome, key, self.target.due(), self.scaling)
        self._count(outcome)
        self.target.judge(outcome.returns[0], self.tally)

    def _save(self, store: Store) -> None:
        genome = self.leader["genome"][0] if self.tally.generations else self.origin
        if store.folder and len(genome) and not store.record.summary:
            store.policy = self.policy(genome)  # so that an unfinished run has something to try
        self.keeper.save(store, self.state(), self.tally)


def _diversity(genomes: Floats) -> float:
    """The root mean square of each gene's standard deviation across the population."""
    offsets = genomes - genomes.sum(axis=0) / len(genomes)
    return sqrt(np.einsum("ij,ij->", offsets, offsets) / offsets.size)

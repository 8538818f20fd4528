"""The ask and tell loop. All of its state is stored in a checkpoint."""

import os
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
from toddle.policy.scaling import Moments, Scaling
from toddle.runs.store import Store
from toddle.search.base import Start, growth
from toddle.search.methods import checked_genomes, make_searcher
from toddle.search.state import Stateful

_SCALING_EPISODES = 10
_EPISODE_GROWTH = int(os.environ.get("X_EUNIT", 2000))
_MOST_EPISODES = int(os.environ.get("X_EMAX", 64))
_ADAPT = int(os.environ.get("X_ADAPT", 10**9))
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
        self.learns_scaling = options.scale_observations and not origin
        self.observed = np.zeros(1 + 2 * network.inputs)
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
        setup.engine.prepare(self._generation_batch())
        self._began = time.perf_counter() - tally.seconds
        save = partial(self._save, store)
        if self.learns_scaling and not tally.episodes:
            self._count((yield self._scaling_batch()))
        while not (stop := self._reason_to_stop()):
            if store.folder and self.keeper.due():
                save()
            if self.target.due():
                yield from self._confirm()
                continue
            batch = self._generation_batch()
            outcome = (yield from self.keeper.play(batch, save)) if store.folder else (yield batch)
            best, mean = self._advance(outcome, store)
            totals = tally.generations, tally.episodes, tally.steps, tally.seconds
            if callback and callback(Generation(*totals, best, mean, partial(self.policy, self.leader.copy()))):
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

    def scaling(self, mean: Floats, gain: Floats) -> Scaling | None:
        return Scaling(mean, gain) if self.setup.options.scale_observations else None

    def policy(self, rows: np.ndarray) -> Policy:
        """The policy in the first of some rows of `leaders`."""
        genome, mean, gain = (rows[name][0].copy() for name in ("genome", "mean", "gain"))
        return self.setup.task.policy(self.setup.architecture, genome, self.scaling(mean, gain))

    def _reason_to_stop(self) -> str | None:
        if self.target.reached:
            return "target"
        coming = self.target.due() or len(self.genomes) * self.episodes_each()
        if not coming:
            return "exhausted"
        return self.tally.limit_met(self.setup.options, coming) if self.tally.generations else None

    def _scaling_batch(self) -> Batch:
        """A few random networks, whose observations scale the first generation's."""
        network, options, key = (
            self.setup.architecture,
            self.setup.options,
            stream_key(self.setup.seed, Stream.BASELINE),
        )
        genomes = Guesses(network, options.prior, options.prior_scale, key, range(_SCALING_EPISODES)).draw()
        keys = derive(key, np.arange(_SCALING_EPISODES))
        return Batch(network, genomes, keys, 1, Scaling(self.mean, self.gain), moments=True)

    def _generation_batch(self) -> Batch:
        """All of a generation meet the same starts, so that ranks compare policies and not luck."""
        block, place = divmod(self.tally.generations, _KEY_BLOCK)
        if block != self._keys[0]:
            numbers = np.arange(block * _KEY_BLOCK, (block + 1) * _KEY_BLOCK)
            self._keys = block, derive(stream_key(self.setup.seed, Stream.SEARCH), numbers)
        keys = self._keys[1][place : place + 1].repeat(len(self.genomes))
        scaling = self.scaling(self.mean, self.gain)
        return Batch(self.setup.architecture, self.genomes, keys, self.episodes_each(), scaling, self.learns_scaling)

    def _advance(self, outcome: Outcome, store: Store) -> tuple[float, float]:
        """Tell the searcher, record the generation, and ask for the next. Gives the best and mean scores."""
        tally, scores, scaling = self.tally, network_scores(outcome.returns), (self.mean, self.gain)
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
        self.leaders.add(*row, *scaling)
        self.leader[0] = (*row, *scaling)
        population = self.searcher.members() or (self.genomes, scores)
        if self.snapshots:
            self.snapshots.take(tally.generations, *population, *scaling)
        self.keeper.record(store, tally, best, mean, _diversity(population[0]), failures)
        self.target.notice(best, tally)
        self.genomes = checked_genomes(self.searcher.ask(), self.setup.architecture.size)
        return best, mean

    def _count(self, outcome: Outcome) -> None:
        self.tally.add(outcome.returns.size, int(outcome.steps.sum()))
        self.tally.seconds = time.perf_counter() - self._began
        if outcome.observed is not None:
            self.observed = self.observed + outcome.observed.sum(axis=0)
            self.mean, self.gain = Moments(int(self.observed[0]), *self.observed[1:].reshape(2, -1)).scaling()
            self.learns_scaling = self.tally.generations < _ADAPT

    def _confirm(self) -> Plan[None]:
        key = derive(stream_key(self.setup.seed, Stream.CONFIRMATION), self.target.tries)
        scaling = self.scaling(self.leader["mean"][0].copy(), self.leader["gain"][0].copy())
        genome = self.leader["genome"].copy()
        outcome = yield Batch(self.setup.architecture, genome, key, self.target.due(), scaling, self.learns_scaling)
        self._count(Outcome(outcome.returns, outcome.steps))
        self.target.judge(outcome.returns[0], self.tally)

    def _save(self, store: Store) -> None:
        if store.folder and self.tally.generations and not store.record.summary:
            store.policy = self.policy(self.leader)  # so that an unfinished run has something to try
        self.keeper.save(store, self.state(), self.tally)


def _diversity(genomes: Floats) -> float:
    """The root mean square of each gene's standard deviation across the population."""
    offsets = genomes - genomes.sum(axis=0) / len(genomes)
    return sqrt(np.einsum("ij,ij->", offsets, offsets) / offsets.size)

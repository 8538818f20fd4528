"""Pilot guesses, which show where a short study should spend its time. No share or score that it reports includes them.

Each cell's networks play one episode. The best of them all then play more, by successive halving (Jamieson and
Talwalkar 2016), so that noise does not pass for promise. A cell is as promising as its best network.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from toddle.analysis.scores import network_scores
from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import Stream, derive, generator, skipping, stream_key
from toddle.engines.base import Batch, Outcome, Plan
from toddle.experiments.guess_checks import random_action_moments
from toddle.experiments.setup import Setup
from toddle.policy.priors import Guesses
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store

_COMMIT_SECONDS = 1.0
_ROUNDS = (1, 1), (8, 2), (32, 4), (128, 8)
"""For each round, one in how many networks plays, and how many episodes."""
EPISODES_A_NETWORK = sum(episodes / one_in for one_in, episodes in _ROUNDS)


class Promise(NamedTuple):
    """What one cell's pilots showed."""

    rank: int
    """0 for the most promising cell."""
    episodes: int
    steps: int
    best_score: float
    best_episodes: int
    best_steps: float
    """The mean length of the best network's episodes."""
    noisy: bool
    """False if every network that played again had the same return each time."""


@dataclass
class _Pool:
    """Every pilot network so far. Arrays have shape (cells, networks), and `returns` has one for each episode."""

    steps: Integers
    episodes: Integers
    returns: list[Floats] = field(default_factory=list)

    def scores(self) -> Floats:
        returns = np.stack(self.returns, axis=-1)
        played = np.arange(len(self.returns)) < self.episodes[..., None]
        return network_scores(np.where(played, returns, 0)) * len(self.returns) / self.episodes


def play_pilots(setups: Sequence[Setup], networks: int, seed: int) -> Plan[list[Promise]]:
    """Play `networks` guesses in each of one task's cells, and return what they showed of each."""
    scaled = any(setup.options.scale_observations for setup in setups)
    scaling = (yield from random_action_moments(setups[0].task, seed)).scaling() if scaled else None
    shape = len(setups), networks
    pool, playing = _Pool(np.zeros(shape, int), np.zeros(shape, int)), np.ones(shape, bool)
    # Equal scores are put in a random order, or the first cells would win every tie.
    ties = generator(seed, Stream.ANALYSIS).random(shape)
    for one_in, episodes in _ROUNDS:
        if pool.returns:
            scores = pool.scores()
            playing &= (_ranks(pool, ties) < -(-playing.size // one_in)) & (scores > scores.min())
        returns = np.zeros((*shape, episodes))
        for cell in np.flatnonzero(playing.any(axis=1)).tolist():
            samples = np.flatnonzero(playing[cell])
            outcome = yield _batch(setups[cell], int(derive(seed, cell)[0]), samples, pool, episodes, scaling)
            returns[cell, samples] = outcome.returns
            pool.steps[cell, samples] += outcome.steps
        pool.episodes[playing] += episodes
        pool.returns += list(np.moveaxis(returns, -1, 0))
    return _promises(pool, _ranks(pool, ties))


def recorded[T](plan: Plan[T], store: Store, table: str) -> Plan[T]:
    """Return the plan with its outcomes kept in a table. Those that the table has already are not played again."""
    stored, committed = store.chunks(table), time.perf_counter()
    try:
        batch = next(plan)
        while True:
            if (arrays := next(stored, None)) is None:
                outcome = yield batch
                arrays = {"returns": outcome.returns, "steps": outcome.steps}
                arrays |= {} if outcome.observed is None else {"observed": outcome.observed}
                store.append(table, **arrays)
                if time.perf_counter() - committed > _COMMIT_SECONDS:
                    store.commit()
                    committed = time.perf_counter()
            batch = plan.send(Outcome(arrays["returns"], arrays["steps"], arrays.get("observed")))
    except StopIteration as finished:
        return finished.value
    finally:
        store.commit()


def _batch(setup: Setup, seed: int, samples: Integers, pool: _Pool, episodes: int, scaling: Scaling | None) -> Batch:
    options = setup.options
    guesses = Guesses(setup.architecture, options.prior, options.prior_scale, seed, range(len(samples)))
    keys = skipping(derive(stream_key(seed, Stream.SEARCH), samples), len(pool.returns))
    genomes = guesses.draw(samples) if pool.returns else guesses
    return Batch(setup.architecture, genomes, keys, episodes, scaling if options.scale_observations else None)


def _ranks(pool: _Pool, ties: Floats) -> Integers:
    """Return each network's place, from 0: by the rounds that it has lasted, and then by its score."""
    order = np.lexsort((ties.ravel(), -pool.scores().ravel(), -pool.episodes.ravel()))
    return order.argsort().reshape(ties.shape)


def _promises(pool: _Pool, ranks: Integers) -> list[Promise]:
    scores, places = pool.scores(), ranks.min(axis=1).argsort().argsort()
    retried = pool.episodes > 1
    varied = retried & ~(np.isclose(pool.returns[0], pool.returns[1]) & np.isclose(pool.returns[0], scores))
    return [
        Promise(
            rank=int(places[cell]),
            episodes=int(pool.episodes[cell].sum()),
            steps=int(pool.steps[cell].sum()),
            best_score=float(scores[cell, best]),
            best_episodes=int(pool.episodes[cell, best]),
            best_steps=float(pool.steps[cell, best] / pool.episodes[cell, best]),
            noisy=bool(varied[cell].any() or not retried[cell].any()),
        )
        for cell, best in enumerate(ranks.argmin(axis=1))
    ]

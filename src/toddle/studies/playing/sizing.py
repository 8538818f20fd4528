"""How large a cell's repeats are: in episodes, seconds and bytes, and how many should advance together."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from toddle.analysis.returns import BLOCK_RETURNS
from toddle.analysis.scores import network_scores
from toddle.core.randomness import derive
from toddle.engines.base import Batch, Engine, Outcome
from toddle.experiments.costs import MINUTE_OF_OPERATIONS
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.setup import Setup
from toddle.policy.priors import Guesses
from toddle.studies.playing.lockstep import FULL_BATCH
from toddle.studies.playing.repeat import CURVE_POINTS, FRESH_POINTS

_LOSABLE_REAL_EPISODES, _MOST_LOSABLE_EPISODES = 20_000, 20_000_000
"""The most work that a crash may lose is a minute or two, which is so many real episodes, or the cheapest ones."""
FEWEST_SAMPLES = 10
"""The least to which a study that is sized to a time lowers its samples."""
MOST_DRAWN_TASKS = 8
"""Later tasks get no figures of their own in the report."""
_MOST_TOGETHER = 500
_MOST_GENES_TOGETHER = 50_000
TRIAL_SECONDS, _REAL_TRIAL_SECONDS, _LONGEST_REPEATED_SECONDS = 0.02, 0.1, 30
_GUESS_SCORES = 3
"""A guess run scores its champion and two baselines, each on its final episodes."""
_GUESS_SELECTION = 7
"""Its finalists and retried solvers take up to this many times its selection episodes."""


class Pace(NamedTuple):
    """The mean time and length of a random network's episodes."""

    episode_seconds: float
    episode_steps: float
    scoring_seconds: float
    """The time of an episode that gives a score, which is longer where only the search is compiled."""
    mean_score: float = math.nan
    best_score: float = math.nan
    best_steps: float = math.nan
    """The mean length of the episodes of the best network that was timed."""

    @property
    def guess_final_seconds(self) -> float:
        """About what each of its `final_episodes` adds to a guess run."""
        return _GUESS_SCORES * self.scoring_seconds + _GUESS_SELECTION * self.episode_seconds


def trial_batch(setup: Setup[Any], genomes: int, episodes: int) -> Batch:
    options = setup.options
    guesses = Guesses(setup.architecture, options.prior, options.prior_scale, 0, range(genomes))
    return Batch(setup.architecture, guesses, derive(0, np.arange(genomes)), episodes)


def measure(setup: Setup[Any]) -> Pace:
    seconds, outcome = _time_episodes(setup, setup.costs.affordable(1, 16), real=False)
    scores, steps = network_scores(outcome.returns), outcome.steps / outcome.returns.shape[1]
    scoring = seconds
    if setup.costs.audited:
        real_seconds, real = _time_episodes(setup, 1, real=True)
        scoring = real_seconds * steps.mean() / real.steps.mean()
    return Pace(seconds, steps.mean(), scoring, scores.mean(), scores.max(), steps[scores.argmax()])


def _time_episodes(setup: Setup[Any], episodes: int, real: bool) -> tuple[float, Outcome]:
    """An episode's mean seconds, from ever larger batches until one takes long enough to time, and that one."""
    engine, genomes = setup.engine, 2 * setup.engine.workers
    enough = TRIAL_SECONDS if setup.costs.scores_are_compiled else _REAL_TRIAL_SECONDS
    engine.prepare(replace(trial_batch(setup, 1, 1), real=real))
    while True:
        batch = replace(trial_batch(setup, genomes, episodes), real=real)
        seconds, outcome = _timed(engine, batch)
        # A batch may hold a pause that does not come again, as for an audit or for making an environment.
        if enough <= seconds < _LONGEST_REPEATED_SECONDS:
            seconds = min(seconds, _timed(engine, batch)[0])
        if seconds >= enough:
            return seconds / outcome.returns.size, outcome
        genomes *= 4 if seconds < enough / 2 else 2


def _timed(engine: Engine, batch: Batch) -> tuple[float, Outcome]:
    began = time.perf_counter()
    outcome = engine.play(batch)
    return time.perf_counter() - began, outcome


def _first_batch_episodes(setup: Setup[Any]) -> int:
    if not isinstance(setup.options, EvolveOptions):
        return setup.options.samples * setup.options.episodes
    search = open_search(setup, lean=True)
    return len(search.genomes) * search.episodes_each()


def _planned_episodes(setup: Setup[Any], at_once: int, episode_steps: float) -> float:
    options = setup.options
    if not isinstance(options, EvolveOptions):
        return at_once
    limits = options.budget, at_once * (options.generations or 0), (options.budget_steps or 0) / episode_steps
    return min(filter(None, limits), default=math.inf)


def repeat_episodes(setup: Setup[Any]) -> float:
    """About how many episodes a repeat plays, with the finals. Infinite if only the clock limits the search."""
    return (
        _planned_episodes(setup, _first_batch_episodes(setup), setup.task.spec.max_steps or 1)
        + 2 * setup.final_episodes
    )


def group_size(setup: Setup[Any]) -> int:
    """How many repeats advance together. 0 means that each is long enough to need checkpoints of its own."""
    if getattr(setup.options, "seconds", None):
        return 0  # a shared clock would charge each repeat for the others
    costs, at_once = setup.costs, _first_batch_episodes(setup)
    filling = costs.affordable(128 * setup.engine.workers, FULL_BATCH)
    useful = max(1, min(filling // at_once, _MOST_TOGETHER, _MOST_GENES_TOGETHER // setup.architecture.size))
    if costs.audited:
        useful = min(useful, max(1, _LOSABLE_REAL_EPISODES // (_GUESS_SCORES * setup.final_episodes)))
    losable = max(_LOSABLE_REAL_EPISODES, min(_MOST_LOSABLE_EPISODES, costs.episodes_within(MINUTE_OF_OPERATIONS)))
    return min(useful, int(losable / repeat_episodes(setup)))


def cell_bytes(options: Any, genome_size: int, seeds: int) -> int:
    """What a study stores of one cell."""
    returns = 0 if isinstance(options, EvolveOptions) else min(options.samples * options.episodes, BLOCK_RETURNS)
    return 8 * returns + seeds * (4 * genome_size + 24 * CURVE_POINTS + 20 * FRESH_POINTS + 1000)

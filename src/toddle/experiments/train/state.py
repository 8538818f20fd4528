"""The state of a train run: its learner, and the episodes in progress."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Self

import numpy as np
from gymnasium.vector import AutoresetMode

from toddle.core.arrays import Arrays
from toddle.core.console import signs_of_life
from toddle.core.randomness import Stream, stream_key
from toddle.engines.audited.engine import AuditedEngine
from toddle.engines.base import Plan
from toddle.engines.shares import usable_cores
from toddle.experiments.generations.checkpoint import CHECKPOINT
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.generations.state import Origin, Played, SearchState
from toddle.experiments.setup import Setup
from toddle.experiments.train.options import TrainOptions
from toddle.lanes.llvm.crew import Crew
from toddle.learning.episodes import CompiledEpisodes, Episodes, RealEpisodes
from toddle.learning.heads import distribution_of
from toddle.learning.ppo import Ppo
from toddle.learning.settings import Sizes
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store
from toddle.search.state import fields, stored_field
from toddle.vector.opening import open_bare
from toddle.vector.real import RealVectorEnv

_PATIENCE = 0.02
"""So many seconds keep the helper threads awake through the Python between two calls."""


class Training(SearchState):
    """Its candidate for champion is the averaged actor after each update, without the noise with which it explores."""

    checkpoint_fields = SearchState.checkpoint_fields | fields("learner", "episodes")
    activity, plays_candidates = "Training", False
    setup: Setup[TrainOptions]

    def __init__(self, setup: Setup[TrainOptions], origin: Origin, lean: bool, sizes: Sizes | None = None) -> None:
        """The first update's `sizes` are given if the run has begun, and otherwise suit its engine."""
        options, task, network = setup.options, setup.task, setup.architecture
        settings, genome = options.parsed_settings(), origin.genome if len(origin.genome) else None
        super().__init__(setup, origin, options.scale_observations and genome is None, lean)
        self._settings, self._first_sizes = settings, sizes or settings.sizes(setup.costs.search_is_compiled)
        settings.check(network, self._first_sizes)
        fixed = None if self.running_scaling else Scaling(self.scaling_mean, self.scaling_gain)
        distribution, key = distribution_of(task.action_space, task.spec.mask), stream_key(setup.seed, Stream.SEARCHER)
        with ExitStack() as opened, signs_of_life("Compiling"):
            crew = opened.enter_context(closing(Crew(setup.engine.workers, _PATIENCE)))
            self.learner = Ppo(network, distribution, settings, key, crew, genome, fixed)
            self.episodes = _episodes(setup, self.sizes.environments, crew, opened)
            self._opened = opened.pop_all()

    @property
    def sizes(self) -> Sizes:
        """The sizes of the next update."""
        return self._settings.grown(self._first_sizes, self.tally.steps, self.setup.architecture)

    @property
    def scaling(self) -> Scaling | None:
        return self.learner.scaling if self.setup.options.scale_observations else None

    def state_arrays(self, prefix: str = "") -> Arrays:
        return super().state_arrays(prefix) | {f"{prefix}sizes": np.array(self._first_sizes)}

    def restarted(self, setup: Setup[GenerationOptions]) -> Self:
        return type(self)(setup.narrowed(TrainOptions), self.same_origin, self.lean)

    def close(self) -> None:
        self._opened.close()

    def limit_met(self, screening: int) -> str | None:
        """An update's episodes are not known before it, nor a screen's steps. Each counts as the least it could be."""
        return self.tally.limit_met(self.setup.options, max(screening, 1), 1 if screening else self.sizes.steps)

    def first_excess(self) -> str | None:
        budget = self.setup.options.budget_steps
        return f"{self.sizes.steps:,} steps" if budget and self.sizes.steps > budget else None

    def play_generation(self, between_slices: Callable[[], None] | None) -> Plan[Played]:
        """Its scores are the returns of each environment's last whole episode."""
        yield from ()
        sizes, ended = self.sizes, self.episodes.counts.sum()
        rollout = self.learner.explore(self.episodes, sizes.horizon)
        self.learner.learn(rollout, sizes.epochs)
        self.tally.steps += sizes.steps
        self.episodes.stagger(self.tally.steps // sizes.environments)
        self.tally.episodes += int(self.episodes.counts.sum() - ended)
        returns = self.episodes.last_returns[~np.isnan(self.episodes.last_returns)]
        best, mean = (float(returns.max()), float(returns.mean())) if len(returns) else (-np.inf, np.nan)
        score = mean if len(returns) else -np.inf
        return Played(best, mean, self.learner.genome, score, np.empty((0, 1)), int(rollout.failed.sum()))


def _episodes(setup: Setup[TrainOptions], count: int, crew: Crew, opened: ExitStack) -> Episodes:
    """Open environments that are compiled if the run's engine is, and begin their first episodes."""
    task, engine, key = setup.task, setup.engine, stream_key(setup.seed, Stream.SEARCH)
    if setup.costs.search_is_compiled:
        copy = engine.copy if isinstance(engine, AuditedEngine) else None
        return CompiledEpisodes(task, opened.enter_context(open_bare(task, copy, count, crew)), key)
    # Given all the cores, it decides for itself how many processes would pay.
    workers = engine.workers if engine.workers < usable_cores() else None
    envs = RealVectorEnv(replace(task, make_env=task.make_lasting_env), count, workers, AutoresetMode.DISABLED)
    return RealEpisodes(task, opened.enter_context(envs), key)


def open_training(setup: Setup[TrainOptions], store: Store | None = None, *, lean: bool = False) -> Training:
    """Return the training at the checkpoint in `store`, if there is one, or else at its beginning. Close it."""
    if not (checkpoint := store.get(CHECKPOINT) if store else None):
        return Training(setup, Origin.of(setup.options, None), lean)
    genome, mean, gain, sizes = (
        stored_field(checkpoint, x) for x in ("origin", "scaling_mean", "scaling_gain", "sizes")
    )
    training = Training(setup, Origin(genome, Scaling(mean, gain)), lean, Sizes(*sizes.tolist()))
    with ExitStack() as opened:
        opened.callback(training.close)
        # Before version 4, the policy was the actor itself, and no average was kept.
        actor = stored_field(checkpoint, "learner.actor.parameters")[: setup.architecture.size]
        training.restore_state({"learner.genome": actor} | checkpoint)
        opened.pop_all()
    return training

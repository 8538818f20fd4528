"""What a guess run plays beside its search: how many retries, and the baselines.

Baselines are policies that ignore what they observe. A network has to beat them to have learnt anything.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice, product
from typing import Self

import numpy as np

from toddle.analysis.solved import Claim
from toddle.core.arrays import Arrays, Floats
from toddle.core.randomness import Stream
from toddle.core.spaces import ActionSpace, Box, Choices
from toddle.engines.base import Batch, Plan
from toddle.experiments.champion import ExtraEpisodes, best_finalist, play_until_decided, shared_keys
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.policy.inputs_outputs import decoder
from toddle.policy.scaling import Moments
from toddle.tasks.task import Task

CHUNK_EPISODES = 2**22
"""The most episodes in a batch, which bounds the memory here and in every reader."""
CHUNK_GENES = 2**24
"""The most genes that are drawn together, to bound memory. A compiled engine draws guesses as it plays them."""
_MOST_CONSTANTS = 16


@dataclass(frozen=True)
class Checks:
    """The most finalists, solvers and constant actions that are played, and the episodes of each."""

    finalists: int
    finalist_episodes: int
    solvers: int
    solver_episodes: int
    spot_checks: int
    """Real episodes of the solvers, to which a compiled copy's retries are held."""
    constants: int
    constant_episodes: int

    @classmethod
    def of(cls, setup: Setup[GuessOptions]) -> Self:
        """Return a run's amounts. Where episodes are cheap they are large, and elsewhere follow the fresh episodes."""
        affordable, scale, episodes = setup.costs.affordable, setup.selection_episodes, setup.options.episodes
        solvers = affordable(min(25, scale // 4), 1000)
        return cls(
            finalists=affordable(min(5, scale), 32),
            finalist_episodes=max(1, scale // 5),
            solvers=max(1, min(solvers, CHUNK_EPISODES // episodes, CHUNK_GENES // setup.architecture.size)),
            solver_episodes=affordable(episodes, min(100, scale)),
            spot_checks=min(100, setup.final_episodes // 2) * setup.costs.audited,
            constants=affordable(min(_MOST_CONSTANTS, 2 * scale), _MOST_CONSTANTS),
            constant_episodes=max(1, scale // 10),
        )


_SCALING_EPISODES = 20
_SATURATING = 10.0  # For this, tanh gives exactly 1 in float32.


def _random_actions(task: Task, seed: int, episodes: int) -> Batch:
    network = task.architecture(stochastic=True)
    genomes = np.zeros((1, network.size), np.float32)
    return Batch(network, genomes, shared_keys(seed, Stream.BASELINE, 1), episodes)


def prepare_baselines(setup: Setup[GuessOptions]) -> None:
    """Compile and launch now what the baselines will need."""
    random, network = _random_actions(setup.task, setup.seed, 1), setup.task.architecture()
    for batch in (random, replace(random, architecture=network), replace(random, real=True)):
        setup.engine.prepare(batch)


def random_action_moments(task: Task, seed: int) -> Plan[Moments]:
    """Return the moments of what random actions get to observe."""
    return (yield replace(_random_actions(task, seed, _SCALING_EPISODES), moments=True)).moments()


@lru_cache(maxsize=1)  # A timed run asks for every number of final episodes that it considers.
def constant_outputs(space: ActionSpace) -> Floats:
    """Return raw outputs for the constant actions worth trying: every dimension alike first, then mixtures."""
    if isinstance(space, Choices):
        levels = [list(np.eye(min(count, _MOST_CONSTANTS), count)) for count in space.counts]
    elif isinstance(space, Box):
        reach = np.where(np.isfinite(np.subtract(*space.bounds())), _SATURATING, 1.0)
        levels = [[np.array([level]) for level in (0.0, -far, far)] for far in reach]
    else:
        levels = [[np.array([-1.0]), np.array([1.0])]] * space.size
    candidates = [*zip(*levels, strict=False), *islice(product(*levels), _MOST_CONSTANTS)]
    distinct = dict.fromkeys(tuple(np.concatenate(candidate)) for candidate in candidates)
    return np.array(list(distinct)[:_MOST_CONSTANTS], np.float32)


def play_baselines(
    setup: Setup[GuessOptions], seed: int, claim: Claim | None, extra: ExtraEpisodes | None = None
) -> Plan[Arrays]:
    """Return the fresh returns of `random` actions and of the best `constant` one, and that `constant_action`."""
    task, episodes, checks = setup.task, setup.final_episodes, Checks.of(setup)
    random, _ = yield from play_until_decided(replace(_random_actions(task, seed, episodes), real=True), claim, extra)
    network, outputs = task.architecture(), constant_outputs(task.action_space)[: checks.constants]
    genomes = np.zeros((len(outputs), network.size), np.float32)
    genomes[:, network.layers[-1].biases] = outputs
    best = yield from best_finalist(network, genomes, None, seed, checks.constant_episodes)
    batch = Batch(network, genomes[[best]], shared_keys(seed, Stream.BASELINE, 1), episodes, real=True)
    constant, _ = yield from play_until_decided(batch, claim, extra)
    return {"random": random, "constant": constant, "constant_action": decoder(task.action_space)(outputs[[best]])[0]}

"""Choosing the champion, and scoring it on episodes that played no part in the choice."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from toddle.analysis.scores import METRIC, network_scores
from toddle.analysis.solved import Claim
from toddle.core.arrays import Arrays, Floats
from toddle.core.randomness import Stream, skipping, stream_key
from toddle.engines.base import Batch, Plan
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store


class ExtraEpisodes:
    """Grants the episodes that may be left out: the solvers' retries, and those that a claim adds to `final_episodes`.

    They are granted in the order asked, until the first refusal. So `played` is all that it takes to repeat the grants.
    """

    def __init__(self, most: int | None = None, has_time_for: Callable[[float], bool] = lambda seconds: True) -> None:
        self._most, self._has_time_for = most, has_time_for
        self.played, self._over_the_limit, self.out_of_time = 0, False, False

    def grant(self, episodes: int, seconds: float) -> bool:
        """Return whether these episodes, which are forecast to take so many seconds, may be played."""
        self._over_the_limit |= self._most is not None and self.played + episodes > self._most
        self.out_of_time |= not (self._over_the_limit or self._has_time_for(seconds))
        if self._over_the_limit or self.out_of_time:
            return False
        self.played += episodes
        return True


def shared_keys(seed: int, stream: Stream, genomes: int) -> np.ndarray:
    """Return keys under which all the genomes meet the same episodes."""
    return np.full(genomes, stream_key(seed, stream), np.uint64)


def best_finalist(
    architecture: Architecture, finalists: Floats, scaling: Scaling | None, seed: int, episodes: int
) -> Plan[int]:
    """Retry the finalists on shared new episodes, and give the index of the best. The fewest failures come first."""
    if len(finalists) == 1:
        return 0
    keys = shared_keys(seed, Stream.SELECTION, len(finalists))
    return int(ranking((yield Batch(architecture, finalists, keys, episodes, scaling)).returns)[0])


def ranking(returns: Floats) -> np.ndarray:
    """Return the rows of `returns` in order: the fewest failures first, then the highest mean."""
    failed = np.isnan(returns)
    return np.lexsort((-network_scores(np.where(failed, 0, returns)), failed.sum(axis=1)))


def fresh_batch(policy: Policy, seed: int, stream: Stream, episodes: int) -> Batch:
    """Return episodes whose score users see, which are therefore played in the real environment."""
    keys = shared_keys(seed, stream, 1)
    return Batch(policy.architecture, policy.genome[None], keys, episodes, policy.scaling, metrics=True, real=True)


def play_until_decided(
    batch: Batch, claim: Claim | None, extra: ExtraEpisodes | None = None
) -> Plan[tuple[Floats, dict[str, Floats]]]:
    """Play one genome's batch, and then further episodes for as long as the claim is at stake and `extra` grants them.

    Return the returns and the metrics, each of shape (episodes,).
    """
    began, outcomes = time.perf_counter(), [(yield batch)]
    returns = outcomes[0].returns[0]
    while claim and (owed := claim.episodes_owed(returns)):
        if extra and not extra.grant(owed, owed * (time.perf_counter() - began) / len(returns)):
            break
        outcomes.append((yield replace(batch, keys=skipping(batch.keys, len(returns)), episodes=owed)))
        returns = np.concatenate([returns, outcomes[-1].returns[0]])
    return returns, {
        name: np.concatenate([part.metrics.get(name, np.full_like(part.returns, np.nan))[0] for part in outcomes])
        for name in {name: 0 for part in outcomes for name in part.metrics}
    }


def play_champion(
    store: Store,
    policy: Policy,
    seed: int,
    episodes: int,
    claim: Claim | None = None,
    extra: ExtraEpisodes | None = None,
) -> Plan[Arrays]:
    """Play the champion on fresh episodes, and store it with their returns and metrics, which it also gives.

    With a claim, it plays as many more episodes as that needs.
    """
    returns, metrics = yield from play_until_decided(fresh_batch(policy, seed, Stream.FINAL, episodes), claim, extra)
    arrays = {"returns": returns} | {METRIC + name: values for name, values in metrics.items()}
    store.policy = policy
    store.put("champion", **arrays)
    return arrays

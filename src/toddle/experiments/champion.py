"""Choosing the champion, and scoring it on episodes that played no part in the choice."""

from typing import Any

import numpy as np

from toddle.analysis.scores import describe_episodes, network_scores
from toddle.core.arrays import Floats
from toddle.core.randomness import Stream, stream_key
from toddle.engines.base import Batch, Outcome, Plan
from toddle.policy.architecture import Architecture
from toddle.policy.policy import Policy
from toddle.policy.scaling import Scaling
from toddle.runs.store import Store

METRIC = "metric:"
"""Opens the stored name of each of a task's metrics."""


def same_starts(seed: int, stream: Stream, genomes: int) -> np.ndarray:
    """Keys under which all the genomes meet the same episodes."""
    return np.full(genomes, stream_key(seed, stream), np.uint64)


def choose(
    architecture: Architecture, finalists: Floats, scaling: Scaling | None, seed: int, episodes: int
) -> Plan[int]:
    """Retry the finalists on shared new episodes, and give the index of the best. The fewest failures come first."""
    if len(finalists) == 1:
        return 0
    keys = same_starts(seed, Stream.SELECTION, len(finalists))
    return int(ranking((yield Batch(architecture, finalists, keys, episodes, scaling)).returns)[0])


def ranking(returns: Floats) -> np.ndarray:
    """The rows of `returns` in order: the fewest failures first, then the highest mean."""
    failed = np.isnan(returns)
    return np.lexsort((-network_scores(np.where(failed, 0, returns)), failed.sum(axis=1)))


def fresh_batch(policy: Policy, seed: int, stream: Stream, episodes: int) -> Batch:
    keys = same_starts(seed, stream, 1)
    return Batch(policy.architecture, policy.genome[None], keys, episodes, policy.scaling, metrics=True)


def describe_fresh(outcome: Outcome) -> dict[str, Any]:
    """The summary of a `fresh_batch`."""
    return describe_episodes(outcome.returns[0], {name: values[0] for name, values in outcome.metrics.items()})


def crown(store: Store, policy: Policy, search_score: float, seed: int, episodes: int) -> Plan[dict[str, Any]]:
    """Score the champion on fresh episodes, store it with their returns, and give the summary's `champion`."""
    outcome = yield fresh_batch(policy, seed, Stream.FINAL, episodes)
    store.policy = policy
    store.put("champion", returns=outcome.returns[0], **{METRIC + k: v[0] for k, v in outcome.metrics.items()})
    return {"search_score": search_score, **describe_fresh(outcome)}

"""Advancing many plans in step, so that their small batches share engine calls. No result changes by it."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from toddle.engines.base import Batch, Plan
from toddle.policy.scaling import Scaling

FULL_BATCH = 4096
"""Episodes that fill any engine on their own."""
_MOST_GENES = 2**16


def together[T](plans: Sequence[Plan[T]], watch: Callable[[int], None]) -> Plan[list[T]]:
    """Return one plan that gives the results of all. `watch` is told how many episodes they have played."""
    results: list[Any] = [None] * len(plans)
    waiting: dict[int, Batch] = {}
    played = 0

    def advance(index: int, outcome: Any) -> None:
        try:
            waiting[index] = plans[index].send(outcome)
        except StopIteration as finished:
            results[index] = finished.value

    try:
        for index in range(len(plans)):
            advance(index, None)
        while waiting:
            alike = defaultdict(list)
            for index, batch in waiting.items():
                alike[_kind(batch, index)].append(index)
            for members in alike.values():
                batches = [waiting.pop(index) for index in members]
                outcome, start = (yield _merged(batches)), 0
                watch(played := played + outcome.returns.size)
                for index, batch in zip(members, batches, strict=True):
                    end = start + len(batch)
                    advance(index, outcome[start:end])
                    start = end
    finally:
        for plan in plans:
            plan.close()
    return results


def _kind(batch: Batch, index: int) -> Hashable:
    """Return what a batch must share with those that it is merged with.

    Batches of one kind can be merged. A large one is a kind of its own, which bounds the memory.
    """
    count, network = len(batch), batch.architecture
    if count * batch.episodes >= FULL_BATCH or count * network.size > _MOST_GENES:
        return index
    return network, batch.episodes, batch.scaling is None, batch.moments, batch.metrics, batch.real, batch.spot_checks


def _merged(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    genomes = np.concatenate([batch.drawn() for batch in batches])
    keys = np.concatenate([batch.keys for batch in batches])
    return replace(batches[0], genomes=genomes, keys=keys, scaling=batches[0].scaling and _scaling_by_genome(batches))


def _scaling_by_genome(batches: list[Batch]) -> Scaling:
    shape = sum(map(len, batches)), batches[0].architecture.inputs
    mean, gain, start = np.empty(shape, np.float32), np.empty(shape, np.float32), 0
    for batch in batches:
        assert batch.scaling
        end = start + len(batch)
        mean[start:end], gain[start:end] = batch.scaling
        start = end
    return Scaling(mean, gain)

"""A second look at a guess repeat that seems to solve its task, when a study's many cells each had a chance to."""

from typing import Any

from toddle.analysis.losses import Losses
from toddle.analysis.records import Finding
from toddle.analysis.solved import Claim
from toddle.core.randomness import Stream, stream_key
from toddle.engines.base import Plan
from toddle.experiments.baselines import play_baselines
from toddle.experiments.champion import fresh_batch, play_until_decided
from toddle.experiments.setup import Setup
from toddle.runs.store import Store


def replicate(setup: Setup[Any], store: Store, finding: Finding, cells: int) -> Plan[bool]:
    """Whether the finished run's claim holds again on new episodes.

    A false claim does so with a chance of at most 1 / `cells`, so that all the cells together spend one run's error.
    """
    seed = stream_key(setup.seed, Stream.STUDY)
    if finding == "solved":
        assert store.policy
        claim = Claim(Losses(setup.options.threshold), 1 / cells)
        batch = fresh_batch(store.policy, seed, Stream.FINAL, claim.fewest_episodes)
        returns, _ = yield from play_until_decided(batch, claim)
        return claim.holds(returns)
    if finding == "trivial":
        claim = Claim(Losses(setup.options.threshold), 1 / (2 * cells))
        baselines = yield from play_baselines(setup, seed, claim)
        return claim.holds(baselines["random"]) or claim.holds(baselines["constant"])
    return False

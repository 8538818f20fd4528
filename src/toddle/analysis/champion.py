"""From fresh episodes to the scores that users see. Every champion's score is computed by `Judge.champion`."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from toddle.analysis.records import Baseline, Champion, MeanReturn, known, nan_if_unknown
from toddle.analysis.scores import METRIC, describe_episodes, mean_return
from toddle.analysis.solved import Claim, Losses
from toddle.core.arrays import Arrays, Floats
from toddle.core.metric import Metric
from toddle.runs.store import Store


@dataclass(frozen=True)
class Judge:
    """Scores fresh returns, shape (episodes,), in the light of the losses that a run has seen."""

    claim: Claim | None
    """None without a threshold."""
    typical_losses: Losses | None = None
    """The losses of policies like the champion. They widen an interval that its own returns leave with no width."""
    judged_by: Metric | None = None

    def solves(self, returns: Floats) -> bool | None:
        return self.claim.holds(returns) if self.claim else None

    def mean_return(self, returns: Floats) -> MeanReturn:
        mean = mean_return(returns, self.judged_by)
        low = nan_if_unknown(mean["low"])
        if self.claim:
            consistent = self.claim.consistent_low(returns, low)
            low = min(low, consistent) if "count" in mean else consistent  # A rate's exact interval is never narrowed.
        if self.typical_losses and low == mean["high"] and not self.solves(returns):
            low -= self.typical_losses.unmet_cost(returns[~np.isnan(returns)])
        mean["low"] = known(low)
        return mean

    def baseline(self, returns: Floats) -> Baseline:
        return {**self.mean_return(returns), "solved": self.solves(returns)}

    def champion(self, stored: Arrays, search_score: float | None) -> Champion:
        """Score the champion from its stored arrays, which are its `returns` and each metric."""
        returns = stored["returns"]
        metrics = {name.removeprefix(METRIC): values for name, values in stored.items() if name != "returns"}
        score = describe_episodes(returns, metrics, self.judged_by)
        score["low"] = self.mean_return(returns)["low"]
        return {"search_score": known(nan_if_unknown(search_score)), **score, "solved": self.solves(returns)}


def stored_metric(store: Store) -> Metric | None:
    """Return what judged a guess or evolve run in place of the return."""
    return store.record.task.judged_by if store.record.task else None


def summary_champion(store: Store) -> Champion | None:
    """Return the champion as the run judged it when it finished."""
    return cast(Champion | None, store.record.summary.get("champion"))


def judgement_stands(store: Store, threshold: float | None) -> bool:
    """Return whether the stored summary holds at this threshold. The first release had a laxer rule for "solved"."""
    own = summary_champion(store)
    return own is not None and "solved" in own and threshold == store.record.resolved.threshold


def rejudged_champion(store: Store, judge: Judge) -> Champion | None:
    """Return the stored champion, if there is one, as `judge` scores it. What the search recorded of it is kept."""
    if not (stored := store.get("champion")):
        return None
    own = summary_champion(store)
    return {**own, **judge.champion(stored, own["search_score"])} if own else judge.champion(stored, None)


def champion_at(store: Store, threshold: float | None) -> Champion | None:
    """Return the stored champion at a threshold that need not be the run's own.

    The run's own judgement comes first, since it also knew of the losses in the search.
    """
    if judgement_stands(store, threshold):
        return summary_champion(store)
    claim = None if threshold is None else Claim(Losses(threshold))
    return rejudged_champion(store, Judge(claim, judged_by=stored_metric(store)))

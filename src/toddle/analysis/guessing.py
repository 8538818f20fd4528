"""The numbers that sum up a guess run. docs/guessing.md says what each one means."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any, cast

import numpy as np

from toddle.analysis.information import capacities
from toddle.analysis.losses import Losses
from toddle.analysis.returns import blocks, without_failures
from toddle.analysis.scores import describe_episodes, network_scores, reaches
from toddle.analysis.shares import guesses_needed, share_interval
from toddle.analysis.solved import ERROR, Claim
from toddle.analysis.variance import VarianceSplit
from toddle.analysis.verdict import find, verdict
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.core.files import plain
from toddle.core.randomness import Stream, generator
from toddle.core.validation import parse
from toddle.policy.architecture import Architecture
from toddle.runs.store import Store

CLAIM_ERROR = ERROR / 3
"""Random actions, a constant action and the champion can each show that the task is solved, so they share the error."""


@dataclass
class _Totals:
    threshold: float | None
    retried: Integers
    """The samples that were played again, in rising order."""
    retried_scores: list[float] = field(default_factory=list)
    variance: VarianceSplit = field(default_factory=VarianceSplit)
    networks: int = 0
    solvers: int = 0
    failed_networks: int = 0
    failed_episodes: int = 0
    played_episodes: int = 0
    sum_of_returns: float = 0.0

    def add(self, returns: Floats) -> None:
        scores, sound, played = network_scores(returns), without_failures(returns), ~np.isnan(returns)
        rows = self.retried - self.networks
        self.retried_scores += list(scores[rows[(rows >= 0) & (rows < len(scores))]])
        self.variance.add(sound)
        self.networks += len(returns)
        self.solvers += 0 if self.threshold is None else int(reaches(scores, self.threshold).sum())
        self.failed_networks += len(returns) - len(sound)
        self.failed_episodes += int((~played).sum())
        self.played_episodes += int(played.sum())
        self.sum_of_returns += returns[played].sum()


class _Scorer:
    """Scores fresh episodes in the light of the losses that the whole run has seen."""

    def __init__(self, threshold: float | None, champion: Floats | None) -> None:
        self._claim = None if threshold is None else Claim(Losses(threshold), CLAIM_ERROR)
        played = np.empty(0) if champion is None else champion[~np.isnan(champion)]
        # Intervals allow for the losses of networks like the champion, whether or not it reaches a threshold.
        self._typical = Losses(float(np.median(played))) if len(played) else None
        self.losses = [each for each in (self._claim and self._claim.losses, self._typical) if each]

    def score(self, returns: Floats) -> dict[str, Any]:
        score: dict[str, Any] = (
            self._claim.describe(returns, {}) if self._claim else describe_episodes(returns, {}) | {"solved": None}
        )
        if self._typical and not score["solved"] and score["low"] == score["high"]:
            score["low"] -= self._typical.unmet_cost(returns[~np.isnan(returns)])
        return {name: value for name, value in score.items() if not name.startswith("metric")}


def summary_at(store: Store, threshold: float | None) -> dict[str, Any]:
    """The stored summary where it holds, which spares a large run a pass over its returns.

    The first release had a laxer rule for "solved", so a run that it finished is judged again.
    """
    record: Any = store.record
    stands = record.finished and threshold == record.options["threshold"] and "solved" in record.summary["champion"]
    return dict(record.summary) if stands else summarise(store, threshold)


def summarise(store: Store, threshold: float | None) -> dict[str, Any]:
    """The guess keys of the run's summary, in JSON's types. The run may be unfinished, and the threshold a new one."""
    options, confirmation = store.record.options, store.get("confirmation")
    champion, baselines = store.get("champion"), store.get("baselines")
    totals = _Totals(threshold, confirmation["samples"] if confirmation else np.empty(0, int))
    scorer = _Scorer(threshold, champion["returns"] if champion else None)
    with np.errstate(over="ignore", invalid="ignore"):  # returns too large to square leave a statistic unknown
        for index, returns in enumerate(blocks(store)):
            totals.add(returns)
            for losses in scorer.losses:
                losses.add_guesses(returns)
            if index == 0:
                subsample = without_failures(returns)
        information = capacities(subsample, generator(cast(int, options["seed"]), Stream.ANALYSIS))
    fresh = [confirmation["returns"].ravel()] if confirmation else []
    fresh += [baselines["random"], baselines["constant"]] if baselines else []
    fresh += [champion["returns"]] if champion else []
    for losses, returns in product(scorer.losses, fresh):
        losses.add_if_short(returns)

    solved = None if threshold is None else _share(totals.solvers, totals.networks)
    confirmed = _confirmed(store, confirmation["returns"], totals, scorer) if confirmation else None
    summary: dict[str, Any] = {
        "samples": totals.networks,
        "mean": totals.sum_of_returns / totals.played_episodes if totals.played_episodes else None,
        "threshold": threshold,
        "solved": solved,
        "confirmed": confirmed,
        "guesses_needed": solved and _guesses_needed(solved, confirmed),
        "failures": {"episodes": totals.failed_episodes, "networks": totals.failed_networks},
        "baselines": baselines and _baselines(baselines, scorer),
        "variance": totals.variance.shares(),
        **information,
        "information_samples": len(subsample),
    }
    if champion:
        summary["champion"] = cast(dict, store.record.summary.get("champion", {})) | scorer.score(champion["returns"])
    summary["finding"] = find(summary)
    note = store.record.task.threshold_note if store.record.task else None
    summary["verdict"] = verdict(summary, str(options["task"]), network_label(store), note)
    return plain(summary)


def network_label(store: Store) -> str:
    """The run's kind of network, which is known before there is a champion."""
    if store.policy:
        return store.policy.architecture.label
    shape = {name: store.record.options[name] for name in ("hidden", "activation", "recurrent", "stochastic")}
    return parse(Architecture, {"inputs": 1, "outputs": 1, **shape}).label


def _share(count: int, total: int) -> dict[str, Any]:
    return {"count": count, **share_interval(count, total)}


def _confirmed(store: Store, fresh_returns: Floats, totals: _Totals, scorer: _Scorer) -> dict[str, Any] | None:
    """The retried networks are a fair sample of the solvers at the run's own threshold, or at any higher one."""
    retried_at = cast(float | None, store.record.options.get("threshold"))
    if totals.threshold is None or retried_at is None or totals.threshold < retried_at:
        return None
    fresh_returns = fresh_returns[reaches(totals.retried_scores, totals.threshold)]
    if not len(fresh_returns):
        return None
    return {
        **_share(int(reaches(network_scores(fresh_returns), totals.threshold).sum()), len(fresh_returns)),
        "retried": len(fresh_returns),
        "episodes": fresh_returns.shape[1],
        "fresh": {name: value for name, value in scorer.score(fresh_returns.ravel()).items() if name != "solved"},
    }


def _guesses_needed(solved: dict[str, Any], confirmed: dict[str, Any] | None) -> dict[str, int | None]:
    return {
        "estimate": guesses_needed(solved["fraction"]),
        "low": guesses_needed(solved["high"]),
        "high": guesses_needed(solved["low"]),
        "confirmed": guesses_needed(solved["fraction"] * confirmed["fraction"]) if confirmed else None,
    }


def _baselines(stored: Arrays, scorer: _Scorer) -> dict[str, Any]:
    return {
        "random": scorer.score(stored["random"]),
        "constant": scorer.score(stored["constant"]) | {"action": stored["constant_action"]},
    }

"""The numbers that sum up a guess run. docs/reference.md says what each one means."""

from dataclasses import dataclass, field
from itertools import product
from typing import cast

import numpy as np

from toddle.analysis.champion import Judge, judgement_stands, rejudged_champion, stored_metric
from toddle.analysis.information import capacities
from toddle.analysis.records import (
    Baselines,
    Confirmed,
    GuessesNeeded,
    GuessFindings,
    GuessMeasures,
    GuessSummary,
    Share,
    VarianceShares,
    known,
)
from toddle.analysis.returns import blocks, without_failures
from toddle.analysis.scores import guesses_needed, network_scores, reaches, share_interval
from toddle.analysis.solved import ERROR, Claim, Losses
from toddle.analysis.verdict import find, verdict
from toddle.core.arrays import Arrays, Floats, Integers
from toddle.core.files import plain
from toddle.core.kinds import kind_of
from toddle.core.metric import Metric
from toddle.core.randomness import Stream, generator
from toddle.core.task_spec import TaskSpec
from toddle.core.validation import parse
from toddle.policy.architecture import Architecture
from toddle.runs.store import Store


class VarianceSplit:
    """Splits the variance in returns between the network and the initial state, by one-way random-effects analysis."""

    def __init__(self) -> None:
        self._networks = self._episodes = 0
        self._mean = self._between = self._within = 0.0

    def add(self, returns: Floats) -> None:
        """Take in finite returns, shape (networks, episodes), by the pooling of Chan, Golub and LeVeque (1979)."""
        if not len(returns):
            return
        # Counted from each row's first return, equal returns have exactly no spread.
        offsets = returns - returns[:, :1]
        mean_offsets = offsets.mean(axis=1)
        means = returns[:, 0] + mean_offsets
        mean = means[0] + (means - means[0]).mean()
        total, shift = self._networks + len(means), mean - self._mean
        offsets -= mean_offsets[:, None]
        self._within += np.square(offsets, out=offsets).sum()
        self._between += np.square(means - mean).sum() + shift**2 * self._networks * len(means) / total
        self._mean += shift * (len(means) / total)
        self._networks, self._episodes = total, returns.shape[1]

    def shares(self) -> VarianceShares | None:
        """Return the two shares, which sum to 1, or None without two networks, two episodes and some variance."""
        if min(self._networks, self._episodes) < 2:
            return None
        chance = self._within / (self._networks * (self._episodes - 1))
        network = max(0.0, self._between / (self._networks - 1) - chance / self._episodes)
        total = network + chance
        return {"network": network / total, "start": chance / total} if 0 < total < np.inf else None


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
        scores, sound, played = network_scores(returns), returns, returns.ravel()
        if not np.isfinite(scores).all():  # Few runs have a failure, and leaving those out takes most of the time.
            sound, played = without_failures(returns), played[~np.isnan(played)]
        rows = self.retried - self.networks
        self.retried_scores += list(scores[rows[(rows >= 0) & (rows < len(scores))]])
        self.variance.add(sound)
        self.networks += len(returns)
        self.solvers += 0 if self.threshold is None else int(reaches(scores, self.threshold).sum())
        self.failed_networks += len(returns) - len(sound)
        self.failed_episodes += returns.size - played.size
        self.played_episodes += played.size
        self.sum_of_returns += played.sum()


def findings_at(store: Store, threshold: float | None) -> GuessFindings:
    """Return the stored findings where they hold, which spares a large run a pass over its returns."""
    if store.record.finished and judgement_stands(store, threshold):
        return cast(GuessSummary, store.record.summary)
    return summarise(store, threshold)


def summarise(store: Store, threshold: float | None) -> GuessFindings:
    """Return what the run's returns show. The run may be unfinished, and the threshold a new one."""
    measures = _measure(store, threshold)
    finding, spec = find(measures), store.record.task or TaskSpec(name=store.record.resolved.task)
    sentences = verdict(measures, finding, spec, network_label(store))
    return {**measures, "finding": kind_of(store.record.task).finding(store) or finding, "verdict": sentences}


def _new_judge(threshold: float | None, champion: Arrays | None, judged_by: Metric | None) -> Judge:
    """Return a judge that has yet to be told of the run's losses."""
    played = champion["returns"][~np.isnan(champion["returns"])] if champion else np.empty(0)
    claim = None if threshold is None else Claim(Losses(threshold), CLAIM_ERROR)
    return Judge(claim, Losses(float(np.median(played))) if len(played) else None, judged_by)


def _measure(store: Store, threshold: float | None) -> GuessMeasures:
    confirmation, champion, baselines = store.get("confirmation"), store.get("champion"), store.get("baselines")
    totals = _Totals(threshold, confirmation["samples"] if confirmation else np.empty(0, int))
    judge = _new_judge(threshold, champion, stored_metric(store))
    all_losses = [losses for losses in (judge.claim and judge.claim.losses, judge.typical_losses) if losses]
    with np.errstate(over="ignore", invalid="ignore"):  # Returns too large to square leave a statistic unknown.
        for index, returns in enumerate(blocks(store)):
            totals.add(returns)
            for losses in all_losses:
                losses.add_guesses(returns)
            if index == 0:
                subsample = without_failures(returns)
        information = capacities(subsample, generator(store.record.resolved.seed, Stream.ANALYSIS))
    fresh = [confirmation["returns"].ravel()] if confirmation else []
    if baselines:
        fresh += [baselines["random"], baselines["constant"]]
    if champion:
        fresh.append(champion["returns"])
    for losses, returns in product(all_losses, fresh):
        losses.add_if_short(returns)

    solved = None if threshold is None else _share(totals.solvers, totals.networks)
    confirmed = _confirmed(store, confirmation["returns"], totals, judge) if confirmation else None
    measures: GuessMeasures = {
        "samples": totals.networks,
        "mean": known(totals.sum_of_returns / totals.played_episodes) if totals.played_episodes else None,
        "threshold": threshold,
        "solved": solved,
        "confirmed": confirmed,
        "guesses_needed": _guesses_needed(solved, confirmed) if solved else None,
        "failures": {"episodes": totals.failed_episodes, "networks": totals.failed_networks},
        "baselines": _baselines(baselines, judge) if baselines else None,
        "variance": totals.variance.shares(),
        **information,
        "information_samples": len(subsample),
    }
    if judged := rejudged_champion(store, judge):
        measures["champion"] = judged
    return measures


def network_label(store: Store) -> str:
    """Return the run's kind of network, which is known before there is a champion."""
    if store.policy:
        return store.policy.architecture.label
    shape = store.record.resolved.model_dump(include=set(Architecture.model_fields))
    return parse(Architecture, {"inputs": 1, "outputs": 1, **shape}).label


def _share(count: int, total: int) -> Share:
    return {"count": count, **share_interval(count, total)}


def _confirmed(store: Store, fresh_returns: Floats, totals: _Totals, judge: Judge) -> Confirmed | None:
    """Return how many retried solvers held up. They are a fair sample at the run's own threshold, or any higher one."""
    retried_at = store.record.resolved.threshold
    if totals.threshold is None or retried_at is None or totals.threshold < retried_at:
        return None
    fresh_returns = fresh_returns[reaches(totals.retried_scores, totals.threshold)]
    if not len(fresh_returns):
        return None
    return {
        **_share(int(reaches(network_scores(fresh_returns), totals.threshold).sum()), len(fresh_returns)),
        "retried": len(fresh_returns),
        "episodes": fresh_returns.shape[1],
        "fresh": judge.mean_return(fresh_returns.ravel()),
    }


def _guesses_needed(solved: Share, confirmed: Confirmed | None) -> GuessesNeeded:
    return {
        "estimate": guesses_needed(solved["fraction"]),
        "low": guesses_needed(solved["high"]),
        "high": guesses_needed(solved["low"]),
        "confirmed": guesses_needed(solved["fraction"] * confirmed["fraction"]) if confirmed else None,
    }


def _baselines(stored: Arrays, judge: Judge) -> Baselines:
    return {
        "random": judge.baseline(stored["random"]),
        "constant": {**judge.baseline(stored["constant"]), "action": plain(stored["constant_action"])},
    }

"""Random weight guessing (Oller, Glasmachers and Cuccu 2020): play many random networks, and keep every return."""

import time
from collections.abc import Callable
from typing import TypedDict, cast

import numpy as np

from toddle.analysis.guessing import CLAIM_ERROR, summarise
from toddle.analysis.losses import Losses
from toddle.analysis.records import GuessSummary, known
from toddle.analysis.returns import blocks
from toddle.analysis.scores import network_scores, reaches
from toddle.analysis.solved import Claim
from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import Stream, derive, stream_key
from toddle.engines.base import Batch, Outcome, Plan
from toddle.experiments.baselines import play_baselines, random_action_moments
from toddle.experiments.champion import best_finalist, play_champion
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.policy.priors import Guesses
from toddle.policy.scaling import FIRST_RELEASE_SPREAD, Scaling
from toddle.runs.folder import check_room
from toddle.runs.store import Store

_CHUNK_SECONDS = 2.0
"""About the most work that a crash can lose."""
_CHUNK_EPISODES = 2**22
"""The most episodes in a chunk, which bounds the memory here and in every reader."""
_CHUNK_GENES = 2**24
"""The most genes that are drawn together, to bound memory. A compiled engine draws guesses as it plays them."""


class _Progress(TypedDict):
    """What the search has spent. It is the `progress` of the run's run.json."""

    samples: int
    steps: int
    seconds: float


def check_size(options: GuessOptions) -> None:
    """Refuse a run that its disk, or without a folder the memory, could not hold."""
    check_room(options.out, options.samples * (8 * options.episodes + 8))


def guess(
    setup: Setup[GuessOptions], store: Store, show: Callable[[int], None] = lambda done: None, decide: bool = True
) -> Plan[GuessSummary]:
    """Bring the run in `store`, new or unfinished, to its end. `show` is told how many networks are done.

    Unless `decide` is false, a policy that may solve the task plays as many more fresh episodes as the claim needs.
    """
    options = setup.options
    scaling = (yield from _scaling(setup, store)) if options.scale_observations else None
    guesses = Guesses(setup.architecture, options.prior, options.prior_scale, setup.seed, range(options.samples))
    progress = yield from _search(setup, store, guesses, scaling, show)

    # Retrying is nearly free where episodes are cheap. Elsewhere it is kept to a fraction of the search.
    affordable = setup.costs.affordable
    losses = None if options.threshold is None else Losses(options.threshold)
    most_solvers = min(
        affordable(25, 1000), _CHUNK_EPISODES // options.episodes, _CHUNK_GENES // guesses.architecture.size
    )
    finalists, scores, solvers = _shortlists(store, losses, affordable(5, 32), max(1, most_solvers))
    genomes = guesses.draw(finalists)
    retries = max(1, setup.selection_episodes // 5)
    best = yield from best_finalist(setup.architecture, genomes, scaling, setup.seed, retries)
    policy = setup.task.policy(setup.architecture, genomes[best], scaling)
    if losses and len(solvers):
        keys = derive(stream_key(setup.seed, Stream.CONFIRMATION), solvers)
        episodes = affordable(options.episodes, min(100, setup.selection_episodes))
        outcome = yield Batch(setup.architecture, guesses.draw(solvers), keys, episodes, scaling)
        store.put("confirmation", samples=solvers, returns=outcome.returns)
        losses.add_if_short(outcome.returns.ravel())
    claim = Claim(losses, CLAIM_ERROR) if losses and decide else None
    baselines = yield from play_baselines(setup, setup.seed, claim)
    store.put("baselines", **baselines)
    if losses:
        losses.add_if_short(baselines["random"])
        losses.add_if_short(baselines["constant"])
    yield from play_champion(store, policy, setup.seed, setup.final_episodes, claim)

    findings = summarise(store, options.threshold)
    findings["champion"].update({"search_score": known(scores[best]), "sample": int(finalists[best])})
    spent = setup.summary(options.samples * options.episodes, progress["steps"], progress["seconds"])
    summary: GuessSummary = {**spent, **findings}
    store.commit(finished=True, summary=summary)
    return summary


def _scaling(setup: Setup[GuessOptions], store: Store) -> Plan[Scaling]:
    """The observation scaling. It is stored, since a task that ignores seeds would give another on resuming."""
    if stored := store.get("scaling"):
        return Scaling(stored["mean"], stored["gain"])
    moments = yield from random_action_moments(setup.task, setup.seed)
    # The first release stored no scaling, and its guesses are the same policies only under its own rule.
    scaling = moments.scaling(FIRST_RELEASE_SPREAD) if store.record.first_version == 1 else moments.scaling()
    store.put("scaling", mean=scaling.mean, gain=scaling.gain)
    return scaling


def _search(
    setup: Setup[GuessOptions], store: Store, guesses: Guesses, scaling: Scaling | None, show: Callable[[int], None]
) -> Plan[_Progress]:
    """Play the samples not yet stored, in chunks sized by the clock. Their size cannot change a result."""
    episodes, key = setup.options.episodes, stream_key(setup.seed, Stream.SEARCH)

    def batch(start: int, count: int) -> Batch:
        part = guesses[start : start + count]
        return Batch(setup.architecture, part, derive(key, np.arange(start, start + len(part))), episodes, scaling)

    progress = cast(_Progress, {"samples": 0, "steps": 0, "seconds": 0.0, **store.record.progress})
    largest = max(1, _CHUNK_EPISODES // episodes)
    if not setup.costs.search_is_compiled:
        largest = min(largest, max(setup.engine.workers, _CHUNK_GENES // setup.architecture.size))
    size = min(largest, setup.engine.first_batch(setup.architecture, episodes))
    setup.engine.prepare(batch(0, 1))
    began = time.perf_counter() - progress["seconds"]
    while progress["samples"] < len(guesses):
        chunk_began = time.perf_counter()
        outcome: Outcome = yield batch(progress["samples"], size)
        rate = size / max(time.perf_counter() - chunk_began, 1e-6)
        store.append("returns", returns=outcome.returns, steps=outcome.steps)
        progress["samples"] += len(outcome.steps)
        progress["steps"] += int(outcome.steps.sum())
        progress["seconds"] = time.perf_counter() - began
        store.commit(progress=progress, finished=False)
        show(progress["samples"])
        size = max(1, min(largest, 16 * size, int(rate * _CHUNK_SECONDS)))
    return progress


def _shortlists(store: Store, losses: Losses | None, finalists: int, solvers: int) -> tuple[Integers, Floats, Integers]:
    """The best samples with their scores, and the first that solved the task, which are a fair sample of those.

    `losses` gives the threshold, if there is one, and is told of the search's returns.
    """
    best, best_scores, solving, start = np.empty(0, int), np.empty(0), np.empty(0, int), 0
    for returns in blocks(store):
        scores = network_scores(returns)
        samples = np.arange(start, start + len(scores))
        start += len(scores)
        if losses:
            losses.add_guesses(returns)
            solving = np.concatenate([solving, samples[reaches(scores, losses.threshold)]])[:solvers]
        contenders = scores > best_scores[-1] if len(best) == finalists else slice(None)
        best, best_scores = (
            np.concatenate([best, samples[contenders]]),
            np.concatenate([best_scores, scores[contenders]]),
        )
        order = np.argsort(-best_scores, kind="stable")[:finalists]
        best, best_scores = best[order], best_scores[order]
    return best, best_scores, solving

"""Random weight guessing (Oller, Glasmachers and Cuccu 2020): play many random networks, and keep every return."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypedDict, cast

import numpy as np

from toddle.analysis.guessing import CLAIM_ERROR, summarise
from toddle.analysis.records import GuessSummary, known
from toddle.analysis.returns import blocks
from toddle.analysis.scores import network_scores, reaches
from toddle.analysis.solved import Claim, Losses
from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import Stream, derive, derive_range, stream_key
from toddle.engines.base import Batch, Outcome, Plan
from toddle.experiments.champion import ExtraEpisodes, best_finalist, play_champion
from toddle.experiments.guess_checks import (
    CHUNK_EPISODES,
    CHUNK_GENES,
    Checks,
    play_baselines,
    prepare_baselines,
    random_action_moments,
)
from toddle.experiments.options import GuessOptions, SearchOptions
from toddle.experiments.setup import Setup
from toddle.experiments.timing import GuessClock
from toddle.policy.priors import Guesses
from toddle.policy.scaling import FIRST_RELEASE_SPREAD, Scaling
from toddle.runs.folder import check_room, free_bytes
from toddle.runs.store import Store

_CHUNK_SECONDS = 2.0
"""About the most work that a crash can lose."""
_MOST_TIMED_BYTES = 2**31


class _Progress(TypedDict):
    """What the search has spent. It is the `progress` of the run's run.json."""

    samples: int
    steps: int
    seconds: float


def check_size(options: GuessOptions) -> None:
    """Refuse a run that its disk, or without a folder the memory, could not hold."""
    check_room(options.out, options.samples * _sample_bytes(options))


def samples_with_room(options: SearchOptions) -> int:
    """Return how many networks a run may play when only the clock limits it."""
    return max(1, min(_MOST_TIMED_BYTES, free_bytes(options.out) // 4) // _sample_bytes(options))


def _sample_bytes(options: SearchOptions) -> int:
    return 8 * options.episodes + 8


def guess(
    setup: Setup[GuessOptions],
    store: Store,
    show: Callable[..., None] = lambda done, checking=False: None,
    decide: bool = True,
    clock: GuessClock | None = None,
) -> Plan[GuessSummary]:
    """Bring the run in `store`, new or unfinished, to its end. `show` is told how many networks are done.

    Unless `decide` is false, a policy that may solve the task plays as many more fresh episodes as the claim needs.
    A `clock` may lower `samples`, `final_episodes` and `extra_episodes`. The run then stores their new values.
    """
    options = setup.options
    guesses = Guesses(setup.architecture, options.prior, options.prior_scale, setup.seed, range(options.samples))
    if clock:
        _start(clock, setup, store, guesses)
    scaling = (yield from _scaling(setup, store)) if options.scale_observations else None
    progress = yield from _search(setup, store, guesses, scaling, show, clock)
    show(progress["samples"], checking=True)
    extra = ExtraEpisodes(options.extra_episodes)
    if clock:
        setup = replace(setup, final_episodes=clock.final_episodes())
        extra = ExtraEpisodes(options.extra_episodes, clock.has_time_for)
    sample, search_score = yield from _check(setup, store, guesses, scaling, decide, extra, clock)

    findings = summarise(store, options.threshold)
    findings["champion"].update({"search_score": known(search_score), "sample": sample})
    spent = setup.summary(progress["samples"] * options.episodes, progress["steps"], progress["seconds"])
    played = {"samples": progress["samples"], "final_episodes": setup.final_episodes}
    played |= {"extra_episodes": extra.played} if extra.out_of_time else {}
    asked = options.model_dump(include=set(played))
    shortened = [name for name, value in played.items() if value != asked[name]]
    summary: GuessSummary = {**spent, **findings, "shortened": shortened}
    store.commit(finished=True, summary=summary, options=store.record.options | played)
    return summary


def _start(clock: GuessClock, setup: Setup[GuessOptions], store: Store, guesses: Guesses) -> None:
    """Get start-up over with, and tell the clock of the networks that a resumed run has played."""
    scaling = (
        Scaling(*np.ones((2, setup.architecture.inputs), np.float32)) if setup.options.scale_observations else None
    )
    setup.engine.prepare(Batch(setup.architecture, guesses[:1], derive(0, [0]), 1, scaling))
    prepare_baselines(setup)
    for chunk in store.chunks("returns"):
        clock.note_networks(chunk["returns"], chunk["steps"])
    clock.start(cast(float, store.record.progress.get("seconds", 0.0)))


def _check(
    setup: Setup[GuessOptions],
    store: Store,
    guesses: Guesses,
    scaling: Scaling | None,
    decide: bool,
    extra: ExtraEpisodes,
    clock: GuessClock | None,
) -> Plan[tuple[int, float]]:
    """Play and store all that follows the search. Return the champion's place among the guesses, and its score."""
    checks, threshold = Checks.of(setup), setup.options.threshold
    losses = None if threshold is None else Losses(threshold)
    finalists, scores, solvers = _shortlists(store, losses, checks.finalists, checks.solvers)
    genomes = guesses.draw(finalists)
    best = yield from best_finalist(setup.architecture, genomes, scaling, setup.seed, checks.finalist_episodes)
    policy = setup.task.policy(setup.architecture, genomes[best], scaling)
    retries = len(solvers) * checks.solver_episodes
    seconds = clock.cost(setup.final_episodes).retries(len(solvers)) if clock else 0
    if losses and retries and extra.grant(retries, seconds):
        keys = derive(stream_key(setup.seed, Stream.CONFIRMATION), solvers)
        retried = Batch(setup.architecture, guesses.draw(solvers), keys, checks.solver_episodes, scaling)
        outcome = yield replace(retried, spot_checks=checks.spot_checks)
        store.put("confirmation", samples=solvers, returns=outcome.returns)
        losses.add_if_short(outcome.returns.ravel())
    else:  # There may be one from before the run was extended.
        store.drop(["confirmation"])
    claim = Claim(losses, CLAIM_ERROR) if losses and decide else None
    baselines = yield from play_baselines(setup, setup.seed, claim, extra)
    store.put("baselines", **baselines)
    if losses:
        losses.add_if_short(baselines["random"])
        losses.add_if_short(baselines["constant"])
    if clock:
        clock.owed_seconds = 0
    yield from play_champion(store, policy, setup.seed, setup.final_episodes, claim, extra)
    return int(finalists[best]), scores[best]


def _scaling(setup: Setup[GuessOptions], store: Store) -> Plan[Scaling]:
    """Return the observation scaling. It is stored, since a task that ignores seeds would give another on resuming."""
    if stored := store.get("scaling"):
        return Scaling(stored["mean"], stored["gain"])
    moments = yield from random_action_moments(setup.task, setup.seed)
    # The first release stored no scaling, and its guesses are the same policies only under its own rule.
    scaling = moments.scaling(FIRST_RELEASE_SPREAD) if store.record.first_version == 1 else moments.scaling()
    store.put("scaling", mean=scaling.mean, gain=scaling.gain)
    return scaling


def _search(
    setup: Setup[GuessOptions],
    store: Store,
    guesses: Guesses,
    scaling: Scaling | None,
    show: Callable[[int], None],
    clock: GuessClock | None,
) -> Plan[_Progress]:
    """Play the samples not yet stored, in chunks sized by the clock. Their size cannot change a result."""
    episodes, key = setup.options.episodes, stream_key(setup.seed, Stream.SEARCH)

    def batch(start: int, count: int) -> Batch:
        part = guesses[start : start + count]
        return Batch(setup.architecture, part, derive_range(key, part.samples), episodes, scaling)

    progress = cast(_Progress, {"samples": 0, "steps": 0, "seconds": 0.0, **store.record.progress})
    largest = max(1, CHUNK_EPISODES // episodes)
    if not setup.costs.search_is_compiled:
        largest = min(largest, max(setup.engine.workers, CHUNK_GENES // setup.architecture.size))
    size = min(largest, setup.engine.first_batch(setup.architecture, episodes))
    if clock:
        size = math.ceil(size * min(1, clock.seconds / (5 * _CHUNK_SECONDS)))
    setup.engine.prepare(batch(0, 1))
    began = time.perf_counter() - progress["seconds"]
    while progress["samples"] < len(guesses):
        if clock and progress["samples"]:
            # Half of what seems to fit, since the forecast improves with each chunk.
            if (fitting := clock.networks_left()) < max(0.5, 0.01 * progress["samples"]):
                break
            size = min(size, max(math.ceil(fitting / 2), -(-setup.engine.workers // episodes)))
        chunk_began = time.perf_counter()
        outcome: Outcome = yield batch(progress["samples"], size)
        rate = size / max(time.perf_counter() - chunk_began, 1e-6)
        store.append("returns", returns=outcome.returns, steps=outcome.steps)
        progress["samples"] += len(outcome.steps)
        progress["steps"] += int(outcome.steps.sum())
        progress["seconds"] = time.perf_counter() - began
        store.commit(progress=progress, finished=False)
        if clock:
            clock.note_networks(outcome.returns, outcome.steps, time.perf_counter() - chunk_began)
        show(progress["samples"])
        size = max(1, min(largest, 16 * size, int(rate * _CHUNK_SECONDS)))
    return progress


def _shortlists(store: Store, losses: Losses | None, finalists: int, solvers: int) -> tuple[Integers, Floats, Integers]:
    """Return the best samples with their scores, and the first that solved the task, which are a fair sample of those.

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

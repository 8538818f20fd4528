"""The ask and tell loop."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from toddle.analysis.scores import network_scores
from toddle.engines.base import Outcome, Plan
from toddle.experiments.evolve.archive import told_measures
from toddle.experiments.evolve.checkpoint import Checkpointer
from toddle.experiments.evolve.history import History
from toddle.experiments.evolve.state import SearchState
from toddle.policy.policy import Policy
from toddle.runs.store import Store
from toddle.search.base import PlayedGeneration
from toddle.search.methods import checked_genomes


@dataclass(frozen=True, slots=True)
class Generation:
    """What a callback is told. `episodes`, `steps` and `seconds` are totals; `best` and `mean` are search scores."""

    number: int
    episodes: int
    steps: int
    seconds: float
    best: float
    mean: float
    policy: Callable[[], Policy] = field(repr=False)
    """Makes the generation's best into a policy."""


Callback = Callable[[Generation], object]


def run_search(search: SearchState, store: Store, callback: Callback | None = None) -> Plan[str]:
    """Search until a limit, the target or the callback stops it, and give the summary's `stopped_by`."""
    engine, tally, history = search.setup.engine, search.tally, History(store)
    checkpointer = Checkpointer(search, store, history)
    scaling_batch = search.scaling_batch()
    for batch in filter(None, [scaling_batch, search.generation_batch()]):
        engine.prepare(batch)
    began = time.perf_counter() - tally.seconds
    if scaling_batch:
        outcome = yield scaling_batch
        tally.add(outcome, time.perf_counter() - began)
        search.scaling_mean, search.scaling_gain = outcome.moments().scaling()
    while not (stopped_by := _reason_to_stop(search)):
        checkpointer.save_if_due()
        if search.target.episodes_due():
            yield from _check_target(search, began)
            continue
        batch = search.generation_batch()
        if store.folder:
            outcome = yield from search.partial.play(batch, engine, checkpointer.save_if_due)
        else:
            outcome = yield batch
        tally.add(outcome, time.perf_counter() - began)
        best, mean = _advance(search, outcome, history)
        if callback and callback(_generation(search, best, mean)):
            stopped_by = "callback"
            break
    if store.folder or search.snapshots:
        checkpointer.save()
    else:
        history.flush()
    return stopped_by


def _reason_to_stop(search: SearchState) -> str | None:
    target = search.target
    if target.reached:
        return "target"
    checking = target.episodes_due()
    # Like the champion's scoring, a test is outside the limits. Cut short, it would show nothing.
    if target.testing and checking:
        return None
    if not (coming := checking or len(search.genomes) * search.episodes_each()):
        return "exhausted"
    return search.tally.limit_met(search.setup.options, coming) if search.tally.generations else None


def _check_target(search: SearchState, began: float) -> Plan[None]:
    """Play the generation's best on the fresh episodes that are due. `began` is the clock at zero seconds of search."""
    target, tally = search.target, search.tally
    outcome = yield search.target_batch(target.batches, target.episodes_due())
    if target.testing:
        tally.seconds = time.perf_counter() - began
    else:
        tally.add(outcome, time.perf_counter() - began)
        tally.screening_episodes += outcome.returns.size
    if search.losses:
        search.losses.add(outcome.returns)
    target.judge(outcome.returns[0], tally.episodes)


def _advance(search: SearchState, outcome: Outcome, history: History) -> tuple[float, float]:
    """Tell the searcher, record the generation, and ask for the next. Return the best and mean scores."""
    searcher, tally, scores = search.searcher, search.tally, network_scores(outcome.returns)
    top = len(scores) - 1 - int(scores[::-1].argmax())
    best, mean, failures = scores.item(top), float(np.add.reduce(scores)) / len(scores), 0
    if mean == -np.inf:
        failures, played = int(np.isnan(outcome.returns).sum()), scores[scores > -np.inf]
        mean = float(played.mean()) if len(played) else np.nan
    played_scaling = search.scaling_column
    totals = None if outcome.observed is None else outcome.observed.sum(axis=0)
    measures = told_measures(search, outcome)
    type(searcher).tell_generation(searcher, PlayedGeneration(scores, outcome.returns, outcome.steps, measures, totals))
    tally.generations += 1
    tally.failures += failures

    centre = searcher.centre()
    genome = search.genomes[top] if centre is None else centre
    columns = tally.episodes, tally.steps, genome, *search.scaling_column
    search.past_bests.add(tally.generations, best, *columns)
    search.best[0] = tally.generations, best, *columns
    population = None
    if search.snapshots:
        population, their_scores = searcher.members() or (search.genomes, scores)
        search.snapshots.take(tally.generations, population, their_scores, *played_scaling)
    history.add(tally, best, mean, population, failures)
    # A single episode cannot tell a good policy's loss from a bad policy.
    if search.losses and outcome.returns.shape[1] > 1:
        search.losses.add(outcome.returns)
    if search.setup.options.target is not None:
        search.target.note_generation(outcome.returns, best, tally.episodes)
    search.genomes = checked_genomes(searcher.ask(), search.setup.architecture.size)
    return best, mean


def _generation(search: SearchState, best: float, mean: float) -> Generation:
    tally, policy = search.tally, partial(search.policy, search.best.copy())
    return Generation(tally.generations, tally.episodes, tally.steps, tally.seconds, best, mean, policy)

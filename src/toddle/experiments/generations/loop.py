"""The loop of generations, with its limits, its checks of the target and its checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from toddle.engines.base import Plan
from toddle.experiments.generations.checkpoint import Checkpointer
from toddle.experiments.generations.history import History
from toddle.experiments.generations.state import Played, SearchState
from toddle.policy.policy import Policy
from toddle.runs.store import Store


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
    tally, history = search.tally, History(store)
    checkpointer = Checkpointer(search, store, history)
    search.prepare()
    began = time.perf_counter() - tally.seconds
    yield from search.begin()
    tally.seconds = time.perf_counter() - began
    while not (stopped_by := _reason_to_stop(search)):
        checkpointer.save_if_due()
        if search.target.episodes_due():
            yield from _check_target(search)
            tally.seconds = time.perf_counter() - began
            continue
        played = yield from search.play_generation(checkpointer.save_if_due if store.folder else None)
        tally.seconds = time.perf_counter() - began
        _record(search, played, history)
        search.plan_next()
        if callback and callback(_generation(search, played.best, played.mean)):
            stopped_by = "callback"
            break
    if store.folder or not search.lean:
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
    return search.limit_met(checking) if search.tally.generations else None


def _check_target(search: SearchState) -> Plan[None]:
    """Play the generation's best on the fresh episodes that are due."""
    target, tally = search.target, search.tally
    outcome = yield search.target_batch(target.batches, target.episodes_due())
    if not target.testing:
        tally.add(outcome)
        tally.screening_episodes += outcome.returns.size
    if search.losses:
        search.losses.add(outcome.returns)
    target.judge(outcome.returns[0], tally.episodes)


def _record(search: SearchState, played: Played, history: History) -> None:
    tally = search.tally
    tally.generations += 1
    tally.failures += played.failures
    columns = tally.episodes, tally.steps, played.candidate, *search.scaling_column
    search.past_bests.add(tally.generations, played.score, *columns)
    search.best[0] = tally.generations, played.score, *columns
    history.add(tally, played.best, played.mean, played.population, played.failures)
    # A single episode cannot tell a good policy's loss from a bad policy.
    if search.losses and played.returns.shape[1] > 1:
        search.losses.add(played.returns)
    if search.setup.options.target is not None:
        search.target.note_generation(played.returns, played.best, tally.episodes)


def _generation(search: SearchState, best: float, mean: float) -> Generation:
    tally, policy = search.tally, partial(search.policy, search.best.copy())
    return Generation(tally.generations, tally.episodes, tally.steps, tally.seconds, best, mean, policy)

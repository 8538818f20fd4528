"""A whole evolve run as one plan: the search, the final selection and the summary."""

from toddle.analysis.champion import Judge
from toddle.analysis.records import EvolveSummary
from toddle.analysis.solved import Claim
from toddle.core.kinds import kind_of
from toddle.engines.base import Plan
from toddle.experiments.champion import play_champion
from toddle.experiments.evolve.archive import store_archive
from toddle.experiments.evolve.history import by_column
from toddle.experiments.evolve.loop import Callback, run_search
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.selection import first_round, select_champion
from toddle.experiments.evolve.state import SearchState
from toddle.experiments.limits import LIMITS
from toddle.runs.store import Store
from toddle.search.methods import method_name

_GUESSING_OPERATIONS, _MOST_GUESSING_STEPS = 2e10, 10**8
"""What the comparison with guessing may take: about a second of a compiled engine."""


def evolve(search: SearchState, store: Store, callback: Callback | None = None) -> Plan[EvolveSummary]:
    """Bring the run in `store`, new or unfinished, to its end. A callback that returns True stops the search."""
    setup, tally = search.setup, search.tally
    stopped_by = yield from run_search(search, store, callback)
    first = yield from first_round(search)
    best, selection_episodes = yield from select_champion(search, first)
    policy = search.policy(best)
    # A searcher's centre is never played, and its row holds the score of the best genome beside it.
    search_score = None if search.searcher.has_centre else best["score"][0]
    if search.losses:
        search.losses.add(first.returns)
    claim = Claim(search.losses) if search.losses else None
    played = yield from play_champion(store, policy, setup.seed, setup.final_episodes, claim)
    champion = Judge(claim, judged_by=setup.task.spec.judged_by).champion(played, search_score)
    champion["generation"] = int(best["generation"][0])
    store.put("fresh", **first.curve())
    if search.snapshots:
        store.put("leaders", **by_column(search.past_bests.kept()))
        store.put("snapshots", **by_column(search.snapshots.kept()))
        yield from store_archive(search, store)
    if store.folder and setup.options.report and setup.costs.search_is_compiled and setup.options.method != "guess":
        yield from _compare_with_guessing(search, store)
    summary: EvolveSummary = {
        **setup.summary(tally.episodes, tally.steps, tally.seconds),
        "method": method_name(setup.options.method),
        "stopped_by": stopped_by,
        "generations": tally.generations,
        "failures": tally.failures,
        "selection_episodes": selection_episodes,
        "threshold": setup.options.threshold,
        "target": setup.options.target,
        "confirmation": None if setup.options.target is None else search.target.confirmation(),
        "champion": champion,
    }
    if finding := kind_of(setup.task.spec).finding(store):
        summary["finding"] = finding
    store.commit(finished=True, summary=summary)
    return summary


def _compare_with_guessing(search: SearchState, store: Store) -> Plan[None]:
    """Store the fresh curve that guessing reaches on the same budget, or on as much of it as is cheap."""
    setup = search.setup
    steps = max(1, min(_MOST_GUESSING_STEPS, setup.costs.steps_within(_GUESSING_OPERATIONS)))
    changes = dict.fromkeys((*LIMITS, "target", "threshold", "start_from")) | {"method": "guess", "settings": {}}
    budget = {"budget": search.tally.episodes, "budget_steps": steps}
    guessing = open_search(setup.with_options(**changes | budget), lean=True)
    yield from run_search(guessing, Store(guessing.setup.record("evolve"), None))
    store.put("guessing", **(yield from first_round(guessing)).curve())

"""A whole run as one plan: the search, the final selection and the summary."""

from toddle.analysis.champion import Judge
from toddle.analysis.records import EvolveSummary
from toddle.analysis.solved import Claim
from toddle.core.kinds import kind_of
from toddle.engines.base import Plan
from toddle.experiments.champion import play_champion
from toddle.experiments.generations.history import by_column
from toddle.experiments.generations.loop import Callback, run_search
from toddle.experiments.generations.selection import first_round, select_champion
from toddle.experiments.generations.state import SearchState
from toddle.runs.store import Store
from toddle.search.methods import method_name


def search_to_end(search: SearchState, store: Store, callback: Callback | None = None) -> Plan[EvolveSummary]:
    """Bring the run in `store`, new or unfinished, to its end. A callback that returns True stops the search."""
    setup, tally = search.setup, search.tally
    stopped_by = yield from run_search(search, store, callback)
    first = yield from first_round(search)
    best, selection_episodes = yield from select_champion(search, first)
    policy = search.policy(best)
    search_score = best["score"][0] if search.plays_candidates else None
    if search.losses:
        search.losses.add(first.returns)
    claim = Claim(search.losses) if search.losses else None
    played = yield from play_champion(store, policy, setup.seed, setup.final_episodes, claim)
    champion = Judge(claim, judged_by=setup.task.spec.judged_by).champion(played, search_score)
    champion["generation"] = int(best["generation"][0])
    store.put("fresh", **first.curve())
    if not search.lean:
        store.put("leaders", **by_column(search.past_bests.kept()))
    yield from search.store_findings(store)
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

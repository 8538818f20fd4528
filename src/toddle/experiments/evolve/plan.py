"""A whole evolve run as one plan: the search, the finals and the summary."""

from dataclasses import replace

from toddle.engines.base import Plan
from toddle.experiments.champion import crown
from toddle.experiments.evolve.finals import final, heat
from toddle.experiments.evolve.options import LIMITS
from toddle.experiments.evolve.search import Callback, Search
from toddle.experiments.evolve.trail import by_column
from toddle.runs.store import Store
from toddle.search.methods import method_name

_GUESSING_WORK = 2 * 10**10
"""Steps times parameters that the comparison with guessing may take: under a second of a compiled engine."""


def evolve(search: Search, store: Store, callback: Callback | None = None) -> Plan[None]:
    """Bring the run in `store`, new or unfinished, to its end. A callback that returns True stops the search."""
    setup, tally = search.setup, search.tally
    stopped_by = yield from search.run(store, callback)
    first = yield from heat(search)
    best, selection_episodes = yield from final(search, first)
    policy = search.policy(best["genome"][0])
    champion = yield from crown(store, policy, best["score"][0], setup.seed, setup.final_episodes)
    store.put("fresh", **first.curve())
    if search.snapshots:
        store.put("leaders", **by_column(search.leaders.kept()))
        store.put("snapshots", **by_column(search.snapshots.kept()))
    if store.folder and setup.options.report and setup.engine.compiled and setup.options.method != "guess":
        yield from _compare_with_guessing(search, store)
    totals = {
        "method": method_name(setup.options.method),
        "stopped_by": stopped_by,
        "generations": tally.generations,
        "total_episodes": tally.episodes,
        "total_steps": tally.steps,
        "search_seconds": tally.seconds,
        "failures": tally.failures,
        "selection_episodes": selection_episodes,
        "threshold": setup.options.threshold,
        "target": setup.options.target,
        "champion": champion | {"generation": best["generation"][0]},
    }
    store.commit(finished=True, summary=setup.summary() | totals)


def _compare_with_guessing(search: Search, store: Store) -> Plan[None]:
    """Store the fresh curve that guessing reaches on the same budget, or on as much of it as is cheap."""
    setup = search.setup
    steps = _GUESSING_WORK // max(setup.architecture.size, 200)
    changes = dict.fromkeys((*LIMITS, "target", "start_from")) | {"method": "guess", "settings": {}}
    options = setup.options.model_copy(update=changes | {"budget": search.tally.episodes, "budget_steps": steps})
    guessing = Search(replace(setup, options=options), lean=True)
    yield from guessing.run(Store(store.record.model_copy(update={"tables": {}, "arrays": {}}), None))
    store.put("guessing", **(yield from heat(guessing)).curve())

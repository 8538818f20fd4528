"""One repeat of a cell: an ordinary guess, evolve or train run, of which a study keeps one row."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace

import numpy as np

from toddle.analysis.information import CAPACITIES
from toddle.analysis.records import EvolveSummary, Finding, GuessSummary
from toddle.analysis.returns import blocks
from toddle.analysis.scores import METRIC, held_out_best_so_far, network_scores, reaches
from toddle.analysis.solved import Claim, Losses
from toddle.analysis.verdict import find
from toddle.core.arrays import Floats, Integers
from toddle.core.randomness import Stream, stream_key
from toddle.engines.base import Plan
from toddle.experiments.champion import fresh_batch, play_until_decided
from toddle.experiments.evolve.opening import open_search
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.generations.options import GenerationOptions
from toddle.experiments.generations.plan import search_to_end
from toddle.experiments.generations.state import SearchState
from toddle.experiments.guess import guess
from toddle.experiments.guess_checks import play_baselines
from toddle.experiments.options import GuessOptions
from toddle.experiments.setup import Setup
from toddle.experiments.train.options import TrainOptions
from toddle.runs.store import Store
from toddle.studies.results.rows import METRIC_EPISODES, Row

CURVE_POINTS = 200
FRESH_POINTS = 32
_EPISODES_SPENT = "episodes", "solve_episodes", "curve_episodes", "fresh_episodes"
SEARCH_SECONDS = "search_seconds"
"""A repeat gives this with its row. It is not stored there, since it is not the same twice."""


def with_seed(setup: Setup, seed: int) -> Setup:
    # Checking all the options again would slow a study of many tiny repeats.
    return replace(setup, options=setup.options.model_copy(update={"seed": seed}), seed=seed)


def episodes_under_way(setup: Setup) -> int:
    """Training learns from episodes before they end. Beside other methods, it is charged for those too."""
    if not isinstance(setup.options, TrainOptions):
        return 0
    return setup.options.parsed_settings().sizes(setup.costs.search_is_compiled).environments


def opened_search(setup: Setup, store: Store | None = None) -> SearchState:
    """Return the evolution or the training of a repeat. Close it."""
    if setup.options.command == "evolve":
        return open_search(setup.narrowed(EvolveOptions), store, lean=True)
    from toddle.experiments.train.state import open_training

    return open_training(setup.narrowed(TrainOptions), store, lean=True)


def repeat(setup: Setup, store: Store, cells: int = 1, decide: bool = True) -> Plan[Row]:
    """Bring the run in `store` to its end, and give its row.

    A guess run that is to speak alone for one of several `cells` is replicated. `decide` is that of `guess`.
    """
    if isinstance(setup.options, GenerationOptions):
        with closing(opened_search(setup, store)) as search:
            evolved = yield from search_to_end(search, store)
        row, begun = _champion(evolved, store) | _evolved(evolved, store), episodes_under_way(setup)
        return row | {name: row[name] + begun for name in _EPISODES_SPENT if name in row}
    setup = setup.narrowed(GuessOptions)
    guessed = yield from guess(setup, store, decide=decide)
    replicated = (yield from replicate(setup, store, find(guessed), cells)) if cells > 1 and decide else np.nan
    return (
        _champion(guessed, store) | _guessed(guessed, setup.options.episodes, store) | {"replicated": float(replicated)}
    )


def _champion(summary: GuessSummary | EvolveSummary, store: Store) -> Row:
    champion, policy = summary["champion"], store.policy
    assert policy
    numbers = {name: champion[name] for name in ("score", "low", "high", "search_score")}
    numbers |= {METRIC + name: value for name, value in champion["metrics"].items()}
    numbers |= {METRIC_EPISODES + name: count for name, count in champion["metric_episodes"].items()}
    return {
        "seed": summary["seed"],
        "episodes": summary["total_episodes"],
        "steps": summary["total_steps"],
        SEARCH_SECONDS: summary["search_seconds"],
        "failures": champion["failures"],
        "champion_episodes": champion["episodes"],
        "genome": policy.genome,
        **({"scaling": np.array(policy.scaling)} if policy.scaling else {}),
        **_floats(numbers),
    }


def _evolved(summary: EvolveSummary, store: Store) -> Row:
    history, fresh, champion = store.table("generations"), store.get("fresh"), store.get("champion")
    assert fresh and champion
    # The search's result at its end is the champion, whose score rests on more episodes than any other point.
    curve = np.append(held_out_best_so_far(fresh["returns"])[:-1], network_scores(champion["returns"]))
    scores, kept = network_scores(fresh["returns"]), _spaced(len(fresh["episodes"]), FRESH_POINTS)
    row = _curves(history["episodes"], history["steps"], history["best"])
    row |= {
        "fresh_episodes": fresh["episodes"][kept],
        "fresh_steps": fresh["steps"][kept],
        "fresh_score": curve[kept].astype(np.float32),
    }
    if summary["target"] is None:
        return row | _solving(summary, fresh["episodes"], scores)
    return row | {"solved": summary["stopped_by"] == "target", "solve_episodes": summary["total_episodes"]}


def _guessed(summary: GuessSummary, episodes: int, store: Store) -> Row:
    scores = np.concatenate([network_scores(returns) for returns in blocks(store)])
    spent = episodes * np.arange(1, len(scores) + 1)
    steps = np.cumsum(np.concatenate([chunk["steps"] for chunk in store.chunks("returns")]))
    solvers, baselines = summary["solved"], summary["baselines"]
    assert baselines
    numbers = {
        "mean": summary["mean"],
        **{name: summary[name] for name in CAPACITIES},
        "solving_share": solvers["fraction"] if solvers else None,
    }
    for name, baseline in (("random_actions", baselines["random"]), ("constant_actions", baselines["constant"])):
        numbers |= {name: baseline["score"], f"{name}_low": baseline["low"], f"{name}_high": baseline["high"]}
    texts = {"finding": find(summary), "verdict": summary["verdict"]}
    return _curves(spent, steps, scores) | _solving(summary, spent, scores) | _floats(numbers) | texts


def _solving(summary: GuessSummary | EvolveSummary, spent: Integers, scores: Floats) -> Row:
    """Return the columns on when a score first reached the threshold, which counts only if the champion solves it."""
    if (threshold := summary["threshold"]) is None:
        return {}
    solved, reached = bool(summary["champion"]["solved"]), spent[reaches(scores, threshold)]
    return {"solved": solved, "solve_episodes": reached[0] if solved and len(reached) else summary["total_episodes"]}


def _curves(spent: Integers, steps: Integers, scores: Floats) -> Row:
    kept = _spaced(len(spent), CURVE_POINTS)
    return {
        "curve_episodes": spent[kept],
        "curve_steps": steps[kept],
        "curve_best": scores[kept].astype(np.float32),
        "curve_record": np.maximum.accumulate(scores)[kept].astype(np.float32),
    }


def _spaced(count: int, points: int) -> Integers:
    """Return `points` rising indices below `count`: all if they fit, or else some for a linear or a log axis."""
    if count <= points:
        return np.minimum(np.arange(points), count - 1)
    spaces = [space(1, count, points // 2) for space in (np.linspace, np.geomspace)]
    return np.sort(np.concatenate(spaces)).round().astype(int) - 1


def _floats(numbers: Mapping[str, float | None]) -> Row:
    return {name: np.nan if value is None else float(value) for name, value in numbers.items()}


def replicate(setup: Setup[GuessOptions], store: Store, finding: Finding, cells: int) -> Plan[bool]:
    """Return whether the finished run's claim holds again on new episodes.

    A false claim does so with a chance of at most 1 / `cells`, so that all the cells together spend one run's error.
    """
    if (threshold := setup.options.threshold) is None:
        return False
    seed = stream_key(setup.seed, Stream.STUDY)
    if finding == "solved":
        assert store.policy
        claim = Claim(Losses(threshold), 1 / cells)
        batch = fresh_batch(store.policy, seed, Stream.FINAL, claim.fewest_episodes)
        returns, _ = yield from play_until_decided(batch, claim)
        return claim.holds(returns)
    if finding == "trivial":
        claim = Claim(Losses(threshold), 1 / (2 * cells))
        baselines = yield from play_baselines(setup, seed, claim)
        return claim.holds(baselines["random"]) or claim.holds(baselines["constant"])
    return False

"""The numbers that sum up a study. docs/studies.md says what each one means."""

from typing import cast

import numpy as np

from toddle.analysis import comparisons as statistics
from toddle.analysis.information import pic, poic
from toddle.analysis.records import known
from toddle.analysis.returns import without_failures
from toddle.analysis.scores import METRIC
from toddle.analysis.survival import solve_curve
from toddle.core.arrays import Arrays, Floats
from toddle.core.files import plain
from toddle.core.randomness import Stream, generator
from toddle.experiments.setup import audit_summary
from toddle.experiments.study import verdict
from toddle.experiments.study.records import (
    GUESS_MEANS,
    CellOutcome,
    CellSummary,
    ComparisonSummary,
    Estimate,
    PooledCapacities,
    Power,
    Ranking,
    StudySummary,
    TaskRanking,
    TaskSummary,
    TimeToSolve,
)
from toddle.experiments.study.results import Results, direction

_POOLED_RETURNS = 2**23


def summary_so_far(results: Results) -> StudySummary:
    """The stored summary, or for a study that was stopped one of the repeats that it has."""
    return cast(StudySummary, results.store.record.summary) or summarise(results)


def summarise(results: Results) -> StudySummary:
    """The study may be unfinished."""
    design, tables = results.design, results.tables
    first, *others = (_ranking(results, metric) for metric in design.metrics)
    tasks: list[TaskSummary] = [
        {"label": task.label, "cells": group, **ranked, **_pooled_capacities(results, group)}
        for task, group, ranked in zip(design.tasks, design.groups, first["tasks"], strict=True)
    ]
    summary = StudySummary(
        title=design.title,
        command=design.command,
        seed=design.seed,
        seeds=design.seeds,
        reproducible=all(task.reproducible for task in design.tasks),
        total_episodes=sum(table["episodes"].sum() for table in tables if table),
        total_steps=sum(table["steps"].sum() for table in tables if table),
        seconds=results.progress.seconds,
        metric=first["metric"],
        verdict=first["verdict"],
        cells=[_cell(results, index, estimate) for index, estimate in enumerate(first["cells"])],
        comparisons=first["comparisons"],
        tasks=tasks,
        other_metrics=others,
    )
    return plain(summary)


def _ranking(results: Results, metric: str) -> Ranking:
    design = results.design
    merits = [results.merits(cell, metric) for cell in range(len(design.cells))]
    pairs = [(a, b) for a, b in design.pairs() if len(merits[a]) and len(merits[b])]
    ranks = results.ranks(metric)
    compared = statistics.compare(ranks, pairs, len(design.metrics))
    cells = [_estimate(results, index, metric) for index in range(len(merits))]
    tasks: list[TaskRanking] = []
    for task, group in enumerate(design.groups):
        played = [cell for cell in group if len(merits[cell])]
        order = sorted(
            played, key=lambda cell: (-statistics.iqm(merits[cell]), -merits[cell].mean(), -ranks[cell].mean())
        )
        power = _power([merits[cell] for cell in played], len(pairs) * len(design.metrics))
        own = [comparison for comparison in compared if design.cells[comparison.a].task == task]
        sentence = verdict.on_task(results, metric, order, cells, own, power)
        tasks.append({"order": order, "different": sum(each.different for each in own), **power, "verdict": sentence})
    return Ranking(
        metric=metric,
        verdict=verdict.overall(results, tasks),
        cells=cells,
        comparisons=[cast(ComparisonSummary, comparison._asdict()) for comparison in compared],
        tasks=tasks,
    )


def _estimate(results: Results, cell: int, metric: str) -> Estimate:
    merits, sign = results.merits(cell, metric), direction(metric)
    low, high = statistics.iqm_interval(merits, generator(results.design.seed, Stream.ANALYSIS))
    if sign < 0:
        low, high = -high, -low
    middle = known(sign * float(statistics.iqm(merits))) if len(merits) else None
    return Estimate(scores=plain(results.scores(cell, metric)), iqm=middle, low=known(low), high=known(high))


def _power(merits: list[Floats], comparisons: int) -> Power:
    if len(merits) < 2 or not comparisons:
        return {"repeats_needed": None, "detectable": None}
    repeats, needed = min(map(len, merits)), statistics.repeats_needed(comparisons)
    if repeats < needed:
        return {"repeats_needed": needed, "detectable": None}
    shift, probability = statistics.detectable(repeats, comparisons)
    variances = [finite.var(ddof=1) for values in merits if len(finite := values[np.isfinite(values)]) > 1]
    difference = known(shift * np.sqrt(np.mean(variances))) if variances else None
    return {"repeats_needed": needed, "detectable": {"difference": difference, "probability": probability}}


def _cell(results: Results, index: int, estimate: Estimate) -> CellSummary:
    cell, table = results.design.cells[index], results.tables[index]
    return {
        "label": results.design.name(index),
        "options": cell.options,
        "baseline": cell.baseline,
        "error": results.progress.errors.get(index),
        "seeds": table["seed"].tolist() if table else [],
        "engine_reason": cell.engine_choice.reason,
        "audit": audit_summary(results.audit(index)),
        **_outcome(results, index),
        **estimate,
    }


def _outcome(results: Results, index: int) -> CellOutcome:
    if not (table := results.tables[index]):
        return {}
    episodes = results.champion_episodes(index).sum()
    outcome = CellOutcome(
        best_repeat=results.best_repeat(index),
        failed_champions=int(np.count_nonzero(table["failures"])),
        failure_share=table["failures"].sum() / episodes,
        champion_episodes=int(episodes),
        metrics={name.removeprefix(METRIC): _mean(values) for name, values in table.items() if name.startswith(METRIC)},
        metric_episodes=results.metric_episodes(index),
        time_to_solve=_time_to_solve(table),
    )
    for name in GUESS_MEANS:
        if name in table:
            outcome[name] = _mean(table[name])
    return outcome


def _mean(values: Floats) -> float | None:
    finite = values[np.isfinite(values)]
    return known(finite.mean()) if len(finite) else None


def _time_to_solve(table: Arrays) -> TimeToSolve | None:
    if "solved" not in table:
        return None
    solved = table["solved"]
    times = solve_curve(table["solve_episodes"], solved).median()
    median, low, high = (known(times[name]) for name in ("median", "low", "high"))
    return TimeToSolve(solved=int(solved.sum()), censored=int((~solved).sum()), median=median, low=low, high=high)


def _pooled_capacities(results: Results, group: list[int]) -> PooledCapacities:
    """PIC and POIC of a mixture of the task's cells, as Furuta et al. pool their priors."""
    if results.design.command != "guess":
        return {}
    parts = []
    for cell in group:
        if (returns := results.returns(cell)) is not None:
            parts.append(without_failures(returns)[: _POOLED_RETURNS // len(group) // returns.shape[1]].copy())
    rows = min(map(len, parts), default=0)
    if len(parts) < len(group) or not rows or len({part.shape[1] for part in parts}) > 1:
        return {"pic": None, "poic": None}
    pooled = np.concatenate([part[:rows] for part in parts])
    with np.errstate(over="ignore", invalid="ignore"):
        return {"pic": pic(pooled), "poic": poic(pooled)}

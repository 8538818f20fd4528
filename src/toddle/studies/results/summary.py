"""The numbers that sum up a study. docs/studies.md says what each one means."""

from typing import Any, cast

import numpy as np

from toddle.analysis.information import pic, poic
from toddle.analysis.records import known
from toddle.analysis.returns import without_failures
from toddle.analysis.scores import METRIC
from toddle.analysis.survival import solve_curve
from toddle.core.arrays import Arrays, Floats
from toddle.core.files import plain
from toddle.experiments.setup import audit_summary
from toddle.studies.design.stored import OutsideCell
from toddle.studies.results import difficulty
from toddle.studies.results.across_tasks import across_tasks
from toddle.studies.results.ranking import ranking
from toddle.studies.results.records import (
    GUESS_MEANS,
    Aggregate,
    CellOutcome,
    CellSummary,
    Difficulty,
    Estimate,
    PooledCapacities,
    StudySummary,
    TaskSummary,
    TimeToSolve,
)
from toddle.studies.results.rows import Results

_POOLED_RETURNS = 2**23


def summary_so_far(results: Results) -> StudySummary:
    """The stored summary, or for a study that was stopped one of the repeats that it has."""
    return cast(StudySummary, results.store.record.summary) or summarise(results)


def summarise(results: Results) -> StudySummary:
    """The study may be unfinished."""
    design, tables = results.design, results.tables
    first, *others = (ranking(results, metric) for metric in design.metrics)
    tasks: list[TaskSummary] = [
        {
            "label": task.label,
            "cells": group,
            **ranked,
            **_pooled_capacities(results, played),
            **_difficulty(results, ranked["order"]),
        }
        for task, group, played, ranked in zip(
            design.tasks, design.compared_groups, design.groups, first["tasks"], strict=True
        )
    ]
    methods = []
    if summed := across_tasks(results):
        for task, scores in zip(tasks, summed.ranges, strict=True):
            task["score_range"] = list(scores)
        for method in summed.methods:
            middle, low, high = (known(values[0]) for values in method.statistics)
            methods.append(Aggregate(label=method.label, iqm=middle, low=low, high=high))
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
        aggregate=methods,
        tuning_episodes=sum(table["episodes"].sum() for own in results.tuning_tables for table in own if table),
        pilot_episodes=sum(pilot.episodes for pilot in design.pilots),
    )
    return plain(summary)


def _difficulty(results: Results, order: list[int]) -> Difficulty:
    if results.design.command != "guess" or not (played := results.played(order)):
        return {}
    doubt = difficulty.too_little(results, played)
    return {"baselines": difficulty.baseline_scores(results, played), "too_little": doubt is not None}


def _cell(results: Results, index: int, estimate: Estimate) -> CellSummary:
    cell, label = results.design.cell(index), results.design.name(index)
    if isinstance(cell, OutsideCell):
        options: dict[str, Any] = {"task": results.design.tasks[cell.task].spec.name, "method": cell.method}
        return {
            "label": label,
            "options": options,
            "baseline": cell.baseline,
            "error": None,
            "seeds": [],
            "outside": True,
            **estimate,
        }
    table, winner = results.tables[index], results.progress.winners.get(index)
    return {
        "label": label,
        "options": cell.options,
        "baseline": cell.baseline,
        "error": results.progress.errors.get(index),
        "seeds": table["seed"].tolist() if table else [],
        "engine_reason": cell.engine_choice.reason,
        "audit": audit_summary(results.audit(index)),
        "outside": False,
        "tuned": None if winner is None else cell.candidates[winner].label,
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

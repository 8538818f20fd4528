"""The numbers that sum up a study. docs/reference.md says what each one means."""

from statistics import harmonic_mean
from typing import Any, cast

import numpy as np

from toddle.analysis import comparisons as statistics
from toddle.analysis.comparisons import solve_curve
from toddle.analysis.information import pic, poic
from toddle.analysis.records import known
from toddle.analysis.returns import without_failures
from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays, Floats
from toddle.core.files import plain
from toddle.core.randomness import Stream, generator
from toddle.experiments.setup import audit_summary
from toddle.studies.design.stored import OutsideCell
from toddle.studies.results import difficulty, ladder, verdict
from toddle.studies.results.overview import across_tasks
from toddle.studies.results.records import (
    GUESS_MEANS,
    Aggregate,
    CellOutcome,
    CellSummary,
    ComparisonSummary,
    Estimate,
    Power,
    Ranking,
    StudySummary,
    StudyTaskSummary,
    TaskRanking,
    TimeToSolve,
)
from toddle.studies.results.rows import Results, Sample, joint_ranks, standing, tuning_sample

_POOLED_RETURNS = 2**23


def summary_so_far(results: Results) -> StudySummary:
    """Return the stored summary or, if the study was stopped, a summary of the repeats that it has."""
    return cast(StudySummary, results.store.record.summary) or summarise(results)


def summarise(results: Results) -> StudySummary:
    """Return the summary of the repeats that the study has finished."""
    design, tables = results.design, results.tables
    first, *others = (_ranking(results, metric) for metric in design.metrics)
    tasks: list[StudyTaskSummary] = [
        {"label": design.tasks[task].label, "cells": design.compared_groups[task], **ranked}
        for task, ranked in enumerate(first["tasks"])
    ]
    if design.command == "guess":
        for task, cells in zip(tasks, design.groups, strict=True):
            task["pic"], task["poic"] = _pooled_capacities(results, cells)
            if played := results.played(task["order"]):
                task["baselines"] = difficulty.baseline_scores(results, played)
                task["too_little"] = difficulty.too_little(results, played) is not None
    if design.ladder:
        ladder.judge(results, first, tasks)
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


def _cell(results: Results, index: int, estimate: Estimate) -> CellSummary:
    cell, label = results.design.cell(index), results.design.name(index)
    steps, seconds = results.costs(index)
    if isinstance(cell, OutsideCell):
        options: dict[str, Any] = {"task": results.design.task_of(index).spec.name, "method": cell.method}
        return {
            "label": label,
            "options": options,
            "baseline": cell.baseline,
            "error": None,
            "seeds": [],
            "outside": True,
            "search_steps": steps,
            "search_seconds": seconds,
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
        "search_steps": steps,
        "search_seconds": seconds,
        "tuned": None if winner is None else cell.candidates[winner].label,
        **_outcome(results, index),
        **estimate,
    }


def _outcome(results: Results, index: int) -> CellOutcome:
    if not (table := results.tables[index]):
        return {}
    outcome = CellOutcome(
        best_repeat=results.best_repeat(index),
        failed_champions=int(np.count_nonzero(table["failures"])),
        failure_share=results.failure_share(index),
        champion_episodes=int(results.champion_episodes(index).sum()),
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


def _pooled_capacities(results: Results, group: list[int]) -> tuple[float | None, float | None]:
    """Return the PIC and POIC of a mixture of the task's cells, as Furuta et al. pool their priors."""
    parts = []
    for cell in group:
        if (returns := results.returns(cell)) is not None:
            parts.append(without_failures(returns)[: _POOLED_RETURNS // len(group) // returns.shape[1]].copy())
    rows = min(map(len, parts), default=0)
    if len(parts) < len(group) or not rows or len({part.shape[1] for part in parts}) > 1:
        return None, None
    pooled = np.concatenate([part[:rows] for part in parts])
    with np.errstate(over="ignore", invalid="ignore"):
        return pic(pooled), poic(pooled)


def _ranking(results: Results, metric: str) -> Ranking:
    """Return the cells' estimates by one metric, the tests between them, and what those could have shown."""
    design = results.design
    samples = [results.sample(cell, metric) for cell in range(design.cell_count)]
    cells = [_estimate(sample, design.seed) for sample in samples]
    pairs = [(a, b) for a, b in design.pairs() if len(samples[a].scores) and len(samples[b].scores)]
    rejected: dict[int, list[int]] = {}
    for cell, winner in results.progress.winners.items():
        losers = [tuning_sample(table, metric) for at, table in enumerate(results.tuning_tables[cell]) if at != winner]
        rejected[cell] = list(range(len(samples), len(samples) + len(losers)))
        samples += losers
    ranks, families = joint_ranks(samples), len(design.metrics)

    def compare(against: dict[int, list[int]]) -> list[ComparisonSummary]:
        return [cast(ComparisonSummary, each._asdict()) for each in statistics.compare(ranks, pairs, families, against)]

    compared = compare(rejected)
    winners_only = compare({}) if rejected else compared
    tasks: list[TaskRanking] = []
    for task, group in enumerate(design.compared_groups):
        scored = [cell for cell in group if len(samples[cell].scores)]
        order = sorted(scored, key=lambda cell: standing(samples[cell], ranks[cell]))
        power = _power([samples[cell] for cell in scored], len(pairs) * families)
        places = [at for at, (a, _) in enumerate(pairs) if design.cell(a).task == task]
        own = [compared[at] for at in places]
        sentence = verdict.on_task(results, metric, order, cells, own, power)
        sentence += verdict.on_tuning(results, [winners_only[at] for at in places if not compared[at]["different"]])
        different = sum(each["different"] for each in own)
        tasks.append({"order": order, "different": different, **power, "verdict": sentence})
    overall = verdict.overall(results, tasks)
    return Ranking(metric=metric, verdict=overall, cells=cells, comparisons=compared, tasks=tasks)


def _estimate(sample: Sample, seed: int) -> Estimate:
    low, high = statistics.iqm_interval(sample.merits, generator(seed, Stream.ANALYSIS))
    if sample.sign < 0:
        low, high = -high, -low
    return Estimate(scores=plain(sample.scores), iqm=sample.iqm, low=known(low), high=known(high))


def _power(samples: list[Sample], comparisons: int) -> Power:
    """Return what the test could detect between the two cells with the fewest repeats."""
    if len(samples) < 2 or not comparisons:
        return {"repeats_needed": None, "detectable": None}
    fewest, next_fewest, *_ = sorted(len(sample.scores) for sample in samples)
    needed = statistics.repeats_needed(comparisons)
    if not statistics.can_differ(fewest, next_fewest, comparisons):
        return {"repeats_needed": needed, "detectable": None}
    shift, probability = statistics.detectable(harmonic_mean([fewest, next_fewest]), comparisons)
    finite = [sample.merits[np.isfinite(sample.merits)] for sample in samples]
    variances = [values.var(ddof=1) for values in finite if len(values) > 1]
    difference = known(shift * np.sqrt(np.mean(variances))) if variances else None
    return {"repeats_needed": needed, "detectable": {"difference": difference, "probability": probability}}

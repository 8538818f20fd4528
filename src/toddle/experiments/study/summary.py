"""The numbers that sum up a study. docs/studies.md says what each one means."""

from typing import Any

import numpy as np

from toddle.analysis import comparisons as statistics
from toddle.analysis.information import CAPACITIES, pic, poic
from toddle.analysis.returns import without_failures
from toddle.analysis.scores import METRIC
from toddle.analysis.survival import solve_curve
from toddle.core.arrays import Arrays, Floats
from toddle.core.files import plain
from toddle.core.randomness import Stream, generator
from toddle.experiments.study import verdict
from toddle.experiments.study.results import Results, direction

Summary = dict[str, Any]
_POOLED_RETURNS = 2**23


def summarise(results: Results) -> Summary:
    """The study's summary, in JSON's types. The study may be unfinished."""
    design, tables = results.design, results.tables
    first, *others = (_ranking(results, metric) for metric in design.metrics)
    cells = [_cell(results, index) | scored for index, scored in enumerate(first["cells"])]
    tasks = [
        {"label": task.label, "cells": group, **judged, **_pooled_capacities(results, group)}
        for task, group, judged in zip(design.tasks, design.groups, first["tasks"], strict=True)
    ]
    summary = {
        "title": design.title,
        "command": design.command,
        "seed": design.seed,
        "seeds": design.seeds,
        "reproducible": all(task.reproducible for task in design.tasks),
        "total_episodes": sum(table["episodes"].sum() for table in tables if table),
        "total_steps": sum(table["steps"].sum() for table in tables if table),
        "seconds": results.progress.seconds,
    }
    return plain(summary | first | {"cells": cells, "tasks": tasks, "other_metrics": others})


def _ranking(results: Results, metric: str) -> Summary:
    design, sign = results.design, direction(metric)
    merits = [results.merits(cell, metric) for cell in range(len(design.cells))]
    pairs = [(a, b) for a, b in design.pairs() if len(merits[a]) and len(merits[b])]
    ranks = results.ranks(metric)
    compared = statistics.compare(ranks, pairs, len(design.metrics))
    cells = []
    for index, values in enumerate(merits):
        low, high = statistics.iqm_interval(values, generator(design.seed, Stream.ANALYSIS))
        middle = statistics.iqm(values) if len(values) else np.nan
        low, high = (low, high) if sign > 0 else (-high, -low)
        cells.append({"scores": results.scores(index, metric), "iqm": sign * middle, "low": low, "high": high})
    tasks = []
    for task, group in enumerate(design.groups):
        played = [cell for cell in group if len(merits[cell])]
        order = sorted(played, key=lambda cell: (-sign * cells[cell]["iqm"], -merits[cell].mean(), -ranks[cell].mean()))
        power = _power([merits[cell] for cell in played], len(pairs) * len(design.metrics))
        own = [comparison for comparison in compared if design.cells[comparison.a].task == task]
        sentence = verdict.on_task(results, metric, order, cells, own, power)
        tasks.append({"order": order, "different": sum(each.different for each in own), **power, "verdict": sentence})
    return {
        "metric": metric,
        "verdict": verdict.overall(results, tasks),
        "cells": cells,
        "comparisons": [comparison._asdict() for comparison in compared],
        "tasks": tasks,
    }


def _power(merits: list[Floats], comparisons: int) -> Summary:
    """What the study could have seen on one task."""
    if len(merits) < 2 or not comparisons:
        return {"repeats_needed": None, "detectable": None}
    repeats, needed = min(map(len, merits)), statistics.repeats_needed(comparisons)
    if repeats < needed:
        return {"repeats_needed": needed, "detectable": None}
    shift, probability = statistics.detectable(repeats, comparisons)
    variances = [finite.var(ddof=1) for values in merits if len(finite := values[np.isfinite(values)]) > 1]
    difference = shift * np.sqrt(np.mean(variances)) if variances else np.nan
    return {"repeats_needed": needed, "detectable": {"difference": difference, "probability": probability}}


def _cell(results: Results, index: int) -> Summary:
    cell, table = results.design.cells[index], results.tables[index]
    described = {
        "label": results.design.name(index),
        "options": cell.options,
        "baseline": cell.baseline,
        "error": results.progress.errors.get(index),
        "seeds": table.get("seed", []),
        "engine_reason": cell.engine_choice.reason,
        "audit": audit.model_dump() if (audit := results.audit(index)) else None,
    }
    if not table:
        return described
    metrics = {name.removeprefix(METRIC): _mean(values) for name, values in table.items() if name.startswith(METRIC)}
    guessed = {name: _mean(table[name]) for name in ("mean", "solving_share", *CAPACITIES) if name in table}
    return described | {
        "best_repeat": results.best_repeat(index),
        "failed_champions": np.count_nonzero(table["failures"]),
        "failure_share": table["failures"].sum() / results.champion_episodes(index).sum(),
        "champion_episodes": int(results.champion_episodes(index).sum()),
        "metrics": metrics,
        "metric_episodes": results.metric_episodes(index),
        "time_to_solve": _time_to_solve(table),
        **guessed,
    }


def _mean(values: Floats) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else np.nan


def _time_to_solve(table: Arrays) -> Summary | None:
    if "solved" not in table:
        return None
    solved = table["solved"]
    return {"solved": solved.sum(), "censored": (~solved).sum()} | solve_curve(table["solve_episodes"], solved).median()


def _pooled_capacities(results: Results, group: list[int]) -> Summary:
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

"""A study's tasks together, by its first metric: each method's scores over them all, and the table of results."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from toddle.analysis.aggregate import Estimates, aggregate
from toddle.analysis.records import known
from toddle.analysis.results_table import Result, ResultsTable, TaskResults, baseline_results, guessing_notes
from toddle.analysis.wording import counted
from toddle.core.arrays import Floats
from toddle.core.randomness import Stream, generator
from toddle.studies.design.file import RETURN
from toddle.studies.results import difficulty
from toddle.studies.results.ladder import NEAR
from toddle.studies.results.records import StudySummary, ahead_and_behind
from toddle.studies.results.rows import Results

_LEVELS = 51
_MOST_GUESS_COLUMNS = 4
"""A guess study with more kinds of cell shows only the best on each task."""
_GUESSING = "Best guess"
_ENOUGH = "enough"
_AGGREGATE = "All tasks, normalised"


class MethodScores(NamedTuple):
    label: str
    repeats: int
    statistics: Estimates
    """They are in the order of `toddle.analysis.aggregate.STATISTICS`."""
    profile: Estimates


class AcrossTasks(NamedTuple):
    ranges: list[tuple[float, float]]
    """For each task, the scores that count as 0 and 1."""
    levels: Floats
    """The normalised scores at which the profiles are given."""
    methods: list[MethodScores]


def across_tasks(results: Results) -> AcrossTasks | None:
    """Sum up each method that has scores on every task. Return None if there is none, or only one task."""
    design, by_heading = results.design, defaultdict(list)
    samples = [results.sample(cell, design.metrics[0]) for cell in range(design.cell_count)]
    for cell in (cell for group in design.compared_groups for cell in group if len(samples[cell].scores)):
        by_heading[design.heading(cell)].append(cell)
    tasks = list(range(len(design.tasks)))
    methods = {label: own for label, own in by_heading.items() if [design.cell(cell).task for cell in own] == tasks}
    if len(tasks) < 2 or not methods:
        return None
    sign = samples[0].sign
    ranges = [
        task.score_range or _extremes(np.concatenate([samples[cell].merits for cell in group]), sign)
        for task, group in zip(design.tasks, design.compared_groups, strict=True)
    ]
    scores = {
        label: [_normalised(sign * samples[cell].merits, *ranges[task]) for task, cell in enumerate(cells)]
        for label, cells in methods.items()
    }
    everything = np.concatenate([each for own in scores.values() for each in own])
    levels = np.linspace(min(0, everything.min()), max(1, everything.max()), _LEVELS)
    random = generator(design.seed, Stream.ANALYSIS)
    summed = [MethodScores(label, sum(map(len, own)), *aggregate(own, levels, random)) for label, own in scores.items()]
    return AcrossTasks(ranges, levels, summed)


def _extremes(merits: Floats, sign: int) -> tuple[float, float]:
    """Return the worst and the best score."""
    finite = merits[np.isfinite(merits)]
    return (sign * float(finite.min()), sign * float(finite.max())) if len(finite) else (0.0, 0.0)


def _normalised(scores: Floats, worst: float, best: float) -> Floats:
    """Scale the scores from 0 to 1. A missing one is 0, or the lowest of the others. Equal scores are a half."""
    scored = np.isfinite(scores)
    values = (scores - worst) / (best - worst) if best != worst else np.full(len(scores), 0.5)
    return np.where(scored, values, values.min(where=scored, initial=0))


def overview(results: Results, summary: StudySummary) -> ResultsTable:
    """Return the table of results, with a row for each task and a column for each method."""
    design, metric = results.design, summary["metric"]
    guessing = design.command == "guess" and metric == RETURN
    headings = list(dict.fromkeys(map(design.heading, range(len(design.cells)))))
    best_only = guessing and (bool(design.pilots) or len(headings) > _MOST_GUESS_COLUMNS)
    decided = [ahead_and_behind(each) for each in summary["comparisons"] if each["different"]]
    winning, beaten = {winner for winner, _ in decided}, {loser for _, loser in decided}
    rows = []
    for task, ranked in zip(design.tasks, summary["tasks"], strict=True):
        order, played = ranked["order"], results.played(ranked["order"])
        values = baseline_results(difficulty.baseline_scores(results, played)) if guessing and played else {}
        top = [difficulty.top_cell(results, played)] if best_only and played else played
        # A cell that was never tested against those that lead, as with a baseline, has not been shown to match them.
        leading = [cell for cell in order if cell not in beaten and (cell in winning or not design.has_baseline)]
        for cell in sorted(cell for cell in order if cell in top or cell not in played):
            bold = cell in leading and bool(ranked["different"])
            heading = _GUESSING if best_only and cell in played else design.heading(cell)
            values[heading] = _result(results, summary, cell, guessing)._replace(bold=bold)
        if best_only and played and difficulty.too_little(results, order):
            values[_GUESSING] = values[_GUESSING]._replace(notes=("too little", "to tell"))
        rows.append(TaskResults.of(task.heading, task.spec, values, by_score=metric == RETURN))
    fullest_first = sorted(rows, key=lambda row: -len(row.values))
    columns = list(dict.fromkeys(heading for row in fullest_first for heading in row.values))
    overall = {each["label"]: Result(each["iqm"], each["low"], each["high"]) for each in summary.get("aggregate", [])}
    total = TaskResults(_AGGREGATE, overall) if len(overall) > 1 and not guessing else None
    return ResultsTable(columns, rows, total, _caption(results, summary, rows, total, best_only))


def _result(results: Results, summary: StudySummary, index: int, guessing: bool) -> Result:
    cell, played = summary["cells"][index], not results.design.is_outside(index)
    result = Result(cell["iqm"], cell["low"], cell["high"], scores=tuple(s for s in cell["scores"] if s is not None))
    if played and len(cell["scores"]) == 1 and summary["metric"] == RETURN and cell["iqm"] is not None:
        table = results.tables[index]
        result = Result(cell["iqm"], known(table["low"][0]), known(table["high"][0]))
    solved = guessing and bool(difficulty.solving_cells(results, [index]))
    notes = guessing_notes(cell.get("solving_share"), solved) if guessing else ()
    if cell["iqm"] is None:
        notes = ("failed",) if cell.get("failed_champions") else ("no score",)
    if len(cell["scores"]) != results.design.seeds:
        notes = (*notes, counted(len(cell["scores"]), "seed"))
    if summary["tasks"][results.design.cell(index).task].get("enough") == index:
        notes = (*notes, _ENOUGH)
    steps, seconds = results.costs(index)
    return result._replace(notes=notes, steps=steps, seconds=seconds)


def _caption(
    results: Results, summary: StudySummary, rows: list[TaskResults], total: TaskResults | None, best_only: bool
) -> list[str]:
    design, metric = results.design, summary["metric"]
    what = "mean return" if metric == RETURN else metric.removeprefix("-")
    what += " (or the metric named)" if metric == RETURN and any(row.measure for row in rows) else ""
    sentences = [f"The {what} of the best policy found, on fresh episodes."]
    if design.seeds > 1:
        sentences.append(f"Each value is the interquartile mean of {counted(design.seeds, 'seed')}.")
    elif design.outside:
        sentences.append("A value of several seeds is their interquartile mean.")
    if best_only:
        sentences.append("Guessing is shown for the best of several networks and priors, which flatters it a little.")
    if design.ladder:
        rule = f"reaches the threshold or, if none does, comes within {NEAR:.0%} of the best"
        sentences.append(f"“{_ENOUGH.capitalize()}” marks the simplest method that {rule}.")
    if design.tuning_runs:
        runs = max(sum(candidate.runs for candidate in cell.candidates) for cell in design.cells)
        sentences.append(f"Each tuned method had {runs:,} runs on other seeds to choose its settings.")
    if total:
        given = sum(task.score_range is not None for task in design.tasks)
        scale = "between two reference scores" if given else "from its worst seed (0) to its best (1)"
        scale += " or, lacking those, its worst and best seed" if 0 < given < len(design.tasks) else ""
        sentences.append(f"Across tasks, each is normalised {scale}.")
    return sentences

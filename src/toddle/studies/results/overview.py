"""A whole study as one table of results, by its first metric: a row for each task, and a column for each method."""

from toddle.analysis.records import known
from toddle.analysis.results_table import Result, ResultsTable, TaskResults, baseline_results, guessing_notes
from toddle.analysis.wording import counted
from toddle.studies.design.file import RETURN
from toddle.studies.results import difficulty
from toddle.studies.results.records import StudySummary
from toddle.studies.results.rows import Results

_MOST_GUESS_COLUMNS = 4
"""A guess study with more kinds of cell shows only the best on each task."""
_GUESSING = "Best guess"
_AGGREGATE = "All tasks, normalised"


def overview(results: Results, summary: StudySummary) -> ResultsTable:
    design, metric = results.design, summary["metric"]
    guessing = design.command == "guess" and metric == RETURN
    headings = list(dict.fromkeys(map(design.heading, range(len(design.cells)))))
    best_only = guessing and (bool(design.pilots) or len(headings) > _MOST_GUESS_COLUMNS)
    beaten = {each["b" if each["probability"] > 0.5 else "a"] for each in summary["comparisons"] if each["different"]}
    winning = {each["a" if each["probability"] > 0.5 else "b"] for each in summary["comparisons"] if each["different"]}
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
    columns = list(
        dict.fromkeys(heading for row in sorted(rows, key=lambda row: -len(row.values)) for heading in row.values)
    )
    overall = {
        method["label"]: Result(method["iqm"], method["low"], method["high"])
        for method in summary.get("aggregate", [])
        if not guessing
    }
    total = TaskResults(_AGGREGATE, overall) if len(overall) > 1 else None
    return ResultsTable(columns, rows, total, _caption(results, summary, rows, total, best_only))


def _result(results: Results, summary: StudySummary, index: int, guessing: bool) -> Result:
    cell, played = summary["cells"][index], not results.design.is_outside(index)
    result = Result(cell["iqm"], cell["low"], cell["high"], scores=tuple(s for s in cell["scores"] if s is not None))
    if played and len(cell["scores"]) == 1 and summary["metric"] == RETURN and cell["iqm"] is not None:
        table = results.tables[index]
        result = Result(cell["iqm"], known(table["low"][0]), known(table["high"][0]))
    notes = (
        guessing_notes(cell.get("solving_share"), bool(difficulty.solving_cells(results, [index]))) if guessing else ()
    )
    if cell["iqm"] is None:
        notes = ("failed",) if cell.get("failed_champions") else ("no score",)
    if len(cell["scores"]) != results.design.seeds:
        notes = (*notes, counted(len(cell["scores"]), "seed"))
    return result._replace(notes=notes)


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
    if design.tuning_runs:
        runs = max(sum(candidate.runs for candidate in cell.candidates) for cell in design.cells)
        sentences.append(f"Each tuned method had {runs:,} runs on other seeds to choose its settings.")
    if total:
        given = sum(task.score_range is not None for task in design.tasks)
        scale = "between two reference scores" if given else "from its worst seed (0) to its best (1)"
        scale += " or, lacking those, its worst and best seed" if 0 < given < len(design.tasks) else ""
        sentences.append(f"Across tasks, each is normalised {scale}.")
    return sentences

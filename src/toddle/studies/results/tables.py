"""A study's results as flat rows, which pandas and spreadsheets take as they are, and the files that hold them."""

import csv
from collections.abc import Collection
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from toddle.analysis.aggregate import STATISTICS
from toddle.analysis.scores import METRIC
from toddle.core.arrays import Arrays
from toddle.core.files import make_folder, plain
from toddle.core.outputs import renew_output
from toddle.studies.design.file import RETURN, TIME_TO_SOLVE
from toddle.studies.design.stored import Design, OutsideCell
from toddle.studies.results.curves import learning_curve, units
from toddle.studies.results.overview import across_tasks
from toddle.studies.results.records import GUESS_MEANS, StudySummary, rankings
from toddle.studies.results.rows import METRIC_EPISODES, Results, tuning_sample

Rows = list[dict[str, Any]]
_POLICIES = "policies"


def _naming(results: Results, index: int, **texts: str | None) -> dict[str, Any]:
    """Return the columns that say which cell a row is of."""
    cell = results.design.cell(index)
    varied = cell.varied
    if isinstance(cell, OutsideCell):
        # An outside method stands in the column by which users group the others.
        varied = {axis: cell.label for axis in ("method", "variant") if axis in results.design.cells[0].varied}
    return {"cell": index, **varied, **texts, "task": results.design.task_of(index).label, "label": cell.label}


def cell_rows(results: Results, summary: StudySummary) -> Rows:
    rows = []
    for index, cell in enumerate(summary["cells"]):
        tuned = {"tuned": cell.get("tuned")} if results.progress.winners else {}
        row = _naming(results, index, **tuned) | {"repeats": len(cell["scores"])}
        row |= {"outside": results.design.is_outside(index)} if results.design.outside else {}
        for place, ranking in enumerate(rankings(summary)):
            prefix = f"{ranking['metric'].removeprefix('-')}_" if place else ""
            row |= {prefix + name: ranking["cells"][index][name] for name in ("iqm", "low", "high")}
        row |= dict(zip(("search_steps", "search_seconds"), results.costs(index), strict=True))
        if solving := cell.get("time_to_solve"):
            row |= {"solved": solving["solved"], "median_episodes_to_solve": solving["median"]}
        row |= {name: cell[name] for name in GUESS_MEANS if name in cell}
        if "failure_share" in cell:
            row["failure_share"] = cell["failure_share"]
        for name, value in cell.get("metrics", {}).items():
            column = f"mean_{name}"
            row[METRIC + column if column in row else column] = value
        rows.append(row | {METRIC_EPISODES + name: count for name, count in cell.get("metric_episodes", {}).items()})
    return rows


def repeat_rows(results: Results, _: StudySummary) -> Rows:
    """Return a row for each repeat. A metric or an option has a prefix only if another column has its name."""
    stored = {name for table in results.tables for name, values in table.items() if values.ndim == 1}
    own = {"repeat", "best_search_score", *stored}
    namings = [_naming(results, index) for index in range(results.design.cell_count)]
    taken = own.union(*namings)
    rows = []
    for naming, table in zip(namings, [*results.tables, *map(_outside_table, results.design.outside)], strict=True):
        naming = _beside(naming, own)
        flat = {name: plain(values) for name, values in table.items() if values.ndim == 1 and name != "verdict"}
        flat |= {"best_search_score": plain(table["curve_record"][:, -1])} if "curve_record" in table else {}
        names = [name if name.removeprefix(METRIC) in taken else name.removeprefix(METRIC) for name in flat]
        for repeat, values in enumerate(zip(*flat.values(), strict=True)):
            rows.append(naming | {"repeat": repeat} | dict(zip(names, values, strict=True)))
    return rows


def _outside_table(cell: OutsideCell) -> Arrays:
    columns = {RETURN: "score", TIME_TO_SOLVE: "solve_episodes"}
    return {columns.get(name, METRIC + name): np.array(scores) for name, scores in cell.scores.items()}


def comparison_rows(_: Results, summary: StudySummary) -> Rows:
    labels = [cell["label"] for cell in summary["cells"]]
    return [
        {"metric": ranking["metric"].removeprefix("-"), "a_label": labels[each["a"]], "b_label": labels[each["b"]]}
        | dict(each)
        for ranking in rankings(summary)
        for each in ranking["comparisons"]
    ]


def curve_rows(results: Results, _: StudySummary) -> Rows:
    rows = []
    for cell in results.played(range(len(results.tables))):
        for unit in units(results, cell):
            curve = learning_curve(results, cell, unit)
            columns: dict[str, Any] = {str(name): values for name, values in curve.spent.items()}
            columns |= dict(zip(("iqm", "low", "high"), curve.scores, strict=True))
            naming = _beside(_naming(results, cell, by=unit), columns) | {"repeats": results.repeats(cell)}
            rows += [naming | row for row in _by_row(columns)]
    return rows


def tuning_rows(results: Results, summary: StudySummary) -> Rows:
    rows = []
    for index, (cell, tables) in enumerate(zip(results.design.cells, results.tuning_tables, strict=True)):
        for place, (candidate, table) in enumerate(zip(cell.candidates, tables, strict=True)):
            sample = tuning_sample(table, summary["metric"])
            won = results.progress.winners.get(index) == place
            row = {"repeats": len(sample.scores), "iqm": sample.iqm, "winner": won}
            row |= {name: int(table[name].sum()) if table else 0 for name in ("episodes", "steps")}
            rows.append(_beside(_naming(results, index, candidate=candidate.label), row) | row)
    return rows


def pilot_rows(results: Results, _: StudySummary) -> Rows:
    design = results.design
    return [pilot.model_dump() | {"task": design.tasks[pilot.task].label} for pilot in design.pilots]


def aggregate_rows(results: Results, _: StudySummary) -> Rows:
    names = [name + end for name in STATISTICS for end in ("", "_low", "_high")]
    summed = across_tasks(results)
    return [
        {"label": method.label, "repeats": method.repeats}
        | dict(zip(names, plain(np.transpose(method.statistics).ravel()), strict=True))
        for method in (summed.methods if summed else ())
    ]


def profile_rows(results: Results, _: StudySummary) -> Rows:
    if not (summed := across_tasks(results)):
        return []
    return [
        {"label": method.label, "repeats": method.repeats} | row
        for method in summed.methods
        for row in _by_row(dict(zip(("score", "share", "low", "high"), (summed.levels, *method.profile), strict=True)))
    ]


def _by_row(columns: Arrays) -> Rows:
    return [dict(zip(columns, values, strict=True)) for values in zip(*map(plain, columns.values()), strict=True)]


def _beside(naming: dict[str, Any], columns: Collection[str]) -> dict[str, Any]:
    """Put a prefix on each varied option whose name one of the other `columns` has."""
    return {f"option:{name}" if name in columns else name: value for name, value in naming.items()}


MAIN_TABLES = {"cells": cell_rows, "repeats": repeat_rows, "comparisons": comparison_rows, "curves": curve_rows}
"""Every study has these. It has the others only if it tunes, has pilots, or has several tasks."""
TABLES = MAIN_TABLES | {
    "tuning": tuning_rows,
    "pilots": pilot_rows,
    "aggregate": aggregate_rows,
    "profile": profile_rows,
}


def policy_file(cell: int) -> str:
    return f"{_POLICIES}/cell-{cell}.json"


def table_names(design: Design, summary: StudySummary) -> list[str]:
    """Return the names of the tables that this study has."""
    others: dict[str, object] = {"tuning": design.tuning_runs, "pilots": design.pilots}
    others |= dict.fromkeys(("aggregate", "profile"), summary.get("aggregate", []))
    return [*MAIN_TABLES, *(name for name, present in others.items() if present)]


def write_files(folder: Path, results: Results, summary: StudySummary) -> None:
    for name in table_names(results.design, summary):
        renew_output(folder / f"{name}.csv", as_csv(TABLES[name](results, summary)), "csv")
    make_folder(folder / _POLICIES)
    for cell in range(len(results.tables)):
        if results.repeats(cell):
            results.policy(cell, results.best_repeat(cell)).save_in_run(folder / policy_file(cell))


def as_csv(rows: Rows) -> bytes:
    text, names = StringIO(), list({name: None for row in rows for name in row}) or ["cell"]
    lines: list[list[Any]] = [names, *([row.get(name) for name in names] for row in rows)]
    csv.writer(text).writerows([map(_inert, line) for line in lines])
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the byte order mark.


def _inert(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula. A number such as -9.8 needs none."""
    if not (isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))):
        return value
    try:
        float(value)
    except ValueError:
        return f"'{value}"
    return value

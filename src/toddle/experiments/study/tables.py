"""A study's results as flat rows, which pandas and spreadsheets take as they are."""

from typing import Any

from toddle.analysis.scores import METRIC
from toddle.core.files import plain
from toddle.experiments.study.records import GUESS_MEANS, StudySummary, rankings
from toddle.experiments.study.repeat import METRIC_EPISODES
from toddle.experiments.study.results import Results

Rows = list[dict[str, Any]]


def _naming(results: Results, index: int) -> dict[str, Any]:
    cell = results.design.cells[index]
    return {"cell": index, **cell.varied, "task": results.design.tasks[cell.task].label, "label": cell.label}


def cell_rows(results: Results, summary: StudySummary) -> Rows:
    rows = []
    for index, cell in enumerate(summary["cells"]):
        row = _naming(results, index) | {"repeats": len(cell["scores"])}
        for place, ranking in enumerate(rankings(summary)):
            prefix = f"{ranking['metric'].removeprefix('-')}_" if place else ""
            row |= {prefix + name: ranking["cells"][index][name] for name in ("iqm", "low", "high")}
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
    """A metric or a varied option keeps a prefix only where another column, of any cell, has its name."""
    stored = {name for table in results.tables for name, values in table.items() if values.ndim == 1}
    own = {"repeat", "best_search_score", *stored}
    namings = [_naming(results, index) for index in range(len(results.tables))]
    taken = own.union(*namings)
    rows = []
    for naming, table in zip(namings, results.tables, strict=True):
        naming = {f"option:{name}" if name in own else name: value for name, value in naming.items()}
        flat = {name: plain(values) for name, values in table.items() if values.ndim == 1 and name != "verdict"}
        flat |= {"best_search_score": plain(table["curve_record"][:, -1])} if table else {}
        names = [name if name.removeprefix(METRIC) in taken else name.removeprefix(METRIC) for name in flat]
        for repeat, values in enumerate(zip(*flat.values(), strict=True)):
            rows.append(naming | {"repeat": repeat} | dict(zip(names, values, strict=True)))
    return rows


def comparison_rows(_: Results, summary: StudySummary) -> Rows:
    labels = [cell["label"] for cell in summary["cells"]]
    return [
        {"metric": ranking["metric"].removeprefix("-"), "a_label": labels[each["a"]], "b_label": labels[each["b"]]}
        | dict(each)
        for ranking in rankings(summary)
        for each in ranking["comparisons"]
    ]


TABLES = {"cells": cell_rows, "repeats": repeat_rows, "comparisons": comparison_rows}

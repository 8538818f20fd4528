"""A study's results as flat rows, which pandas and spreadsheets take as they are."""

from typing import Any

from toddle.analysis.information import CAPACITIES
from toddle.core.files import plain
from toddle.experiments.champion import METRIC
from toddle.experiments.study.results import Results

Rows = list[dict[str, Any]]


def _naming(results: Results, index: int) -> dict[str, Any]:
    cell = results.design.cells[index]
    return {"cell": index, **cell.varied, "task": results.design.tasks[cell.task].label, "label": cell.label}


def cell_rows(results: Results, summary: dict[str, Any]) -> Rows:
    rows = []
    for index, cell in enumerate(summary["cells"]):
        row = _naming(results, index) | {"repeats": len(cell["scores"])}
        for ranking in (summary, *summary["other_metrics"]):
            prefix = f"{ranking['metric'].removeprefix('-')}_" * (ranking is not summary)
            row |= {prefix + name: ranking["cells"][index][name] for name in ("iqm", "low", "high")}
        if solving := cell.get("time_to_solve"):
            row |= {"solved": solving["solved"], "median_episodes_to_solve": solving["median"]}
        row |= {name: cell[name] for name in ("mean", "solving_share", *CAPACITIES) if name in cell}
        rows.append(row | {f"mean_{name}": value for name, value in cell.get("metrics", {}).items()})
    return rows


def repeat_rows(results: Results, _: dict[str, Any]) -> Rows:
    rows = []
    for index, table in enumerate(results.tables):
        naming = _naming(results, index)
        flat = {name: plain(values) for name, values in table.items() if values.ndim == 1 and name != "verdict"}
        flat |= {"best_search_score": plain(table["curve_record"][:, -1])} if table else {}
        # A metric keeps its prefix only where another column has its name.
        names = [name if name.removeprefix(METRIC) in (*flat, *naming) else name.removeprefix(METRIC) for name in flat]
        for repeat, values in enumerate(zip(*flat.values(), strict=True)):
            rows.append(naming | {"repeat": repeat} | dict(zip(names, values, strict=True)))
    return rows


def comparison_rows(_: Results, summary: dict[str, Any]) -> Rows:
    labels = [cell["label"] for cell in summary["cells"]]
    return [
        {"metric": ranking["metric"].removeprefix("-"), "a_label": labels[each["a"]], "b_label": labels[each["b"]]}
        | each
        for ranking in (summary, *summary["other_metrics"])
        for each in ranking["comparisons"]
    ]


TABLES = {"cells": cell_rows, "repeats": repeat_rows, "comparisons": comparison_rows}

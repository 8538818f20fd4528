"""The files of a study that other tools read: its tables as CSV, and each cell's best policy."""

import csv
from io import StringIO
from pathlib import Path
from typing import Any

from toddle.core.files import make_folder
from toddle.core.outputs import renew_output
from toddle.studies.design.stored import Design
from toddle.studies.results.records import StudySummary
from toddle.studies.results.rows import Results
from toddle.studies.results.tables import MAIN_TABLES, TABLES, Rows

_POLICIES = "policies"


def policy_file(cell: int) -> str:
    return f"{_POLICIES}/cell-{cell}.json"


def table_names(design: Design, summary: StudySummary) -> list[str]:
    """The tables that this study has."""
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
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark


def _inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe. A number such as -9.8 needs none."""
    if not (isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))):
        return value
    try:
        float(value)
    except ValueError:
        return f"'{value}"
    return value

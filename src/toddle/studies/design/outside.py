"""Results from outside toddle, such as PPO's seeds, as cells of a study."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toddle.analysis.records import known
from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.console import say
from toddle.core.errors import InputError, suggest
from toddle.studies.design.file import RETURN
from toddle.studies.design.grid import StudyGrid
from toddle.studies.design.spreadsheet import Line, Sheet
from toddle.studies.design.stored import Design, OutsideCell, StudyTask

_COLUMNS = ("task", "method", "score")
_STATISTIC = (
    r"(?:mean|average|avg|median|iqm|std|st[d. ]*dev|sd|sem?|std[. ]*err(?:or)?|standard (?:deviation|error)"
    r"|var|variance|min|minimum|max|maximum|sum|total|overall|count)\.?"
)
_IS_SUMMARY = (
    "looks like a summary of other rows. Delete the row: each row is one seed, and toddle works out the statistics."
)


def tasks_called(name: str, tasks: Sequence[StudyTask]) -> list[int]:
    """Return the indices of the tasks that `name` may mean, by label or else by id, with or without a module."""
    spellings = [(task.label, task.heading, task.spec.name, task.spec.identity.member) for task in tasks]
    for kind in zip(*spellings, strict=True):
        if found := [index for index, spelling in enumerate(kind) if spelling.casefold() == name.casefold()]:
            return found
    return []


def not_one_task(name: str, tasks: Sequence[StudyTask]) -> str:
    """Return the complaint about a name that means no task of the study, or several."""
    if found := tasks_called(name, tasks):
        return f'"{name}" could be {" or ".join(repr(tasks[index].label) for index in found)}. Write one of those.'
    return f'the study has no task "{name:.80}". {suggest(name, [task.label for task in tasks])}'


def outside_cells(grid: StudyGrid, design: Design) -> list[OutsideCell]:
    """Return a cell for each task and method in the study's `outside` file."""
    if grid.source.file.outside is None:
        return []
    sheet = Sheet(Path(grid.reader.beside_file(str(grid.source.file.outside))).expanduser(), _COLUMNS)
    if len(sheet.lines) > limits.MAX_REPEATS:
        raise InputError(f"{sheet.path} has {len(sheet.lines):,} rows; the limit is {limits.MAX_REPEATS:,}.")
    first, *others = (metric.removeprefix("-") for metric in design.metrics)
    columns = {name: sheet.numbers(name.casefold()) for name in others if name.casefold() in sheet.columns}
    columns[first] = sheet.numbers("score")
    steps, seconds = (_costs(sheet, name, name in columns) for name in ("steps", "seconds"))
    taken = {name for index, cell in enumerate(design.cells) for name in (cell.label, design.heading(index))}
    cells = [
        OutsideCell(
            label=f"{method} (outside)" if method in taken else method,
            task=task,
            varied={},
            baseline=method == grid.outside_baseline,
            method=method,
            scores={name: [values[row] for row in rows] for name, values in columns.items()},
            steps=known(steps[rows].mean()),
            seconds=known(seconds[rows].mean()),
        )
        for (task, method), rows in _rows_by_cell(sheet, design.tasks, grid.narrowed).items()
    ]
    if len(design.cells) + len(cells) > limits.MAX_CELLS:
        raise InputError(f"{sheet.path} makes {len(cells):,} cells; a study's limit is {limits.MAX_CELLS:,}.")
    for cell in cells:
        task, scores = design.tasks[cell.task], cell.scores.get(RETURN, [0])
        if (metric := task.spec.judged_by) and metric.sign < 0 and min(scores) >= 0 and max(scores) > 0:
            problem = f"{task.label} is judged by minus {metric.entry}, but the scores of {cell.method} are positive."
            raise InputError(f"{sheet.path}: {problem} Give them a minus sign too.")
    if (baseline := grid.outside_baseline) and not any(cell.baseline for cell in cells):
        raise grid.error("baseline", f"matches no cell. {suggest(baseline, {cell.method for cell in cells})}")
    return cells


def _costs(sheet: Sheet, column: str, is_metric: bool) -> Floats:
    """Return what each row cost, or NaN. No result rests on it, so a column that cannot be read stops nothing."""
    try:
        if not is_metric:
            return np.array(sheet.given_numbers(column))
    except InputError as error:
        say(f"The column {column} is left out. {error}")
    return np.full(len(sheet.lines), np.nan)


def _plainly(method: str) -> str:
    """Return the name without what may differ when it is typed twice: case, width, spaces and a last full stop."""
    return "".join(unicodedata.normalize("NFKC", method).casefold().split()).rstrip(".,;")


def _check_all_are_seeds(sheet: Sheet, lines: list[Line]) -> None:
    """Refuse a row of one cell that sums up the others. It names a statistic, or lacks a seed's number."""
    are_numbered = any(re.search(r"\d", line.values.get("seed", "")) for line in lines)
    for line in lines:
        for column, value in line.values.items():
            # A setting such as pooling = mean is the same in all the cell's rows.
            is_setting = column != "seed" and value == lines[0].values.get(column) == lines[-1].values.get(column)
            if not is_setting and re.fullmatch(_STATISTIC, value, re.IGNORECASE):
                raise sheet.error(line.number, f'"{value}" {_IS_SUMMARY}')
        seed = line.values.get("seed", "")
        if are_numbered and (not re.search(r"\d", seed) or re.search(rf"\b{_STATISTIC}\b|%", seed, re.IGNORECASE)):
            problem = f'the seed is "{seed:.40}", so this may be a summary of other rows.'
            raise sheet.error(line.number, f"{problem} Give the seed's number, or delete the row.")


def _rows_by_cell(sheet: Sheet, tasks: list[StudyTask], narrowed: bool) -> dict[tuple[int, str], list[int]]:
    """Return the rows of each task and method. If `--task` has `narrowed` the study, other tasks are left out."""
    names, methods = sheet.texts("task"), sheet.texts("method")
    meanings = {name: tasks_called(name, tasks) for name in dict.fromkeys(names)}
    unknown = [name for name, found in meanings.items() if not found]
    left_out = unknown if narrowed and len(unknown) < len(meanings) else []
    rows: dict[tuple[int, str], list[int]] = defaultdict(list)
    spellings: dict[str, str] = {}
    seeds: dict[tuple[int, str, str], int] = {}
    for row, (line, name, method) in enumerate(zip(sheet.lines, names, methods, strict=True)):
        if name in left_out:
            continue
        if len(meanings[name]) != 1:
            raise sheet.error(line.number, not_one_task(name, tasks))
        if (spelling := spellings.setdefault(_plainly(method), method)) != method:
            problem = f'"{method}" and "{spelling}" may be one method or two.'
            raise sheet.error(line.number, f"{problem} Spell them alike, or apart.")
        cell, seed = (meanings[name][0], method), line.values.get("seed")
        if seed and (earlier := seeds.setdefault((*cell, seed), line.number)) != line.number:
            raise sheet.error(
                line.number, f"seed {seed} of {method} on {name} is on line {earlier} too. Give one row a seed."
            )
        rows[cell].append(row)
    for (_, method), own in rows.items():
        _check_all_are_seeds(sheet, [sheet.lines[row] for row in own])
        found = re.fullmatch(rf"(?:(.+?)[\W_]+)?{_STATISTIC}\W*", method, re.IGNORECASE)
        # A method may have such a name, but one of a single row beside its namesake, or unnamed, is a summary.
        if found and len(own) == 1 and (not found[1] or sum(name.startswith(found[1]) for name in set(methods)) > 1):
            raise sheet.error(sheet.lines[own[0]].number, f'"{method}" {_IS_SUMMARY}')
    if left_out:
        say(f"{sheet.path}: the rows of {', '.join(left_out):.200} are left out, since --task names other tasks.")
    return rows

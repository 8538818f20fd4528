"""Results from outside toddle, such as PPO's seeds, as cells of a study."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from toddle.core import limits
from toddle.core.console import say
from toddle.core.errors import InputError, suggest
from toddle.experiments.study.design import Design, OutsideCell, StudyTask
from toddle.experiments.study.file import RETURN
from toddle.experiments.study.grid import Grid
from toddle.experiments.study.spreadsheet import Sheet

_COLUMNS = ("task", "method", "score")


def tasks_called(name: str, tasks: Sequence[StudyTask]) -> list[int]:
    """The tasks that `name` may mean: by their label, or else by their id, with or without its module."""
    spellings = [(task.label, task.heading, task.spec.name, task.spec.identity.member) for task in tasks]
    for kind in zip(*spellings, strict=True):
        if found := [index for index, spelling in enumerate(kind) if spelling.casefold() == name.casefold()]:
            return found
    return []


def not_one_task(name: str, tasks: Sequence[StudyTask]) -> str:
    """What to say of a name that means no task of the study, or several."""
    if found := tasks_called(name, tasks):
        return f'"{name}" could be {" or ".join(repr(tasks[index].label) for index in found)}. Write one of those.'
    return f'the study has no task "{name:.80}". {suggest(name, [task.label for task in tasks])}'


def outside_cells(grid: Grid, design: Design) -> list[OutsideCell]:
    """A cell for each task and method in the study's `outside` file."""
    if grid.source.file.outside is None:
        return []
    sheet = Sheet(Path(grid.reader.beside_file(str(grid.source.file.outside))).expanduser(), _COLUMNS)
    if len(sheet.lines) > limits.MAX_REPEATS:
        raise InputError(f"{sheet.path} has {len(sheet.lines):,} rows; the limit is {limits.MAX_REPEATS:,}.")
    first, *others = (metric.removeprefix("-") for metric in design.metrics)
    columns = {name: sheet.numbers(name.casefold()) for name in others if name.casefold() in sheet.columns}
    columns[first] = sheet.numbers("score")
    taken = {name for index, cell in enumerate(design.cells) for name in (cell.label, design.heading(index))}
    cells = [
        OutsideCell(
            label=f"{method} (outside)" if method in taken else method,
            task=task,
            varied={},
            baseline=method == grid.outside_baseline,
            method=method,
            scores={name: [values[row] for row in rows] for name, values in columns.items()},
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


def _plainly(method: str) -> str:
    """The name without what differs when it is typed twice: case, width, spaces and a last full stop."""
    return "".join(unicodedata.normalize("NFKC", method).casefold().split()).rstrip(".,;")


def _rows_by_cell(sheet: Sheet, tasks: list[StudyTask], narrowed: bool) -> dict[tuple[int, str], list[int]]:
    """If `--task` has `narrowed` the study, the rows of other tasks are left out."""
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
            raise sheet.error(line, not_one_task(name, tasks))
        if (spelling := spellings.setdefault(_plainly(method), method)) != method:
            raise sheet.error(
                line, f'"{method}" and "{spelling}" may be one method or two. Spell them alike, or apart.'
            )
        cell, seed = (meanings[name][0], method), line.values.get("seed")
        if seed and (earlier := seeds.setdefault((*cell, seed), line.number)) != line.number:
            raise sheet.error(line, f"seed {seed} of {method} on {name} is on line {earlier} too. Give one row a seed.")
        rows[cell].append(row)
    if left_out:
        say(f"{sheet.path}: the rows of {', '.join(left_out):.200} are left out, since --task names other tasks.")
    return rows

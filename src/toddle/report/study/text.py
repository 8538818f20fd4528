"""A study in words and one table, for terminals, notebooks and its page."""

from collections.abc import Callable, Sequence
from functools import partial
from html import escape

from toddle.analysis.comparisons import repeats_needed
from toddle.analysis.wording import briefly, counted, number, percent, with_interval
from toddle.studies.design.file import RETURN
from toddle.studies.design.stored import Design
from toddle.studies.results.records import Estimate, Forecast, StudySummary, TimeToSolve, rankings

TextTable = list[list[str]]
_MOST_ROWS, _MOST_METHODS = 60, 8


def measure_name(metric: str) -> str:
    return "Champion's score" if metric == RETURN else metric.removeprefix("-")


def _scored(cell: Estimate, failed_champions: int) -> str:
    if cell["iqm"] is None and failed_champions:
        return f"{failed_champions:,} of {len(cell['scores']):,} fail"
    return with_interval(cell["iqm"], cell["low"], cell["high"]) if cell["scores"] else "no result"


def _or_blank(value: float | None, write: Callable[[float], str]) -> str:
    return "" if value is None else write(value)


def _solved(time: TimeToSolve | None) -> str:
    return f"{time['solved']:,} of {time['solved'] + time['censored']:,}" if time else ""


def _median(time: TimeToSolve | None) -> str:
    if time is None:
        return ""
    if time["median"] is None:
        return "over the budget"
    if time["high"] is None:
        return f"{number(time['median'])} ({number(time['low'])} or more)"
    return with_interval(time["median"], time["low"], time["high"])


def _capacity(measured: float | None, shuffled: float | None) -> str:
    return "" if measured is None else f"{number(measured, 3)} ({number(shuffled, 2)})"


def cell_grid(design: Design, summary: StudySummary, indices: Sequence[int], names: Sequence[str]) -> TextTable:
    """Return a header, and a row for each of the cells. A column that none of them has is left out."""
    cells, repeated = [summary["cells"][index] for index in indices], design.seeds > 1
    columns = {"Cell": list(names)}
    for ranking in rankings(summary):
        title = f"{measure_name(ranking['metric'])}, IQM" if repeated else measure_name(ranking["metric"])
        columns[title] = [
            _scored(ranking["cells"][index], cell.get("failed_champions", 0))
            for index, cell in zip(indices, cells, strict=True)
        ]
    optional = {"Tuned to": [cell.get("tuned") or "" for cell in cells]}
    if any(cell.get("outside") for cell in cells):
        optional["Repeats"] = [f"{len(cell['scores']):,}" for cell in cells]
    if design.fitted:
        optional["Networks"] = ["" if cell.get("outside") else f"{cell['options']['samples']:,}" for cell in cells]
    if any(cell.get("failure_share") for cell in cells):
        optional["Fresh episodes that fail"] = [_or_blank(cell.get("failure_share"), percent) for cell in cells]
    optional["Steps"] = [_or_blank(cell.get("search_steps"), briefly) for cell in cells]
    optional["Seconds"] = [_or_blank(cell.get("search_seconds"), partial(number, digits=3)) for cell in cells]
    optional["Networks that solve it"] = [_or_blank(cell.get("solving_share"), percent) for cell in cells]
    if repeated:
        optional["Repeats that solve it"] = [_solved(cell.get("time_to_solve")) for cell in cells]
        optional["Median episodes to solve"] = [_median(cell.get("time_to_solve")) for cell in cells]
    optional["PIC (shuffled)"] = [_capacity(cell.get("pic"), cell.get("pic_shuffled")) for cell in cells]
    optional["POIC (shuffled)"] = [_capacity(cell.get("poic"), cell.get("poic_shuffled")) for cell in cells]
    columns |= {title: texts for title, texts in optional.items() if any(texts)}
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def pooled(design: Design, summary: StudySummary, index: int) -> str | None:
    task, cells = summary["tasks"][index], len(design.groups[index])
    if task.get("pic") is None or cells < 2:
        return None
    return f"Pooled over the {cells} cells, PIC is {number(task['pic'])} and POIC {number(task['poic'], 3)}."


def _overview(design: Design, summary: StudySummary) -> tuple[list[str], TextTable]:
    sentences = [ranking["verdict"] for ranking in rankings(summary)]
    if 1 < len(summary["tasks"]) <= _MOST_ROWS:
        for index, task in enumerate(summary["tasks"]):
            parts = [f"{design.tasks[index].heading}:", task["verdict"], pooled(design, summary, index)]
            sentences.append(" ".join(filter(None, parts)))
    if design.seeds > 1 and len(methods := summary.get("aggregate", [])) > 1:
        best = sorted(methods, key=lambda each: -(each["iqm"] or 0))[:_MOST_METHODS]
        listed = "; ".join(f"{each['label']} {with_interval(each['iqm'], each['low'], each['high'])}" for each in best)
        sentences.append(f"Over all tasks, the interquartile mean of normalised scores is: {listed}.")
    shown = [index for task in summary["tasks"] for index in task["order"]][:_MOST_ROWS]
    if hidden := design.cell_count - len(shown):
        sentences.append(f"The table leaves out {counted(hidden, 'cell')}; cells.csv has them all.")
    return sentences, cell_grid(design, summary, shown, [design.name(index) for index in shown])


def _aligned(grid: TextTable) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in grid]


def lines(design: Design, summary: StudySummary) -> list[str]:
    sentences, grid = _overview(design, summary)
    played = f"{summary['total_episodes']:,} episodes and {summary['total_steps']:,} steps"
    for name, episodes in (("tuning", summary.get("tuning_episodes")), ("pilots", summary.get("pilot_episodes"))):
        played += f", after {episodes:,} episodes of {name}" if episodes else ""
    return [*sentences, "", *_aligned(grid), "", f"Search: {played}. The study took {summary['seconds']:,.1f} s."]


def html(design: Design, summary: StudySummary) -> str:
    sentences, (header, *rows) = _overview(design, summary)

    def each_in(tag: str, texts: Sequence[str]) -> str:
        return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)

    body = "".join(f"<tr>{each_in('td', row)}</tr>" for row in rows)
    return f"{each_in('p', sentences)}<table><tr>{each_in('th', header)}</tr>{body}</table>"


def _duration(bounds: Sequence[float]) -> str:
    size, unit = (3600, "hours") if bounds[1] >= 7200 else (60, "minutes") if bounds[1] >= 120 else (1, "s")
    return f"{' to '.join(dict.fromkeys(number(bound / size, 2) for bound in bounds))} {unit}"


def forecast_lines(forecast: Forecast) -> list[str]:
    grid = [["Cell", "Engine", "Time"]]
    grid += [[cell["label"], str(cell["options"]["engine"]), _duration(cell["seconds"])] for cell in forecast["cells"]]
    size = f"{counted(len(forecast['cells']), 'cell')} of {counted(forecast['seeds'], 'repeat')}"
    size += f", after {counted(forecast['tuning_runs'], 'tuning run')}" if forecast["tuning_runs"] else ""
    cost = f"{_duration(forecast['seconds'])} on this machine, and {number(forecast['bytes'] / 1e6, 2)} MB of disk"
    needed = repeats_needed(forecast["comparisons"]) if forecast["comparisons"] else 0
    text = [*_aligned(grid), "", f"{size}: about {cost}."]
    if choices := forecast["pilot_cells"]:
        text.append(f"Pilot guesses will choose which of {choices} cells take the place of those above.")
    if 1 < forecast["seeds"] < needed:
        text.append(f"No difference can be shown with fewer than {needed} repeats.")
    return text

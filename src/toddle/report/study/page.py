"""The page of a study: the verdict, then for each task its tables and figures."""

import shlex
from collections import defaultdict

from toddle.analysis.comparisons import LEVEL, chances_of_winning
from toddle.analysis.wording import counted, number, percent
from toddle.core.randomness import Stream, generator
from toddle.learning.settings import PPO
from toddle.report.command import option_words
from toddle.report.page import Code, Fact, Link, Note, Page, Part, Section, Table
from toddle.report.study import curves, scores
from toddle.report.study.scores import aggregate_figure, profile_figure, results_figure
from toddle.report.study.text import cell_grid, measure_name, pooled
from toddle.report.study.view import TaskView
from toddle.report.subject import Subject
from toddle.report.text import engine_note
from toddle.studies.design.entries import MODELS
from toddle.studies.design.file import RETURN, StudyFile
from toddle.studies.design.stored import Design
from toddle.studies.playing.sizing import MOST_DRAWN_TASKS
from toddle.studies.results.overview import across_tasks, overview
from toddle.studies.results.records import Ranking, StudySummary, ahead_and_behind, rankings, winning_chance
from toddle.studies.results.rows import Results
from toddle.studies.results.summary import summary_so_far
from toddle.studies.results.tables import policy_file, table_names, tuning_rows

_MOST_ROWS = 15
_FEW_REPEATS = 3


def page(subject: Subject) -> Page:
    results = Results(subject.store)
    design, summary = results.design, summary_so_far(results)
    others = [Note(ranking["verdict"]) for ranking in summary["other_metrics"]]
    sections = [Section("", [*others, _method(design), *_failures(summary)])]
    if glance := list(filter(None, _glance(results, summary))):
        sections.append(Section("At a glance", glance))
    for index, task in enumerate(summary["tasks"]):
        sections.append(_task(TaskView(results, index, results.played(task["order"])), summary))
    files = Table((), [[Link(f"{name}.csv", f"{name}.csv") for name in table_names(design, summary)]])
    latex = "For a paper, this writes the results as a LaTeX table:", Code("toddle export RUN --out table.tex")
    sections.append(Section("The data", [files, *latex, Code(design.text) if design.text else None]))
    return Page(design.title, summary["verdict"], _facts(design, summary), sections, _command(design))


def _glance(results: Results, summary: StudySummary) -> list[Part | None]:
    design = results.design
    parts: list[Part | None] = []
    if len(design.tasks) > 1 or design.outside or design.command == "guess":
        measure = "Return" if summary["metric"] == RETURN else measure_name(summary["metric"])
        parts.append(results_figure(overview(results, summary), measure))
    if design.seeds > 1 and (summed := across_tasks(results)):
        parts += [aggregate_figure(summed), profile_figure(summed)]
    return [*parts, scores.task_grid(design, summary), None if design.pilots else scores.ranked_grid(results)]


def _facts(design: Design, summary: StudySummary) -> list[Fact]:
    compared = [each for ranking in rankings(summary) for each in ranking["comparisons"]]
    outside = f", and {counted(len(design.outside), 'outside cell')}" if design.outside else ""
    facts = [Fact("Cells", f"{len(design.cells):,}", f"{counted(design.seeds, 'repeat')} of each{outside}")]
    if compared and design.seeds > 1:
        found = sum(each["different"] for each in compared)
        facts.append(Fact("Differences found", f"{found:,}", f"in {counted(len(compared), 'comparison')}"))
    return [
        *facts,
        Fact("Episodes of search", f"{summary['total_episodes']:,}", counted(summary["total_steps"], "step")),
        Fact("Time", f"{number(summary['seconds'], 3)} s", f"seed {design.seed}"),
    ]


def _method(design: Design) -> str:
    commands = dict.fromkeys("train" if cell.resolved.method == PPO else design.command for cell in design.cells)
    text = f"Each repeat is a whole {' or '.join(commands)} run, whose champion is scored on fresh episodes."
    if design.command == "guess" and len(sizes := {cell.resolved.samples for cell in design.cells}) == 1:
        text += f" It tries {counted(sizes.pop(), 'network')}."
    if design.seeds == 1:
        return f"{text} With one repeat a cell, no cell can be shown to beat another."
    return (
        f"{text} IQM is the interquartile mean of those scores: the mean of the middle half. Ranges are 95% intervals. "
        "Cells on one task are compared by a rank test, corrected so that identical cells would show any difference "
        f"in at most {LEVEL:.0%} of studies."
    )


def _failures(summary: StudySummary) -> list[Note]:
    notes = [Note(f"“{cell['label']}” failed. {cell['error']}") for cell in summary["cells"] if cell["error"]]
    if failed := sum(cell.get("failed_champions", 0) for cell in summary["cells"]):
        text = f"{counted(failed, 'champion')} had fresh episodes fail on numbers that were not finite. They rank "
        text += "below every champion that never failed, the fewest failures first. repeats.csv counts the failures."
        notes.append(Note(text))
    return notes


def _task(view: TaskView, summary: StudySummary) -> Section:
    design, ranked = view.design, rankings(summary)
    parts: list[Part | None] = []
    if len(design.tasks) > 1:
        parts += [ranking["tasks"][view.task]["verdict"] for ranking in ranked]
    if summary["tasks"][view.task]["order"]:
        parts += [_cell_table(view, summary), pooled(design, summary, view.task)]
    parts += [*_tuning_table(view, summary), *_pilot_table(view)]
    parts += _engine_notes(view)
    if view.order and view.task < MOST_DRAWN_TASKS:
        parts += [scores.solving_heatmap(view, summary), *_figures(view, ranked)]
    if design.seeds > 1:
        parts += [part for ranking in ranked for part in _comparison_table(view, ranking)]
        parts += _few_repeats_table(view, ranked)
    return Section(design.tasks[view.task].label, parts)


def _engine_notes(view: TaskView) -> list[Part | None]:
    """Return a note for each engine of the task. Cells share an engine, so the last cell has the longest audit."""
    cells = view.design.cells
    last = {cells[cell].resolved.engine: cell for cell in view.design.groups[view.task]}
    return [engine_note(cells[cell].engine_choice.reason, view.results.audit(cell)) for cell in last.values()]


def _figures(view: TaskView, ranked: list[Ranking]) -> list[Part | None]:
    figures: list[Part | None] = [
        draw(view, ranking, f"{name}-by-metric-{place}" if place else name)
        for name, draw in (("scores", scores.violins), ("heatmap", scores.heatmap))
        for place, ranking in enumerate(ranked)
    ]
    figures.append(curves.progress(view))
    if view.design.seeds > 1:
        figures += [curves.solving(view), curves.mean_curves(view), curves.every_repeat(view)]
    return figures


def _command(design: Design) -> str | None:
    if design.source is None:
        return None
    words = ["toddle", "study", design.source, "--seed", str(design.seed), "--seeds", str(design.seeds)]
    options, engines = dict(design.overrides), {cell.resolved.engine for cell in design.cells}
    if len(engines) == 1 and all(cell.engine_choice.reason for cell in design.cells):
        options["engine"] = engines.pop()  # With more repeats than it began with, `auto` might compile.
    if isinstance(options.get("task"), list):
        words += [word for task in options.pop("task") for word in ("--task", task)]
    keys = design.given_keys | ({"speeds": ",".join(map("{:g}".format, design.speeds))} if design.speeds else {})
    return shlex.join([*words, *option_words(StudyFile, keys), *option_words(MODELS[design.command], options)])


def _cell_table(view: TaskView, summary: StudySummary) -> Table:
    design, order = view.design, summary["tasks"][view.task]["order"]
    names = [design.cell(cell).label + (" (baseline)" if design.cell(cell).baseline else "") for cell in order]
    header, *rows = cell_grid(design, summary, order, names)
    links = {cell: Link(f"cell-{cell}.json", policy_file(cell)) for cell in view.order}
    return Table([*header, "Best policy"], [[*row, links.get(cell, "")] for row, cell in zip(rows, order, strict=True)])


def _tuning_table(view: TaskView, summary: StudySummary) -> list[Part]:
    rows = [
        [row["label"], row["candidate"], f"{row['repeats']:,}", number(row["iqm"]), "winner" if row["winner"] else ""]
        for row in tuning_rows(view.results, summary)
        if row["cell"] in view.design.groups[view.task]
    ]
    text = (
        "Tuning, on seeds of its own. A winner's score here includes the luck of being chosen. A tuned cell counts as "
        "beaten only if all its candidates are."
    )
    return [text, Table(("Cell", "Candidate", "Runs", "IQM", ""), rows)] if rows else []


def _pilot_table(view: TaskView) -> list[Part]:
    own = [pilot for pilot in view.design.pilots if pilot.task == view.task and pilot.networks]
    rows = [[each.label, number(each.best_score), str(each.best_episodes), "kept" * each.kept] for each in own]
    if not rows:
        return []
    text = (
        f"The most promising cells, by {counted(own[0].networks, 'pilot guess', 'pilot guesses')} in each. These "
        "scores include luck, and count toward nothing else on this page."
    )
    return [text, Table(("Cell", "Best pilot's score", "Its episodes", ""), rows[:_MOST_ROWS])]


def _comparison_table(view: TaskView, ranking: Ranking) -> list[Part]:
    """List the clearest comparisons, each with the likelier winner first."""
    own = [each for each in ranking["comparisons"] if view.design.cell(each["a"]).task == view.task]
    rows = []
    for each in sorted(own, key=lambda each: (each["p"], -abs(each["probability"] - 0.5)))[:_MOST_ROWS]:
        names = map(view.label, ahead_and_behind(each))
        finding = "different" if each["different"] else "no difference found"
        rows.append([*names, percent(winning_chance(each)), number(each["p"], 2), finding])
    if not rows:
        return []
    text = f"By {measure_name(ranking['metric']).lower()}, "
    text += f"the clearest {len(rows)} of {len(own):,} comparisons." if len(own) > len(rows) else "every comparison."
    if seen := ranking["tasks"][view.task]["detectable"]:
        text += f" A true chance under {percent(seen['probability'])} may well go unseen with this many repeats."
    return [text, Table(("A", "B", "Chance that a repeat of A beats one of B", "Corrected p", "Finding"), rows)]


def _few_repeats_table(view: TaskView, ranked: list[Ranking]) -> list[Part]:
    """Show which cell a study of three repeats would have picked: within each variant, if each has several cells."""
    results, rivals = view.results, defaultdict(list)
    for cell in sorted(view.order):
        rivals[view.design.cells[cell].varied.get("variant")].append(cell)
    groups = list(rivals.values()) if min(map(len, rivals.values()), default=0) > 1 else [sorted(view.order)]
    if len(view.order) < 2 or min(map(results.repeats, view.order)) < 10:
        return []
    random, rows = generator(results.design.seed, Stream.ANALYSIS), []
    for group in groups:
        chances = [
            chances_of_winning([results.sample(cell, ranking["metric"]).merits for cell in group], _FEW_REPEATS, random)
            for ranking in ranked
        ]
        rows += [[view.label(cell), *map("{:.0%}".format, row)] for cell, *row in zip(group, *chances, strict=True)]
    among = " of its variant" if len(groups) > 1 else ""
    small = f"a study of only {_FEW_REPEATS} of these repeats"
    text = f"How often each cell would have had the best mean{among} in {small}."
    return [text, Table(["Cell", *(measure_name(ranking["metric"]) for ranking in ranked)], rows)]

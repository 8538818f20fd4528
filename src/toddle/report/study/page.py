"""The page of a study: the verdict, then for each task its table and figures."""

import shlex

from toddle.analysis.comparisons import LEVEL
from toddle.analysis.wording import counted, number
from toddle.report.command import option_words
from toddle.report.engine import engine_note
from toddle.report.page import Code, Fact, Link, Note, Page, Part, Section, Table
from toddle.report.study import curves, scores, tables
from toddle.report.study import overview as study_overview
from toddle.report.study import text as study_text
from toddle.report.study.files import table_names
from toddle.report.study.view import TaskView
from toddle.report.subject import Subject
from toddle.studies.design.entries import MODELS
from toddle.studies.design.file import StudyFile
from toddle.studies.design.stored import Design
from toddle.studies.playing.sizing import MOST_DRAWN_TASKS
from toddle.studies.results import records
from toddle.studies.results.across_tasks import across_tasks
from toddle.studies.results.overview import overview
from toddle.studies.results.records import Ranking, StudySummary
from toddle.studies.results.rows import Results
from toddle.studies.results.summary import summary_so_far


def page(subject: Subject) -> Page:
    results = Results(subject.store)
    design, summary = results.design, summary_so_far(results)
    others = [ranking["verdict"] for ranking in summary["other_metrics"]]
    sections = [Section("", [*map(Note, others), _method(design), *_failures(summary)])]
    if glance := list(filter(None, _glance(results, summary))):
        sections.append(Section("At a glance", glance))
    for index, task in enumerate(summary["tasks"]):
        sections.append(_task(TaskView(results, index, results.played(task["order"])), summary))
    files: list[Part] = [Table((), [[Link(f"{name}.csv", f"{name}.csv") for name in table_names(design, summary)]])]
    files += ["For a paper, this writes the results as a LaTeX table:", Code("toddle export RUN --out table.tex")]
    sections.append(Section("The data", files + ([Code(design.text)] if design.text else [])))
    return Page(design.title, summary["verdict"], _facts(design, summary), sections, _command(design))


def _glance(results: Results, summary: StudySummary) -> list[Part | None]:
    design = results.design
    parts: list[Part | None] = []
    if len(design.tasks) > 1 or design.outside or design.command == "guess":
        measure = "Return" if summary["metric"] == "return" else study_text.measure_name(summary["metric"])
        parts.append(study_overview.results_figure(overview(results, summary), measure))
    if design.seeds > 1 and (summed := across_tasks(results)):
        parts += [study_overview.aggregate_figure(summed), study_overview.profile_figure(summed)]
    return [*parts, scores.task_grid(results, summary), None if design.pilots else scores.ranked_grid(results)]


def _facts(design: Design, summary: StudySummary) -> list[Fact]:
    compared = [each for ranking in records.rankings(summary) for each in ranking["comparisons"]]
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
    text = f"Each repeat is a whole {design.command} run, whose champion is scored on fresh episodes."
    if design.command == "guess" and len(sizes := {cell.options["samples"] for cell in design.cells}) == 1:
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
        notes.append(
            Note(
                f"{counted(failed, 'champion')} had fresh episodes fail on numbers that were not finite. They rank "
                "below every champion that never failed, the fewest failures first. repeats.csv counts the failures."
            )
        )
    return notes


def _task(view: TaskView, summary: StudySummary) -> Section:
    design, rankings = view.results.design, records.rankings(summary)
    parts: list[Part | None] = []
    if len(design.tasks) > 1:
        parts += [ranking["tasks"][view.task]["verdict"] for ranking in rankings]
    if summary["tasks"][view.task]["order"]:
        parts += [tables.cell_table(view, summary), study_text.pooled(design, summary, view.task)]
    parts += [*tables.tuning_table(view, summary), *tables.pilot_table(view, summary)]
    parts += _engine_notes(view)
    if view.order and view.task < MOST_DRAWN_TASKS:
        parts += [scores.solving_heatmap(view, summary), *_figures(view, rankings)]
    if design.seeds > 1:
        parts += [part for ranking in rankings for part in tables.comparison_table(view, ranking)]
        parts += tables.few_repeats_table(view, rankings)
    return Section(design.tasks[view.task].label, parts)


def _engine_notes(view: TaskView) -> list[Part | None]:
    """One note for each engine of the task. Its cells share an engine, so the last has the longest audit."""
    results = view.results
    last = {results.design.cells[cell].options["engine"]: cell for cell in results.design.groups[view.task]}
    return [engine_note(results.design.cells[cell].engine_choice.reason, results.audit(cell)) for cell in last.values()]


def _figures(view: TaskView, rankings: list[Ranking]) -> list[Part | None]:
    names = [(f"-by-metric-{place}" if place else "") for place in range(len(rankings))]
    figures: list[Part | None] = []
    figures += [scores.violins(view, ranking, f"scores{name}") for ranking, name in zip(rankings, names, strict=True)]
    figures += [scores.heatmap(view, ranking, f"heatmap{name}") for ranking, name in zip(rankings, names, strict=True)]
    figures.append(curves.progress(view))
    if view.results.design.seeds > 1:
        figures += [curves.solving(view), curves.mean_curves(view), curves.every_repeat(view)]
    return figures


def _command(design: Design) -> str | None:
    if design.source is None:
        return None
    words = ["toddle", "study", design.source, "--seed", str(design.seed), "--seeds", str(design.seeds)]
    options = dict(design.overrides)
    if isinstance(options.get("task"), list):
        words += [word for task in options.pop("task") for word in ("--task", task)]
    keys = design.given_keys | ({"speeds": ",".join(map("{:g}".format, design.speeds))} if design.speeds else {})
    return shlex.join([*words, *option_words(StudyFile, keys), *option_words(MODELS[design.command], options)])

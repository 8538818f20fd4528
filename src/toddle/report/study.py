"""The page of a study: the verdict, then for each task its table and figures."""

import shlex
from collections import defaultdict

from toddle.analysis.comparisons import LEVEL, chances_of_winning
from toddle.analysis.wording import counted, number, percent
from toddle.core.randomness import Stream, generator
from toddle.experiments.study import records
from toddle.experiments.study.across_tasks import across_tasks
from toddle.experiments.study.design import Design
from toddle.experiments.study.entries import MODELS
from toddle.experiments.study.file import StudyFile
from toddle.experiments.study.overview import overview
from toddle.experiments.study.records import Ranking, StudySummary
from toddle.experiments.study.results import Results
from toddle.experiments.study.summary import summary_so_far
from toddle.experiments.study.tables import pilot_rows, tuning_rows
from toddle.report import study_curves as curves
from toddle.report import study_overview, study_text
from toddle.report import study_scores as scores
from toddle.report.command import option_words
from toddle.report.engine import engine_note
from toddle.report.page import Code, Fact, Link, Note, Page, Part, Section, Table
from toddle.report.study_files import policy_file, table_names
from toddle.report.study_view import TaskView
from toddle.report.subject import Subject

_MOST_DRAWN_TASKS = 8
_MOST_COMPARISONS = 15
_FEW_REPEATS = 3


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
        parts += [_cells(view, summary), study_text.pooled(summary["tasks"][view.task])]
    parts += [*_tuning(view, summary), *_pilots(view, summary)]
    parts += _engine_notes(view)
    if view.order and view.task < _MOST_DRAWN_TASKS:
        parts += [scores.solving_heatmap(view, summary), *_figures(view, rankings)]
    if design.seeds > 1:
        parts += [part for ranking in rankings for part in _comparisons(view, ranking)]
        parts += _few_repeats(view, rankings)
    return Section(design.tasks[view.task].label, parts)


def _engine_notes(view: TaskView) -> list[Part | None]:
    """One note for each engine of the task. Its cells share an engine, so the last has the longest audit."""
    results = view.results
    last = {results.design.cells[cell].options["engine"]: cell for cell in results.design.groups[view.task]}
    return [engine_note(results.design.cells[cell].engine_choice.reason, results.audit(cell)) for cell in last.values()]


def _cells(view: TaskView, summary: StudySummary) -> Table:
    design = view.results.design
    order = summary["tasks"][view.task]["order"]
    names = [design.cell(cell).label + (" (baseline)" if design.cell(cell).baseline else "") for cell in order]
    header, *rows = study_text.table(design, summary, order, names)
    links: list[Link | str] = [
        Link(f"cell-{cell}.json", policy_file(cell)) if cell in view.order else "" for cell in order
    ]
    return Table([*header, "Best policy"], [[*row, link] for row, link in zip(rows, links, strict=True)])


def _tuning(view: TaskView, summary: StudySummary) -> list[Part]:
    rows = [
        [row["label"], row["candidate"], f"{row['repeats']:,}", number(row["iqm"]), "winner" if row["winner"] else ""]
        for row in tuning_rows(view.results, summary)
        if row["cell"] in view.results.design.groups[view.task]
    ]
    text = (
        "Tuning, on seeds of its own. A winner's score here includes the luck of being chosen. A tuned cell counts as "
        "beaten only if all its candidates are."
    )
    return [text, Table(("Cell", "Candidate", "Runs", "IQM", ""), rows)] if rows else []


def _pilots(view: TaskView, summary: StudySummary) -> list[Part]:
    label = view.results.design.tasks[view.task].label
    own = [row for row in pilot_rows(view.results, summary) if row["task"] == label and row["networks"]]
    rows = [[row["label"], number(row["best_score"]), f"{row['best_episodes']}", "kept" * row["kept"]] for row in own]
    if not rows:
        return []
    text = (
        f"The most promising cells, by {counted(own[0]['networks'], 'pilot guess', 'pilot guesses')} in each. These "
        "scores include luck, and count toward nothing else on this page."
    )
    return [text, Table(("Cell", "Best pilot's score", "Its episodes", ""), rows[:_MOST_COMPARISONS])]


def _figures(view: TaskView, rankings: list[Ranking]) -> list[Part | None]:
    names = [(f"-by-metric-{place}" if place else "") for place in range(len(rankings))]
    figures: list[Part | None] = []
    figures += [scores.violins(view, ranking, f"scores{name}") for ranking, name in zip(rankings, names, strict=True)]
    figures += [scores.heatmap(view, ranking, f"heatmap{name}") for ranking, name in zip(rankings, names, strict=True)]
    figures.append(curves.progress(view))
    if view.results.design.seeds > 1:
        figures += [curves.solving(view), curves.mean_curves(view), curves.every_repeat(view)]
    return figures


def _comparisons(view: TaskView, ranking: Ranking) -> list[Part]:
    """The clearest ones, each turned so that the likelier winner comes first."""
    own = [each for each in ranking["comparisons"] if view.results.design.cell(each["a"]).task == view.task]
    rows = []
    for each in sorted(own, key=lambda each: (each["p"], -abs(each["probability"] - 0.5)))[:_MOST_COMPARISONS]:
        pair = (each["a"], each["b"]) if each["probability"] >= 0.5 else (each["b"], each["a"])
        chance = percent(max(each["probability"], 1 - each["probability"]))
        finding = "different" if each["different"] else "no difference found"
        rows.append([*map(view.label, pair), chance, number(each["p"], 2), finding])
    if not rows:
        return []
    text = f"By {study_text.measure_name(ranking['metric']).lower()}, "
    text += f"the clearest {len(rows)} of {len(own):,} comparisons." if len(own) > len(rows) else "every comparison."
    if seen := ranking["tasks"][view.task]["detectable"]:
        text += f" A true chance under {percent(seen['probability'])} may well go unseen with this many repeats."
    return [text, Table(("A", "B", "Chance that a repeat of A beats one of B", "Corrected p", "Finding"), rows)]


def _few_repeats(view: TaskView, rankings: list[Ranking]) -> list[Part]:
    """Which cell a study of three repeats would have picked: within each variant, if each has several cells."""
    results, rivals = view.results, defaultdict(list)
    for cell in sorted(view.order):
        rivals[results.design.cells[cell].varied.get("variant")].append(cell)
    groups = list(rivals.values()) if min(map(len, rivals.values()), default=0) > 1 else [sorted(view.order)]
    if len(view.order) < 2 or min(map(results.repeats, view.order)) < 10:
        return []
    random, rows = generator(results.design.seed, Stream.ANALYSIS), []
    for group in groups:
        chances = [
            chances_of_winning([results.sample(cell, ranking["metric"]).merits for cell in group], _FEW_REPEATS, random)
            for ranking in rankings
        ]
        rows += [
            [view.label(cell), *(f"{each:.0%}" for each in row)] for cell, *row in zip(group, *chances, strict=True)
        ]
    among = " of its variant" if len(groups) > 1 else ""
    text = (
        f"How often each cell would have had the best mean{among} in a study of only {_FEW_REPEATS} of these repeats."
    )
    return [text, Table(["Cell", *(study_text.measure_name(ranking["metric"]) for ranking in rankings)], rows)]


def _command(design: Design) -> str | None:
    if design.source is None:
        return None
    words = ["toddle", "study", design.source, "--seed", str(design.seed), "--seeds", str(design.seeds)]
    options = dict(design.overrides)
    if isinstance(options.get("task"), list):
        words += [word for task in options.pop("task") for word in ("--task", task)]
    keys = design.given_keys | ({"speeds": ",".join(map("{:g}".format, design.speeds))} if design.speeds else {})
    return shlex.join([*words, *option_words(StudyFile, keys), *option_words(MODELS[design.command], options)])

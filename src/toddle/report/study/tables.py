"""The tables on a study's page, for one task."""

from collections import defaultdict

from toddle.analysis.comparisons import chances_of_winning
from toddle.analysis.wording import counted, number, percent
from toddle.core.randomness import Stream, generator
from toddle.report.page import Link, Part, Table
from toddle.report.study import text as study_text
from toddle.report.study.files import policy_file
from toddle.report.study.view import TaskView
from toddle.studies.results.records import Ranking, StudySummary
from toddle.studies.results.tables import pilot_rows, tuning_rows

_MOST_ROWS = 15
_FEW_REPEATS = 3


def cell_table(view: TaskView, summary: StudySummary) -> Table:
    design = view.results.design
    order = summary["tasks"][view.task]["order"]
    names = [design.cell(cell).label + (" (baseline)" if design.cell(cell).baseline else "") for cell in order]
    header, *rows = study_text.table(design, summary, order, names)
    links: list[Link | str] = [
        Link(f"cell-{cell}.json", policy_file(cell)) if cell in view.order else "" for cell in order
    ]
    return Table([*header, "Best policy"], [[*row, link] for row, link in zip(rows, links, strict=True)])


def tuning_table(view: TaskView, summary: StudySummary) -> list[Part]:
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


def pilot_table(view: TaskView, summary: StudySummary) -> list[Part]:
    label = view.results.design.tasks[view.task].label
    own = [row for row in pilot_rows(view.results, summary) if row["task"] == label and row["networks"]]
    rows = [[row["label"], number(row["best_score"]), f"{row['best_episodes']}", "kept" * row["kept"]] for row in own]
    if not rows:
        return []
    text = (
        f"The most promising cells, by {counted(own[0]['networks'], 'pilot guess', 'pilot guesses')} in each. These "
        "scores include luck, and count toward nothing else on this page."
    )
    return [text, Table(("Cell", "Best pilot's score", "Its episodes", ""), rows[:_MOST_ROWS])]


def comparison_table(view: TaskView, ranking: Ranking) -> list[Part]:
    """The clearest ones, each turned so that the likelier winner comes first."""
    own = [each for each in ranking["comparisons"] if view.results.design.cell(each["a"]).task == view.task]
    rows = []
    for each in sorted(own, key=lambda each: (each["p"], -abs(each["probability"] - 0.5)))[:_MOST_ROWS]:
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


def few_repeats_table(view: TaskView, rankings: list[Ranking]) -> list[Part]:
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

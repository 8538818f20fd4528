"""What a guess study shows of one task: whether guessing solves it, what the baselines score, and if it saw enough."""

import numpy as np

from toddle.analysis.records import known
from toddle.analysis.scores import mean_interval, reaches
from toddle.analysis.wording import counted, number
from toddle.studies.results.records import BaselineScore, BaselineScores
from toddle.studies.results.rows import Results

_EASY = ("trivial", "solved")
ENOUGH_NETWORKS = 3000
"""If 1 network in 1,000 solves a task, so many guesses include one with a chance of 95%."""
_TELLING_PILOT_EPISODES = 7


def solving_cells(results: Results, cells: list[int]) -> list[int]:
    """Return the cells in which fresh episodes show, for most repeats, that guessing is enough.

    Many cells give many chances of a false claim, so a lone repeat counts only if its replication did not fail.
    """
    findings = {cell: results.tables[cell]["finding"].tolist() for cell in results.played(cells)}
    return [
        cell
        for cell, found in findings.items()
        if 2 * sum(each in _EASY for each in found) > len(found)
        and (len(found) > 1 or 0 not in results.tables[cell].get("replicated", ()))
    ]


def top_cell(results: Results, order: list[int]) -> int:
    """Return the cell in which guessing does best. `order` holds the task's played cells, best first."""
    solving = solving_cells(results, order)
    return max(solving, key=lambda cell: results.tables[cell]["solving_share"].mean(), default=order[0])


def baseline_scores(results: Results, cells: list[int]) -> BaselineScores:
    """Pool the baselines, which every repeat plays anew. A lone repeat keeps its own interval."""
    tables = [results.tables[cell] for cell in cells]

    def pooled(name: str) -> BaselineScore:
        means = np.concatenate([table[name] for table in tables])
        if len(means) == 1:
            values = [tables[0].get(name + end, [np.nan])[0] for end in ("", "_low", "_high")]
        else:
            values = list(mean_interval(means[np.isfinite(means)]))
        score, low, high = map(known, values)
        return BaselineScore(score=score, low=low, high=high)

    return BaselineScores(random=pooled("random_actions"), constant=pooled("constant_actions"))


def too_little(results: Results, order: list[int]) -> str | None:
    """Return why a study that was sized to a time cannot tell whether guessing is enough, or None if it can."""
    design, cells = results.design, results.played(order)
    if not (design.fitted and cells) or solving_cells(results, cells):
        return None
    task, findings = design.cells[cells[0]].task, set(results.tables[cells[0]]["finding"].tolist())
    threshold = design.tasks[task].spec.threshold
    if findings <= {"better", "failed"}:
        return None
    if any("unconfirmed" in results.tables[cell]["finding"] for cell in cells):
        return "a champion may solve the task, but has played too few episodes to show it"
    for pilot in design.pilots:
        telling = pilot.task == task and pilot.best_episodes >= _TELLING_PILOT_EPISODES
        if telling and threshold is not None and pilot.best_score is not None and reaches(pilot.best_score, threshold):
            return f"a pilot guess in “{pilot.label}” scored {number(pilot.best_score)}, but no later one was shown to"
    networks = sum(design.cells[cell].resolved.samples * results.repeats(cell) for cell in cells)
    if networks < ENOUGH_NETWORKS:
        return f"only {counted(networks, 'network was', 'networks were')} tried, and it takes {ENOUGH_NETWORKS:,}"
    return None


def describe(results: Results, order: list[int], labels: dict[int, str]) -> str:
    """Return the verdict's sentences on guessing. `order` holds the task's played cells, best first."""
    text, design = _finding(results, order, labels), results.design
    if doubt := too_little(results, order):
        text = f"Too little to tell: {doubt}. Raise {'--fit-seconds' if design.speeds else '--samples'}. {text}"
    pilots = [pilot for pilot in design.pilots if pilot.task == design.cells[order[0]].task]
    if not all(pilot.kept for pilot in pilots):
        kept = f"{sum(pilot.kept for pilot in pilots)} of the {len(pilots)} cells"
        text += f" Pilot guesses chose {kept}." if pilots[0].networks else f" There was time for only {kept}."
    if "baseline" not in text and "trivial" not in results.tables[top_cell(results, order)]["finding"]:
        baselines = baseline_scores(results, order)
        random, constant = number(baselines["random"]["score"]), number(baselines["constant"]["score"])
        text += f" Random actions score {random}, and the best constant action {constant}."
    return text


def _finding(results: Results, order: list[int], labels: dict[int, str]) -> str:
    """Return the verdict of a typical repeat of the cell in which guessing does best."""
    solving, cell = solving_cells(results, order), top_cell(results, order)
    table = results.tables[cell]
    fitting = [row for row in table["score"].argsort() if (table["finding"][row] in _EASY) == bool(solving)]
    if not fitting:
        return f"No cell is shown to solve the task. {labels[cell]} seemed to, but not on a second set of episodes."
    typical = str(table["verdict"][fitting[len(fitting) // 2]])
    if len(order) == 1 or (solving and "trivial" in table["finding"]):
        return typical
    # A cell's first repeat has NaN here if it was spared the further episodes that a claim needs.
    spared = any(np.isnan(results.tables[other].get("replicated", [0])[0]) for other in order)
    if solving and results.design.fitted and spared:
        return f"Guessing solves the task, as {labels[cell]} shows, so later cells were not put to that test. {typical}"
    tally = f"Guessing solves the task in {len(solving) or 'none'} of {len(order)} cells. " if "solved" in table else ""
    tally = "" if too_little(results, order) else tally
    return f"{tally}The top result is from {labels[cell]}. {typical}"

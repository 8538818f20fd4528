"""What a ladder of methods shows of each task: the simplest method that is enough."""

from collections import defaultdict

from toddle.analysis.wording import exactly, listed, number
from toddle.studies.design.file import RETURN
from toddle.studies.results.records import Ranking, StudyTaskSummary
from toddle.studies.results.rows import Results, direction

NEAR = 0.1


def judge(results: Results, ranking: Ranking, tasks: list[StudyTaskSummary]) -> None:
    """Give each task the cell that is `enough`, and put the answer at the head of the verdicts."""
    design, by_method, missed = results.design, defaultdict(list), []
    for number_of_task, task in enumerate(tasks):
        threshold = design.tasks[number_of_task].spec.threshold if ranking["metric"] == RETURN else None
        scores = {cell: ranking["cells"][cell]["iqm"] for cell in design.groups[number_of_task]}
        known = {cell: score for cell, score in scores.items() if score is not None}
        task["enough"] = None
        # A cell that has not played might have been the answer.
        if known and len(results.played(scores)) == len(scores):
            cell, why = _simplest(known, threshold, direction(ranking["metric"]))
            task["enough"], label = cell, design.heading(cell)
            by_method[label].append(name := design.tasks[number_of_task].heading)
            if threshold is not None and known[cell] < threshold:
                missed.append(name)
            task["verdict"] = f"The simplest method that is enough is “{label}”: {why}. {task['verdict']}"
    if len(tasks) == 1:
        ranking["verdict"] = ranking["verdict"].replace(ranking["tasks"][0]["verdict"], tasks[0]["verdict"])
    elif by_method:
        answers = "; ".join(f"“{label}” for {listed(names)}" for label, names in by_method.items())
        caveat = f" None reaches the threshold on {listed(missed)}." if missed else ""
        ranking["verdict"] = f"The simplest method that is enough is {answers}.{caveat} {ranking['verdict']}"


def _simplest(scores: dict[int, float], threshold: float | None, sign: int) -> tuple[int, str]:
    """Return the first cell that reaches the threshold, or else that comes near the best, and say which it did."""
    for cell, score in scores.items():
        if threshold is not None and score >= threshold:
            return cell, f"its {number(score)} reaches the threshold of {exactly(threshold)}"
    best = max(scores.values(), key=lambda score: sign * score)
    cell = next(cell for cell, score in scores.items() if abs(best - score) <= NEAR * abs(best))
    how = "is the best" if scores[cell] == best else f"is within {NEAR:.0%} of the best, {number(best)}"
    missed = "" if threshold is None else f", though none reaches the threshold of {exactly(threshold)}"
    return cell, f"its {number(scores[cell])} {how}{missed}"

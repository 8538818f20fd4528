"""A study's answer, in plain words. It claims only what the corrected tests show."""

from collections.abc import Sequence

from toddle.analysis.wording import counted, listed, number, percent, with_interval
from toddle.studies.design.file import RETURN
from toddle.studies.results import difficulty
from toddle.studies.results.records import (
    ComparisonSummary,
    Estimate,
    Power,
    TaskRanking,
    ahead_and_behind,
    winning_chance,
)
from toddle.studies.results.rows import Results

Comparisons = list[ComparisonSummary]
_MOST_NAMED = 3


def on_task(
    results: Results, metric: str, order: list[int], cells: list[Estimate], compared: Comparisons, power: Power
) -> str:
    """Return the verdict on one task. `order` holds its cells that have results, best first."""
    if not order:
        return "No repeat has finished."
    design, played = results.design, results.played(order)
    labels = {cell: f"“{design.cell(cell).label}”" for cell in order}
    caveats = _failed_episodes(results, played, labels) + _partial_metric(results, metric, played)
    guessing = design.command == "guess" and metric == RETURN
    hardness = difficulty.describe(results, played, labels) if guessing and played else ""
    if hardness and design.seeds == 1:
        outside = [f"{labels[cell]} scores {number(cells[cell]['iqm'])}" for cell in order if cell not in played]
        others = f" Of the outside results, {' and '.join(outside[:_MOST_NAMED])}." if outside else ""
        return hardness + others + caveats
    best = cells[order[0]]
    score = with_interval(best["iqm"], best["low"], best["high"])
    if not compared:
        text = f"The interquartile mean is {score}, from {counted(len(best['scores']), 'repeat')}."
        if len(design.compared_groups[design.cell(order[0]).task]) > 1:
            text = f"Nothing could be compared. The top result is from {labels[order[0]]}. {text}"
    elif not any(each["different"] for each in compared):
        text = _no_difference(len(order), min(len(cells[cell]["scores"]) for cell in order), power)
    elif any(design.cell(cell).baseline for cell in order):
        text = _against_baseline(compared, labels)
    else:
        text = _best_cell(order[0], score, compared, labels)
    by = f"By {metric.removeprefix('-')}: " if design.metrics != [RETURN] else ""
    return f"{hardness} {by}{text}".strip() + caveats


def on_tuning(results: Results, unclaimed: Comparisons) -> str:
    """Warn if tuning may have chosen badly. `unclaimed` tests the winners alone, where no difference is claimed."""
    if not (apart := [each for each in unclaimed if each["different"]]):
        return ""
    first, second = (results.design.cell(cell).label for cell in ahead_and_behind(apart[0]))
    return (
        f" “{first}” beats the winner of “{second}”, but is not shown to beat its other candidates, so tuning may have "
        "chosen badly. More tune_seeds may decide it."
    )


def _failed_episodes(results: Results, cells: list[int], labels: dict[int, str]) -> str:
    """Name the cells whose champions failed most, if any did."""
    shares = {cell: results.failure_share(cell) for cell in cells}
    failing = sorted(filter(shares.__getitem__, shares), key=shares.__getitem__, reverse=True)
    if not failing:
        return ""
    named = [f"{percent(shares[cell])} for {labels[cell]}" for cell in failing[:_MOST_NAMED]]
    others = f", and some in {counted(len(failing) - _MOST_NAMED, 'other cell')}" if len(failing) > _MOST_NAMED else ""
    return (
        f" Fresh episodes failed on numbers that were not finite{_listed(named)}{others}. "
        "A champion that fails ranks below every one that does not."
    )


def _partial_metric(results: Results, metric: str, order: list[int]) -> str:
    name = metric.removeprefix("-")
    if not any(name in results.metric_episodes(cell) for cell in order):
        return ""
    played = {cell: int((results.champion_episodes(cell) - results.tables[cell]["failures"]).sum()) for cell in order}
    had = sum(results.metric_episodes(cell).get(name, played[cell]) for cell in order)
    return f" Only {had:,} of the {sum(played.values()):,} fresh episodes had {name}, and its means leave out the rest."


def overall(results: Results, tasks: list[TaskRanking]) -> str:
    """Return the verdict on the whole study."""
    design, failed = results.design, len(results.progress.errors)
    failures = f" {counted(failed, 'cell')} failed." if failed else ""
    if len(tasks) == 1:
        return tasks[0]["verdict"] + failures
    sentences, named = [], list(zip([task.heading for task in design.tasks], tasks, strict=True))
    if design.command == "guess":
        easy = [name for name, task in named if difficulty.solving_cells(results, task["order"])]
        sentences.append(f"Guessing solves {len(easy) or 'none'} of the {len(tasks)} tasks{_listed(easy)}.")
        if unsure := [name for name, task in named if difficulty.too_little(results, task["order"])]:
            sentences.append(f"On {len(unsure)} there was too little to tell{_listed(unsure)}.")
    if design.pairs() and (design.seeds > 1 or not sentences):
        if differing := [name for name, task in named if task["different"]]:
            sentences.append(f"Cells differ on {len(differing)} of the {len(tasks)} tasks{_listed(differing)}.")
        else:
            too_few = "" if any(task["detectable"] for task in tasks) else ": too few repeats"
            sentences.append(f"No difference found on any of the {len(tasks)} tasks{too_few}.")
    return " ".join(sentences or [f"Each of the {len(tasks)} tasks has one cell, so nothing is compared."]) + failures


def _listed(names: Sequence[str]) -> str:
    return f": {listed(names)}" if 0 < len(names) <= _MOST_NAMED else ""


def _no_difference(cells: int, repeats: int, power: Power) -> str:
    text = f"No difference found among the {cells} cells"
    if not (seen := power["detectable"]):
        return f"{text}: {counted(repeats, 'repeat')} cannot show one. That takes {power['repeats_needed']} or more."
    size = f"a gap of about {number(seen['difference'], 2)}, or " if seen["difference"] else ""
    return (
        f"{text}. With {repeats} repeats the study would probably have seen {size}"
        f"one cell beating another {percent(seen['probability'])} of the time."
    )


def _clearest(compared: Comparisons, labels: dict[int, str]) -> str:
    clearest = max((each for each in compared if each["different"]), key=lambda each: abs(each["probability"] - 0.5))
    winner, loser = ahead_and_behind(clearest)
    return f"a repeat of {labels[winner]} beats one of {labels[loser]} {percent(winning_chance(clearest))} of the time"


def _best_cell(best: int, score: str, compared: Comparisons, labels: dict[int, str]) -> str:
    own = [each for each in compared if best in (each["a"], each["b"])]
    beaten = [each for each in own if each["different"] and ahead_and_behind(each)[0] == best]
    if len(beaten) == len(own):
        how = _clearest(own, labels) if len(own) == 1 else f"it beats all {len(own)} other cells"
        return f"{labels[best]} is best, at {score}: {how}."
    if not beaten:
        differing = sum(each["different"] for each in compared)
        verb = "shows" if differing == 1 else "show"
        tally = f"{differing:,} of {counted(len(compared), 'comparison')} {verb} a difference"
        return f"No cell is shown to be best, but {tally}: {_clearest(compared, labels)}."
    level = [labels[each["a"] + each["b"] - best] for each in own if not each["different"]]
    rest = f" No difference found between it and {counted(len(level), 'other')}{_listed(level)}." if level else ""
    return f"{labels[best]} leads, at {score}, and beats {len(beaten)} of the {len(own)} other cells.{rest}"


def _against_baseline(compared: Comparisons, labels: dict[int, str]) -> str:
    """Count the wins and losses against the baseline, which is `b` in every comparison."""
    if len(compared) == 1:
        return f"There is a difference: {_clearest(compared, labels)}."
    won = [each["probability"] > 0.5 for each in compared if each["different"]]
    tally = {"beat the baseline in": won.count(True), "lose to the baseline in": won.count(False)}
    counts = " and ".join(f"{words} {count:,}" for words, count in tally.items() if count)
    return f"Of {len(compared):,} comparisons, cells {counts}. Most clearly, {_clearest(compared, labels)}."

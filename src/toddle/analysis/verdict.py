"""A guess run's answer, in plain words. One prior can show that a task is easy, never that it is hard."""

from toddle.analysis.records import Baseline, Baselines, Finding, GuessMeasures, MeanReturn, nan_if_unknown
from toddle.analysis.scores import reaches
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import beside, counted, exactly, number, percent, telling_digits
from toddle.core.task_spec import TaskSpec


def _misses(score: MeanReturn | None, threshold: float) -> bool:
    """Return whether an episode failed, or the whole interval is below the threshold."""
    if score is None:
        return False
    return score["failures"] > 0 or (score["episodes"] > 1 and not reaches(nan_if_unknown(score["high"]), threshold))


def _is_above(score: MeanReturn, other: MeanReturn) -> bool:
    """Return whether the whole interval of `score` is above that of `other`, by more than rounding."""
    low, high = nan_if_unknown(score["low"]), nan_if_unknown(other["high"])
    return low > high and not reaches(high, low)


def _each_baseline(measures: GuessMeasures) -> list[Baseline]:
    baselines = measures["baselines"]
    return [baselines["random"], baselines["constant"]] if baselines else []


def _baselines_above_champion(measures: GuessMeasures) -> int:
    """Count the baselines that clearly beat the champion. One that failed an episode beats nothing."""
    champion, sound = measures.get("champion"), [each for each in _each_baseline(measures) if not each["failures"]]
    return sum(_is_above(baseline, champion) for baseline in sound) if champion else 0


def find(measures: GuessMeasures) -> Finding:
    """Return what the run shows. Only fresh episodes can make it "solved", as the search's best scores are inflated."""
    threshold, solvers, champion = measures["threshold"], measures["solved"], measures.get("champion")
    baselines = _each_baseline(measures)
    if any(baseline["solved"] for baseline in baselines):
        return "trivial"
    if measures["failures"]["networks"] == measures["samples"]:
        return "failed"
    if threshold is None or solvers is None:
        rivals = [baseline for baseline in baselines if baseline["episodes"] - baseline["failures"] > 1]
        if champion is None or champion["episodes"] < 2 or not rivals:
            return "unjudged"
        beats_all = all(_is_above(champion, rival) for rival in rivals)
        return "better" if beats_all and not champion["failures"] else "no-better"
    if champion and champion["solved"]:
        return "solved"
    if not solvers["count"]:
        return "unsolved"
    return "lucky" if _misses(champion, threshold) else "unconfirmed"


def verdict(measures: GuessMeasures, finding: Finding, spec: TaskSpec, network: str) -> str:
    """Return the finding in sentences. `network` is the architecture's label."""
    threshold, solvers, baselines = measures["threshold"], measures["solved"], measures["baselines"]
    champion, kind, task = measures.get("champion"), f"random {network} network", spec.label
    if finding == "failed":
        return f"Every {kind} had an episode of {task} fail on a number that was not finite. Check the task."
    if threshold is None or solvers is None:
        advice = "Give --threshold to count the networks that solve the task."
        sentences = [
            _without_threshold(measures, finding, task, kind),
            spec.threshold_note or "There is no threshold.",
            advice,
        ]
    elif finding == "trivial" and baselines:
        sentences = [_trivial(baselines, threshold, task)]
    else:
        if solvers["count"]:
            sentences = [_some_reached(measures, finding, solvers["fraction"], threshold, task, kind)]
        else:
            sentences = [_none_reached(measures, finding, threshold, task, kind)]
        if finding == "solved" and champion:
            sentences.append(missed_losses(champion["episodes"]))
        elif baselines and _baselines_above_champion(measures) == 2:
            sentences.append(
                f"The champion is worse than both baselines: {_baseline_scores(baselines, _digits(measures))}."
            )
    if spec.judged_by:
        sentences.insert(1, spec.judged_by.sentence(is_rate="count" in (champion or ())))
    if failed := measures["failures"]["episodes"]:
        lacking = f", or lacked {spec.judged_by.entry}" if spec.judged_by else ""
        sentences.append(f"{counted(failed, 'episode')} failed on numbers that were not finite{lacking}.")
    return " ".join(sentences)


def _trivial(baselines: Baselines, threshold: float, task: str) -> str:
    if baselines["random"]["solved"]:
        baseline, who = baselines["random"], "random actions score"
    else:
        baseline, who = baselines["constant"], "one constant action scores"
    return (
        f"{task} is solved with no network at all: {who} {beside(baseline['score'], threshold)}, "
        f"and the threshold is {exactly(threshold)}. The task, or its threshold, is trivial. "
        + missed_losses(baseline["episodes"])
    )


def _digits(measures: GuessMeasures) -> int:
    """Return enough digits to tell the champion's score from the threshold and from each baseline's."""
    score = champion["score"] if (champion := measures.get("champion")) else None
    others = measures["threshold"], *(baseline["score"] for baseline in _each_baseline(measures))
    return max(telling_digits(score, other) for other in others)


def _baseline_scores(baselines: Baselines, digits: int) -> str:
    random, constant = number(baselines["random"]["score"], digits), number(baselines["constant"]["score"], digits)
    return f"{random} for random actions and {constant} for a constant one"


def _fresh(champion: MeanReturn, digits: int) -> str:
    if champion["failures"]:
        return f"fails {champion['failures']:,} of {counted(champion['episodes'], 'fresh episode')}"
    return f"scores {number(champion['score'], digits)} on fresh episodes"


def _some_reached(
    measures: GuessMeasures, finding: Finding, fraction: float, threshold: float, task: str, kind: str
) -> str:
    champion, confirmed = measures.get("champion"), measures["confirmed"]
    rare, digits = fraction < 0.2, _digits(measures)
    who = f"1 in {round(1 / fraction):,} {kind}s" if rare else f"{percent(fraction)} of {kind}s"
    if finding == "solved":
        retried = ""
        if confirmed:
            retried = (
                f", and fresh episodes confirm {confirmed['count']:,} of the {confirmed['retried']:,} that were retried"
            )
        return f"{who} {'solves' if rare else 'solve'} {task}{retried}: guessing is enough here."
    reached = f"{who} reached {exactly(threshold)} on {task}"
    if champion is None:
        return f"{reached}, but no fresh episodes have yet told skill from luck."
    if finding == "lucky":
        return f"{reached}, but the champion {_fresh(champion, digits)}: that looks like luck, not a solved task."
    score, episodes = number(champion["score"], digits), counted(champion["episodes"], "fresh episode")
    return (
        f"{reached}, but that is not shown to solve it: the champion scores {score} on {episodes}, "
        "too few to rule out luck and rare losses. More --final-episodes may decide it."
    )


def _none_reached(measures: GuessMeasures, finding: Finding, threshold: float, task: str, kind: str) -> str:
    champion, digits = measures.get("champion"), _digits(measures)
    none = f"None of {counted(measures['samples'], kind)} reached {exactly(threshold)} on {task}"
    if champion and finding == "solved":
        return f"{none} in the search, but the champion {_fresh(champion, digits)}: guessing is enough here."
    best = f"; the champion {_fresh(champion, digits)}" if champion else ""
    return f"{none}{best}. That does not show that the task is hard: another network or prior may solve it."


def _without_threshold(measures: GuessMeasures, finding: Finding, task: str, kind: str) -> str:
    champion, baselines = measures.get("champion"), measures["baselines"]
    guessed = counted(measures["samples"], kind)
    if champion is None or baselines is None:
        return f"The mean score of {guessed} on {task} is {number(measures['mean'])}."
    judgements = {
        "better": "better than the",
        "no-better": ("not clearly better than the", "worse than one of the", "worse than both")[
            _baselines_above_champion(measures)
        ],
        "unjudged": "against the",
    }
    digits = _digits(measures)
    comparison = f"{judgements[finding]} baselines: {_baseline_scores(baselines, digits)}"
    return f"On {task}, the best of {guessed} {_fresh(champion, digits)}, {comparison}."

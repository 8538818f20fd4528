"""A guess run's answer, in plain words. One prior can show that a task is easy, never that it is hard."""

from typing import Any, Literal

from toddle.analysis.scores import reaches
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import counted, exactly, number, percent

Finding = Literal["failed", "trivial", "solved", "unconfirmed", "lucky", "unsolved", "better", "no-better", "unjudged"]
Summary = dict[str, Any]
Score = dict[str, Any]
"""What `Claim.describe` gives."""


def _misses(score: Score | None, threshold: float) -> bool:
    """Whether an episode failed, or the whole interval is below the threshold."""
    if score is None:
        return False
    return score["failures"] > 0 or (score["episodes"] > 1 and not reaches(score["high"], threshold))


def _baselines_above(summary: Summary) -> list[str]:
    """The baselines whose whole interval is above the champion's."""
    champion, baselines = summary.get("champion"), summary["baselines"] or {}
    return [name for name, baseline in baselines.items() if champion and baseline["low"] > champion["high"]]


def find(summary: Summary) -> Finding:
    """What the run shows. Only fresh episodes can make it "solved": the search's own best scores are inflated."""
    threshold, champion = summary["threshold"], summary.get("champion")
    baselines = list((summary["baselines"] or {}).values())
    if any(baseline["solved"] for baseline in baselines):
        return "trivial"
    if summary["failures"]["networks"] == summary["samples"]:
        return "failed"
    if threshold is None:
        rivals = [baseline["high"] for baseline in baselines if baseline["episodes"] - baseline["failures"] > 1]
        if champion is None or champion["episodes"] < 2 or not rivals:
            return "unjudged"
        return "better" if not champion["failures"] and champion["low"] > max(rivals) else "no-better"
    if champion and champion["solved"]:
        return "solved"
    if not summary["solved"]["count"]:
        return "unsolved"
    return "lucky" if _misses(champion, threshold) else "unconfirmed"


def verdict(summary: Summary, task: str, network: str, threshold_note: str | None) -> str:
    """`summary` already holds its `finding`. `network` is the architecture's label."""
    finding, champion, kind = summary["finding"], summary.get("champion"), f"random {network} network"
    if finding == "failed":
        return f"Every {kind} had an episode of {task} fail on a number that was not finite. Check the task."
    if finding == "trivial":
        sentences = [_trivial(summary, task)]
    elif summary["threshold"] is None:
        advice = "Give --threshold to count the networks that solve the task."
        sentences = [
            _without_threshold(summary, champion, task, kind),
            threshold_note or "There is no threshold.",
            advice,
        ]
    else:
        sentences = [(_some_reached if summary["solved"]["count"] else _none_reached)(summary, champion, task, kind)]
        if finding == "solved":
            sentences.append(missed_losses(summary["champion"]["episodes"]))
        elif len(_baselines_above(summary)) == 2:
            sentences.append(f"The champion is worse than both baselines: {_baseline_scores(summary)}.")
    if failed := summary["failures"]["episodes"]:
        sentences.append(f"{counted(failed, 'episode')} failed on numbers that were not finite.")
    return " ".join(sentences)


def _trivial(summary: Summary, task: str) -> str:
    threshold, baselines = summary["threshold"], summary["baselines"]
    name = "random" if baselines["random"]["solved"] else "constant"
    who = "random actions score" if name == "random" else "one constant action scores"
    return (
        f"{task} is solved with no network at all: {who} {number(baselines[name]['score'])}, "
        f"and the threshold is {exactly(threshold)}. The task, or its threshold, is trivial. "
        + missed_losses(baselines[name]["episodes"])
    )


def _baseline_scores(summary: Summary) -> str:
    random, constant = (number(summary["baselines"][name]["score"]) for name in ("random", "constant"))
    return f"{random} for random actions and {constant} for a constant one"


def _fresh(champion: Score) -> str:
    if champion["failures"]:
        return f"fails {champion['failures']:,} of {counted(champion['episodes'], 'fresh episode')}"
    return f"scores {number(champion['score'])} on fresh episodes"


def _some_reached(summary: Summary, champion: Score | None, task: str, kind: str) -> str:
    fraction, confirmed = summary["solved"]["fraction"], summary["confirmed"]
    rare = fraction < 0.2
    who = f"1 in {round(1 / fraction):,} {kind}s" if rare else f"{percent(fraction)} of {kind}s"
    if summary["finding"] == "solved":
        retried = ""
        if confirmed:
            retried = (
                f", and fresh episodes confirm {confirmed['count']:,} of the {confirmed['retried']:,} that were retried"
            )
        return f"{who} {'solves' if rare else 'solve'} {task}{retried}: guessing is enough here."
    reached = f"{who} reached {exactly(summary['threshold'])} on {task}"
    if champion is None:
        return f"{reached}, but no fresh episodes have yet told skill from luck."
    if summary["finding"] == "lucky":
        return f"{reached}, but the champion {_fresh(champion)}: that looks like luck, not a solved task."
    episodes = counted(champion["episodes"], "fresh episode")
    return (
        f"{reached}, but that is not shown to solve it: the champion scores {number(champion['score'])} on {episodes}, "
        "too few to rule out luck and rare losses. More --final-episodes may decide it."
    )


def _none_reached(summary: Summary, champion: Score | None, task: str, kind: str) -> str:
    none = f"None of {counted(summary['samples'], kind)} reached {exactly(summary['threshold'])} on {task}"
    if champion and summary["finding"] == "solved":
        return f"{none} in the search, but the champion {_fresh(champion)}: guessing is enough here."
    best = f"; the champion {_fresh(champion)}" if champion else ""
    return f"{none}{best}. That does not show that the task is hard: another network or prior may solve it."


def _without_threshold(summary: Summary, champion: Score | None, task: str, kind: str) -> str:
    guessed = counted(summary["samples"], kind)
    if champion is None or summary["baselines"] is None:
        return f"The mean return of {guessed} on {task} is {number(summary['mean'])}."
    judgements = {
        "better": "better than the",
        "no-better": ("not clearly better than the", "worse than one of the", "worse than both")[
            len(_baselines_above(summary))
        ],
        "unjudged": "against the",
    }
    judgement = judgements[summary["finding"]]
    return f"On {task}, the best of {guessed} {_fresh(champion)}, {judgement} baselines: {_baseline_scores(summary)}."

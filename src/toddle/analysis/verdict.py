"""A guess run's answer, in plain words. One prior can show that a task is easy, never that it is hard."""

from typing import Any, Literal

from toddle.analysis.wording import counted, exactly, number, percent

Finding = Literal["failed", "trivial", "solved", "unconfirmed", "lucky", "unsolved", "better", "no-better", "unjudged"]
Summary = dict[str, Any]
Score = dict[str, Any]
"""What `describe_episodes` gives."""


def _reaches(score: Score | None, threshold: float) -> bool:
    """Whether the whole interval is at or above the threshold, with no failed episode."""
    return score is not None and not score["failures"] and score["low"] >= threshold


def _misses(score: Score | None, threshold: float) -> bool:
    return score is not None and (score["failures"] > 0 or score["high"] < threshold)


def find(summary: Summary, champion: Score | None) -> Finding:
    """What the run shows. Only fresh episodes can make it "solved": the search's own best scores are inflated."""
    threshold, baselines = summary["threshold"], list((summary["baselines"] or {}).values())
    if threshold is not None and any(_reaches(baseline, threshold) for baseline in baselines):
        return "trivial"
    if summary["failures"]["networks"] == summary["samples"]:
        return "failed"
    if threshold is None:
        rivals = [baseline["high"] for baseline in baselines if baseline["episodes"] - baseline["failures"] > 1]
        if champion is None or champion["episodes"] < 2 or not rivals:
            return "unjudged"
        return "better" if not champion["failures"] and champion["low"] > max(rivals) else "no-better"
    solvers_together = summary["confirmed"] and summary["confirmed"]["fresh"]
    if _reaches(champion, threshold) or _reaches(solvers_together, threshold):
        return "solved"
    if not summary["solved"]["count"]:
        return "unsolved"
    return "lucky" if _misses(champion, threshold) else "unconfirmed"


def verdict(summary: Summary, champion: Score | None, task: str, network: str) -> str:
    """`summary` already holds its `finding`. `network` is the architecture's label."""
    finding, kind = summary["finding"], f"random {network} network"
    if finding == "failed":
        return f"Every {kind} had an episode of {task} fail on a number that was not finite. Check the task."
    if finding == "trivial":
        text = _trivial(summary, task)
    elif summary["threshold"] is None:
        text = _without_threshold(summary, champion, task, kind)
    elif summary["solved"]["count"]:
        text = _some_reached(summary, champion, task, kind)
    else:
        text = _none_reached(summary, champion, task, kind)
    failed = summary["failures"]["episodes"]
    return text + f" {counted(failed, 'episode')} failed on numbers that were not finite." * bool(failed)


def _trivial(summary: Summary, task: str) -> str:
    threshold, baselines = summary["threshold"], summary["baselines"]
    name = "random" if _reaches(baselines["random"], threshold) else "constant"
    who = "random actions score" if name == "random" else "one constant action scores"
    return (
        f"{task} is solved with no network at all: {who} {number(baselines[name]['score'])}, "
        f"and the threshold is {exactly(threshold)}. The task, or its threshold, is trivial."
    )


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
        return f"{who} solve{'s' * rare} {task}{retried}: guessing is enough here."
    reached = f"{who} reached {exactly(summary['threshold'])} on {task}"
    if champion is None:
        return f"{reached}, but no fresh episodes have yet told skill from luck."
    if summary["finding"] == "lucky":
        return f"{reached}, but the champion {_fresh(champion)}: that looks like luck, not a solved task."
    return f"{reached}, but the champion {_fresh(champion)}, too few to tell skill from luck. Raise --final-episodes."


def _none_reached(summary: Summary, champion: Score | None, task: str, kind: str) -> str:
    none = f"None of {counted(summary['samples'], kind)} reached {exactly(summary['threshold'])} on {task}"
    if champion and summary["finding"] == "solved":
        return f"{none} in the search, but the champion {_fresh(champion)}: guessing is enough here."
    best = f"; the champion {_fresh(champion)}" if champion else ""
    return f"{none}{best}. That does not show that the task is hard: another network or prior may solve it."


def _without_threshold(summary: Summary, champion: Score | None, task: str, kind: str) -> str:
    advice = "The task has no threshold; give --threshold to count the networks that solve it."
    guessed = counted(summary["samples"], kind)
    if champion is None or summary["baselines"] is None:
        return f"The mean return of {guessed} on {task} is {number(summary['mean'])}. {advice}"
    judgement = {"better": "better than", "no-better": "not clearly better than", "unjudged": "against"}
    random, constant = (number(summary["baselines"][name]["score"]) for name in ("random", "constant"))
    return (
        f"On {task}, the best of {guessed} {_fresh(champion)}, {judgement[summary['finding']]} "
        f"the baselines: {random} for random actions and {constant} for a constant one. {advice}"
    )

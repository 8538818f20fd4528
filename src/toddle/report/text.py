"""A summary in a few lines, for terminals and notebooks."""

from collections.abc import Mapping
from typing import Any

from toddle.analysis.wording import counted, number


def metric_text(scored: Mapping[str, Any], name: str) -> str:
    """A metric's mean, with the number of episodes that had it if some did not."""
    episodes = scored.get("metric_episodes", {}).get(name)
    return number(scored["metrics"][name]) + (
        f" (in the {counted(episodes, 'episode')} that had it)" if episodes else ""
    )


def score_line(scored: Mapping[str, Any]) -> str:
    """A score in one line, from `eval`'s summary or a run's `champion`."""
    episodes = counted(scored["episodes"], "fresh episode")
    if scored["score"] is None:
        return f"no score: all {episodes} failed"
    interval = "" if scored["low"] is None else f" (95% interval {number(scored['low'])} to {number(scored['high'])})"
    if interval and scored["low"] == scored["high"]:
        interval = " (every return alike)"  # An interval of no width would say that there is no chance in the task.
    failures = f", of which {scored['failures']:,} failed and are left out" if scored["failures"] else ""
    metrics = [f"{name} {metric_text(scored, name)}" for name, value in scored["metrics"].items() if value is not None]
    means = f"; mean {', '.join(metrics)}" if metrics else ""
    return f"{number(scored['score'])}{interval} on {episodes}{failures}{means}"


def summary_lines(summary: Mapping[str, Any]) -> list[str]:
    lines = [summary["verdict"]] if summary.get("verdict") else []
    if "champion" in summary:
        lines.append(f"Champion: {score_line(summary['champion'])}.")
    if "search_seconds" in summary:
        played = f"{counted(summary['total_episodes'], 'episode')} and {counted(summary['total_steps'], 'step')}"
        lines.append(f"Search: {played} in {summary['search_seconds']:.3g} s.")
    return lines or ["The run is not finished."]

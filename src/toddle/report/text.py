"""A run in a few sentences, for terminals, notebooks and pages."""

from typing import cast

from toddle.analysis.records import EvalSummary, EvolveSummary, GuessSummary, Score
from toddle.analysis.wording import counted, interval, number, one_line, telling_digits
from toddle.core.kinds import kind_of
from toddle.core.metric import Metric
from toddle.report.page import Note
from toddle.runs.options import AuditResult
from toddle.runs.store import Store


def metric_text(scored: Score, name: str) -> str:
    """Return a metric's mean, with the number of episodes that had it if some did not."""
    episodes = scored.get("metric_episodes", {}).get(name)
    some = f" (in the {counted(episodes, 'episode')} that had it)" if episodes else ""
    return number(scored["metrics"][name]) + some


def score_line(scored: Score) -> str:
    """Return a score in one line, from `eval`'s summary or a run's `champion`."""
    episodes = counted(scored["episodes"], "fresh episode")
    if scored["score"] is None:
        return f"no score: all {episodes} failed"
    score = number(scored["score"], telling_digits(scored["low"], scored["high"]))
    doubt = "" if scored["low"] is None else f" (95% interval {interval(scored['low'], scored['high'])})"
    if doubt and scored["low"] == scored["high"]:
        doubt = " (every return alike)"  # An interval of no width would say that there is no chance in the task.
    failures = f", of which {scored['failures']:,} failed and are left out" if scored["failures"] else ""
    metrics = [f"{name} {metric_text(scored, name)}" for name, value in scored["metrics"].items() if value is not None]
    means = f"; mean {', '.join(metrics)}" if metrics else ""
    return f"{score}{doubt} on {episodes}{failures}{means}"


def metric_lines(summary: EvalSummary | EvolveSummary, scored: Score) -> list[str]:
    """Return a line that says what a score means, if it is not the mean return."""
    metric = summary.get("metric")
    return [Metric.named(metric).sentence(is_rate="count" in scored)] if metric else []


def summary_lines(store: Store) -> list[str]:
    """Return a guess or evolve run in a few lines."""
    if not store.record.summary:
        return ["The run is not finished."]
    summary = cast(GuessSummary | EvolveSummary, store.record.summary)
    played = f"{counted(summary['total_episodes'], 'episode')} and {counted(summary['total_steps'], 'step')}"
    lines = [
        f"Champion: {score_line(summary['champion'])}.",
        f"Search: {played} in {number(summary['search_seconds'], 3)} s.",
    ]
    if store.record.command == "guess":
        lines.insert(0, cast(GuessSummary, summary)["verdict"])
    else:
        lines[1:1] = metric_lines(cast(EvolveSummary, summary), summary["champion"])
    return [headline, *lines] if (headline := kind_of(store.record.task).headline(store)) else lines


def engine_note(reason: str | None, audit: AuditResult | None) -> str | Note | None:
    """Say how the run's engine was audited, or why no faster one played."""
    if audit and audit.agrees:
        return (
            f"The search played a compiled copy of the environment, which agreed with the real one in an audit of "
            f"{counted(audit.episodes, 'episode')}. Champions and baselines were scored on the real environment."
        )
    if audit:
        return Note(
            "A compiled copy of the environment failed its audit, so its results were discarded, and all of these "
            f"come from the real environment. {one_line(reason or '')}"
        )
    return reason and f"Why no faster engine played it: {one_line(reason)}"

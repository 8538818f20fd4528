"""The page of an evolve run: how good the champion is, then how the search got there."""

from collections.abc import Mapping
from typing import Any, cast

from toddle.analysis.champion import champion_at
from toddle.analysis.records import Champion, EvolveSummary
from toddle.analysis.scores import reaches
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import beside, counted, exactly, number
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.limits import repeating_options, why_stopped
from toddle.report.champion import champion_fact, champion_section
from toddle.report.command import command_line
from toddle.report.evolve import plots
from toddle.report.evolve.archive import archive_sections
from toddle.report.page import Fact, Note, Page, Section
from toddle.report.subject import Subject
from toddle.runs.store import Record
from toddle.search.methods import OWN


def page(subject: Subject) -> Page:
    record = subject.store.record
    options, stored = record.resolved, record.options | {"threshold": subject.threshold}
    summary, champion = finished_summary(record), champion_at(subject.store, subject.threshold)
    spent: Mapping[str, Any] = {"generations": 0, "episodes": 0, "steps": 0, "seconds": 0} | record.progress
    round_name = "tournament" if options.method.startswith("microbial") else "generation"
    repeatable = not options.method.startswith(OWN)
    search, best = _search(subject, spent["generations"], round_name, summary), champion_section(subject, champion)
    archive = archive_sections(subject)
    return Page(
        f"Evolution on {record.task.label if record.task else options.task}",
        _verdict(champion if summary else None, subject.threshold),
        [
            champion_fact(champion),
            Fact("Episodes played", f"{spent['episodes']:,}", counted(spent["steps"], "step")),
            Fact("Search time", f"{number(spent['seconds'], 3)} s", counted(spent["generations"], round_name)),
        ],
        [
            Section("", [_setting(subject, summary), _failures(summary)]),
            # An archive is the result, so it goes before the search. A robot's page leads with the first film.
            *([best, *archive, search] if archive else [search, best]),
        ],
        command_line("evolve", EvolveOptions, repeating_options(stored, summary)) if repeatable else None,
    )


def finished_summary(record: Record) -> EvolveSummary | None:
    return cast(EvolveSummary, record.summary) if record.finished else None


def _verdict(champion: Champion | None, threshold: float | None) -> str:
    if champion is None:
        return "The search is unfinished, so it has no champion yet."
    if champion["score"] is None:
        return "No policy was found: every fresh episode of the champion failed."
    episodes = counted(champion["episodes"], "fresh episode")
    score = f"The champion scores {beside(champion['score'], threshold)} on {episodes}"
    if champion["failures"]:
        return f"{score}, but {champion['failures']:,} of them failed."
    if threshold is None:
        return f"{score}."
    if champion["solved"]:
        missed = missed_losses(champion["episodes"])
        return f"{score}, which solves the task: the threshold is {exactly(threshold)}. {missed}"
    if champion["high"] is not None and not reaches(champion["high"], threshold):
        return f"{score}, short of the threshold of {exactly(threshold)}."
    return f"{score}, which does not show whether its true mean reaches the threshold of {exactly(threshold)}."


def _setting(subject: Subject, summary: EvolveSummary | None) -> str:
    policy, options = subject.store.policy, subject.store.record.resolved
    method = options.method.replace(OWN, "your searcher ")
    network = f"a {policy.architecture.label} network of {policy.architecture.size:,} parameters" if policy else None
    settings = ", ".join(f"{name} {value}" for name, value in options.settings.items())
    episodes = counted(options.episodes or 1, "episode")
    if options.method == "map-elites":
        episodes += " each time that it was tried"
    elif not options.episodes:
        episodes += " at first, and more if the search ran long"
    return (
        f"The method was {method}{f' ({settings})' if settings else ''}, on {network or 'a network'}"
        f"{' with standardised observations' if options.scale_observations else ''}"
        f"{', from a stored policy' if options.start_from else ''}. Each genome played {episodes}. "
        f"{why_stopped(summary) if summary else ''} Ranges are 95% intervals."
    )


def _failures(summary: EvolveSummary | None) -> Note | None:
    if not (summary and summary["failures"]):
        return None
    return Note(
        f"{counted(summary['failures'], 'episode')} of the search failed: a state, output or return was not finite. "
        "A genome with a failed episode ranks last."
    )


def _search(subject: Subject, generations: int, round_name: str, summary: EvolveSummary | None) -> Section:
    if not generations:
        return Section("The search", [f"No {round_name} has been played to its end."])
    rows = plots.history(subject.store, generations)
    champion = summary["champion"] if summary else None
    curves = [plots.learning_curve(subject, rows, champion, against, round_name) for against in ("episodes", "steps")]
    comparison = None
    if summary and (guessing := subject.store.get("guessing")):
        comparison = (
            f"For comparison, random networks of the same shape were guessed for {guessing['episodes'][-1]:,} "
            "episodes: the same budget, or as much of it as was cheap."
        )
    return Section("The search", [*curves, plots.diversity(rows, round_name), comparison])

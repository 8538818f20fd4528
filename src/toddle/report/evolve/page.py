"""The page of an evolve or train run: how good the champion is, then how the search got there."""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes

from toddle.analysis.champion import champion_at
from toddle.analysis.records import Champion, EvolveSummary
from toddle.analysis.scores import held_out_best_so_far, mean_interval, reaches
from toddle.analysis.solved import missed_losses
from toddle.analysis.wording import beside, counted, exactly, number
from toddle.core.arrays import Arrays
from toddle.experiments.evolve.options import EvolveOptions
from toddle.experiments.limits import repeating_options, why_stopped
from toddle.experiments.train.options import TrainOptions
from toddle.learning.settings import PPO
from toddle.report import drawing
from toddle.report.champion import champion_fact, champion_section
from toddle.report.command import command_line
from toddle.report.drawing import BLUE, GREEN, INK, ORANGE, SKY, WIDE, WIDTH, new_axes
from toddle.report.evolve.archive import archive_sections
from toddle.report.page import Fact, Note, Page, Plot, Section
from toddle.report.subject import Subject
from toddle.runs.store import Record, Store
from toddle.search.methods import OWN

_MOST_POINTS = 4000


def page(subject: Subject) -> Page:
    record = subject.store.record
    options, stored = record.resolved, record.options | {"threshold": subject.threshold}
    summary, champion = finished_summary(record), champion_at(subject.store, subject.threshold)
    spent: Mapping[str, Any] = {"generations": 0, "episodes": 0, "steps": 0, "seconds": 0} | record.progress
    trained = record.command == "train"
    round_name = "update" if trained else "tournament" if options.method.startswith("microbial") else "generation"
    repeatable = not options.method.startswith(OWN)
    search, best = _search(subject, spent["generations"], round_name, summary), champion_section(subject, champion)
    archive = archive_sections(subject)
    return Page(
        f"{'Training' if trained else 'Evolution'} on {record.task.label if record.task else options.task}",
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
        command_line(record.command, TrainOptions if trained else EvolveOptions, repeating_options(stored, summary))
        if repeatable
        else None,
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
    played = (
        "It explored with noise, which the champion lacks"
        if options.method == PPO
        else f"Each genome played {episodes}"
    )
    return (
        f"The method was {method}{f' ({settings})' if settings else ''}, on {network or 'a network'}"
        f"{' with standardised observations' if options.scale_observations else ''}"
        f"{', from a stored policy' if options.start_from else ''}. {played}. "
        f"{why_stopped(summary) if summary else ''} Ranges are 95% intervals."
    )


def _failures(summary: EvolveSummary | None) -> Note | None:
    if not (summary and summary["failures"]):
        return None
    return Note(
        f"{counted(summary['failures'], 'episode')} of the search failed: a state, output or return was not finite. "
        + (
            "The learner took that as the worst outcome."
            if summary["method"] == PPO
            else "A genome with a failed episode ranks last."
        )
    )


def _search(subject: Subject, generations: int, round_name: str, summary: EvolveSummary | None) -> Section:
    if not generations:
        return Section("The search", [f"No {round_name} has been played to its end."])
    rows = history(subject.store, generations)
    champion = summary["champion"] if summary else None
    if subject.store.record.command == "train":
        return Section("The search", [training_curve(subject, rows, champion)])
    curves = [learning_curve(subject, rows, champion, against, round_name) for against in ("episodes", "steps")]
    comparison = None
    if summary and (guessing := subject.store.get("guessing")):
        comparison = (
            f"For comparison, random networks of the same shape were guessed for {guessing['episodes'][-1]:,} "
            "episodes: the same budget, or as much of it as was cheap."
        )
    return Section("The search", [*curves, diversity(rows, round_name), comparison])


def history(store: Store, generations: int) -> Arrays:
    """Return the table of generations, with `best_so_far`. A long one is thinned to suit either kind of axis."""
    wanted = np.union1d(*(space(1, generations, _MOST_POINTS // 2).round() for space in (np.linspace, np.geomspace)))
    parts, record = [], -np.inf
    for chunk in store.chunks("generations"):
        records = np.maximum(np.maximum.accumulate(chunk["best"]), record)
        kept, record = np.isin(chunk["generation"], wanted), records[-1]
        parts.append({name: values[kept] for name, values in (chunk | {"best_so_far": records}).items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def learning_curve(subject: Subject, rows: Arrays, champion: Champion | None, against: str, round_name: str) -> Plot:
    """Draw the scores `against` "episodes" or "steps". An unfinished run has no `champion`, and no fresh scores."""
    fresh, guessing = (subject.store.get(name) if champion else None for name in ("fresh", "guessing"))
    wide, spent = against == "episodes", rows[against]
    figure, axes = new_axes(
        f"{against.capitalize()} played", subject.outcome_label, WIDE if wide else WIDTH, 3.8 if wide else 3.4
    )
    size = np.interp(np.log10(len(spent)), [1, 3.5], [7, 2.5])
    axes.plot(spent, rows["best"], ".", color=SKY, markersize=size, label=f"{round_name} best", rasterized=True)
    axes.plot(spent, rows["best_so_far"], color=INK, drawstyle="steps-post", linewidth=1.1, label="best so far")
    if guessing:
        scores = held_out_best_so_far(guessing["returns"])
        axes.plot(guessing[against], scores, color=ORANGE, drawstyle="steps-post", label="guessing, fresh")
    if fresh:
        _fresh_scores(axes, fresh, against, "leader")
    if champion and champion["score"] is not None:
        axes.plot(spent[-1], champion["score"], "*", color=INK, markersize=10, label="champion", zorder=4)
    if wide and spent[-1] > 100 * spent[0]:
        drawing.log_scale(axes, "x")
    else:
        drawing.count_axis(axes, 6)
    drawing.mark_threshold(axes, subject.threshold)
    drawing.legend_above(axes, 6 if wide else 3)
    if not wide:
        return Plot("learning-by-steps", "The same against steps, which is how sample efficiency is compared.", figure)
    caption = "Search scores include luck, and the best so far collects it."
    if fresh:
        episodes = counted(fresh["returns"].shape[1], "episode")
        caption += f" Trust the fresh scores: the leader of the time, on {episodes} that the search never met."
    return Plot("learning-curve", caption, figure)


def training_curve(subject: Subject, rows: Arrays, champion: Champion | None) -> Plot:
    """Draw the scores of a train run against steps. An unfinished run has no `champion`, and no fresh scores."""
    figure, axes = new_axes("Steps played", subject.outcome_label, WIDE, 3.8)
    axes.plot(rows["steps"], rows["mean"], color=ORANGE, linewidth=1.2, label="exploring")
    caption = "Exploring is the mean of each environment's last whole episode, so it lags, and includes the noise."
    if champion and (fresh := subject.store.get("fresh")):
        _fresh_scores(axes, fresh, "steps", "policy")
        caption += (
            f" Fresh scores are of the policy of the time, on {counted(fresh['returns'].shape[1], 'new episode')}."
        )
    if champion and champion["score"] is not None:
        axes.plot(rows["steps"][-1], champion["score"], "*", color=INK, markersize=10, label="champion", zorder=4)
    drawing.count_axis(axes, 6)
    drawing.mark_threshold(axes, subject.threshold)
    drawing.legend_above(axes, 6)
    return Plot("learning-curve", caption, figure)


def _fresh_scores(axes: Axes, fresh: Arrays, against: str, whose: str) -> None:
    """Draw the finalists' scores. The `--from` policy gets a line, as a logarithmic axis cannot show a cost of 0."""
    described = [mean_interval(returns[~np.isnan(returns)]) for returns in fresh["returns"]]
    score, low, high = np.transpose(described)
    evolved = fresh["generation"] > 0
    if not evolved[0]:
        axes.axhline(score[0], color=GREEN, linestyle=":", label="first policy, fresh")
    spent = fresh[against][evolved]
    if fresh["returns"].shape[1] >= 5:  # Fewer episodes give intervals that dwarf the curve.
        axes.fill_between(spent, low[evolved], high[evolved], color=BLUE, alpha=0.2, linewidth=0)
    axes.plot(spent, score[evolved], "o-", color=BLUE, markersize=3, linewidth=1.4, label=f"{whose}, fresh")


def diversity(rows: Arrays, round_name: str) -> Plot:
    figure, axes = new_axes(round_name.capitalize(), "Standard deviation of a gene")
    spreads = rows["diversity"]
    axes.plot(rows["generation"], spreads, "." if len(spreads) < 3 else "-", color=GREEN, linewidth=1.2)
    if spreads.min() > 0 and spreads.max() > 100 * spreads.min():
        drawing.log_scale(axes, "y")
    else:
        axes.set_ylim(bottom=0)
    drawing.count_axis(axes, 6)
    caption = "How far apart the population's genomes are. A fall is convergence, and a leap a restart or a plateau."
    return Plot("diversity", caption, figure)

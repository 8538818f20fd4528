"""The pages of `toddle robot evolve` and `toddle robot adapt`, which say what body the trials were on."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from matplotlib.ticker import MaxNLocator

from toddle.analysis.champion import champion_at
from toddle.analysis.scores import METRIC, describe_episodes
from toddle.analysis.wording import counted, number, with_interval
from toddle.biped.commands.adapt import (
    IN_MEMORY,
    AdaptSummary,
    Tried,
    gait_name,
    is_adaptation,
    stored_map,
    trial_result,
    why_stopped,
)
from toddle.biped.commands.evolve import ORIGIN
from toddle.biped.commands.options import AdaptOptions, FloorOptions, StoredFloorOptions
from toddle.biped.engines.floor import TRIALS
from toddle.core.arrays import Arrays, Floats
from toddle.experiments.archive import Archive
from toddle.experiments.limits import repeating_options
from toddle.report.champion import champion_fact, champion_section
from toddle.report.command import command_line
from toddle.report.drawing import BLUE, GREY, INK, RED, WIDE, legend_above, new_axes
from toddle.report.evolve import page as evolve
from toddle.report.page import Fact, Note, Page, Part, Plot, Section, Table
from toddle.report.subject import Subject
from toddle.runs.store import Record, Store

_FITNESS = {
    "progress": (
        "An episode is one trial, and its return is the millimetres gained toward the wall that the robot first faced, "
        "by sonar and gyroscope. A fall, or a trial that cannot be measured, earns nothing."
    ),
    "paper": (
        "An episode is one trial, and its return is the paper's fitness: the millimetres gained by sonar, plus servo "
        "changes, less tilt. That pays as much for turning to a nearer wall as for walking."
    ),
}


def page(subject: Subject) -> Page:
    record = subject.store.record
    stored = StoredFloorOptions.of(record.options)
    rehearsal = Note("This was a rehearsal: the robot was simulated.") if stored.rehearse else None
    if is_adaptation(record):
        return _adaptation_page(subject, stored, [rehearsal, _FITNESS["progress"]])
    usual = evolve.page(subject)
    fitness = stored.fitness
    options = repeating_options(record.options, evolve.finished_summary(record))
    return replace(
        usual,
        title="A rehearsal of evolution on the floor" if rehearsal else "Evolution on the floor",
        sections=[Section("", [rehearsal, _FITNESS[fitness], _beside_origin(subject.store)]), *usual.sections],
        command=usual.command and command_line("robot", FloorOptions, options | {"task": "evolve", "fitness": fitness}),
    )


def _beside_origin(store: Store) -> Table | None:
    origin, champion = store.get(ORIGIN), store.get("champion")
    if not (origin and champion and store.record.finished):
        return None
    rows = [
        _row("The policy that it started from", origin["returns"], origin.get("distance_mm")),
        _row("The champion", champion["returns"], champion.get(f"{METRIC}distance_mm")),
    ]
    return Table(["", "Trials", "Score (95% interval)", "Mean true distance (mm)"][: len(rows[0])], rows)


def _row(label: str, returns: Floats, distances: Floats | None) -> list[str]:
    """Return a policy's row of the table. Only a rehearsal has true distances."""
    scored = describe_episodes(returns, {} if distances is None else {"distance": distances})
    score = with_interval(scored["score"], scored["low"], scored["high"])
    return [label, f"{len(returns):,}", score, *(number(mean, 3) for mean in scored["metrics"].values())]


def _adaptation_page(subject: Subject, stored: StoredFloorOptions, opening: Sequence[Part | None]) -> Page:
    store, tried = subject.store, Tried.of(subject.store)
    summary = cast(AdaptSummary, store.record.summary) if store.record.finished else None
    champion = champion_at(store, subject.threshold)
    verdict, search = "The search is unfinished, so it has no champion yet.", list[Part | None](["No trial has ended."])
    if summary and champion:
        verdict = (
            f"After {counted(len(tried), 'trial')}, {gait_name(summary['elite'])} suits this robot best. It gains a "
            f"mean of {number(champion['score'], 3)} mm in {counted(champion['episodes'], 'fresh trial')}."
        )
    if len(tried):
        archive = stored_map(store)
        text = (
            f"Each trial was of the most promising of the map's {counted(len(archive), 'gait')}, given their scores in "
            f"simulation and the trials before it. {why_stopped(summary['stopped_by']) if summary else ''}"
        )
        search = [text, _plot(archive, tried, summary), _table(archive, tried)]
        search += _final_trials(store.table(TRIALS))
    falls = int(tried.fell.sum())
    return Page(
        "A rehearsal of adapting to a robot" if stored.rehearse else "Adapting to a robot",
        verdict,
        [champion_fact(champion), Fact("Trials of the search", f"{len(tried):,}", f"with {counted(falls, 'fall')}")],
        [Section("", opening), Section("The search", search), champion_section(subject, champion)],
        _command(store.record, stored.map),
    )


def _plot(archive: Archive, tried: Tried, summary: AdaptSummary | None) -> Plot:
    figure, axes = new_axes("Trial", "Progress (mm)", WIDE)
    numbers, fell = 1 + np.arange(len(tried)), tried.fell
    axes.plot(numbers, archive.scores[tried.elites], "_", color=GREY, markersize=14, label="in simulation")
    axes.plot(numbers[~fell], tried.scores[~fell], "o", color=BLUE, label="on this robot")
    if fell.any():
        axes.plot(numbers[fell], tried.scores[fell], "x", color=RED, label="a fall")
    if summary and summary["elite"] is not None:
        chosen = tried.elites == summary["elite"]
        axes.plot(numbers[chosen], tried.scores[chosen], "*", color=INK, markersize=13, label="champion")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    legend_above(axes, 4)
    return Plot("trials", "Each trial's score, beside what the same gait scores in simulation.", figure)


def _table(archive: Archive, tried: Tried) -> Table:
    """Return the table of trials. Only a rehearsal has true distances."""
    table = tried.columns
    columns = {
        "Trial": [str(trial + 1) for trial in range(len(tried))],
        "Elite": list(map(str, tried.elites)),
        "In simulation": [f"{score:.0f} mm" for score in archive.scores[tried.elites]],
        "On this robot": list(map(trial_result, table["fitness"], table["fallen"], table["measured"], strict=True)),
    }
    if "distance_mm" in table:
        columns["True distance"] = [f"{distance:z.0f} mm" for distance in table["distance_mm"]]
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def _final_trials(table: Arrays) -> list[Part]:
    if not (after := table["scoring"]).any():
        return []
    results = map(trial_result, *(table[name][after] for name in ("fitness", "fallen", "measured")), strict=True)
    rows = list(zip(map(gait_name, table["elite"][after]), results, strict=True))
    return ["These trials then chose the champion and scored it.", Table(["Gait", "On this robot"], rows)]


def _command(record: Record, source: str | None) -> str | None:
    if source == IN_MEMORY:
        return None
    command = command_line("robot", AdaptOptions, record.options | {"task": "adapt", "map": None})
    return f"{command} {shlex.quote(source)}" if source else command

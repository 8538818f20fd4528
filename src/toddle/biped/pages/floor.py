"""The page of a search on the floor: the usual one, saying what body it was on."""

from dataclasses import replace

from toddle.analysis.scores import METRIC, describe_episodes
from toddle.analysis.wording import number, with_interval
from toddle.biped.commands.adapt import is_adaptation
from toddle.biped.commands.evolve import ORIGIN
from toddle.biped.commands.options import FloorOptions, stored_fitness
from toddle.biped.pages import adapt
from toddle.core.arrays import Floats
from toddle.experiments.evolve.stopping import repeating_options
from toddle.report.command import command_line
from toddle.report.evolve import page as evolve
from toddle.report.page import Note, Page, Section, Table
from toddle.report.subject import Subject
from toddle.runs.store import Store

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
    rehearsal = Note("This was a rehearsal: the robot was simulated.") if record.options["rehearse"] else None
    if is_adaptation(record):
        return adapt.page(subject, [rehearsal, _FITNESS["progress"]])
    usual = evolve.page(subject)
    fitness = stored_fitness(record)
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
    """A policy's row of the table. Only a rehearsal has true distances."""
    scored = describe_episodes(returns, {} if distances is None else {"distance": distances})
    score = with_interval(scored["score"], scored["low"], scored["high"])
    return [label, f"{len(returns):,}", score, *(number(mean, 3) for mean in scored["metrics"].values())]

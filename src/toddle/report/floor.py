"""The page of a search on the floor: the usual one, saying what body it was on."""

from dataclasses import replace

from toddle.experiments.evolve.stopping import repeating_options
from toddle.experiments.robot.options import FloorOptions, stored_fitness
from toddle.report import evolve
from toddle.report.command import command_line
from toddle.report.page import Note, Page, Section
from toddle.report.subject import Subject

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
    record, usual = subject.store.record, evolve.page(subject)
    rehearsal = Note("This was a rehearsal: the robot was simulated.") if record.options["rehearse"] else None
    fitness = stored_fitness(record)
    options = repeating_options(record.options, record.summary if record.finished else {})
    return replace(
        usual,
        title="A rehearsal of evolution on the floor" if rehearsal else "Evolution on the floor",
        sections=[Section("", [rehearsal, _FITNESS[fitness]]), *usual.sections],
        command=usual.command and command_line("robot", FloorOptions, options | {"task": "evolve", "fitness": fitness}),
    )

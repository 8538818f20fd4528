"""The page of a search on the floor: the usual one, saying what body it was on."""

from dataclasses import replace

from toddle.experiments.evolve.stopping import repeating_options
from toddle.experiments.robot.options import FloorOptions
from toddle.report import evolve
from toddle.report.command import command_line
from toddle.report.page import Note, Page, Section
from toddle.report.subject import Subject

_FITNESS = (
    "An episode is one trial, and its return is the millimetres gained by sonar, plus servo changes, less tilt. "
    "The sonar cannot tell walking from turning to a nearer wall, so watch the champion before you trust its score."
)


def page(subject: Subject) -> Page:
    record, usual = subject.store.record, evolve.page(subject)
    rehearsal = Note("This was a rehearsal: the robot was simulated.") if record.options["rehearse"] else None
    options = repeating_options(record.options, record.summary if record.finished else {})
    return replace(
        usual,
        title="A rehearsal of evolution on the floor" if rehearsal else "Evolution on the floor",
        sections=[Section("", [rehearsal, _FITNESS]), *usual.sections],
        command=usual.command and command_line("robot", FloorOptions, options | {"task": "evolve"}),
    )

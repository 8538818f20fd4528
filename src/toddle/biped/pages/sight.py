"""How the page of a biped with a camera opens: whether it reaches the ball, or how well it judges distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted, percent
from toddle.biped.chase import REACHED_MM
from toddle.biped.ids import CHASE, RANGE
from toddle.biped.pages import sight_plots as plots
from toddle.biped.ranging import RANGE_MM
from toddle.biped.transfer import Origin
from toddle.core.arrays import Arrays, Floats
from toddle.core.display import OPENGL_ADVICE
from toddle.engines.trace import Trace, trace
from toddle.report.page import Fact, Note, Page, Part, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.robots.page import led_by

_TRACED = 12
_RENDERED = "rendered_"
_CAMERAS = {"model": "with the camera model", "rendered": "from rendered pixels", "blind": "blind"}


class _Opening(NamedTuple):
    title: str
    sentence: str
    facts: list[Fact]
    parts: Sequence[Part | None]


def led_by_sight(page: Page, subject: Subject) -> Page:
    """Any other task's page is given back as it is."""
    spec, stored = subject.store.record.task, subject.store.get("champion")
    if not (spec and stored and spec.name in (CHASE, RANGE)):
        return page
    metrics = {name.removeprefix(METRIC): values for name, values in stored.items() if name.startswith(METRIC)}
    if "fallen" not in metrics or np.isnan(metrics["fallen"]).all():
        return page
    camera = str(spec.env_args.get("camera", "model"))
    # Pixels come first, since they are the nearer to a real camera.
    rendered = {name.removeprefix(_RENDERED): values for name, values in metrics.items() if name.startswith(_RENDERED)}
    cameras = ({_CAMERAS["rendered"]: metrics | rendered} if rendered else {}) | {_CAMERAS[camera]: metrics}
    title, sentence, facts, parts = (_chase if spec.name == CHASE else _range)(cameras, subject)
    notes: list[Part] = [str(spec.details.get("description", ""))]
    if camera == "model" and not rendered:
        notes.append(Note(f"The champion was not scored from rendered pixels.{OPENGL_ADVICE}"))
    elif camera == "model":
        notes.append("The figure and the film use the camera model. The film's corner shows the robot's own view.")
    return led_by(page, sentence, facts, [Section(title, [parts[0], *notes, *parts[1:]])])


def _chase(cameras: dict[str, Arrays], subject: Subject) -> _Opening:
    def shares(metrics: Arrays) -> list[str]:
        reached, left = metrics["reached"] == 1, metrics["ball_left_mm"] > 0
        return [_share(flags) for flags in (reached, reached[left], reached[~left], metrics["fallen"] != 0)]

    rows = [[camera.capitalize(), *shares(metrics)] for camera, metrics in cameras.items()]
    camera, (_, reached, left, right, falls) = next(iter(cameras)), rows[0]
    episodes = counted(len(cameras[camera]["reached"]), "fresh episode")
    header = ("In real MuJoCo", f"Within {REACHED_MM:g} mm", "Balls to the left", "Balls to the right", "Falls")
    facts = [
        Fact("Reaches the ball", reached, f"{left} to the left and {right} to the right, {camera}"),
        Fact("Falls", falls, f"of {episodes}"),
    ]
    traced = _episodes(subject)
    parts = [Table(header, rows), plots.chases(traced) if traced else None]
    return _Opening(
        "Does it reach the ball?", f"It reaches the ball in {reached} of {episodes}, {camera}.", facts, parts
    )


def _range(cameras: dict[str, Arrays], subject: Subject) -> _Opening:
    errors = {
        camera: [float(np.nanmedian(metrics[name])) for name in ("relative_error", "trigonometry_error")]
        for camera, metrics in cameras.items()
    }
    camera, (own, plain) = next(iter(errors.items()))
    sentence = (
        f"It judges the wall's distance with a median error of {own:.1%}, {camera}. "
        f"Plain trigonometry on the same numbers does {'worse' if plain > own else 'better'}, at {plain:.1%}."
    )
    near, far = RANGE_MM
    facts = [Fact("Median error", f"{own:.1%}", f"from {near:,g} to {far:,g} mm; trigonometry's is {plain:.1%}")]
    rows = [[camera.capitalize(), *(f"{error:.1%}" for error in pair)] for camera, pair in errors.items()]
    table = Table(("The median episode's mean error", "The champion", "Trigonometry"), rows)
    traced, origin = _episodes(subject), subject.task and Origin.of(subject.task.spec)
    figure = plots.judgements(traced, origin.robot) if traced and origin else None
    return _Opening("How far is the wall?", sentence, facts, [table, figure])


def _share(flags: Floats) -> str:
    return percent(flags.mean()) if len(flags) else "untried"


def _episodes(subject: Subject) -> list[Trace]:
    """The filmed episode first. A wrapped task has none, since its observations and actions may be others."""
    task, policy, first = subject.task, subject.store.policy, subject.episode
    if not (task and policy and isinstance(first, Trace)) or first.failed or task.spec.wrappers:
        return []
    others = (trace(task, policy, film_seed(subject.seed) + index) for index in range(1, _TRACED))
    return [first, *(episode for episode in others if not episode.failed)]

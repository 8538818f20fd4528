"""How the page of a biped with a camera opens: whether it reaches the ball, or how well it judges distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.patches import Circle

from toddle.analysis.scores import METRIC
from toddle.analysis.wording import counted, percent
from toddle.biped.ids import CHASE, RANGE
from toddle.biped.robot import Robot
from toddle.biped.rules.chase import REACHED_MM
from toddle.biped.rules.ranging import RANGE_MM, trigonometry_mm
from toddle.biped.stored import Origin
from toddle.core.arrays import Arrays, Floats
from toddle.core.display import OPENGL_ADVICE
from toddle.engines.rollout import Rollout, roll_out
from toddle.report.drawing import BLUE, GREY, INK, ORANGE, RED, legend_above, new_axes
from toddle.report.page import Fact, Note, Page, Part, Plot, Section, Table
from toddle.report.subject import Subject, film_seed
from toddle.robots.page import led_by

_ROLLOUTS = 12
_RENDERED = "rendered_"
_CAMERAS = {"model": "with the camera model", "rendered": "from rendered pixels", "blind": "blind"}


class _Opening(NamedTuple):
    title: str
    sentence: str
    facts: list[Fact]
    parts: Sequence[Part | None]


def led_by_sight(page: Page, subject: Subject) -> Page:
    """Return the page led by what the champion sees. A task with no camera keeps its page as it is."""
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
    parts = [Table(header, rows), _chases(traced) if traced else None]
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
    figure = _judgements(traced, origin.robot) if traced and origin else None
    return _Opening("How far is the wall?", sentence, facts, [table, figure])


def _share(flags: Floats) -> str:
    return percent(flags.mean()) if len(flags) else "untried"


def _episodes(subject: Subject) -> list[Rollout]:
    """Return some fresh episodes, the filmed one first.

    A wrapped task has none, since its observations and actions may be others.
    """
    task, policy, first = subject.task, subject.store.policy, subject.episode
    if not (task and policy and isinstance(first, Rollout)) or first.failed or task.spec.wrappers:
        return []
    others = (roll_out(task, policy, film_seed(subject.seed) + index) for index in range(1, _ROLLOUTS))
    return [first, *(episode for episode in others if not episode.failed)]


def _chases(episodes: Sequence[Rollout]) -> Plot:
    """Plot the chases from above. The first episode is the filmed one."""
    figure, axes = new_axes("To the left (mm)", "Forward (mm)")
    for index, episode in enumerate(episodes):
        path = np.array([[info["sideways_mm"], info["forward_mm"]] for info in episode.infos])
        last = episode.infos[-1]
        ball, colour = (last["ball_left_mm"], last["ball_forward_mm"]), BLUE if last["reached"] else RED
        axes.plot(*path.T, color=colour, linewidth=0.8 if index else 2)
        axes.plot(*np.transpose([path[-1], ball]), color=GREY, linestyle=":", linewidth=0.8)
        axes.plot(*ball, "o", color=colour, markersize=5)
        if last["fallen"]:
            axes.plot(*path[-1], "x", color=INK)
        if not index:
            axes.add_patch(Circle(ball, REACHED_MM, fill=False, color=GREY, linewidth=0.8))
    axes.plot([], [], "o-", color=BLUE, label="reached")
    axes.plot([], [], "o-", color=RED, label="missed")
    axes.plot([], [], "x", color=INK, label="fell")
    axes.set_aspect("equal", adjustable="datalim")
    axes.invert_xaxis()
    legend_above(axes)
    caption = (
        f"The point between the ankles in {len(episodes)} fresh episodes, from above, each with a dot for its ball. "
        f"The thick path is the filmed one, and its circle is {REACHED_MM:g} mm from the ball."
    )
    return Plot("biped-chases", caption, figure)


def _judgements(episodes: Sequence[Rollout], robot: Robot) -> Plot:
    figure, axes = new_axes("True distance to the wall (mm)", "Judged distance (mm)")
    true = np.array([info["wall_mm"] for episode in episodes for info in episode.infos[:-1]])
    scored = (RANGE_MM[0] <= true) & (true <= RANGE_MM[1])
    plain = trigonometry_mm(np.concatenate([episode.observations[:-1] for episode in episodes]), robot)
    own = np.concatenate([episode.actions[:, 0] for episode in episodes])
    axes.plot(true[scored], plain[scored], "+", color=ORANGE, markersize=4, label="trigonometry")
    axes.plot(true[scored], own[scored], ".", color=BLUE, markersize=4, label="the champion")
    axes.plot(RANGE_MM, RANGE_MM, color=GREY, linestyle="--", linewidth=1, label="the truth")
    legend_above(axes)
    caption = (
        f"One mark for each move of {len(episodes)} fresh episodes. A mark above the line overstates the distance."
    )
    return Plot("biped-judgements", caption, figure)

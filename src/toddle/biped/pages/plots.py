"""The figures of the biped's sections."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import MultipleLocator

from toddle.biped.robot import SERVOS
from toddle.biped.rules import MOVE_DEGREES
from toddle.biped.simulation.gait import LIFTED_MM, Gait
from toddle.core.arrays import Arrays, Floats
from toddle.engines.rollout import Rollout
from toddle.report.drawing import BLUE, GREY, INK, ORANGE, WIDE, legend_above, new_axes, new_figure
from toddle.report.page import Plot

_SIDES = (("left", BLUE), ("right", ORANGE))
"""The colours of the feet in the film."""
_ARROW_EVERY = 4


def sonar_against_truth(metrics: Arrays) -> Plot:
    figure, axes = new_axes("True distance forward (mm)", "Gain by sonar (mm)")
    turned = np.abs(metrics["heading_degrees"])
    dots = axes.scatter(metrics["distance_mm"], metrics["sonar_gain_mm"], c=turned, s=14, vmin=0, vmax=90)
    axes.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1, label="an honest sonar")
    figure.colorbar(dots, label="Turned at the end (degrees)", extend="max")
    legend_above(axes)
    caption = "One dot a fresh episode. A dot far above the line gained by facing a nearer wall, not by walking."
    return Plot("biped-sonar", caption, figure)


def paths(episodes: Sequence[Rollout]) -> Plot:
    """Plot the episodes' paths from above. The first episode is drawn in full."""
    figure, axes = new_axes("Forward (mm)", "To the left (mm)")
    tracks = [
        np.array([[info[key] for key in ("distance_mm", "sideways_mm", "heading_degrees")] for info in episode.infos])
        for episode in episodes
    ]
    for index, track in enumerate(tracks[1:]):
        axes.plot(*track.T[:2], color=GREY, linewidth=0.7, alpha=0.6, label=None if index else "other episodes")
    axes.plot(*tracks[0].T[:2], color=BLUE, marker=".", label="the filmed episode")
    forward, left, heading = tracks[0][::-_ARROW_EVERY].T
    facing = np.cos(np.radians(heading)), np.sin(np.radians(heading))
    axes.quiver(forward, left, *facing, color=INK, width=0.004, scale=12, zorder=3)
    axes.margins(0.12)
    axes.set_aspect("equal", adjustable="datalim")
    legend_above(axes)
    caption = "The point between the ankles, from above, starting at (0, 0). Arrows show where the sonar faces."
    return Plot("biped-path", caption, figure)


def contacts(gait: Gait) -> Plot:
    figure = new_figure(WIDE)
    heights, bars = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    for foot, (side, colour) in enumerate(_SIDES):
        heights.plot(gait.seconds, gait.clearances_mm[:, foot].clip(0), color=colour, linewidth=1, label=f"{side} foot")
        bars.fill_between(gait.seconds, foot - 0.4, foot + 0.4, where=~gait.lifted[:, foot], color=colour, linewidth=0)
    heights.set(ylabel="Lowest corner (mm)", ylim=(0, None))
    bars.set(xlabel="Seconds", xlim=(0, gait.seconds[-1]), ylim=(1.6, -0.6))
    bars.set_yticks([0, 1], [f"{side} down" for side, _ in _SIDES])
    legend_above(heights)
    caption = (
        f"Each foot's height, and bars while it is within {LIFTED_MM:g} mm of the floor. "
        "Feet that step take turns to leave a gap; a foot that slides has one unbroken bar."
    )
    return Plot("biped-contacts", caption, figure)


def servo_angles(name: str, caption: str, episodes: Sequence[tuple[str, Floats]]) -> Plot:
    """Return a column for each titled episode, whose angles have shape (moves + 1, 4), and a row for each servo."""
    figure = new_figure(WIDE, 3.8)
    grid = figure.subplots(len(SERVOS), len(episodes), sharex=True, sharey=True, squeeze=False)
    widest = max(MOVE_DEGREES, *(np.abs(angles).max() for _, angles in episodes))
    for column, (title, angles) in zip(grid.T, episodes, strict=True):
        column[0].set_title(title, fontsize="small" if len(episodes) > 3 else None)
        for servo, axes in enumerate(column):
            axes.plot(angles[:, servo], drawstyle="steps-pre", color=_SIDES[servo // 2][1], linewidth=1.2)
    for axes, servo_name in zip(grid[:, 0], SERVOS, strict=True):
        axes.set(ylabel=servo_name.replace("_", " "), ylim=(-1.3 * widest, 1.3 * widest))
        axes.yaxis.set_major_locator(MultipleLocator(widest))
    grid[0, 0].locator_params("x", integer=True, nbins=max(2, 10 // len(episodes)))
    figure.supxlabel("Move", fontsize="medium")
    figure.supylabel("Degrees from home", fontsize="medium")
    return Plot(name, caption, figure)

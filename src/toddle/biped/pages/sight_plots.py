"""The figures of a biped with a camera."""

from collections.abc import Sequence

import numpy as np
from matplotlib.patches import Circle

from toddle.biped.chase import REACHED_MM
from toddle.biped.ranging import RANGE_MM, trigonometry_mm
from toddle.biped.robot import Robot
from toddle.engines.trace import Trace
from toddle.report.drawing import BLUE, GREY, INK, ORANGE, RED, legend_above, new_axes
from toddle.report.page import Plot


def chases(episodes: Sequence[Trace]) -> Plot:
    """The first episode is the filmed one."""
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


def judgements(episodes: Sequence[Trace], robot: Robot) -> Plot:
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

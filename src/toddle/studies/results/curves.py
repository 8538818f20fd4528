"""Each cell's learning curve with its 95% band, against episodes or steps."""

from typing import Literal, NamedTuple

import numpy as np

from toddle.analysis.aggregate import Estimates, band, latest_points, shared_moments
from toddle.core.arrays import Floats
from toddle.core.randomness import Stream, generator
from toddle.learning.settings import PPO
from toddle.studies.results.rows import Results

Unit = Literal["episodes", "steps"]
_MOST_MOMENTS = 64


class Curve(NamedTuple):
    """A learning curve. Every array has shape (moments,)."""

    spent: dict[Unit, Floats]
    """What was spent by each moment: exactly in the curve's own unit, and on average in the other."""
    scores: Estimates


def units(results: Results, cell: int) -> list[Unit]:
    """Return the units in which the cell's curves are stored. Older rows have no steps."""
    steps = results.tables[cell].get("curve_steps")
    return ["episodes"] if steps is None or np.isnan(steps).any() else ["episodes", "steps"]


def budget_unit(results: Results, cells: list[int]) -> Unit:
    """Return "steps" if those limit any of the cells or if any trains, or else "episodes"."""

    def by_steps(cell: int) -> bool:
        table, limits = results.tables[cell], results.design.cells[cell].resolved
        share_of_steps = table["steps"].mean() / (limits.budget_steps or np.inf)
        return share_of_steps > table["episodes"].mean() / (limits.budget or np.inf)

    have_steps = all("steps" in units(results, cell) for cell in cells)
    trains = any(results.design.cells[cell].resolved.method == PPO for cell in cells)
    return "steps" if have_steps and (trains or any(map(by_steps, cells))) else "episodes"


def learning_curve(results: Results, cell: int, unit: Unit) -> Curve:
    """Return the best score so far: on fresh episodes for evolution, and as the search saw it for guessing."""
    table, evolved = results.tables[cell], results.design.command == "evolve"
    prefix, scores = ("fresh", table["fresh_score"]) if evolved else ("curve", table["curve_record"])
    moments = shared_moments(table[f"{prefix}_{unit}"])
    moments = moments[np.linspace(0, len(moments) - 1, min(len(moments), _MOST_MOMENTS)).round().astype(int)]
    points = latest_points(table[f"{prefix}_{unit}"], moments)
    spent = {
        each: np.take_along_axis(table[f"{prefix}_{each}"], points, 1).mean(axis=0) for each in units(results, cell)
    }
    random = generator(results.design.seed, Stream.ANALYSIS)
    return Curve(spent | {unit: moments}, band(np.take_along_axis(scores, points, 1).astype(float), random))

"""Each cell's learning curve with its 95% band, against episodes or steps."""

from typing import Literal, NamedTuple

import numpy as np

from toddle.analysis.aggregate import Estimates
from toddle.analysis.bands import band, latest_points, shared_moments
from toddle.core.arrays import Floats
from toddle.core.randomness import Stream, generator
from toddle.studies.results.rows import Results

Unit = Literal["episodes", "steps"]
_MOST_MOMENTS = 64


class Curve(NamedTuple):
    """Every array has shape (moments,)."""

    spent: dict[Unit, Floats]
    """The moments in the curve's own unit, and in the other what a repeat had spent by then on average."""
    scores: Estimates


def units(results: Results, cell: int) -> list[Unit]:
    """Earlier releases stored no steps with a curve."""
    steps = results.tables[cell].get("curve_steps")
    return ["episodes"] if steps is None or np.isnan(steps).any() else ["episodes", "steps"]


def budget_unit(results: Results, cells: list[int]) -> Unit:
    """Steps, if those are what limits any of the cells."""

    def share_spent(cell: int, unit: Unit, limit: str) -> float:
        return results.tables[cell][unit].mean() / (results.design.cells[cell].options.get(limit) or np.inf)

    by_steps = any(
        share_spent(cell, "steps", "budget_steps") > share_spent(cell, "episodes", "budget") for cell in cells
    )
    return "steps" if by_steps and all("steps" in units(results, cell) for cell in cells) else "episodes"


def learning_curve(results: Results, cell: int, unit: Unit) -> Curve:
    """Of evolution, the best leader so far on fresh episodes. Of guessing, the best guess so far, luck included."""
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

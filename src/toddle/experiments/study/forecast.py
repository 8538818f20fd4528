"""What a study would cost, from a brief timing of each cell's network on its task, and sizes that fit a time."""

from typing import Any, NamedTuple

import numpy as np

from toddle.core.files import plain
from toddle.engines.base import AuditFailure
from toddle.experiments.study import sizing
from toddle.experiments.study.engines import Engines
from toddle.experiments.study.fallback import on_real_engine
from toddle.experiments.study.prepare import Prepared
from toddle.experiments.study.records import CellForecast, Forecast
from toddle.experiments.study.run import stored_bytes

_FEWEST_FINALS = 10


class _Timing(NamedTuple):
    cell: int
    options: Any
    pace: sizing.Pace
    repeat_seconds: tuple[float, float]


def forecast(study: Prepared) -> Forecast:
    """`seconds` is a range, on this machine: better policies often play longer episodes than random ones."""
    study, timings = _timed(study)
    design = study.design
    seconds = {timing.cell: design.seeds * np.array(timing.repeat_seconds) for timing in timings}
    cells = [
        CellForecast(label=design.name(index), options=cell.options, seconds=plain(seconds[index]))
        for index, cell in enumerate(design.cells)
    ]
    return Forecast(
        title=design.title,
        seeds=design.seeds,
        cells=cells,
        seconds=plain(sum(seconds.values())),
        comparisons=len(design.pairs()) * len(design.metrics),
        bytes=stored_bytes(study),
    )


def fitting_sizes(study: Prepared, seconds: float) -> dict[str, int]:
    """Options with which a guess study takes no more than about `seconds`. They are the same for every cell."""
    _, timings = _timed(study)
    repeats = study.design.seeds
    final_seconds = repeats * sum(timing.pace.guess_final_seconds for timing in timings)
    sample_seconds = repeats * sum(timing.pace.episode_seconds * timing.options.episodes for timing in timings)
    final = max(_FEWEST_FINALS, _rounded(seconds / 2 / final_seconds))
    final = min(final, *(timing.options.final_episodes for timing in timings))
    samples = max(sizing.FEWEST_SAMPLES, _rounded((seconds - final * final_seconds) / sample_seconds))
    samples = min(samples, *(timing.options.samples for timing in timings))
    return {"samples": int(samples), "final_episodes": int(final)}


def _rounded(count: float) -> float:
    """To one significant digit."""
    return float(f"{max(count, 1):.0e}")


def _timed(study: Prepared) -> tuple[Prepared, list[_Timing]]:
    """Every cell's timing. The study comes back changed if an audit moved one of its tasks to the real engine."""
    timings = []
    with Engines(study.shared.workers) as engines:
        for group in study.design.groups:
            paces: dict[object, sizing.Pace] = {}
            for cell in group:
                try:
                    setup = study.setup(cell, engines)
                    if (kind := (setup.engine.name, setup.architecture)) not in paces:
                        paces[kind] = sizing.measure(setup)
                except AuditFailure as failure:
                    engines.close()
                    return _timed(on_real_engine(study, cell, failure))
                timings.append(_Timing(cell, setup.options, paces[kind], sizing.repeat_seconds(setup, paces[kind])))
    return study, timings

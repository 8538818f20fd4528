"""What a study would cost on this machine, in time and on disk."""

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.files import plain
from toddle.engines.base import AuditFailure
from toddle.studies.playing import sizing, trial
from toddle.studies.playing.fallback import on_real_engine
from toddle.studies.playing.prepare import Prepared
from toddle.studies.playing.run import stored_bytes
from toddle.studies.results.records import CellForecast, Forecast

_TRIALS_SECONDS = 10.0
"""About the most that the trials of all the cells take together."""
_STATISTICS_SECONDS, _REPORT_SECONDS, _TASK_FIGURES_SECONDS = 0.6, 0.8, 1.3


def forecast(study: Prepared, preparing_seconds: float) -> Forecast:
    """`seconds` is a range, since a trial cannot tell how long the episodes of better policies will be."""
    seconds: dict[int, Floats] = {}
    study.engines.start_playing(None)
    for group in study.design.groups:
        while group[0] not in seconds:
            try:
                seconds |= _task_seconds(study, group)
            except AuditFailure as failure:
                study = on_real_engine(study, group[0], failure)
    design, besides = study.design, preparing_seconds + _STATISTICS_SECONDS
    if study.shared.out and study.shared.report:
        besides += _REPORT_SECONDS + _TASK_FIGURES_SECONDS * min(len(design.tasks), sizing.MOST_DRAWN_TASKS)
    cells = [
        CellForecast(label=design.name(index), options=cell.options, seconds=plain(seconds[index]))
        for index, cell in enumerate(design.cells)
    ]
    return Forecast(
        title=design.title,
        seeds=design.seeds,
        cells=cells,
        seconds=plain(besides + sum(seconds.values())),
        comparisons=len(design.pairs()) * len(design.metrics),
        bytes=stored_bytes(study),
        tuning_runs=design.tuning_runs,
        pilot_cells=sum(bool(pilot.networks) for pilot in design.pilots),
    )


def _task_seconds(study: Prepared, group: list[int]) -> dict[int, Floats]:
    """The least and the most time of each of a task's cells. A tuned cell's first candidate stands for them all."""
    design, seconds = study.design, {}
    paces: dict[object, sizing.Pace] = {}
    for cell in group:
        setup = study.setup(cell)
        starting = trial.start_seconds(setup)
        if (kind := (setup.engine.name, setup.architecture if setup.costs.search_is_compiled else None)) not in paces:
            paces[kind] = sizing.measure(setup)
        runs = [design.seeds, *(candidate.runs for candidate in design.cells[cell].candidates)]
        each = trial.repeat_seconds(setup, paces[kind], round(np.mean(runs)), _TRIALS_SECONDS / len(design.cells))
        seconds[cell] = starting + sum(runs) * each
    return seconds

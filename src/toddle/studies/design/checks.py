"""Refusing a study that is too large, or that asks for a metric which its task lacks."""

from dataclasses import replace
from typing import Any

from toddle.core import limits
from toddle.core.errors import InputError, suggest
from toddle.engines.base import AuditFailure, Engine
from toddle.experiments.setup import Setup
from toddle.studies.design.design import Design
from toddle.studies.design.file import RETURN, TIME_TO_SOLVE
from toddle.studies.design.grid import Grid
from toddle.studies.playing import sizing
from toddle.studies.playing.engines import Engines

_METRIC_TRIALS = 4, 100
"""The episodes that look for a metric: a few, and then more, since a task may report it only now and then."""


def check_repeats(cells: int, seeds: int, tuning_runs: int = 0) -> None:
    if cells * seeds + tuning_runs > limits.MAX_REPEATS:
        tuning = f", with {tuning_runs:,} tuning runs," if tuning_runs else ""
        raise InputError(
            f"seeds: {seeds:,} for each of {cells:,} cells{tuning} is past the limit of {limits.MAX_REPEATS:,} "
            "repeats in all."
        )


def check_comparisons(grid: Grid, design: Design) -> None:
    if (count := len(design.pairs())) > limits.MAX_COMPARISONS:
        problem = f"makes {count:,} comparisons; the limit is {limits.MAX_COMPARISONS:,}."
        raise grid.error("[vary]", f"{problem} Vary less, or name one cell as the baseline.")


def check_metrics(grid: Grid, setup: Setup[Any], engines: Engines, trial: bool) -> None:
    """With `trial`, some episodes are played to see which metrics the task has."""
    wanted = {name.removeprefix("-") for name in grid.source.file.metric} - {RETURN}
    if TIME_TO_SOLVE in wanted and setup.options.threshold is None and getattr(setup.options, "target", None) is None:
        raise grid.error("metric", f"{TIME_TO_SOLVE} needs a threshold or a target on {setup.task.spec.name}.")
    if trial and wanted - {TIME_TO_SOLVE}:
        try:
            known = _metrics_found(setup, setup.engine, wanted)
        except AuditFailure:
            if not setup.choice.may_fall_back:
                raise
            known = _metrics_found(setup, engines.get_real(setup.task), wanted)
        for name in sorted(wanted - known):
            raise grid.error("metric", f'"{name}" is not a metric of {setup.task.spec.name}. {suggest(name, known)}')


def _metrics_found(setup: Setup[Any], engine: Engine, wanted: set[str]) -> set[str]:
    known = {RETURN, TIME_TO_SOLVE}
    for episodes in _METRIC_TRIALS:
        if wanted - known:
            batch = replace(sizing.trial_batch(setup, episodes, 1), metrics=True, real=True)
            known.update(engine.play(batch).metrics)
    return known

"""What a study would cost, from a brief timing of each cell's network on its task, and sizes that fit a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from toddle.core.files import plain
from toddle.experiments.setup import Setup
from toddle.experiments.study import sizing
from toddle.experiments.study.engines import Engines
from toddle.experiments.study.prepare import Prepared
from toddle.experiments.study.run import stored_bytes

_FEWEST_SAMPLES = _FEWEST_FINALS = 10


def forecast(study: Prepared) -> dict[str, Any]:
    """`seconds` is a range, on this machine: better policies often play longer episodes than random ones."""
    design = study.design
    seconds = {
        index: design.seeds * np.array(sizing.repeat_seconds(setup, pace)) for index, setup, pace in _timed(study)
    }
    cells = [
        {"label": design.name(index), "options": cell.options, "seconds": seconds[index]}
        for index, cell in enumerate(design.cells)
    ]
    sizes = {"comparisons": len(design.pairs()) * len(design.metrics), "bytes": stored_bytes(study)}
    return plain(
        {"title": design.title, "seeds": design.seeds, "cells": cells, "seconds": sum(seconds.values())} | sizes
    )


def fitting_sizes(study: Prepared, seconds: float) -> dict[str, int]:
    """Options with which a guess study takes no more than about `seconds`. They are the same for every cell."""
    costs, episodes, samples, finals = np.transpose(
        [
            (
                study.design.seeds * pace.episode_seconds,
                setup.options.episodes,
                setup.options.samples,
                setup.final_episodes,
            )
            for _, setup, pace in _timed(study)
        ]
    )
    final_cost = sizing.GUESS_FINALS * costs.sum()
    final = min(finals.min(), max(_FEWEST_FINALS, _rounded(seconds / 2 / final_cost)))
    affordable = _rounded((seconds - final * final_cost) / (costs @ episodes))
    return {"samples": int(min(samples.min(), max(_FEWEST_SAMPLES, affordable))), "final_episodes": int(final)}


def _rounded(count: float) -> float:
    """To one significant digit."""
    return float(f"{max(count, 1):.0e}")


def _timed(study: Prepared) -> Iterator[tuple[int, Setup[Any], sizing.Pace]]:
    with Engines(study.shared.workers) as engines:
        for group in study.design.groups:
            paces: dict[object, sizing.Pace] = {}
            for index in group:
                setup = study.setup(index, engines)
                if (kind := (setup.engine.name, setup.architecture)) not in paces:
                    paces[kind] = sizing.measure(setup)
                yield index, setup, paces[kind]

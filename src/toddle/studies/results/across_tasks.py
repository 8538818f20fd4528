"""The methods that played every task of a study, each summed up over them all."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from toddle.analysis.aggregate import Estimates, aggregate
from toddle.core.arrays import Floats
from toddle.core.randomness import Stream, generator
from toddle.studies.results.rows import Results

_LEVELS = 51


class Method(NamedTuple):
    label: str
    repeats: int
    statistics: Estimates
    """In the order of `toddle.analysis.aggregate.STATISTICS`."""
    profile: Estimates


class AcrossTasks(NamedTuple):
    ranges: list[tuple[float, float]]
    """For each task, the scores that count as 0 and 1."""
    levels: Floats
    """The normalised scores at which the profiles are given."""
    methods: list[Method]


def across_tasks(results: Results) -> AcrossTasks | None:
    """By the study's first metric. None unless there are several tasks, and a method has scores on them all."""
    design, by_heading = results.design, defaultdict(list)
    samples = [results.sample(cell, design.metrics[0]) for cell in range(design.cell_count)]
    for cell in (cell for group in design.compared_groups for cell in group if len(samples[cell].scores)):
        by_heading[design.heading(cell)].append(cell)
    tasks = list(range(len(design.tasks)))
    methods = {label: own for label, own in by_heading.items() if [design.cell(cell).task for cell in own] == tasks}
    if len(tasks) < 2 or not methods:
        return None
    sign = samples[0].sign
    ranges = [
        task.score_range or _extremes(np.concatenate([samples[cell].merits for cell in group]), sign)
        for task, group in zip(design.tasks, design.compared_groups, strict=True)
    ]
    scores = {
        label: [_normalised(sign * samples[cell].merits, *ranges[task]) for task, cell in enumerate(cells)]
        for label, cells in methods.items()
    }
    everything = np.concatenate([each for own in scores.values() for each in own])
    levels = np.linspace(min(0, everything.min()), max(1, everything.max()), _LEVELS)
    random = generator(design.seed, Stream.ANALYSIS)
    summed = [Method(label, sum(map(len, own)), *aggregate(own, levels, random)) for label, own in scores.items()]
    return AcrossTasks(ranges, levels, summed)


def _extremes(merits: Floats, sign: int) -> tuple[float, float]:
    """The worst and the best score."""
    finite = merits[np.isfinite(merits)]
    return (sign * float(finite.min()), sign * float(finite.max())) if len(finite) else (0.0, 0.0)


def _normalised(scores: Floats, worst: float, best: float) -> Floats:
    """A repeat without a score counts as 0, or as the lowest of the others. If all are equal, all count as a half."""
    scored = np.isfinite(scores)
    values = (scores - worst) / (best - worst) if best != worst else np.full(len(scores), 0.5)
    return np.where(scored, values, values.min(where=scored, initial=0))

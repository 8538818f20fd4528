"""A study's cells by one metric: their estimates, the tests between them, and what those could have shown."""

from statistics import harmonic_mean
from typing import cast

import numpy as np

from toddle.analysis import comparisons as statistics
from toddle.analysis.records import known
from toddle.core.files import plain
from toddle.core.randomness import Stream, generator
from toddle.studies.results import verdict
from toddle.studies.results.records import ComparisonSummary, Estimate, Power, Ranking, TaskRanking
from toddle.studies.results.rows import Results, tuning_sample
from toddle.studies.results.sample import Sample, joint_ranks, standing


def ranking(results: Results, metric: str) -> Ranking:
    design = results.design
    samples = [results.sample(cell, metric) for cell in range(design.cell_count)]
    cells = [_estimate(sample, design.seed) for sample in samples]
    pairs = [(a, b) for a, b in design.pairs() if len(samples[a].scores) and len(samples[b].scores)]
    rejected: dict[int, list[int]] = {}
    for cell, winner in results.progress.winners.items():
        losers = [tuning_sample(table, metric) for at, table in enumerate(results.tuning_tables[cell]) if at != winner]
        rejected[cell] = list(range(len(samples), len(samples) + len(losers)))
        samples += losers
    ranks, families = joint_ranks(samples), len(design.metrics)
    compared = statistics.compare(ranks, pairs, families, rejected)
    winners_only = statistics.compare(ranks, pairs, families) if rejected else compared
    tasks: list[TaskRanking] = []
    for task, group in enumerate(design.compared_groups):
        scored = [cell for cell in group if len(samples[cell].scores)]
        order = sorted(scored, key=lambda cell: standing(samples[cell], ranks[cell]))
        power = _power([samples[cell] for cell in scored], len(pairs) * families)
        places = [at for at, each in enumerate(compared) if design.cell(each.a).task == task]
        own = [compared[at] for at in places]
        sentence = verdict.on_task(results, metric, order, cells, own, power)
        sentence += verdict.on_tuning(results, [winners_only[at] for at in places if not compared[at].different])
        tasks.append({"order": order, "different": sum(each.different for each in own), **power, "verdict": sentence})
    return Ranking(
        metric=metric,
        verdict=verdict.overall(results, tasks),
        cells=cells,
        comparisons=[cast(ComparisonSummary, comparison._asdict()) for comparison in compared],
        tasks=tasks,
    )


def _estimate(sample: Sample, seed: int) -> Estimate:
    low, high = statistics.iqm_interval(sample.merits, generator(seed, Stream.ANALYSIS))
    if sample.sign < 0:
        low, high = -high, -low
    middle = known(sample.sign * float(statistics.iqm(sample.merits))) if len(sample.scores) else None
    return Estimate(scores=plain(sample.scores), iqm=middle, low=known(low), high=known(high))


def _power(samples: list[Sample], comparisons: int) -> Power:
    """For the two cells with the fewest repeats."""
    if len(samples) < 2 or not comparisons:
        return {"repeats_needed": None, "detectable": None}
    fewest, next_fewest, *_ = sorted(len(sample.scores) for sample in samples)
    needed = statistics.repeats_needed(comparisons)
    if not statistics.can_differ(fewest, next_fewest, comparisons):
        return {"repeats_needed": needed, "detectable": None}
    shift, probability = statistics.detectable(harmonic_mean([fewest, next_fewest]), comparisons)
    finite = [sample.merits[np.isfinite(sample.merits)] for sample in samples]
    variances = [values.var(ddof=1) for values in finite if len(values) > 1]
    difference = known(shift * np.sqrt(np.mean(variances))) if variances else None
    return {"repeats_needed": needed, "detectable": {"difference": difference, "probability": probability}}

"""The statistics of a study, on simulated scores whose truth is known.

python -m benchmarks.calibration
"""

from functools import cache
from itertools import combinations

import numpy as np

from benchmarks.table import header, row
from toddle.analysis.comparisons import compare, detectable, iqm, iqm_interval

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.lognormal(size=size),
    "two humps": lambda random, size: random.normal(size=size) + 10 * (random.random(size) < 0.6),
    "tied at a ceiling": lambda random, size: np.minimum(random.normal(size=size), -0.25),
}


def false_claims(shape: str, cells: int, repeats: int, studies: int) -> float:
    """The share of studies of identical cells that claim any difference."""
    random, pairs = np.random.default_rng(0), list(combinations(range(cells), 2))
    scores = SHAPES[shape](random, (studies, cells, repeats))
    return float(np.mean([any(each.different for each in compare(groups, pairs)) for groups in scores]))


@cache
def _true_iqm(shape: str) -> float:
    return float(iqm(SHAPES[shape](np.random.default_rng(1), 1_000_000)))


def coverage(shape: str, repeats: int, studies: int) -> float:
    random = np.random.default_rng(0)
    low, high = np.transpose([iqm_interval(scores, random) for scores in SHAPES[shape](random, (studies, repeats))])
    return float(np.mean((low <= _true_iqm(shape)) & (_true_iqm(shape) <= high)))


def power(repeats: int, studies: int) -> float:
    """How often two normal cells are told apart, when they differ by what the report says could have been seen."""
    scores = np.random.default_rng(0).normal(size=(studies, 2, repeats))
    scores[:, 0] += detectable(repeats, 1)[0]
    return float(np.mean([compare(groups, [(0, 1)])[0].different for groups in scores]))


def main(studies: int = 2000) -> None:
    sizes = (2, 5), (2, 10), (2, 30), (5, 10), (5, 30)
    header(
        "Studies of identical cells that claim a difference", "Scores", *(f"{c} cells, {r} repeats" for c, r in sizes)
    )
    for shape in SHAPES:
        row(shape, *(f"{false_claims(shape, *size, studies):.1%}" for size in sizes))
    counts = 10, 15, 30
    header("Intervals that hold the true interquartile mean", "Scores", *(f"{count} repeats" for count in counts))
    for shape in SHAPES:
        row(shape, *(f"{coverage(shape, count, studies):.1%}" for count in counts))
    header("Differences of the stated size that are found", *(f"{count} repeats" for count in counts))
    row(*(f"{power(count, studies):.0%}" for count in counts))


if __name__ == "__main__":
    main()

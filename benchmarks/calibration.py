"""The claims of runs and the statistics of studies, on simulated scores whose truth is known.

python -m benchmarks.calibration
"""

from functools import cache
from itertools import combinations

import numpy as np

from benchmarks.table import header, row
from toddle.analysis.aggregate import aggregate, band
from toddle.analysis.comparisons import compare, detectable, iqm, iqm_interval
from toddle.analysis.guessing import CLAIM_ERROR
from toddle.analysis.solved import Claim, Losses, attempt_error

SHAPES = {
    "normal": lambda random, size: random.normal(size=size),
    "skewed": lambda random, size: random.lognormal(size=size),
    "two humps": lambda random, size: random.normal(size=size) + 10 * (random.random(size) < 0.6),
    "tied at a ceiling": lambda random, size: np.minimum(random.normal(size=size), -0.25),
}

RETURNS = {
    "normal": (lambda random, size: random.normal(size=size), 0),
    "a large loss in 0.5%": (lambda random, size: 1 - 1000 * (random.random(size) < 0.005), -4),
    "a large loss in 2%": (lambda random, size: 1 - 1000 * (random.random(size) < 0.02), -19),
    "noise, and a loss in 0.5%": (
        lambda random, size: random.normal(size=size) - 20 * (random.random(size) < 0.005),
        -0.1,
    ),
    "losses of any size in 0.5%": (
        lambda random, size: -random.exponential(1000, size) * (random.random(size) < 0.005),
        -5,
    ),
    "a reward in 1%": (lambda random, size: 1.0 * (random.random(size) < 0.01), 0.01),
    "lognormal losses, sigma 2": (lambda random, size: -random.lognormal(0, 2, size), -np.exp(2)),
    "Pareto losses, index 2.1": (lambda random, size: -random.pareto(2.1, size), -1 / 1.1),
    "Student's t, 2.5 degrees": (lambda random, size: random.standard_t(2.5, size), 0),
}
"""Ways to draw an episode's return, each with its true mean."""
_JUST_ABOVE = 1e-4


def _claimed(claim: Claim, shape: str, random: np.random.Generator) -> bool:
    returns = np.empty(0)
    while owed := claim.episodes_owed(returns):
        returns = np.append(returns, RETURNS[shape][0](random, owed))
    if not (holds := claim.holds(returns)):
        claim.losses.add_if_short(returns)
    return holds


def claims(shape: str, errors: list[float], runs: int, above: float = _JUST_ABOVE) -> float:
    """The share of runs in which any of several policies is said to reach a threshold `above` their true mean.

    Each policy has one of the `errors`. The search is left out, so the run has seen no loss to warn it at first.
    """
    random, claimed = np.random.default_rng(0), 0
    for _ in range(runs):
        losses = Losses(RETURNS[shape][1] + above)
        claimed += any(_claimed(Claim(losses, error), shape, random) for error in errors)
    return claimed / runs


def claim_tables(runs: int) -> None:
    routes = {
        "`solved` or `trivial`": [CLAIM_ERROR] * 3,
        **{f"A target, {count} attempts": list(map(attempt_error, range(1, count + 1))) for count in (3, 30)},
    }
    header("Runs with a false claim, the threshold being just above the true mean", "Returns", *routes)
    for shape in RETURNS:
        row(shape, *(f"{claims(shape, errors, runs):.1%}" for errors in routes.values()))
    margins = 0.1, 0.2, 0.5
    header("Champions with normal returns that are called solved", *(f"{m} deviations above" for m in margins))
    row(*(f"{claims('normal', [CLAIM_ERROR], runs, -margin):.0%}" for margin in margins))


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


def tuned_claims(shape: str, spread: float, studies: int, lead: float = 0, repeats: int = 20) -> tuple[float, float]:
    """How often two tuned methods are called different, and how often a test of their winners alone would say so.

    Both have the same four candidates, `spread` apart, with five tuning runs each. The first method has a `lead`.
    """
    random, claims = np.random.default_rng(0), []
    for _ in range(studies):
        groups, losers = [], []
        for means in np.arange(4) * spread + np.array([[lead], [0]]):
            tuning = SHAPES[shape](random, (4, 5)) + means[:, None]
            best = iqm(tuning).argmax()
            groups.append(SHAPES[shape](random, repeats) + means[best])
            losers += list(np.delete(tuning, best, axis=0))
        tests = (compare(groups + losers, [(0, 1)], 1, rejected) for rejected in ({0: [2, 3, 4], 1: [5, 6, 7]}, None))
        claims.append([found.different for (found,) in tests])
    return tuple(np.mean(claims, axis=0))


def band_coverage(shape: str, repeats: int, moments: int) -> float:
    """How often a learning curve's band holds the true interquartile mean."""
    random = np.random.default_rng(0)
    _, low, high = band(SHAPES[shape](random, (repeats, moments)), random)
    return float(np.mean((low <= _true_iqm(shape) + 1e-9) & (_true_iqm(shape) - 1e-9 <= high)))


def aggregate_coverage(shape: str, tasks: int, repeats: int, studies: int) -> float:
    """The same for the interval over tasks, whose scores are a unit apart."""
    random, offsets = np.random.default_rng(0), np.arange(tasks)[:, None]
    truth = iqm((SHAPES[shape](random, (tasks, 200_000)) + offsets).ravel())
    drawn = SHAPES[shape](random, (studies, tasks, repeats)) + offsets
    _, low, high = np.transpose([aggregate(list(scores), np.empty(0), random)[0] for scores in drawn])[0]
    return float(np.mean((low <= truth) & (truth <= high)))


def tuning_and_curve_tables(studies: int) -> None:
    spreads = 0, 0.3, 1
    header("Equal tuned methods called different (by their winners alone)", "Scores", *(f"{s} apart" for s in spreads))
    for shape in SHAPES:
        row(shape, *("{:.1%} ({:.1%})".format(*tuned_claims(shape, spread, studies)) for spread in spreads))
    header("A lead of two deviations that is found", *(f"{spread} apart" for spread in spreads))
    row(*(f"{tuned_claims('normal', spread, studies, lead=2)[0]:.0%}" for spread in spreads))
    counts, sizes = (5, 9, 10, 30), ((2, 5), (5, 3), (5, 10))
    columns = [*(f"Band, {count}" for count in counts), *(f"{tasks} tasks of {count}" for tasks, count in sizes)]
    header("Bands, and intervals over tasks, that hold the truth", "Scores", *columns)
    for shape in SHAPES:
        shares = [band_coverage(shape, count, studies) for count in counts]
        shares += [aggregate_coverage(shape, *size, studies) for size in sizes]
        row(shape, *(f"{share:.1%}" for share in shares))


def power(repeats: int, studies: int) -> float:
    """How often two normal cells are told apart, when they differ by what the report says could have been seen."""
    scores = np.random.default_rng(0).normal(size=(studies, 2, repeats))
    scores[:, 0] += detectable(repeats, 1)[0]
    return float(np.mean([compare(groups, [(0, 1)])[0].different for groups in scores]))


def main(studies: int = 2000) -> None:
    claim_tables(studies)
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
    tuning_and_curve_tables(studies)


if __name__ == "__main__":
    main()

"""CMA-ES against pycma, and the other strategies against their formulas."""

import numpy as np
import pytest
from scipy.stats import rankdata
from searching import climb, searcher

from toddle.search.es import centred_ranks

SIZE = 10
ROTATION = np.linalg.qr(np.random.default_rng(1).standard_normal((SIZE, SIZE)))[0]


def ellipsoid(x):
    return (x**2 * np.logspace(0, 4, SIZE)).sum(axis=1)


def rotated(x):
    return ellipsoid(x @ ROTATION)


def rosenbrock(x):
    x = x - 1
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1)


def ours(seed, **settings):
    return searcher("cma", SIZE, seed, np.ones(SIZE), population=20, sigma=0.3, restarts=False, **settings)


def pycma(seed, **options):
    random = np.random.default_rng(seed)
    options |= {"popsize": 20, "verbose": -9, "seed": np.nan, "randn": lambda *shape: random.standard_normal(shape)}
    return pytest.importorskip("cma").CMAEvolutionStrategy(np.ones(SIZE), 0.3, options)


def generations(ask, tell, cost):
    for generation in range(2000):
        genomes = ask()
        costs = cost(np.array(genomes))
        if costs.min() < 1e-8:
            return generation
        tell(genomes, costs)
    return np.inf


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("cost", "diagonal"), [(rotated, False), (rosenbrock, False), (ellipsoid, True)])
def test_cma_converges_as_fast_as_pycma(cost, diagonal):
    counts = []
    for seed in range(3):
        mine, oracle = ours(seed, diagonal=diagonal), pycma(seed, CMA_diagonal=diagonal)
        own = generations(mine.ask, lambda _, costs, mine=mine: mine.tell(-costs), cost)
        counts.append((own, generations(oracle.ask, oracle.tell, cost)))
    own, theirs = np.median(counts, axis=0)
    assert 0.7 < own / theirs < 1.2


@pytest.mark.filterwarnings("ignore")
def test_one_cma_update_is_pycmas():
    mine, oracle = ours(0), pycma(0)
    genomes = np.array(oracle.ask())
    mine.ask()
    mine.steps = mine.normals = (genomes - 1) / 0.3
    mine.tell(-rotated(genomes))
    oracle.tell(list(genomes), rotated(genomes))
    np.testing.assert_allclose(mine.mean, oracle.mean, atol=1e-12)
    change, expected = mine.covariance - np.eye(SIZE), oracle.sm.C - np.eye(SIZE)
    assert np.linalg.norm(change - expected) < 0.05 * np.linalg.norm(expected)


def test_cma_starts_from_the_best_guess_and_guesses_on_across_a_plateau():
    cma = searcher("cma", 4)
    first = cma.ask()
    cma.tell(np.zeros(len(first)))
    second = cma.ask()
    assert not np.isin(second, first).any()
    cma.tell(np.arange(len(second)) == 7.0)
    np.testing.assert_array_equal(cma.centre(), second[7])
    assert not cma.guessing


def test_restarts_escape_local_optima():
    def rastrigin(x):
        return -(x**2 + 10 - 10 * np.cos(2 * np.pi * x)).sum(axis=1)

    cma = searcher("cma", 4, sigma=1.0)
    assert rastrigin(climb(cma, rastrigin, 40_000)[None]) > -1e-6
    assert cma.restarts.count > 1


def test_large_genomes_get_a_diagonal():
    assert searcher("cma", 5000).covariance.shape == (5000,)
    assert searcher("cma", 50).covariance.shape == (50, 50)


def test_centred_ranks_are_scipys():
    scores = np.array([3.0, -np.inf, 3.0, 1.0, 7.0, -np.inf, 3.0])
    np.testing.assert_allclose(centred_ranks(scores), (rankdata(scores) - 1) / 6 - 0.5)


def test_es_is_mirrored_and_adams_first_step_is_the_learning_rate():
    es = searcher("es", 3, guesses=0, learning_rate=0.01, population=200)
    genomes = es.ask()
    np.testing.assert_array_equal(genomes[:100], -genomes[100:])
    es.tell(genomes @ [5.0, -4.0, 3.0])
    np.testing.assert_allclose(es.centre(), [0.01, -0.01, 0.01], rtol=1e-6)


def test_an_ars_step_by_hand():
    ars = searcher("ars", 2, guesses=0, population=4, elite=0.5, learning_rate=0.1)
    ars.ask()
    ars.normals = np.array([[1.0, 0.0], [0.5, 2.0]])
    ars.tell(np.array([3.0, 1.0, 2.0, 9.0]))
    # The second direction is the elite: its ends scored 1 and 9, whose standard deviation is 4.
    np.testing.assert_allclose(ars.centre(), 0.1 * (1 - 9) / 4 * np.array([0.5, 2.0]))


def test_attempts_take_turns_and_the_third_goes_back_to_the_best():
    cma, firsts, ends = searcher("cma", 50), [], []
    noise = np.random.default_rng(0)
    while cma.restarts.count < 4:
        count, genomes = cma.restarts.count, cma.ask()
        if count == len(firsts):
            firsts.append(genomes)
        # No start makes progress, and the second is the best.
        cma.tell(noise.normal(size=len(genomes)) + 10 * (count == 1))
        if cma.restarts.count > count:
            ends.append(cma.restarts.best_centre)
    assert [round(firsts[start].std(), 1) for start in (0, 3)] == [1, 1]
    assert firsts[1].std() == pytest.approx(0.25, rel=0.1)
    assert np.corrcoef(firsts[2].mean(axis=0), ends[1])[0, 1] > 0.99 > np.corrcoef(ends[0], ends[1])[0, 1]


@pytest.mark.parametrize(("record", "restarts"), [(-np.inf, 0), (1e4, 1)])
def test_steady_progress_goes_on_unless_it_cannot_catch_the_record(record, restarts):
    cma = searcher("cma", 50, guesses=0)
    cma.restarts.best_level = record
    noise = np.random.default_rng(0)
    for generation in range(150):
        cma.tell(generation + noise.normal(size=len(cma.ask())))
    assert cma.restarts.count == restarts

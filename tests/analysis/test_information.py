import numpy as np
import pytest
from scipy import stats

from toddle.analysis.information import capacities, pic, poic


def varied(seed):
    random = np.random.default_rng(seed)
    return np.round(30 * random.normal(size=(40, 1)) + 10 * random.normal(size=(40, 25)))


@pytest.mark.parametrize("seed", range(3))
def test_pic_follows_its_definition(seed):
    returns = varied(seed)
    edges = np.linspace(returns.min(), returns.max(), 100_001)
    entropies = [stats.entropy(np.histogram(values, edges)[0]) for values in (returns, *returns)]
    assert pic(returns) == pytest.approx(entropies[0] - np.mean(entropies[1:]))


@pytest.mark.parametrize("seed", range(3))
def test_poic_finds_the_best_temperature(seed):
    returns = varied(seed)
    temperatures = np.geomspace(1e-4, 2e4, 2000)[:, None, None]
    optimal = np.exp((returns - returns.max()) / temperatures).mean(axis=2)
    information = stats.bernoulli.entropy(optimal.mean(axis=1)) - stats.bernoulli.entropy(optimal).mean(axis=1)
    assert poic(returns) == pytest.approx(information.max(), rel=1e-4)


def test_closed_forms():
    decided = np.repeat([[0.0], [1.0]], 10, axis=1)
    assert (pic(decided), poic(decided)) == pytest.approx((np.log(2), np.log(2)))
    for uninformative in (decided.T.copy(), np.full((5, 5), -200.0)):
        assert (pic(uninformative), poic(uninformative)) == pytest.approx((0, 0), abs=1e-12)


def test_shuffling_shows_that_the_capacity_of_noise_is_bias():
    random = np.random.default_rng(0)
    found = capacities(random.normal(size=(10_000, 20)), random)
    assert found["pic"] == pytest.approx(7.6, abs=0.15)
    assert found["pic_shuffled"] == pytest.approx(found["pic"], rel=1e-3)
    assert found["poic_shuffled"] == pytest.approx(found["poic"], rel=0.1)

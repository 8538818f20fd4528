"""The stand-ins for random generators, against the real ones."""

import random

import numpy as np
import pytest
from scipy import stats

from toddle.tracing import generators

DRAWS = 3000
NUMPY = {
    "random": lambda g: g.random(),
    "uniform": lambda g: g.uniform([0, 5], [1, 9])[1],
    "normal": lambda g: g.normal(2, 3),
    "standard_normal": lambda g: g.standard_normal(2)[0],
    "lognormal": lambda g: g.lognormal(1, 0.5),
    "exponential": lambda g: g.exponential(2),
    "small gamma": lambda g: g.gamma(0.4, 2),
    "beta": lambda g: g.beta(2, 5),
    "triangular": lambda g: g.triangular(0, 1, 4),
    "poisson": lambda g: g.poisson(3.5),
    "binomial": lambda g: g.binomial(7, 0.3),
    "geometric": lambda g: g.geometric(0.3),
    "weighted choice": lambda g: g.choice([4, 7, 9], p=[0.1, 0.6, 0.3]),
    "distinct choice": lambda g: g.choice(5, 3, replace=False) @ [25, 5, 1],
    "permutation": lambda g: g.permutation(4) @ [64, 16, 4, 1],
}
CASES = {f"Generator.{name}": (np.random.default_rng, draw) for name, draw in NUMPY.items()} | {
    "Generator.integers": (np.random.default_rng, lambda g: g.integers(-2, 3, endpoint=True)),
    "RandomState.randint": (np.random.RandomState, lambda g: g.randint(5)),
    "RandomState.randn": (np.random.RandomState, lambda g: g.randn(2, 1)[1, 0]),
    "RandomState.choice": (np.random.RandomState, lambda g: g.choice(4)),
    "Random.randint": (random.Random, lambda g: g.randint(1, 6)),
    "Random.randrange": (random.Random, lambda g: g.randrange(1, 12, 5)),
    "Random.gauss": (random.Random, lambda g: g.gauss(1, 2)),
    "Random.expovariate": (random.Random, lambda g: g.expovariate(3)),
    "Random.triangular": (random.Random, lambda g: g.triangular(0, 4, 1)),
    "Random.choices": (random.Random, lambda g: g.choices([1, 2, 3], [5, 1, 2])[0]),
    "Random.sample": (random.Random, lambda g: int("".join(g.sample("1234", 2)))),
}


@pytest.mark.parametrize("name", CASES)
def test_a_draw_has_the_real_generators_type_and_distribution(name):
    make, draw = CASES[name]
    real, numbers = make(0), generators.uniform_number(*np.uint64([[5], [1]]), np.arange(30 * DRAWS, dtype=np.uint64))
    token = generators.uniform_source.set(iter(numbers.tolist()).__next__)
    ours, theirs = ([draw(each) for _ in range(DRAWS)] for each in (generators.stand_in_for(real), real))
    generators.uniform_source.reset(token)
    assert type(ours[0]) is type(theirs[0])
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-3

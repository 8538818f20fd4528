"""The stand-ins for random generators, against the real ones."""

import random

import numpy as np
import pytest
from scipy import stats
from small_envs import assert_agrees, small_env

from toddle.tracing.known import generators

DRAWS, NAN, INF = 1500, float("nan"), float("inf")
NUMPY = """
random(); random(2); uniform([0, 5], [1, 9]); uniform(3, 3); uniform(4, 1); uniform(0, INF); uniform([0, 1], 2, 1);
normal(2, 3); normal(1, 0); normal(0, -1); normal(0, NAN); normal(np.float32(1), size=(2, 1)); standard_normal(2);
lognormal(1, 0.5); lognormal(800, 1); lognormal(0, -1); exponential(2); exponential(-1);
gamma(0.4, 2); gamma(3); gamma(0); gamma(-1); gamma(1, -1); beta(2, 5); beta(0.002, 0.001) > 0.5; beta(0, 1);
triangular(0, 1, 4); triangular(0, 0, 1); triangular(4, 1, 0); triangular(1, 1, 1); triangular(0, 5, 4);
poisson(3.5); poisson(0); poisson(-1); poisson(NAN); poisson(2, 0);
binomial(7, 0.3); binomial(0, 0.5, 2); binomial(-1, 0.5); binomial(3, 1.1); binomial(3, NAN);
standard_exponential(2); standard_gamma(2.5); laplace(1, 2); laplace(0, -1); negative_binomial(3, 0.4);
negative_binomial(0, 0.5); geometric(0.3); geometric(1); geometric(0); geometric(1.5);
choice(4); choice(np.int8(3), p=[0.5, 0, 0.5]); choice([4, 7, 9], p=[0.1, 0.6, 0.3]); choice([1, 2.5], 2); choice(0);
choice([]); choice(2, p=[NAN, 1]); choice(2, p=[0.5, 0.6]); choice(2, p=[1.5, -0.5]); choice(3, p=[0.5, 0.5]);
choice(2, p=np.float32([0.5, 0.5001])); choice(2, p=[0.5, 0.5001]); choice(2, p=[0.5, 0.5 + 1e-9]); choice(3, 0);
choice(5, 3, replace=False) @ [25, 5, 1]; choice(2, 3, replace=False); choice(10, 9, replace=False);
permutation(4) @ [64, 16, 4, 1]; permutation([[1, 2], [3, 4]]); shuffle(b := [1, 2, 3]) or b
"""
WHOLE = """
{0}(5); {0}(-2, 3, 2); {0}(3, 3); {0}([1, 10], [3, 20]); {0}(2.7); {0}(5, dtype=int); {0}(2, dtype=bool);
{0}(256, dtype=np.uint8); {0}(257, dtype=np.uint8); {0}(-1, 5, 2, np.uint16); {0}(0, 2**63); {0}(0, 2**63) % 4;
{0}(-2**63, 2**63); {0}(-5, 3 * 2**40); {0}(3 * 2**59) % 8; {0}(2**64)
"""
PYTHON = """
random(); uniform(4, 1); gauss(1, 2); normalvariate(0, -1); expovariate(3); expovariate(-2); expovariate(0);
betavariate(2, 0.5); betavariate(0, 1); triangular(); triangular(0, 4, 1); triangular(4, 0, 1); triangular(2, 2, 2);
triangular(0, 1, 3); randint(1, 6); randint(2, 1); randint(0, 2.0); randrange(1, 12, 5); randrange(9, 0, -2);
randrange(0); randrange(1, 5, 0); randrange(2**60) % 4; randrange(np.int8(4)); choice([3, 4]); choice([]);
choices([1, 2, 3], [5, 0, 2], k=2); choices([1, 2]); choices([1, 2], [0, 0]); choices([1, 2], [1]);
choices([1, 2], [1, NAN]); sample(range(4), 2); sample([1], 2); sample([1], -1); sample(np.arange(3), 1);
shuffle(b := [1, 2, 3]) or b
"""
CALLS = {
    np.random.default_rng: f"{NUMPY}; {WHOLE.format('integers')}; integers(-2, 3, endpoint=True); random(2, 'f4')",
    np.random.RandomState: f"{NUMPY}; {WHOLE.format('randint')}; rand(); rand(2); randn(2, 1); random_sample()",
    random.Random: PYTHON,
}
CASES = [(make, call.strip()) for make, calls in CALLS.items() for call in calls.split(";")]


def draws(generator, call):
    """None if the call raises."""
    draw = eval(f"lambda generator: generator.{call}")
    try:
        with np.errstate(all="ignore"):
            return [draw(generator) for _ in range(DRAWS)]
    except AssertionError, ArithmeticError, LookupError, TypeError, ValueError:
        return None


@pytest.mark.parametrize(("make", "call"), CASES, ids=[f"{make.__name__}.{call}" for make, call in CASES])
def test_a_draw_has_the_real_generators_type_distribution_and_errors(make, call):
    token = generators.uniform_source.set(random.Random(1).random)
    ours, theirs = draws(generators.stand_in_for(make(0)), call), draws(make(0), call)
    generators.uniform_source.reset(token)
    assert (ours is None) == (theirs is None)
    if theirs is not None:
        assert type(ours[0]) is type(theirs[0])
        ours, theirs = np.array(ours), np.array(theirs)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        ours, theirs = (np.nan_to_num(x.reshape(DRAWS, -1).astype(float), nan=-1) for x in (ours, theirs))
        assert (stats.ks_2samp(ours, theirs, method="asymp").pvalue > 1e-4).all()


def test_every_method_has_a_case():
    for make, calls in CALLS.items():
        stand_in = generators.stand_in_for(make(0))
        methods = {name for name in dir(type(stand_in)) if name[0] != "_"} - {"seed", "stands_for", "whole"}
        assert [name for name in methods if f"{name}(" not in calls] == []


@pytest.mark.parametrize(
    "draw",
    [
        "self.np_random.integers(0, 2**63) % 1000 + self.np_random.integers(-5, 3 * 2**40) % 7",
        "self.np_random.integers(t + 1, dtype=np.uint8) + self.np_random.random(2, np.float32)[0]",
        "self.np_random.choice(3, p=np.array([1, a, t]) / (1 + a + t)) + self.np_random.binomial(3, a / 2)",
        "self.np_random.beta(a + 0.5, 2) + self.np_random.gamma(a) + self.np_random.lognormal(a, 0.1)",
        "random.triangular(4, a, 1) + random.choices([1, 2], [1, t])[0] + random.sample(range(5), 2)[1]",
    ],
)
def test_compiled_draws_are_those_of_the_stand_ins(draw):
    assert_agrees(small_env(f"return {draw}"))

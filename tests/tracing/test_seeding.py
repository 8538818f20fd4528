"""Generators that repeat their numbers are refused, and the usual harmless ways to seed are not."""

import pytest
from small_envs import small_env, trace

from toddle.tracing.errors import Untraceable

STEP = "return self.np_random.random() - self.other.random()"
HARMLESS = {
    "a seeded space": "self.action_space.seed(seed); self.other = self.np_random",
    "a replaced generator": "self.np_random = self.other = np.random.default_rng(seed)",
    "the next seed": "self.other = np.random.default_rng(seed + 1)",
    "two kinds": "self.other = random.Random(seed); self.x = self.other.gauss() + self.np_random.random()",
    "draws of nothing": "self.other = self.np_random; self.other.choice(1); self.other.random(0)",
}
REPEATING = {
    "a copy that lags": "self.other = copy.deepcopy(self.np_random); self.other.random()",
    "a copy that is dropped": "self.other = self.np_random; self.x = copy.deepcopy(self.other).random()",
    "a list as seed": "self.np_random, self.other = map(np.random.default_rng, [[seed, 1]] * 2); self.other.random()",
    "Python's, seeded again": "random.seed(seed); self.x = random.gauss(); random.seed(seed); self.other = random",
    "NumPy's, seeded again": "self.other = np.random\nfor _ in 'ab': np.random.seed(seed); np.random.rand()",
}


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr("toddle.tracing.episodes.pool.POOL_SIZE", 32)


@pytest.mark.parametrize("name", HARMLESS)
def test_it_compiles(name):
    assert trace(small_env(STEP, HARMLESS[name])).dynamics.operations


@pytest.mark.parametrize("name", REPEATING)
def test_it_is_refused(name):
    with pytest.raises(Untraceable, match="the same numbers twice"):
        trace(small_env(STEP, REPEATING[name]))

"""Habits of the packages that people install. Each compiles, `reset` too, and gives the real rewards, or is refused."""

import pytest
from small_envs import assert_agrees, small_env, trace

from toddle.tracing.errors import Untraceable

THING = "class Thing:\n    x = 5\n    def __init__(self): self.y = 1"

# Each has the bodies of step, reset and __init__, and the rest of the module.
COMPILED = {
    "a name in __dict__": (
        "it = Thing()\nif a: it.x = t\nreturn ('x' in it.__dict__) + 2 * ('y' in vars(it)) + 4 * ('z' in vars(self))",
        "", "", THING,
    ),
    "writes through __dict__": (
        "own = vars(self.it); own['y'] += a; own.update(z=t); self.it.y *= 2\n"
        "return self.it.y + self.it.z + own['y'] + own.get('x', 7) + isinstance(own, dict)",
        "self.it = Thing()", "", THING,
    ),
    "a space that is seeded from the seed": (
        "return self.np_random.random()", "self.action_space.seed(int(self.np_random.uniform(0, seed or 1)))",
    ),
    "an inner environment that never draws": (
        "return self.x", "self.x = self.np_random.random(); self.inner.reset(seed=seed)", "self.inner = gym.Env()",
    ),
    "the next seed": ("return self.rng.random()", "self.rng = np.random.default_rng(seed + 1)"),
    "a seed with a default": ("return self.rng.random()", "self.rng = random.Random(seed or 42)"),
    "a level that the seed chooses": ("return self.level * t", "self.level = seed % 4"),
    "an item of a range": ("return range(2, 30, 3)[-a] + range(9)[t]",),
}  # fmt: skip
REFUSED = {
    "a loop over __dict__": ("loops over", "return sum([1 for name in vars(self)])"),
    "the items of __dict__": ("uses items", "return len(vars(self).items())"),
    "a fixed seed": ("same way", "return self.action_space.np_random.random()", "self.action_space.seed(3)"),
    "a generator of a few levels": ("same way", "return self.rng.random()", "self.rng = random.Random(seed % 4)"),
    "the truth of __dict__": ("truth", "return 1 if vars(self) else 0"),
    "equal __dict__s": ("compares", "return vars(Thing()) == vars(Thing())", "", "", THING),
}


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr("toddle.tracing.episodes.pool.POOL_SIZE", 32)


@pytest.mark.parametrize("name", COMPILED)
def test_it_gives_the_real_rewards(name):
    assert_agrees(env := small_env(*COMPILED[name]))
    assert not trace(env).untraced_reset


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused(name):
    reason, *source = REFUSED[name]
    with pytest.raises(Untraceable, match=reason):
        assert_agrees(small_env(*source))

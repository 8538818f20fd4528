"""Habits of the packages that people install. Each compiles, `reset` too, and gives the real rewards, or is refused."""

import numpy as np
import pygame
import pytest
from small_envs import assert_agrees, small_env, trace

from toddle.tracing.errors import Untraceable
from toddle.tracing.known.rectangles import Rect

THING = "class Thing:\n    x = 5\n    def __init__(self): self.y = 1"
SUITS = "SUITS = np.array(['s', 'd', 'c', 'hh', 'd', 's', 'c', 'd', 's', 's'])"
STATS, PYGAME = "from scipy import stats", "import pygame"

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
    "texts that are compared": (
        "hand = SUITS[[a, t]]; return (hand[0] == hand[1]) + 2 * np.sum(hand == 'd') + 8 * ('hh' in hand) + len(hand)",
        "", "", SUITS,
    ),
    "texts that are joined": (
        "both = np.stack([SUITS[np.array([a, t])], SUITS[3:5]]); return np.sum(both[0] != both[1]) + both.shape[0]",
        "", "", SUITS,
    ),
    "a text as a key": ("return dict(s=1, d=2, c=3, hh=4)[SUITS[[a + 1]].reshape(1, 1).item()]", "", "", SUITS),
    "frozen distributions": (
        "return sum([each.rvs() for each in self.all]) + self.all[0].rvs(2, self.np_random)[1]",
        "", "self.all = [stats.norm(1, 2), stats.poisson(mu=3), stats.norm(5, 0)]", STATS,
    ),
    "a distribution that a step freezes": ("return stats.uniform(t, scale=a).rvs()", "", "", STATS),
    "continuous distributions": (
        "return stats.expon.rvs(scale=t) + stats.gamma.rvs(2, 1, 3) + stats.beta.rvs(2, b=3) + stats.lognorm.rvs(0.5) "
        "+ stats.triang.rvs(0.3) + stats.laplace.rvs() + stats.norm.rvs([1, t], size=(3, 2)).sum()",
        "", "", STATS,
    ),
    "discrete distributions": (
        "rng = self.np_random; return stats.binom.rvs(3, 0.4, random_state=rng) + stats.bernoulli.rvs(a / 2) "
        "+ stats.geom.rvs(0.3, 5) + stats.randint.rvs(0, t, random_state=rng) + stats.poisson.rvs(2, size=2).sum()",
        "", "", STATS,
    ),
    "rectangles": (
        "self.it.move_ip(a, 1.7); self.it.centery -= t % 3\n"
        "hit = pygame.Rect((t / 2, 0), (3, 4)).colliderect(self.it)\n"
        "return hit + 2 * self.it.collidelist(self.walls) + 8 * self.it.right + 99 * self.it[1]",
        "self.it = pygame.Rect(0, 0, 2, 3)", "self.walls = [pygame.Rect(3, 0, 1, 9), pygame.Rect(6, 0, 2, 9)]", PYGAME,
    ),
    "the frames of an animation": ("self.frame = next(self.all); return t", "", "self.all = itertools.cycle([0, 1])"),
    "an item of a range": ("return range(2, 30, 3)[-a] + range(9)[t]",),
}  # fmt: skip
REFUSED = {
    "a loop over __dict__": ("loops over", "return sum([1 for name in vars(self)])"),
    "the items of __dict__": ("uses items", "return len(vars(self).items())"),
    "a fixed seed": ("same way", "return self.action_space.np_random.random()", "self.action_space.seed(3)"),
    "a generator of a few levels": ("same way", "return self.rng.random()", "self.rng = random.Random(seed % 4)"),
    "a cycle that matters": ("cannot keep", "return next(self.all) + t", "", "self.all = itertools.cycle([0, 1])"),
    "a distribution's fixed seed": ("seeded with", "return stats.norm.rvs(random_state=3)", "", "", STATS),
    "a special function": ("calls scipy", "return stats.weibull_min.rvs(2)", "", "", STATS),
    "a method of Rect that is not known": ("fit", "return pygame.Rect(t, 0, 1, 1).fit((0, 0, 1, 1)).x", "", "", PYGAME),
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


def test_each_part_of_rect_does_what_pygames_does():
    random = np.random.default_rng(0)
    for _ in range(500):
        own, other = (np.append(random.uniform(-9, 9, 2), random.uniform(0, 12, 2)).tolist() for _ in range(2))
        pair, line = random.uniform(-9, 9, 2).tolist(), random.uniform(-30, 30, 4).tolist()
        given = dict.fromkeys(("move", "move_ip", "inflate", "collidepoint"), pair) | {"clipline": [line]}
        given |= dict.fromkeys(("__init__", "clamp_ip", "colliderect", "contains"), other)
        given |= {"collidelist": [[pygame.Rect(other), own]], "__getitem__": [-3]}
        for name, part in vars(Rect).items():
            ours, theirs = pygame.Rect(own), pygame.Rect(own)
            if isinstance(part, property):
                value = getattr(theirs, name)
                assert part.fget(ours) == value
                part.fset(ours, new := pair if type(value) is tuple else pair[0])
                setattr(theirs, name, new)
            elif callable(part):
                assert part(ours, *given.get(name, ())) == getattr(theirs, name)(*given.get(name, ())), name
            assert ours == theirs, name

"""NumPy's and Python's random generators, written on one source of uniform numbers.

The interpreter traces these in place of the real ones. An audit runs them as they stand, inside the real environment,
which then has the very luck that a compiled episode had.
"""

import math
import random
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from toddle.core.randomness import mix, unit_interval

uniform_source: ContextVar[Callable[[], float]] = ContextVar("uniform_source")


def uniform_number(seed: Any, step: Any, draw: Any) -> Any:
    """A step's draw of that number, strictly between 0 and 1. Takes uint64 arrays or lane values."""
    return unit_interval(mix(mix(seed, step), draw))


def unit() -> float:
    """The next uniform number. The interpreter has its own."""
    return uniform_source.get()()


def seeded(seed: Any) -> None:
    """Marks that a generator is seeded anew. The interpreter lets only an episode's own seed do that."""


def _below(count: Any) -> int:
    assert count > 0, "it drew from an empty range"
    return int(unit() * count)


def _normal() -> float:
    return float(np.sqrt(-2 * np.log(unit())) * np.cos(math.tau * unit()))


def _exponential() -> float:
    return float(-np.log(unit()))


def _gamma(shape: Any) -> float:
    """By Marsaglia and Tsang's rejection (2000)."""
    boost = 1.0 if shape >= 1 else unit() ** (1 / shape)
    d = float(shape if shape >= 1 else shape + 1) - 1 / 3
    while True:
        x = _normal()
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(unit()) < x * x / 2 + d - d * v + d * math.log(v):
            return d * v * boost


def _beta(a: Any, b: Any) -> float:
    x = _gamma(a)
    return x / (x + _gamma(b))


def poisson_table(rate: float) -> np.ndarray:
    """The distribution function, as far as it is below 1."""
    counts = np.arange(int(rate + 9 * math.sqrt(rate) + 12))
    logs = np.array([count * math.log(rate) - rate - math.lgamma(count + 1) for count in counts]) if rate else [0.0]
    return np.cumsum(np.exp(logs))


def is_known(value: Any) -> bool:
    """In the interpreter, whether the value is a constant. It chooses between ways to the same result."""
    return True


def _poisson(rate: Any) -> int:
    """By inversion."""
    assert rate >= 0, "a Poisson rate was negative"
    draw, rate = unit(), float(rate)
    if is_known(rate):
        return int(np.searchsorted(poisson_table(rate), draw))
    assert rate < 700, "a Poisson rate that varies passed 700"
    count, term, total, terms = 0, math.exp(-rate), 0.0, 0
    while count == terms:
        for _ in range(8):
            total, terms = total + term, terms + 1
            count, term = count + (draw > total), term * rate * (1 / terms)
    return count


def _binomial(n: Any, p: Any) -> int:
    return sum([unit() < float(p) for _ in range(n)])


def _triangular(low: Any, mode: Any, high: Any) -> float:
    draw, width = unit(), high - low
    if draw * width < mode - low:
        return float(low + math.sqrt(draw * width * (mode - low)))
    return float(high - math.sqrt((1 - draw) * width * (high - mode)))


def _weighted(weights: Any) -> int:
    totals = np.cumsum(np.asarray(weights, float))
    return int(np.searchsorted(totals[:-1], unit() * totals[-1], "right"))


def _distinct(count: int, wanted: int) -> list[int]:
    """Each draw counts among the places that are left, which `taken` keeps in order."""
    chosen: list[int] = []
    taken: list[int] = []
    for number in range(wanted):
        place = _below(count - number)
        for other in taken:
            place += place >= other
        taken.insert(sum([other < place for other in taken]), place)
        chosen.append(place)
    return chosen


def _shuffle(items: Any) -> None:
    order = _distinct(len(items), len(items))
    items[:] = items[np.array(order)] if isinstance(items, np.ndarray) else [items[place] for place in order]


def _drawn(draw: Callable[..., Any], size: Any, *parameters: Any, dtype: Any = None) -> Any:
    if size is None and not sum([np.ndim(parameter) for parameter in parameters]):
        return draw(*parameters) if dtype is None else dtype(draw(*parameters))
    shape = np.broadcast_shapes(() if size is None else size, *[np.shape(parameter) for parameter in parameters])
    columns = [np.broadcast_to(parameter, shape).ravel() for parameter in parameters]
    values = [draw(*[column[i] for column in columns]) for i in range(math.prod(shape))]
    return np.array(values, dtype).reshape(shape)


class _NumPyGenerator:
    whole: Any
    """The type of a single whole number."""

    def random(self, size: Any = None, dtype: Any = None) -> Any:
        return _drawn(unit, size, dtype=None if size is None else dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda low, high: float(low) + (float(high) - float(low)) * unit(), size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda loc, scale: float(loc) + float(scale) * _normal(), size, loc, scale)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return _drawn(_normal, size, dtype=None if size is None else dtype)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda mean, sigma: math.exp(mean + sigma * _normal()), size, mean, sigma)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda scale: float(scale) * _exponential(), size, scale)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda shape, scale: float(scale) * _gamma(shape), size, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return _drawn(_beta, size, a, b)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        return _drawn(_triangular, size, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _drawn(_poisson, size, lam)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _drawn(_binomial, size, n, p)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _drawn(lambda p: 1 + int(-_exponential() / np.log(1 - float(p))), size, p)

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
        low, high = (0, low) if high is None else (low, high)
        dtype = self.whole if dtype is None or dtype is int else np.dtype(dtype).type
        return _drawn(lambda a, b: int(a) + _below(int(b) + endpoint - int(a)), size, low, high, dtype=dtype)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        counts = isinstance(a, (int, np.integer))
        if size is None:
            place = _below(a if counts else len(a)) if p is None else _weighted(p)
            return place if counts else _numpy_item(a, place)
        count = a if counts else len(a)
        if replace:
            places = _drawn(lambda: _below(count) if p is None else _weighted(p), size)
        else:
            assert p is None, "it drew with both `p` and `replace=False`"
            places = np.array(_distinct(count, int(np.prod(size))), int).reshape(size)
        return places if counts else np.asarray(a)[places]

    def shuffle(self, x: Any) -> None:
        _shuffle(x)

    def permutation(self, x: Any) -> Any:
        items = np.arange(x) if isinstance(x, (int, np.integer)) else np.array(x)
        _shuffle(items)
        return items


def _numpy_item(items: Any, place: int) -> Any:
    """As from `np.asarray(items)`, which need not be made."""
    if isinstance(items, np.ndarray) or is_known(items):
        return np.asarray(items)[place]
    return np.asarray(items[place])[()]


class Generator(_NumPyGenerator):
    stands_for, whole = np.random.Generator, np.int64

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None, endpoint: bool = False) -> Any:
        return self._integers(low, high, size, dtype, endpoint)


class RandomState(_NumPyGenerator):
    stands_for, whole = np.random.RandomState, int

    def seed(self, seed: Any = None) -> None:
        seeded(seed)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Any:
        return self._integers(low, high, size, dtype, False)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    random_sample = _NumPyGenerator.random


class Random:
    stands_for = random.Random

    def seed(self, a: Any = None) -> None:
        seeded(a)

    def random(self) -> float:
        return unit()

    def uniform(self, a: Any, b: Any) -> Any:
        return a + (b - a) * unit()

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + sigma * _normal()

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return _exponential() / lambd

    def betavariate(self, alpha: Any, beta: Any) -> float:
        return _beta(alpha, beta)

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> float:
        return _triangular(low, (low + high) / 2 if mode is None else mode, high)

    def randrange(self, start: Any, stop: Any = None, step: int = 1) -> int:
        start, stop = (0, int(start)) if stop is None else (int(start), int(stop))
        return start + step * _below(-((start - stop) // step))

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    def choice(self, seq: Any) -> Any:
        return seq[_below(len(seq))]

    def choices(self, population: Any, weights: Any = None, k: int = 1) -> list[Any]:
        return [self.choice(population) if weights is None else population[_weighted(weights)] for _ in range(k)]

    def sample(self, population: Any, k: int) -> list[Any]:
        return [population[place] for place in _distinct(len(population), k)]

    def shuffle(self, x: Any) -> None:
        _shuffle(x)

    normalvariate = gauss


GENERATOR, RANDOM_STATE, RANDOM = Generator(), RandomState(), Random()
_BY_TYPE = {stand_in.stands_for: stand_in for stand_in in (GENERATOR, RANDOM_STATE, RANDOM)}


def _maker(generator: Any) -> Callable[..., Any]:
    def make(seed: Any = None) -> Any:
        seeded(seed)
        return generator

    return make


def _gymnasiums_generator(seed: Any = None) -> tuple[Generator, Any]:
    seeded(seed)
    return GENERATOR, seed


_MAKERS = {
    id(np.random.default_rng): _maker(GENERATOR),
    id(np.random.RandomState): _maker(RANDOM_STATE),
    id(random.Random): _maker(RANDOM),
    id(seeding.np_random): _gymnasiums_generator,
    id(np.random.seed): RANDOM_STATE.seed,
}


@cache
def _method(stand_in: Any, name: str) -> Any:
    """It is the same object each time, so that a variable which holds it does not seem to change."""
    return getattr(stand_in, name, None)


def stand_in_for(value: Any) -> Any:
    """What takes the place of a generator, of one of its methods, or of what makes one. Anything else stays."""
    if type(value) in _BY_TYPE or id(value) in _MAKERS:
        return _BY_TYPE.get(type(value)) or _MAKERS[id(value)]
    if callable(value) and not isinstance(value, type) and type(getattr(value, "__self__", None)) in _BY_TYPE:
        return _method(_BY_TYPE[type(value.__self__)], value.__name__) or value
    return value

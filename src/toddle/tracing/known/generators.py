"""NumPy's and Python's random generators, written on one source of uniform numbers.

The interpreter traces these in place of the real ones. An audit runs them as they stand, inside the real environment,
which then draws the very numbers that a compiled episode drew. Each asserts what the real one checks, so that a
compiled episode reports an error wherever the real one would raise.
"""

import math
import random
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from toddle.core.randomness import mix, unit_interval

uniform_source: ContextVar[Callable[[], float]] = ContextVar("uniform_source")
_WIDEST_RANGE = 2**36
"""One uniform number has 52 bits, which choose evenly among up to this many whole numbers."""
_FEW_DISTINCT, _LONGEST_SHUFFLE = 8, 10_000
_FEW_DRAWS = 32
"""More are written into an array, which can stay in memory."""


def uniform_number(seed: Any, step: Any, draw: Any) -> Any:
    """Return a step's draw of that number, strictly between 0 and 1. It takes uint64 arrays or lane values."""
    return unit_interval(mix(mix(seed, step), draw))


def unit() -> float:
    """Return the next uniform number. The interpreter has a version of its own."""
    return uniform_source.get()()


def seeded(generator: Any, seed: Any) -> Any:
    """Return the generator, as a new one with that seed. The interpreter draws only from those of an episode's seed."""
    return generator


def _seed_again(generator: Any, seed: Any) -> None:
    # All generators of a kind have one stand-in, so seeding one in place counts as drawing from it.
    seeded(generator, seed).random  # noqa: B018


def _below(count: Any) -> int:
    assert count > 0, "it drew from an empty range"
    assert count <= _WIDEST_RANGE, "it drew from a range that varies and is too wide"
    return int(unit() * count)


def _between(low: int, high: int) -> Any:
    """A wide range takes 64 bits from two uniform numbers, and rejects what lies past its end."""
    if not (is_known((low, high)) and high - low > _WIDEST_RANGE):
        return low + _below(high - low)
    assert low >= -(2**63) and high <= 2**63, "it drew a whole number that may not fit 64 bits"
    last = high - low - 1
    while True:
        bits = (np.uint64(_below(2**32)) << 32 | np.uint64(_below(2**32))) >> (64 - last.bit_length())
        if bits <= np.uint64(last):
            return (bits + np.uint64(low % 2**64)).astype(np.int64)


def _spread(value: Any) -> float:
    assert not value < 0, "a distribution's scale was negative"
    return float(value)


def _chance(p: Any) -> float:
    assert (p >= 0) & (p <= 1), "a probability was outside 0 to 1"
    return float(p)


def _normal() -> float:
    return float(np.sqrt(-2 * np.log(unit())) * np.cos(math.tau * unit()))


def _exponential() -> float:
    return float(-np.log(unit()))


def _log_gamma(shape: Any) -> Any:
    """Draw the logarithm of a gamma variate (Marsaglia and Tsang 2000). A small shape's variates underflow."""
    assert (shape >= 0) & (shape < math.inf), "a gamma distribution's shape was negative or not finite"
    boost = np.float64(0) if shape >= 1 else np.log(unit()) / float(shape)
    d = float(shape if shape >= 1 else shape + 1) - 1 / 3
    while True:
        x = _normal()
        root = 1 + x / math.sqrt(9 * d)
        v = root * root * root
        if v > 0 and np.log(unit()) < x * x / 2 + d - d * v + d * np.log(v):
            return np.log(d * v) + boost


def _beta(a: Any, b: Any) -> float:
    assert (a > 0) & (b > 0), "a beta distribution's parameter was not positive"
    return float(1 / (1 + np.exp(_log_gamma(b) - _log_gamma(a))))


def poisson_table(rate: float) -> np.ndarray:
    """Return Poisson's distribution function, as far as it is below 1."""
    counts = np.arange(int(rate + 9 * math.sqrt(rate) + 12))
    logs = np.array([count * math.log(rate) - rate - math.lgamma(count + 1) for count in counts]) if rate else [0.0]
    return np.cumsum(np.exp(logs))


def is_known(value: Any) -> bool:
    """In the interpreter, whether the value is a constant. It chooses between ways to the same result."""
    return True


def _poisson(rate: Any) -> int:
    """Draw by inverting the distribution function."""
    assert (rate >= 0) & (rate < 1e6), "a Poisson rate was negative or passed a million"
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
    assert n >= 0, "a count of trials was negative"
    chance = _chance(p)
    return sum([unit() < chance for _ in range(int(n))])


def _negative_binomial(n: Any, p: Any) -> int:
    assert (n > 0) & (p > 0), "a negative binomial distribution's parameter was not positive"
    return _poisson(np.exp(_log_gamma(n)) * (1 - _chance(p)) / p)


def _geometric(p: Any) -> int:
    assert p > 0, "a geometric distribution's probability was not positive"
    return 1 + int(-_exponential() / np.log(1 - _chance(p)))


def _triangular(low: Any, mode: Any, high: Any) -> float:
    """Invert the distribution function from the draw's own end. Python lets the ends come in either order."""
    draw = unit()
    if low == high:
        return low
    rising = (mode - low) / (high - low)
    if draw > rising:
        return high - (high - low) * math.sqrt((1 - draw) * (1 - rising))
    return low + (high - low) * math.sqrt(draw * rising)


def _ordered_triangular(left: Any, mode: Any, right: Any) -> float:
    assert (left <= mode) & (mode <= right) & (left < right), "a triangle's corners were out of order"
    return _triangular(float(left), float(mode), float(right))


def _running_totals(weights: Any, count: int) -> Any:
    weights = np.asarray(weights, float)
    assert weights.shape == (count,), "its weights were not one for each item"
    totals = np.cumsum(weights)
    assert np.all(weights >= 0) & (totals[-1] > 0) & (totals[-1] < math.inf), "a weight was negative or not finite"
    return totals


def _probability_totals(p: Any, count: int) -> Any:
    totals = _running_totals(p, count)
    is_narrow = isinstance(p, np.ndarray) and p.dtype == np.float32
    assert abs(totals[-1] - 1) <= 2 ** (-11.5 if is_narrow else -26), "its probabilities did not add up to 1"
    return totals


def _weighted(totals: Any) -> int:
    return int(np.searchsorted(totals[:-1], unit() * totals[-1], "right"))


def _distinct(count: int, wanted: int) -> list[int]:
    """Draw different numbers below the count. Many are the start of a shuffle, and few need no list of them all."""
    assert wanted >= 0, "it drew a negative number of items"
    if wanted > _FEW_DISTINCT and count <= _LONGEST_SHUFFLE:
        order = np.arange(count) if is_known(count) else list(range(count))
        _swap_forward(order, wanted)
        return np.array(order[:wanted], int).tolist()
    # Each draw counts among the places that are left, which `taken` keeps in order.
    chosen: list[int] = []
    taken: list[int] = []
    for number in range(wanted):
        place = _below(count - number)
        for other in taken:
            place += place >= other
        taken.insert(sum([other < place for other in taken]), place)
        chosen.append(place)
    return chosen


def _swap_forward(items: Any, wanted: int) -> None:
    """Give each of the first places one of the items that are left (Fisher and Yates)."""
    for place in range(wanted):
        other = place + _below(len(items) - place)
        items[place], items[other] = items[other], items[place]


def _shuffle(items: Any) -> None:
    if isinstance(items, np.ndarray) and items.ndim > 1:
        _swap_forward(order := np.arange(len(items)), len(items) - 1)
        items[:] = items[order]
    else:
        _swap_forward(items, len(items) - 1)


def _drawn(draw: Callable[..., Any], size: Any, *parameters: Any, dtype: Any = None) -> Any:
    if size is None and not sum([np.ndim(parameter) for parameter in parameters]):
        return draw(*parameters) if dtype is None else dtype(draw(*parameters))
    shape = np.broadcast_shapes(() if size is None else size, *[np.shape(parameter) for parameter in parameters])
    assert size is None or shape == np.broadcast_shapes(size), "a draw's parameters did not fit its size"
    columns = [np.broadcast_to(parameter, shape).ravel() for parameter in parameters]
    count = math.prod(shape)
    if count <= _FEW_DRAWS:
        return np.array([draw(*[column[i] for column in columns]) for i in range(count)], dtype).reshape(shape)
    values = np.zeros(count, dtype)
    for i in range(count):
        values[i] = draw(*[column[i] for column in columns])
    return values.reshape(shape)


class _StandIn:
    stands_for: type

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` then takes it for the real generator, as SciPy demands."""
        return self.stands_for


class _NumPyGenerator(_StandIn):
    whole: Any
    """The type of a single whole number."""

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        # Rounding to float32 could give 1, which NumPy never does.
        draw = (lambda: _below(2**24) / 2**24) if np.dtype(dtype) == np.float32 else unit
        return _drawn(draw, size, dtype=None if size is None else dtype)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda low, high: self._uniform(float(low), float(high) - float(low)), size, low, high)

    def _uniform(self, low: float, width: float) -> float:
        assert abs(width) < math.inf, "it drew from a range that was not finite"
        assert self.whole is int or width >= 0, "it drew from a range whose ends were out of order"
        return low + width * unit()

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda loc, scale: float(loc) + _spread(scale) * _normal(), size, loc, scale)

    def standard_normal(self, size: Any = None, dtype: Any = None) -> Any:
        return _drawn(_normal, size, dtype=None if size is None else dtype)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda mean, sigma: float(np.exp(self.normal(mean, sigma))), size, mean, sigma)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda scale: _spread(scale) * _exponential(), size, scale)

    def standard_exponential(self, size: Any = None) -> Any:
        return self.exponential(1.0, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda x, y: float(x) + _spread(y) * (_exponential() - _exponential()), size, loc, scale)

    def standard_gamma(self, shape: Any, size: Any = None) -> Any:
        return self.gamma(shape, 1.0, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _drawn(lambda shape, scale: _spread(scale) * float(np.exp(_log_gamma(shape))), size, shape, scale)

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        return _drawn(_beta, size, a, b)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        return _drawn(_ordered_triangular, size, left, mode, right)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        return _drawn(_poisson, size, lam, dtype=int)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _drawn(_binomial, size, n, p, dtype=int)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _drawn(_negative_binomial, size, n, p, dtype=int)

    def geometric(self, p: Any, size: Any = None) -> Any:
        return _drawn(_geometric, size, p, dtype=int)

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, endpoint: bool) -> Any:
        low, high = (0, low) if high is None else (low, high)
        kind = self.whole if dtype is None else dtype if dtype is int or dtype is bool else np.dtype(dtype).type

        def draw(first: int, end: int) -> Any:
            if np.dtype(kind) != np.int64:
                least, most = (0, 1) if np.dtype(kind) == bool else (np.iinfo(kind).min, np.iinfo(kind).max)
                assert (first >= least) & (end - 1 <= most), "it drew from a range that its dtype cannot hold"
            return _between(first, end)

        return _drawn(lambda a, b: draw(int(a), int(b) + endpoint), size, low, high, dtype=kind)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        counts = isinstance(a, (int, np.integer))
        count = int(a) if counts else len(a)
        totals = None if p is None else _probability_totals(p, count)
        if size is None:
            place = int(_between(0, count)) if p is None else _weighted(totals)
            return place if counts else _numpy_item(a, place)
        if replace:
            places = _drawn(lambda: _between(0, count) if p is None else _weighted(totals), size, dtype=int)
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
    """Return the item as `np.asarray(items)` would hold it, without making that array."""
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
        _seed_again(self, seed)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = None) -> Any:
        return self._integers(low, high, size, dtype, False)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    random_sample = _NumPyGenerator.random


class Random(_StandIn):
    stands_for = random.Random

    def seed(self, a: Any = None) -> None:
        _seed_again(self, a)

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
        start, stop = (0, start) if stop is None else (start, stop)
        assert all(isinstance(x, (int, np.integer)) for x in (start, stop, step)), "a range's end was not whole"
        return int(start) + int(step) * int(_between(0, -((int(start) - int(stop)) // int(step))))

    def randint(self, a: Any, b: Any) -> int:
        return self.randrange(a, b + 1)

    def choice(self, seq: Any) -> Any:
        return seq[_below(len(seq))]

    def choices(self, population: Any, weights: Any = None, *, k: int = 1) -> list[Any]:
        totals = None if weights is None else _running_totals(weights, len(population))
        return [self.choice(population) if totals is None else population[_weighted(totals)] for _ in range(k)]

    def sample(self, population: Any, k: int) -> list[Any]:
        assert isinstance(population, Sequence), "it sampled from something other than a sequence"
        return [population[place] for place in _distinct(len(population), k)]

    def shuffle(self, x: Any) -> None:
        # Python swaps views of the rows, which repeats some of them.
        assert not (isinstance(x, np.ndarray) and x.ndim > 1), "it gave `random.shuffle` an array of rows"
        _shuffle(x)

    normalvariate = gauss


GENERATOR, RANDOM_STATE, RANDOM = Generator(), RandomState(), Random()
_BY_TYPE = {stand_in.stands_for: stand_in for stand_in in (GENERATOR, RANDOM_STATE, RANDOM)}


def _maker(generator: Any) -> Callable[..., Any]:
    def make(seed: Any = None) -> Any:
        return seeded(generator, seed)

    return make


def _gymnasiums_generator(seed: Any = None) -> tuple[Generator, Any]:
    return seeded(GENERATOR, seed), seed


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
    """Return what replaces a generator, one of its methods, or what makes one. Any other value is returned as it is."""
    if type(value) in _BY_TYPE or id(value) in _MAKERS:
        return _BY_TYPE.get(type(value)) or _MAKERS[id(value)]
    if callable(value) and not isinstance(value, type) and type(getattr(value, "__self__", None)) in _BY_TYPE:
        return _method(_BY_TYPE[type(value.__self__)], value.__name__) or value
    return value

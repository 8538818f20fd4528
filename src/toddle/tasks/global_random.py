"""The process-wide generators behind `random.random()` and `np.random.random()`, which many environments draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from toddle.core.randomness import derive

_COUNTERS = np.array([2**40, 2**40 + 1], np.uint64)
"""Under an episode's seed, clear of the counters that other tasks and stochastic policies use."""


def seed_globals(episode_seed: int) -> None:
    """Give each generator its own seed. With the episode's, they would repeat the task's `RandomState(seed)`."""
    first, second = derive(episode_seed % 2**64, _COUNTERS).tolist()
    random.seed(first)
    np.random.seed(divmod(second, 2**32))


def globals_state() -> object:
    """Return a value that changes whenever either generator is drawn from or seeded."""
    _, words, *place = np.random.get_state()
    return random.getstate(), bytes(words), place  # type: ignore[arg-type]


@contextmanager
def globals_restored() -> Iterator[None]:
    """Put both generators back afterwards, so that the user's program draws the numbers that it would have."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def with_private_globals[T](items: Iterator[T], episode_seed: int) -> Iterator[T]:
    """Yield the items, made as if nothing else used the global generators between one and the next."""
    seed_globals(episode_seed)
    for item in items:
        with globals_restored():
            yield item

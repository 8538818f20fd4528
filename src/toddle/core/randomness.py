"""Counter-based random numbers: each is a pure function of a key and a counter.

So workers, chunk sizes, stopping and resuming cannot change a result, and no global generator is involved.
"""

from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from toddle.core.arrays import Floats, Keys


class Stream(IntEnum):
    """Uses of one seed that must never share a number. Stored runs depend on these values."""

    WEIGHTS = 1
    SEARCH = 2
    SEARCHER = 3
    CONFIRMATION = 4
    SELECTION = 5
    FINAL = 6
    BASELINE = 7
    ANALYSIS = 8
    EVALUATION = 9
    FILM = 10
    MONITOR = 11
    STUDY = 12
    ARCHIVE = 13


_GOLDEN, _FIRST, _SECOND = (np.uint64(n) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_KEYS_AT_ONCE = 2**14


def mix(key: Any, counter: Any) -> Any:
    """Return output number `counter` of SplitMix64 (Steele, Lea and Flood 2014) seeded with `key`.

    Takes uint64 arrays. The engines also compile it with Numba, for uint64 scalars.
    """
    bits = key + counter * _GOLDEN + _GOLDEN
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


def derive(keys: ArrayLike, counters: ArrayLike) -> Keys:
    """Return new keys from old keys and counters, broadcast together; at least one-dimensional."""
    return mix(np.atleast_1d(np.asarray(keys, np.uint64)), np.atleast_1d(np.asarray(counters, np.uint64)))


def derive_range(key: int, counters: range) -> Keys:
    """Return `derive(key, counters)`. It works in parts that stay in the processor's cache, which is much quicker."""
    keys = np.arange(counters.start, counters.stop, counters.step, dtype=np.uint64)
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        part = keys[start : start + _KEYS_AT_ONCE]
        part[:] = derive(key, part)
    return keys


def skipping(keys: Keys, count: int) -> Keys:
    """Return keys for which `derive(new, n)` is `derive(keys, count + n)`."""
    return keys + np.array([count], np.uint64) * _GOLDEN


def stream_key(seed: int, stream: Stream) -> int:
    return int(derive(derive(seed, 0), int(stream))[0])


def generator(seed: int, stream: Stream) -> np.random.Generator:
    """Return a private NumPy generator, for work that is sequential anyway."""
    return np.random.default_rng(stream_key(seed, stream))


def unit_interval(bits: Keys) -> Floats:
    """Return random bits as numbers strictly between 0 and 1."""
    return ((bits >> np.uint64(12)) + 0.5) * 2.0**-52


def draw_seed() -> int:
    """Return a seed from the operating system, short enough to type."""
    return int(np.random.default_rng().integers(1_000_000_000))

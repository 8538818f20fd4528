"""Draws from the distributions of `scipy.stats`.

Each distribution's own `_rvs` is short Python that calls a NumPy generator, and the interpreter runs it as it stands.
Only what all distributions share is written out here. An audit runs the real SciPy, on the stand-in generators.
"""

from typing import Any

import numpy as np


def variates(self: Any, *arguments: Any, discrete: bool = False, random_state: Any = None, **keywords: Any) -> Any:
    shapes = [name.strip() for name in self.shapes.split(",")] if self.shapes else []
    names = [*shapes, "loc", "size"] if discrete else [*shapes, "loc", "scale", "size"]
    given = {"loc": 0, "scale": 1, "size": None} | dict(zip(names, arguments, strict=False)) | keywords
    values = [np.asarray(given[name]) for name in (*shapes, "loc", "scale")]
    size = np.broadcast_shapes(*[value.shape for value in values])
    assert 1 not in size, "a distribution's parameters had an axis of length 1"
    *parameters, loc, scale = [np.broadcast_to(value, size) for value in values]
    size = size if given["size"] is None else np.broadcast_shapes(given["size"])
    assert np.all(self._argcheck(*parameters)) & np.all(scale >= 0), "a distribution's parameter was out of range"
    if np.all(scale == 0):
        return loc * np.ones(size)
    drawn = self._rvs(*parameters, size=size, random_state=_generator(self._random_state, random_state)) * scale + loc
    return drawn if not discrete else drawn.astype(np.int64) if size else int(drawn)


def _generator(own: Any, given: Any) -> Any:
    return own if given is None else np.random.RandomState(given) if isinstance(given, int | np.integer) else given


class Frozen:
    """A distribution that an episode gives its parameters. It draws from NumPy's global generator."""

    def __init__(self, distribution: Any, *arguments: Any, **keywords: Any) -> None:
        self._distribution, self._arguments, self._keywords = distribution, arguments, keywords

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        generator = _generator(np.random.mtrand._rand, random_state)
        return self._distribution.rvs(*self._arguments, **self._keywords, size=size, random_state=generator)


WRITTEN_OUT = {"rv_generic.rvs": variates, "rv_generic.__call__": Frozen, "rv_generic.freeze": Frozen}
"""SciPy is not loaded for this table, so its functions go by their names."""
INTERPRETED = ("._rvs", "._argcheck", "rv_discrete.rvs", "rv_frozen.rvs", "_isintegral", "rng_integers")
"""The ends of the names of SciPy's functions that the interpreter runs."""


def scipys_name(function: Any) -> str:
    """Return the name of a function of SciPy's distributions, or "" for anything else."""
    is_scipys = str(getattr(function, "__module__", "")).startswith(("scipy.stats.", "scipy._lib."))
    return getattr(function, "__qualname__", "") if is_scipys else ""

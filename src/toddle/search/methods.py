"""The searchers by name, and the user's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toddle.core.arrays import Floats
from toddle.core.errors import InputError, suggest
from toddle.core.validation import Model, parse
from toddle.search.ars import Ars
from toddle.search.base import Searcher, Start
from toddle.search.cma import Cma
from toddle.search.es import Es
from toddle.search.grid import Grid
from toddle.search.guess import Guess
from toddle.search.harvey import Harvey
from toddle.search.hill_climb import HillClimb
from toddle.search.map_elites import MapElites
from toddle.search.microbial import Microbial

METHODS: dict[str, type[Searcher]] = {
    "cma": Cma,
    "es": Es,
    "ars": Ars,
    "microbial": Microbial,
    "microbial-harvey": Harvey,
    "hill-climb": HillClimb,
    "map-elites": MapElites,
    "guess": Guess,
    "grid": Grid,
}
OWN = "own:"
"""The prefix of the stored name of a user's searcher."""


class AskTellAdapter(Searcher):
    """Any object with `ask` and `tell`. Its state is its own, so its runs cannot be resumed."""

    not_stored = ("_inner", "measure_names")

    def __init__(self, start: Start, inner: Any) -> None:
        super().__init__(start)
        self._inner, self.measure_names = inner, tuple(getattr(inner, "measure_names", ()))

    def ask(self) -> Floats:
        return self._inner.ask()

    def tell(self, scores: Floats, *measures: Floats) -> None:
        self._inner.tell(scores, *measures)

    def restore_state(self, *_: Any) -> None:
        raise InputError("Only a subclass of toddle.Searcher has its state stored, so this run cannot be resumed.")


def is_searcher_object(method: Any) -> bool:
    """Whether the user gave a searcher itself, and not a way to make one. It can serve only one search."""
    return _asks_and_tells(method) and not isinstance(method, type)


def method_name(method: Any) -> str:
    return method if isinstance(method, str) else OWN + getattr(method, "__name__", type(method).__name__)


def check_method(method: Any) -> Any:
    if isinstance(method, str):
        if (name := method.strip().lower().replace("_", "-")) not in METHODS:
            raise ValueError(f'"{method}" is not known. {suggest(name, METHODS)}')
        return name
    if not (callable(method) or _asks_and_tells(method)):
        raise ValueError(f"should be a name, an object with ask and tell, or a function that makes one, not {method!r}")
    return method


def searcher_class(method: Any) -> type[Searcher] | None:
    if isinstance(method, str):
        return METHODS[method]
    return method if isinstance(method, type) and issubclass(method, Searcher) else None


def parse_settings(method: Any, settings: Mapping[str, Any]) -> Model:
    return parse((searcher_class(method) or Searcher).Settings, settings, f"Settings of {method_name(method)}")


def make_searcher(method: Any, settings: Mapping[str, Any], start: Start) -> Searcher:
    """`method` is a name, a searcher, or a class or function that makes one from a `Start`."""
    kind = searcher_class(method)
    if kind and start.origin is not None and not kind.takes_origin:
        raise InputError(f"{method_name(method)} builds on nothing, so it cannot start --from a policy. Try cma.")
    if kind and settings:
        return kind(start, parse_settings(method, settings))
    made = method if is_searcher_object(method) else (kind or method)(start)
    if not _asks_and_tells(made):
        raise InputError(f"The method gave {made!r:.60}, but a searcher needs ask() and tell(scores).")
    return made if isinstance(made, Searcher) else AskTellAdapter(start, made)


def checked_genomes(asked: Any, size: int) -> Floats:
    """The genomes that `ask` gave, as a new float32 array of shape (genomes, size)."""
    try:
        genomes = np.array(asked, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"The searcher's ask() should give rows of {size} numbers: {error}") from error
    if genomes.shape[1:] != (size,) and genomes.shape != (0,):
        raise InputError(f"The searcher's ask() gave shape {genomes.shape}, but this network needs (genomes, {size}).")
    if np.count_nonzero(np.isfinite(genomes)) < genomes.size:
        raise InputError("The searcher's ask() gave numbers that are not finite. Give it smaller steps.")
    return genomes.reshape(-1, size)


def _asks_and_tells(candidate: Any) -> bool:
    return hasattr(candidate, "ask") and hasattr(candidate, "tell")

"""The searchers by name, and the user's own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.errors import InputError, suggest
from toddle.core.validation import Model, parse
from toddle.policy.scaling import Scaling
from toddle.search.ars import Ars
from toddle.search.base import Searcher, Start
from toddle.search.cma import Cma
from toddle.search.es import Es
from toddle.search.grid import Grid
from toddle.search.guess import Guess
from toddle.search.harvey import Harvey
from toddle.search.hill_climb import HillClimb
from toddle.search.map_elites import MapElites, MeasureGrid
from toddle.search.microbial import Microbial
from toddle.search.pgpe import Pgpe

METHODS: dict[str, type[Searcher]] = {
    "cma": Cma,
    "es": Es,
    "ars": Ars,
    "pgpe": Pgpe,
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
    """Return whether the user gave a searcher itself, and not a way to make one. It can serve only one search."""
    return _asks_and_tells(method) and not isinstance(method, type)


def method_name(method: Any) -> str:
    return method if isinstance(method, str) else OWN + getattr(method, "__name__", type(method).__name__)


def check_method(method: Any) -> Any:
    if isinstance(method, str):
        if (name := method.strip().lower().replace("_", "-")) not in METHODS:
            hint = "For PPO, use toddle train." if name == "ppo" else suggest(name, METHODS)
            raise ValueError(f'"{method}" is not known. {hint}')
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
    """Make a searcher. `method` is a name, a searcher, or a class or function that makes one from a `Start`."""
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
    """Return the genomes that `ask` gave, as a new float32 array of shape (genomes, size)."""
    genomes = _numbers(asked, np.float32, f"ask() should give rows of {size} numbers")
    if genomes.shape[1:] != (size,) and genomes.shape != (0,):
        raise InputError(f"The searcher's ask() gave shape {genomes.shape}, but this network needs (genomes, {size}).")
    if np.count_nonzero(np.isfinite(genomes)) < genomes.size:
        raise InputError("The searcher's ask() gave numbers that are not finite. Give it smaller steps.")
    return genomes.reshape(-1, size)


def checked_episodes(given: Any, genomes: int) -> int:
    """Return what `episodes_per_genome` gave for a generation of so many genomes."""
    most = limits.MAX_GENERATION_NUMBERS // max(1, genomes)
    if not (isinstance(given, int | np.integer) and 1 <= given <= most):
        raise InputError(f"The searcher's episodes_per_genome() gave {given!r:.60}. Give an int from 1 to {most:,}.")
    return int(given)


def checked_scaling(given: Any, inputs: int) -> Scaling:
    """Return the mean and gain that `observation_scaling` gave, as float32."""
    if isinstance(given, Scaling):
        return given
    rule = f"observation_scaling() should give a mean and a gain, each of {inputs} finite numbers"
    return Scaling(*_numbers(given, np.float32, rule, (2, inputs)))


def checked_archive(given: Any, size: int, measures: int) -> tuple[Floats, Floats, MeasureGrid] | None:
    """Return the genomes, scores and grid that `final_archive` gave, or None if it gave no elites."""
    if given is None:
        return None
    if not (measures and isinstance(given, tuple | list) and len(given) == 4):
        raise InputError("The searcher's final_archive() needs measure_names, and gives genomes, scores, bins, ranges.")
    rule = "final_archive() should give {}, as finite numbers".format
    if not (count := _numbers(given[1], float, rule("a score for each elite")).size):
        return None
    genomes = _numbers(given[0], np.float32, rule(f"a genome of size {size} for each score"), (count, size))
    scores = _numbers(given[1], float, rule("a score for each elite"), (count,))
    bins = _numbers(given[2], int, rule("the bins of each measure"), (measures,))
    ranges = _numbers(given[3], float, rule("the low and high of each measure"), (measures, 2))
    if bins.min() < 1 or (ranges[:, 0] > ranges[:, 1]).any():
        raise InputError("The searcher's final_archive() gave a measure no bins, or a low above its high.")
    return genomes, scores, MeasureGrid(bins, ranges)


def _numbers(given: Any, dtype: Any, rule: str, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """Copy what a searcher gave into an array. With a `shape`, the array must have it and be finite."""
    try:
        numbers = np.array(given, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"The searcher's {rule}: {error}") from error
    if shape and not (numbers.shape == shape and np.isfinite(numbers).all()):
        raise InputError(f"The searcher's {rule}, not {given!r:.60}.")
    return numbers


def _asks_and_tells(candidate: Any) -> bool:
    return hasattr(candidate, "ask") and hasattr(candidate, "tell")

"""MAP-Elites (Mouret and Clune 2015), with the Iso+LineDD variation of Vassiliades and Mouret (2018).

On single episodes, the archive would fill with scores that noise had raised. So each cell keeps a few genomes, a part
of every generation tries them again, and they rank by their mean score less its standard error.
"""

from math import prod
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from toddle.core import limits
from toddle.core.arrays import Floats, Integers
from toddle.core.errors import InputError
from toddle.core.validation import Count, Model
from toddle.search.base import Scale, Searcher, Size, Start, growth
from toddle.search.state import Stateful, fields

_MARGIN = 0.1
"""A range that must widen gains this share more, so that it seldom has to."""
_DEPTH = 3
"""The genomes that a cell keeps: its elite, and those that may yet prove better."""
_DEFAULT_CELLS, _MOST_DEFAULT_BINS = 1000, 32
_SIGMA_SHARE = 0.1
"""The default `sigma`, as a share of the first genomes' root-mean-square weight."""
_NOISE_MEMORY = 1000
"""About how many of the latest retries the estimate of the noise rests on."""


class MeasureGrid(Stateful):
    """Equal cells over a box of measures.

    `bins` has shape (measures,). `ranges` has each measure's lowest and highest value, shape (measures, 2).
    Given ranges are fixed, and a value beyond one counts in the cell at that edge. With None they cover what is seen.
    """

    checkpoint_fields = fields("ranges")

    def __init__(self, bins: Integers, ranges: Floats | None) -> None:
        self.bins, self._fixed = bins, ranges is not None
        self.ranges: Floats = np.full((len(bins), 2), np.nan) if ranges is None else ranges

    def cover(self, measures: Floats) -> None:
        """Widen the ranges to hold these measures, shape (genomes, measures), unless the ranges are fixed."""
        if self._fixed or not len(measures):
            return
        (low, high), least, most = self.ranges.T, measures.min(axis=0), measures.max(axis=0)
        if np.isnan(low).any():
            self.ranges = np.column_stack([least, most])
            return
        margin = _MARGIN * (np.maximum(high, most) - np.minimum(low, least))
        low, high = np.where(least < low, least - margin, low), np.where(most > high, most + margin, high)
        self.ranges = np.column_stack([low, high])

    def shares(self, measures: Floats) -> Floats:
        """Return measures as shares of their ranges, from 0 to 1. Both have shape (genomes, measures)."""
        low, high = self.ranges.T
        return ((measures - low) / np.where(high > low, high - low, 1)).clip(0, 1)

    def places(self, measures: Floats) -> Integers:
        """Return each genome's bin along each measure, shape (genomes, measures)."""
        return np.minimum((self.shares(measures) * self.bins).astype(int), self.bins - 1)

    def ranked(self, measures: Floats, scores: Floats) -> tuple[Integers, Integers]:
        """Return the genomes' indices in order of cell and then best first, and each one's rank in its cell, from 0.

        A tie goes to the earlier genome.
        """
        cells = np.ravel_multi_index(tuple(self.places(measures).T), tuple(self.bins))
        order = np.lexsort((-scores, cells))
        return order, np.arange(len(order)) - np.searchsorted(cells[order], cells[order])


def _as_list(value: Any) -> Any:
    """One value stands for a list of it. A shell takes the quotes from ["a","b"], which leaves text."""
    if isinstance(value, str):
        return [part.strip(" \"'") for part in value.strip("[] ").split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


class MapElitesSettings(Model):
    measures: Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(max_length=16)] = ()
    bins: Annotated[tuple[Annotated[Count, Field(ge=1)], ...], BeforeValidator(_as_list)] | None = None
    ranges: tuple[tuple[float, float], ...] | None = None
    least_score: Annotated[float, Field(strict=True)] | None = None
    guesses: Size = 256
    population: Size | None = None
    sigma: Scale | None = None
    line_sigma: Annotated[float, Field(ge=0, le=10, strict=True)] = 0.2
    retries: Annotated[float, Field(ge=0, le=0.9, strict=True)] = 0.5

    @model_validator(mode="after")
    def _one_for_each_measure(self) -> Self:
        if not (count := len(self.measures)):
            raise ValueError("name the task's metrics that span the archive, as in --set measures=[height,speed]")
        if len(set(self.measures)) < count:
            raise ValueError("measures should name each metric once")
        if self.bins is not None and len(self.bins) not in (1, count):
            raise ValueError(f"bins should be one number, or one for each of the {count} measures")
        if self.ranges is not None and (len(self.ranges) != count or any(low >= high for low, high in self.ranges)):
            raise ValueError(f"ranges should give [low, high] for each of the {count} measures, with low below high")
        return self


class MapElites(Searcher):
    Settings = MapElitesSettings
    compares_generations = True
    not_stored = ("measure_names", "sigma")
    checkpoint_fields = Searcher.checkpoint_fields | fields(
        "grid", "genomes", "scores", "measures", "tries", "ranks", "children", "retried", "told", "variance",
        "retries_seen", "noisy",
    )  # fmt: skip

    def __init__(self, start: Start, settings: MapElitesSettings | None = None) -> None:
        super().__init__(start, settings)
        self.measure_names, count = self.settings.measures, len(self.settings.measures)
        bins = self.settings.bins or (min(_MOST_DEFAULT_BINS, round(_DEFAULT_CELLS ** (1 / count))),)
        bins *= count // len(bins)
        if prod(bins) * _DEPTH * start.size > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"{prod(bins):,} cells of {_DEPTH} genomes with {start.size:,} parameters are past the limit of "
                f"{limits.MAX_GENERATION_NUMBERS:,} numbers. Use fewer bins or measures, or a smaller network."
            )
        self.grid = MeasureGrid(np.array(bins), self.settings.ranges and np.array(self.settings.ranges))
        first = start.prior(np.arange(8)) if start.origin is None else start.origin
        self.sigma = self.settings.sigma or _SIGMA_SHARE * (float(np.sqrt(np.mean(np.square(first)))) or 1)
        # The genomes that the cells hold, each with its means over its tries, and its rank in its cell.
        self.genomes: Floats = np.empty((0, start.size), np.float32)
        self.scores: Floats = np.empty(0)
        self.measures: Floats = np.empty((0, count))
        self.tries = self.ranks = self.retried = np.empty(0, int)
        self.children = self.genomes
        self.told = self.retries_seen = 0
        self.noisy = False
        self.variance = 0.0
        """The variance of one try's score."""

    def ask(self) -> Floats:
        """Return new genomes, then those that are tried again."""
        if not len(self.genomes):
            self.children, self.retried = self._first_generation().astype(np.float32), np.empty(0, int)
            return self.children
        count = self.settings.population or self.grown_count(64, growth(self.told, 8000))
        self.retried = self._least_tried(int(self.settings.retries * count))
        count = self.checked_count(count) - len(self.retried)
        parents, mates = self.genomes[self.random.choice(np.flatnonzero(self.ranks == 0), (2, count))]
        line = self.settings.line_sigma * self.random.standard_normal((count, 1))
        self.children = (parents + self.sigma * self.noise(count) + line * (mates - parents)).astype(np.float32)
        return np.vstack([self.children, self.genomes[self.retried]])

    def tell(self, scores: Floats, measures: Floats) -> None:  # type: ignore[override]
        """A genome that has failed, or that lacks a measure, has no place in the archive."""
        new = len(self.children)
        self.told += len(scores)
        self._average_in(scores[new:], measures[new:])
        self.genomes = np.vstack([self.genomes, self.children])
        self.scores = np.append(self.scores, scores[:new])
        self.measures = np.vstack([self.measures, measures[:new]])
        self.tries = np.append(self.tries, np.ones(new, int))
        least = -np.inf if self.settings.least_score is None else self.settings.least_score
        sound = np.flatnonzero(
            np.isfinite(self.scores) & (self.scores >= least) & np.isfinite(self.measures).all(axis=1)
        )
        self.grid.cover(self.measures[sound])
        order, ranks = self.grid.ranked(self.measures[sound], self._cautious_scores()[sound])
        kept, self.ranks = sound[order[ranks < _DEPTH]], ranks[ranks < _DEPTH]
        self.genomes, self.scores = self.genomes[kept], self.scores[kept]
        self.measures, self.tries = self.measures[kept], self.tries[kept]

    def centre(self) -> Floats | None:
        """Return the best of all the cells' genomes. Among so many, one standard error would let noise choose."""
        return self.genomes[self._cautious_scores(errors=3).argmax()] if len(self.genomes) else None

    def elites(self) -> tuple[Floats, Floats]:
        """Return each cell's best genome, shape (elites, size), and the score that it ranks by, shape (elites,)."""
        return self.genomes[self.ranks == 0], self._cautious_scores()[self.ranks == 0]

    def final_archive(self) -> tuple[Floats, Floats, Integers, Floats]:
        return *self.elites(), self.grid.bins, self.grid.ranges

    def _first_generation(self) -> Floats:
        if (origin := self.start.origin) is None:
            return self.guess(self.settings.guesses)
        return np.vstack([origin, origin + self.sigma * self.noise(self.settings.guesses - 1)])

    def _cautious_scores(self, errors: float = 1) -> Floats:
        return self.scores - errors * np.sqrt(self.variance / self.tries)

    def _least_tried(self, count: int) -> Integers:
        """Choose the genomes to try again. While no retry has changed a result, one is enough to watch for noise."""
        if not self.noisy:
            count = min(count, 1)
        turns = self.tries * (1 + self.ranks) + self.random.random(len(self.tries))
        return np.argsort(turns)[:count]

    def _average_in(self, scores: Floats, measures: Floats) -> None:
        """Take in the results of the genomes that were tried again."""
        again = self.retried
        self.tries[again] += 1
        tries, gaps, shifts = self.tries[again], scores - self.scores[again], measures - self.measures[again]
        self.noisy |= bool(gaps.any() or shifts.any())
        if len(squares := (gaps**2 * (tries - 1) / tries)[np.isfinite(gaps)]):
            self.retries_seen = min(self.retries_seen, _NOISE_MEMORY) + len(squares)
            self.variance += float(squares.mean() - self.variance) * len(squares) / self.retries_seen
        self.scores[again] += gaps / tries
        self.measures[again] += shifts / tries[:, None]

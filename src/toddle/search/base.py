"""The contract that every searcher keeps: `ask` for genomes, then `tell` their scores. Higher is better."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from threadpoolctl import ThreadpoolController

from toddle.core import limits
from toddle.core.arrays import Floats, Integers
from toddle.core.errors import InputError
from toddle.core.validation import Count, Model
from toddle.search.state import Stateful

Size = Annotated[Count, Field(ge=1, le=limits.MAX_POPULATION)]
Population = Annotated[Count, Field(ge=2, le=limits.MAX_POPULATION)]
Scale = Annotated[float, Field(gt=0, le=1e6, strict=True)]
Share = Annotated[float, Field(ge=0, le=1, strict=True)]


@dataclass(frozen=True)
class Start:
    """All that a searcher is told of its problem."""

    size: int
    """The length of a genome."""
    random: np.random.Generator
    """Private to the searcher, and seeded by the run."""
    prior: Callable[[Integers], Floats]
    """The guesses with the given sample numbers, shape (samples, size)."""
    origin: Floats | None = None
    """The genome to start from, if the user gave one."""


class Searcher(Stateful, ABC):
    """Subclasses keep their state in attributes, and are then checkpointed with no further code."""

    Settings: ClassVar[type[Model]] = Model
    takes_origin: ClassVar[bool] = True

    def __init__(self, start: Start, settings: Any = None) -> None:
        self.start, self.random = start, start.random
        self.settings: Any = settings or self.Settings()
        self.guessed = 0

    @abstractmethod
    def ask(self) -> Floats:
        """The next generation, shape (genomes, size). No genomes means that nothing is left to try."""

    @abstractmethod
    def tell(self, scores: Floats) -> None:
        """Take the scores of the last `ask`, shape (genomes,). A genome that failed scores -inf."""

    def centre(self) -> Floats | None:
        """The searcher's own best estimate, if it has one that should beat the generation's best genome."""
        return None

    def members(self) -> tuple[Floats, Floats] | None:
        """The population that outlives a generation, if there is one, with each member's last score or NaN."""
        return None

    def guess(self, count: int) -> Floats:
        """The next `count` genomes from the prior."""
        self.guessed += self.fitting(count)
        return self.start.prior(np.arange(self.guessed - count, self.guessed))

    def noise(self, count: int) -> Floats:
        """Standard normal numbers, shape (count, size)."""
        return self.random.standard_normal((self.fitting(count), self.start.size))

    def fitting(self, count: int) -> int:
        if count * self.start.size > limits.MAX_GENERATION_NUMBERS:
            raise InputError(
                f"{count:,} genomes of {self.start.size:,} parameters are past the limit of "
                f"{limits.MAX_GENERATION_NUMBERS:,} numbers a generation. Use a smaller population or network."
            )
        return count

    def grown(self, first: int, factor: int) -> int:
        """`first * factor` genomes, or as near as keeps a default population within bounds."""
        return first * max(1, min(factor, 1024 // first, 2**22 // (first * self.start.size)))


def growth(done: int, unit: int) -> int:
    """1 until `done` reaches `unit`, then doubling whenever `done` quadruples.

    Sizes that grow so suit a short search and a long one, without knowing which this will be.
    """
    return 1 << ((done // unit).bit_length() + 1) // 2


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """Threaded matrix products round differently on each machine, and their idle threads spin on the engine's cores."""
    return _blas().limit(limits=1, user_api="blas")

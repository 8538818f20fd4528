"""What the evolution strategies share: they sample round one centre, at first the best of a round of guesses."""

from abc import abstractmethod
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from toddle.core import limits
from toddle.core.arrays import Floats
from toddle.core.validation import Count, Model
from toddle.search.base import Population, Searcher, Start, one_thread
from toddle.search.state import fields


def _even(count: int) -> int:
    if count % 2:
        raise ValueError(f"should be even, because genomes come in mirrored pairs, not {count}")
    return count


Pairs = Annotated[Population, AfterValidator(_even)]
GuessCount = Annotated[Count, Field(ge=0, le=limits.MAX_POPULATION)]


class CentredSettings(Model):
    guesses: GuessCount = 64


class Centred(Searcher):
    """With no guesses the first centre is zero, and with an origin it is the origin."""

    checkpoint_fields = Searcher.checkpoint_fields | fields(
        "mean", "guessing", "normals", home="first_mean", round="guess_count", scale="guess_scale"
    )

    def __init__(self, start: Start, settings: CentredSettings | None = None) -> None:
        super().__init__(start, settings)
        self.first_mean = np.zeros(start.size) if start.origin is None else np.array(start.origin, float)
        self.guess_count = self.settings.guesses if start.origin is None else 0
        self.mean, self.guessing = self.first_mean, self.guess_count > 0
        self.guess_scale = 1.0
        self.normals: Floats = np.empty((0, start.size))
        """The random numbers behind the generation that awaits its scores."""

    def ask(self) -> Floats:
        if self.guessing:
            return self.guess(self.guess_count) * self.guess_scale
        with one_thread():
            return self.sample()

    def tell(self, scores: Floats) -> None:
        if not self.guessing:
            with one_thread():
                self.update(scores)
            return
        best = np.argmax(scores, keepdims=True)
        self.mean = self.start.prior(self.guessed - len(scores) + best)[0].astype(float) * self.guess_scale
        # Equal scores point nowhere, and guessing leaves a plateau sooner than small steps do.
        self.guessing = len(scores) > 1 and bool(scores.min() == scores.max())

    def centre(self) -> Floats:
        return self.mean

    def mirrored(self, count: int, sigma: float) -> Floats:
        """`count` genomes: steps from the centre, then the same steps reversed."""
        self.normals = self.noise(self.checked_count(count) // 2)
        return self.mean + sigma * np.vstack([self.normals, -self.normals])

    @abstractmethod
    def sample(self) -> Floats:
        """The next generation round the centre, shape (genomes, size)."""

    @abstractmethod
    def update(self, scores: Floats) -> None:
        """Move the centre, given the scores of the last `sample`, shape (genomes,)."""

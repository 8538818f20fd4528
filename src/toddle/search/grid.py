"""Grid search. Each point is worked out from its number, so a huge grid costs no memory.

The defaults give the ternary, sparsest-first search of Oller, Glasmachers and Cuccu's code (2020).
"""

from bisect import bisect_right
from math import comb
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, field_validator

from toddle.core.arrays import Floats
from toddle.search.guess import Guess, GuessSettings

Weight = Annotated[float, Field(ge=-1e6, le=1e6, strict=True)]


class GridSettings(GuessSettings):
    values: Annotated[tuple[Weight, ...], Field(min_length=2, max_length=10_000)] = (-1.0, 0.0, 1.0)
    order: Literal["sparsest", "counting"] = "sparsest"

    @field_validator("values")
    @classmethod
    def _distinct(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        if len(set(values)) < len(values):
            raise ValueError("each value should be given once")
        return values


class Grid(Guess):
    Settings = GridSettings

    def ask(self) -> Floats:
        size, values = self.start.size, self.settings.values
        # No search reaches point 2**64, so a larger grid need not be counted.
        numbers = range(len(values) ** min(size, 64))[
            self.guessed : self.guessed + self.checked_count(self.next_count())
        ]
        self.guessed = numbers.stop
        point = _sparsest_point if self.settings.order == "sparsest" else _counting_point
        return np.array([point(number, size, values) for number in numbers]).reshape(-1, size)


def _counting_point(number: int, size: int, values: tuple[float, ...]) -> Floats:
    """Return `number` written with `values` as its digits, the last parameter changing fastest."""
    point = np.full(size, values[0])
    while number:
        size -= 1
        number, digit = divmod(number, len(values))
        point[size] = values[digit]
    return point


def _sparsest_point(number: int, size: int, values: tuple[float, ...]) -> Floats:
    """Return point `number`, in the order of how many parameters differ from the value nearest zero."""
    rest = min(values, key=abs)
    others = tuple(value for value in values if value != rest)
    used = 0
    while number >= (alike := comb(size, used) * len(others) ** used):
        number, used = number - alike, used + 1
    choice, digits = divmod(number, len(others) ** used)
    point = np.full(size, rest)
    point[_combination(choice, size, used)] = _counting_point(digits, used, others)
    return point


def _combination(number: int, size: int, count: int) -> list[int]:
    """Return the `number`th way to choose `count` of `size` places, by the combinatorial number system."""
    places = []
    for left in range(count, 0, -1):
        places.append(bisect_right(range(size), number, key=lambda place: comb(place, left)) - 1)
        number -= comb(places[-1], left)
    return places

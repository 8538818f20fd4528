"""Small vectors and sparse symmetric matrices, whose entries are numbers or lane values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from toddle.lanes import sqrt, where
from toddle.lanes.values import Lane

Scalar = Any
"""A number or a lane value."""
Symmetric = dict[tuple[int, int], Scalar]
"""A symmetric matrix, as its entries (i, j) with i >= j. Absent entries are zero."""
TINY = 1e-30
"""This keeps a square root, and a division by it, away from zero."""


def known(x: Scalar) -> Any:
    """The number that every lane holds, or None."""
    return x.constant if isinstance(x, Lane) else x


def is_zero(x: Scalar) -> bool:
    return bool(known(x) == 0)


def dot(a: Iterable[Scalar], b: Iterable[Scalar], start: Scalar = 0.0) -> Scalar:
    for x, y in zip(a, b, strict=True):
        if not (is_zero(x) or is_zero(y)):
            start = start + x * y
    return start


def at_least(x: Scalar, low: Scalar) -> Scalar:
    return where(x < low, low, x)


def sign_of(x: Scalar) -> Scalar:
    """Return 1 or -1, and never 0."""
    return where(x < 0, -1.0, 1.0)


class Vector(tuple[Scalar, ...]):
    __slots__ = ()

    def __add__(self, other: Sequence[Scalar]) -> Vector:
        return Vector(x if is_zero(y) else x + y for x, y in zip(self, other, strict=True))

    def __sub__(self, other: Sequence[Scalar]) -> Vector:
        return Vector(x if is_zero(y) else x - y for x, y in zip(self, other, strict=True))

    def __mul__(self, factor: Scalar) -> Vector:
        return Vector(0.0 if is_zero(x) or is_zero(factor) else x * factor for x in self)

    def __neg__(self) -> Vector:
        return Vector(-x for x in self)

    def cross(self, other: Sequence[Scalar], start: Sequence[Scalar] = (0.0, 0.0, 0.0)) -> Vector:
        """The cross product, added to `start`."""
        return Vector(dot((self[i - 2], -self[i - 1]), (other[i - 1], other[i - 2]), start[i]) for i in range(3))

    def unit(self) -> Vector:
        return self * (1 / sqrt(dot(self, self, TINY)))

    @property
    def angular(self) -> Vector:
        """The first half of a spatial motion or force."""
        return Vector(self[:3])

    @property
    def linear(self) -> Vector:
        return Vector(self[3:])


ZERO, SPATIAL_ZERO = Vector([0.0] * 3), Vector([0.0] * 6)


def spatial(angular: Iterable[Scalar], linear: Iterable[Scalar]) -> Vector:
    return Vector((*angular, *linear))


def combine(vectors: Sequence[Vector], weights: Sequence[Scalar], start: Sequence[Scalar] = ZERO) -> Vector:
    """The weighted sum of the vectors, added to `start`."""
    return Vector(dot([vector[i] for vector in vectors], weights, first) for i, first in enumerate(start))


def choose(condition: Any, a: Iterable[Scalar], b: Iterable[Scalar]) -> Vector:
    return Vector(where(condition, x, y) for x, y in zip(a, b, strict=True))


def multiply(matrix: Symmetric, vector: Sequence[Scalar], start: Sequence[Scalar] | None = None) -> Vector:
    """Return the matrix times the vector, added to `start`."""
    return Vector(
        dot([matrix.get((max(i, j), min(i, j)), 0.0) for j in range(len(vector))], vector, start[i] if start else 0.0)
        for i in range(len(vector))
    )


class Factorised:
    """A positive definite matrix as L'DL. Eliminating from the last row up fills in nothing on a tree."""

    def __init__(self, matrix: Mapping[tuple[int, int], Scalar], size: int) -> None:
        rows: list[dict[int, Scalar]] = [{} for _ in range(size)]
        for (i, j), entry in matrix.items():
            if not is_zero(entry):
                rows[i][j] = entry
        self._lower: list[dict[int, Scalar]] = [{} for _ in rows]
        inverses = []
        # Each row takes all its updates at once, so that its entries can stay in registers.
        for k, row in reversed(list(enumerate(rows))):
            for later in range(size - 1, k, -1):
                if (factor := self._lower[later].get(k)) is not None:
                    for j, entry in rows[later].items():
                        if j <= k:
                            row[j] = row.get(j, 0.0) - factor * entry
            inverses.append(1 / row.pop(k))
            self._lower[k] = {j: row[j] * inverses[-1] for j in sorted(row, reverse=True)}
        self._inverses = inverses[::-1]

    def solve(self, right: Sequence[Scalar]) -> Vector:
        x = self._eliminated(right)
        for k, row in enumerate(self._lower):
            x[k] = x[k] * self._inverses[k]
            for j in sorted(row):
                x[k] = x[k] - row[j] * x[j]
        return Vector(x)

    def response(self, force: Sequence[Scalar]) -> Scalar:
        """Return `dot(force, solve(force))`, from half the work."""
        return dot((0.0 if is_zero(x) else x * x for x in self._eliminated(force)), self._inverses)

    def _eliminated(self, right: Sequence[Scalar]) -> list[Scalar]:
        x = list(right)
        for later, row in reversed(list(enumerate(self._lower))):
            for k, factor in () if is_zero(x[later]) else row.items():
                x[k] = x[k] - factor * x[later]
        return x


def solve(matrix: Mapping[tuple[int, int], Scalar], right: Sequence[Scalar]) -> Vector:
    return Factorised(matrix, len(right)).solve(right)


def solve_unsymmetric(matrix: Sequence[Vector], right: Sequence[Scalar]) -> Vector:
    """Solve a small system that is nearly positive definite, so that Gauss-Jordan elimination needs no pivoting."""
    rows = [Vector((*row, value)) for row, value in zip(matrix, right, strict=True)]
    for k in range(len(rows)):
        pivot = rows[k] * (1 / rows[k][k])
        rows = [pivot if i == k else row - pivot * row[k] for i, row in enumerate(rows)]
    return Vector(row[-1] for row in rows)

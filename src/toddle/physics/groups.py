"""Constraints as the solver visits them: each with the coordinates that it acts on, and the lanes that have it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from toddle.lanes.control import loop, when
from toddle.physics.algebra import ZERO, Scalar, Vector
from toddle.physics.blocks import valid_where
from toddle.physics.constraint import Constraint

Addition = Callable[[Constraint, Sequence[Scalar]], Sequence[Scalar]]
"""Adds what one constraint contributes to some totals."""


@dataclass(frozen=True, kw_only=True)
class Group:
    columns: Sequence[int]
    body: int | None = None
    """The body whose spatial motion the columns index. With None, they are degrees of freedom."""
    origin: Vector = ZERO
    """The point of the world that a contact's wrenches are measured from."""

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        """Apply `add` for each active constraint. In lanes that are not `wanted`, the totals may be wrong."""
        raise NotImplementedError

    def cached[T](self, function: Callable[[Constraint], T], wanted: Any) -> Callable[[Constraint], T]:
        """The same function, for use in `accumulate`, but computed only once if that is possible."""
        return function


@dataclass(frozen=True, kw_only=True)
class Single(Group):
    constraint: Constraint
    active: Any = True
    """True for a constraint that is too cheap to skip. Its stiffness is then zero where it is inactive."""
    rare: bool = False

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        return when(self._needed(wanted), partial(add, self.constraint, totals), totals, self.rare)

    def cached[T](self, function: Callable[[Constraint], T], wanted: Any) -> Callable[[Constraint], T]:
        result = valid_where(self._needed(wanted), partial(function, self.constraint), self.rare)
        return lambda _: result

    def _needed(self, wanted: Any) -> Any:
        return self.active is True or self.active & wanted


@dataclass(frozen=True, kw_only=True)
class Overflow(Group):
    """Any number of constraints, which are built anew at each visit."""

    build: Callable[[Scalar], Constraint]
    ranks: range
    end: Scalar
    """Each lane has those of the ranks that are below this."""

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        def add_next(rank: Scalar, *totals: Scalar) -> tuple[list[Scalar], Any]:
            return [rank + 1, *add(self.build(rank), totals)], wanted & (rank + 1 < self.end)

        first = self.ranks.start
        needed = wanted & (first < self.end)
        return when(needed, lambda: loop(add_next, [first, *totals], len(self.ranks))[1:], totals, rare=True)

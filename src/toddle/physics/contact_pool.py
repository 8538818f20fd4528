"""Many possible contacts that share their code. Each lane ranks those that it has, and builds only those."""

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_

import numpy as np

from toddle.lanes import where
from toddle.lanes.values import lane
from toddle.physics.algebra import Scalar, Vector, choose, dot
from toddle.physics.blocks import leaves, rebuilt, valid_where
from toddle.physics.collision import Pair, contacts, is_near, shape_of
from toddle.physics.collision_primitive import Contact
from toddle.physics.constraint import Constraint
from toddle.physics.contact import Touch, contact_constraint
from toddle.physics.groups import Group, Overflow, Single
from toddle.physics.kinematics import Pose, wrench_at
from toddle.physics.model import Model

KEPT_CONTACTS = 4
"""This many of a lane's contacts are built once. Any more are built anew whenever the solver needs them."""
_WORD_BITS = 31


class Pool:
    """The contacts of pairs that share their `dim`, and the constants of their `softness`."""

    def __init__(self, m: Model, pose: Pose, qvel: Sequence[Scalar], members: Sequence[Pair]) -> None:
        self._m, self._pose, self._members = m, pose, members
        moving = [[set(m.dofs_moving(body)) for body in pair.bodies] for pair in members]
        # A degree of freedom that carries both bodies of a pair does not move one against the other.
        self._sides = [(second - first, first - second) for first, second in moving]
        self._columns = sorted(set[int]().union(*leaves(self._sides)))
        self._velocity = [qvel[dof] for dof in self._columns]
        self._origin = pose.origin[m.dof_bodyid[self._columns[0]]]
        shapes = [[shape_of(m, pose, geom, self._origin) for geom in pair.geoms] for pair in members]
        near = [is_near(m, pair, *both) for pair, both in zip(members, shapes, strict=True)]

        def collide() -> tuple[list[list[Contact]], list[Scalar], Scalar]:
            found, ranks, count = [], [], 0.0
            for pair, both, close in zip(members, shapes, near, strict=True):
                found.append(valid_where(close, partial(contacts, m, pair, *both)))
                for contact in found[-1]:
                    active = close & (contact.dist < pair.margin)
                    ranks.append(where(active, count, -1.0))
                    count = where(active, count + 1, count)
            return found, ranks, count

        any_near = reduce(or_, near)
        self._contacts, self._ranks, count = valid_where(any_near, collide, rare=True)
        self._count = where(any_near, count, 0.0)

    def groups(self) -> list[Group]:
        groups: list[Group] = []
        for rank in range(min(len(self._ranks), KEPT_CONTACTS)):
            active = self._count > rank
            kept = valid_where(active, partial(self._constraint, rank), rare=True)
            groups.append(Single(constraint=kept, active=active, rare=True, columns=self._columns, origin=self._origin))
        if rest := range(KEPT_CONTACTS, len(self._ranks)):
            groups.append(
                Overflow(
                    build=self._constraint, ranks=rest, end=self._count, columns=self._columns, origin=self._origin
                )
            )
        return groups

    def _constraint(self, rank: Scalar) -> Constraint:
        """The constraint of each lane's contact of this rank."""
        m, pose, columns = self._m, self._pose, self._columns
        options = [
            (Touch.of(m, pair, contact), [self._bits(dofs) for dofs in sides])
            for pair, sides, found in zip(self._members, self._sides, self._contacts, strict=True)
            for contact in found
        ]
        chosen = Vector(leaves(options[0]))
        for option, its_rank in zip(options[1:], self._ranks[1:], strict=True):
            chosen = choose(its_rank == rank, leaves(option), chosen)
        touch, sides = rebuilt(options[0], iter(chosen))
        signs = []
        for column in range(len(columns)):
            word, bit = divmod(column, _WORD_BITS)
            pushed, pulled = ((words[word] & (1 << bit)) != 0 for words in sides)
            signs.append(where(pushed, 1.0, where(pulled, -1.0, 0.0)))

        def row_of(wrench: Vector) -> Vector:
            shifts = (self._origin - pose.origin[m.dof_bodyid[dof]] for dof in columns)
            wrenches = (wrench_at(shift, wrench.linear, wrench.angular) for shift in shifts)
            return Vector(dot(pose.cdof[d], w) * sign for d, w, sign in zip(columns, wrenches, signs, strict=True))

        return contact_constraint(m, self._members[0], touch, row_of, self._velocity)

    def _bits(self, dofs: set[int]) -> list[Scalar]:
        """Which columns these are, in a few whole numbers, which are quicker to choose between than many signs."""
        bits = sum(1 << column for column, dof in enumerate(self._columns) if dof in dofs)
        return [lane((bits >> first) % 2**_WORD_BITS, np.int32) for first in range(0, len(self._columns), _WORD_BITS)]

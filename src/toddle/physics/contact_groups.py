"""All of a model's contacts, arranged so that those which no lane has cost little.

Contacts with the floor are common, and lanes tend to have the same ones, so each has code of its own. Other contacts
are many and rare. They share code, in which each lane takes its own first contact, then its second, and so on.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np

from toddle.lanes import where
from toddle.lanes.control import loop, when
from toddle.lanes.values import lane
from toddle.physics.algebra import Scalar, Vector, choose, dot
from toddle.physics.blocks import leaves, rebuilt, valid_where
from toddle.physics.collision import COLLIDERS, Pair, is_near, pairs, shape_of
from toddle.physics.collision_primitive import Contact
from toddle.physics.constraint import Addition, BodyConstraint, Constraint, Group
from toddle.physics.contact import Touch, contact_constraint
from toddle.physics.kinematics import Pose, body_motions, wrench_at
from toddle.physics.model import Model

_KEPT_CONTACTS = 4
"""A pool builds this many of a lane's contacts once. It builds any more anew whenever the solver needs them."""
_WORD_BITS = 31


def contact_groups(m: Model, pose: Pose, qvel: Sequence[Scalar]) -> list[Group]:
    velocities, groups, pooled = body_motions(m, pose, qvel), list[Group](), defaultdict(list)
    for pair in pairs(m):
        if not any(map(m.dofs_moving, pair.bodies)):
            continue
        if not _is_floor(m, pose, pair):
            has_tangent = pair.kinds == ("plane", "capsule")
            pooled[pair.dim, pair.solref, pair.solimp, pair.kinds[0] == "plane", has_tangent].append(pair)
            continue
        body = m.body_weldid[pair.bodies[1]]
        for contact in COLLIDERS[pair.kinds](*(shape_of(m, pose, geom, pose.origin[body]) for geom in pair.geoms)):
            active = contact.dist < pair.margin
            make = partial(contact_constraint, m, pair, Touch.of(m, pair, contact), Vector, velocities[body])
            groups.append(BodyConstraint(valid_where(active, make), active, body))
    return groups + [Pool(m, pose, qvel, members) for members in pooled.values()]


def _is_floor(m: Model, pose: Pose, pair: Pair) -> bool:
    fixed_plane = pair.kinds[0] == "plane" and not m.dofs_moving(pair.bodies[0])
    return fixed_plane and bool(shape_of(m, pose, pair.geoms[0], pose.origin[0]).frame.z[2] > 0.5)


class Pool:
    """The contacts of pairs that share their `dim`, `solref` and `solimp`."""

    body = None

    def __init__(self, m: Model, pose: Pose, qvel: Sequence[Scalar], members: Sequence[Pair]) -> None:
        self._m, self._pose, self._members = m, pose, members
        moving = [[set(m.dofs_moving(body)) for body in pair.bodies] for pair in members]
        # A degree of freedom that carries both bodies of a pair does not move one against the other.
        self._sides = [(second - first, first - second) for first, second in moving]
        self.columns = sorted(set[int]().union(*leaves(self._sides)))
        self._velocity = [qvel[dof] for dof in self.columns]
        self.origin = pose.origin[m.dof_bodyid[self.columns[0]]]
        """The point of the world that the contacts are measured from."""
        shapes = [[shape_of(m, pose, geom, self.origin) for geom in pair.geoms] for pair in members]
        near = [is_near(m, pair, *both) for pair, both in zip(members, shapes, strict=True)]

        def collide() -> tuple[list[list[Contact]], list[Scalar], Scalar]:
            found, ranks, count = [], [], 0.0
            for pair, both, close in zip(members, shapes, near, strict=True):
                found.append(valid_where(close, partial(COLLIDERS[pair.kinds], *both)))
                for contact in found[-1]:
                    active = close & (contact.dist < pair.margin)
                    ranks.append(where(active, count, -1.0))
                    count = where(active, count + 1, count)
            return found, ranks, count

        any_near = reduce(or_, near)
        self._contacts, self._ranks, count = valid_where(any_near, collide)
        self._count = where(any_near, count, 0.0)
        kept = range(min(len(self._ranks), _KEPT_CONTACTS))
        self._kept = [valid_where(self._count > rank, partial(self._constraint, rank)) for rank in kept]

    def accumulate(self, add: Addition, totals: Sequence[Scalar], wanted: Any) -> Sequence[Scalar]:
        count = where(wanted, self._count, 0.0)

        def add_next(rank: Scalar, *totals: Scalar) -> tuple[list[Scalar], Any]:
            return [rank + 1, *add(self._constraint(rank), totals)], rank + 1 < count

        def add_from(rank: int, totals: Sequence[Scalar]) -> Sequence[Scalar]:
            if rank == len(self._ranks):
                return totals
            if rank < len(self._kept):
                return when(count > rank, lambda: add_from(rank + 1, add(self._kept[rank], totals)), totals, rank > 0)
            return when(count > rank, lambda: loop(add_next, [rank, *totals], len(self._ranks))[1:], totals, True)

        return add_from(0, totals)

    def _constraint(self, rank: Scalar) -> Constraint:
        """The constraint of each lane's contact of this rank."""
        m, pose = self._m, self._pose
        options = [
            (Touch.of(m, pair, contact), [self._bits(dofs) for dofs in sides])
            for pair, sides, contacts in zip(self._members, self._sides, self._contacts, strict=True)
            for contact in contacts
        ]
        chosen = Vector(leaves(options[0]))
        for option, its_rank in zip(options[1:], self._ranks[1:], strict=True):
            chosen = choose(its_rank == rank, leaves(option), chosen)
        touch, sides = rebuilt(options[0], iter(chosen))
        signs = []
        for column in range(len(self.columns)):
            word, bit = divmod(column, _WORD_BITS)
            pushed, pulled = ((words[word] & (1 << bit)) != 0 for words in sides)
            signs.append(where(pushed, 1.0, where(pulled, -1.0, 0.0)))

        def row_of(wrench: Vector) -> Vector:
            shifts = (self.origin - pose.origin[m.dof_bodyid[dof]] for dof in self.columns)
            wrenches = (wrench_at(shift, wrench.linear, wrench.angular) for shift in shifts)
            return Vector(dot(pose.cdof[d], w) * sign for d, w, sign in zip(self.columns, wrenches, signs, strict=True))

        return contact_constraint(m, self._members[0], touch, row_of, self._velocity)

    def _bits(self, dofs: set[int]) -> list[Scalar]:
        """Which columns these are, in a few whole numbers, which are quicker to choose between than many signs."""
        bits = sum(1 << column for column, dof in enumerate(self.columns) if dof in dofs)
        return [lane((bits >> first) % 2**_WORD_BITS, np.int32) for first in range(0, len(self.columns), _WORD_BITS)]

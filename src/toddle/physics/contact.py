"""The constraints that contacts make, arranged so that contacts which no lane has cost little.

Contacts of feet with the floor are common, and lanes tend to have the same ones, so each has code of its own. Other
contacts are many and rare. They share code in a pool, from which each lane takes its first contact, then its second.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import mujoco
import numpy as np

from toddle.lanes import where
from toddle.lanes.values import lane
from toddle.physics.algebra import ZERO, Scalar, Vector, choose, dot, is_zero, known, spatial
from toddle.physics.blocks import leaves, valid_where
from toddle.physics.collision.driver import (
    COLLIDERS,
    GROUNDS,
    FoundContacts,
    Pair,
    is_near,
    is_seen,
    pairs,
    point_count,
    shapes_of,
)
from toddle.physics.collision.primitive import Contact
from toddle.physics.constraint import (
    Constraint,
    ConstraintGroup,
    Overflow,
    Quadratic,
    Single,
    elliptic,
    one_sided,
    pyramidal,
    softness,
)
from toddle.physics.kinematics import Pose, body_motions, wrench_at
from toddle.physics.model import LaneModel
from toddle.physics.rotations import IDENTITY, Rotation
from toddle.physics.tables import Table


class Touch(NamedTuple):
    """A contact and its pair's parameters, without `dim` and the constant softness, which a whole pool shares."""

    contact: Contact
    margin: Scalar
    friction: list[Scalar]
    weight: Scalar
    bodies: list[Scalar]
    geoms: list[Scalar]
    varying_softness: list[Scalar]

    @staticmethod
    def of(m: LaneModel, pair: Pair, contact: Contact) -> Touch:
        weight = sum(m.body_invweight0[body][0] for body in pair.bodies)
        varying = [x for x in pair.softness if known(x) is None]
        bodies, geoms = (list[Scalar](map(float, both)) for both in (pair.bodies, pair.geoms))
        return Touch(contact, pair.margin, pair.friction, weight, bodies, geoms, varying)


class Description(NamedTuple):
    """What sensors and users' code need to know of a contact's constraint."""

    touch: Touch
    frame: Rotation
    scales: list[Scalar]
    """The force or torque along an axis of the frame that a unit of each row's force stands for."""


def contact_constraint(
    m: LaneModel, pair: Pair, touch: Touch, row_of: Callable[[Vector], Vector], velocity: Sequence[Scalar]
) -> Constraint:
    """`row_of` turns a spatial force into a row of the Jacobian, over the same coordinates as `velocity`."""
    contact, friction, weight = touch.contact, touch.friction, touch.weight
    mu = friction[0] / math.sqrt(m.opt.impratio) if friction else 0.0
    penalty: Callable[[Vector, Scalar, Scalar], Quadratic]
    if not friction:
        penalty, scales = one_sided, []
    elif m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        ratios = [1.0 if is_zero(value - friction[0]) else value / friction[0] for value in friction]
        penalty, scales = elliptic, [ratio * math.sqrt(m.opt.impratio) for ratio in ratios]
    else:
        penalty, scales = pyramidal, friction
        weight = weight * (2 * mu * mu * (1 + friction[0] * friction[0]))
    frame = _contact_frame(contact, m.describes_contacts)
    wrenches = [wrench_at(contact.pos, axis * scale) for axis, scale in zip(frame, [1.0, *scales], strict=False)]
    wrenches += [spatial(axis * scale, ZERO) for axis, scale in zip(frame, scales[2:], strict=False)]
    varying = iter(touch.varying_softness)
    numbers = [next(varying) if known(x) is None else x for x in pair.softness]
    soft = softness(m, numbers[:2], numbers[2:], touch.margin - contact.dist, weight)
    rows = [row_of(wrench) for wrench in wrenches]
    aref = Vector(dot(row, velocity) * -soft.damping + (0.0 if i else soft.push) for i, row in enumerate(rows))
    described = Description(touch, frame, [1.0, *scales]) if m.describes_contacts else None
    return Constraint(rows, aref, soft.stiffness, touch.weight, penalty, mu, wrenches, touch.bodies, described)


def _contact_frame(contact: Contact, keeps_signs: bool) -> Rotation:
    """Return the normal and tangents that `mju_makeFrame` chooses. The tangents' signs change no force."""
    normal = contact.normal
    hint = _free_tangent(normal) if all(map(is_zero, contact.tangent)) else contact.tangent
    tangent = hint - normal * dot(normal, hint)
    if sum(not is_zero(x) for x in tangent) == 1 and not keeps_signs:
        tangent = Vector(float(not is_zero(x)) for x in tangent)
    else:
        tangent = choose(dot(tangent, tangent) < 1e-28, IDENTITY.x, tangent.unit())
    return Rotation(normal, tangent, normal.cross(tangent))


def _free_tangent(normal: Vector) -> Vector:
    return choose(abs(normal[1]) < 0.5, IDENTITY.y, IDENTITY.z)


KEPT_CONTACTS = 4
"""This many of a lane's contacts are built once. Any more are built anew whenever the solver needs them."""
_WORD_BITS = 31
_MOST_FLOOR_POINTS = 40
"""A robot that may touch the floor at more points has code of their own only for its feet."""
_FEET_HEIGHT = 0.01
"""At rest, the feet reach within this share of the robot's height of its lowest point."""


def _ranked(
    m: LaneModel, build: Callable[[Scalar], Constraint], count: Scalar, most: int, **shared: Any
) -> list[ConstraintGroup]:
    """Return the groups of a list of contacts, of which each lane has its own `count`."""
    groups: list[ConstraintGroup] = []
    singles = 0 if m.describes_contacts else KEPT_CONTACTS
    for rank in range(min(most, singles)):
        kept = valid_where(active := count > rank, partial(build, rank), rare=True)
        groups.append(Single(constraint=kept, active=active, rare=True, **shared))
    if rest := range(singles, most):
        groups.append(Overflow(build=build, ranks=rest, end=count, **shared))
    return groups


class Pool:
    """Possible contacts that share their code. Each lane ranks the contacts that it has, and builds only those."""

    def __init__(self, m: LaneModel, pose: Pose, qvel: Sequence[Scalar], members: Sequence[Pair]) -> None:
        self._m, self._pose, self._members = m, pose, members
        moving = [[set(m.dofs_moving(body)) for body in pair.bodies] for pair in members]
        # A degree of freedom that carries both bodies of a pair does not move one against the other.
        self._sides = [(second - first, first - second) for first, second in moving]
        self._columns = sorted(set[int]().union(*leaves(self._sides)))
        self._velocity = [qvel[dof] for dof in self._columns]
        self._origin = pose.origin[m.dof_bodyid[self._columns[0]]]
        self._most = sum(point_count(m, pair) for pair in members)
        self._found = FoundContacts(m, pose, members, self._origin)
        self._pairs = Table(
            [
                (Touch.of(m, pair, Contact(0.0, ZERO, ZERO)), [self._bits(dofs) for dofs in sides])
                for pair, sides in zip(members, self._sides, strict=True)
            ]
        )

    def groups(self) -> list[ConstraintGroup]:
        moved = {frozenset(pushed | pulled) for pushed, pulled in self._sides}
        coupled = {(i, j) for dofs in moved for i in dofs for j in dofs}
        shared: dict[str, Any] = {"columns": self._columns, "coupled": coupled, "origin": self._origin}
        return _ranked(self._m, self._constraint, self._found.count, self._most, **shared)

    def _constraint(self, rank: Scalar) -> Constraint:
        """The constraint of each lane's contact of this rank."""
        m, pose, columns = self._m, self._pose, self._columns
        number, contact = self._found[rank]
        is_free = dot(contact.tangent, contact.tangent) == 0
        contact = contact._replace(tangent=choose(is_free, _free_tangent(contact.normal), contact.tangent))
        touch, sides = self._pairs[lane(number)]
        signs = []
        for column in range(len(columns)):
            word, bit = divmod(column, _WORD_BITS)
            pushed, pulled = ((words[word] & (1 << bit)) != 0 for words in sides)
            signs.append(where(pushed, 1.0, where(pulled, -1.0, 0.0)))

        def row_of(wrench: Vector) -> Vector:
            shifts = (self._origin - pose.origin[m.dof_bodyid[dof]] for dof in columns)
            wrenches = (wrench_at(shift, wrench.linear, wrench.angular) for shift in shifts)
            return Vector(dot(pose.cdof[d], w) * sign for d, w, sign in zip(columns, wrenches, signs, strict=True))

        return contact_constraint(m, self._members[0], touch._replace(contact=contact), row_of, self._velocity)

    def _bits(self, dofs: set[int]) -> list[int]:
        """Return the columns of `dofs` as bits of a few integers, which are quicker to choose between than signs."""
        bits = sum(1 << column for column, dof in enumerate(self._columns) if dof in dofs)
        return [(bits >> first) % 2**_WORD_BITS for first in range(0, len(self._columns), _WORD_BITS)]


def contact_groups(m: LaneModel, pose: Pose, qvel: Sequence[Scalar]) -> list[ConstraintGroup]:
    (on_floor, pools), velocities, groups = _arranged(m), body_motions(m, pose, qvel), list[ConstraintGroup]()
    if on_fields := [pair for pair in on_floor if pair.kinds[0] == "hfield"]:
        groups += _on_height_fields(m, pose, velocities, on_fields)
    for pair in (pair for pair in on_floor if pair.kinds[0] == "plane"):
        body = m.body_weldid[pair.bodies[1]]
        origin = pose.origin[body]
        shapes = shapes_of(m, pose, pair, origin)
        # A mesh's lowest point takes a search.
        seen = is_seen(m, pair, shapes) & (pair.kinds[1] != "mesh" or is_near(m, pair, shapes))
        for contact in valid_where(seen, partial(COLLIDERS[pair.kinds], *shapes)):
            active = seen & (contact.dist < pair.margin)
            make = partial(contact_constraint, m, pair, Touch.of(m, pair, contact), Vector, velocities[body])
            constraint = valid_where(active, make)
            groups.append(Single(constraint=constraint, active=active, columns=range(6), body=body, origin=origin))
    return groups + [group for members in pools for group in Pool(m, pose, qvel, members).groups()]


def _on_height_fields(m: LaneModel, pose: Pose, velocities: Any, feet: Sequence[Pair]) -> list[ConstraintGroup]:
    """The feet share the search for contacts. Each then has groups of its own, which act on its body alone."""
    start = pose.origin[m.body_weldid[feet[0].bodies[1]]]
    found, groups = FoundContacts(m, pose, feet, start), list[ConstraintGroup]()

    def build(pair: Pair, first: Scalar, rank: Scalar) -> Constraint:
        contact, body = found[first + rank][1], m.body_weldid[pair.bodies[1]]
        touch = Touch.of(m, pair, contact._replace(pos=contact.pos + (start - pose.origin[body])))
        return contact_constraint(m, pair, touch, Vector, velocities[body])

    for pair, (first, count) in zip(feet, found.runs(), strict=True):
        body = m.body_weldid[pair.bodies[1]]
        shared = {"columns": range(6), "body": body, "origin": pose.origin[body]}
        groups += _ranked(m, partial(build, pair, first), count, point_count(m, pair), **shared)
    return groups


def contact_row_count(m: LaneModel) -> int:
    """Count the rows of all the `Single` groups of contacts."""
    on_floor, pools = _arranged(m)
    pooled = sum(min(sum(point_count(m, pair) for pair in pool), KEPT_CONTACTS) * pool[0].dim for pool in pools)
    own = (KEPT_CONTACTS if pair.kinds[0] == "hfield" else point_count(m, pair) for pair in on_floor)
    return pooled + sum(count * pair.dim for count, pair in zip(own, on_floor, strict=True))


def _arranged(m: LaneModel) -> tuple[list[Pair], list[list[Pair]]]:
    """Return the pairs with code of their own, and the others in pools that share `dim` and constant `softness`."""
    every, pools = pairs(m), defaultdict(list)
    own = _usually_on_floor(m, every)
    for pair in every:
        if pair.geoms not in own and m.dofs_moving(pair.bodies[0]) != m.dofs_moving(pair.bodies[1]):
            constants = tuple(map(known, pair.softness))
            pools[pair.dim, constants, pair.kinds[0] in GROUNDS].append(pair)
    return [pair for pair in every if pair.geoms in own], list(pools.values())


def _usually_on_floor(m: LaneModel, every: Sequence[Pair]) -> set[tuple[int, ...]]:
    """Return the geoms of the pairs with a floor, or only of the feet if those are many. It changes no result."""
    model, data = m.compiled, mujoco.MjData(m.compiled)
    data.qpos[:] = model.key_qpos[-1] if model.nkey else model.qpos0
    mujoco.mj_kinematics(model, data)
    planes = (pair for pair in every if pair.kinds[0] in GROUNDS and data.geom_xmat[pair.geoms[0], 8] > 0.5)
    floor = [pair for pair in planes if m.dofs_moving(pair.bodies[1]) and not m.dofs_moving(pair.bodies[0])]
    if sum(min(point_count(m, pair), KEPT_CONTACTS) for pair in floor) > _MOST_FLOOR_POINTS:
        heights = np.array([_height(model, data, pair) for pair in floor])
        floor = list(compress(floor, heights <= heights.min() + _FEET_HEIGHT * np.ptp(heights)))
    return {pair.geoms for pair in floor}


def _height(model: mujoco.MjModel, data: mujoco.MjData, pair: Pair) -> float:
    """Return how high a geom is above a plane, or how high its box is above a height field's lowest level."""
    ground, geom = pair.geoms
    if pair.kinds[0] == "plane":
        return mujoco.mj_geomDistance(model, data, ground, geom, 1e6, None)
    up, (centre, half) = data.geom_xmat[geom, 6:], model.geom_aabb[geom].reshape(2, 3)
    return float(data.geom_xpos[geom, 2] - data.geom_xpos[ground, 2] + up @ centre - abs(up) @ half)

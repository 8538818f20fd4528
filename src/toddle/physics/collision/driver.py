"""Which geoms may touch, with what parameters, and where they do: MuJoCo's `mj_collision`."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import combinations, combinations_with_replacement
from operator import or_
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import minimum, sqrt
from toddle.lanes.control import rarely
from toddle.lanes.graph import Graph
from toddle.lanes.memory import count_up
from toddle.lanes.values import Lane
from toddle.physics.algebra import ZERO, Scalar, Vector, at_least, choose, dot, known
from toddle.physics.blocks import counted, either
from toddle.physics.collision import primitive
from toddle.physics.collision.bounds import own_bounds, spheres_meet, surely_bounded, trees_meet
from toddle.physics.collision.box import box_box, box_separation
from toddle.physics.collision.capsule_box import capsule_box
from toddle.physics.collision.convex import convex_convex
from toddle.physics.collision.height_field import grid_of, height_field_convex
from toddle.physics.collision.hull import hulls_of
from toddle.physics.collision.primitive import Contact, ContactList, Shape
from toddle.physics.collision.solids import SOLIDS
from toddle.physics.kinematics import Pose
from toddle.physics.model import FREE, SLIDE, LaneModel
from toddle.physics.rotations import IDENTITY
from toddle.physics.tables import Lists, Table

CLOSED_FORMS: dict[tuple[str, str], Callable[[Shape, Shape], list[Contact]]] = {
    ("plane", "sphere"): primitive.plane_sphere,
    ("plane", "capsule"): primitive.plane_capsule,
    ("plane", "ellipsoid"): primitive.plane_ellipsoid,
    ("plane", "cylinder"): primitive.plane_cylinder,
    ("plane", "box"): primitive.plane_box,
    ("plane", "mesh"): primitive.plane_mesh,
    ("sphere", "sphere"): primitive.sphere_sphere,
    ("sphere", "capsule"): primitive.sphere_capsule,
    ("sphere", "cylinder"): primitive.sphere_cylinder,
    ("sphere", "box"): primitive.sphere_box,
    ("capsule", "capsule"): primitive.capsule_capsule,
    ("capsule", "box"): capsule_box,
    ("box", "box"): box_box,
}
COLLIDERS: dict[tuple[str, str], Callable[[Shape, Shape], Any]] = {
    **{kinds: partial(convex_convex, kinds) for kinds in combinations_with_replacement(SOLIDS, 2)},
    **{("hfield", kind): partial(height_field_convex, kind) for kind in SOLIDS},
    **CLOSED_FORMS,
}
"""Each gives a fixed number of contacts, but that of a height field gives a `ContactList`."""
GROUNDS = ("plane", "hfield")


_POINT_COUNTS: dict[tuple[str, str], int] = {}


class Pair(NamedTuple):
    geoms: tuple[int, ...]
    bodies: tuple[int, ...]
    kinds: tuple[str, str]
    dim: int
    margin: float
    reach: float
    """The margin and the gap. MuJoCo looks for a contact within this distance."""
    is_listed: bool
    softness: tuple[Scalar, ...]
    """`solref`, and then `solimp`."""
    friction: list[Scalar]
    """The coefficient for each of the `dim - 1` directions of friction."""


def pairs(m: LaneModel) -> list[Pair]:
    if m.disables("CONTACT") or m.disables("CONSTRAINT"):
        return []
    listed = list(zip(m.pair_geom1, m.pair_geom2, strict=True))
    parameters = zip(m.pair_dim, m.pair_margin, m.pair_gap, m.pair_solref, m.pair_solimp, m.pair_friction, strict=True)
    found = [_pair(m, geoms, True, *given) for geoms, given in zip(listed, parameters, strict=True)]
    colliding = [geom for geom in range(m.ngeom) if m.geom_contype[geom] or m.geom_conaffinity[geom]]
    for geoms in combinations(colliding, 2):
        if _may_touch(m, *geoms) and geoms not in listed and geoms[::-1] not in listed:
            found.append(_mixed_pair(m, geoms))
    # MuJoCo looks for no contact between two grounds.
    found = [pair for pair in found if pair.kinds[1] not in GROUNDS]
    return [pair for pair in found if pair.kinds[0] == "plane" or _within_reach(m, pair)]


def _within_reach(m: LaneModel, pair: Pair) -> bool:
    """Whether some pose may bring the geoms together. None does with a cart's wheels, for example."""
    chains = [_bodies_up_from(m, body) for body in pair.bodies]
    (a, a_radius), (b, b_radius) = (
        _swept_sphere(m, geom, [body for body in chain if body not in other])
        for geom, chain, other in zip(pair.geoms, chains, chains[::-1], strict=True)
    )
    return not known(_distance(a, b) > a_radius + b_radius + pair.reach)


def _distance(a: Vector, b: Sequence[Scalar]) -> Scalar:
    return sqrt(dot(a - b, a - b))


def _bodies_up_from(m: LaneModel, body: int) -> list[int]:
    return [body, *_bodies_up_from(m, m.body_parentid[body])] if body else []


def _swept_sphere(m: LaneModel, geom: int, bodies: list[int]) -> tuple[Vector, Scalar]:
    """The centre and radius of a sphere that holds the geom however these bodies move, in the frame above the last."""
    centre, radius = Vector(m.geom_pos[geom]), m.geom_rbound[geom]
    for body in bodies:
        for joint in reversed(m.joints_of(body)):
            radius += math.inf if m.jnt_type[joint] in (FREE, SLIDE) else _distance(centre, m.jnt_pos[joint])
            centre = Vector(m.jnt_pos[joint])
        centre = m.body_frame[body].to_world(centre, Vector(m.body_pos[body]))
    return centre, radius


def _may_touch(m: LaneModel, a: int, b: int) -> bool:
    first, second = m.geom_bodyid[a], m.geom_bodyid[b]
    low, high = sorted((m.body_weldid[first], m.body_weldid[second]))
    adjacent = low != 0 and m.body_weldid[m.body_parentid[high]] == low and not m.disables("FILTERPARENT")
    compatible = m.geom_contype[a] & m.geom_conaffinity[b] or m.geom_contype[b] & m.geom_conaffinity[a]
    return bool(compatible) and low != high and not adjacent and (first << 16) + second not in m.exclude_signature


def _mixed_pair(m: LaneModel, geoms: tuple[int, int]) -> Pair:
    """The geom of higher priority decides. Between equals, the parameters are mixed."""
    ranked = [geom for geom in geoms if m.geom_priority[geom] == max(m.geom_priority[other] for other in geoms)]
    a, b = ranked[0], ranked[-1]
    solref, solimp = ((Vector(field[a]) + field[b]) * 0.5 for field in (m.geom_solref, m.geom_solimp))
    is_direct = (m.geom_solref[a][0] <= 0) | (m.geom_solref[b][0] <= 0)
    solref = choose(is_direct, map(minimum, m.geom_solref[a], m.geom_solref[b], strict=True), solref)
    slide, spin, roll = map(at_least, m.geom_friction[a], m.geom_friction[b], strict=True)
    margin, gap = (sum(field[geom] for geom in geoms) for field in (m.geom_margin, m.geom_gap))
    dim = max(m.geom_condim[a], m.geom_condim[b])
    return _pair(m, geoms, False, dim, margin, gap, solref, solimp, [slide, slide, spin, roll, roll])


def _pair(
    m: LaneModel,
    geoms: Any,
    is_listed: bool,
    dim: int,
    margin: float,
    gap: float,
    solref: Any,
    solimp: Any,
    friction: list[Scalar],
) -> Pair:
    geoms = tuple(sorted(geoms, key=m.geom_type.__getitem__))
    first, second = map(m.shape_name, geoms)
    friction = [at_least(value, mujoco.mjMINMU) for value in friction[: dim - 1]]
    bodies = tuple(m.geom_bodyid[geom] for geom in geoms)
    return Pair(geoms, bodies, (first, second), dim, margin, margin + gap, is_listed, (*solref, *solimp), friction)


def shape_of(m: LaneModel, pose: Pose, geom: int, origin: Vector) -> Shape:
    body = m.geom_bodyid[geom]
    pos = pose.point(body, m.geom_pos[geom]) + (pose.origin[body] - origin)
    return Shape(pos, pose.xmat[body] @ m.geom_frame[geom], m.geom_size[geom], _surface(m, geom))


def _surface(m: LaneModel, geom: int) -> Any:
    if m.shape_name(geom) == "hfield":
        return grid_of(m.compiled, m.geom_dataid[geom])
    return hulls_of(m.compiled)[m.geom_dataid[geom]] if m.shape_name(geom) == "mesh" else ()


def point_count(m: LaneModel, pair: Pair) -> int:
    """Count the points at which shapes of the pair's kinds may touch."""
    if pair.kinds[0] == "hfield":
        return mujoco.mjMAXCONPAIR
    if pair.kinds not in _POINT_COUNTS:
        with Graph().recording() as graph:
            place = Vector(Lane(graph.input(graph.float_type)) for _ in range(3))
            shapes = (Shape(place, IDENTITY, (1.0, 1.0, 1.0), _surface(m, geom)) for geom in pair.geoms)
            _POINT_COUNTS[pair.kinds] = len(COLLIDERS[pair.kinds](*shapes))
    return _POINT_COUNTS[pair.kinds]


def shapes_of(m: LaneModel, pose: Pose, pair: Pair, origin: Vector) -> list[Shape]:
    shared: dict[str, Any] = {"reach": pair.reach, "has_patches": not m.disables("MULTICCD")}
    return [shape_of(m, pose, geom, origin)._replace(**shared) for geom in pair.geoms]


def is_seen(m: LaneModel, pair: Pair, shapes: Sequence[Shape]) -> Any:
    """Whether MuJoCo's bounding volumes let it look for the pair's contacts. Stale ones may hide some."""
    if all(surely_bounded(m, geom) for geom in pair.geoms):
        return True
    meet = spheres_meet(m, pair.geoms, shapes, pair.reach)
    return meet if pair.is_listed else meet & trees_meet(m, pair.geoms, shapes, pair.reach)


def is_near(m: LaneModel, pair: Pair, shapes: Sequence[Shape]) -> Any:
    """Test quickly whether the pair may touch. The result is true at least wherever it does."""
    if pair.kinds[0] not in GROUNDS:
        return spheres_meet(m, pair.geoms, shapes, pair.reach)
    up, box = shapes[0].frame.z, _box_round(shapes[1], own_bounds(m, pair.geoms[1])[1])
    top = shapes[0].surface.size[2] if pair.kinds[0] == "hfield" else 0.0
    return dot(up, box.pos - shapes[0].pos) - (pair.reach + top) < dot(map(abs, box.frame.to_local(up)), box.size)


def _box_round(shape: Shape, aabb: Sequence[Scalar]) -> Shape:
    return Shape(shape.frame.to_world(aabb[:3], shape.pos), shape.frame, aabb[3:])


class FoundContacts:
    """Each lane's list of the contacts that it has among some pairs. All pairs of one kind share a loop."""

    def __init__(self, m: LaneModel, pose: Pose, members: Sequence[Pair], origin: Vector) -> None:
        self._m, self._members = m, members
        self._room = sum(point_count(m, pair) for pair in members)
        self._lists = Lists((0.0, Contact(0.0, ZERO, ZERO)), self._room)
        self._state, shapes = self._lists.empty, [shapes_of(m, pose, pair, origin) for pair in members]
        for kinds in dict.fromkeys(pair.kinds for pair in members):
            rows = [
                (float(number), is_near(m, pair, both) & is_seen(m, pair, both), both)
                for number, (pair, both) in enumerate(zip(members, shapes, strict=True))
                if pair.kinds == kinds
            ]
            self._state = rarely(reduce(or_, (near for _, near, _ in rows)), partial(self._collide, rows), self._state)
        self.count = self._state[0]

    def __getitem__(self, rank: Scalar) -> tuple[Scalar, Contact]:
        """Return the number of a pair among the members, and its contact."""
        return self._lists.record(rank, *self._state)

    def runs(self) -> list[tuple[Scalar, Scalar]]:
        """Return the rank of each member's first contact, and the number of its contacts."""

        def note(rank: Scalar, runs: list[tuple[Scalar, Scalar]]) -> list[tuple[Scalar, Scalar]]:
            number = self[rank][0]
            return [
                either(number == i, (rank - count, count + 1), (first, count)) for i, (first, count) in enumerate(runs)
            ]

        return counted(self.count, note, [(0.0, 0.0)] * len(self._members), self._room)

    def _collide(self, rows: Sequence[tuple[float, Any, list[Shape]]], *state: Lane) -> list[Lane]:
        pairs = [self._members[int(number)] for number, _, _ in rows]
        boxes = [[own_bounds(self._m, geom)[1] for geom in pair.geoms] for pair in pairs]
        nearness, kinds = Table([near for _, near, _ in rows]), pairs[0].kinds
        table = Table([(row[0], row[2], box, pair.margin) for row, box, pair in zip(rows, boxes, pairs, strict=True)])

        def try_pair(place: Lane, *state: Lane) -> Sequence[Lane]:
            number, shapes, aabbs, margin = table[place]

            def add(contact: Contact, *state: Lane) -> list[Lane]:
                return rarely(contact.dist < margin, partial(self._lists.appended, (number, contact)), state)

            def add_contacts(*state: Lane) -> Sequence[Lane]:
                found = COLLIDERS[kinds](*shapes)
                if isinstance(found, ContactList):
                    most = mujoco.mjMAXCONPAIR
                    return count_up(found.length, lambda i, *state: add(found.contact(i), *state), state, most=most)
                for contact in found:
                    state = (*add(contact, *state),)
                return state

            if kinds[0] in GROUNDS or {"sphere", "capsule"}.issuperset(kinds):
                return add_contacts(*state)
            return rarely(box_separation(*map(_box_round, shapes, aabbs, strict=True)) < margin, add_contacts, state)

        return count_up(len(rows), lambda i, *state: rarely(nearness[i], partial(try_pair, i), state), state)

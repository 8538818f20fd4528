"""The contacts of a pass as MuJoCo lists them in `data.contact`, each with its `mj_contactForce`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import lookup, where
from toddle.lanes.graph import current_graph
from toddle.lanes.memory import count_up, load, store, undefined_memory
from toddle.lanes.operations import INT32, INT64
from toddle.lanes.values import Lane, lane
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Scalar, Vector, choose
from toddle.physics.blocks import leaves, valid_where
from toddle.physics.collision.driver import Pair, pairs
from toddle.physics.constraint import Constraint, Overflow, Single
from toddle.physics.model import LaneModel
from toddle.physics.rotations import IDENTITY, Rotation
from toddle.physics.solver import Problem
from toddle.physics.tables import Lists

COLUMNS: dict[str, int | range] = {
    "geom1": 0, "geom2": 1, "geom": range(2), "dist": 2, "pos": range(3, 6), "frame": range(6, 15),
}  # fmt: skip
FORCE, WIDTH = range(15, 21), 21
"""Where each field of a contact, and its force, lie among the numbers of its row in a `Listing`."""
_LAST_KEY, _PLACE_BITS = 2**62, 16


class Listed(NamedTuple):
    pair: Scalar
    """The number of its pair, in MuJoCo's order of pairs."""
    order: Scalar
    """It sorts the contacts of one pair."""
    geoms: Sequence[Scalar]
    dist: Scalar
    pos: Vector
    frame: Rotation
    force: Vector
    """The force and then the torque, along the axes of the frame."""


class Listing(NamedTuple):
    """Each lane's contacts in memory."""

    ncon: Lane
    is_cut: Lane
    """Where there was too little room for them all."""
    places: Lane
    """For each contact in MuJoCo's order, the number of its row."""
    rows: Lane

    @property
    def room(self) -> int:
        return int(self.places.type.shape[0])

    def number(self, contact: Lane, column: Any) -> Lane:
        return load(self.rows, load(self.places, contact) * WIDTH + lane(column, INT32))


def obstacle_to_listing(m: LaneModel) -> str | None:
    """Name what makes MuJoCo list contacts that exert no force, since the compiled physics never looks for those."""
    geoms = zip(m.geom_gap, m.geom_contype, m.geom_conaffinity, strict=True)
    if any(m.pair_gap) or any(gap and (contype or conaffinity) for gap, contype, conaffinity in geoms):
        return "a gap"
    for both in zip(m.pair_geom1, m.pair_geom2, strict=True):
        if len({tuple(m.dofs_moving(m.geom_bodyid[geom])) for geom in both}) == 1:
            return "a pair of geoms that are fixed to each other"
    return None


class Contacts:
    """The contacts of a problem whose model `describes_contacts`."""

    def __init__(self, problem: Problem, qacc: Sequence[Scalar]) -> None:
        m = self._m = problem.m
        self.pairs = sorted(pairs(m), key=partial(_sorting_key, m))
        self._numbers = np.zeros((m.ngeom, m.ngeom))
        for number, pair in enumerate(self.pairs):
            self._numbers[pair.geoms] = number
        self._own: list[tuple[Vector, Any, Listed]] = []
        """The contacts that have code of their own, each with its origin and the lanes that have it."""
        self._pools: list[tuple[Vector, int, Lists[Listed], list[Lane]]] = []
        """The other contacts, in lists. Each list comes with its origin, its room and its state."""
        for group, acceleration in zip(problem.groups, problem.in_columns(qacc), strict=True):
            if isinstance(group, Overflow):
                self._add_pool(group, acceleration)
            elif isinstance(group, Single) and group.constraint.description:
                contact = valid_where(group.active, partial(self._listed, group.constraint, acceleration))
                self._own.append((group.origin, group.active, contact))

    def _listed(self, constraint: Constraint, acceleration: Vector) -> Listed:
        touch, frame, scales = constraint.description
        gradient = constraint.gradient(constraint.residual(acceleration))
        force = Vector((*(-x * scale for x, scale in zip(gradient, scales, strict=True)), *SPATIAL_ZERO[len(scales) :]))
        pair = lookup(self._numbers.ravel().tolist(), touch.geoms[0] * self._m.ngeom + touch.geoms[1])
        return Listed(pair, touch.contact.order, touch.geoms, touch.contact.dist, touch.contact.pos, frame, force)

    def _add_pool(self, group: Overflow, acceleration: Vector) -> None:
        room = len(group.ranks)
        lists = Lists(Listed(0.0, 0.0, (0.0, 0.0), 0.0, ZERO, IDENTITY, SPATIAL_ZERO), room)

        def add(rank: Lane, *memories: Lane) -> list[Scalar]:
            return lists.appended(self._listed(group.build(rank), acceleration), rank, *memories)[1:]

        memories = count_up(count := lane(group.end, INT32), add, lists.empty[1:], most=room)
        self._pools.append((group.origin, room, lists, [count, *memories]))

    def accumulate(
        self,
        signs: Sequence[float],
        origin: Vector,
        add: Callable[[Listed, Scalar, Sequence[Scalar]], Sequence[Scalar]],
        totals: Sequence[Scalar],
    ) -> Vector:
        """Do `totals = add(contact, sign, totals)` for the contacts of each pair whose sign is not zero.

        Their positions are measured from `origin`.
        """

        def include(own_origin: Vector, active: Any, contact: Listed, totals: Sequence[Scalar]) -> Vector:
            sign, moved = lookup(signs, contact.pair), contact._replace(pos=contact.pos + (own_origin - origin))
            return choose(active & (sign != 0), add(moved, sign, totals), totals)

        def include_next(own_origin: Vector, lists: Lists[Listed], state: list[Lane], i: Lane, *totals: Lane) -> Vector:
            return include(own_origin, True, lists.record(i, *state), totals)

        for own_origin, active, contact in self._own:
            totals = include(own_origin, active, contact, totals) if signs[int(contact.pair)] else totals
        own = {contact.pair for _, _, contact in self._own}
        if any(sign for number, sign in enumerate(signs) if number not in own):
            for own_origin, room, lists, state in self._pools:
                turn = partial(include_next, own_origin, lists, state)
                totals = count_up(state[0], turn, list(map(lane, totals)), most=room)
        return Vector(totals)

    def listing(self, room: int) -> Listing:
        """List the contacts, with room for so many of those that have no code of their own."""
        size = max(len(self._own) + min(room, sum(most for _, most, _, _ in self._pools)), 1)

        def add(origin: Vector, active: Any, contact: Listed, used: Lane, keys: Lane, rows: Lane) -> list[Lane]:
            pair, order = (lane(x, INT32).astype(INT64) for x in (contact.pair, contact.order))
            key = (pair << 2 * _PLACE_BITS) | (order << _PLACE_BITS) | used.astype(INT64)
            numbers = leaves([contact.geoms, contact.dist, origin + contact.pos, contact.frame, contact.force])
            for column, number in enumerate(numbers):
                rows = store(rows, used * WIDTH + column, number)
            return [used + 1, store(keys, used, where(active, key, lane(_LAST_KEY, INT64))), rows]

        def add_next(origin: Vector, lists: Lists[Listed], state: list[Lane], i: Lane, *filled: Lane) -> list[Lane]:
            return add(origin, True, lists.record(i, *state), *filled)

        float_type, count = current_graph().float_type, lane(0, INT32)
        filled = [count, undefined_memory(INT64, size), undefined_memory(float_type, size * WIDTH)]
        for origin, active, contact in self._own:
            filled, count = add(origin, active, contact, *filled), count + lane(active, INT32)
        for origin, most, lists, state in self._pools:
            filled = count_up(state[0], partial(add_next, origin, lists, state), filled, most=most)
            count = count + state[0]
        used, keys, rows = filled
        return Listing(count, used > size, _sorted_places(keys, used, count), rows)


def _sorting_key(m: LaneModel, pair: Pair) -> tuple[Any, ...]:
    """MuJoCo takes pairs of bodies in order. For each, it takes the listed pairs first, and the rest by their geoms."""
    if pair.is_listed:
        listed = [set(both) for both in zip(m.pair_geom1, m.pair_geom2, strict=True)]
        return sorted(pair.bodies), False, listed.index(set(pair.geoms))
    return sorted(pair.bodies), True, sorted(pair.geoms) if m.disables("MIDPHASE") else pair.geoms


def _sorted_places(keys: Lane, used: Lane, count: Lane) -> Lane:
    """Return the places of the `count` least keys, in order. A selection sort lets all lanes read the same places."""
    size = keys.type.shape[0]

    def select(rank: Lane, previous: Lane, places: Lane) -> list[Lane]:
        def compare(place: Lane, least: Lane) -> list[Lane]:
            key = load(keys, place)
            return [where((key > previous) & (key < least), key, least)]

        (least,) = count_up(used, compare, [lane(_LAST_KEY, INT64)], most=size)
        return [least, store(places, rank, (least & (2**_PLACE_BITS - 1)).astype(INT32))]

    return count_up(count, select, [lane(-1, INT64), undefined_memory(INT32, size)], most=size)[1]

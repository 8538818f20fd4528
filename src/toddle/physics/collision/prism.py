"""One triangular prism of a height field, and MuJoCo's rules for contacts near its hidden walls.

A prism on its own would push a shape sideways, from walls that lie inside the ground. MuJoCo's
`mjc_hfieldCheckAndProject` moves such a contact to the prism's top, or leaves it to a neighbour.
"""

from functools import reduce
from operator import and_, or_
from typing import Any

from toddle.lanes import minimum, sqrt, where
from toddle.physics.algebra import TINY, ZERO, Scalar, Vector, at_least, choose, combine, dot
from toddle.physics.blocks import best_of, either, replaced_where
from toddle.physics.collision.convex import deepest
from toddle.physics.collision.primitive import APART, Contact, nearest_on_segments
from toddle.physics.collision.solids import ALONG, LEVEL, Capsule, Edge, Face, Solid, Sphere, first_edge
from toddle.physics.rotations import IDENTITY

_SMALL = 1e-5
"""MuJoCo's tolerance here, for lengths and cosines."""
_UPRIGHT = 1e-3
"""A normal whose cosine with a face's is smaller than this does not come from that face."""
_VALID, _HIDDEN, _SEAM = 0.0, 1.0, 2.0
"""A contact is on the ground's surface, on a hidden wall, or leans over an edge between two prisms in one plane."""


class Prism(Solid):
    """Edge `i` of the top goes anticlockwise, from corner `i` to the next."""

    most_corners = 3

    def __init__(
        self, corners: list[Vector], bottom: Scalar, across: list[Vector], on_rim: list[Any], at_corner: list[Any]
    ) -> None:
        """`across` has the far corner of the neighbour beyond each edge, unless that edge is `on_rim` of the field."""
        self._corners, self._bottom, self._across = corners, bottom, across
        self._on_rim, self._at_corner = on_rim, at_corner
        self._edges = [corners[i - 2] - corners[i] for i in range(3)]
        self._top = self._edges[0].cross(self._edges[1]).unit()
        self._outwards = [edge.cross(self._top).unit() for edge in self._edges]
        self._walls = [edge.cross(IDENTITY.z).unit() for edge in self._edges]
        x, y, z = combine(corners, [1 / 3] * 3)
        self._middle, self.centre = Vector((x, y, z)), Vector((x, y, (z + bottom) * 0.5))
        self.face_axes, self.edge_axes = [self._top, *self._walls], [*self._edges, IDENTITY.z]

    def core(self, direction: Vector) -> Vector:
        corners = [Vector((x, y, where(direction[2] < 0, self._bottom, z))) for x, y, z in self._corners]
        return best_of([(dot(direction, corner), corner) for corner in corners])[1]

    def face(self, normal: Vector, wanted: Vector) -> Face:
        return Face(self._top * where((dot(self._top, normal) > ALONG) & (normal[2] > _SMALL), 1.0, 0.0), 3.0, 0.0)

    def corner(self, face: Face, place: Scalar) -> Vector:
        return choose(place == 0, self._corners[0], choose(place == 1, self._corners[2], self._corners[1]))

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        a, b, c = self._corners
        vertex, *ends = best_of([(dot(normal, three[0]), three) for three in ((a, b, c), (b, a, c), (c, a, b))])[1]
        # An outer wall gives only one contact, so its edge is made to stand square on the floor.
        return either(normal[2] > _SMALL, first_edge(vertex, ends, normal, floor), Edge(vertex, vertex + floor))

    def may_touch(self, solid: Solid, planes: list[tuple[Vector, Scalar]], reach: Scalar) -> Any:
        """Whether neither the top nor one of the planes parts them. No plane's normal may point down."""
        crossed = (reduce(or_, (dot(normal, x) >= offset for x in self._corners)) for normal, offset in planes)
        return reduce(and_, crossed) & (self._height(solid.furthest(-self._top, reach)) < 0)

    def contact(self, solid: Solid, reach: Scalar) -> tuple[Contact, Any]:
        """Return the contact with a solid, and whether it counts."""
        if isinstance(solid, Sphere | Capsule):
            quick, is_right = self._above_top(solid)
            found = Contact(*replaced_where(~is_right, lambda: deepest(self, solid, reach)[:3], quick[:3]))
        else:
            found = deepest(self, solid, reach)

        def check() -> tuple[Any, Any]:
            kind = self._kind(found.normal)
            moved, exists = self._moved_to_top(solid, found, reach, kind == _SEAM)
            return either((kind != _VALID) & exists, moved[:3], found[:3]), (kind == _VALID) | exists

        leans = (found.dist < reach) & (dot(found.normal, self._top) < 1 - _SMALL)
        contact, counts = replaced_where(leans, check, (found[:3], True))
        return Contact(*contact), counts

    def _height(self, point: Vector) -> Scalar:
        return dot(point - self._corners[0], self._top)

    def _is_over_top(self, point: Vector, slack: float = _SMALL) -> Any:
        return reduce(
            and_, (dot(point - x, out) <= slack for x, out in zip(self._corners, self._outwards, strict=True))
        )

    def _above_top(self, solid: Solid) -> tuple[Contact, Any]:
        """Return the contact of a sphere or a capsule with the top alone, and whether it is that of the whole prism."""
        axis, half = (solid.frame.z, solid.size[1]) if solid.has_edges else (ZERO, 0.0)
        options = []
        for end in (solid.centre + axis * along for along in ((-half, half) if solid.has_edges else (0.0,))):
            height = self._height(end)
            options.append((where(self._is_over_top(end, 0.0), -height * height, -APART), (end, self._top * height)))
        for corner, edge in zip(self._corners, self._edges, strict=True):
            length = sqrt(dot(edge, edge))
            foot, point = nearest_on_segments(corner + edge * 0.5, edge.unit(), length * 0.5, solid.centre, axis, half)
            options.append((-dot(point - foot, point - foot), (point, point - foot)))
        point, gap = best_of(options)[1]
        normal, length = gap.unit(), sqrt(dot(gap, gap, TINY))
        # An axis that passes through the top is not on one side of it.
        is_clear = dot(normal, solid.core(-normal) - point) > -0.01 * length
        dist = length - solid.radius
        contact = Contact(dist, point - normal * (solid.radius + dist * 0.5), normal)
        return contact, is_clear & (length > _SMALL) & (normal[2] > 0)

    def _kind(self, normal: Vector) -> Scalar:
        """Classify a contact whose normal is not the top's, by the edges at which it lies."""
        reaches, edges = [dot(normal, corner) for corner in self._corners], range(3)
        is_furthest = [(reaches[i] >= reaches[i - 1]) & (reaches[i] >= reaches[i - 2]) for i in edges]
        leans = [dot(normal, outward) > _SMALL for outward in self._outwards]
        is_level = [leans[i] & (abs(dot(normal, self._edges[i].unit())) < 5 * LEVEL) for i in edges]
        at_vertex = ~reduce(or_, is_level)
        involved = [is_level[i] | at_vertex & (is_furthest[i] | is_furthest[i - 2]) for i in edges]
        kind = reduce(at_least, (where(involved[i] & leans[i], self._kind_over(i, normal), -1.0) for i in edges))
        is_on_top = (kind >= 0) & (dot(normal, self._top) > _UPRIGHT) & (normal[2] > _SMALL)
        kind = where(is_on_top, kind, where(normal[2] < _SMALL - 1, _VALID, _HIDDEN))
        # The field's outer walls are real.
        at_corner = reduce(or_, (is_furthest[i] & self._at_corner[i] for i in edges))
        for i, wall in enumerate(self._walls):
            is_square = abs(normal.cross(wall)[2]) <= 5 * LEVEL
            faces = self._on_rim[i] & involved[i] & (dot(normal, wall) > _UPRIGHT)
            outer = where(is_square | at_corner, _VALID, _SEAM)
            kind = where(faces & (kind != _VALID) & ((kind != _SEAM) | ~is_on_top), outer, kind)
        return kind

    def _kind_over(self, i: int, normal: Vector) -> Scalar:
        """Classify a normal that leans over an edge. It is valid on a ridge, as far as the neighbour's normal."""
        edge = self._edges[i]
        neighbour = (self._across[i] - self._corners[i]).cross(edge).unit()
        on_ridge = where(dot(normal, edge.cross(neighbour).unit()) > _SMALL, _HIDDEN, _VALID)
        in_valley = where(dot(neighbour, self._top) > 1 - _SMALL, _SEAM, _HIDDEN)
        return where(self._on_rim[i], _VALID, where(dot(neighbour, self._outwards[i]) > _SMALL, on_ridge, in_valley))

    def _moved_to_top(self, solid: Solid, found: Contact, reach: Scalar, is_seam: Any) -> tuple[Contact, Any]:
        """Return a contact with the top in the place of one that is not valid, and whether there is one.

        It is at the first of these that is over the top: the solid's lowest point, the point that was found, and the
        top's middle. Each shape is grown by half the reach, and only the first serves at a seam.
        """
        top, grown, slack, depth = self._top, reach * 0.5, reach + _SMALL, reach - found.dist
        on_prism, on_solid = (found.pos + found.normal * (depth * way) for way in (0.5, -0.5))
        lowest, most = solid.furthest(-top, grown), 7 * depth + slack
        sunk, shows = grown - self._height(lowest), self._height(solid.furthest(top)) >= -_SMALL

        def is_underside(point: Vector) -> Any:
            return (dot(point - solid.centre, top) <= slack) & (self._height(point) < grown)

        at_lowest = shows & self._is_over_top(lowest) & (dot(lowest - on_prism, found.normal) <= slack)
        tries_more, is_over = shows & ~at_lowest & ~is_seam & (sunk <= most), self._is_over_top(on_solid)
        at_found = tries_more & is_over & is_underside(on_solid)

        # A wide solid may reach over the middle, between its lowest point and one that is lowest along a tilted line.
        towards = self._middle - lowest - top * dot(self._middle - lowest, top)
        way, distance = towards.unit(), sqrt(dot(towards, towards))
        span = solid.furthest((way * 0.25 - top).unit(), grown) - lowest
        between = lowest + span * minimum(1.0, distance / at_least(dot(span, way), 1e-15))
        straddles = (
            (distance <= dot(span, way) + _SMALL) & is_underside(between) & (grown - self._height(between) <= most)
        )
        at_middle = tries_more & ~is_over & straddles

        is_buried = where(is_seam, ~shows, self._height(solid.centre) <= slack) & self._is_over_top(solid.centre)
        is_buried &= solid.centre[2] >= self._bottom - slack
        point = choose(at_found, on_solid, choose(at_middle, self._middle + top * self._height(between), lowest))
        dist = self._height(point) - grown
        exists = (sunk > 0) & (at_lowest | at_found | at_middle | is_buried)
        return Contact(dist + reach, point - top * (dist * 0.5), top), exists

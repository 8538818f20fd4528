"""Convex shapes as the general collider sees them: by their furthest points, their faces and their edges."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from toddle.lanes import lookup, sqrt, where
from toddle.lanes.values import lane
from toddle.physics.algebra import ZERO, Scalar, Vector, at_least, dot, sign_of
from toddle.physics.blocks import best_of
from toddle.physics.collision.primitive import Shape
from toddle.physics.rotations import IDENTITY

FACING, ALONG = 0.996, 0.0888
"""The cosine and the sine of 5 degrees. Within that angle, MuJoCo takes a face or an edge to lie on another face."""
LEVEL = 2e-5
"""An edge whose cosine with the normal is smaller than this is a part of the contact."""


class Face(NamedTuple):
    normal: Vector
    """The outward normal, or zero if there is no face."""
    corner_count: Scalar
    key: Scalar
    """The number by which its solid knows it."""


class Edge(NamedTuple):
    start: Vector
    end: Vector


class Solid:
    """A convex core, with a layer of `radius` round it. The normals that methods take point out of the solid."""

    radius: Scalar = 0.0
    most_corners = 0
    """No face has more corners than this. It is 0 for a solid without faces."""
    has_edges = True

    def __init__(self, shape: Shape) -> None:
        self.shape, self.centre, self.frame, self.size = shape, shape.pos, shape.frame, shape.size
        self.face_axes: Sequence[Vector] = []
        self.edge_axes: Sequence[Vector] = []
        """The directions, up to their signs, of the faces' normals and of the edges. A mesh gives only its own axes."""

    def bounding_radius(self) -> Scalar:
        return sqrt(dot(self.size, self.size))

    def core(self, direction: Vector) -> Vector:
        """Return the core's furthest point along a unit vector."""
        return self._placed(self._local_core(self.frame.to_local(direction)))

    def furthest(self, direction: Vector, margin: Scalar = 0.0) -> Vector:
        return self.core(direction) + direction * (self.radius + margin)

    def face(self, normal: Vector, wanted: Vector) -> Face:
        """Of the faces at a contact that lean towards its normal, return the one that looks most nearly as wanted."""
        return Face(ZERO, 0.0, 0.0)

    def corner(self, face: Face, place: Scalar) -> Vector:
        """Return one of a face's corners. They go clockwise from the one that MuJoCo begins with."""
        raise NotImplementedError

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        """Return the edge at a contact that may lie on a face whose normal is `floor`."""
        raise NotImplementedError

    def _local_core(self, direction: Vector) -> Sequence[Scalar]:
        return ZERO

    def _placed(self, point: Sequence[Scalar]) -> Vector:
        return self.frame.to_world(point, self.centre)

    def _along_axis(self, middle: Vector) -> Edge:
        half = self.frame.z * self.size[1]
        return Edge(middle - half, middle + half)


def lies_on(edge: Edge, floor: Vector) -> Any:
    return abs(dot((edge.end - edge.start).unit(), floor)) < ALONG


def precedence(edge: Edge, normal: Vector, floor: Vector) -> Scalar:
    """Rank the edges from a contact's vertex. If one is itself a part of the contact, no other counts."""
    return where(abs(dot((edge.end - edge.start).unit(), normal)) < LEVEL, 2.0, where(lies_on(edge, floor), 1.0, 0.0))


def first_edge(vertex: Vector, ends: Iterable[Vector], normal: Vector, floor: Vector) -> Edge:
    edges = [Edge(vertex, end) for end in ends]
    return best_of([(precedence(edge, normal, floor), edge) for edge in edges])[1]


class Sphere(Solid):
    has_edges = False

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.radius = shape.size[0]

    def bounding_radius(self) -> Scalar:
        return self.radius


class Capsule(Solid):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.radius, self.edge_axes = shape.size[0], [shape.frame.z]

    def bounding_radius(self) -> Scalar:
        return self.radius + self.size[1]

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        return self._along_axis(self.centre - floor * self.radius)

    def _local_core(self, direction: Vector) -> Sequence[Scalar]:
        return 0.0, 0.0, sign_of(direction[2]) * self.size[1]


class Ellipsoid(Solid):
    has_edges = False

    def bounding_radius(self) -> Scalar:
        return at_least(self.size[0], at_least(self.size[1], self.size[2]))

    def _local_core(self, direction: Vector) -> Sequence[Scalar]:
        on_sphere = Vector(x * radius for x, radius in zip(direction, self.size, strict=True)).unit()
        return [x * radius for x, radius in zip(on_sphere, self.size, strict=True)]


class Cylinder(Solid):
    """MuJoCo takes a cap to be a regular polygon when it lies on another face."""

    most_corners = 16
    _TURNS = np.linspace(0, 2 * np.pi, most_corners, endpoint=False)

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.face_axes = self.edge_axes = [shape.frame.z]

    def bounding_radius(self) -> Scalar:
        return sqrt(dot(self.size[:2], self.size[:2]))

    def face(self, normal: Vector, wanted: Vector) -> Face:
        side = sign_of(cosine := dot(self.frame.z, normal))
        return Face(self.frame.z * where(abs(cosine) > ALONG, side, 0.0), float(self.most_corners), side)

    def corner(self, face: Face, place: Scalar) -> Vector:
        (radius, half, _), x, y = self.size, lookup(np.cos(self._TURNS), place), lookup(np.sin(self._TURNS), place)
        return self._placed((x * radius, -y * radius * face.key, half * face.key))

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        up = (floor - self.frame.z * dot(floor, self.frame.z)).unit()
        return self._along_axis(self.centre - up * self.size[0])

    def _local_core(self, direction: Vector) -> Sequence[Scalar]:
        return *(Vector(direction[:2]).unit() * self.size[0]), sign_of(direction[2]) * self.size[1]


class Box(Solid):
    most_corners = 4
    _SIGNS = "+++ ++- +-- +-+  -+- -++ --+ ---  -+- ++- +++ -++  --+ +-+ +-- ---  -++ +++ +-+ --+  ++- -+- --- +--"
    """The corners of the faces that look along x, against x, along y, and so on."""
    _CORNERS = tuple([float(sign + "1") for sign in corner] for corner in _SIGNS.split())

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.face_axes = self.edge_axes = shape.frame

    def face(self, normal: Vector, wanted: Vector) -> Face:
        options = []
        for number, axis in enumerate(self.frame):
            cosine = dot(axis, normal)
            outward = axis * where(abs(cosine) > ALONG, sign_of(cosine), 0.0)
            options.append((dot(outward, wanted), Face(outward, 4.0, 8 * number + where(cosine < 0, 4.0, 0.0))))
        return best_of(options)[1]

    def corner(self, face: Face, place: Scalar) -> Vector:
        signs = lookup(self._CORNERS, face.key + place)
        return self._placed([sign * half for sign, half in zip(signs, self.size, strict=True)])

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        vertex = Vector(self._local_core(self.frame.to_local(normal)))
        ends = (self._placed(vertex - unit * (2 * x)) for unit, x in zip(IDENTITY, vertex, strict=True))
        return first_edge(self._placed(vertex), ends, normal, floor)

    def _local_core(self, direction: Vector) -> Sequence[Scalar]:
        return [sign_of(x) * half for x, half in zip(direction, self.size, strict=True)]


class Mesh(Solid):
    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self._hull, self.face_axes = shape.surface, shape.frame
        self.most_corners = self._hull.most_corners

    def face(self, normal: Vector, wanted: Vector) -> Face:
        hull, up, way = self._hull, self.frame.to_local(normal), self.frame.to_local(wanted)

        def rate(corner: Scalar) -> Scalar:
            # Where the contact is a whole edge or face, only the faces that have all of it count.
            vertex, outward = hull.vertex(corner)[0], hull.normal(corner)
            level = sum(where(abs(dot((x - vertex).unit(), up)) < LEVEL, 4.0, 0.0) for x in hull.neighbours(corner))
            return where(dot(outward, up) > ALONG, 2 + level + dot(outward, way), 0.0)

        score, corner = hull.best_corner(up, rate)
        outward = self.frame.to_world(hull.normal(corner)) * where(score > 0, 1.0, 0.0)
        return Face(outward, lane(hull.size(corner)), corner)

    def corner(self, face: Face, place: Scalar) -> Vector:
        return self._placed(self._hull.outline(face.key, place))

    def edge(self, normal: Vector, floor: Vector) -> Edge:
        hull, up, local_floor = self._hull, self.frame.to_local(normal), self.frame.to_local(floor)

        def edge_at(corner: Scalar) -> Edge:
            return Edge(hull.vertex(corner)[0], hull.neighbours(corner)[0])

        _, corner = hull.best_corner(up, lambda corner: precedence(edge_at(corner), up, local_floor))
        return Edge(*map(self._placed, edge_at(corner)))

    def _local_core(self, direction: Vector) -> Any:
        return self._hull.vertex(self._hull.furthest_corner(direction))[0]


SOLIDS: dict[str, type[Solid]] = {
    solid.__name__.lower(): solid for solid in (Sphere, Capsule, Ellipsoid, Cylinder, Box, Mesh)
}

"""Where two boxes touch. The axis along which they overlap least decides between a face and a crossing of edges."""

from collections.abc import Sequence
from typing import Any

from toddle.lanes import arctan2, floor, minimum, sqrt, where
from toddle.physics.algebra import TINY, ZERO, Scalar, Vector, at_least, choose, combine, dot, sign_of
from toddle.physics.blocks import best_of
from toddle.physics.collision.primitive import APART, Contact, Shape, nearest_on_segments
from toddle.physics.rotations import IDENTITY, Rotation

_CORNERS = ((1.0, 1.0), (-1.0, 1.0), (-1.0, -1.0), (1.0, -1.0))
_PARALLEL = 1e-7
"""Edges whose squared sine is below this have no common normal that float32 can tell."""
_SAME_AXIS, _FACE_PREFERENCE = 0.99, 0.05
"""As in MuJoCo, a face wins over edges with nearly its normal, unless they overlap less by this share."""


def seen_from(viewer: Shape, box: Shape) -> Shape:
    to_local = viewer.frame.to_local
    return box._replace(pos=to_local(box.pos - viewer.pos), frame=Rotation(*map(to_local, box.frame)))


def _rolled(box: Shape, last: int) -> Shape:
    """Return the same box, with its axes renamed so that axis `last` is z."""
    order = (last - 2, last - 1, last)
    return Shape(box.pos, Rotation(*(box.frame[i] for i in order)), [box.size[i] for i in order])


def _face_separations(box: Shape, other: Shape) -> list[Scalar]:
    seen = seen_from(box, other)
    return [abs(seen.pos[i]) - dot([abs(axis[i]) for axis in seen.frame], other.size, box.size[i]) for i in range(3)]


def box_separation(first: Shape, second: Shape) -> Scalar:
    """Return a lower bound on the distance between two boxes."""
    return best_of([(gap, ()) for gap in _face_separations(first, second) + _face_separations(second, first)])[0]


def box_box(first: Shape, second: Shape) -> list[Contact]:
    faces = [
        (gap, (_rolled(box, i), other, direction))
        for box, other, direction in ((first, second, 1.0), (second, first, -1.0))
        for i, gap in enumerate(_face_separations(box, other))
    ]
    face_gap, (reference, incident, direction) = best_of(faces)
    up = reference.frame.z * sign_of(dot(reference.frame.z, incident.pos - reference.pos))
    top = Shape(reference.pos + up * reference.size[2], reference.frame._replace(z=up), reference.size)
    edge_gap, edge = _crossing_edges(first, second)
    preferred = (abs(dot(edge.normal, up)) > _SAME_AXIS) & (edge_gap < face_gap + _FACE_PREFERENCE * abs(face_gap))
    on_face = preferred | (edge_gap - 1e-6 * abs(edge_gap) <= face_gap)
    normal, contacts = choose(on_face, up * direction, edge.normal), list[Contact]()
    for exists, (x, y, z), order in _overlap(top.size, seen_from(top, incident)):
        dist, pos = where(exists & on_face, z, APART), top.frame.to_world((x, y, z * 0.5), top.pos)
        if not contacts:
            dist, pos = where(on_face, dist, at_least(edge.dist, edge_gap)), choose(on_face, pos, edge.pos)
        contacts.append(Contact(dist, pos, normal, order=order))
    return contacts


def _crossing_edges(first: Shape, second: Shape) -> tuple[Scalar, Contact]:
    """The largest separation along a common normal of two edges, and the contact of those edges."""
    seen, options = seen_from(first, second), []
    for i, unit in enumerate(IDENTITY):
        for j, edge in enumerate(seen.frame):
            axis = unit.cross(edge)
            square = dot(axis, axis, TINY)
            across = [abs(seen.frame[k][i]) for k in (j - 1, j - 2)]
            reach = dot(across, (second.size[j - 2], second.size[j - 1]), dot(map(abs, axis), first.size))
            gap = (abs(dot(axis, seen.pos)) - reach) / sqrt(square)
            options.append((where(square < _PARALLEL, -APART, gap), (unit, IDENTITY[j])))
    gap, (along_first, along_second) = best_of(options)
    normal = along_first.cross(seen.frame.to_world(along_second)).unit()
    normal = normal * sign_of(dot(normal, seen.pos))

    def edge_of(box: Shape, along: Vector, outward: Vector) -> tuple[Vector, Vector, Scalar]:
        signs = map(sign_of, box.frame.to_local(outward))
        middle = [sign * half * (1 - share) for sign, half, share in zip(signs, box.size, along, strict=True)]
        return box.frame.to_world(middle, box.pos), box.frame.to_world(along), dot(along, box.size)

    own = Shape(ZERO, IDENTITY, first.size)
    start, end = nearest_on_segments(*edge_of(own, along_first, normal), *edge_of(seen, along_second, -normal))
    pos = first.frame.to_world((start + end) * 0.5, first.pos)
    return gap, Contact(dot(end - start, normal), pos, first.frame.to_world(normal))


def _overlap(size: Sequence[Scalar], box: Shape) -> list[tuple[Any, Vector, Scalar]]:
    """Clip a box's lowest face to a rectangle at z = 0. For each corner, return if it exists, where, and its order."""
    _, box = best_of([(abs(box.frame[i][2]), _rolled(box, i)) for i in range(3)])
    u, v, w = (axis * half for axis, half in zip(box.frame, box.size, strict=True))
    centre = box.pos - w * sign_of(w[2])
    corners, points = [combine((u, v), signs, centre) for signs in _CORNERS], []
    for start, side in zip(corners, (u * -2.0, v * -2.0, u * 2.0, v * 2.0), strict=True):
        enters, exits = 0.0, 1.0
        for i in range(2):
            inverse = 1 / where(abs(side[i]) < 1e-20, 1e-20, side[i])
            middle, half = -start[i] * inverse, size[i] * abs(inverse)
            enters, exits = at_least(enters, middle - half), -at_least(-exits, -middle - half)
        points += [(enters < exits, start + side * enters), ((enters < exits) & (exits < 1), start + side * exits)]
    inverse = 1 / (u[0] * v[1] - u[1] * v[0])
    for signs in _CORNERS:
        x, y = (signs[i] * size[i] - centre[i] for i in range(2))
        a, b = (x * v[1] - y * v[0]) * inverse, (y * u[0] - x * u[1]) * inverse
        points.append(((abs(a) < 1) & (abs(b) < 1), combine((u, v), (a, b), centre)))
    start, inward = _first_corner(size, centre, u, v, inverse), Vector((0.0, 0.0))
    offsets = [Vector(point[:2]) - start for _, point in points]
    for (exists, _), offset in zip(points, offsets, strict=True):
        inward += choose(exists, offset, (0.0, 0.0))

    def order(offset: Vector) -> Scalar:
        """Seen from the first corner, the others lie at growing angles."""
        angle = arctan2((inward[0] * offset[1] - inward[1] * offset[0]) * sign_of(inverse), dot(inward, offset))
        return where(dot(offset, offset) < 1e-9 * dot(size[:2], size[:2]), 0.0, floor(angle * 5000) + 2**14)

    return [(*point, order(offset)) for point, offset in zip(points, offsets, strict=True)]


def _first_corner(size: Sequence[Scalar], centre: Vector, u: Vector, v: Vector, inverse: Scalar) -> Vector:
    """Return the corner that MuJoCo lists first. `inverse` is that of the determinant of the face's `u` and `v`.

    It clips the face by one side after another. A first corner that is cut off gives way to the end of the new edge.
    """
    first, duals = Vector((centre + u + v)[:2]), (Vector((v[1], -v[0])) * inverse, Vector((-u[1], u[0])) * inverse)
    for i, sign in ((0, 1.0), (0, -1.0), (1, 1.0), (1, -1.0)):
        outward = Vector(IDENTITY[i][:2]) * sign
        middle, along = outward * size[i], Vector((-outward[1], outward[0])) * sign_of(inverse)
        reach = size[0] if i else APART
        for dual in duals:
            rate = dot(dual, along)
            reach = minimum(reach, (1 - dot(dual, middle - centre[:2]) * sign_of(rate)) / at_least(abs(rate), 1e-20))
        first = choose(dot(outward, first) > size[i], middle + along * reach, first)
    return first

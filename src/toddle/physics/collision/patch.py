"""The several contacts of a face or an edge that lies on another face: MuJoCo's `mjc_multicontact`."""

from functools import partial
from typing import Any

from toddle.lanes import minimum, where
from toddle.physics.algebra import Scalar, Vector, at_least, choose, dot
from toddle.physics.blocks import counted, either, repeated, replaced_where
from toddle.physics.collision.primitive import APART, Contact
from toddle.physics.collision.solids import FACING, Face, Solid, lies_on
from toddle.physics.tables import Rows


def patch(first: Solid, second: Solid, single: Contact, reach: Scalar) -> list[Contact]:
    """Return the contacts that take the place of a single one, or else that one and some that do not exist."""
    if not (first.has_edges and second.has_edges):
        return [single]
    normal, touches = single.normal, single.dist < reach
    alone = [single] + [single._replace(dist=APART)] * (3 if first.most_corners and second.most_corners else 1)

    def spread() -> list[Contact]:
        face, found, is_free = first.face(normal, normal), alone, True
        if first.most_corners and second.most_corners:
            opposite = second.face(-normal, -face.normal)
            facing = first.face(normal, -opposite.normal)
            is_free = dot(facing.normal, opposite.normal) >= -FACING
            on_face = partial(_face_on_face, first, facing, second, opposite, reach)
            found = replaced_where(~is_free, lambda: _filled(on_face(), alone), found)
        for lying, below, way in ((first, second, 1.0), (second, first, -1.0)):
            if below.most_corners:
                floor = below.face(normal * -way, normal * -way)
                edge = lying.edge(normal * way, floor.normal)
                lies = is_free & lies_on(edge, floor.normal) & (dot(floor.normal, normal) * -way > FACING)
                on_edge = partial(_edge_on_face, below, floor, *edge, reach, way)
                found = replaced_where(lies, lambda: _filled(on_edge(), alone), found)  # noqa: B023
                is_free = is_free & ~lies
        return found

    return [Contact(*contact[:3]) for contact in replaced_where(touches, spread, alone)]


def _filled(contacts: list[Contact], alone: list[Contact]) -> list[Contact]:
    """If clipping has left nothing, the single contact stays."""
    return either(minimum(contacts[0].dist, contacts[1].dist) < APART, contacts + alone[len(contacts) :], alone)


def _side(solid: Solid, face: Face, place: Scalar) -> tuple[Vector, Vector]:
    """Return a point of one of the face's sides, and a vector that points inwards from that side."""
    start = solid.corner(face, place)
    return start, (solid.corner(face, _next(place, face.corner_count)) - start).cross(face.normal)


def _next(place: Scalar, count: Scalar) -> Scalar:
    return where(place + 1 < count, place + 1, 0.0)


def _edge_on_face(solid: Solid, face: Face, start: Vector, end: Vector, reach: Scalar, way: float) -> list[Contact]:
    """Return the ends of the edge's part that is over the face. `way` is 1 if the edge is the first solid's."""

    def clip(place: Scalar, span: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
        point, inward = _side(solid, face, place)
        first, last = dot(start - point, inward), dot(end - point, inward)
        crossing = first / where(first == last, 1.0, first - last)
        low = where(first < 0, at_least(span[0], where(last < 0, 2.0, crossing)), span[0])
        return low, where(last < 0, minimum(span[1], crossing), span[1])

    low, high = counted(face.corner_count, clip, (0.0, 1.0), solid.most_corners)
    contacts = []
    for point in (start + (end - start) * share for share in (low, high)):
        dist = dot(point - solid.corner(face, 0.0), face.normal)
        exists = (low <= high) & (dist <= reach)
        contacts.append(Contact(where(exists, dist, APART), point - face.normal * (dist * 0.5), face.normal * -way))
    return contacts


def _face_on_face(first: Solid, face: Face, second: Solid, opposite: Face, reach: Scalar) -> list[Contact]:
    """Clip the second face by the first one's sides (Sutherland and Hodgman 1974), and keep up to four corners."""
    room, base = first.most_corners + second.most_corners, first.corner(face, 0.0)

    def clip(side: Scalar, whole: Rows) -> Rows:
        point, inward = _side(first, face, side)

        def follow(place: Scalar, part: Rows) -> Rows:
            start, end = whole.row(place), whole.row(_next(place, whole.length))
            before, after = dot(start - point, inward), dot(end - point, inward)
            crosses = before * after < 0
            crossing = start + (end - start) * (before / where(crosses, before - after, 1.0))
            return part.appended(crossing, crosses).appended(end, after >= 0)

        return counted(whole.length, follow, Rows.empty(3, room), room)

    def keep_near(place: Scalar, near: Rows) -> Rows:
        point = polygon.row(place)
        return near.appended(point, dot(point - base, face.normal) <= reach)

    def gather(place: Scalar, outline: Rows) -> Rows:
        return outline.appended(second.corner(opposite, place))

    polygon = counted(opposite.corner_count, gather, Rows.empty(3, room), second.most_corners)
    polygon = counted(face.corner_count, clip, polygon, first.most_corners)
    near, contacts = counted(polygon.length, keep_near, Rows.empty(3, room), room), []
    for place in replaced_where(near.length > 4, partial(_quadrilateral, near, room), Vector(map(float, range(4)))):
        height = dot((point := near.row(place)) - base, face.normal)
        dist = -height * dot(face.normal, opposite.normal)
        pos = point - face.normal * height - opposite.normal * (dist * 0.5)
        contacts.append(Contact(where(place < near.length, dist, APART), pos, -opposite.normal))
    return contacts


def _quadrilateral(polygon: Rows, room: int) -> Vector:
    """Return the places of four corners that span a large area: MuJoCo's `hull4`.

    It moves the last corner on while the area grows. After each such move it tries the third and then the second.
    When the last can go no further, the first moves on.
    """
    count = polygon.length

    def area(places: Vector) -> Scalar:
        a, b, c, d = map(polygon.row, places)
        return dot(normal := (a - c).cross(b - d), normal)

    def turn(state: tuple[Vector, Scalar, Vector, Scalar]) -> tuple[tuple[Vector, Scalar, Vector, Scalar], Any]:
        places, moving, best, most = state
        moved = Vector(where(moving == i, _next(x, count), x) for i, x in enumerate(places))
        is_distinct = (moved[1] != moved[2]) & (moved[2] != moved[3]) & (moved[3] != moved[0])
        grows = is_distinct & ((size := area(moved)) > most)
        is_stuck, pushed = ~grows & (moving == 3), [places[0] + 1]
        for place in places[1:]:
            pushed.append(where(place == pushed[-1], _next(place, count), place))
        following = where(grows, where(moving == 3, 2.0, moving), where(moving == 2, 1.0, 3.0))
        places = choose(grows, moved, choose(is_stuck, pushed, places))
        return (places, following, choose(grows, moved, best), where(grows, size, most)), places[0] < count

    start = Vector(map(float, range(4)))
    return repeated(turn, (start, 3.0, start, area(start)), 20 * room)[2]

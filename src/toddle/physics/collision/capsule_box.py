"""Where a capsule touches a box: at two spheres on its axis, chosen as MuJoCo's `mjraw_CapsuleBox` chooses them."""

from collections.abc import Sequence
from typing import Any

from toddle.lanes import clip, minimum, sqrt, where
from toddle.physics.algebra import TINY, ZERO, Scalar, Vector, at_least, dot, sign_of
from toddle.physics.blocks import best_of, either, replaced_where
from toddle.physics.collision.primitive import APART, Contact, Shape, sphere_box
from toddle.physics.rotations import IDENTITY


def capsule_box(capsule: Shape, box: Shape) -> list[Contact]:
    (radius, half, _), size = capsule.size, box.size
    middle, axis = box.frame.to_local(capsule.pos - box.pos), box.frame.to_local(capsule.frame.z)
    faces = [(abs(middle[i]) - size[i] - half * abs(axis[i]), IDENTITY[i]) for i in range(3)]
    may_enter = best_of(faces)[0] < 0
    # An axis that enters the box is moved out of it, and its contacts are moved back.
    shift, way_out = replaced_where(may_enter, lambda: _way_out(middle, axis, radius, size, faces), (0.0, ZERO))
    middle += way_out * shift
    nearest = _nearest_along(middle, axis, half, size)
    further, has_two = _second_along(middle, axis, half, size, nearest)
    contacts = []
    for along, exists in ((nearest, True), (further, has_two)):
        (found,) = sphere_box(capsule._replace(pos=middle + axis * along), Shape(ZERO, IDENTITY, size))
        pos = box.frame.to_world(found.pos - way_out * (shift * 0.5), box.pos)
        contacts.append(Contact(where(exists, found.dist - shift, APART), pos, box.frame.to_world(found.normal)))
    return contacts


def _way_out(
    middle: Vector, axis: Vector, radius: Scalar, size: Sequence[Scalar], faces: list[tuple[Scalar, Vector]]
) -> tuple[Scalar, Vector]:
    """Return how far, and which way, a capsule whose axis enters the box must move to just touch it."""
    options = list(faces)
    for edge in IDENTITY:
        across = edge.cross(axis)
        length = sqrt(dot(across, across, TINY))
        gap = (abs(dot(across, middle)) - dot(map(abs, across), size)) / length
        options.append((where(length < 1e-7, -APART, gap), across * (1 / length)))
    gap, direction = best_of(options)
    return where(gap < 0, radius - gap, 0.0), direction * sign_of(dot(direction, middle))


def _nearest_along(middle: Vector, axis: Vector, half: Scalar, size: Sequence[Scalar]) -> Scalar:
    """Return the place on the axis that is nearest to the box.

    The squared distance has a slope that rises, and that is linear between the places where the axis crosses the
    plane of a face. So two such places enclose its zero.
    """

    def slope_at(along: Scalar, crossed: int | None = None) -> Scalar:
        outside = (point := middle + axis * along) - _clipped(point, size)
        return dot((0.0 if i == crossed else x for i, x in enumerate(outside)), axis)

    low, high = (-half, slope_at(-half)), (half, slope_at(half))
    for i in range(3):
        inverse = 1 / where(abs(axis[i]) < 1e-20, 1e-20, axis[i])
        for plane in (-size[i], size[i]):
            along = (plane - middle[i]) * inverse
            slope, is_between = slope_at(along, i), (along > low[0]) & (along < high[0])
            low = either(is_between & (slope < 0), (along, slope), low)
            high = either(is_between & (slope >= 0), (along, slope), high)
    zero = low[0] - low[1] * (high[0] - low[0]) / at_least(high[1] - low[1], TINY)
    return where(low[1] >= 0, low[0], where(high[1] <= 0, high[0], zero))


def _second_along(
    middle: Vector, axis: Vector, half: Scalar, size: Sequence[Scalar], nearest: Scalar
) -> tuple[Scalar, Any]:
    """Return where the axis, followed from its nearest place, leaves the face or edge below it, and whether it does."""
    point, is_end = middle + axis * nearest, abs(nearest) >= half
    beyond = [abs(x) - limit for x, limit in zip(point, size, strict=True)]
    least, edge = best_of([(-x, unit) for x, unit in zip(beyond, IDENTITY, strict=True)])
    most, face = best_of(list(zip(beyond, IDENTITY, strict=True)))
    at_face = is_end & (sum(beyond) + least - most <= 0)
    # An end beside an edge counts as being at a corner, if the two lines pass each other beyond that corner.
    across, outside = axis - edge * dot(edge, axis), point - _clipped(point, size)
    passing = dot(edge, point) - dot(edge, axis) * dot(across, outside) / at_least(dot(across, across), 1e-14)
    passes_corner = is_end & ~at_face & (least >= 0) & (abs(passing) > dot(edge, size))
    point += edge * where(passes_corner, passing - dot(edge, point), 0.0)
    at_corner = (least < 0) | passes_corner
    # This is 1 for each side of the box that the axis heads in from, and -1 for each that it heads out of.
    inward = Vector(where((a > 0) ^ (x > 0), 1.0, -1.0) for a, x in zip(axis, point, strict=True))

    # Each case gives the way to go along the axis, the box's axes that end the stretch, and whether there is one.
    over_face = -sign_of(nearest), Vector(1 - x for x in face), True
    _, over = best_of([(where(edge[i] > 0, -1.0, abs(axis[i])), IDENTITY[i]) for i in range(3)])
    crosses = ~is_end | (sum(inward) == dot(inward, edge))
    from_edge = dot(inward, over), edge + over, crosses
    usual = sign_of(sum(inward))
    is_along_edge = sum(where(x == usual, 0.0, a * a) for x, a in zip(inward, axis, strict=True)) > 0.5
    way = where(is_along_edge, -usual, usual)
    from_corner = way, inward * way, abs(sum(inward)) < 2
    way, ends, exists = either(at_face, over_face, either(at_corner, from_corner, from_edge))

    stretch = half - nearest * way
    for x, a, limit, counts in zip(_clipped(point, size), axis, size, ends, strict=True):
        room = (limit - x * sign_of(a * way)) / at_least(abs(a), 1e-20)
        stretch = where(counts > 0, minimum(stretch, room), stretch)
    return nearest + stretch * way, exists


def _clipped(point: Vector, size: Sequence[Scalar]) -> Vector:
    return Vector(clip(x, -limit, limit) for x, limit in zip(point, size, strict=True))

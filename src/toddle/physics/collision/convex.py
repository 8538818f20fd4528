"""Where any two convex shapes touch: the answer of MuJoCo's GJK and EPA, from one loop that needs no polytope.

The differences between the two cores' points make a convex set. The contact's normal is the direction in which that
set reaches least far. A probe slides along a ray towards the origin, and stays just outside the set, so that GJK
(Gilbert, Johnson and Keerthi 1988) always has a nearest point to find. If the cores are apart, the probe reaches the
origin. Otherwise it stops at the surface, and the ray is turned to the normal there until the two agree.

That finds the least depth nearby, so the search runs again if one of the shapes' own axes promises less.
"""

from typing import Any, NamedTuple

from toddle.lanes import clip, floor, sqrt, where
from toddle.lanes.graph import current_graph
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import lane
from toddle.physics.algebra import TINY, Scalar, Vector, at_least, combine, dot
from toddle.physics.blocks import best_of, counted, either, leaves, rebuilt, repeated, replaced_where
from toddle.physics.collision.patch import patch
from toddle.physics.collision.primitive import APART, Contact, Shape
from toddle.physics.collision.solids import SOLIDS, Solid
from toddle.physics.tables import Table

_TOLERANCE = 1e-10
"""The error of a distance, in metres. A curved surface's normal has about its square root, so this needs float64."""
_CLEARANCE = 1e-5
"""The probe stays this far outside the set."""
_MOST_TURNS = 150


class _Point(NamedTuple):
    """A point of the set: a point of the first core, less one of the second."""

    difference: Vector
    second: Vector


class _Search(NamedTuple):
    ray: Vector
    probe: Scalar
    """The probe's distance along the ray."""
    triangle: tuple[_Point, ...]
    nearest: _Point
    """The triangle's nearest point to the probe."""
    normal: Vector
    depth: Scalar


def convex_convex(kinds: tuple[str, str], first: Shape, second: Shape) -> list[Contact]:
    a, b = SOLIDS[kinds[0]](first), SOLIDS[kinds[1]](second)
    single = deepest(a, b, first.reach)
    return patch(a, b, single, first.reach) if first.has_patches else [single]


def deepest(first: Solid, second: Solid, reach: Scalar) -> Contact:
    """Return the contact at which two solids overlap most. Beyond `reach`, only its distance's lower bound is true."""
    radii, start = first.radius + second.radius, (second.centre - first.centre + (1e-12, 0.0, 0.0)).unit()

    def best_axis() -> tuple[Scalar, Vector]:
        """Try the directions in which faces look, and those that are square to an edge of each solid."""
        crossings = [a.cross(b, (1e-12, 0.0, 0.0)).unit() for a in first.edge_axes for b in second.edge_axes]
        axes = Table(listed := [*first.face_axes, *second.face_axes, *crossings, start])

        def compare(number: Scalar, best: tuple[Scalar, Vector]) -> tuple[Scalar, Vector]:
            axis = axes[floor(number * 0.5)] * where(number == 2 * floor(number * 0.5), 1.0, -1.0)
            return best_of([best, (dot(axis, second.core(-axis) - first.core(axis)), axis)])

        return counted(2 * len(listed), compare, (-APART, start), 2 * len(listed))

    def descend(state: tuple[Vector, Any]) -> tuple[tuple[Vector, Any], Any]:
        found = _search(first, second, state[0], reach + radii)
        (difference, point), normal, depth = _converted(found[3:], current_graph().float_type)
        pos = point + difference * 0.5 + normal * ((first.radius - second.radius) * 0.5)
        separation, axis = replaced_where(depth > 0, best_axis, (-depth, normal))
        return (axis, (-depth - radii, pos, normal)), separation > 1e-6 - depth

    return Contact(*repeated(descend, (start, (0.0, start, start)), 2)[1])


def _converted[T](record: T, dtype: Any) -> T:
    return rebuilt(record, (lane(x, dtype) for x in leaves(record)))


def _search(first: Solid, second: Solid, ray: Vector, reach: Scalar) -> _Search:
    def furthest(direction: Vector) -> _Point:
        a, b = _converted((first.core(direction), second.core(-direction)), FLOAT64)
        return _Point(a - b, b)

    def turn(old: _Search) -> tuple[_Search, Any]:
        new, normal = furthest(old.normal), old.normal
        depth, cosine, reached = dot(normal, new.difference), dot(normal, old.ray), dot(normal, old.nearest.difference)
        least = at_least(depth + _CLEARANCE, 0.0)
        # The probe moves up to the plane that bounds the set.
        probe = where(least == 0, 0.0, where(old.probe * cosine > least, least / cosine, old.probe))
        away = old.ray * probe - old.nearest.difference
        error = at_least(depth - reached, where(probe > 0, sqrt(dot(away, away)) - _CLEARANCE, old.probe))
        gain = probe - least
        is_done = ((error < _TOLERANCE) & (gain < _TOLERANCE)) | (depth < -reach)
        ray, probe = either(error < _TOLERANCE + 0.01 * gain, (normal, least), (old.ray, probe))
        triangle, nearest, normal = _nearest(ray * probe, new, old.triangle)
        return _Search(ray, probe, triangle, *either(is_done, old[3:5], (nearest, normal)), depth), ~is_done

    ray = _converted(ray, FLOAT64).unit()
    point = furthest(ray)
    depth = dot(ray, point.difference)
    probe = at_least(depth + _CLEARANCE, 0.0)
    normal = either(depth < -reach, ray, (ray * probe - point.difference).unit())
    return repeated(turn, _Search(ray, probe, (point,) * 3, point, normal, depth), _MOST_TURNS)


def _nearest(target: Vector, new: _Point, triangle: tuple[_Point, ...]) -> tuple[tuple[_Point, ...], _Point, Vector]:
    """Of the three triangles that join a new point to the old one's sides, find the nearest to the target.

    Return it, its nearest point, and the direction from there to the target.
    """
    offset, options = target - new.difference, []
    spokes = [point.difference - new.difference for point in triangle]
    for i in range(3):
        a, b = spokes[i], spokes[i - 1]
        along = clip(dot(a, offset) / dot(a, a, TINY), 0.0, 1.0)
        normal = a.cross(b)
        inverse = 1 / (square := dot(normal, normal, TINY**2))
        across = offset.cross(normal)
        u, v = -dot(across, b) * inverse, dot(across, a) * inverse
        is_inside = (u >= 0) & (v >= 0) & (u + v <= 1) & (square > 1e-20 * dot(a, a) * dot(b, b) + TINY)
        on_face, on_spoke = ((u, v), normal * (dot(normal, offset) * inverse)), ((along, 0.0), offset - a * along)
        weights, away = either(is_inside, on_face, on_spoke)
        options.append((-dot(away, away), (weights, away, triangle[i], triangle[i - 1])))
    weights, away, one, other = best_of(options)[1]
    second = combine((one.second - new.second, other.second - new.second), weights, new.second)
    return (new, one, other), _Point(target - away, second), away.unit()

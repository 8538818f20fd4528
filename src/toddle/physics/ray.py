"""Where a ray meets a simple shape: MuJoCo's `mju_rayGeom` and `mj_ray`."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

from toddle.lanes import maximum, minimum, sqrt, where
from toddle.lanes.memory import count_up
from toddle.lanes.values import Lane, lane
from toddle.physics.algebra import Scalar, Vector, at_least, choose, dot, sign_of
from toddle.physics.collision.driver import shape_of
from toddle.physics.collision.primitive import APART, Shape
from toddle.physics.kinematics import Pose
from toddle.physics.model import LaneModel
from toddle.physics.tables import Table

_LEAST_SLOPE = 1e-12
"""A ray that runs along a surface is taken to lean this much, which spares a special case."""


class Span(NamedTuple):
    """The distances along a line at which it enters and leaves a shape. If it misses, it leaves before it enters."""

    enters: Scalar
    leaves: Scalar

    def only_if(self, condition: Any) -> Span:
        return Span(*choose(condition, self, (APART, -APART)))

    def within(self, other: Span) -> Span:
        both = Span(maximum(self.enters, other.enters), minimum(self.leaves, other.leaves))
        return both.only_if(both.enters <= both.leaves)

    def joined(self, other: Span) -> Span:
        return Span(minimum(self.enters, other.enters), maximum(self.leaves, other.leaves))

    @property
    def starts_inside(self) -> Any:
        return (self.enters < 0) & (self.leaves > 0)

    @property
    def first_hit(self) -> Scalar:
        """The distance to the first surface ahead, or `APART` if there is none."""
        return where(self.enters >= 0, self.enters, where(self.leaves >= 0, self.leaves, APART))


def _round(start: Sequence[Scalar], direction: Sequence[Scalar], radius: Scalar) -> Span:
    """The span of a sphere, or in two dimensions of a circle."""
    square, along = dot(direction, direction, _LEAST_SLOPE**2), dot(start, direction)
    spare = along * along - square * dot(start, start, -radius * radius)
    half = sqrt(at_least(spare, 0.0))
    return Span((-along - half) / square, (half - along) / square).only_if(spare >= 0)


def _slab(start: Scalar, direction: Scalar, half: Scalar) -> Span:
    inverse = 1 / at_least(abs(direction), _LEAST_SLOPE)
    middle = -start * sign_of(direction)
    return Span((middle - half) * inverse, (middle + half) * inverse)


def _plane(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    """A ray meets only the front of a plane, and only the rectangle that is drawn."""
    distance, hits = start[2] / at_least(-direction[2], _LEAST_SLOPE), direction[2] < -_LEAST_SLOPE
    for i in range(2):
        hits = hits & ((size[i] <= 0) | (abs(start[i] + direction[i] * distance) <= size[i]))
    return Span(distance, distance).only_if(hits)


def _sphere(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    return _round(start, direction, size[0])


def _ellipsoid(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    start, direction = (Vector(x / radius for x, radius in zip(own, size, strict=True)) for own in (start, direction))
    return _round(start, direction, 1.0)


def _cylinder(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    return _round(start[:2], direction[:2], size[0]).within(_slab(start[2], direction[2], size[1]))


def _capsule(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    ends = (_sphere(start - (0.0, 0.0, height), direction, size) for height in (size[1], -size[1]))
    return reduce(Span.joined, ends, _cylinder(start, direction, size))


def _box(start: Vector, direction: Vector, size: Sequence[Scalar]) -> Span:
    return reduce(Span.within, map(_slab, start, direction, size, strict=True))


SPANS: dict[str, Callable[[Vector, Vector, Sequence[Scalar]], Span]] = {
    "plane": _plane,
    "sphere": _sphere,
    "ellipsoid": _ellipsoid,
    "cylinder": _cylinder,
    "capsule": _capsule,
    "box": _box,
}
"""Each takes a ray in the shape's own frame, and the shape's size."""


def span_of(kind: str, shape: Shape, start: Vector, direction: Vector) -> Span:
    return SPANS[kind](shape.frame.to_local(start - shape.pos), shape.frame.to_local(direction), shape.size)


def visible_geoms(m: LaneModel) -> list[int]:
    """List the geoms that rays can meet, which are those that are not wholly transparent."""
    colours = (own if i < 0 else m.mat_rgba[i] for i, own in zip(m.geom_matid, m.geom_rgba, strict=True))
    return [geom for geom, colour in enumerate(colours) if colour[3]]


class Scene:
    """The geoms as the rays of one body see them. All geoms of one kind share a loop."""

    def __init__(self, m: LaneModel, pose: Pose, body: int) -> None:
        shapes: dict[str, list[Shape]] = {}
        for geom in visible_geoms(m):
            if m.geom_bodyid[geom] != body:
                shapes.setdefault(m.shape_name(geom), []).append(shape_of(m, pose, geom, pose.origin[body]))
        self._kinds = [(kind, Table(own), len(own)) for kind, own in shapes.items()]

    def distance(self, start: Vector, direction: Vector) -> Scalar:
        """Return how far the ray goes before it meets a geom, or -1 if it meets none."""

        def nearer(kind: str, shapes: Table[Shape], place: Lane, nearest: Lane) -> list[Scalar]:
            return [minimum(nearest, span_of(kind, shapes[place], start, direction).first_hit)]

        nearest = lane(APART)
        for kind, shapes, count in self._kinds:
            (nearest,) = count_up(count, partial(nearer, kind, shapes), [nearest])
        return where(nearest < APART, nearest, -1.0)

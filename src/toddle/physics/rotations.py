"""Rotations, as frames of three axes and as quaternions (w, x, y, z)."""

from collections.abc import Sequence
from typing import NamedTuple

from toddle.lanes import arctan2, cos, sin, sqrt
from toddle.physics.algebra import TINY, ZERO, Scalar, Vector, combine, dot, sign_of


class Rotation(NamedTuple):
    """A rotation, as the three columns of its matrix."""

    x: Vector
    y: Vector
    z: Vector

    def to_world(self, local: Sequence[Scalar], start: Vector = ZERO) -> Vector:
        return combine(self, local, start)

    def to_local(self, vector: Sequence[Scalar]) -> Vector:
        return Vector(dot(axis, vector) for axis in self)

    def __matmul__(self, other: Rotation) -> Rotation:
        return Rotation(*map(self.to_world, other))

    def transposed(self) -> Rotation:
        return Rotation(*map(Vector, zip(*self, strict=True)))


IDENTITY = Rotation(Vector((1.0, 0.0, 0.0)), Vector((0.0, 1.0, 0.0)), Vector((0.0, 0.0, 1.0)))


def frame_of(quaternion: Sequence[Scalar]) -> Rotation:
    w, x, y, z = quaternion
    x2, y2, z2 = x + x, y + y, z + z
    return Rotation(
        Vector((1 - y * y2 - z * z2, x * y2 + w * z2, x * z2 - w * y2)),
        Vector((x * y2 - w * z2, 1 - x * x2 - z * z2, y * z2 + w * x2)),
        Vector((x * z2 + w * y2, y * z2 - w * x2, 1 - x * x2 - y * y2)),
    )


def turn_about(axis: Vector, angle: Scalar) -> Rotation:
    """Return the rotation about a unit axis, by Rodrigues' formula."""
    parts = [(axis * along, unit - axis * along, axis.cross(unit)) for along, unit in zip(axis, IDENTITY, strict=True)]
    return Rotation(*(combine(turning, (cos(angle), sin(angle)), fixed) for fixed, *turning in parts))


def quaternion_product(a: Sequence[Scalar], b: Sequence[Scalar]) -> Vector:
    u, v = Vector(a[1:]), Vector(b[1:])
    return Vector((dot(-u, v, a[0] * b[0]), *u.cross(v, combine((u, v), (b[0], a[0])))))


def conjugate(quaternion: Sequence[Scalar]) -> Vector:
    """Return the quaternion that turns the other way."""
    return Vector((quaternion[0], *-Vector(quaternion[1:])))


def angle_and_axis(quaternion: Sequence[Scalar]) -> tuple[Scalar, Vector]:
    """Return the shortest turn that a quaternion of any length stands for."""
    vector = Vector(quaternion[1:])
    return 2 * arctan2(sqrt(dot(vector, vector, TINY)), abs(quaternion[0])), vector.unit() * sign_of(quaternion[0])


def quaternion_of(rotation: Vector) -> Vector:
    """Return the quaternion that turns about a vector by its length."""
    angle = sqrt(dot(rotation, rotation, TINY))
    return Vector((cos(angle * 0.5), *(rotation * (sin(angle * 0.5) / angle))))

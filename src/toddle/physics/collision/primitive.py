"""The points at which two simple shapes may touch. Each pair of shapes always gives the same number of points."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from toddle.lanes import clip, sqrt, where
from toddle.physics.algebra import TINY, ZERO, Scalar, Vector, at_least, choose, combine, dot, sign_of
from toddle.physics.rotations import IDENTITY, Rotation

APART = 1e10
"""The distance of a point that does not exist."""


class Shape(NamedTuple):
    pos: Vector
    frame: Rotation
    size: Sequence[Scalar]
    surface: Any = ()
    """The tables of a mesh or a height field."""
    reach: Scalar = 0.0
    """MuJoCo looks for contacts with the other shape within this distance."""
    has_patches: bool = True
    """Whether a face that lies on another gives several contacts, where MuJoCo's flag `multiccd` decides that."""


class Contact(NamedTuple):
    dist: Scalar
    pos: Vector
    """The point halfway between the two surfaces."""
    normal: Vector
    """The normal points from the first shape to the second."""
    tangent: Vector = ZERO
    """The vector that the first direction of friction follows, or zero if it is free."""
    order: Scalar = 0.0
    """MuJoCo lists a pair's points by this whole number, which is below 2**15. Ties keep the collider's order."""


class ContactList(NamedTuple):
    """Contacts whose number differs from lane to lane, and may be large."""

    length: Scalar
    contact: Callable[[Scalar], Contact]


def _above(plane: Shape, point: Vector, radius: Scalar = 0.0) -> Contact:
    normal = plane.frame.z
    dist = dot(normal, point, -dot(normal, plane.pos)) - radius
    return Contact(dist, point - normal * (dist * 0.5 + radius), normal)


def plane_sphere(plane: Shape, sphere: Shape) -> list[Contact]:
    return [_above(plane, sphere.pos, sphere.size[0])]


def plane_capsule(plane: Shape, capsule: Shape) -> list[Contact]:
    axis, (radius, half, _) = capsule.frame.z, capsule.size
    return [_above(plane, capsule.pos + axis * end, radius)._replace(tangent=axis) for end in (half, -half)]


def plane_ellipsoid(plane: Shape, ellipsoid: Shape) -> list[Contact]:
    axes = [axis * radius for axis, radius in zip(ellipsoid.frame, ellipsoid.size, strict=True)]
    down = Vector(-dot(axis, plane.frame.z) for axis in axes).unit()
    return [_above(plane, combine(axes, down, ellipsoid.pos))]


def plane_cylinder(plane: Shape, cylinder: Shape) -> list[Contact]:
    """A cylinder may touch at the lowest point of each rim, and at two more that make a triangle on the lower rim."""
    (radius, half, _), frame = cylinder.size, cylinder.frame
    x, y, z = frame.to_local(plane.frame.z)
    slope = sqrt(x * x + y * y + TINY)
    x, y = choose(slope < 1e-14, (1.0, 0.0), (-x / slope, -y / slope))
    down, side = frame.to_world((x, y, 0.0)) * radius, frame.to_world((-y, x, 0.0)) * (radius * math.sqrt(3) / 2)
    axis = frame.z * where(z > 0, -half, half)
    offsets = down + axis, down - axis, axis - down * 0.5 + side, axis - down * 0.5 - side
    orders = 0.0, 1.0, where(z > 0, 2.0, 3.0), where(z > 0, 3.0, 2.0)
    return [_above(plane, cylinder.pos + x)._replace(order=order) for x, order in zip(offsets, orders, strict=True)]


def plane_box(plane: Shape, box: Shape) -> list[Contact]:
    """A box may touch a plane at the lower end of each of its four diagonals."""
    x, y, z = (axis * half for axis, half in zip(box.frame, box.size, strict=True))
    found = []
    for corner, diagonal in ((7, z + x + y), (5, z + x - y), (6, z - x + y), (4, z - x - y)):
        sign = sign_of(dot(diagonal, plane.frame.z))
        found.append(_above(plane, box.pos - diagonal * sign)._replace(order=where(sign < 0, corner, 7.0 - corner)))
    return found


def plane_mesh(plane: Shape, mesh: Shape) -> list[Contact]:
    """A mesh may touch at its lowest vertex, and at three more of the face there that looks down most."""
    down, found = -mesh.frame.to_local(plane.frame.z), list[Contact]()
    corner = mesh.surface.facing_corner(down)
    for place in range(4):
        vertex, exists = mesh.surface.vertex(corner, place)
        contact = _above(plane, mesh.frame.to_world(vertex, mesh.pos))
        counts = not place or exists & (dot(vertex, down) >= 0)
        found.append(contact._replace(dist=where(counts, contact.dist, APART)))
    return found


def _between(first: Shape, start: Vector, second: Shape, end: Vector) -> list[Contact]:
    """Return the contact of two spheres with the shapes' radii, at `start` and `end`."""
    gap = end - start
    length = sqrt(dot(gap, gap, TINY))
    dist, normal = length - (first.size[0] + second.size[0]), gap * (1 / length)
    return [Contact(dist, start + normal * (dist * 0.5 + first.size[0]), normal)]


def sphere_sphere(first: Shape, second: Shape) -> list[Contact]:
    return _between(first, first.pos, second, second.pos)


def sphere_capsule(sphere: Shape, capsule: Shape) -> list[Contact]:
    axis, half = capsule.frame.z, capsule.size[1]
    along = clip(dot(axis, sphere.pos - capsule.pos), -half, half)
    return _between(sphere, sphere.pos, capsule, capsule.pos + axis * along)


def nearest_on_segments(
    first: Vector, first_axis: Vector, first_half: Scalar, second: Vector, second_axis: Vector, second_half: Scalar
) -> tuple[Vector, Vector]:
    """The nearest points of two segments, each given by its middle, its direction and half its length."""
    gap, cosine = second - first, dot(first_axis, second_axis)
    u, v = dot(first_axis, gap), dot(second_axis, gap)
    s = clip((u - cosine * v) / at_least(1 - cosine * cosine, 1e-12), -first_half, first_half)
    t = clip(cosine * s - v, -second_half, second_half)
    s = clip(cosine * t + u, -first_half, first_half)
    return first + first_axis * s, second + second_axis * t


def capsule_capsule(first: Shape, second: Shape) -> list[Contact]:
    start, end = nearest_on_segments(
        first.pos, first.frame.z, first.size[1], second.pos, second.frame.z, second.size[1]
    )
    return _between(first, start, second, end)


def sphere_box(sphere: Shape, box: Shape) -> list[Contact]:
    centre = box.frame.to_local(sphere.pos - box.pos)
    gap = Vector(clip(x, -half, half) - x for x, half in zip(centre, box.size, strict=True))
    height, normal = sqrt(dot(gap, gap, TINY)), gap.unit()
    # A centre that is inside the box leaves by the nearest face.
    inside, depth = height < 1e-14, APART
    for x, half, axis in zip(centre, box.size, IDENTITY, strict=True):
        nearer = inside & (half - abs(x) < depth)
        depth, normal = where(nearer, half - abs(x), depth), choose(nearer, axis * -sign_of(x), normal)
    dist, normal = where(inside, -depth, height) - sphere.size[0], box.frame.to_world(normal)
    return [Contact(dist, sphere.pos + normal * (dist * 0.5 + sphere.size[0]), normal)]


def sphere_cylinder(sphere: Shape, cylinder: Shape) -> list[Contact]:
    """A sphere meets a cylinder as it would the box round it that has a face turned to the sphere."""
    (radius, half, _), frame = cylinder.size, cylinder.frame
    x, y, _ = frame.to_local(sphere.pos - cylinder.pos)
    outward = frame.to_world(Vector((where(x * x + y * y < 1e-20, 1.0, x), y, 0.0)).unit())
    turned = Rotation(outward, frame.z.cross(outward), frame.z)
    return sphere_box(sphere, Shape(cylinder.pos, turned, (radius, 2 * radius, half)))

"""The `touch` and `contact` sensors."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from typing import Any

import mujoco

from toddle.lanes import sqrt, where
from toddle.physics.algebra import ZERO, Scalar, Vector, at_least, choose, dot
from toddle.physics.blocks import leaves
from toddle.physics.collision.driver import Pair
from toddle.physics.collision.primitive import APART, Shape
from toddle.physics.contact_list import Contacts, Listed, obstacle_to_listing
from toddle.physics.kinematics import Pose
from toddle.physics.model import LaneModel
from toddle.physics.ray import Span, span_of
from toddle.physics.rotations import IDENTITY

_ANY, _GEOM, _SUBTREE, _SITE = (int(getattr(mujoco.mjtObj, f"mjOBJ_{x}")) for x in ("UNKNOWN", "GEOM", "XBODY", "SITE"))
_FIELDS = ("found", "force", "torque", "dist", "pos", "normal", "tangent")
"""What a `contact` sensor may report, in the order of its bits and of its data."""
_IN_ORDER, _NEAREST, _STRONGEST, _NET_FORCE = range(4)
"""The values of `reduce`."""
_MOST_SLOTS = 16


def obstacle_to_contact_sensor(m: LaneModel, sensor: int) -> str | None:
    fields, _, slots = m.sensor_intprm[sensor][:3]
    if fields >> len(_FIELDS):
        return "a contact's velocity"
    return f"more than {_MOST_SLOTS} contacts" if slots > _MOST_SLOTS else obstacle_to_listing(m)


def site_kind(m: LaneModel, site: int) -> str:
    return str(mujoco.mjtGeom(m.site_type[site]).name).removeprefix("mjGEOM_").lower()


def _through_site(m: LaneModel, pose: Pose, site: int, start: Vector, direction: Vector) -> Span:
    body = m.site_bodyid[site]
    shape = Shape(pose.point(body, m.site_pos[site]), pose.xmat[body] @ m.site_frame[site], m.site_size[site])
    return span_of(site_kind(m, site), shape, start, direction)


def touch(m: LaneModel, pose: Pose, contacts: Contacts, site: int) -> Vector:
    """Sum the normal forces of the body's contacts whose outward normals meet the site."""

    def add(contact: Listed, sign: Scalar, totals: Sequence[Scalar]) -> list[Scalar]:
        meets = _through_site(m, pose, site, contact.pos, contact.frame.x * sign).leaves >= 0
        return [totals[0] + where(meets & (contact.force[0] > 0), contact.force[0], 0.0)]

    body = m.site_bodyid[site]
    signs = [-1.0 if pair.bodies[1] == body else float(pair.bodies[0] == body) for pair in contacts.pairs]
    return contacts.accumulate(signs, pose.origin[body], add, [0.0])


def contact_sensor(m: LaneModel, pose: Pose, contacts: Contacts, sensor: int) -> list[Scalar]:
    signs = [_direction(m, sensor, pair) for pair in contacts.pairs]
    if not any(signs):
        return [0.0] * m.sensor_dim[sensor]
    site = m.sensor_objid[sensor] if m.sensor_objtype[sensor] == _SITE else None
    body = max(contacts.pairs[[*map(bool, signs)].index(True)].bodies) if site is None else m.site_bodyid[site]
    origin, (fields, reduction, count) = pose.origin[body], m.sensor_intprm[sensor][:3]

    def accumulate(add: Any, totals: Sequence[Scalar]) -> Vector:
        def add_if_inside(contact: Listed, sign: Scalar, totals: Sequence[Scalar]) -> Vector:
            inside = site is None or _through_site(m, pose, site, contact.pos, IDENTITY.z).starts_inside
            return choose(inside, add(contact, sign, totals), totals)

        return contacts.accumulate(signs, origin, add_if_inside, totals)

    def wanted(*values: Any) -> list[Scalar]:
        return leaves([value for bit, value in enumerate(values) if fields >> bit & 1])

    (found,) = accumulate(lambda _, __, totals: [totals[0] + 1], [0.0])
    if fields == 1:
        slots = [[found]] * (1 if reduction == _NET_FORCE else count)
    elif reduction == _NET_FORCE:
        sums = accumulate(_add_wrench, [0.0] * 10)
        force, moment, centre = Vector(sums[:3]), Vector(sums[3:6]), Vector(sums[6:9]) * (1 / at_least(sums[9], 1e-15))
        place = choose(sums[9] > 1e-15, origin + centre, ZERO)
        slots = [wanted(found, force, force.cross(centre, moment), 0.0, place, IDENTITY.x, IDENTITY.y)]
    else:

        def entry(contact: Listed, sign: Scalar) -> list[Scalar]:
            """An entry is three keys to sort by, and then its data. Flipping turns the frame about its last axis."""
            force, torque = ((x, y, z * sign) for x, y, z in (contact.force[:3], contact.force[3:]))
            first = {_IN_ORDER: 0.0, _NEAREST: contact.dist, _STRONGEST: -dot(contact.force, contact.force)}[reduction]
            place, axes = origin + contact.pos, (axis * sign for axis in contact.frame[:2])
            return [first, contact.pair, contact.order, *wanted(found, force, torque, contact.dist, place, *axes)]

        width = 3 + m.sensor_dim[sensor] // count
        best = accumulate(lambda contact, sign, best: _inserted(entry(contact, sign), best), [APART] * (width * count))
        slots = [list(numbers[3:]) for numbers in batched(best, width, strict=True)]
    data = [where(found > slot, x, 0.0) for slot, numbers in enumerate(slots) for x in numbers]
    return data + [0.0] * (m.sensor_dim[sensor] - len(data))


def _inserted(entry: Sequence[Scalar], entries: Sequence[Scalar]) -> list[Scalar]:
    """Insert an entry among sorted ones that lie end to end, and drop the last."""
    result, previous = list[Scalar](), entry
    for old in batched(entries, len(entry), strict=True):
        goes_before: Any = False
        for a, b in reversed(list(zip(entry[:3], old[:3], strict=True))):
            goes_before = (a < b) | ((a == b) & goes_before)
        result += choose(goes_before, previous, old)
        previous = choose(goes_before, old, previous)
    return result


def _add_wrench(contact: Listed, sign: Scalar, totals: Sequence[Scalar]) -> Vector:
    """The totals are the force, its moment, the position weighted by the force's size, and that size."""
    force, torque = (contact.frame.to_world(part) * sign for part in (contact.force[:3], contact.force[3:]))
    size = sqrt(dot(force, force))
    return Vector((*force, *contact.pos.cross(force, torque), *(contact.pos * size), size)) + totals


def _direction(m: LaneModel, sensor: int, pair: Pair) -> float:
    """Return 1 if the pair's geoms are the sensor's first and second object, -1 if they are in reverse, or else 0."""
    is_first = partial(_matches, m, m.sensor_objtype[sensor], m.sensor_objid[sensor])
    is_second = partial(_matches, m, m.sensor_reftype[sensor], m.sensor_refid[sensor])
    a, b = pair.geoms
    return 1.0 if is_first(a) and is_second(b) else -1.0 if is_first(b) and is_second(a) else 0.0


def _matches(m: LaneModel, kind: int, target: int, geom: int) -> bool:
    body = m.geom_bodyid[geom]
    while kind == _SUBTREE and body > target:
        body = m.body_parentid[body]
    return kind in (_ANY, _SITE) or target == (geom if kind == _GEOM else body)

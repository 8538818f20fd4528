"""The constraint that one contact makes."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco

from toddle.physics import penalties
from toddle.physics.algebra import ZERO, Scalar, Vector, choose, dot, is_zero, known, spatial
from toddle.physics.collision import Pair
from toddle.physics.collision_primitive import Contact
from toddle.physics.constraint import Constraint, softness
from toddle.physics.kinematics import wrench_at
from toddle.physics.model import Model
from toddle.physics.rotations import IDENTITY, Frame


class Touch(NamedTuple):
    """A contact, with all that it takes from its pair of geoms but the `dim`, and the constants of `softness`."""

    contact: Contact
    margin: Scalar
    friction: list[Scalar]
    weight: Scalar
    bodies: list[Scalar]
    varying_softness: list[Scalar]

    @staticmethod
    def of(m: Model, pair: Pair, contact: Contact) -> Touch:
        weight = sum(m.body_invweight0[body][0] for body in pair.bodies)
        varying = [x for x in pair.softness if known(x) is None]
        return Touch(contact, pair.margin, pair.friction, weight, [float(body) for body in pair.bodies], varying)


def contact_constraint(
    m: Model, pair: Pair, touch: Touch, row_of: Callable[[Vector], Vector], velocity: Sequence[Scalar]
) -> Constraint:
    """`row_of` turns a spatial force into a row of the Jacobian, over the same coordinates as `velocity`."""
    contact, friction, weight = touch.contact, touch.friction, touch.weight
    mu = friction[0] / math.sqrt(m.opt.impratio) if friction else 0.0
    penalty: Callable[[Vector, Scalar, Scalar], penalties.Quadratic]
    if not friction:
        penalty, scales = penalties.one_sided, []
    elif m.opt.cone == mujoco.mjtCone.mjCONE_ELLIPTIC:
        ratios = [1.0 if is_zero(value - friction[0]) else value / friction[0] for value in friction]
        penalty, scales = penalties.elliptic, [ratio * math.sqrt(m.opt.impratio) for ratio in ratios]
    else:
        penalty, scales = penalties.pyramidal, friction
        weight = weight * (2 * mu * mu * (1 + friction[0] * friction[0]))
    frame = _contact_frame(contact)
    wrenches = [wrench_at(contact.pos, axis * scale) for axis, scale in zip(frame, [1.0, *scales], strict=False)]
    wrenches += [spatial(axis * scale, ZERO) for axis, scale in zip(frame, scales[2:], strict=False)]
    varying = iter(touch.varying_softness)
    numbers = [next(varying) if known(x) is None else x for x in pair.softness]
    soft = softness(m, numbers[:2], numbers[2:], touch.margin - contact.dist, weight)
    rows = [row_of(wrench) for wrench in wrenches]
    aref = Vector(dot(row, velocity) * -soft.damping + (0.0 if i else soft.push) for i, row in enumerate(rows))
    return Constraint(rows, aref, soft.stiffness, touch.weight, penalty, mu, wrenches, touch.bodies)


def _contact_frame(contact: Contact) -> Frame:
    """The normal and two tangents, as `mju_makeFrame` chooses them but for their signs, which change no force."""
    normal = contact.normal
    hint = contact.tangent
    if all(map(is_zero, hint)):
        hint = choose(abs(normal[1]) < 0.5, IDENTITY.y, IDENTITY.z)
    tangent = hint - normal * dot(normal, hint)
    if sum(not is_zero(x) for x in tangent) == 1:
        tangent = Vector(float(not is_zero(x)) for x in tangent)
    else:
        tangent = choose(dot(tangent, tangent) < 1e-28, IDENTITY.x, tangent.unit())
    return Frame(normal, tangent, normal.cross(tangent))

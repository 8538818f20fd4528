"""All of a model's contacts, arranged so that those which no lane has cost little.

Contacts with the floor are common, and lanes tend to have the same ones, so each has code of its own. Other contacts
are many and rare. They share code in a pool, from which each lane takes its own first contact, then its second.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from toddle.physics.algebra import Scalar, Vector, known
from toddle.physics.blocks import valid_where
from toddle.physics.collision import Pair, contacts, pairs, point_count, shape_of
from toddle.physics.contact import Touch, contact_constraint
from toddle.physics.contact_pool import KEPT_CONTACTS, Pool
from toddle.physics.groups import Group, Single
from toddle.physics.kinematics import Pose, body_motions, kinematics
from toddle.physics.model import Model


def contact_groups(m: Model, pose: Pose, qvel: Sequence[Scalar]) -> list[Group]:
    (on_floor, pools), velocities, groups = _arranged(m), body_motions(m, pose, qvel), list[Group]()
    for pair in on_floor:
        body = m.body_weldid[pair.bodies[1]]
        origin = pose.origin[body]
        for contact in contacts(m, pair, *(shape_of(m, pose, geom, origin) for geom in pair.geoms)):
            active = contact.dist < pair.margin
            make = partial(contact_constraint, m, pair, Touch.of(m, pair, contact), Vector, velocities[body])
            constraint = valid_where(active, make)
            groups.append(Single(constraint=constraint, active=active, columns=range(6), body=body, origin=origin))
    return groups + [group for members in pools for group in Pool(m, pose, qvel, members).groups()]


def contact_row_count(m: Model) -> int:
    """The rows of all the `Single` groups."""
    on_floor, pools = _arranged(m)
    pooled = sum(min(sum(point_count(pair.kinds) for pair in pool), KEPT_CONTACTS) * pool[0].dim for pool in pools)
    return pooled + sum(point_count(pair.kinds) * pair.dim for pair in on_floor)


def _arranged(m: Model) -> tuple[list[Pair], list[list[Pair]]]:
    """The pairs with the floor, and those of each pool."""
    nominal = Model(m.compiled)
    rest, on_floor, pools = kinematics(nominal, nominal.qpos0), [], defaultdict(list)
    for pair in pairs(m):
        first_moves, second_moves = map(m.dofs_moving, pair.bodies)
        is_plane, up = pair.kinds[0] == "plane", shape_of(nominal, rest, pair.geoms[0], rest.origin[0]).frame.z[2]
        if is_plane and up > 0.5 and second_moves and not first_moves:
            on_floor.append(pair)
        elif first_moves != second_moves:
            constants = tuple(map(known, pair.softness))
            pools[pair.dim, constants, is_plane, pair.kinds == ("plane", "capsule")].append(pair)
    return on_floor, list(pools.values())

"""Where the bodies are, and how each degree of freedom moves them: MuJoCo's `mj_kinematics` and `mj_comPos`.

Positions and spatial vectors have the world's axes, and an origin that travels with the root of their tree. So a robot
that has run far loses no digits of float32.
"""

from collections.abc import Sequence
from typing import NamedTuple

from toddle.lanes import cos, sin
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Scalar, Vector, combine, spatial
from toddle.physics.model import BALL, FREE, HINGE, SLIDE, LaneModel
from toddle.physics.rotations import IDENTITY, Rotation, frame_of, quaternion_product, turn_about


class Pose(NamedTuple):
    origin: list[Vector]
    """For each body, the point of the world that its positions are measured from."""
    xpos: list[Vector]
    xmat: list[Rotation]
    xanchor: list[Vector]
    xaxis: list[Vector]
    cdof: list[Vector]

    def point(self, body: int, local: Sequence[Scalar]) -> Vector:
        return self.xmat[body].to_world(local, self.xpos[body])


def kinematics(m: LaneModel, qpos: Sequence[Scalar]) -> Pose:
    pose = Pose([ZERO], [ZERO], [IDENTITY], [], [], [])
    for body in range(1, m.nbody):
        _add_body(m, qpos, pose, body)
    return pose


def _add_body(m: LaneModel, qpos: Sequence[Scalar], pose: Pose, body: int) -> None:
    parent, joints = m.body_parentid[body], m.joints_of(body)
    origin, place = pose.origin[parent], pose.point(parent, m.body_pos[body])
    frame = pose.xmat[parent] @ m.body_frame[body]
    is_root = bool(joints) and m.body_weldid[parent] == 0
    if is_root:
        origin, place = place, ZERO
    for joint in joints:
        kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
        anchor, axis = frame.to_world(m.jnt_pos[joint], place), frame.to_world(m.jnt_axis[joint])
        value = qpos[at] - m.qpos0[at]
        if kind == FREE:
            origin, frame = Vector(qpos[at : at + 3]), frame_of(Vector(qpos[at + 3 : at + 7]).unit())
            anchor, axis = ZERO, Vector(m.jnt_axis[joint])
        elif kind == SLIDE and is_root:
            origin, anchor = origin + axis * value, anchor - axis * value
            pose.xanchor[joints[0] :] = [earlier - axis * value for earlier in pose.xanchor[joints[0] :]]
        elif kind == SLIDE:
            place = place + axis * value
        else:
            if kind == BALL:
                frame = frame @ frame_of(Vector(qpos[at : at + 4]).unit())
            else:
                frame = frame @ turn_about(Vector(m.jnt_axis[joint]), value)
            place = frame.to_world(-Vector(m.jnt_pos[joint]), anchor)
        pose.xanchor.append(anchor)
        pose.xaxis.append(axis)
    for joint in joints:
        kind, axes = m.jnt_type[joint], [pose.xaxis[joint]]
        sliding = IDENTITY if kind == FREE else axes if kind == SLIDE else []
        turning = frame if kind in (FREE, BALL) else [] if kind == SLIDE else axes
        pose.cdof.extend(spatial(ZERO, axis) for axis in sliding)
        pose.cdof.extend(spatial(axis, pose.xanchor[joint].cross(axis)) for axis in turning)
    pose.origin.append(origin)
    pose.xpos.append(place)
    pose.xmat.append(frame)


def body_quaternions(m: LaneModel, qpos: Sequence[Scalar]) -> list[Vector]:
    """Return `xquat`, which is each body's rotation as a quaternion."""
    quaternions = [Vector((1.0, 0.0, 0.0, 0.0))]
    for body in range(1, m.nbody):
        quaternion = quaternion_product(quaternions[m.body_parentid[body]], m.body_quat[body])
        for joint in m.joints_of(body):
            kind, at = m.jnt_type[joint], m.jnt_qposadr[joint]
            if kind == FREE:
                quaternion = Vector(qpos[at + 3 : at + 7]).unit()
            elif kind == BALL:
                quaternion = quaternion_product(quaternion, Vector(qpos[at : at + 4]).unit())
            elif kind == HINGE:
                half = (qpos[at] - m.qpos0[at]) * 0.5
                quaternion = quaternion_product(quaternion, (cos(half), *(Vector(m.jnt_axis[joint]) * sin(half))))
        quaternions.append(quaternion)
    return quaternions


def body_motions(m: LaneModel, pose: Pose, rates: Sequence[Scalar]) -> list[Vector]:
    """Each body's spatial motion, when the degrees of freedom change at these rates."""
    motions = [SPATIAL_ZERO]
    for body in range(1, m.nbody):
        dofs = m.dofs_of(body)
        motions.append(combine([pose.cdof[d] for d in dofs], [rates[d] for d in dofs], motions[m.body_parentid[body]]))
    return motions


def wrench_at(point: Vector, force: Vector, torque: Vector = ZERO) -> Vector:
    """Return the spatial force that a torque and a force at a point make."""
    return spatial(point.cross(force, torque), force)


def motion_at(point: Vector, motion: Vector) -> Vector:
    """Return a spatial motion as it is measured at a point."""
    return spatial(motion.angular, motion.angular.cross(point, motion.linear))

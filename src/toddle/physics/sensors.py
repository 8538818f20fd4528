"""What the sensors read in a forward pass: MuJoCo's `mj_sensorPos`, `mj_sensorVel` and `mj_sensorAcc`."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import mujoco

from toddle.lanes import clip
from toddle.physics.algebra import SPATIAL_ZERO, ZERO, Scalar, Vector, choose, spatial
from toddle.physics.contact_list import Contacts
from toddle.physics.contact_sensors import contact_sensor, obstacle_to_contact_sensor, site_kind, touch
from toddle.physics.fields import external_forces, tree_centres
from toddle.physics.forward import Forward
from toddle.physics.kinematics import body_motions, motion_at, wrench_at
from toddle.physics.late_fields import body_accelerations, internal_forces, subtree_motions
from toddle.physics.model import AS_BODY, AS_INERTIA, TURNED_AS_BODY, TURNED_AS_INERTIA, LaneModel
from toddle.physics.ray import SPANS, Scene, visible_geoms
from toddle.physics.rotations import IDENTITY, Rotation, conjugate, quaternion_product

OF_CONTACTS = frozenset(("touch", "contact"))
OF_SUBTREES = frozenset(("subtreecom", "subtreelinvel", "subtreeangmom"))
AFTER_RNE = frozenset(("accelerometer", "force", "torque", "framelinacc", "frameangacc"))
"""MuJoCo calls `mj_rnePostConstraint` for these sensors, and `mj_subtreeVel` for the next."""
AFTER_SUBTREE_VEL = frozenset(("subtreelinvel", "subtreeangmom"))
_SETTINGS = tuple(f"sensor_{x}" for x in ("type", "objtype", "objid", "reftype", "refid", "intprm", "adr", "cutoff"))
_CUT_OFF = (int(mujoco.mjtDataType.mjDATATYPE_REAL), int(mujoco.mjtDataType.mjDATATYPE_POSITIVE))
_DISTANCE_ONLY = 1
"""A rangefinder's bits of data when it gives no more than that."""


def kind_of(m: Any, sensor: int) -> str:
    return str(mujoco.mjtSensor(m.sensor_type[sensor]).name).removeprefix("mjSENS_").lower()


def part_name(objtype: int) -> str:
    return str(mujoco.mjtObj(objtype).name).removeprefix("mjOBJ_").lower()


def obstacle_to_sensor(m: LaneModel, sensor: int) -> str | None:
    """Name what keeps a sensor from being computed, in words that can follow "does not support"."""
    kind, parts = kind_of(m, sensor), {part_name(m.sensor_objtype[sensor]), part_name(m.sensor_reftype[sensor])}
    if m.disables("SENSOR"):
        return "disabled sensors"
    if kind not in _READERS or "camera" in parts:
        return f"{kind} sensors" + " on cameras" * (kind in _READERS)
    found = None
    if kind in OF_CONTACTS and "site" in parts and site_kind(m, m.sensor_objid[sensor]) not in SPANS:
        found = "a mesh as their site"
    elif kind == "contact":
        found = obstacle_to_contact_sensor(m, sensor)
    elif kind == "rangefinder":
        seen = (geom for geom in visible_geoms(m) if m.geom_bodyid[geom] != m.site_bodyid[m.sensor_objid[sensor]])
        found = next((f"a visible {shape}" for shape in map(m.shape_name, seen) if shape not in SPANS), None)
        found = found if m.sensor_intprm[sensor][0] == _DISTANCE_ONLY else "other data than the distance"
    return found and f"{kind} sensors with {found}"


def fixed_sources(kind: str) -> tuple[str, ...]:
    """List the fields of a model that such a sensor takes for constants, and that no step uses."""
    if kind == "rangefinder":
        return *_SETTINGS, "geom_rgba", "geom_matid", "mat_rgba"
    return (*_SETTINGS, "site_size") if kind in OF_CONTACTS else _SETTINGS


def acceleration_at(point: Vector, acceleration: Vector, velocity: Vector) -> Vector:
    """Return the angular acceleration of a body, and the acceleration of its point, from its spatial ones."""
    here, velocity = motion_at(point, acceleration), motion_at(point, velocity)
    return spatial(here.angular, velocity.angular.cross(velocity.linear, here.linear))


class _Frame(NamedTuple):
    body: int
    pos: Vector
    """It is measured from the body's origin."""
    axes: Rotation
    quaternion: Vector


class Sensors:
    """The sensors in one pass. What several of them share is computed once, and only if one needs it."""

    def __init__(self, stage: Forward, state: Mapping[str, Vector], fields: Mapping[str, Any]) -> None:
        """`state` has `qpos`, `qvel` and `qacc`, and `time` if there is a clock. `fields` are the derived ones."""
        self.stage, self.m, self.pose, self.data = stage, stage.problem.m, stage.problem.pose, {**state, **fields}
        self.scene = cache(partial(Scene, self.m, self.pose))

    def data_of(self, sensor: int) -> Sequence[Scalar]:
        """Return the sensor's part of `sensordata`, which is NaN if the sensor is not supported."""
        m, kind = self.m, kind_of(self.m, sensor)
        if obstacle_to_sensor(m, sensor):
            return [math.nan] * m.sensor_dim[sensor]
        values, most = _READERS[kind](self, sensor), m.sensor_cutoff[sensor]
        if most <= 0 or kind == "contact" or m.sensor_datatype[sensor] not in _CUT_OFF:
            return values
        return [clip(x, -most if m.sensor_datatype[sensor] == _CUT_OFF[0] else -math.inf, most) for x in values]

    @cached_property
    def velocities(self) -> list[Vector]:
        return body_motions(self.m, self.pose, self.data["qvel"])

    @cached_property
    def accelerations(self) -> list[Vector]:
        return body_accelerations(self.m, self.pose, self.data["qvel"], self.data["qvel"], self.data["qacc"])

    @cached_property
    def cfrc_int(self) -> list[Vector]:
        external = external_forces(self.stage, self.data["qacc"])
        return internal_forces(self.m, self.pose, self.data["qvel"], self.accelerations, external)

    @cached_property
    def subtrees(self) -> tuple[list[Vector], list[Vector]]:
        return subtree_motions(self.m, self.pose, self.data["qvel"])

    @cached_property
    def contacts(self) -> Contacts:
        return Contacts(self.stage.problem, self.data["qacc"])

    def frame(self, objtype: int, number: int) -> _Frame:
        """Return the frame of a body, of its inertia, of a geom or of a site. With no number, return the world's."""
        m, part, unturned = self.m, part_name(objtype), (1.0, 0.0, 0.0, 0.0)
        if number < 0 or part == "xbody":
            body, pos, axes, turn = max(number, 0), ZERO, IDENTITY, unturned
        elif part == "body":
            body, pos, axes = number, m.body_ipos[number], m.body_iframe[number]
        else:
            body, pos, axes, turn, flag = (
                getattr(m, f"{part}_{field}")[number] for field in ("bodyid", "pos", "frame", "quat", "sameframe")
            )
        # Where MuJoCo takes two frames to be the same, their quaternions may still differ in sign.
        inertial = choose(_is_among(m.body_sameframe[body], AS_BODY, TURNED_AS_BODY), unturned, m.body_iquat[body])
        if part in ("geom", "site"):
            turn = choose(_is_among(flag, AS_INERTIA, TURNED_AS_INERTIA), inertial, turn)
            turn = choose(_is_among(flag, AS_BODY, TURNED_AS_BODY), unturned, turn)
        quaternion = quaternion_product(self.data["xquat"][body], inertial if part == "body" else turn)
        return _Frame(body, self.pose.point(body, pos), self.pose.xmat[body] @ axes, quaternion)

    def own(self, sensor: int) -> _Frame:
        return self.frame(self.m.sensor_objtype[sensor], self.m.sensor_objid[sensor])

    def reference(self, sensor: int) -> _Frame:
        return self.frame(self.m.sensor_reftype[sensor], self.m.sensor_refid[sensor])

    def offset(self, frame: _Frame, start: _Frame) -> Vector:
        return frame.pos - start.pos + (self.pose.origin[frame.body] - self.pose.origin[start.body])

    def velocity(self, frame: _Frame) -> Vector:
        return motion_at(frame.pos, self.velocities[frame.body]) if frame.body else SPATIAL_ZERO

    def acceleration(self, frame: _Frame) -> Vector:
        return acceleration_at(frame.pos, self.accelerations[frame.body], self.velocities[frame.body])

    def wrench(self, frame: _Frame) -> Vector:
        total = self.cfrc_int[frame.body]
        return wrench_at(tree_centres(self.m, self.pose)[frame.body] - frame.pos, total.linear, total.angular)


_Reader = Callable[[Sensors, int], Sequence[Scalar]]
_ANGULAR, _LINEAR = slice(0, 3), slice(3, 6)


def _is_among(flag: Scalar, first: int, second: int) -> Any:
    return (flag == first) | (flag == second)


def _copied(field: str, addresses: str | None = None) -> _Reader:
    """Make the reader of a sensor that copies numbers from a field. The model's `addresses` say where they begin."""

    def read(s: Sensors, sensor: int) -> Sequence[Scalar]:
        target = s.m.sensor_objid[sensor]
        first = getattr(s.m, addresses)[target] if addresses else target
        return list(s.data[field])[first : first + s.m.sensor_dim[sensor]]

    return read


def _in_own_axes(measure: Callable[[Sensors, _Frame], Vector], half: slice, s: Sensors, sensor: int) -> Vector:
    return (frame := s.own(sensor)).axes.to_local(measure(s, frame)[half])


def _relative_position(s: Sensors, sensor: int) -> Vector:
    return (reference := s.reference(sensor)).axes.to_local(s.offset(s.own(sensor), reference))


def _relative_axis(axis: int, s: Sensors, sensor: int) -> Vector:
    return s.reference(sensor).axes.to_local(s.own(sensor).axes[axis])


def _relative_velocity(half: slice, s: Sensors, sensor: int) -> Vector:
    own, reference = s.own(sensor), s.reference(sensor)
    carried = motion_at(s.offset(own, reference), s.velocity(reference))
    return reference.axes.to_local((s.velocity(own) - carried)[half])


def _range(s: Sensors, sensor: int) -> list[Scalar]:
    site = s.own(sensor)
    return [s.scene(site.body).distance(site.pos, site.axes.z)]


_READERS: dict[str, _Reader] = {
    "touch": lambda s, i: touch(s.m, s.pose, s.contacts, s.m.sensor_objid[i]),
    "contact": lambda s, i: contact_sensor(s.m, s.pose, s.contacts, i),
    "accelerometer": partial(_in_own_axes, Sensors.acceleration, _LINEAR),
    "velocimeter": partial(_in_own_axes, Sensors.velocity, _LINEAR),
    "gyro": partial(_in_own_axes, Sensors.velocity, _ANGULAR),
    "force": partial(_in_own_axes, Sensors.wrench, _LINEAR),
    "torque": partial(_in_own_axes, Sensors.wrench, _ANGULAR),
    "magnetometer": lambda s, i: s.own(i).axes.to_local(s.m.opt.magnetic),
    "rangefinder": _range,
    "jointpos": _copied("qpos", "jnt_qposadr"),
    "jointvel": _copied("qvel", "jnt_dofadr"),
    "jointactfrc": _copied("qfrc_actuator", "jnt_dofadr"),
    "tendonpos": _copied("ten_length"),
    "tendonvel": _copied("ten_velocity"),
    "actuatorpos": _copied("actuator_length"),
    "actuatorvel": _copied("actuator_velocity"),
    "actuatorfrc": _copied("actuator_force"),
    "ballquat": lambda s, i: Vector(_copied("qpos", "jnt_qposadr")(s, i)).unit(),
    "ballangvel": _copied("qvel", "jnt_dofadr"),
    "framepos": _relative_position,
    "framequat": lambda s, i: quaternion_product(conjugate(s.reference(i).quaternion), s.own(i).quaternion),
    **{f"frame{letter}axis": partial(_relative_axis, axis) for axis, letter in enumerate("xyz")},
    "framelinvel": partial(_relative_velocity, _LINEAR),
    "frameangvel": partial(_relative_velocity, _ANGULAR),
    "framelinacc": lambda s, i: s.acceleration(s.own(i)).linear,
    "frameangacc": lambda s, i: s.acceleration(s.own(i)).angular,
    "subtreecom": lambda s, i: s.data["subtree_com"][s.m.sensor_objid[i]],
    "subtreelinvel": lambda s, i: s.subtrees[0][s.m.sensor_objid[i]],
    "subtreeangmom": lambda s, i: s.subtrees[1][s.m.sensor_objid[i]],
    "clock": lambda s, _: s.data["time"],
}

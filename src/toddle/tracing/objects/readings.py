"""What Python reads from MuJoCo's last pass besides the usual fields: sensors, contacts, forces and motions."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.core.errors import InputError
from toddle.lanes.arrays import objects
from toddle.lanes.graph import current_graph
from toddle.lanes.operations import BOOL, FLOAT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.arrays import elements, new_array, set_elements
from toddle.tracing.objects.contacts import ContactList
from toddle.tracing.objects.numpy_calls import setting
from toddle.tracing.objects.plain import attempt
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.trace import LONG_LIST_LENGTH, Trace
from toddle.tracing.paths.values import ABSENT, Symbol, refused

if TYPE_CHECKING:
    from toddle.physics import Physics
    from toddle.physics.contact_list import Listing

TOO_SOON = "it reads MuJoCo's {} without {} before it. Call that first, in the same `step` or `reset`"
OLD_MASSES = "it reads MuJoCo's {} after changing body_mass without mujoco.mj_setConst"
_FRAMES = {"body": ("xipos", "ximat"), "xbody": ("xpos", "xmat")} | {
    part: (f"{part}_xpos", f"{part}_xmat") for part in ("geom", "site")
}


class LastPass:
    """All the fields that the physics returned, some of which only a later call of MuJoCo's reads."""

    def __init__(self, physics: Physics, fields: dict[str, np.ndarray]) -> None:
        self.physics, self.fields, self._graph = physics, fields, current_graph()
        self.late_field, self.contacts = (
            cache(partial(self._record, x)) for x in (physics.late_field, physics.contacts)
        )

    def _record(self, method: Callable[..., Any], option: Any) -> Any:
        """Record more of the pass, outside any loop that asks for it."""
        try:
            with self._graph.recording():
                return method(self.fields, option)
        except InputError as error:
            raise refusal_for(error) from None


def last_pass(trace: Trace, data: Any) -> Any:
    """Return the data's `LastPass`, or `ABSENT` if this step or reset has made none."""
    return trace.one(trace.read(trace.scratch, f"the last pass of {id(data)}"))


def keep_pass(trace: Trace, data: Any, last: LastPass) -> None:
    trace.write(trace.scratch, f"the last pass of {id(data)}", last)


def refusal_for(error: InputError) -> Untraceable:
    return Untraceable(str(error).removeprefix("The ").removesuffix("."))


def late_field(trace: Trace, data: Any, name: str) -> np.ndarray | None:
    """Return a copy of a field that is recorded only once it is read, or None if the data's own array holds it."""
    from toddle.physics import FIELDS, LATE_FIELDS

    last = last_pass(trace, data)
    if name in FIELDS and (last is ABSENT or name in last.fields):
        return None
    if (values := None if last is ABSENT else last.late_field(name)) is not None:
        trace.note_snapshot(copy := new_array(trace, values, FLOAT64), [data.qacc])
        trace.read_only[id(copy)] = f"MuJoCo's {name}"
        return copy
    if name in FIELDS:
        return None
    raise Untraceable(TOO_SOON.format(name, f"mujoco.{LATE_FIELDS[name]}"))


def contacts_of(trace: Trace, data: Any) -> ContactList:
    def listing() -> Listing:
        last = last_pass(trace, data)
        if (found := None if last is ABSENT else last.contacts(trace.rooms.in_memory)) is None:
            raise Untraceable(TOO_SOON.format("contacts", "mujoco.mj_step or mujoco.mj_forward"))
        trace.report(LONG_LIST_LENGTH, found.is_cut)
        return found

    return ContactList(trace, listing)


def masses_add_up(trace: Trace, model: Any) -> Lane:
    """Return where MuJoCo's sums of the masses are up to date."""
    if (is_untouched := trace.is_untouched(model.body_mass)) or trace.is_untouched(model.body_subtreemass):
        return lane(is_untouched, BOOL)
    stored = elements(trace, model.body_subtreemass)[0]
    return abs(sum(elements(trace, model.body_mass)) - stored) < 1e-9 * stored


def checked_sensors(trace: Trace, model: Any, physics: Physics, values: np.ndarray) -> np.ndarray:
    """Return `sensordata` with a refusal in the place of each reading that could be wrong."""
    from toddle.physics.sensors import OF_SUBTREES, fixed_sources, kind_of

    values, is_untouched = values.copy(), cache(lambda name: trace.is_untouched(getattr(model, name)))
    for sensor, obstacle in enumerate(physics.sensor_obstacles):
        kind, name = kind_of(model, sensor), f"sensor {model.sensor(sensor).name or sensor!r}"
        own = values[model.sensor_adr[sensor] :][: model.sensor_dim[sensor]]
        changes = (f"{kind} sensors after a change to {x}" for x in fixed_sources(kind) if not is_untouched(x))
        if obstacle := obstacle or next(changes, None):
            own[:] = [refused(f"it reads MuJoCo's {name}, and compiled physics does not support {obstacle}")] * len(own)
        elif kind in OF_SUBTREES:
            is_right = masses_add_up(trace, model)
            wrong = np.nan if is_right.constant is None else refused(OLD_MASSES.format(name))
            own[:] = [select(is_right, lane(x, FLOAT64), wrong) for x in own]
    return values


def id_or_name(trace: Trace, whole: Any, part: str, value: Any) -> Any:
    """Return what picks out a part of the model. An id that depends on the state takes a branch for each part."""
    count = getattr(getattr(whole, "model", whole), f"n{part.removeprefix('x')}", None)
    if type(value := trace.one(value)) is not Symbol or count is None:
        return setting(trace, value)
    number = whole_lane(trace, value)
    if number.node not in trace.facts:
        trace.require((number >= 0) & (number < count), f"there was no {part} with that id")
    return trace.settle(number, count)


def _name_of(trace: Trace, m: Any, type: Any, id: Any) -> Any:
    from mujoco import mj_id2name

    from toddle.physics.sensors import part_name

    return attempt(trace, mj_id2name, m, type, id_or_name(trace, m, part_name(int(type)), id))


def _contact_force(trace: Trace, m: Any, d: Any, id: Any, result: Any) -> None:
    _give(trace, result, contacts_of(trace, d).force(whole_lane(trace, id)))


def _object_motion(
    is_acceleration: bool, trace: Trace, m: Any, d: Any, objtype: Any, objid: Any, res: Any, flg_local: Any
) -> None:
    """Stand in for `mj_objectVelocity` or `mj_objectAcceleration`, which only combine fields of the data."""
    from toddle.physics.algebra import Vector, dot
    from toddle.physics.kinematics import motion_at
    from toddle.physics.sensors import acceleration_at, part_name

    def row(field: Any, number: int) -> Vector:
        return Vector(elements(trace, attempt(trace, field.__getitem__, number)))

    if (part := part_name(int(objtype))) not in _FRAMES:
        raise Untraceable(f"it asks MuJoCo for the motion of a {part}")
    number = id_or_name(trace, m, part, objid)
    pos, axes = (row(getattr(d, name), number) for name in _FRAMES[part])
    body = number if part.endswith("body") else getattr(m, f"{part}_bodyid")[number]
    offset, velocity = pos - row(d.subtree_com, m.body_rootid[body]), row(d.cvel, body)
    motion = motion_at(offset, velocity)
    if is_acceleration:
        motion = acceleration_at(offset, row(late_field(trace, d, "cacc"), body), velocity)
    if setting(trace, flg_local):
        motion = Vector(dot(axes[i::3], half) for half in (motion.angular, motion.linear) for i in range(3))
    _give(trace, res, motion)


def _give(trace: Trace, result: Any, values: Iterable[Any]) -> None:
    if type(result) is not np.ndarray or result.dtype != FLOAT64 or result.shape not in ((6,), (6, 1)):
        trace.fail("it gave MuJoCo something other than six float64 numbers for a result")
    set_elements(trace, result, objects([lane(x, FLOAT64) for x in values]).reshape(result.shape))


READERS: dict[str, Callable[..., Any]] = {
    "mj_id2name": _name_of,
    "mj_contactForce": _contact_force,
    "mj_objectVelocity": partial(_object_motion, False),
    "mj_objectAcceleration": partial(_object_motion, True),
}
"""These functions change nothing in the data. Each takes the trace, and then MuJoCo's own parameters."""

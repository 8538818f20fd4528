"""MuJoCo in the interpreter: its data are arrays like any others, and its functions call `toddle.physics`."""

from collections.abc import Callable, Iterable
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.core.errors import InputError
from toddle.lanes.arrays import objects
from toddle.lanes.graph import current_graph
from toddle.lanes.operations import BOOL, FLOAT64
from toddle.lanes.values import Lane, lane, select
from toddle.tracing.errors import UnsupportedModel, Untraceable
from toddle.tracing.objects.arrays import cast, elements, memory_owner, new_array, set_elements
from toddle.tracing.objects.contacts import ContactList
from toddle.tracing.objects.numpy_calls import setting
from toddle.tracing.objects.plain import attempt, is_constant
from toddle.tracing.objects.scalars import whole_lane
from toddle.tracing.paths.trace import LONG_LIST_LENGTH, Trace
from toddle.tracing.paths.values import ABSENT, Symbol, lane_of, number_of, refused

if TYPE_CHECKING:
    from toddle.physics import Physics
    from toddle.physics.contact_list import Listing

_LAST_PASS = "the last forward pass"
_NOT_COMPUTED = "it reads MuJoCo's {}, which compiled physics does not compute"
_NAMING = frozenset(("body", "joint", "site", "geom", "actuator", "tendon", "key", "keyframe", "sensor", "camera"))
_KEPT = (
    "it reads {} through a part of MuJoCo's data that it has kept. Take that from the data each time that it is used"
)
_TOO_SOON = "it reads MuJoCo's {} without {} before it. Call that first, in the same `step` or `reset`"
_ABOUT_CENTRE_OF_MASS = (
    "subtree_com", "cinert", "cdof", "cvel", "cacc", "cfrc_ext", "cfrc_int", "subtree_linvel", "subtree_angmom",
)  # fmt: skip
"""MuJoCo gets these fields wrong while its sums of the masses are out of date."""
_OLD_MASSES = "it reads MuJoCo's {} after changing body_mass without mujoco.mj_setConst"
_FRAMES = {"body": ("xipos", "ximat"), "xbody": ("xpos", "xmat")} | {
    part: (f"{part}_xpos", f"{part}_xmat") for part in ("geom", "site")
}


def is_mujocos(value: Any) -> bool:
    """Whether the value is a model, its data, a part of either, or one of MuJoCo's compiled functions."""
    home = getattr(value if callable(value) and not isinstance(value, type) else type(value), "__module__", None)
    return isinstance(home, str) and home.startswith(("mujoco._structs", "mujoco._functions"))


class Named:
    """An accessor such as `data.body`, or the part of the model or of its data that calling one returns."""

    def __init__(self, whole: Any, real: Any) -> None:
        self.whole, self.real = whole, real


def read_field(trace: Trace, owner: Any, name: str) -> Any:
    whole, real = (owner.whole, owner.real) if type(owner) is Named else (owner, owner)
    found: Any = getattr(real, name, ABSENT)
    if name in _NAMING and callable(found):
        return Named(whole, found)
    if "Data" not in (kind := type(whole).__name__) and "Contact" not in kind:
        return _of_model(trace, whole, real, name)
    from toddle.physics import FIELDS, LATE_FIELDS

    if name in ("id", "name"):
        return found
    if kind != "MjData":
        raise Untraceable(_KEPT.format(name))
    if name == "time":
        return trace.read(whole, name)
    if name in ("contact", "ncon"):
        return _contacts(trace) if name == "contact" else number_of(_contacts(trace).length(), int)
    if name in _ABOUT_CENTRE_OF_MASS:
        if (is_right := _masses_add_up(trace, whole.model)).constant is not None and not is_right.constant:
            raise Untraceable(_OLD_MASSES.format(name))
        trace.require(is_right, _OLD_MASSES.format(name))
    if name in LATE_FIELDS and (late := _late_field(trace, whole, name)) is not None:
        return late if real is whole else late[real.id]
    if name in FIELDS and real is whole:
        return found
    if (view := _view(whole, set(FIELDS) - {"time"}, found)) is not None:
        return view
    raise Untraceable(_NOT_COMPUTED.format(name))


def _late_field(trace: Trace, data: Any, name: str) -> np.ndarray | None:
    """Return a copy of a field that is recorded only once it is read, or None if the data's own array holds it."""
    from toddle.physics import FIELDS, LATE_FIELDS

    last = trace.one(trace.read(trace.scratch, _LAST_PASS))
    if name in FIELDS and (last is ABSENT or name in last.fields):
        return None
    if (values := None if last is ABSENT else last.late_field(name)) is not None:
        trace.note_snapshot(copy := new_array(trace, values, FLOAT64), [data.qacc])
        trace.read_only[id(copy)] = f"MuJoCo's {name}"
        return copy
    if name in FIELDS:
        return None
    raise Untraceable(_TOO_SOON.format(name, f"mujoco.{LATE_FIELDS[name]}"))


def _contacts(trace: Trace) -> ContactList:
    def listing() -> Listing:
        last = trace.one(trace.read(trace.scratch, _LAST_PASS))
        if (found := None if last is ABSENT else last.contacts(trace.rooms.in_memory)) is None:
            raise Untraceable(_TOO_SOON.format("contacts", "mujoco.mj_step or mujoco.mj_forward"))
        trace.report(LONG_LIST_LENGTH, found.is_cut)
        return found

    return ContactList(trace, listing)


def _view(whole: Any, fields: Iterable[str], found: Any) -> np.ndarray | None:
    """Return the array as a view of the field that holds its numbers, so that a write to either reaches both."""
    for field in fields if type(found) is np.ndarray else ():
        array = getattr(whole, field)
        if found is array:
            return array
        if 0 <= (first := (found.ctypes.data - array.ctypes.data) // array.itemsize) < array.size:
            return array.reshape(-1)[first : first + found.size].reshape(found.shape)
    return None


def _of_model(trace: Trace, model: Any, real: Any, name: str) -> Any:
    """Read a field of the model. `model` may also be its `opt`, or another of its parts."""
    from toddle.physics import RENEWED

    found: Any = getattr(real, name, ABSENT)
    if type(found) is np.ndarray:
        field = name
        if real is not model:
            views = ((x, _view(model, [x], found)) for x in _array_names(model))
            field, found = next(((x, view) for x, view in views if view is not None), (name, found))
        if field in RENEWED and not trace.is_untouched(model.dof_invweight0):
            raise Untraceable(f"it reads MuJoCo's {field} after mujoco.mj_setConst, which compiled physics leaves out")
        trace.names.setdefault(id(memory_owner(found)), field)
        return found
    if type(found) in (int, float, bool):
        return trace.read(real, name)
    if found is ABSENT or is_constant(found) or (is_mujocos(found) and not callable(found)):
        return found
    raise Untraceable(f"it uses {name} of MuJoCo's model")


@lru_cache(maxsize=4)
def _array_names(whole: Any) -> list[str]:
    return [name for name in dir(whole) if type(getattr(whole, name)) is np.ndarray]


@lru_cache(maxsize=2)
def _fields_in_use(model: Any) -> list[str]:
    from toddle.physics import fields_in_use

    return fields_in_use(model)


@lru_cache(maxsize=2)
def _physics(model: Any, numbers: bytes) -> Physics:
    """Return the model's physics. `numbers` keeps apart the states of a model that real resets change."""
    from toddle.physics import Physics

    try:
        return Physics(model)
    except InputError as error:
        raise UnsupportedModel(_refusal(error).reason) from None


def _varied_physics(trace: Trace, model: Any) -> Physics:
    """Return the physics with what the episode has written to the model.

    It reads every field that a step uses through the trace, so that a pool of real resets watches them all.
    """
    from toddle.physics import CONSTANT_SOURCES, VARIABLE_FIELDS

    real, overrides = {name: attrgetter(name)(model) for name in _fields_in_use(model)}, {}
    for name, value in real.items():
        if is_array := type(value) is np.ndarray:
            trace.names[id(value)] = name
            if trace.is_untouched(value):
                continue
            now = elements(trace, value)
        else:
            now = objects(lane_of(trace.read(model.opt, name.removeprefix("opt.")), FLOAT64))
        is_as_real = [x.constant for x in now.flat] == np.ravel(value).tolist()
        if name in VARIABLE_FIELDS or name in CONSTANT_SOURCES:
            if is_array or not is_as_real:
                overrides[name] = cast(now, FLOAT64)
        elif not is_as_real:
            raise Untraceable(f"it changes {name} of MuJoCo's model, which compiled physics cannot vary")
    try:
        numbers = b"".join(np.asarray(value).tobytes() for value in real.values())
        return _physics(model, numbers).varied(overrides, set_constants=False)
    except InputError as error:
        raise _refusal(error) from None


def _refusal(error: InputError) -> Untraceable:
    return Untraceable(str(error).removeprefix("The ").removesuffix("."))


def _masses_add_up(trace: Trace, model: Any) -> Lane:
    """Return where MuJoCo's sums of the masses are up to date."""
    if (is_untouched := trace.is_untouched(model.body_mass)) or trace.is_untouched(model.body_subtreemass):
        return lane(is_untouched, BOOL)
    stored = elements(trace, model.body_subtreemass)[0]
    return abs(sum(elements(trace, model.body_mass)) - stored) < 1e-9 * stored


def _checked_sensors(trace: Trace, model: Any, physics: Physics, values: np.ndarray) -> np.ndarray:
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
            is_right = _masses_add_up(trace, model)
            wrong = np.nan if is_right.constant is None else refused(_OLD_MASSES.format(name))
            own[:] = [select(is_right, lane(x, FLOAT64), wrong) for x in own]
    return values


def _set_constants(trace: Trace, model: Any, data: Any) -> None:
    """Stand in for `mj_setConst`, which works in `data` and leaves the springs' resting pose there."""
    from toddle.physics import INPUT_FIELDS

    for name, values in (physics := _varied_physics(trace, model)).constants().items():
        if values.size:
            _set_field(trace, model, name, values)
    for flag in elements(trace, model.body_sameframe)[model.body_simple > 0]:
        trace.require(flag == 1, "mujoco.mj_setConst found that a simple body's inertial frame had moved")
    before, pose = _fields(trace, data), elements(trace, model.qpos_spring)
    _store(trace, data, before, _LastPass(physics, {name: before[name] for name in INPUT_FIELDS} | {"qpos": pose}))


def call_mujoco(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    if type(function) is Named:
        part = function.real.__name__
        given = (_id_or_name(trace, function.whole, part, value) for value in arguments)
        return Named(function.whole, attempt(trace, function.real, *given))
    if function.__name__ == "mj_name2id":
        return attempt(trace, function, *map(trace.one, arguments), **keywords)
    if function.__name__ in _READERS:
        named = {name: trace.one(value) for name, value in keywords.items()}
        return _READERS[function.__name__](trace, *map(trace.one, arguments), **named)
    if function.__name__ not in (*_STAGES, "mj_setConst"):
        raise Untraceable(f"it calls mujoco.{function.__name__}")
    if trace.turns:
        raise Untraceable("a loop calls MuJoCo")
    model, data, *settings = map(trace.one, (*arguments, *keywords.values()))
    if function.__name__ == "mj_setConst":
        return _set_constants(trace, model, data)
    physics = _varied_physics(trace, model)
    for feature, where in physics.hazards() if function.__name__ != "mj_resetData" else ():
        trace.require(~where, f"the model had {feature}, which compiled physics does not support")
    before = _fields(trace, data)
    after = _STAGES[function.__name__](physics, before, *(setting(trace, value) for value in settings))
    if function.__name__ in ("mj_step", "mj_forward") and "sensordata" in after:
        after["sensordata"] = _checked_sensors(trace, model, physics, after["sensordata"])
    _store(trace, data, before, _LastPass(physics, after))
    return None


def _id_or_name(trace: Trace, whole: Any, part: str, value: Any) -> Any:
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

    return attempt(trace, mj_id2name, m, type, _id_or_name(trace, m, part_name(int(type)), id))


def _contact_force(trace: Trace, m: Any, d: Any, id: Any, result: Any) -> None:
    _give(trace, result, _contacts(trace).force(whole_lane(trace, id)))


def _object_motion(
    is_acceleration: bool, trace: Trace, m: Any, d: Any, objtype: Any, objid: Any, res: Any, flg_local: Any
) -> None:
    """Stand in for `mj_objectVelocity` or `mj_objectAcceleration`, which only combine fields of the data."""
    from toddle.physics.algebra import Vector, dot
    from toddle.physics.kinematics import motion_at
    from toddle.physics.sensors import acceleration_at, part_name

    def row(field: np.ndarray, number: int) -> Vector:
        return Vector(elements(trace, attempt(trace, field.__getitem__, number)))

    if (part := part_name(int(objtype))) not in _FRAMES:
        raise Untraceable(f"it asks MuJoCo for the motion of a {part}")
    number = _id_or_name(trace, m, part, objid)
    pos, axes = (row(getattr(d, name), number) for name in _FRAMES[part])
    body = number if part.endswith("body") else getattr(m, f"{part}_bodyid")[number]
    offset, velocity = pos - row(d.subtree_com, m.body_rootid[body]), row(d.cvel, body)
    motion = motion_at(offset, velocity)
    if is_acceleration:
        motion = acceleration_at(offset, row(read_field(trace, d, "cacc"), body), velocity)
    if setting(trace, flg_local):
        motion = Vector(dot(axes[i::3], half) for half in (motion.angular, motion.linear) for i in range(3))
    _give(trace, res, motion)


def _give(trace: Trace, result: Any, values: Iterable[Any]) -> None:
    if type(result) is not np.ndarray or result.dtype != FLOAT64 or result.shape not in ((6,), (6, 1)):
        trace.fail("it gave MuJoCo something other than six float64 numbers for a result")
    set_elements(trace, result, objects([lane(x, FLOAT64) for x in values]).reshape(result.shape))


def _fields(trace: Trace, data: Any) -> dict[str, np.ndarray]:
    from toddle.physics import INPUT_FIELDS

    last = trace.one(trace.read(trace.scratch, _LAST_PASS))
    fields = {} if last is ABSENT else dict(last.fields)
    for name in INPUT_FIELDS:
        if name == "time":
            fields[name] = objects(lane_of(trace.read(data, name), FLOAT64))
        else:
            trace.names[id(array := getattr(data, name))] = name
            fields[name] = elements(trace, array)
    return fields


class _LastPass:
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
            raise _refusal(error) from None


def _store(trace: Trace, data: Any, before: dict[str, np.ndarray], last: _LastPass) -> None:
    from toddle.physics import FIELDS, LATE_FIELDS

    # An array that the constructor has kept is read without `read_field`.
    others = (name for name in _array_names(data) if name not in FIELDS)
    trace.forbid({(_KEPT if x in LATE_FIELDS else _NOT_COMPUTED).format(x): getattr(data, x) for x in others})
    trace.write(trace.scratch, _LAST_PASS, last)
    for name in FIELDS:
        array, values = getattr(data, name), last.fields.get(name)
        if name == "time":
            trace.write(data, name, number_of(lane(last.fields[name].item(), FLOAT64), float))
        elif values is not None:
            if array.size and values is not before.get(name):
                _set_field(trace, data, name, values)
        elif array.size and (name not in LATE_FIELDS or last.physics.has_late_field(last.fields, name)):
            unknown = refused(_TOO_SOON.format(name, f"mujoco.{LATE_FIELDS.get(name, 'mj_forward')}"))
            _set_field(trace, data, name, objects([unknown] * array.size).reshape(array.shape))


def _set_field(trace: Trace, owner: Any, name: str, values: np.ndarray) -> None:
    trace.names[id(array := getattr(owner, name))] = name
    set_elements(trace, array, cast(np.vectorize(lane, [object])(values), array.dtype))


def _steps(physics: Physics, fields: dict[str, np.ndarray], nstep: int = 1) -> dict[str, np.ndarray]:
    return physics.step(fields, int(nstep))


def _after_a_pass(function: str, method: str, physics: Physics, fields: dict[str, np.ndarray]) -> Any:
    if not any(name.startswith("forward_") for name in fields):
        raise Untraceable(f"it calls mujoco.{function} without a step before it")
    return getattr(physics, method)(fields)


_STAGES: dict[str, Callable[..., dict[str, np.ndarray]]] = {
    "mj_resetData": lambda physics, _: physics.reset(),
    "mj_forward": lambda physics, fields: physics.forward(fields),
    "mj_step": _steps,
    "mj_rnePostConstraint": partial(_after_a_pass, "mj_rnePostConstraint", "rne_post_constraint"),
    "mj_subtreeVel": partial(_after_a_pass, "mj_subtreeVel", "subtree_vel"),
}
_READERS: dict[str, Callable[..., Any]] = {
    "mj_id2name": _name_of,
    "mj_contactForce": _contact_force,
    "mj_objectVelocity": partial(_object_motion, False),
    "mj_objectAcceleration": partial(_object_motion, True),
}
"""These functions change nothing in the data. Each takes the trace, and then MuJoCo's own parameters."""

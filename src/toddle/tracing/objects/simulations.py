"""MuJoCo in the interpreter: its data are arrays like any others, and its functions call `toddle.physics`."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.core.errors import InputError
from toddle.lanes.arrays import objects
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import lane
from toddle.tracing.errors import UnsupportedModel, Untraceable
from toddle.tracing.objects.arrays import cast, elements, memory_owner, set_elements
from toddle.tracing.objects.numpy_calls import setting
from toddle.tracing.objects.plain import attempt, is_constant
from toddle.tracing.objects.readings import (
    OLD_MASSES,
    READERS,
    TOO_SOON,
    LastPass,
    checked_sensors,
    contacts_of,
    id_or_name,
    keep_pass,
    last_pass,
    late_field,
    masses_add_up,
    refusal_for,
)
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import ABSENT, lane_of, number_of, refused

if TYPE_CHECKING:
    from toddle.physics import Physics

_NOT_COMPUTED = "it reads MuJoCo's {}, which compiled physics does not compute"
_NAMING = frozenset(("body", "joint", "site", "geom", "actuator", "tendon", "key", "keyframe", "sensor", "camera"))
_KEPT = (
    "it reads {} through a part of MuJoCo's data that it has kept. Take that from the data each time that it is used"
)
_ABOUT_CENTRE_OF_MASS = (
    "subtree_com", "cinert", "cdof", "cvel", "cacc", "cfrc_ext", "cfrc_int", "subtree_linvel", "subtree_angmom",
)  # fmt: skip
"""MuJoCo gets these fields wrong while its sums of the masses are out of date."""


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
        found = contacts_of(trace, whole)
        return found if name == "contact" else number_of(found.length(), int)
    if name in _ABOUT_CENTRE_OF_MASS:
        if (is_right := masses_add_up(trace, whole.model)).constant is not None and not is_right.constant:
            raise Untraceable(OLD_MASSES.format(name))
        trace.require(is_right, OLD_MASSES.format(name))
    if name in LATE_FIELDS and (late := late_field(trace, whole, name)) is not None:
        return late if real is whole else late[real.id]
    if name in FIELDS and real is whole:
        return found
    if (view := _view(whole, set(FIELDS) - {"time"}, found)) is not None:
        return view
    raise Untraceable(_NOT_COMPUTED.format(name))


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
        raise UnsupportedModel(refusal_for(error).reason) from None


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
        raise refusal_for(error) from None


def _set_constants(trace: Trace, model: Any, data: Any) -> None:
    """Stand in for `mj_setConst`, which works in `data` and leaves the springs' resting pose there."""
    from toddle.physics import INPUT_FIELDS

    for name, values in (physics := _varied_physics(trace, model)).constants().items():
        if values.size:
            _set_field(trace, model, name, values)
    for flag in elements(trace, model.body_sameframe)[model.body_simple > 0]:
        trace.require(flag == 1, "mujoco.mj_setConst found that a simple body's inertial frame had moved")
    before, pose = _fields(trace, data), elements(trace, model.qpos_spring)
    _store(trace, data, before, LastPass(physics, {name: before[name] for name in INPUT_FIELDS} | {"qpos": pose}))


def call_mujoco(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    if type(function) is Named:
        part = function.real.__name__
        given = (id_or_name(trace, function.whole, part, value) for value in arguments)
        return Named(function.whole, attempt(trace, function.real, *given))
    if function.__name__ == "mj_name2id":
        return attempt(trace, function, *map(trace.one, arguments), **keywords)
    if function.__name__ in READERS:
        named = {name: trace.one(value) for name, value in keywords.items()}
        return READERS[function.__name__](trace, *map(trace.one, arguments), **named)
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
        after["sensordata"] = checked_sensors(trace, model, physics, after["sensordata"])
    _store(trace, data, before, LastPass(physics, after))
    return None


def _fields(trace: Trace, data: Any) -> dict[str, np.ndarray]:
    from toddle.physics import INPUT_FIELDS

    last = last_pass(trace, data)
    fields = {} if last is ABSENT else dict(last.fields)
    for name in INPUT_FIELDS:
        if name == "time":
            fields[name] = objects(lane_of(trace.read(data, name), FLOAT64))
        else:
            trace.names[id(array := getattr(data, name))] = name
            fields[name] = elements(trace, array)
    return fields


def _store(trace: Trace, data: Any, before: dict[str, np.ndarray], last: LastPass) -> None:
    from toddle.physics import FIELDS, LATE_FIELDS

    # An array that the constructor has kept is read without `read_field`.
    others = (name for name in _array_names(data) if name not in FIELDS)
    trace.forbid({(_KEPT if x in LATE_FIELDS else _NOT_COMPUTED).format(x): getattr(data, x) for x in others})
    keep_pass(trace, data, last)
    for name in FIELDS:
        array, values = getattr(data, name), last.fields.get(name)
        if name == "time":
            trace.write(data, name, number_of(lane(last.fields[name].item(), FLOAT64), float))
        elif values is not None:
            if array.size and values is not before.get(name):
                _set_field(trace, data, name, values)
        elif array.size and (name not in LATE_FIELDS or last.physics.has_late_field(last.fields, name)):
            unknown = refused(TOO_SOON.format(name, f"mujoco.{LATE_FIELDS.get(name, 'mj_forward')}"))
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

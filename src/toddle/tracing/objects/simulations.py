"""MuJoCo in the interpreter: its data are arrays like any others, and its functions call `toddle.physics`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.core.errors import InputError
from toddle.lanes.arrays import objects
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import lane
from toddle.tracing.errors import Untraceable
from toddle.tracing.objects.arrays import cast, elements, memory_owner, set_elements
from toddle.tracing.objects.numpy_calls import setting
from toddle.tracing.objects.plain import attempt, is_constant
from toddle.tracing.paths.trace import Trace
from toddle.tracing.paths.values import ABSENT, lane_of, number_of

if TYPE_CHECKING:
    from toddle.physics import Physics

_LAST_PASS = "the last forward pass"
_NOT_COMPUTED = "it reads MuJoCo's {}, which compiled physics does not compute"
_NAMING = frozenset(("body", "joint", "site", "geom", "actuator", "tendon", "key", "keyframe", "sensor", "camera"))
_LOOK_UPS = frozenset(("mj_name2id", "mj_id2name"))
_ABOUT_CENTRE_OF_MASS = ("subtree_com", "cinert", "cdof", "cvel", "cfrc_ext")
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
    if "Data" not in type(whole).__name__:
        return _of_model(trace, whole, real, name)
    from toddle.physics import FIELDS

    if name == "time":
        return trace.read(whole, name)
    if name in _ABOUT_CENTRE_OF_MASS:
        _check_sums_of_masses(trace, whole.model, name)
    if name in ("id", "name") or (name in FIELDS and real is whole):
        return found
    if type(whole).__name__ == "MjData" and (view := _view(whole, set(FIELDS) - {"time"}, found)) is not None:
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

    return Physics(model)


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
        raise Untraceable(str(error).removeprefix("The ").removesuffix(".")) from None


def _check_sums_of_masses(trace: Trace, model: Any, name: str) -> None:
    if not trace.is_untouched(model.body_mass):
        complaint = f"it reads MuJoCo's {name} after changing body_mass without mujoco.mj_setConst"
        if trace.is_untouched(model.body_subtreemass):
            raise Untraceable(complaint)
        stored = elements(trace, model.body_subtreemass)[0]
        trace.require(abs(sum(elements(trace, model.body_mass)) - stored) < 1e-9 * stored, complaint)


def _set_constants(trace: Trace, model: Any, data: Any) -> None:
    """Stand in for `mj_setConst`, which works in `data` and leaves the springs' resting pose there."""
    from toddle.physics import INPUT_FIELDS

    for name, values in _varied_physics(trace, model).constants().items():
        if values.size:
            _set_field(trace, model, name, values)
    for flag in elements(trace, model.body_sameframe)[model.body_simple > 0]:
        trace.require(flag == 1, "mujoco.mj_setConst found that a simple body's inertial frame had moved")
    before, pose = _fields(trace, data), elements(trace, model.qpos_spring)
    _store(trace, data, before, {name: before[name] for name in INPUT_FIELDS} | {"qpos": pose})


def call_mujoco(trace: Trace, function: Any, *arguments: Any, **keywords: Any) -> Any:
    if type(function) is Named:
        return Named(function.whole, attempt(trace, function.real, *(setting(trace, value) for value in arguments)))
    if function.__name__ in _LOOK_UPS:
        return attempt(trace, function, *arguments, **keywords)
    if function.__name__ not in (*_STAGES, "mj_setConst"):
        raise Untraceable(f"it calls mujoco.{function.__name__}")
    model, data, *settings = map(trace.one, (*arguments, *keywords.values()))
    if function.__name__ == "mj_setConst":
        return _set_constants(trace, model, data)
    physics = _varied_physics(trace, model)
    for feature, where in physics.hazards() if function.__name__ != "mj_resetData" else ():
        trace.require(~where, f"the model had {feature}, which compiled physics does not support")
    before = _fields(trace, data)
    after = _STAGES[function.__name__](physics, before, *(setting(trace, value) for value in settings))
    _store(trace, data, before, after)
    return None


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

    def __init__(self, fields: dict[str, np.ndarray]) -> None:
        self.fields = fields


def _store(trace: Trace, data: Any, before: dict[str, np.ndarray], after: dict[str, np.ndarray]) -> None:
    from toddle.physics import FIELDS

    # An array that the constructor has kept is read without `read_field`.
    trace.forbid({_NOT_COMPUTED.format(x): getattr(data, x) for x in _array_names(data) if x not in FIELDS})
    trace.write(trace.scratch, _LAST_PASS, _LastPass(after))
    for name in FIELDS:
        if name == "time":
            trace.write(data, name, number_of(lane(after[name].item(), FLOAT64), float))
        elif (array := getattr(data, name)).size and (name not in after or after[name] is not before.get(name)):
            _set_field(trace, data, name, after.get(name, np.full(array.shape, np.nan)))


def _set_field(trace: Trace, owner: Any, name: str, values: np.ndarray) -> None:
    trace.names[id(array := getattr(owner, name))] = name
    set_elements(trace, array, cast(np.vectorize(lane, [object])(values), array.dtype))


def _steps(physics: Physics, fields: dict[str, np.ndarray], nstep: int = 1) -> dict[str, np.ndarray]:
    return physics.step(fields, int(nstep))


def _after_a_pass(physics: Physics, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    if not any(name.startswith("forward_") for name in fields):
        raise Untraceable("it calls mujoco.mj_rnePostConstraint without a step before it")
    return physics.rne_post_constraint(fields)


_STAGES: dict[str, Callable[..., dict[str, np.ndarray]]] = {
    "mj_resetData": lambda physics, _: physics.reset(),
    "mj_forward": lambda physics, fields: physics.forward(fields),
    "mj_step": _steps,
    "mj_rnePostConstraint": _after_a_pass,
}

"""MuJoCo in the interpreter: its data are arrays like any others, and its functions call `toddle.physics`."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from toddle.lanes.arrays import objects
from toddle.lanes.operations import FLOAT64
from toddle.lanes.values import lane
from toddle.tracing.arrays import cast, elements, set_elements
from toddle.tracing.errors import Untraceable
from toddle.tracing.numpy_calls import setting
from toddle.tracing.plain import attempt, is_constant
from toddle.tracing.trace import Trace
from toddle.tracing.values import ABSENT, lane_of, number_of

if TYPE_CHECKING:
    from toddle.physics import Physics

_LAST_PASS = "the last forward pass"
_NAMING = frozenset(("body", "joint", "site", "geom", "actuator", "tendon", "key", "keyframe", "sensor", "camera"))
_LOOK_UPS = frozenset(("mj_name2id", "mj_id2name"))
_ABOUT_CENTRE_OF_MASS = ("subtree_com", "cinert", "cdof", "cvel", "cfrc_ext")
"""MuJoCo gets these wrong while its sums of the masses are out of date."""


def is_mujocos(value: Any) -> bool:
    """Whether it is a model, its data, a part of either, or one of MuJoCo's compiled functions."""
    home = getattr(value if callable(value) and not isinstance(value, type) else type(value), "__module__", None)
    return isinstance(home, str) and home.startswith(("mujoco._structs", "mujoco._functions"))


class Named:
    """What `data.body` and its like give, or what they give when called: a part of the model or of its data."""

    def __init__(self, whole: Any, real: Any) -> None:
        self.whole, self.real = whole, real


def read_field(trace: Trace, owner: Any, name: str) -> Any:
    whole, real = (owner.whole, owner.real) if type(owner) is Named else (owner, owner)
    found: Any = getattr(real, name, ABSENT)
    if name in _NAMING and callable(found):
        return Named(whole, found)
    if "Data" not in type(whole).__name__:
        return _of_model(trace, whole, found, name)
    from toddle.physics import FIELDS

    if name == "time":
        return trace.read(whole, name)
    if name in _ABOUT_CENTRE_OF_MASS and _has_stale_masses(trace, whole.model):
        raise Untraceable(f"it reads MuJoCo's {name} after changing body_mass without mujoco.mj_setConst")
    if name in ("id", "name") or (name in FIELDS and real is whole):
        return found
    if type(whole).__name__ == "MjData" and (view := _view(whole, set(FIELDS) - {"time"}, found)) is not None:
        return view
    raise Untraceable(f"it reads MuJoCo's {name}, which compiled physics does not compute")


def _view(whole: Any, fields: Iterable[str], found: Any) -> np.ndarray | None:
    """The array as a view of the field that holds its numbers, so that a write to either reaches both."""
    for field in fields if type(found) is np.ndarray else ():
        array = getattr(whole, field)
        if found is array:
            return array
        if 0 <= (first := (found.ctypes.data - array.ctypes.data) // 8) < array.size:
            return array.reshape(-1)[first : first + found.size].reshape(found.shape)
    return None


def _of_model(trace: Trace, model: Any, found: Any, name: str) -> Any:
    from toddle.physics import VARIABLE_FIELDS, WEIGHT_FIELDS

    variable = (*VARIABLE_FIELDS, *WEIGHT_FIELDS, "body_subtreemass") if type(model).__name__ == "MjModel" else ()
    if (view := _view(model, variable, found)) is not None:
        trace.names.setdefault(id(view), name)
        return view
    if type(found) is np.ndarray:
        # The compiled physics holds the model's other numbers as constants.
        trace.read_only[id(trace.new(copy := found.copy()))] = f"{name} of MuJoCo's model"
        return copy
    if found is ABSENT or is_constant(found) or (is_mujocos(found) and not callable(found)):
        return found
    raise Untraceable(f"it uses {name} of MuJoCo's model")


@lru_cache(maxsize=2)
def _physics(model: Any) -> Physics:
    from toddle.physics import Physics, obstacle

    if feature := obstacle(model):
        raise Untraceable(f"compiled physics does not support {feature}")
    return Physics(model)


def _varied_physics(trace: Trace, model: Any) -> Physics:
    """The physics with what the episode has written to the model. As in MuJoCo, only `mj_setConst` renews weights."""
    from toddle.physics import INERTIAL_FIELDS, VARIABLE_FIELDS, WEIGHT_FIELDS

    changed = [name for name in sorted(VARIABLE_FIELDS) if not trace.is_untouched(getattr(model, name))]
    weights_changed = [not trace.is_untouched(getattr(model, name)) for name in WEIGHT_FIELDS]
    if INERTIAL_FIELDS.intersection(changed) or any(weights_changed):
        changed += WEIGHT_FIELDS
    trace.names.update({id(getattr(model, name)): name for name in changed})
    return _physics(model).varied({name: elements(trace, getattr(model, name)) for name in changed})


def _has_stale_masses(trace: Trace, model: Any) -> bool:
    return not trace.is_untouched(model.body_mass) and trace.is_untouched(model.body_subtreemass)


def _check_masses_are_used(trace: Trace, model: Any) -> None:
    """MuJoCo stores the inertia of a lone body, such as a ball, and only `mj_setConst` renews that."""
    from toddle.physics import INERTIAL_FIELDS

    changed = not all(trace.is_untouched(getattr(model, name)) for name in INERTIAL_FIELDS)
    if changed and model.dof_simplenum.any() and trace.is_untouched(model.dof_invweight0):
        raise Untraceable("it changes the inertia of a model with a lone body, without mujoco.mj_setConst")


def _set_constants(trace: Trace, model: Any, data: Any) -> None:
    """As `mj_setConst`, which works in `data` and leaves the springs' resting pose there."""
    from toddle.physics import INPUT_FIELDS

    totals = elements(trace, model.body_mass).copy()
    for body in range(model.nbody - 1, 0, -1):
        totals[model.body_parentid[body]] += totals[body]
    for name, values in (_varied_physics(trace, model).weights() | {"body_subtreemass": totals}).items():
        _set_field(trace, model, name, values)
    before = _fields(trace, data)
    _store(trace, data, before, {name: before[name] for name in INPUT_FIELDS} | {"qpos": model.qpos_spring})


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
    if function.__name__ != "mj_resetData":
        _check_masses_are_used(trace, model)
    physics = _varied_physics(trace, model)
    before = _fields(trace, data)
    after = _STAGES[function.__name__](physics, before, *(setting(trace, value) for value in settings))
    _store(trace, data, before, after)
    return None


def _fields(trace: Trace, data: Any) -> dict[str, np.ndarray]:
    from toddle.physics import INPUT_FIELDS

    last = trace.one(trace.read(trace.scratch, _LAST_PASS))
    fields = {} if last is ABSENT else dict(last.fields)
    for name in INPUT_FIELDS:
        own = lane_of(trace.read(data, name), FLOAT64) if name == "time" else elements(trace, getattr(data, name))
        fields[name] = objects(own)
    return fields


class _LastPass:
    """All that the physics gave, some of which only a later call of MuJoCo's reads."""

    def __init__(self, fields: dict[str, np.ndarray]) -> None:
        self.fields = fields


def _store(trace: Trace, data: Any, before: dict[str, np.ndarray], after: dict[str, np.ndarray]) -> None:
    from toddle.physics import FIELDS

    trace.write(trace.scratch, _LAST_PASS, _LastPass(after))
    for name in FIELDS:
        if name == "time":
            trace.write(data, name, number_of(lane(after[name].item(), FLOAT64), float))
        elif (array := getattr(data, name)).size and (name not in after or after[name] is not before.get(name)):
            _set_field(trace, data, name, after.get(name, np.full(array.shape, np.nan)))


def _set_field(trace: Trace, owner: Any, name: str, values: np.ndarray) -> None:
    trace.names[id(array := getattr(owner, name))] = name
    set_elements(trace, array, cast(np.vectorize(lane, [object])(values), FLOAT64))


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

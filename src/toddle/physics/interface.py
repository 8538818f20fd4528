"""Stand-ins for MuJoCo's functions, on a mapping that stands in for an MjData."""

import copy
import math
from collections.abc import Callable, Hashable, Mapping
from itertools import islice
from operator import attrgetter
from typing import Any

import mujoco
import numpy as np

from toddle.core.errors import InputError
from toddle.lanes.arrays import objects
from toddle.lanes.cache import cached_program, digest
from toddle.lanes.control import call
from toddle.lanes.graph import Node, fast_math
from toddle.lanes.operations import FLOAT32
from toddle.lanes.program import Program
from toddle.lanes.values import Lane, lane
from toddle.physics.algebra import Vector, known
from toddle.physics.blocks import leaves, rebuilt
from toddle.physics.contact_list import Contacts, Listing, obstacle_to_listing
from toddle.physics.fields import DERIVED_FIELDS, derived_fields, external_forces
from toddle.physics.forward import Controls, Forward, forward, row_count
from toddle.physics.integrators import integrate, without_quaternions
from toddle.physics.late_fields import post_constraint, subtree_motions
from toddle.physics.model import CONSTANT_SOURCES, VARIABLE_FIELDS, LaneModel, corners
from toddle.physics.sensors import AFTER_RNE, AFTER_SUBTREE_VEL, OF_CONTACTS, Sensors, kind_of, obstacle_to_sensor
from toddle.physics.setconst import FORMULAS, resting_constants
from toddle.physics.solver import Solution, solve_constraints
from toddle.physics.support import hazards, obstacle, obstacle_in_numbers

Data = dict[str, np.ndarray]
"""Arrays of objects, which are numbers or lane values, by MuJoCo's names and in its shapes."""
INPUT_FIELDS = ("time", "qpos", "qvel", "qacc_warmstart", *Controls._fields)
"""The fields of an MjData that a step depends on."""
FIELDS = (*INPUT_FIELDS, *DERIVED_FIELDS, "cfrc_ext", "sensordata")
"""The fields of an MjData that are defined."""
_RNE, _SUBTREE_VEL = "mj_rnePostConstraint", "mj_subtreeVel"
LATE_FIELDS = {
    **dict.fromkeys(("cacc", "cfrc_int", "cfrc_ext"), _RNE),
    **dict.fromkeys(("subtree_linvel", "subtree_angmom"), _SUBTREE_VEL),
}
"""The fields that `Physics.late_field` gives, each with the function of MuJoCo's that computes it."""
RESIDUALS = "efc_warmstart"
"""The solver's residuals, which MuJoCo has no field for. Given the last step's, a step needs fewer iterations."""
_LAST_PASS = ("qpos", "qvel", "qacc", *Controls._fields)
_Stage = Callable[..., dict[str, Any]]


class Physics:
    """One model's physics. Its methods record in the current graph, and return a mapping with the new fields.

    A field that they are not given has the value that `mj_resetData` sets. Each method is traced once for each pattern
    of constants among its inputs, and kept in the cache. Two calls on the same lane values record the same nodes.
    """

    def __init__(
        self, model: mujoco.MjModel, overrides: Mapping[str, Any] | None = None, float_type: Any = FLOAT32
    ) -> None:
        if reason := obstacle(model):
            raise InputError(f"The compiled physics does not support {reason}.")
        self._model, self._float_type = copy.copy(model), np.dtype(float_type)
        self._model_digest = _digest_of(self._model)
        fresh = mujoco.MjData(self._model)
        self._fresh = {name: np.array(getattr(fresh, name)) for name in FIELDS}
        self._programs: dict[Hashable, tuple[Program, dict[str, int]]] = {}
        self._overrides: dict[str, Any] = {}
        self._is_current = False
        self._override(overrides or {}, True)
        nominal = LaneModel(self._model)
        self._sensor_kinds = _sensor_kinds(nominal)
        self.sensor_obstacles = [obstacle_to_sensor(nominal, sensor) for sensor in range(model.nsensor)]
        """For each sensor, None or what keeps it from being computed. The readings of such a sensor are NaN."""

    def varied(self, overrides: Mapping[str, Any], set_constants: bool = True) -> Physics:
        """Return this physics with other values for some of the `VARIABLE_FIELDS`. Traces are shared.

        Without `set_constants`, what `mj_setConst` computes stays as it is, or as the overrides give it.
        """
        other = copy.copy(self)
        other._override(overrides, set_constants)
        return other

    def constants(self) -> Data:
        """Return the fields that `mj_setConst` computes from the overridden fields."""
        current = copy.copy(self)
        current._is_current = True
        return {name: current._constant(name) for name in self._outdated()}

    def hazards(self) -> list[tuple[str, Any]]:
        """List the unsupported features that the overrides may have, each with the lanes that have it."""
        return [(hazard.feature, where) for hazard, where in hazards(self._numbers()) if known(where) is None]

    def reset(self) -> Data:
        """Return the fields as `mj_resetData` sets them."""
        fresh = {name: values.astype(object) for name, values in self._fresh.items()}
        return fresh | self._resting_pose() | self._cold_residuals()

    def forward(self, data: Mapping[str, Any]) -> Data:
        """Return the fields after `mj_forward`."""
        data = self._complete(data)
        return self._after_pass(
            data, {"qpos": data["qpos"], "qvel": data["qvel"]} | self._run(_solve, _solver_inputs(data))
        )

    def step(self, data: Mapping[str, Any], nstep: int = 1) -> Data:
        """Return the fields after `mj_step`. As in MuJoCo, derived ones describe the last pass, not the new state."""
        data = self._complete(data)
        if nstep < 1:
            return data
        state = self._run(_step, _solver_inputs(data), nstep)
        start = without_quaternions(LaneModel(self._model), data["qpos"])
        last_pass: dict[str, Any] = {name: state[f"forward_{name}"] for name in ("qpos", "qvel", "act")}
        last_pass["qacc"] = state["solved_qacc"]
        time = data["time"][()]
        for _ in range(nstep):
            last_pass["time"], time = time, time + self._numbers().opt.timestep
        changed = {"qpos": start + state["moved"], "qacc_warmstart": last_pass["qacc"], "time": time}
        changed |= {name: state[name] for name in ("qvel", "act", "qacc")}
        warm = {RESIDUALS: objects(state["residuals"])}
        return self._after_pass(data, last_pass, _named("sensed", state)) | self._shaped(changed) | warm

    def rne_post_constraint(self, data: Mapping[str, Any]) -> Data:
        """Add `cfrc_ext`, as `mj_rnePostConstraint` does. `data` comes from `step` or `forward`."""
        last_pass = _last_pass(data, _RNE) | {"xfrc_applied": objects(data["xfrc_applied"])}
        now = {f"{name}_now": objects(data[name]).copy() for name in ("qvel", "qacc")}
        return dict(data) | self._shaped(self._run(_external, last_pass)) | _prefixed(_RNE, last_pass | now)

    def subtree_vel(self, data: Mapping[str, Any]) -> Data:
        """Stand in for `mj_subtreeVel`. `data` comes from `step` or `forward`."""
        return dict(data) | _prefixed(_SUBTREE_VEL, _last_pass(data, _SUBTREE_VEL))

    def has_late_field(self, data: Mapping[str, Any], name: str) -> bool:
        """Whether MuJoCo has computed one of the `LATE_FIELDS` in or since the last pass."""
        return f"{LATE_FIELDS[name]}_qpos" in data

    def late_field(self, data: Mapping[str, Any], name: str) -> np.ndarray | None:
        """Record one of the `LATE_FIELDS`, which cost no tracing until then. It is None without `has_late_field`."""
        if not self.has_late_field(data, name):
            return None
        stage = _post_constraint if LATE_FIELDS[name] == _RNE else _subtree_motions
        return objects(self._run(stage, _named(LATE_FIELDS[name], data))[name]).reshape(self._model.nbody, -1)

    def contacts(self, data: Mapping[str, Any], room: int) -> Listing | None:
        """Record the last pass's contacts, if there was a pass. There is room for at least so many in each lane."""
        if reason := obstacle_to_listing(LaneModel(self._model)):
            raise InputError(f"The compiled physics cannot list the contacts of a model with {reason}.")
        if not (last_pass := _named("forward", data)):
            return None
        return Listing(*leaves(self._run(_list_contacts, last_pass, room)))

    def _override(self, overrides: Mapping[str, Any], set_constants: bool) -> None:
        for name, values in overrides.items():
            if name not in VARIABLE_FIELDS and name not in CONSTANT_SOURCES:
                raise InputError(f"The compiled physics cannot vary the model's {name}.")
            if np.shape(objects(values)) != (shape := np.shape(attrgetter(name)(self._model))):
                raise InputError(f"The model's {name} has shape {shape}.")
        self._overrides = self._overrides | {name: _as_lists(values) for name, values in overrides.items()}
        if "bvh_aabb" in overrides:
            self._overrides["bvh_corners"] = list(map(corners, self._overrides["bvh_aabb"]))
        self._is_current = set_constants and bool(self._outdated())
        if self._is_current:
            # A step of a current model reads neither its flags nor its boxes.
            needed = (name for name in self._outdated() if not name.endswith(("_sameframe", "_aabb")))
            self._overrides |= {name: _as_lists(self._constant(name)) for name in needed}
        if overrides and (reason := obstacle_in_numbers(self._numbers())):
            raise InputError(f"The compiled physics does not support {reason}.")

    def _numbers(self) -> LaneModel:
        return LaneModel(self._model, self._overrides, self._is_current)

    def _outdated(self) -> list[str]:
        return [name for name, sources in CONSTANT_SOURCES.items() if sources & self._overrides.keys()]

    def _constant(self, name: str) -> np.ndarray:
        values = FORMULAS[name](self._numbers()) if name in FORMULAS else self._run(_set_constants, {})[name]
        return objects(leaves(values)).reshape(getattr(self._model, name).shape)

    def _resting_pose(self) -> Data:
        m = self._numbers()
        mocaps = [body for body, mocap in enumerate(m.body_mocapid) if mocap >= 0]
        places, turns = ([field[body] for body in mocaps] for field in (m.body_pos, m.body_quat))
        return self._shaped({"qpos": m.qpos0, "mocap_pos": places, "mocap_quat": turns})

    def _cold_residuals(self) -> Data:
        return {RESIDUALS: np.full(row_count(self._numbers()), math.nan, object)}

    def _complete(self, data: Mapping[str, Any]) -> Data:
        fresh = self._fresh | self._resting_pose()
        inputs = {name: data.get(name, fresh[name]) for name in INPUT_FIELDS}
        cold = self._cold_residuals()
        data = dict(data) if len(data.get(RESIDUALS, ())) == len(cold[RESIDUALS]) > 0 else dict(data) | cold
        return data | {name: objects(values).reshape(self._fresh[name].shape) for name, values in inputs.items()}

    def _shaped(self, fields: Mapping[str, Any]) -> Data:
        return {name: objects(leaves(values)).reshape(self._fresh[name].shape) for name, values in fields.items()}

    def _after_pass(self, data: Data, state: Mapping[str, Any], sensed: Mapping[str, Any] | None = None) -> Data:
        """Return the fields after a pass in this state. `sensed` is the state that the sensors saw, if it differs."""
        names = (*_LAST_PASS, "time") if "clock" in self._sensor_kinds else _LAST_PASS
        last_pass = {name: np.array(objects(state.get(name, data.get(name))), ndmin=1) for name in names}
        sensed_pass = last_pass | {name: objects(values) for name, values in (sensed or {}).items()}
        result = {name: values for name, values in data.items() if not name.startswith((_RNE, _SUBTREE_VEL))}
        result |= self._shaped(self._run(_derive, last_pass)) | _prefixed("forward", last_pass)
        if sensed:
            result |= self._shaped({"sensordata": self._run(_derive, sensed_pass)["sensordata"]})
        # Some sensors make MuJoCo refresh the late fields as it goes.
        if self._sensor_kinds & AFTER_RNE:
            result |= _prefixed(_RNE, sensed_pass | {f"{name}_now": sensed_pass[name] for name in ("qvel", "qacc")})
            result.pop("cfrc_ext", None)
        return result | _prefixed(_SUBTREE_VEL, sensed_pass if self._sensor_kinds & AFTER_SUBTREE_VEL else {})

    def _run(self, stage: _Stage, data: Data, *options: int) -> dict[str, Vector]:
        """Record a stage through its program. Each result is flat, and its floats have the current graph's type."""
        tree = {name: objects(values).tolist() for name, values in data.items()}, self._overrides
        inputs: dict[Node, int] = {}
        pattern = tuple(
            (inputs.setdefault(value.node, len(inputs)),) if known(value) is None else float(known(value)).hex()
            for value in leaves(tree)
        )
        key = stage, options, self._is_current, tuple(self._overrides), pattern
        if key not in self._programs:
            given = rebuilt(tree, iter(pattern))
            stored = "physics", self._model_digest, self._float_type, stage.__name__, options, self._is_current, given
            self._programs[key] = cached_program(
                stored, lambda: self._trace(stage, options, tree, pattern, len(inputs))
            )
        program, sizes = self._programs[key]
        results = (lane(x) if x.type.kind == "f" else x for x in call(program, list(map(Lane, inputs))))
        return {name: Vector(islice(results, size)) for name, size in sizes.items()}

    def _trace(
        self, stage: _Stage, options: tuple[int, ...], tree: Any, pattern: tuple[Any, ...], count: int
    ) -> tuple[Program, dict[str, int]]:
        """Return the stage's program, and how many of its outputs each result takes."""
        sizes: dict[str, int] = {}

        def function(*inputs: Lane) -> list[Any]:
            values = (inputs[x[0]] if isinstance(x, tuple) else float.fromhex(x) for x in pattern)
            data, overrides = rebuilt(tree, values)
            m = LaneModel(self._model, overrides, self._is_current)
            with fast_math():
                results = stage(m, {name: Vector(x) for name, x in data.items()}, *options)
            sizes.update({name: len(leaves(result)) for name, result in results.items()})
            return leaves(results)

        return Program.trace(function, [self._float_type] * count, self._float_type), sizes


def _digest_of(model: mujoco.MjModel) -> bytes:
    """Return a hash of every field and option of the model, and of MuJoCo's version."""
    saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return digest([mujoco.__version__, saved.tobytes()])


def _as_lists(values: Any) -> Any:
    """Return the values as nested lists, in which each constant is a plain float."""
    nested = objects(values).tolist()
    return rebuilt(nested, (x if known(x) is None else float(known(x)) for x in leaves(nested)))


def _sensor_kinds(m: LaneModel) -> set[str]:
    return set() if m.disables("SENSOR") else {kind_of(m, sensor) for sensor in range(m.nsensor)}


def _prefixed(prefix: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    """Rename the inputs of a pass, so that they can be kept among the fields."""
    return {f"{prefix}_{name}": values for name, values in fields.items()}


def _named(prefix: str, data: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `_prefixed`."""
    return {name.removeprefix(f"{prefix}_"): values for name, values in data.items() if name.startswith(f"{prefix}_")}


def _last_pass(data: Mapping[str, Any], function: str) -> Data:
    if not (last_pass := _named("forward", data)):
        raise InputError(f"The compiled physics needs mj_step or mj_forward before {function}.")
    return last_pass


def _solver_inputs(data: Data) -> Data:
    return {name: data[name] for name in ("qpos", "qvel", "qacc_warmstart", RESIDUALS, *Controls._fields)}


def _guess(data: Mapping[str, Vector]) -> Solution:
    return Solution(data["qacc_warmstart"], data[RESIDUALS])


def _controls(data: Mapping[str, Vector]) -> Controls:
    return Controls(*(data[name] for name in Controls._fields))


def _forward(m: LaneModel, data: Mapping[str, Vector]) -> Forward:
    return forward(m, data["qpos"], data["qvel"], _controls(data))


def _set_constants(m: LaneModel, _: Mapping[str, Vector]) -> dict[str, Any]:
    return resting_constants(m)


def _solve(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    return {"qacc": solve_constraints(_forward(m, data).problem, _guess(data)).qacc}


def _step(m: LaneModel, data: Mapping[str, Vector], nstep: int) -> dict[str, Any]:
    state = integrate(m, data["qpos"], data["qvel"], _guess(data), _controls(data), nstep)._asdict()
    state["solved_qacc"], state["residuals"] = state.pop("solution")
    sensed = state.pop("sensed")
    return state | _prefixed("sensed", sensed)


def _derive(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    m.describes_contacts = bool(_sensor_kinds(m) & OF_CONTACTS)
    fields = derived_fields(stage := _forward(m, data), data["qpos"], data["qvel"], data["qacc"])
    return fields | {"sensordata": list(map(Sensors(stage, data, fields).data_of, range(m.nsensor)))}


def _external(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    return {"cfrc_ext": external_forces(_forward(m, data), data["qacc"])}


def _post_constraint(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    return post_constraint(_forward(m, data), data["qvel"], data["qacc"], (data["qvel_now"], data["qacc_now"]))


def _subtree_motions(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    problem = _forward(m, data).problem
    linvel, angmom = subtree_motions(problem.m, problem.pose, data["qvel"])
    return {"subtree_linvel": linvel, "subtree_angmom": angmom}


def _list_contacts(m: LaneModel, data: Mapping[str, Vector], room: int) -> dict[str, Any]:
    m.describes_contacts = True
    return Contacts(_forward(m, data).problem, data["qacc"]).listing(room)._asdict()

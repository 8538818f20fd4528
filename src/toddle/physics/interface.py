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
from toddle.physics.fields import DERIVED_FIELDS, derived_fields, external_forces
from toddle.physics.forward import Controls, forward, row_count
from toddle.physics.integrators import integrate, without_quaternions
from toddle.physics.model import CONSTANT_SOURCES, VARIABLE_FIELDS, LaneModel, corners
from toddle.physics.setconst import FORMULAS, resting_constants
from toddle.physics.solver import Solution, solve_constraints
from toddle.physics.support import hazards, obstacle, obstacle_in_numbers

Data = dict[str, np.ndarray]
"""Arrays of objects, which are numbers or lane values, by MuJoCo's names and in its shapes."""
INPUT_FIELDS = ("time", "qpos", "qvel", "qacc_warmstart", *Controls._fields)
"""The fields of an MjData that a step depends on."""
FIELDS = (*INPUT_FIELDS, *DERIVED_FIELDS, "cfrc_ext")
"""The fields of an MjData that are defined."""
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
        last_pass = {name: state[f"forward_{name}"] for name in ("qpos", "qvel", "act")}
        last_pass["qacc"] = state["solved_qacc"]
        time = data["time"][()]
        for _ in range(nstep):
            time = time + self._numbers().opt.timestep
        changed = {"qpos": start + state["moved"], "qacc_warmstart": last_pass["qacc"], "time": time}
        changed |= {name: state[name] for name in ("qvel", "act", "qacc")}
        warm = {RESIDUALS: objects(state["residuals"])}
        return self._after_pass(data, last_pass) | self._shaped(changed) | warm

    def rne_post_constraint(self, data: Mapping[str, Any]) -> Data:
        """Add `cfrc_ext`, as `mj_rnePostConstraint` does. `data` comes from `step` or `forward`."""
        if "forward_qpos" not in data:
            raise InputError("The compiled physics needs mj_step or mj_forward before mj_rnePostConstraint.")
        last_pass = {name: objects(data[f"forward_{name}"]) for name in _LAST_PASS}
        last_pass["xfrc_applied"] = objects(data["xfrc_applied"])
        return dict(data) | self._shaped(self._run(_external, last_pass))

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

    def _after_pass(self, data: Data, state: Mapping[str, Any]) -> Data:
        last_pass = {name: objects(state.get(name, data.get(name))).copy() for name in _LAST_PASS}
        result = data | self._shaped(self._run(_derive, last_pass))
        if self._model.nsensor:
            # Some sensors make MuJoCo refresh this field as it goes.
            result.pop("cfrc_ext", None)
        return result | {f"forward_{name}": values for name, values in last_pass.items()}

    def _run(self, stage: _Stage, data: Data, *options: int) -> dict[str, Vector]:
        """Record a stage through its program. Each result is flat, and has the current graph's float type."""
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
        results = map(lane, call(program, list(map(Lane, inputs))))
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


def _solver_inputs(data: Data) -> Data:
    return {name: data[name] for name in ("qpos", "qvel", "qacc_warmstart", RESIDUALS, *Controls._fields)}


def _guess(data: Mapping[str, Vector]) -> Solution:
    return Solution(data["qacc_warmstart"], data[RESIDUALS])


def _controls(data: Mapping[str, Vector]) -> Controls:
    return Controls(*(data[name] for name in Controls._fields))


def _set_constants(m: LaneModel, _: Mapping[str, Vector]) -> dict[str, Any]:
    return resting_constants(m)


def _solve(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    problem = forward(m, data["qpos"], data["qvel"], _controls(data)).problem
    return {"qacc": solve_constraints(problem, _guess(data)).qacc}


def _step(m: LaneModel, data: Mapping[str, Vector], nstep: int) -> dict[str, Any]:
    state = integrate(m, data["qpos"], data["qvel"], _guess(data), _controls(data), nstep)._asdict()
    state["solved_qacc"], state["residuals"] = state.pop("solution")
    return state


def _derive(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    stage = forward(m, data["qpos"], data["qvel"], _controls(data))
    return derived_fields(stage, data["qpos"], data["qvel"], data["qacc"])


def _external(m: LaneModel, data: Mapping[str, Vector]) -> dict[str, Any]:
    return {"cfrc_ext": external_forces(forward(m, data["qpos"], data["qvel"], _controls(data)), data["qacc"])}
